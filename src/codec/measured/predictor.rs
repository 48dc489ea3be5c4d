//! Guessing a number from those that are already known.

use super::plane::Plane;
use crate::codec::entropy::range::Coder;
use crate::codec::holes::Holes;

/// The neighbors that a linear predictor weighs: how many bands back, rows up and columns to the
/// right. Each counts less the N of its own band.
const NEIGHBORS: [(usize, usize, isize); TAPS] = [
    (0, 0, -1),
    (0, 0, -2),
    (0, 1, -1),
    (0, 1, 1),
    (0, 2, 0),
    (0, 2, 1),
    (1, 0, 0),
    (1, 0, -1),
    (1, 1, -1),
    (1, 1, 1),
    (2, 0, 0),
    (2, 0, -1),
];
const TAPS: usize = 12;
/// The first so many neighbors are in the row that is being coded.
const IN_ROW: usize = 2;
/// And so many in its band.
const IN_BAND: usize = 6;
/// A weight is stored in this many bits, with a sign.
const WEIGHT_BITS: u32 = 12;
/// Of which this many follow the point.
const FRACTION_BITS: u32 = 8;
/// The weights are fitted to about this many samples: a few hundred for each.
const FITTED_SAMPLES: usize = 4096;
/// The rounds of Gauss–Seidel iteration. More change no weight that matters.
const ROUNDS: usize = 200;

#[derive(Clone)]
pub enum Predictor {
    /// The median of W, N and W + N − NW. It suits sharp steps, as in depth images.
    Median,
    /// N plus a weighted sum of the [`NEIGHBORS`]. It suits noise, smooth slopes and similar bands.
    Linear([i64; TAPS]),
}

/// The values from a neighbor of the value at `at` on, and those from the N of its band on.
#[inline(always)]
fn tap(
    [plane, last, older]: [&Plane; 3],
    (back, up, right): (usize, usize, isize),
    at: usize,
) -> [&[u32]; 2] {
    let (values, stride) = (&[plane, last, older][back].values, plane.stride());
    let neighbor = (at - up * stride).wrapping_add_signed(right);
    [&values[neighbor..], &values[at - stride..]]
}

impl Predictor {
    /// A linear predictor looks this many rows up, so the first rows use the median.
    pub const ROWS_NEEDED: usize = 2;

    /// The linear predictor that fits a plane whose differences will be rounded to `step`.
    pub fn fit(plane: &Plane, earlier: &[Plane; 2], holes: &Holes, step: i64) -> Self {
        let (width, height) = plane.size();
        let (mut products, mut targets) = ([[0.0; TAPS]; TAPS], [0.0; TAPS]);
        // An odd spacing does not keep to a few columns of a tile whose width is even.
        let chosen = (Self::ROWS_NEEDED * width..width * height)
            .step_by((width * height / FITTED_SAMPLES) | 1);
        let rounding_variance = (step * step - 1) as f64 / 12.0;
        for i in chosen.filter(|&i| !holes.contains(i)) {
            let at = plane.start(i / width) + i % width;
            let taps = NEIGHBORS.map(|neighbor| {
                let [values, norths] = tap([plane, &earlier[0], &earlier[1]], neighbor, at);
                f64::from(values[0]) - f64::from(norths[0])
            });
            let target = f64::from(plane.values[at]) - f64::from(plane.values[at - plane.stride()]);
            // Bits follow the logarithm of the error, so a busy place must not outweigh a calm one.
            let busy = taps[..4].iter().map(|tap| tap * tap).sum::<f64>() + target * target;
            let weight = 1.0 / (busy + 16.0 * (step * step) as f64);
            for (j, row) in products.iter_mut().enumerate() {
                for (product, tap) in row.iter_mut().zip(taps) {
                    *product += weight * taps[j] * tap;
                }
                targets[j] += weight * taps[j] * target;
            }
            // The decoder's neighbors in this band are rounded. N's error is in each of their taps.
            for (j, row) in products.iter_mut().enumerate().take(IN_BAND) {
                row[..IN_BAND]
                    .iter_mut()
                    .for_each(|product| *product += weight * rounding_variance);
                row[j] += weight * rounding_variance;
                targets[j] += weight * rounding_variance;
            }
        }
        let (mut weights, limit) = ([0.0; TAPS], f64::from(1 << (WEIGHT_BITS - 1)));
        for j in (0..TAPS).cycle().take(ROUNDS * TAPS) {
            let reached: f64 = products[j].iter().zip(weights).map(|(p, w)| p * w).sum();
            if products[j][j] > 0.0 {
                weights[j] += (targets[j] - reached) / products[j][j];
            }
        }
        Self::Linear(weights.map(|weight| {
            let scaled = weight * f64::from(1 << FRACTION_BITS);
            scaled.round().clamp(-limit, limit - 1.0) as i64
        }))
    }

    pub fn code(&mut self, coder: &mut impl Coder) {
        let (is_linear, weights) = match *self {
            Self::Median => (0, [0; TAPS]),
            Self::Linear(weights) => (1, weights),
        };
        if coder.bits(1, is_linear) == 1 {
            let offset = 1 << (WEIGHT_BITS - 1);
            let code = |weight| i64::from(coder.bits(WEIGHT_BITS, (weight + offset) as u32));
            *self = Self::Linear(weights.map(code).map(|stored| stored - offset));
        }
    }

    /// Fills `sums` with all of the weighted sums that is known before the row at `start` is.
    #[inline(always)]
    pub fn prepare(&self, plane: &Plane, earlier: &[Plane; 2], start: usize, sums: &mut [i64]) {
        let Self::Linear(weights) = self else { return };
        sums.fill(1 << (FRACTION_BITS - 1));
        let known = NEIGHBORS.into_iter().zip(weights).skip(IN_ROW);
        for (neighbor, &weight) in known.filter(|tap| *tap.1 != 0) {
            let [values, norths] = tap([plane, &earlier[0], &earlier[1]], neighbor, start);
            for (sum, (&value, &north)) in sums.iter_mut().zip(values.iter().zip(norths)) {
                *sum += weight * (i64::from(value) - i64::from(north));
            }
        }
    }

    /// The prediction from a sum of [`Self::prepare`] and the nearest numbers.
    #[inline(always)]
    pub fn predict(&self, sum: i64, [ww, w, n, nw]: [i64; 4]) -> i64 {
        match self {
            Self::Median => (w + n - nw).max(w.min(n)).min(w.max(n)),
            Self::Linear(weights) => {
                n + ((sum + weights[0] * (w - n) + weights[1] * (ww - n)) >> FRACTION_BITS)
            }
        }
    }
}
