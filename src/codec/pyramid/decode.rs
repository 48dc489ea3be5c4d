//! The Grossberg layer: doubles each plane level by level and adds the winners' blocks.
//!
//! The coarser levels are kept whole. The finest is made one stripe at a time and turned into
//! pixels at once, so it never leaves the cache.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use super::base;
use super::kernels::{GROUP, add_block, blend_rows, gray_row, rgb_row, widen_line};
use super::plane::{level_size, source_rows};
use super::syntax::{
    Context, GAINS, MOST_WINNERS, PlaneHeader, Winner, cell_in_stripe, first_table, read_count,
};
use super::tables::DecoderTables;
use super::units::MEMBER_BITS;
use crate::codec::bytes::{Cursor, damaged};
use crate::codec::entropy::ans::Reader;
use crate::error::Result;
use crate::memory::{self, Aligned};
use crate::simd::{Level, prefetch};

const STRIPE: usize = 16;
/// A block reaches this far beyond its cell.
const REACH: usize = 2;
/// Samples before each row. It keeps rows on cache lines.
const LEFT: usize = 32;

/// Rows of one level, from `REACH` rows above row `top`. What lies outside the level is never read.
#[derive(Default)]
struct Canvas {
    samples: Aligned<i16>,
    stride: usize,
    size: (usize, usize),
    top: usize,
}

impl Canvas {
    fn reset(&mut self, size: (usize, usize), rows: usize) -> Result<()> {
        (self.size, self.top) = (size, 0);
        self.stride = size.0.next_multiple_of(GROUP) + LEFT;
        let needed = (rows.next_multiple_of(STRIPE) + 2 * REACH) * self.stride + LEFT;
        if needed > self.samples.len() {
            self.samples = Aligned::zeros(needed)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn offset(&self, y: usize) -> usize {
        LEFT + (y + REACH - self.top) * self.stride
    }

    #[inline(always)]
    fn row(&self, y: usize) -> &[i16] {
        &self.samples[self.offset(y)..][..self.stride - LEFT]
    }

    #[inline(always)]
    fn row_mut(&mut self, y: usize) -> &mut [i16] {
        let offset = self.offset(y);
        &mut self.samples[offset..][..self.stride - LEFT]
    }

    /// Moves down a stripe, keeping the rows that both stripes reach.
    fn scroll(&mut self) {
        let shared = LEFT + STRIPE * self.stride;
        self.samples
            .copy_within(shared..shared + 2 * REACH * self.stride, LEFT);
        self.top += STRIPE;
    }
}

/// The winners of one level.
#[derive(Default)]
struct LevelWinners {
    level: usize,
    multipliers: [i16; 32],
    /// Each with the step of its cell, counted from 1 at the start of the level.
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
        header: &PlaneHeader,
        level: usize,
        size: (usize, usize),
    ) -> Result<()> {
        let mut reader = *stream;
        let tables = &DecoderTables::built_in().symbols[first_table(level)..];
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
    fn add_stripe<S: Simd>(&mut self, simd: S, canvas: &mut Canvas, top: usize) {
        let weights = DecoderTables::built_in().weights(self.level);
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

/// Two neighboring levels of one plane, and the winners of the finer.
#[derive(Default)]
struct Levels {
    coarse: Canvas,
    fine: Canvas,
    winners: LevelWinners,
    /// Whether the finer is level 0 of chroma.
    short_filter: bool,
    /// Room for two lines between the halves of doubling.
    lines: Aligned<i16>,
}

impl Levels {
    /// Reads a plane's stream, and makes all but its finest level.
    fn start(
        &mut self,
        simd: Level,
        stream: &[u8],
        chroma: bool,
        size: (usize, usize),
    ) -> Result<()> {
        let mut reader = Reader::new(stream);
        let header = PlaneHeader::read(&mut reader);
        let base_size = level_size(size, header.base_level);
        if size.0 + 5 * GROUP > self.lines.len() {
            self.lines = Aligned::zeros(size.0 + 5 * GROUP)?;
        }
        self.fine.reset(base_size, base_size.1)?;
        let keep_row = |y, row: &[i16]| self.fine.row_mut(y)[..row.len()].copy_from_slice(row);
        let tables = &DecoderTables::built_in().symbols;
        dispatch!(simd, _ => base::read(&header, chroma, base_size, &mut reader, tables, keep_row));
        for level in (0..header.base_level).rev() {
            let size = level_size(size, level);
            dispatch!(simd, _ => self.winners.read(&mut reader, &header, level, size))?;
            self.short_filter = chroma && level == 0;
            std::mem::swap(&mut self.coarse, &mut self.fine);
            self.fine
                .reset(size, if level > 0 { size.1 } else { STRIPE })?;
            if level > 0 {
                (0..size.1)
                    .step_by(STRIPE)
                    .for_each(|top| self.make_stripe(simd, top));
            }
        }
        // This is as good as a checksum, so the fuzzer's build ignores it too.
        if reader.is_finished() || cfg!(fuzzing) {
            Ok(())
        } else {
            Err(damaged("a plane does not end with its bytes"))
        }
    }

    fn make_stripe(&mut self, level: Level, top: usize) {
        if self.short_filter {
            dispatch!(level, simd => self.double_stripe::<_, true>(simd, top))
        } else {
            dispatch!(level, simd => self.double_stripe::<_, false>(simd, top))
        }
        dispatch!(level, simd => self.winners.add_stripe(simd, &mut self.fine, top));
    }

    /// Fills the rows that the stripe's blocks reach, and that no earlier stripe filled.
    #[inline(always)]
    fn double_stripe<S: Simd, const SHORT: bool>(&mut self, simd: S, top: usize) {
        let Self {
            coarse,
            fine,
            lines,
            ..
        } = self;
        let width = coarse.size.0;
        let (mut ready, mut next) = lines.split_at_mut(width.next_multiple_of(GROUP) + GROUP);
        let first = if top == 0 { 0 } else { top + REACH };
        let end = fine.size.1.min(top + STRIPE + REACH);
        // A line is widened one row late: reading it unaligned just after it is written stalls.
        for y in first..end + 1 {
            if y < end {
                let [a, b, c, d] = source_rows(y, coarse.size.1);
                let rows = [coarse.row(a), coarse.row(b), coarse.row(c), coarse.row(d)];
                blend_rows::<S, SHORT>(simd, rows, width, next);
            }
            if y > first {
                widen_line::<S, SHORT>(simd, ready, width, fine.row_mut(y - 1));
            }
            std::mem::swap(&mut ready, &mut next);
        }
    }
}

thread_local! {
    /// Kept between calls: fresh pages would cost as much as decoding a small photo.
    static SCRATCH: RefCell<[Levels; 3]> = RefCell::default();
}

/// Decodes a tile of one or three channels into the start of its rows.
pub fn decode(
    level: Level,
    bytes: &[u8],
    channels: usize,
    width: usize,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let height = rows.len();
    let mut cursor = Cursor::new(bytes);
    SCRATCH.with_borrow_mut(|scratch| {
        let planes = &mut scratch[..channels];
        for (index, plane) in planes.iter_mut().enumerate() {
            let stream = if index + 1 < channels {
                cursor.sized()?
            } else {
                cursor.rest()
            };
            plane.start(level, stream, index > 0, (width, height))?;
        }
        for top in (0..height).step_by(STRIPE) {
            let first = top.saturating_sub(REACH);
            let end = if top + STRIPE < height {
                top + STRIPE - REACH
            } else {
                height
            };
            for (index, plane) in planes.iter_mut().enumerate() {
                // The output is not in the cache. Ask for it a share at a time, between the work.
                let share = rows[first..end].iter().skip(index).step_by(channels);
                dispatch!(level, simd => for row in share {
                    for line in row.chunks(64) {
                        prefetch(simd, line.as_ptr());
                    }
                });
                if top > 0 {
                    plane.fine.scroll();
                }
                plane.make_stripe(level, top);
            }
            dispatch!(level, simd => write_pixels(simd, planes, first, &mut rows[first..end]));
        }
        Ok(())
    })
}

#[inline(always)]
fn write_pixels<S: Simd>(simd: S, planes: &[Levels], first: usize, rows: &mut [&mut [u8]]) {
    for (y, out) in (first..).zip(rows) {
        let out = &mut out[..planes.len() * planes[0].fine.size.0];
        match planes {
            [luma, u, v] => rgb_row(simd, [luma.fine.row(y), u.fine.row(y), v.fine.row(y)], out),
            _ => gray_row(simd, planes[0].fine.row(y), out),
        }
    }
}
