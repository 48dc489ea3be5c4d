//! The batch rule: w_j = Σ_c Φ(c, j) S_c / Σ_c Φ(c, j) n_c.
//!
//! S_c and n_c are the weighted sum and count of the rows that unit c wins; with missing values
//! the counts are per feature. An [`Epoch`] accumulates them from any number of tables, merges
//! those of other epochs on the same weights, and finishes by applying the rule.

mod partial;
mod rule;
mod smooth;
mod sparse;
#[cfg(test)]
mod tests;
mod totals;
mod wild;

use std::ops::Range;

use fearless_simd::dispatch;

use self::partial::Partial;
pub use self::rule::Spread;
use self::rule::{divide, keep_where_nan, refuse_overflow};
pub use self::sparse::sparse_epoch;
use self::totals::{ALIGNMENT, Totals};
use super::moments::Moments;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer};
use crate::memory::{Aligned, filled};
use crate::parallel::{JOB_VALUES, Runner};
use crate::search::{Metric, NO_UNIT, Scratch, Search, Searcher, Space};

/// A block's sums are added to the totals by one thread at a time. If each holds fewer rows than
/// this, the rows are first sorted by their winners, so that there are few sums to add.
const ROWS_PER_SUM: usize = 16;
/// Rows with fewer features are added faster than they are sorted and fetched again.
const FEATURES_TO_SORT: usize = 64;
/// The totals of fewer weights stay in the second cache, where adding to them takes no time.
const WEIGHTS_TO_SORT: usize = 1 << 15;

/// The units that are looked at to choose the origin of the sums, which only has to be near them.
const ORIGIN_UNITS: usize = 7;

/// What one epoch of [`train`] learns from, and how far that spreads.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    /// The rows.
    pub rows: Matrix<'a>,
    /// A weight for each row, if they differ.
    pub row_weights: Option<&'a [f64]>,
    /// Without a map the epoch is a step of k-means.
    pub map: Option<Spread<'a>>,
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
        epoch.finish(pass.map, runner)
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
    /// See [`Self::with_slack`].
    slack: f64,
}

#[derive(Default)]
struct Workspace {
    buffer: RowBuffer,
    search: Scratch,
    embedded: Vec<f64>,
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
            let (units, mut buffer) = (searcher.units(), RowBuffer::default());
            let some: Vec<u32> = (0..units as u32)
                .step_by(units.div_ceil(ORIGIN_UNITS))
                .collect();
            let some = Matrix::new(searcher.codebook(), features).select(&some, &mut buffer)?;
            let columns = Moments::of(&some.into(), None, runner)?;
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
            slack: 0.0,
        })
    }

    /// The same epoch with a [rough search](Searcher::rough_search), unless `slack` is 0.
    pub fn with_slack(self, slack: f64) -> Self {
        Self { slack, ..self }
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
            slack,
        } = self;
        let (units, features) = (searcher.units(), totals.count_column);
        data.expect_cols(features)?;
        let search = if *slack > 0.0 {
            searcher.rough_search(data, *slack, runner)?
        } else {
            searcher.search(data.rows(), runner)?
        };
        let workspace = || {
            Ok(Workspace {
                slots: filled(NO_UNIT, units)?,
                ..Default::default()
            })
        };
        let mut add =
            |partial: Partial| dispatch!(runner.level(), _ => partial.add_to(totals, origin.len()));

        let scattered = search.block_rows < ROWS_PER_SUM * units && data.rows() > search.block_rows;
        let large = features >= FEATURES_TO_SORT && units * features >= WEIGHTS_TO_SORT;
        if !(scattered && large && data.is_row_major()) {
            let tally = |space: &mut Workspace, block: Range<usize>| {
                let weights = weights.map(|all| &all[block.clone()]);
                let found =
                    search.block(data.slice(block, &mut space.buffer)?, &mut space.search)?;
                dispatch!(runner.level(), simd => {
                    let partial = Partial::new(simd, (found.rows, found.units), weights, origin, &mut space.slots)?;
                    Ok((partial, found.distance_sum(weights)))
                })
            };
            return runner.reduce(
                data.blocks(search.block_rows),
                workspace,
                tally,
                |(partial, distances)| {
                    *distance_sum += distances;
                    add(partial)
                },
            );
        }

        let (winners, distances) = all_winners(&search, data, weights, runner)?;
        *distance_sum += distances;
        let by_winner = ByWinner::new(&winners, units)?;
        let tally = |space: &mut Workspace, chosen: &[u32]| {
            let winners: Vec<u32> = chosen.iter().map(|&row| winners[row as usize]).collect();
            let weights: Option<Vec<f64>> =
                weights.map(|all| chosen.iter().map(|&row| all[row as usize]).collect());
            let rows = data.select(chosen, &mut space.buffer)?;
            dispatch!(runner.level(), simd => {
                let rows = searcher.space().embed(rows, &mut space.embedded)?;
                Partial::new(simd, (rows, &winners), weights.as_deref(), origin, &mut space.slots)
            })
        };
        runner.reduce(
            by_winner
                .rows
                .chunks(JOB_VALUES.div_ceil(features).max(ROWS_PER_SUM)),
            workspace,
            tally,
            add,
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

    /// The new weights: of a map, or without a spread after one step of k-means. A weight whose
    /// denominator is not positive is kept.
    pub fn finish(&self, spread: Option<Spread>, runner: &Runner) -> Result<Vec<f64>> {
        let complete = |unit: usize, new: &mut [f64]| {
            let old = &self.searcher.codebook()[unit * new.len()..];
            self.searcher.space().restore_unit(new);
            keep_where_nan(new, |col| old[col]);
        };
        let (totals, origin) = (&self.totals, &self.origin[..]);
        let wild = match spread {
            Some(_) => totals.wild_units(origin, &self.searcher, runner)?,
            None => Vec::new(),
        };
        if wild.is_empty() {
            return totals.weights(origin, spread, complete, runner);
        }
        refuse_overflow(&totals.values)?;
        let mut weights = totals
            .without(&wild)?
            .weights(origin, spread, complete, runner)?;
        for unit in wild {
            let new = &mut weights[unit * totals.count_column..][..totals.count_column];
            divide(
                &totals.values[unit * totals.width..][..totals.width],
                origin,
                new,
            );
            complete(unit, new);
        }
        Ok(weights)
    }
}

/// Each row's winner, and the weighted sum of the distances.
fn all_winners(
    search: &Search,
    data: &Matrix,
    weights: Option<&[f64]>,
    runner: &Runner,
) -> Result<(Vec<u32>, f64)> {
    let (mut winners, mut distance_sum) = (filled(NO_UNIT, data.rows())?, 0.0);
    runner.reduce(
        data.blocks(search.block_rows)
            .zip(winners.chunks_mut(search.block_rows)),
        || Ok(Workspace::default()),
        |space, (block, winners)| {
            let weights = weights.map(|all| &all[block.clone()]);
            let found = search.block(data.slice(block, &mut space.buffer)?, &mut space.search)?;
            winners.copy_from_slice(found.units);
            Ok(found.distance_sum(weights))
        },
        |distances| {
            distance_sum += distances;
            Ok(())
        },
    )?;
    Ok((winners, distance_sum))
}

/// The rows that have a winner, sorted by it.
struct ByWinner {
    rows: Vec<u32>,
    /// Where each unit's rows end.
    ends: Vec<u32>,
}

impl ByWinner {
    fn new(winners: &[u32], units: usize) -> Result<Self> {
        let won = || (0..).zip(winners).filter(|(_, unit)| **unit != NO_UNIT);
        let (mut ends, mut total) = (filled(0, units)?, 0);
        won().for_each(|(_, &unit)| ends[unit as usize] += 1);
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut rows = filled(0, total as usize)?;
        for (row, &unit) in won() {
            rows[ends[unit as usize] as usize] = row;
            ends[unit as usize] += 1;
        }
        Ok(Self { rows, ends })
    }

    fn rows_of(&self, unit: usize) -> &[u32] {
        let start = unit.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[unit] as usize]
    }
}
