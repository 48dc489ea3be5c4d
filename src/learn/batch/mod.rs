//! The batch rule: w_j = Σ_c Φ(c, j) S_c / Σ_c Φ(c, j) n_c.
//!
//! S_c and n_c are the weighted sum and count of the rows that unit c wins; with missing values
//! the counts are per feature. An [`Epoch`] accumulates them from any number of tables, merges
//! those of other epochs on the same weights, and finishes by applying the rule.

mod partial;
mod smooth;
#[cfg(test)]
mod tests;
mod totals;

use std::ops::Range;

use fearless_simd::dispatch;

use self::partial::{Partial, feature_counts};
use self::totals::{ALIGNMENT, Totals};
use super::lattice::Lattice;
use super::moments::Moments;
use super::neighborhood::Neighborhood;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer, all_finite};
use crate::memory::{Aligned, filled};
use crate::parallel::Runner;
use crate::search::{Metric, NO_UNIT, Scratch, Searcher, Space};

/// What one epoch of [`train`] learns from, and how far that spreads.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    /// The rows.
    pub rows: Matrix<'a>,
    /// A weight for each row, if they differ.
    pub row_weights: Option<&'a [f64]>,
    /// A map's lattice, its neighborhood and σ. Without them the epoch is a step of k-means.
    pub map: Option<(&'a Lattice, Neighborhood, f64)>,
}

/// The row-major `weights` after one epoch for each of the passes.
pub fn train<'a>(
    weights: Vec<f64>,
    space: &Space,
    passes: impl IntoIterator<Item = Pass<'a>>,
    runner: &Runner,
) -> Result<Vec<f64>> {
    passes.into_iter().try_fold(weights, |weights, pass| {
        let mut epoch = Epoch::new(weights, space.clone(), runner)?;
        epoch.accumulate(&pass.rows, pass.row_weights, runner)?;
        match pass.map {
            Some((lattice, shape, sigma)) => epoch.finish(lattice, shape, sigma, runner),
            None => epoch.means(),
        }
    })
}

/// One pass of batch training.
pub struct Epoch {
    searcher: Searcher,
    /// Sums are measured from here. Padded to the [`ALIGNMENT`].
    origin: Vec<f64>,
    /// A row a unit: the sums, the count and, once a value was missing, a count for each feature.
    totals: Totals,
    /// Σ weight × distance to the winner.
    distance_sum: f64,
}

#[derive(Default)]
struct Workspace {
    buffer: RowBuffer,
    search: Scratch,
    /// Each unit's position in the [`Partial`] being made, or [`NO_UNIT`].
    slots: Vec<u32>,
}

impl Epoch {
    /// Starts an epoch from row-major weights.
    pub fn new(weights: Vec<f64>, space: Space, runner: &Runner) -> Result<Self> {
        let features = space.features();
        let searcher = Searcher::new(weights, space)?;
        let mut origin = filled(0.0, features.next_multiple_of(ALIGNMENT))?;
        if searcher.space().metric() != Metric::Cosine {
            let columns = Moments::of(&Matrix::new(searcher.codebook(), features), None, runner)?;
            origin
                .iter_mut()
                .zip(columns)
                .for_each(|(origin, column)| *origin = column.origin());
        }
        let width = (features + 1).next_multiple_of(ALIGNMENT);
        let totals = Totals {
            values: Aligned::zeros(searcher.units() * width)?,
            width,
            count_column: features,
        };
        Ok(Self {
            searcher,
            origin,
            totals,
            distance_sum: 0.0,
        })
    }

    /// Adds the rows of `data` to their winners' totals.
    pub fn accumulate(
        &mut self,
        data: &Matrix,
        weights: Option<&[f64]>,
        runner: &Runner,
    ) -> Result<()> {
        let Self {
            searcher,
            origin,
            totals,
            distance_sum,
        } = self;
        data.expect_cols(totals.count_column)?;
        let search = searcher.search(data.rows(), runner)?;
        let workspace = || {
            Ok(Workspace {
                slots: filled(NO_UNIT, searcher.units())?,
                ..Default::default()
            })
        };
        let tally = |space: &mut Workspace, block: Range<usize>| {
            let weights = weights.map(|all| &all[block.clone()]);
            let rows = data.slice(block, &mut space.buffer)?;
            let winners = search.block(rows, &mut space.search)?;
            dispatch!(runner.level(), simd => Partial::new(simd, &winners, weights, origin, &mut space.slots))
        };
        runner.reduce(
            data.blocks(search.block_rows),
            workspace,
            tally,
            |partial| {
                *distance_sum += partial.distance_sum;
                dispatch!(runner.level(), _ => partial.add_to(totals, origin.len()))
            },
        )
    }

    /// The totals, a row a unit, and the weighted sum of distances (to `f32` precision): what
    /// [`Self::merge`] takes.
    pub fn totals(&self) -> (&[f64], f64) {
        (&self.totals.values, self.distance_sum)
    }

    /// Adds the totals of another epoch that started from the same weights.
    pub fn merge(&mut self, totals: &[f64], distance_sum: f64) -> Result<()> {
        let (features, width) = (self.totals.count_column, totals.len() / self.totals.rows());
        if totals.len() != width * self.totals.rows() || width <= features {
            return Err(Error::invalid("the totals come from another codebook"));
        }
        self.distance_sum += distance_sum;
        Partial::of_totals(totals, width, features)?.add_to(&mut self.totals, features)
    }

    /// The weight of the rows that each unit won.
    pub fn wins(&self) -> Vec<f64> {
        (0..self.totals.rows())
            .map(|unit| self.totals.count(unit))
            .collect()
    }

    /// The new weights of a map. One whose denominator is not positive is kept.
    pub fn finish(
        &self,
        lattice: &Lattice,
        neighborhood: Neighborhood,
        sigma: f64,
        runner: &Runner,
    ) -> Result<Vec<f64>> {
        if lattice.units() != self.totals.rows() {
            return Err(Error::invalid(
                "the lattice and the weights differ in their units",
            ));
        }
        let smoothed = self.totals.smooth(lattice, neighborhood, sigma, runner)?;
        let mut weights = dispatch!(runner.level(), _ => self.means_of(&smoothed))?;
        if neighborhood == Neighborhood::MexicanHat {
            // Repulsion may not push a unit past the units' own means.
            let features = self.totals.count_column;
            let bounds = Moments::of(&Matrix::new(&self.means()?[..], features), None, runner)?;
            for (weight, bounds) in weights.iter_mut().zip(bounds.iter().cycle()) {
                *weight = weight.clamp(bounds.low, bounds.high);
            }
        }
        Ok(weights)
    }

    /// The new weights without a neighborhood: one step of k-means.
    pub fn means(&self) -> Result<Vec<f64>> {
        self.means_of(&self.totals)
    }

    #[inline(always)]
    fn means_of(&self, table: &Totals) -> Result<Vec<f64>> {
        let (features, space) = (table.count_column, self.searcher.space());
        let mut weights = filled(0.0, table.rows() * features)?;
        let units = weights
            .chunks_exact_mut(features)
            .zip(self.searcher.codebook().chunks_exact(features));
        for ((new, old), row) in units.zip(table.values.chunks_exact(table.width)) {
            // NaN marks a weight to be kept.
            let mean = |sum: f64, count: f64| if count > 0.0 { sum / count } else { f64::NAN };
            let sums = new.iter_mut().zip(row).zip(&self.origin);
            match feature_counts(row, features) {
                Some(counts) => sums
                    .zip(counts)
                    .for_each(|(((new, &sum), origin), &n)| *new = origin + mean(sum, n)),
                None => {
                    sums.for_each(|((new, &sum), origin)| *new = origin + mean(sum, row[features]))
                }
            }
            space.restore_unit(new);
            new.iter_mut()
                .zip(old)
                .for_each(|(new, &old)| *new = if new.is_nan() { old } else { *new });
        }
        if !all_finite(&table.values) {
            return Err(Error::invalid(
                "X or sample_weight is too large to be summed; scale it down",
            ));
        }
        Ok(weights)
    }
}
