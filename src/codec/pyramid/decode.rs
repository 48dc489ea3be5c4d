//! The Grossberg layer: doubles each plane level by level and adds the winners' blocks.
//!
//! The coarser levels are kept whole. Level 0 is made one stripe at a time and turned into pixels at
//! once, so it never leaves the cache. A reduced picture is a coarser level, and the rest of each
//! stream is then not read.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use super::base::{self, BaseCode};
use super::canvas::{Canvas, Ladder, REACH, STRIPE};
use super::kernels::{add_block, add_prediction, color_row, gray_row};
use super::plane::level_size;
use super::slopes::{self, SLOPE_LEVEL, mean_level};
use super::syntax::{
    Context, GAINS, MOST_WINNERS, PlaneHeader, Syntax, Winner, cell_in_stripe, first_table,
    read_count,
};
use super::tables::DecoderTables;
use super::units::MEMBER_BITS;
use crate::codec::bytes::{Cursor, damaged};
use crate::codec::entropy::ans::Reader;
use crate::error::Result;
use crate::memory;
use crate::simd::{Level, prefetch};

/// The winners of one level.
#[derive(Default)]
struct LevelWinners {
    level: usize,
    multipliers: [i16; 32],
    /// Each with the position of its cell, counted from 1 at the start of the level.
    list: Vec<(u32, Winner)>,
    /// The part of the list that is still to be added.
    waiting: Range<usize>,
}

impl LevelWinners {
    /// Reads a whole level at once, which keeps the tables in the cache.
    #[inline(always)]
    fn read(
        &mut self,
        stream: &mut Reader,
        tables: &DecoderTables,
        header: &PlaneHeader,
        level: usize,
        size: (usize, usize),
    ) -> Result<()> {
        let mut reader = *stream;
        let tables = &tables.symbols[first_table(level)..];
        let tables = tables
            .first_chunk()
            .expect("the base images' tables follow");
        let positions = size.0.div_ceil(4) * size.1.div_ceil(STRIPE) * 4;
        let count = read_count(&mut reader);
        if count > MOST_WINNERS * positions || count > reader.bits_left() / MEMBER_BITS as usize {
            return Err(damaged("a level has too many winners"));
        }
        let sizes = header.multipliers(level);
        self.multipliers = std::array::from_fn(|i| sizes[i / 2 % GAINS] * [1, -1][i % 2]);
        (self.level, self.waiting) = (level, 0..count);
        if count > self.list.len() {
            self.list = memory::filled(Default::default(), count)?;
        }
        let (mut context, mut position) = (Context::START, 0);
        for entry in &mut self.list[..count] {
            let (run, winner) = context.read(&mut reader, tables);
            position += run;
            *entry = (position as u32, winner);
        }
        *stream = reader;
        if position <= positions && (count == 0 || self.list[0].0 > 0) {
            Ok(())
        } else {
            Err(damaged("a winner lies outside its tile"))
        }
    }

    /// Adds the blocks of the stripe that starts at row `top`.
    #[inline(always)]
    fn add_stripe<S: Simd>(
        &mut self,
        simd: S,
        tables: &DecoderTables,
        canvas: &mut Canvas,
        top: usize,
    ) {
        let weights = tables.weights(self.level);
        let (positions, stride) = (4 * canvas.size.0.div_ceil(4), canvas.stride);
        let first = top / STRIPE * positions;
        let corner = canvas.offset(top) - REACH * stride - REACH;
        let samples = &mut canvas.samples[corner..];
        let left = &self.list[self.waiting.clone()];
        let count = left.partition_point(|&(position, _)| position as usize <= first + positions);
        for &(position, winner) in &left[..count] {
            let (column, row) = cell_in_stripe(position as usize - 1 - first);
            let unit = &weights[winner.unit()];
            let multiplier = self.multipliers[winner.signed_gain()];
            add_block(
                simd,
                &unit.0,
                multiplier,
                &mut samples[4 * (row * stride + column)..],
                stride,
            );
        }
        self.waiting.start += count;
    }
}

/// The memory in which one plane is decoded.
#[derive(Default)]
struct PlaneScratch {
    ladder: Ladder,
    winners: LevelWinners,
    base_level: usize,
}

impl PlaneScratch {
    /// A finished row, padded to whole groups.
    #[inline(always)]
    fn row(&self, y: usize) -> &[i16] {
        self.ladder.fine.row(y)
    }

    /// The finest whole level of a plane that has been read.
    fn whole(&self, halvings: usize) -> &Canvas {
        if halvings > 0 {
            &self.ladder.fine
        } else {
            &self.ladder.coarse
        }
    }
}

#[derive(Default)]
struct TileScratch {
    planes: [PlaneScratch; 3],
    luma_mean: Ladder,
    slopes: Ladder,
}

thread_local! {
    /// Kept between calls: fresh pages would cost as much as decoding a small photo.
    static SCRATCH: RefCell<TileScratch> = RefCell::default();
}

/// The bytes that are written for each of the `width` pixels of a row.
pub fn pixel_bytes(channels: usize, width: usize, row: &[u8]) -> usize {
    if channels == 3 && row.len() == 4 * width {
        4
    } else {
        channels
    }
}

/// What is to be decoded of a tile.
#[derive(Clone, Copy)]
pub struct Decoding {
    pub simd: Level,
    pub syntax: Syntax,
    /// The width and height of the whole tile.
    pub size: (usize, usize),
    /// The level that is wanted, from 0 to 3.
    pub halvings: usize,
}

impl Decoding {
    /// The width and height of the result.
    fn output_size(&self) -> (usize, usize) {
        level_size(self.size, self.halvings)
    }

    fn tables(&self) -> &'static DecoderTables {
        DecoderTables::built_in(self.syntax)
    }

    /// The finest level that is made whole.
    fn whole_level(&self) -> usize {
        self.halvings.max(1)
    }

    fn read_base(&self, code: &BaseCode, reader: &mut Reader, out: &mut Canvas) -> Result<()> {
        out.reset(code.size, code.size.1)?;
        let keep_row = |y, row: &[i16]| out.row_mut(y)[..row.len()].copy_from_slice(row);
        dispatch!(self.simd, _ => base::read(code, reader, &self.tables().symbols, keep_row));
        Ok(())
    }

    /// Doubles an image without winners from level `from` to the finest whole level.
    fn enlarge(&self, ladder: &mut Ladder, from: usize) -> Result<()> {
        for level in (self.whole_level()..from).rev() {
            let size = level_size(self.size, level);
            ladder.step_down(size, size.1)?;
            for top in (0..size.1).step_by(STRIPE) {
                ladder.double_stripe(self.simd, true, top);
            }
        }
        Ok(())
    }

    /// Makes the smooth luma that chroma's prediction is measured from.
    fn smooth_luma(&self, base: &Canvas, base_level: usize, mean: &mut Ladder) -> Result<()> {
        mean.fine.halve(self.simd, base)?;
        let level = mean_level(base_level);
        for _ in base_level + 1..level {
            mean.step_up(self.simd)?;
        }
        self.enlarge(mean, level)
    }

    fn make_stripe(&self, plane: &mut PlaneScratch, short_filter: bool, top: usize) {
        let PlaneScratch {
            ladder, winners, ..
        } = plane;
        let tables = self.tables();
        ladder.double_stripe(self.simd, short_filter, top);
        dispatch!(self.simd, simd => winners.add_stripe(simd, tables, &mut ladder.fine, top));
    }

    /// Reads the stream of the plane with this index, and makes its finest whole level. If level 0
    /// is wanted, its winners are left waiting.
    fn read_plane(
        &self,
        scratch: &mut TileScratch,
        index: usize,
        stream: &[u8],
        predicts: bool,
    ) -> Result<()> {
        let TileScratch {
            planes,
            luma_mean,
            slopes,
        } = scratch;
        let (earlier, rest) = planes.split_at_mut(index);
        let (plane, chroma, simd) = (&mut rest[0], index > 0, self.simd);
        let mut reader = Reader::new(stream);
        let header = PlaneHeader::read(self.syntax, &mut reader);
        plane.base_level = header.base_level;
        let slope_code = (predicts && chroma)
            .then(|| slopes::read_code(&mut reader, self.size))
            .flatten();
        if let Some(code) = &slope_code {
            self.read_base(code, &mut reader, &mut slopes.fine)?;
            self.enlarge(slopes, SLOPE_LEVEL)?;
        }
        let code = BaseCode::of(&header, chroma, level_size(self.size, header.base_level));
        self.read_base(&code, &mut reader, &mut plane.ladder.fine)?;
        if predicts && !chroma {
            self.smooth_luma(&plane.ladder.fine, header.base_level, luma_mean)?;
        }
        for _ in header.base_level..self.halvings {
            plane.ladder.step_up(simd)?;
        }
        let mut read_winners = |plane: &mut PlaneScratch, level| {
            let size = level_size(self.size, level);
            dispatch!(simd, _ => plane.winners.read(&mut reader, self.tables(), &header, level, size))?;
            plane
                .ladder
                .step_down(size, if level > 0 { size.1 } else { STRIPE })
        };
        for level in (self.whole_level()..header.base_level).rev() {
            read_winners(plane, level)?;
            for top in (0..plane.ladder.fine.size.1).step_by(STRIPE) {
                self.make_stripe(plane, false, top);
            }
        }
        if slope_code.is_some() {
            let (out, luma) = (&mut plane.ladder.fine, earlier[0].whole(self.halvings));
            dispatch!(simd, simd => for y in 0..out.size.1 {
                let (mean, slopes) = (luma_mean.fine.row(y), slopes.fine.row(y));
                add_prediction(simd, [luma.row(y), mean, slopes], out.row_mut(y));
            });
        }
        if self.halvings > 0 {
            return Ok(());
        }
        read_winners(plane, 0)?;
        // This is as good as a checksum, so the fuzzer's build ignores it too.
        if reader.is_finished() || cfg!(fuzzing) {
            Ok(())
        } else {
            Err(damaged("a plane does not end with its bytes"))
        }
    }

    /// Decodes `count` planes, all but the last of which have a sized stream. `finished` is called
    /// with each range of rows that is ready, from the top down.
    fn planes(
        &self,
        bytes: &[u8],
        count: usize,
        finished: &mut dyn FnMut(&[PlaneScratch], Range<usize>),
    ) -> Result<()> {
        let (mut cursor, height) = (Cursor::new(bytes), self.output_size().1);
        let predicts = self.syntax == Syntax::Perceptual && count > 1;
        SCRATCH.with_borrow_mut(|scratch| {
            for index in 0..count {
                let stream = if index + 1 < count {
                    cursor.sized()?
                } else {
                    cursor.rest()
                };
                self.read_plane(scratch, index, stream, predicts)?;
            }
            let planes = &mut scratch.planes[..count];
            if self.halvings > 0 {
                if planes[0].base_level >= self.halvings {
                    planes[0].ladder.soften(self.simd)?;
                }
                finished(planes, 0..height);
                return Ok(());
            }
            for top in (0..height).step_by(STRIPE) {
                for (index, plane) in planes.iter_mut().enumerate() {
                    if top > 0 {
                        plane.ladder.fine.scroll();
                    }
                    self.make_stripe(plane, index > 0, top);
                }
                // The blocks of the next stripe still reach the last rows of this one.
                let end = if top + STRIPE < height {
                    top + STRIPE - REACH
                } else {
                    height
                };
                finished(planes, top.saturating_sub(REACH)..end);
            }
            Ok(())
        })
    }

    /// Decodes one or three channels into the start of `rows`. Rows with room for four bytes a
    /// pixel get three channels and an opaque alpha.
    pub fn pixels(&self, bytes: &[u8], channels: usize, rows: &mut [&mut [u8]]) -> Result<()> {
        let width = self.output_size().0;
        let pixel_bytes = pixel_bytes(channels, width, rows[0]);
        let (len, padded) = (width * pixel_bytes, pixel_bytes > channels);
        self.planes(bytes, channels, &mut |planes, ready| {
            dispatch!(self.simd, simd => for y in ready {
                // The output is not in the cache, so ask for it a stripe ahead.
                for line in rows.get(y + STRIPE).map_or(&[][..], |row| row).chunks(64) {
                    prefetch(simd, line.as_ptr());
                }
                let out = &mut rows[y][..len];
                if let [luma, u, v] = planes {
                    color_row(simd, self.syntax, [luma.row(y), u.row(y), v.row(y)], padded, out);
                } else {
                    gray_row(simd, planes[0].row(y), out);
                }
            })
        })
    }
}
