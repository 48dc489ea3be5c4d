//! Decoding a file, or a rectangle of it, tile by tile.

use std::ops::Range;

use super::container::File;
use super::grid::Grid;
use super::rect::Rect;
use super::shrink::shrink;
use super::{seams, tile};
use crate::error::{Error, Result};
use crate::memory;
use crate::parallel::Runner;

/// The default limit on the pixels of a file that is opened.
pub const MAX_PIXELS: usize = 1 << 30;
/// The most bytes that are decoded aside at once, unless a row of tiles is larger.
const BAND_BYTES: usize = 1 << 26;
/// An image can be decoded with its sides halved up to this many times.
pub const MOST_HALVINGS: u32 = 3;

impl File<'_> {
    /// The size in bytes of `area`'s pixels with their sides halved `halvings` times, if it lies
    /// within the image.
    pub fn bytes_of(&self, area: Rect, halvings: u32) -> Result<usize> {
        let layout = self.layout();
        if halvings > MOST_HALVINGS {
            return Err(Error::invalid("reduce must be 1, 2, 4 or 8"));
        }
        let fits =
            |start: usize, len: usize, end: usize| len > 0 && start.saturating_add(len) <= end;
        if !fits(area.top, area.height, layout.height) || !fits(area.left, area.width, layout.width)
        {
            let Rect {
                top,
                left,
                height,
                width,
            } = area;
            return Err(Error::invalid(format!(
                "region ({top}, {left}, {height}, {width}) is empty or leaves the image of {}×{} pixels",
                layout.height, layout.width
            )));
        }
        let pixels = area.halved(halvings).pixels();
        Ok(pixels.saturating_mul(self.header.pixel_bytes()))
    }

    /// The parts of the file that decoding `area` reads.
    pub fn spans(&self, area: Rect, halvings: u32) -> Result<Vec<Range<usize>>> {
        self.bytes_of(area, halvings)?;
        let grid = &self.header.grid;
        let touched = grid.touched(match halvings {
            0 => seams::needed_for(self, area),
            _ => self.behind(area.halved(halvings), halvings),
        });
        let mut spans: Vec<Range<usize>> = Vec::new();
        for row in touched.rows() {
            let first = row * grid.columns() + touched.left;
            let span = self.span(first..first + touched.width);
            match spans.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => memory::push(&mut spans, span)?,
            }
        }
        Ok(spans)
    }

    /// The pixels of `area`, with their sides halved `halvings` times.
    pub fn decode(&self, runner: &Runner, area: Rect, halvings: u32) -> Result<Vec<u8>> {
        let mut pixels = memory::filled(0, self.bytes_of(area, halvings)?)?;
        self.decode_into(runner, area, halvings, &mut pixels)?;
        Ok(pixels)
    }

    /// [`Self::decode`] into `pixels`. Only the tiles that they depend on are read.
    pub fn decode_into(
        &self,
        runner: &Runner,
        area: Rect,
        halvings: u32,
        pixels: &mut [u8],
    ) -> Result<()> {
        if pixels.len() != self.bytes_of(area, halvings)? {
            return Err(Error::invalid(
                "the output is not of the size of the pixels",
            ));
        }
        let Some(grid) = self.header.grid.halved(halvings) else {
            return self.decode_and_shrink(runner, area.halved(halvings), halvings, pixels);
        };
        let view = View {
            file: self,
            runner,
            grid,
            halvings,
        };
        if halvings > 0 {
            return view.decode(area.halved(halvings), pixels);
        }
        if seams::needed_for(self, area) == area {
            view.decode(area, pixels)?;
            return seams::smooth(runner, self, area, pixels);
        }
        let mut rows = pixels.chunks_exact_mut(area.width * self.header.pixel_bytes());
        for band in self.bands(area) {
            let needed = seams::needed_for(self, band);
            let decoded = self.decode(runner, needed, 0)?;
            needed
                .crop(&decoded, band)
                .zip(&mut rows)
                .for_each(|(from, to)| to.copy_from_slice(from));
        }
        Ok(())
    }

    /// The pixels of the full image that make those of `small`.
    fn behind(&self, small: Rect, halvings: u32) -> Rect {
        let full = |span: Range<usize>| span.start << halvings..span.end << halvings;
        let area = Rect::spanning(full(small.rows()), full(small.columns()));
        area.overlap(&self.layout().area())
    }

    /// For tiles whose sides cannot be halved so often, as with blocks of an odd size.
    fn decode_and_shrink(
        &self,
        runner: &Runner,
        small: Rect,
        halvings: u32,
        pixels: &mut [u8],
    ) -> Result<()> {
        let mut rows = pixels.chunks_exact_mut(small.width * self.header.pixel_bytes());
        let mut layout = self.layout();
        layout.channels += usize::from(self.header.padded);
        for band in self.bands(self.behind(small, halvings)) {
            let count = band.halved(halvings).height;
            let mut rows: Vec<_> = rows.by_ref().take(count).collect();
            // Seams are left as they are in a reduced picture, so no further tiles are needed.
            let mut full = memory::filled(0, self.bytes_of(band, 0)?)?;
            let view = View {
                file: self,
                runner,
                grid: self.header.grid,
                halvings: 0,
            };
            view.decode(band, &mut full)?;
            shrink(
                &layout.of(band),
                &full,
                self.header.hole,
                halvings,
                &mut rows,
            )?;
        }
        Ok(())
    }

    /// `area` in pieces that are small enough to decode aside.
    pub(super) fn bands(&self, area: Rect) -> impl Iterator<Item = Rect> {
        let height = (BAND_BYTES / (area.width * self.header.pixel_bytes()))
            .max(self.header.grid.tile_height)
            .next_multiple_of(1 << MOST_HALVINGS);
        area.rows().step_by(height).map(move |top| {
            area.overlap(&Rect {
                top,
                height,
                ..area
            })
        })
    }
}

/// A file at one size. Rectangles are in the pixels of that size.
struct View<'a> {
    file: &'a File<'a>,
    runner: &'a Runner<'a>,
    grid: Grid,
    halvings: u32,
}

impl View<'_> {
    fn decode(&self, area: Rect, mut pixels: &mut [u8]) -> Result<()> {
        let (runner, grid) = (self.runner, &self.grid);
        let row_bytes = area.width * self.file.header.pixel_bytes();
        let touched = grid.touched(area);
        let rows_of_tiles = touched.rows().map(|row| {
            let height = grid.rows_in(area, row).len();
            self.pieces(
                area,
                row,
                pixels
                    .split_off_mut(..height * row_bytes)
                    .unwrap_or_default(),
            )
        });
        let decode = |piece| runner.check().and_then(|()| self.decode_piece(piece));
        // Whole rows of tiles go to one thread if there are enough. Threads that shared rows would
        // touch the same fresh pages of the output, and the kernel would clear those for each.
        if touched.height >= 4 * runner.threads() {
            return runner.for_each(rows_of_tiles, |pieces| {
                pieces?.into_iter().try_for_each(decode)
            });
        }
        let mut pieces = memory::reserved(touched.pixels())?;
        for row in rows_of_tiles {
            pieces.extend(row?);
        }
        if touched.width == 1 {
            // The calling thread starts before the others wake, so it should get the longest tile.
            pieces.sort_unstable_by_key(|piece| {
                std::cmp::Reverse(self.file.unchecked_tile(piece.number).len())
            });
        }
        runner.for_each(pieces.into_iter(), decode)
    }

    /// Shares out the pixels of `area` that lie in one row of tiles.
    fn pieces<'p>(
        &self,
        area: Rect,
        row: usize,
        mut pixels: &'p mut [u8],
    ) -> Result<Vec<Piece<'p>>> {
        let (grid, pixel_bytes) = (&self.grid, self.file.header.pixel_bytes());
        let columns = grid.touched(area).columns();
        let mut pieces = memory::reserved(columns.len())?;
        for number in columns.map(|column| row * grid.columns() + column) {
            let part = area.overlap(&grid.tile(number));
            let rows = memory::reserved(part.height)?;
            pieces.push(Piece { number, part, rows });
        }
        for _ in 0..pieces[0].part.height {
            for piece in &mut pieces {
                piece
                    .rows
                    .extend(pixels.split_off_mut(..piece.part.width * pixel_bytes));
            }
        }
        Ok(pieces)
    }

    fn decode_piece(
        &self,
        Piece {
            number,
            part,
            mut rows,
        }: Piece,
    ) -> Result<()> {
        let (header, whole) = (&self.file.header, self.grid.tile(number));
        let tile = (self.file.tile(number)?, header.grid.tile(number));
        let decode = |rows: &mut [&mut [u8]]| {
            tile::decode(self.runner.level(), header, tile, self.halvings, rows)
        };
        if part == whole {
            return decode(&mut rows);
        }
        let row_bytes = whole.width * header.pixel_bytes();
        let mut aside = memory::filled(0, whole.height * row_bytes)?;
        let mut rows_aside: Vec<_> = aside.chunks_mut(row_bytes).collect();
        decode(&mut rows_aside)?;
        whole
            .crop(&aside, part)
            .zip(rows)
            .for_each(|(from, to)| to.copy_from_slice(from));
        Ok(())
    }
}

/// The part of one tile that is wanted, and its rows in the output.
struct Piece<'a> {
    number: usize,
    part: Rect,
    rows: Vec<&'a mut [u8]>,
}
