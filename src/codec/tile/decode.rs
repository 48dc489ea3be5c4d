//! Decoding a tile, at its full size or a smaller one.

use std::ops::Range;

use fearless_simd::dispatch;

use super::{BLOCKS, DEEP, INDEXED, LOSSLESS, MEASURED, PERCEPTUAL, PYRAMID, is_pyramid};
use crate::codec::bytes::{Cursor, damaged};
use crate::codec::container::Header;
use crate::codec::entropy::range::Decoder;
use crate::codec::holes::{HoleStream, Holes};
use crate::codec::image::{Layout, SampleType};
use crate::codec::lossless::{self, indexed};
use crate::codec::measured::Bands;
use crate::codec::pyramid::{self, Syntax};
use crate::codec::raster::{self, Shape};
use crate::codec::rect::Rect;
use crate::codec::shrink::shrink;
use crate::error::Result;
use crate::memory;
use crate::simd::Level;

/// Decodes the tile that covers `area` into its rows, with its sides halved `halvings` times.
pub fn decode(
    level: Level,
    header: &Header,
    (tile, area): (&[u8], Rect),
    halvings: u32,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let layout = header.layout.of(area);
    let parts = Parts::of(level, header, layout, tile)?;
    let is_direct = halvings == 0 || parts.can_stop_early();
    if is_direct {
        parts.decode(halvings, rows)?;
    } else {
        let mut full = memory::filled(0, area.pixels() * layout.pixel_bytes())?;
        let mut full_rows: Vec<_> = full.chunks_mut(area.width * layout.pixel_bytes()).collect();
        parts.decode(0, &mut full_rows)?;
        shrink(&layout, &full, header.hole, halvings, rows)?;
    }
    // The pyramid pads the pixels that it writes.
    if header.padded && !(is_direct && is_pyramid(tile)) {
        spread::<3, 4>(level, rows);
    }
    Ok(())
}

/// A tile taken apart.
struct Parts<'a> {
    level: Level,
    header: &'a Header,
    /// With the tile's own height and width.
    layout: Layout,
    method: u8,
    alpha: Option<&'a [u8]>,
    /// Empty if there are none.
    holes: &'a [u8],
    body: &'a [u8],
}

impl<'a> Parts<'a> {
    fn of(level: Level, header: &'a Header, layout: Layout, tile: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(tile);
        let method = cursor.byte()?;
        let mut field = |present: bool| present.then(|| cursor.sized()).transpose();
        Ok(Self {
            level,
            header,
            layout,
            method,
            alpha: field(layout.alpha && method != INDEXED)?,
            holes: field(matches!(method, DEEP | MEASURED))?.unwrap_or_default(),
            body: cursor.rest(),
        })
    }

    /// Whether a coarser level of the pyramid is the smaller picture. It is not where holes or
    /// clear pixels must be left out of the means.
    fn can_stop_early(&self) -> bool {
        matches!(self.method, PYRAMID | PERCEPTUAL | DEEP)
            && self.holes.is_empty()
            && self.alpha.is_none_or(lossless::is_flat)
    }

    /// Fills the start of each row. `halvings` must be 0 unless the tile can stop early.
    fn decode(&self, halvings: u32, rows: &mut [&mut [u8]]) -> Result<()> {
        let (level, body, colors) = (self.level, self.body, self.layout.colors());
        let size = (self.layout.width, self.layout.height);
        let layout = &self.layout.of(self.layout.area().halved(halvings));
        let shape = |channels: usize| Shape {
            height: layout.height,
            width: layout.width,
            channels,
            bits: layout.sample.bits(),
        };
        match (self.method, &self.header.book) {
            (MEASURED, _) => self.decode_measured(rows)?,
            _ if layout.sample == SampleType::F32 => return Err(unknown_method()),
            (LOSSLESS, _) => {
                let mut cursor = Cursor::new(body);
                for group in layout.color_groups() {
                    let stream = if group.end < colors {
                        cursor.sized()?
                    } else {
                        cursor.rest()
                    };
                    let shape = shape(group.len());
                    lossless::decode(level, stream, shape, &mut filler(layout, rows, group))?;
                }
            }
            (INDEXED, _) if layout.channels <= 4 => {
                let mut fill = filler(layout, rows, 0..layout.channels);
                indexed::decode(body, shape(layout.channels), &mut fill)?;
            }
            (BLOCKS, Some(book)) => {
                book.decode(body, shape(colors), &mut filler(layout, rows, 0..colors))?;
            }
            (PYRAMID | PERCEPTUAL, _) if layout.is_8_bit_picture() => {
                let syntax = match self.method {
                    PYRAMID => Syntax::Plain,
                    _ => Syntax::Perceptual,
                };
                pyramid::decode(level, syntax, body, colors, size, halvings as usize, rows)?;
                if layout.channels == 2 {
                    spread::<1, 2>(level, rows);
                }
            }
            (DEEP, _) if layout.sample != SampleType::Bool => {
                let (mut fill, mut row) = (filler(layout, rows, 0..colors), Vec::new());
                let mut keep_row = |words: &[u16]| {
                    row.clear();
                    row.extend(words.iter().map(|&word| self.off_hole(word.into()) as u16));
                    fill(&row);
                };
                pyramid::decode_deep(level, body, colors, size, halvings as usize, &mut keep_row)?;
                drop(fill);
                self.restore_holes(rows)?;
            }
            _ => return Err(unknown_method()),
        }
        if let Some(alpha) = self.alpha {
            let mut fill = filler(layout, rows, layout.alpha_channel());
            lossless::decode(level, alpha, shape(1), &mut fill)?;
        }
        Ok(())
    }

    /// Moves an integer that loss has put on the named mark of holes to the next value.
    #[inline(always)]
    fn off_hole(&self, word: u32) -> u32 {
        let sample = self.layout.sample;
        if self.header.hole != Some(word) || sample == SampleType::F32 {
            word
        } else if word < sample.largest_word().into() {
            word + 1
        } else {
            word - 1
        }
    }

    fn hole_stream(&self) -> HoleStream<Decoder<'a>> {
        let size = (self.layout.width, self.layout.height);
        HoleStream::new(self.level, Decoder::new(self.holes), size)
    }

    fn decode_measured(&self, rows: &mut [&mut [u8]]) -> Result<()> {
        let (layout, mut stream) = (&self.layout, self.hole_stream());
        let size = (layout.width, layout.height);
        let mut bands = Bands::reader(self.level, self.body, layout.sample, size)?;
        for channel in 0..layout.colors() {
            let mut words = bands.read(stream.code_places(Holes::default())?)?;
            words
                .iter_mut()
                .for_each(|word| *word = self.off_hole(*word));
            stream.code_words(&mut words);
            raster::store_band(layout, &words, channel, rows, |_| true);
        }
        Ok(())
    }

    fn restore_holes(&self, rows: &mut [&mut [u8]]) -> Result<()> {
        if self.holes.is_empty() {
            return Ok(());
        }
        let (layout, mut stream) = (&self.layout, self.hole_stream());
        let mut words = memory::filled(0, layout.area().pixels())?;
        for channel in 0..layout.colors() {
            let holes = stream.code_places(Holes::default())?.clone();
            stream.code_words(&mut words);
            raster::store_band(layout, &words, channel, rows, |i| holes.contains(i));
        }
        Ok(())
    }
}

fn unknown_method() -> crate::error::Error {
    damaged("a tile has an unknown method, or one that does not suit its samples")
}

/// A function that stores its values in some channels of the next row.
fn filler(layout: &Layout, rows: &mut [&mut [u8]], channels: Range<usize>) -> impl FnMut(&[u16]) {
    let mut rows = rows.iter_mut();
    move |values| {
        let row = rows.next().expect("a row for each that is decoded");
        raster::store(layout, values, channels.clone(), row);
    }
}

/// Spreads out the pixels of `FROM` bytes at the start of each row to `TO` bytes, and fills the
/// last with 255.
fn spread<const FROM: usize, const TO: usize>(level: Level, rows: &mut [&mut [u8]]) {
    let mut tight = Vec::new();
    dispatch!(level, _ => for row in rows {
        tight.clear();
        tight.extend_from_slice(&row[..row.len() / TO * FROM]);
        for (to, from) in row.as_chunks_mut::<TO>().0.iter_mut().zip(tight.as_chunks::<FROM>().0) {
            *to = std::array::from_fn(|i| if i < FROM { from[i] } else { u8::MAX });
        }
    });
}
