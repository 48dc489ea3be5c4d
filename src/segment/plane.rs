//! A plane unit: the additive moments of its pixels, so fitting and fusing take constant time.
//!
//! A pixel is h = (d, k)/σ, for its ray d, key k and noise σ. Its residual from the plane a is
//! r = h₃ − a·h₀₁₂, in standard deviations, and χ² = Σ r² follows from Σ h hᵀ.

use std::ops::AddAssign;

use fearless_simd::{f64x8, prelude::*};

use crate::surface::vector::dot;

/// Keeps the fit of a single row of pixels finite. It is far below what any real unit resolves.
const RIDGE: f64 = 1e-13;

/// The χ² that a plane's three parameters may save by chance, for independent noise: once in
/// 6,000 times.
pub const CHANCE: f64 = 20.0;
/// A plane does not fit pixels whose mean r² is above this: about 2.5 σ.
pub const POOR_FIT: f64 = 6.0;

/// Σ h hᵀ over some pixels.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moments {
    /// The upper triangle: 00, 01, 02, 11, 12, 22, then 03, 13, 23, 33.
    sums: [f64; 10],
    pub count: f64,
}

impl AddAssign<&Self> for Moments {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        for (sum, term) in self.sums.iter_mut().zip(&other.sums) {
            *sum += term;
        }
        self.count += other.count;
    }
}

impl Moments {
    /// Adds eight pixels to running sums, one in each lane.
    #[inline(always)]
    pub fn accumulate<S: Simd>(sums: &mut [f64x8<S>; 10], [x, y, z, k]: [f64x8<S>; 4]) {
        let factors = [
            (x, x),
            (x, y),
            (x, z),
            (y, y),
            (y, z),
            (z, z),
            (x, k),
            (y, k),
            (z, k),
            (k, k),
        ];
        for (sum, (a, b)) in sums.iter_mut().zip(factors) {
            *sum = a.mul_add(b, *sum);
        }
    }

    /// The moments of the `count` pixels in running sums.
    #[inline(always)]
    pub fn from_lanes<S: Simd>(lanes: &[f64x8<S>; 10], count: u32) -> Self {
        let mut sums = [0.0; 10];
        for (sum, lanes) in sums.iter_mut().zip(lanes) {
            *sum = lanes.reduce_sum();
        }
        Self {
            sums,
            count: count.into(),
        }
    }

    /// The best plane and its χ².
    #[inline(always)]
    pub fn fit(&self) -> ([f64; 3], f64) {
        let [xx, xy, xz, yy, yz, zz, xk, yk, zk, kk] = self.sums;
        let ridge = RIDGE * (xx + yy + zz) + f64::MIN_POSITIVE;
        // LDLᵀ, which stays accurate although the rays of a small unit are nearly parallel.
        let per_x = 1.0 / (xx + ridge);
        let (y_on_x, z_on_x) = (xy * per_x, xz * per_x);
        let (yz, yk) = (yz - y_on_x * xz, yk - y_on_x * xk);
        let per_y = 1.0 / (yy + ridge - y_on_x * xy);
        let z_on_y = yz * per_y;
        let zk = zk - z_on_x * xk - z_on_y * yk;
        let c = zk / (zz + ridge - z_on_x * xz - z_on_y * yz);
        let b = yk * per_y - z_on_y * c;
        let a = xk * per_x - y_on_x * b - z_on_x * c;
        (
            [a, b, c],
            (kk - xk * xk * per_x - yk * yk * per_y - zk * c).max(0.0),
        )
    }

    /// χ² of any plane.
    #[inline(always)]
    pub fn misfit_of(&self, plane: [f64; 3]) -> f64 {
        let [.., xk, yk, zk, kk] = self.sums;
        kk - 2.0 * dot(plane, [xk, yk, zk]) + self.spread_of(plane)
    }

    /// Σ (a·h₀₁₂)².
    #[inline(always)]
    pub fn spread_of(&self, [a, b, c]: [f64; 3]) -> f64 {
        let [xx, xy, xz, yy, yz, zz, ..] = self.sums;
        a * (a * xx + 2.0 * (b * xy + c * xz)) + b * (b * yy + 2.0 * c * yz) + c * c * zz
    }

    /// The pixels' typical h.
    #[inline(always)]
    pub fn mean(&self, perspective: bool) -> [f64; 4] {
        let [xx, _, xz, yy, yz, zz, xk, yk, zk, kk] = self.sums;
        // The mean is weighted by a part of h that is positive at every pixel: k, or d₂ = 1.
        let [x, y, z, k] = if perspective {
            [xk, yk, zk, kk]
        } else {
            [xz, yz, zz, zk]
        };
        let scale = ((xx + yy + zz) / (self.count * dot([x, y, z], [x, y, z]))).sqrt();
        [x * scale, y * scale, z * scale, k * scale]
    }

    /// The pixels' typical ray, divided by their typical σ.
    #[inline(always)]
    pub fn mean_ray(&self, perspective: bool) -> [f64; 3] {
        let [x, y, z, _] = self.mean(perspective);
        [x, y, z]
    }

    /// The moments after each h is multiplied by `factor`.
    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            sums: self.sums.map(|sum| sum * factor * factor),
            count: self.count,
        }
    }
}

/// By how many standard deviations the pixel h lies in front of a plane.
#[inline(always)]
pub fn residual([x, y, z, k]: [f64; 4], plane: [f64; 3]) -> f64 {
    k - dot(plane, [x, y, z])
}
