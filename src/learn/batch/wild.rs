//! Units whose rows hold an extreme value, such as a fill value of 1e36.
//!
//! Even the far tail of a Gaussian times such a value would drag every unit away from the other rows.
//! So a wild unit pulls no neighbor and moves to its own mean, and the value costs that one unit.

use fearless_simd::dispatch;

use super::rule::divide;
use super::totals::Totals;
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{Aligned, collected, filled, zeros};
use crate::parallel::{JOB_VALUES, Runner};
use crate::search::{Bulk, Metric, Searcher};

/// The units that are measured to find the bulk of a codebook.
const UNIT_PROBES: usize = 64;

impl Totals {
    /// The units whose means lie beyond the fence around the codebook, and as far beyond most means.
    pub fn wild_units(
        &self,
        origin: &[f64],
        searcher: &Searcher,
        runner: &Runner,
    ) -> Result<Vec<usize>> {
        let (space, features) = (searcher.space(), self.count_column);
        // Rows of unit length are never far apart.
        if space.metric() == Metric::Cosine {
            return Ok(Vec::new());
        }
        let units = Rows::new(searcher.codebook(), features);
        let bulk = dispatch!(runner.level(), _ => Bulk::core(&units, space.factors(), UNIT_PROBES));
        let (mut distances, job_units) = (zeros(self.rows())?, JOB_VALUES.div_ceil(self.width));
        let jobs = distances
            .chunks_mut(job_units)
            .zip(self.values.chunks(job_units * self.width));
        runner.for_each_with(jobs, || filled(0.0, features), |means, (distances, totals)| {
            dispatch!(runner.level(), _ => for (distance, row) in distances.iter_mut().zip(totals.chunks_exact(self.width)) {
                divide(row, origin, means);
                *distance = bulk.distance(means);
            });
            Ok(())
        })?;
        if distances.iter().all(|&distance| bulk.holds(distance)) {
            return Ok(Vec::new());
        }
        let mut bulk = bulk.widened(&units, UNIT_PROBES);
        if distances.iter().all(|&distance| distance <= bulk.fence()) {
            return Ok(Vec::new());
        }
        // A start may be much smaller than the data, or far from it. Then most means lie outside.
        let mut order = collected(0..self.rows())?;
        order.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        let mut left = order.iter().map(|&unit| self.count(unit)).sum::<f64>() / 2.0;
        let median = order.iter().find(|&&unit| {
            left -= self.count(unit);
            left < 0.0
        });
        bulk.radius = bulk.radius.max(median.map_or(0.0, |&unit| distances[unit]));
        order.retain(|&unit| distances[unit] > bulk.fence());
        Ok(order)
    }

    /// A copy in which these units won nothing.
    pub fn without(&self, units: &[usize]) -> Result<Self> {
        let mut values = Aligned::zeros(self.values.len())?;
        values.copy_from_slice(&self.values);
        for &unit in units {
            values[unit * self.width..][..self.width].fill(0.0);
        }
        Ok(Self { values, ..*self })
    }
}
