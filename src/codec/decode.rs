//! Decoding a file, or a rectangle of it, tile by tile.

use super::container::File;
use super::rect::Rect;
use super::{seams, tile};
use crate::error::{Error, Result};
use crate::memory;
use crate::parallel::Runner;

/// The default limit on the pixels of a file that is opened.
pub const MAX_PIXELS: usize = 1 << 30;
/// The most bytes that are decoded aside at once, unless a row of tiles is larger.
const BAND_BYTES: usize = 1 << 26;

impl File<'_> {
    /// The size in bytes of `area`'s pixels, if it lies within the image.
    pub fn bytes_of(&self, area: Rect) -> Result<usize> {
        let layout = self.layout();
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
        Ok(area.pixels().saturating_mul(layout.pixel_bytes()))
    }

    /// The pixels of `area`.
    pub fn decode(&self, runner: &Runner, area: Rect) -> Result<Vec<u8>> {
        let mut pixels = memory::filled(0, self.bytes_of(area)?)?;
        self.decode_into(runner, area, &mut pixels)?;
        Ok(pixels)
    }

    /// Fills `pixels` with those of `area`. Only the tiles that they depend on are read.
    pub fn decode_into(&self, runner: &Runner, area: Rect, pixels: &mut [u8]) -> Result<()> {
        if pixels.len() != self.bytes_of(area)? {
            return Err(Error::invalid(
                "the output is not of the size of the pixels",
            ));
        }
        if seams::needed_for(self, area) == area {
            self.decode_tiles(runner, area, pixels)?;
            return seams::smooth(runner, self, area, pixels);
        }
        let mut rows = pixels.chunks_exact_mut(area.width * self.layout().pixel_bytes());
        for band in self.bands(area) {
            let needed = seams::needed_for(self, band);
            let decoded = self.decode(runner, needed)?;
            needed
                .crop(&decoded, band)
                .zip(&mut rows)
                .for_each(|(from, to)| to.copy_from_slice(from));
        }
        Ok(())
    }

    /// `area` in pieces that are small enough to decode aside.
    pub(super) fn bands(&self, area: Rect) -> impl Iterator<Item = Rect> {
        let height = (BAND_BYTES / (area.width * self.layout().pixel_bytes()))
            .max(self.header.grid.tile_height);
        area.rows().step_by(height).map(move |top| {
            area.overlap(&Rect {
                top,
                height,
                ..area
            })
        })
    }

    fn decode_tiles(&self, runner: &Runner, area: Rect, mut pixels: &mut [u8]) -> Result<()> {
        let (grid, row_bytes) = (&self.header.grid, area.width * self.layout().pixel_bytes());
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
        let decode = |piece| {
            runner
                .check()
                .and_then(|()| self.decode_piece(runner, piece))
        };
        // Threads that share rows fault in the same fresh pages, and each clears them.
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
            // The caller starts before its helpers wake, so it takes the longest tile.
            pieces.sort_unstable_by_key(|piece| std::cmp::Reverse(self.tile_len(piece.number)));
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
        let (grid, pixel_bytes) = (&self.header.grid, self.layout().pixel_bytes());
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
        runner: &Runner,
        Piece {
            number,
            part,
            mut rows,
        }: Piece,
    ) -> Result<()> {
        let (bytes, whole) = (self.tile(number)?, self.header.grid.tile(number));
        if part == whole {
            return tile::decode(runner.level(), &self.header, bytes, &mut rows);
        }
        let row_bytes = whole.width * self.layout().pixel_bytes();
        let mut aside = memory::filled(0, whole.height * row_bytes)?;
        let mut rows_aside: Vec<_> = aside.chunks_mut(row_bytes).collect();
        tile::decode(runner.level(), &self.header, bytes, &mut rows_aside)?;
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
