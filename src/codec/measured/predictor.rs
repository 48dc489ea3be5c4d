//! Guessing a number from those that are already known.

use super::plane::Plane;
use crate::codec::entropy::range::Coder;
use crate::codec::holes::Holes;

/// How many neighbors a linear predictor weighs.
const TAPS: usize = 12;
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
    /// N plus a weighted sum of the [`taps`]. It suits noise, smooth slopes and similar bands.
    Linear([i64; TAPS]),
}

/// The neighbors of the value at `at`, each less the N of its own band: W, NW, NE, WW, NN and the
/// one above NE; the same pixel, W, NW and NE in the last band; the same pixel and W in the one
/// before that.
#[inline(always)]
fn taps(plane: &Plane, [last, older]: &[Plane; 2], at: usize) -> [i64; TAPS] {
    let (n, nn) = (at - plane.stride(), at - 2 * plane.stride());
    let tap = |band: &Plane, i: usize| i64::from(band.values[i]) - i64::from(band.values[n]);
    [
        tap(plane, at - 1),
        tap(plane, n - 1),
        tap(plane, n + 1),
        tap(plane, at - 2),
        tap(plane, nn),
        tap(plane, nn + 1),
        tap(last, at),
        tap(last, at - 1),
        tap(last, n - 1),
        tap(last, n + 1),
        tap(older, at),
        tap(older, at - 1),
    ]
}

impl Predictor {
    /// The linear predictor that fits a plane whose differences will be rounded to `step`.
    pub fn fit(plane: &Plane, earlier: &[Plane; 2], holes: &Holes, step: i64) -> Self {
        let (width, height) = plane.size();
        let (mut products, mut targets) = ([[0.0; TAPS]; TAPS], [0.0; TAPS]);
        // An odd spacing does not keep to a few columns of a tile whose width is even.
        let chosen = (width..width * height).step_by((width * height / FITTED_SAMPLES) | 1);
        let rounding_variance = (step * step - 1) as f64 / 12.0;
        for i in chosen.filter(|&i| !holes.contains(i)) {
            let at = plane.start(i / width) + i % width;
            let taps = taps(plane, earlier, at).map(|tap| tap as f64);
            let target = f64::from(plane.values[at]) - f64::from(plane.values[at - plane.stride()]);
            // Bits follow the logarithm of the error, so a busy place must not outweigh a calm one.
            let busy = taps[..3].iter().map(|tap| tap * tap).sum::<f64>() + target * target;
            let weight = 1.0 / (busy + 16.0 * (step * step) as f64);
            for (j, row) in products.iter_mut().enumerate() {
                for (product, tap) in row.iter_mut().zip(taps) {
                    *product += weight * taps[j] * tap;
                }
                targets[j] += weight * taps[j] * target;
            }
            // The decoder's neighbors in this band are rounded. N's error is in all six taps.
            for (j, row) in products.iter_mut().enumerate().take(6) {
                row[..6]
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

    #[inline(always)]
    pub fn predict(&self, plane: &Plane, earlier: &[Plane; 2], at: usize) -> i64 {
        let above = at - plane.stride();
        let [w, n, nw] = [at - 1, above, above - 1].map(|i| i64::from(plane.values[i]));
        match self {
            Self::Median => (w + n - nw).max(w.min(n)).min(w.max(n)),
            Self::Linear(weights) => {
                let taps = taps(plane, earlier, at);
                let sum: i64 = (0..TAPS).map(|j| weights[j] * taps[j]).sum();
                n + ((sum + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS)
            }
        }
    }
}
