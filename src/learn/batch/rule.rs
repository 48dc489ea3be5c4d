//! From an epoch's totals to the new weights.

use fearless_simd::dispatch;

use super::partial::feature_counts;
use super::totals::Totals;
use crate::error::{Error, Result};
use crate::learn::lattice::Lattice;
use crate::learn::moments::Moments;
use crate::learn::neighborhood::Neighborhood;
use crate::matrix::{Matrix, all_finite};
use crate::memory::zeros;
use crate::parallel::{JOB_VALUES, Runner};

/// How far a row's pull spreads over a map: its lattice, its neighborhood and σ.
pub type Spread<'a> = (&'a Lattice, Neighborhood, f64);

impl Totals {
    /// The new weights, for sums that were measured from `origin`. A weight whose denominator is
    /// not positive is NaN when `complete` is given its unit, and is for that to fill in.
    pub fn weights(
        &self,
        origin: &[f64],
        spread: Option<Spread>,
        complete: impl Fn(usize, &mut [f64]) + Sync,
        runner: &Runner,
    ) -> Result<Vec<f64>> {
        let Some((lattice, neighborhood, sigma)) = spread else {
            return self.means(origin, &complete, runner);
        };
        if lattice.units() != self.rows() {
            return Err(Error::invalid(
                "the lattice and the weights differ in their units",
            ));
        }
        let mut weights = self
            .smooth(lattice, neighborhood, sigma, runner)?
            .means(origin, &complete, runner)?;
        if neighborhood == Neighborhood::MexicanHat {
            // Repulsion may not push a unit past the units' own means.
            let own = self.means(origin, &complete, runner)?;
            let bounds = Moments::of(&Matrix::new(&own[..], self.count_column), None, runner)?;
            for (weight, bounds) in weights.iter_mut().zip(bounds.iter().cycle()) {
                *weight = weight.clamp(bounds.low, bounds.high);
            }
        }
        Ok(weights)
    }

    fn means(
        &self,
        origin: &[f64],
        complete: &(dyn Fn(usize, &mut [f64]) + Sync),
        runner: &Runner,
    ) -> Result<Vec<f64>> {
        let (features, job_units) = (self.count_column, JOB_VALUES.div_ceil(self.width));
        let mut weights = zeros(self.rows() * features)?;
        let jobs = weights
            .chunks_mut(job_units * features)
            .zip(self.values.chunks(job_units * self.width));
        runner.for_each(jobs.enumerate(), |(job, (weights, totals))| {
            refuse_overflow(totals)?;
            dispatch!(runner.level(), _ => {
                for (new, row) in weights.chunks_exact_mut(features).zip(totals.chunks_exact(self.width)) {
                    divide(row, origin, new);
                }
            });
            for (unit, new) in (job * job_units..).zip(weights.chunks_exact_mut(features)) {
                complete(unit, new);
            }
            Ok(())
        })?;
        Ok(weights)
    }
}

/// Fails unless all totals are finite.
pub fn refuse_overflow(totals: &[f64]) -> Result<()> {
    let message = "X or sample_weight is too large to be summed; scale it down";
    all_finite(totals)
        .then_some(())
        .ok_or_else(|| Error::invalid(message))
}

/// One unit's means from its row of totals.
#[inline(always)]
pub fn divide(row: &[f64], origin: &[f64], means: &mut [f64]) {
    let features = means.len();
    let mean = |sum: f64, count: f64| if count > 0.0 { sum / count } else { f64::NAN };
    let sums = means.iter_mut().zip(row).zip(origin);
    match feature_counts(row, features) {
        Some(counts) => sums
            .zip(counts)
            .for_each(|(((new, &sum), origin), &n)| *new = origin + mean(sum, n)),
        None => sums.for_each(|((new, &sum), origin)| *new = origin + mean(sum, row[features])),
    }
}

/// Replaces each NaN by the `old` weight of its column.
#[inline(always)]
pub fn keep_where_nan(weights: &mut [f64], old: impl Fn(usize) -> f64) {
    if weights
        .iter()
        .fold(false, |found, weight| found | weight.is_nan())
    {
        for (col, weight) in weights
            .iter_mut()
            .enumerate()
            .filter(|(_, weight)| weight.is_nan())
        {
            *weight = old(col);
        }
    }
}
