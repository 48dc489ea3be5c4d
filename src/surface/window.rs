//! Derivatives from the window around a pixel, a vector of pixels at a time.
//!
//! A quadratic is fitted to the pixels of the window that lie on the center's own surface. Where
//! all do, that is the separable operators, for a 5×5 window
//!
//! ```text
//! d0 = [1 1 1 1 1] / 5     d1 = [−2 −1 0 1 2] / 10     d2 = [2 −1 −2 −1 2] / 7
//! ```
//!
//! At holes, jumps and the border, each lane solves its own 6×6 normal equations instead.

// Plain index loops over the small arrays unroll into registers.
#![allow(clippy::needless_range_loop)]

use fearless_simd::prelude::*;

use super::noise::KeyNoise;

/// A neighbor may leave the center's tangent plane by this many footprints and deviations.
const FOOTPRINTS: f32 = 1.5;
const DEVIATIONS: f32 = 6.0;
/// More footprints are allowed along an axis where holes hide the slope.
const UNKNOWN_SLOPE: f32 = 4.0;
/// Second-order terms are used if they lower the sum of squares by this many residual variances.
const CURVED: f32 = 100.0;
/// The pixels of the center's surface that a plane needs, and that a quadratic needs: in each case
/// two more than it has terms.
const FEWEST_PIXELS: f32 = 5.0;
const FEWEST_CURVED: f32 = 8.0;
/// A term is determined if the earlier terms leave this share of its sum of squares unexplained.
const LEAST_PIVOT: f32 = 1e-3;

/// By how much a key may differ from its prediction, and still lie on the same surface.
#[inline(always)]
pub fn tolerance<T>(sigma: T, footprint: T) -> T
where
    T: std::ops::Mul<f32, Output = T> + std::ops::Add<Output = T>,
{
    sigma * DEVIATIONS + footprint * FOOTPRINTS
}

/// Derivatives per pixel: along the columns (u), along the rows (v), then uu, uv and vv.
pub type Derivatives<S> = [<S as Simd>::f32s; 5];

#[inline(always)]
pub fn load<S: Simd>(simd: S, plane: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &plane[at..at + S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(value: S::f32s, plane: &mut [f32], at: usize) {
    value.store_slice(&mut plane[at..at + S::f32s::LEN]);
}

/// The sums Σ value · xᵃyᵇ over a window, indexed `[a][b]`. The compiler drops those not used.
type Moments<S, const N: usize> = [[<S as Simd>::f32s; N]; N];

/// The windows around a vector of pixels.
pub struct Window<'a, S: Simd> {
    simd: S,
    keys: &'a [f32],
    at: usize,
    stride: usize,
    radius: usize,
    pub center: S::f32s,
    footprint: S::f32s,
    tolerance: S::f32s,
}

/// A rough tangent plane at each center, and how far from it the center's surface may lie.
pub struct Tangent<S: Simd> {
    slope: [S::f32s; 2],
    tolerance: S::f32s,
}

impl<'a, S: Simd> Window<'a, S> {
    /// The windows at `keys[at..]`, or none if every center is a hole.
    #[inline(always)]
    pub fn new(
        simd: S,
        keys: &'a [f32],
        [at, stride, radius]: [usize; 3],
        noise: &KeyNoise,
    ) -> Option<Self> {
        let center = load(simd, keys, at);
        if center.is_nan().all_true() {
            return None;
        }
        let footprint = noise.footprint_at(center);
        Some(Self {
            simd,
            keys,
            at,
            stride,
            radius,
            center,
            footprint,
            tolerance: tolerance(noise.sigma::<S>(center), footprint),
        })
    }

    /// Along each axis, the slope comes from the smoother side, and is the gentler of its two steps.
    #[inline(always)]
    pub fn tangent(&self) -> Tangent<S> {
        let (simd, keys, at, lag) = (self.simd, self.keys, self.at, self.radius / 2);
        let zero = S::f32s::splat(simd, 0.0);
        let (mut slope, mut tolerance) = ([zero; 2], self.tolerance);
        for (slope, step) in slope.iter_mut().zip([lag, lag * self.stride]) {
            let (before, after) = (load(simd, keys, at - step), load(simd, keys, at + step));
            let back = [
                self.center - before,
                before - load(simd, keys, at - 2 * step),
            ];
            let ahead = [after - self.center, load(simd, keys, at + 2 * step) - after];
            let (back_bend, ahead_bend) = ((back[0] - back[1]).abs(), (ahead[0] - ahead[1]).abs());
            let backward = back_bend.simd_le(ahead_bend) | ahead_bend.is_nan();
            let a = backward.select(back[0], ahead[0]);
            let b = backward.select(back[1], ahead[1]);
            let unknown = (a + b).is_nan();
            let rise = unknown.select(zero, a.min(b).max(a.max(b).min(zero)));
            tolerance += unknown.select(self.footprint * (UNKNOWN_SLOPE * lag as f32), rise.abs());
            *slope = rise * (1.0 / lag as f32);
        }
        Tangent { slope, tolerance }
    }

    /// The value in column `i` and row `j` of the window, less the center's. That keeps the precision.
    #[inline(always)]
    fn rise(&self, plane: &[f32], i: usize, j: usize) -> S::f32s {
        let start = self.at + j * self.stride - self.radius * (self.stride + 1);
        let row = &plane[start..][..2 * self.radius + S::f32s::LEN];
        load(self.simd, row, i) - load(self.simd, plane, self.at)
    }

    /// Whether the pixel in column `i` and row `j` of the window lies on the center's surface.
    #[inline(always)]
    pub fn includes(&self, tangent: &Tangent<S>, i: usize, j: usize) -> S::mask32s {
        let [x, y] = [i as i32 - self.radius as i32, j as i32 - self.radius as i32];
        let expected = tangent.slope[0] * x as f32 + tangent.slope[1] * y as f32;
        (self.rise(self.keys, i, j) - expected)
            .abs()
            .simd_le(tangent.tolerance)
    }

    /// The derivatives of each channel, and the lanes that have them. If there is only one
    /// channel, it must be the keys.
    #[inline(always)]
    pub fn derivatives<const C: usize>(
        &self,
        channels: [&[f32]; C],
    ) -> ([Derivatives<S>; C], S::mask32s) {
        let (of_keys, misfit) = self.operators(self.keys);
        let mut result = [of_keys; C];
        for c in (0..C).filter(|_| C > 1) {
            result[c] = self.operators(channels[c]).0;
        }
        // Most windows lie so close to a plane that their pixels need no testing one by one.
        let flat = misfit.simd_le(self.tolerance * self.tolerance);
        if flat.all_true() {
            return (result, flat);
        }
        let tangent = self.tangent();
        let zero = S::f32s::splat(self.simd, 0.0);
        let one = S::f32s::splat(self.simd, 1.0);
        let (mask, _) = self.moments(
            #[inline(always)]
            |i, j| self.includes(&tangent, i, j).select(one, zero),
        );
        let whole = flat | mask[0][0].simd_eq((2 * self.radius + 1).pow(2) as f32);
        if (whole | self.center.is_nan()).all_true() {
            return (result, whole);
        }
        let (partial, valid) = self.partial_fit(&tangent, &mask, channels);
        for c in 0..C {
            for k in 0..5 {
                result[c][k] = whole.select(result[c][k], partial[c][k]);
            }
        }
        (result, valid | whole)
    }

    /// The separable operators, and the sum of squares that the window's plane leaves.
    #[inline(always)]
    fn operators(&self, plane: &[f32]) -> (Derivatives<S>, S::f32s) {
        let (m, squares) = self.moments::<3>(
            #[inline(always)]
            |i, j| self.rise(plane, i, j),
        );
        let count = (2 * self.radius + 1).pow(2) as f32;
        let mean_square = (self.radius * (self.radius + 1)) as f32 / 3.0;
        let first = 1.0 / (count * mean_square);
        let second = 360.0 / (count * (count - 1.0) * (count - 4.0));
        let (u, v, level) = (m[1][0] * first, m[0][1] * first, m[0][0] * mean_square);
        let derivatives = [
            u,
            v,
            (m[2][0] - level) * second,
            m[1][1] * (first / mean_square),
            (m[0][2] - level) * second,
        ];
        (
            derivatives,
            squares - m[0][0] * m[0][0] * (1.0 / count) - u * m[1][0] - v * m[0][1],
        )
    }

    /// The moments of `value` at each column and row, and the sum of its squares. Pixels and rows
    /// that lie opposite each other are taken together.
    #[inline(always)]
    fn moments<const N: usize>(
        &self,
        value: impl Fn(usize, usize) -> S::f32s,
    ) -> (Moments<S, N>, S::f32s) {
        let r = self.radius;
        let (middle, mut squares) = self.row_moments::<N>(r, &value);
        let mut moments = [[S::f32s::splat(self.simd, -0.0); N]; N];
        for a in 0..N {
            moments[a][0] = middle[a];
        }
        for y in 1..r + 1 {
            let below = self.row_moments::<N>(r + y, &value);
            let above = self.row_moments::<N>(r - y, &value);
            squares += below.1 + above.1;
            for a in 0..N {
                add_pair::<S, N>(&mut moments[a], below.0[a], above.0[a], y);
            }
        }
        (moments, squares)
    }

    #[inline(always)]
    fn row_moments<const N: usize>(
        &self,
        j: usize,
        value: &impl Fn(usize, usize) -> S::f32s,
    ) -> ([S::f32s; N], S::f32s) {
        let r = self.radius;
        // Adding to −0 changes nothing, so the compiler leaves that addition out.
        let mut sums = [S::f32s::splat(self.simd, -0.0); N];
        sums[0] = value(r, j);
        let mut squares = sums[0] * sums[0];
        for x in 1..r + 1 {
            let (right, left) = (value(r + x, j), value(r - x, j));
            add_pair::<S, N>(&mut sums, right, left, x);
            squares = right.mul_add(right, left.mul_add(left, squares));
        }
        (sums, squares)
    }

    /// Least squares over the included pixels, by LDLᵀ. A term that they leave open is zero.
    ///
    /// Seen from one side, a quadratic's slope is several times noisier than a plane's. So the
    /// plane's is taken unless the second-order terms clearly improve the fit.
    #[inline(always)]
    fn partial_fit<const C: usize>(
        &self,
        tangent: &Tangent<S>,
        moments: &Moments<S, 5>,
        channels: [&[f32]; C],
    ) -> ([Derivatives<S>; C], S::mask32s) {
        let zero = S::f32s::splat(self.simd, 0.0);
        let count = moments[0][0];
        let mut valid = count.simd_ge(FEWEST_PIXELS);
        let (mut lower, mut unscaled, mut inverse) = ([[zero; 6]; 6], [zero; 6], [zero; 6]);
        macro_rules! eliminate {
            ($($k:literal)*) => {$(
                for m in 0..$k + 1 {
                    let product = moments[TERMS[$k][0] + TERMS[m][0]][TERMS[$k][1] + TERMS[m][1]];
                    let mut rest = product;
                    for n in 0..m {
                        rest = unscaled[n].mul_add(-lower[m][n], rest);
                    }
                    if m == $k {
                        let determined = rest.simd_gt(product * LEAST_PIVOT);
                        inverse[m] = determined.select(rest.recip(), zero);
                    } else {
                        (unscaled[m], lower[$k][m]) = (rest, rest * inverse[m]);
                    }
                }
            )*};
        }
        eliminate!(0 1 2 3 4 5);
        valid &= inverse[1].simd_gt(zero) & inverse[2].simd_gt(zero);

        let (mut result, mut planar) = ([[zero; 5]; C], [[zero; 2]; C]);
        let (mut gain, mut residual) = (zero, zero);
        for c in 0..C {
            let (m, squares) = self.moments::<3>(
                #[inline(always)]
                |i, j| {
                    self.includes(tangent, i, j)
                        .select(self.rise(channels[c], i, j), zero)
                },
            );
            let mut y = [m[0][0], m[1][0], m[0][1], m[2][0], m[1][1], m[0][2]];
            let mut x = [zero; 6];
            residual += squares;
            for k in 0..6 {
                for n in 0..k {
                    y[k] = y[n].mul_add(-lower[k][n], y[k]);
                }
                x[k] = y[k] * inverse[k];
                residual -= x[k] * y[k];
            }
            gain += x[3] * y[3] + x[4] * y[4] + x[5] * y[5];
            planar[c] = [x[1] - lower[2][1] * x[2], x[2]];
            for k in [4, 3, 2, 1] {
                for n in k + 1..6 {
                    x[k] = x[n].mul_add(-lower[n][k], x[k]);
                }
            }
            result[c] = [x[1], x[2], x[3] * 2.0, x[4], x[5] * 2.0];
        }
        let curved =
            (gain * (count - 6.0)).simd_gt(residual * CURVED) & count.simd_ge(FEWEST_CURVED);
        for c in 0..C {
            for k in 0..2 {
                result[c][k] = curved.select(result[c][k], planar[c][k]);
            }
        }
        (result, valid)
    }
}

/// The powers of x and y in the terms of the quadratic.
const TERMS: [[usize; 2]; 6] = [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]];

/// Adds `ahead · xᵏ + behind · (−x)ᵏ` to each `sums[k]`.
#[inline(always)]
fn add_pair<S: Simd, const N: usize>(
    sums: &mut [S::f32s; N],
    ahead: S::f32s,
    behind: S::f32s,
    x: usize,
) {
    let (pair, mut power) = ([ahead + behind, ahead - behind], 1.0);
    for (k, sum) in sums.iter_mut().enumerate() {
        *sum = pair[k % 2].mul_add(power, *sum);
        power *= x as i32 as f32;
    }
}
