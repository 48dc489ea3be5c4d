//! Each column's weight, mean, standard deviation and range, in a form that merges.

use fearless_simd::{dispatch, prelude::*};

use crate::error::Result;
use crate::matrix::{Matrix, RowBuffer, Rows, refuse_infinity};
use crate::parallel::Runner;

/// The summary of the values that are present in one column and have a positive weight.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moments {
    /// The sum of the values' weights.
    pub weight: f64,
    /// The mean, or 0 without values.
    pub mean: f64,
    /// The standard deviation. Its square could overflow.
    pub deviation: f64,
    /// The least value.
    pub low: f64,
    /// The greatest value.
    pub high: f64,
}

impl Moments {
    /// The summary of no values.
    pub const EMPTY: Self = Self {
        weight: 0.0,
        mean: 0.0,
        deviation: 0.0,
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
    };

    /// The summary of every column. Fails on an infinity.
    pub fn of(data: &Matrix, weights: Option<&[f64]>, runner: &Runner) -> Result<Vec<Self>> {
        let mut total = vec![Self::EMPTY; data.cols()];
        let blocks = data.blocks(((1 << 16) / data.cols()).max(32));
        let summarize = |buffer: &mut RowBuffer, range: std::ops::Range<usize>| {
            let weights = weights.map(|weights| &weights[range.clone()]);
            let rows = data.slice(range, buffer)?;
            dispatch!(runner.level(), simd => summarize_block(simd, rows, weights))
        };
        runner.reduce(
            blocks,
            || Ok(RowBuffer::default()),
            summarize,
            |block| {
                total
                    .iter_mut()
                    .zip(block)
                    .for_each(|(total, block)| total.merge(&block));
                Ok(())
            },
        )?;
        Ok(total)
    }

    /// Takes in the summary of further values.
    pub fn merge(&mut self, other: &Self) {
        if other.weight == 0.0 {
            return;
        }
        if self.weight == 0.0 {
            *self = *other;
            return;
        }
        let weight = self.weight + other.weight;
        let ours = self.weight / weight;
        let theirs = other.weight / weight;
        let shift = other.mean - self.mean;
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        let unit = (high - low).max(f64::MIN_POSITIVE);
        let [a, b, c] =
            [self.deviation, other.deviation, shift].map(|length| (length / unit).powi(2));
        let deviation = unit * (ours * a + theirs * b + ours * theirs * c).sqrt();
        *self = Self {
            weight,
            mean: self.mean + theirs * shift,
            deviation,
            low,
            high,
        };
    }

    /// A point to measure the column from, so that sums keep their digits: 0 unless the values
    /// are far from it.
    pub fn origin(&self) -> f64 {
        let nearest = self.low.max(self.high.min(0.0));
        if self.weight > 0.0 && nearest.abs() > 8.0 * (self.high - self.low) {
            nearest
        } else {
            0.0
        }
    }
}

#[inline(always)]
fn summarize_block<S: Simd>(simd: S, rows: Rows, weights: Option<&[f64]>) -> Result<Vec<Moments>> {
    let zero = S::f64s::splat(simd, 0.0);
    let mut columns = Vec::with_capacity(rows.cols());
    for col in (0..rows.cols()).step_by(S::f64s::LEN) {
        let (mut low, mut high, mut infinite) = (zero + f64::INFINITY, zero - f64::INFINITY, zero);
        for row in 0..rows.count() {
            let x = rows.load_f64(simd, row, col);
            infinite = x.is_infinite().select(x, infinite);
            if weights.is_none_or(|weights| weights[row] > 0.0) {
                (low, high) = (
                    x.simd_lt(low).select(x, low),
                    x.simd_gt(high).select(x, high),
                );
            }
        }
        // Measured from the middle, in units of the range, squares neither overflow nor vanish.
        let (middle, unit) = (low * 0.5 + high * 0.5, (high - low).max(f64::MIN_POSITIVE));
        let (inverse, mut total, mut sum, mut squares) = (unit.recip(), zero, zero, zero);
        for row in 0..rows.count() {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            if weight > 0.0 {
                let x = (rows.load_f64(simd, row, col) - middle) * inverse;
                let weight = x.is_nan().select(zero, zero + weight);
                let x = x.is_nan().select(zero, x);
                (total, sum, squares) = (
                    total + weight,
                    x.mul_add(weight, sum),
                    (x * x).mul_add(weight, squares),
                );
            }
        }
        let shift = sum / total;
        let mean = middle + shift * unit;
        let deviation = (squares / total - shift * shift).max(zero).sqrt() * unit;
        let lanes = S::f64s::LEN.min(rows.cols() - col);
        refuse_infinity(&infinite.as_slice()[..lanes])?;
        for i in 0..lanes {
            let column = Moments {
                weight: total[i],
                mean: mean[i],
                deviation: deviation[i],
                low: low[i],
                high: high[i],
            };
            columns.push(if column.weight > 0.0 {
                column
            } else {
                Moments::EMPTY
            });
        }
    }
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;

    #[test]
    fn moments_match_a_naive_sum_at_any_scale() {
        let (rng, rows, cols) = (&mut Rng::new(1), 20_000, 11);
        let plain: Vec<f64> = (0..rows * cols)
            .map(|i| {
                if i % 17 == 0 {
                    f64::NAN
                } else {
                    1e6 + rng.normal()
                }
            })
            .collect();
        let weights: Vec<f64> = (0..rows).map(|_| rng.below(3) as f64).collect();
        let present = || {
            plain
                .iter()
                .skip(9)
                .step_by(cols)
                .zip(&weights)
                .filter(|(x, _)| !x.is_nan())
        };
        let weight: f64 = present().map(|(_, w)| w).sum();
        let mean = present().map(|(x, w)| x * w).sum::<f64>() / weight;
        let deviation =
            (present().map(|(x, w)| (x - mean).powi(2) * w).sum::<f64>() / weight).sqrt();
        for ((_, level), scale) in available_levels()
            .into_iter()
            .flat_map(|l| [1.0, 1e200, 1e-200].map(|s| (l, s)))
        {
            let data: Vec<f64> = plain.iter().map(|x| x * scale).collect();
            let runner = Runner::new(2).with_level(level);
            let found =
                Moments::of(&Matrix::new(&data[..], cols), Some(&weights), &runner).unwrap()[9];
            assert_eq!(found.weight, weight);
            assert!((found.mean / scale - mean).abs() < 1e-6);
            assert!((found.deviation / scale - deviation).abs() < 1e-6);
        }
    }
}
