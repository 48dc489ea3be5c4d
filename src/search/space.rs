//! Distances, exactly: the difference form, summed in `f64` in feature order.
//!
//! With e = (x − w) / scale and a weight f for each feature that x has:
//!
//! | Metric | Distance |
//! |---|---|
//! | Euclidean | √Σ f e² |
//! | Manhattan | Σ f \|e\| |
//! | Chebyshev | max f \|e\| |
//! | Group norms | Σ over groups of √Σ f e² |
//! | Cosine | 1 − Σ f x w / √(Σ f x² Σ f w²) on (x − offset) / scale, and 1 for a zero vector |
//!
//! This is the definition of the winner. Everything else in the search only avoids computing it.

use crate::error::{Error, Result};
use crate::matrix::{Rows, refuse_infinity};
use crate::memory::resize;

/// Sums of squares outside this range may have overflowed or lost digits.
const SAFE_SQUARES: std::ops::Range<f64> = 1e-280..1e280;

/// A way to measure distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// The straight line.
    Euclidean,
    /// One less the cosine of the angle.
    Cosine,
    /// The sum of the differences.
    Manhattan,
    /// The largest difference.
    Chebyshev,
    /// A sum of Euclidean distances over runs of up to 64 features in all. To count a group
    /// `a` times, give its features the weight `a²`.
    GroupNorms {
        /// Bit `i` is set if feature `i` is the last of its group.
        ends: u64,
    },
}

/// A metric with its feature weights and scaling.
#[derive(Debug, Clone)]
pub struct Space {
    metric: Metric,
    weights: Vec<f64>,
    offset: Vec<f64>,
    /// One over the scale.
    gain: Vec<f64>,
}

/// A distance that orders like the sum behind it, which a square root can round to a tie.
#[derive(Debug, Clone, Copy)]
pub struct Distance {
    /// The distance.
    pub value: f64,
    sum: f64,
}

impl Distance {
    /// A distance that is no root of a sum.
    pub(super) fn of(value: f64) -> Self {
        Self { value, sum: value }
    }

    /// Compares two distances.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.value
            .total_cmp(&other.value)
            .then(self.sum.total_cmp(&other.sum))
    }
}

impl Space {
    /// The plain metric on this many features.
    pub fn new(metric: Metric, features: usize) -> Self {
        let (weights, gain) = (vec![1.0; features], vec![1.0; features]);
        Self {
            metric,
            weights,
            offset: vec![0.0; features],
            gain,
        }
    }

    /// The same with a finite weight ≥ 0 for each feature.
    pub fn with_weights(mut self, weights: &[f64]) -> Self {
        self.weights.copy_from_slice(weights);
        self
    }

    /// The same on (x − offset) / scale.
    pub fn with_scaling(mut self, offset: &[f64], scale: &[f64]) -> Self {
        self.offset.copy_from_slice(offset);
        self.gain = scale.iter().map(|scale| scale.recip()).collect();
        self
    }

    /// The metric.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.weights.len()
    }

    /// What each feature of an [embedded](Self::embed) row is multiplied by for the plain metric
    /// to apply.
    pub fn factors(&self) -> Vec<f64> {
        let factor = |(&weight, &gain): (&f64, &f64)| match self.metric {
            Metric::Euclidean | Metric::GroupNorms { .. } => weight.sqrt() * gain,
            Metric::Manhattan | Metric::Chebyshev => weight * gain,
            Metric::Cosine => weight.sqrt(),
        };
        self.weights.iter().zip(&self.gain).map(factor).collect()
    }

    /// What each feature's product is multiplied by, if distances follow from the dot products of the
    /// rows and units as they are.
    pub fn product_gains(&self) -> Option<Vec<f64>> {
        let uncentered = || self.offset.iter().all(|&offset| offset == 0.0);
        let gains = self
            .weights
            .iter()
            .zip(&self.gain)
            .map(|(weight, gain)| weight * gain * gain);
        (self.metric == Metric::Euclidean || (self.metric == Metric::Cosine && uncentered()))
            .then(|| gains.collect())
    }

    /// The rows as training averages them: scaled and of unit length for cosine, else unchanged.
    #[inline(always)]
    pub fn embed<'a>(&self, rows: Rows<'a>, buffer: &'a mut Vec<f64>) -> Result<Rows<'a>> {
        if self.metric != Metric::Cosine {
            return Ok(rows);
        }
        resize(buffer, rows.count() * rows.cols(), 0.0)?;
        rows.copy_from(0, buffer);
        refuse_infinity(buffer)?;
        for row in buffer.chunks_exact_mut(rows.cols()) {
            self.embed_unit(row);
            let mut squares = self.squared_length(row);
            if !SAFE_SQUARES.contains(&squares) {
                let zoom = zoom_for(squares);
                row.iter_mut().for_each(|value| *value *= zoom);
                squares = self.squared_length(row);
            }
            let inverse = if squares > 0.0 {
                squares.sqrt().recip()
            } else {
                0.0
            };
            row.iter_mut().for_each(|value| *value *= inverse);
        }
        Ok(Rows::new(&buffer[..], rows.cols()))
    }

    /// Takes a unit's weights to the coordinates of embedded rows, keeping their length.
    #[inline(always)]
    pub fn embed_unit(&self, unit: &mut [f64]) {
        if self.metric == Metric::Cosine {
            for ((value, offset), gain) in unit.iter_mut().zip(&self.offset).zip(&self.gain) {
                *value = (*value - offset) * gain;
            }
        }
    }

    /// Undoes [`Self::embed_unit`].
    pub fn restore_unit(&self, unit: &mut [f64]) {
        if self.metric == Metric::Cosine {
            for ((value, offset), gain) in unit.iter_mut().zip(&self.offset).zip(&self.gain) {
                *value = *value / gain + offset;
            }
        }
    }

    /// [`Self::restore_unit`] for a difference between two units.
    pub fn restore_direction(&self, direction: &mut [f64]) {
        if self.metric == Metric::Cosine {
            direction
                .iter_mut()
                .zip(&self.gain)
                .for_each(|(value, gain)| *value /= gain);
        }
    }

    #[inline(always)]
    fn squared_length(&self, row: &[f64]) -> f64 {
        // Separate sums let the compiler vectorize; `max` drops the NaN of a missing value.
        let square = |value: f64, weight: f64| (weight * value * value).max(0.0);
        let ((values, last_values), (weights, last_weights)) =
            (row.as_chunks::<8>(), self.weights.as_chunks::<8>());
        let mut sums = [0.0; 8];
        for (values, weights) in values.iter().zip(weights) {
            for i in 0..8 {
                sums[i] += square(values[i], weights[i]);
            }
        }
        let last = last_values
            .iter()
            .zip(last_weights)
            .map(|(&v, &w)| square(v, w));
        sums.iter().sum::<f64>() + last.sum::<f64>()
    }

    /// The distance from a row, which may have missing values, to a unit.
    pub fn distance(&self, row: &[f64], unit: &[f64]) -> Distance {
        let terms = (row.iter().zip(unit).zip(&self.gain).zip(&self.weights))
            .map(|(((x, w), gain), &weight)| (((x - w) * gain).abs(), weight));
        let linear = terms.clone().map(|(e, weight)| (weight * e).max(0.0));
        let value = match self.metric {
            Metric::Euclidean => return root_of_squares(terms),
            Metric::Cosine => self.cosine_distance(row, unit, [1.0; 2]),
            Metric::Manhattan => linear.sum(),
            Metric::Chebyshev => linear.fold(0.0, f64::max),
            Metric::GroupNorms { ends } => {
                let mut start = 0;
                let norms = crate::simd::set_bits(ends).map(|last| {
                    let first = std::mem::replace(&mut start, last + 1);
                    root_of_squares(terms.clone().take(last + 1).skip(first)).value
                });
                norms.sum()
            }
        };
        Distance::of(value)
    }

    /// The squared Euclidean distance, in separate sums that the compiler can vectorize.
    #[inline(always)]
    pub(super) fn squares_in_any_order(&self, row: &[f64], unit: &[f64]) -> f64 {
        let square =
            |x: f64, w: f64, gain: f64, weight: f64| (weight * ((x - w) * gain).powi(2)).max(0.0);
        let [xs, ws, gains, weights] =
            [row, unit, &self.gain, &self.weights].map(<[f64]>::as_chunks::<16>);
        let mut sums = [0.0; 16];
        for (((x, w), gain), weight) in xs.0.iter().zip(ws.0).zip(gains.0).zip(weights.0) {
            for i in 0..16 {
                sums[i] += square(x[i], w[i], gain[i], weight[i]);
            }
        }
        let last = (0..xs.1.len()).map(|i| square(xs.1[i], ws.1[i], gains.1[i], weights.1[i]));
        sums.into_iter().chain(last).sum()
    }

    fn cosine_distance(&self, row: &[f64], unit: &[f64], zoom: [f64; 2]) -> f64 {
        let (mut dot, mut squares) = (0.0, [0.0; 2]);
        let scaling = self.offset.iter().zip(&self.gain);
        for (((x, w), (offset, gain)), weight) in
            row.iter().zip(unit).zip(scaling).zip(&self.weights)
        {
            if !x.is_nan() && *weight > 0.0 {
                let (x, w) = ((x - offset) * gain * zoom[0], (w - offset) * gain * zoom[1]);
                dot += weight * (x * w);
                squares = [squares[0] + weight * (x * x), squares[1] + weight * (w * w)];
            }
        }
        if zoom == [1.0; 2] && !squares.iter().all(|sum| SAFE_SQUARES.contains(sum)) {
            return self.cosine_distance(row, unit, squares.map(zoom_for));
        }
        let lengths = squares[0].sqrt() * squares[1].sqrt();
        if lengths > 0.0 {
            (1.0 - dot / lengths).clamp(0.0, 2.0)
        } else {
            1.0
        }
    }
}

impl Metric {
    /// The metrics that users can ask for.
    pub const NAMED: [(&str, Self); 4] = [
        ("euclidean", Self::Euclidean),
        ("cosine", Self::Cosine),
        ("manhattan", Self::Manhattan),
        ("chebyshev", Self::Chebyshev),
    ];
}

impl std::str::FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        crate::error::choose("metric", name, &Self::NAMED)
    }
}

/// The greatest sum of `f64` terms, added in any order, of a unit that may by the definition be as near
/// as one with this `sum`.
pub(super) fn greatest_rival(sum: f64, features: usize) -> f64 {
    let slack = 1.0 + 2.0 * (features + 16) as f64 * f64::EPSILON;
    if sum < SAFE_SQUARES.end {
        sum * slack + SAFE_SQUARES.start
    } else {
        f64::INFINITY
    }
}

/// √Σ weight · e², over the terms that are not NaN.
fn root_of_squares(terms: impl Iterator<Item = (f64, f64)> + Clone) -> Distance {
    let square = |(e, weight): (f64, f64)| (weight * (e * e)).max(0.0);
    let sum: f64 = terms.clone().map(square).sum();
    if SAFE_SQUARES.contains(&sum) {
        return Distance {
            value: sum.sqrt(),
            sum,
        };
    }
    let zoom = zoom_for(sum);
    let sum: f64 = terms.map(|(e, weight)| square((e * zoom, weight))).sum();
    Distance {
        value: sum.sqrt() / zoom,
        sum,
    }
}

/// A power of two, which changes no digit, that brings the values behind a sum of squares in range.
fn zoom_for(squares: f64) -> f64 {
    match squares {
        _ if SAFE_SQUARES.contains(&squares) => 1.0,
        ..1.0 => 2f64.powi(600),
        _ => 2f64.powi(-600),
    }
}
