//! The decoder's images of 16-bit samples, and the way from one level to the next.

use fearless_simd::{Level, Simd, dispatch};

use super::kernels::{GROUP, blend_rows, widen_line};
use super::plane::{level_size, source_rows};
use crate::error::Result;
use crate::memory::Aligned;

/// The height of a stripe of cells.
pub const STRIPE: usize = 16;
/// A block reaches this far beyond its cell.
pub const REACH: usize = 2;
/// Samples before each row. It keeps rows on cache lines.
const LEFT: usize = 32;

/// Rows of one level, from `REACH` rows above row `top`. What lies outside the level is never read.
#[derive(Default)]
pub struct Canvas {
    pub samples: Aligned<i16>,
    pub stride: usize,
    pub size: (usize, usize),
    top: usize,
}

impl Canvas {
    pub fn reset(&mut self, size: (usize, usize), rows: usize) -> Result<()> {
        (self.size, self.top) = (size, 0);
        self.stride = size.0.next_multiple_of(GROUP) + LEFT;
        let needed = (rows.next_multiple_of(STRIPE) + 2 * REACH) * self.stride + LEFT;
        if needed > self.samples.len() {
            self.samples = Aligned::zeros(needed)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn offset(&self, y: usize) -> usize {
        LEFT + (y + REACH - self.top) * self.stride
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[i16] {
        &self.samples[self.offset(y)..][..self.stride - LEFT]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [i16] {
        let offset = self.offset(y);
        &mut self.samples[offset..][..self.stride - LEFT]
    }

    /// Moves down a stripe, keeping the rows that both stripes reach.
    pub fn scroll(&mut self) {
        let shared = LEFT + STRIPE * self.stride;
        self.samples
            .copy_within(shared..shared + 2 * REACH * self.stride, LEFT);
        self.top += STRIPE;
    }

    /// Becomes the means of the 2×2 squares of a whole level. Its last row and column count twice
    /// if they have no partner.
    pub fn halve(&mut self, simd: Level, fine: &Self) -> Result<()> {
        let (size, (width, height)) = (level_size(fine.size, 1), fine.size);
        self.reset(size, size.1)?;
        let mean = |four: [i16; 4]| ((four.map(i32::from).iter().sum::<i32>() + 2) >> 2) as i16;
        dispatch!(simd, _ => for y in 0..size.1 {
            let (upper, lower) = (fine.row(2 * y), fine.row((2 * y + 1).min(height - 1)));
            let pairs = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
            let row = self.row_mut(y);
            for (out, (&[a, b], &[c, d])) in row.iter_mut().zip(pairs) {
                *out = mean([a, b, c, d]);
            }
            if width % 2 == 1 {
                let (a, c) = (upper[width - 1], lower[width - 1]);
                row[width / 2] = mean([a, a, c, c]);
            }
        });
        Ok(())
    }
}

/// Two neighboring levels of one image, which is doubled again and again.
#[derive(Default)]
pub struct Ladder {
    pub coarse: Canvas,
    pub fine: Canvas,
    /// Room for two lines between the halves of doubling.
    lines: Aligned<i16>,
}

impl Ladder {
    /// Makes room for the next finer level, or for `rows` of its rows.
    pub fn step_down(&mut self, size: (usize, usize), rows: usize) -> Result<()> {
        if size.0 + 5 * GROUP > self.lines.len() {
            self.lines = Aligned::zeros(size.0 + 5 * GROUP)?;
        }
        std::mem::swap(&mut self.coarse, &mut self.fine);
        self.fine.reset(size, rows)
    }

    /// Replaces the finer level by the means of its 2×2 squares.
    pub fn step_up(&mut self, simd: Level) -> Result<()> {
        std::mem::swap(&mut self.coarse, &mut self.fine);
        self.fine.halve(simd, &self.coarse)
    }

    /// Blurs the finer level a little. A level is sharper than the means of the pixels that it stands
    /// for, since doubling blurs it by about this much: 3/64 from each of the four neighbors.
    pub fn soften(&mut self, simd: Level) -> Result<()> {
        std::mem::swap(&mut self.coarse, &mut self.fine);
        let (sharp, soft) = (&self.coarse, &mut self.fine);
        let (width, height) = sharp.size;
        soft.reset(sharp.size, height)?;
        let blurred = |middle: i16, around: [i16; 4]| {
            let sum = around
                .into_iter()
                .fold(middle.wrapping_mul(-4), i16::wrapping_add);
            middle.wrapping_add((sum >> 4) - (sum >> 6))
        };
        dispatch!(simd, _ => for y in 0..height {
            let [above, row, below] = [y.saturating_sub(1), y, (y + 1).min(height - 1)].map(|y| &sharp.row(y)[..width]);
            let out = &mut soft.row_mut(y)[..width];
            let columns = row.windows(3).zip(above[1..].iter().zip(&below[1..]));
            for (out, (three, (&above, &below))) in out[1..].iter_mut().zip(columns) {
                *out = blurred(three[1], [three[0], three[2], above, below]);
            }
            for x in [0, width - 1] {
                out[x] = blurred(row[x], [row[x.saturating_sub(1)], row[(x + 1).min(width - 1)], above[x], below[x]]);
            }
        });
        Ok(())
    }

    /// Fills the rows that the blocks of the stripe at `top` reach, and that no earlier stripe filled.
    pub fn double_stripe(&mut self, simd: Level, short_filter: bool, top: usize) {
        if short_filter {
            dispatch!(simd, simd => self.double_rows::<_, true>(simd, top))
        } else {
            dispatch!(simd, simd => self.double_rows::<_, false>(simd, top))
        }
    }

    #[inline(always)]
    fn double_rows<S: Simd, const SHORT: bool>(&mut self, simd: S, top: usize) {
        let Self {
            coarse,
            fine,
            lines,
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
