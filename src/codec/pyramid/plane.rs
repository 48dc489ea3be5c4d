//! The encoder's planes of floats, and the two filters that lead from level to level.
//!
//! [`FloatPlane::double_into`] is the decoder's filter without rounding. [`FloatPlane::halve_into`] is its
//! transpose over 4, so it carries the error's gradient to the coarser level.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

const LANES: usize = 16;
/// Room on every side, for the blocks of the outermost cells.
const MARGIN: usize = 8;

/// The weights of the second sample before, the one before, the nearest and the one after.
#[derive(Clone, Copy)]
pub struct Taps([f32; 4]);

impl Taps {
    pub const LONG: Self = Self([-1.0 / 32.0, 8.0 / 32.0, 28.0 / 32.0, -3.0 / 32.0]);
    pub const SHORT: Self = Self([0.0, 1.0 / 8.0, 1.0, -1.0 / 8.0]);
    /// Halving with it takes the mean of each 2×2 square.
    pub const BOX: Self = Self([0.0, 0.0, 1.0, 0.0]);
    /// Linear interpolation. Halving with it pools without negative weights.
    pub const LINEAR: Self = Self([0.0, 0.25, 0.75, 0.0]);

    /// The filter that makes a level. Level 0 of chroma has the short one.
    pub fn of(chroma: bool, level: usize) -> Self {
        if chroma && level == 0 {
            Self::SHORT
        } else {
            Self::LONG
        }
    }

    /// This filter, moved a share of the way towards `other`.
    pub fn towards(self, other: Self, share: f32) -> Self {
        Self(std::array::from_fn(|i| {
            self.0[i] + share * (other.0[i] - self.0[i])
        }))
    }

    #[inline(always)]
    fn filter<S: Simd>(self, [far, near, nearest, opposite]: [f32x16<S>; 4]) -> f32x16<S> {
        far * self.0[0] + near * self.0[1] + nearest * self.0[2] + opposite * self.0[3]
    }

    /// The transposed filter, on sums of two samples from the outermost pair inwards.
    #[inline(always)]
    fn gather<S: Simd>(self, [fourth, third, second, first]: [f32x16<S>; 4]) -> f32x16<S> {
        self.filter([fourth, second, first, third]) * 0.5
    }
}

#[derive(Clone)]
pub struct FloatPlane {
    pub width: usize,
    pub height: usize,
    stride: usize,
    values: Vec<f32>,
}

/// The width and height of a level.
pub fn level_size((width, height): (usize, usize), level: usize) -> (usize, usize) {
    (width.div_ceil(1 << level), height.div_ceil(1 << level))
}

impl FloatPlane {
    pub fn zeros((width, height): (usize, usize)) -> Self {
        let stride = width + MARGIN;
        Self {
            width,
            height,
            stride,
            values: vec![0.0; stride * (height + MARGIN) + LANES],
        }
    }

    /// The plane that has `value(pixel)` for each of the pixels, which come row by row.
    #[inline(always)]
    pub fn from_pixels<P>(pixels: &[P], size: (usize, usize), value: impl Fn(&P) -> f32) -> Self {
        let mut plane = Self::zeros(size);
        for (y, row) in pixels.chunks(size.0).enumerate() {
            for (out, pixel) in plane.row_mut(y).iter_mut().zip(row) {
                *out = value(pixel);
            }
        }
        plane
    }

    /// The plane Σ factor · (channel − 128), of pixels with `N` channels.
    pub fn mixed<const N: usize>(
        simd: Level,
        pixels: &[u8],
        size: (usize, usize),
        factors: [f32; N],
    ) -> Self {
        let value = |pixel: &[u8; N]| {
            (0..N)
                .map(|c| factors[c] * (f32::from(pixel[c]) - 128.0))
                .sum()
        };
        dispatch!(simd, _ => Self::from_pixels(pixels.as_chunks().0, size, value))
    }

    pub fn halved(&self, simd: Level, taps: Taps) -> Self {
        let mut half = Self::zeros(level_size(self.size(), 1));
        dispatch!(simd, simd => self.halve_into(simd, taps, &mut half));
        half
    }

    /// The next finer level, which has this size.
    pub fn doubled(&self, simd: Level, taps: Taps, size: (usize, usize)) -> Self {
        let mut double = Self::zeros(size);
        dispatch!(simd, simd => self.double_into(simd, taps, &mut double));
        double
    }

    pub fn size(&self) -> (usize, usize) {
        (self.width, self.height)
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.values[(y + 2) * self.stride + 2..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [f32] {
        &mut self.values[(y + 2) * self.stride + 2..][..self.width]
    }

    /// A row in whole vectors. The last ends in values that mean nothing.
    #[inline(always)]
    fn vectors(&self, y: usize) -> &[[f32; LANES]] {
        &self.values[(y + 2) * self.stride + 2..].as_chunks().0[..self.width.div_ceil(LANES)]
    }

    /// The 8×8 values centered on a cell.
    #[inline(always)]
    pub fn window(&self, column: usize, row: usize) -> [f32; 64] {
        let (mut start, mut window) = (4 * (row * self.stride + column), [0.0; 64]);
        for line in window.as_chunks_mut::<8>().0 {
            line.copy_from_slice(&self.values[start..start + 8]);
            start += self.stride;
        }
        window
    }

    #[inline(always)]
    pub fn set_window(&mut self, column: usize, row: usize, window: &[f32; 64]) {
        let mut start = 4 * (row * self.stride + column);
        for line in window.as_chunks::<8>().0 {
            self.values[start..start + 8].copy_from_slice(line);
            start += self.stride;
        }
    }

    /// Forgets what blocks left outside the plane, where errors do not count.
    pub fn clear_margins(&mut self) {
        let (above, rest) = self.values.split_at_mut(2 * self.stride + 2);
        let (rows, below) = rest.split_at_mut(self.height * self.stride);
        above.fill(0.0);
        below.fill(0.0);
        for row in rows.chunks_exact_mut(self.stride) {
            row[self.width..][..MARGIN].fill(0.0);
        }
    }

    /// Replaces each value by `combine(value, other's value)`.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self, combine: impl Fn(f32, f32) -> f32) {
        for (value, &other) in self.values.iter_mut().zip(&other.values) {
            *value = combine(*value, other);
        }
    }

    /// Replaces each value by `change(value)`.
    #[inline(always)]
    pub fn apply(&mut self, change: impl Fn(f32) -> f32) {
        for value in &mut self.values {
            *value = change(*value);
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, value: f32) {
        self.values.fill(value);
    }

    /// The sum of `measure` over the plane.
    #[inline(always)]
    pub fn sum(&self, measure: impl Fn(f32) -> f32) -> f32 {
        let mut sums = [0.0; 16];
        for y in 0..self.height {
            let (groups, rest) = self.row(y).as_chunks::<16>();
            for group in groups {
                for lane in 0..16 {
                    sums[lane] += measure(group[lane]);
                }
            }
            sums[0] += rest.iter().map(|&value| measure(value)).sum::<f32>();
        }
        sums.iter().sum()
    }

    #[inline(always)]
    pub fn double_into<S: Simd>(&self, simd: S, taps: Taps, larger: &mut Self) {
        let (width, padded) = (self.width, self.width.next_multiple_of(LANES));
        let (mut line, mut doubled) = (vec![0.0; padded + 4], vec![0.0; 2 * padded]);
        for y in 0..larger.height {
            let [a, b, c, d] = source_rows(y, self.height);
            let [a, b, c, d] = [
                self.vectors(a),
                self.vectors(b),
                self.vectors(c),
                self.vectors(d),
            ];
            for (i, out) in line[2..].as_chunks_mut().0.iter_mut().enumerate() {
                let rows = [
                    load(simd, &a[i], 0),
                    load(simd, &b[i], 0),
                    load(simd, &c[i], 0),
                    load(simd, &d[i], 0),
                ];
                taps.filter(rows).store_array(out);
            }
            let (first, last) = (line[2], line[width + 1]);
            line[..2].fill(first);
            line[width + 2..][..2].fill(last);
            for (i, out) in doubled.chunks_exact_mut(2 * LANES).enumerate() {
                let s = &line[LANES * i..][..LANES + 4];
                let before = load(simd, s, 1);
                let nearest = load(simd, s, 2);
                let after = load(simd, s, 3);
                let even = taps.filter([load(simd, s, 0), before, nearest, after]);
                let (low, high) =
                    even.interleave(taps.filter([load(simd, s, 4), after, nearest, before]));
                low.store_slice(&mut out[..LANES]);
                high.store_slice(&mut out[LANES..]);
            }
            let row = larger.row_mut(y);
            row.copy_from_slice(&doubled[..row.len()]);
        }
    }

    #[inline(always)]
    pub fn halve_into<S: Simd>(&self, simd: S, taps: Taps, smaller: &mut Self) {
        let (width, padded) = (self.width, smaller.width.next_multiple_of(LANES));
        let (mut line, mut halved) = (vec![0.0; 2 * padded + 6], vec![0.0; padded]);
        for y in 0..smaller.height {
            let rows: [_; 8] =
                std::array::from_fn(|i| self.vectors(mirror(2 * y + i, self.height)));
            for (i, out) in line[3..].as_chunks_mut().0[..rows[0].len()]
                .iter_mut()
                .enumerate()
            {
                let mut pairs = [f32x16::splat(simd, 0.0); 4];
                for (y, pair) in pairs.iter_mut().enumerate() {
                    *pair = load(simd, &rows[y][i], 0) + load(simd, &rows[7 - y][i], 0);
                }
                taps.gather(pairs).store_array(out);
            }
            for x in (0..3).chain(width + 3..2 * smaller.width + 6) {
                line[x] = line[3 + mirror(x, width)];
            }
            for (i, out) in halved.as_chunks_mut().0.iter_mut().enumerate() {
                let s = &line[2 * LANES * i..][..2 * LANES + 6];
                let (a, b) = load(simd, s, 0).deinterleave(load(simd, s, LANES));
                let (c, d) = load(simd, s, 2).deinterleave(load(simd, s, LANES + 2));
                let (e, f) = load(simd, s, 4).deinterleave(load(simd, s, LANES + 4));
                let (g, h) = load(simd, s, 6).deinterleave(load(simd, s, LANES + 6));
                taps.gather([a + h, b + g, c + f, d + e]).store_array(out);
            }
            let row = smaller.row_mut(y);
            row.copy_from_slice(&halved[..row.len()]);
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[at..][..LANES])
}

/// The rows of the coarser level that the four taps read for row `y`.
#[inline(always)]
pub fn source_rows(y: usize, coarse_height: usize) -> [usize; 4] {
    let (nearest, last) = (y / 2, coarse_height - 1);
    let (above, below) = (nearest.saturating_sub(1), (nearest + 1).min(last));
    match y % 2 {
        0 => [nearest.saturating_sub(2), above, nearest, below],
        _ => [(nearest + 2).min(last), below, nearest, above],
    }
}

/// The index `shifted` − 3, reflected into `0..len`.
#[inline(always)]
fn mirror(shifted: usize, len: usize) -> usize {
    let index = shifted.checked_sub(3).unwrap_or_else(|| 2 - shifted);
    index.min((2 * len - 1).saturating_sub(index))
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;

    fn noise(size: (usize, usize), rng: &mut Rng) -> FloatPlane {
        let mut plane = FloatPlane::zeros(size);
        for y in 0..size.1 {
            plane.row_mut(y).fill_with(|| rng.normal() as f32);
        }
        plane
    }

    /// Σ weight · weight · value over the rows and columns given with their weights.
    fn weighted(plane: &FloatPlane, rows: &[(usize, f32)], columns: &[(usize, f32)]) -> f32 {
        let across = |y: usize| {
            columns
                .iter()
                .map(|&(x, w)| w * plane.row(y)[x])
                .sum::<f32>()
        };
        rows.iter().map(|&(y, w)| w * across(y)).sum()
    }

    #[test]
    fn filters_match_their_definition() {
        let mut rng = Rng::new(1);
        for (width, (_, level)) in (1..70).zip(available_levels().into_iter().cycle()) {
            let (size, taps) = ((width, 1 + rng.below(9)), Taps::of(width % 2 == 0, 0));
            let (large, small) = (noise(size, &mut rng), noise(level_size(size, 1), &mut rng));
            let (mut doubled, mut halved) = (large.clone(), small.clone());
            dispatch!(level, simd => small.double_into(simd, taps, &mut doubled));
            dispatch!(level, simd => large.halve_into(simd, taps, &mut halved));
            let up = |at, len| {
                source_rows(at, len)
                    .into_iter()
                    .zip(taps.0)
                    .collect::<Vec<_>>()
            };
            let down = |at: usize, len| {
                let weights = [0, 3, 1, 2, 2, 1, 3, 0].map(|tap| taps.0[tap] / 2.0);
                (2 * at..)
                    .map(|i| mirror(i, len))
                    .zip(weights)
                    .collect::<Vec<_>>()
            };
            for (y, x) in (0..size.1).flat_map(|y| (0..width).map(move |x| (y, x))) {
                let expected = weighted(&small, &up(y, small.height), &up(x, small.width));
                assert!((doubled.row(y)[x] - expected).abs() < 1e-4);
                let expected = weighted(&large, &down(y / 2, size.1), &down(x / 2, width));
                assert!((halved.row(y / 2)[x / 2] - expected).abs() < 1e-4);
            }
        }
    }
}
