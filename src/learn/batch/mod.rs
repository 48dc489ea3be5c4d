//! The batch rule: w_j = Σ_c Φ(c, j) S_c / Σ_c Φ(c, j) n_c.
//!
//! S_c and n_c are the weighted sum and count of the rows that unit c wins; with missing values
//! the counts are per feature. An [`Epoch`] accumulates them from any number of tables, merges
//! those of other epochs on the same weights, and finishes by applying the rule.

mod smooth;
#[cfg(test)]
mod tests;

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use self::smooth::{ALIGNMENT, Table};
use super::lattice::Lattice;
use super::moments::Moments;
use super::neighborhood::Neighborhood;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer};
use crate::memory::{Aligned, collected, filled, resize};
use crate::parallel::Runner;
use crate::search::{Metric, NO_UNIT, Scratch, Searcher, Space, Winners};

/// One pass of batch training.
pub struct Epoch {
    searcher: Searcher,
    /// Sums are measured from here. Padded to the [`ALIGNMENT`].
    origin: Vec<f64>,
    /// A row a unit: the sums, the count and, once a value was missing, a count for each feature.
    totals: Table,
    /// Σ weight × distance to the winner.
    distance_sum: f64,
}

/// The totals of one block, for the units that won in it.
#[derive(Default)]
struct Partial {
    units: Vec<u32>,
    counts: Vec<f64>,
    /// Rows padded to the [`ALIGNMENT`].
    sums: Aligned<f64>,
    /// Like `sums`; empty if no value was missing.
    feature_counts: Vec<f64>,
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
        let totals = Table {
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

    /// The totals, a row a unit, and the weighted sum of distances (to `f32` precision): what [`Self::merge`] takes.
    pub fn totals(&self) -> (&[f64], f64) {
        (&self.totals.values, self.distance_sum)
    }

    /// Adds the totals of another epoch that started from the same weights.
    pub fn merge(&mut self, totals: &[f64], distance_sum: f64) -> Result<()> {
        let (features, width) = (self.totals.count_column, totals.len() / self.totals.rows());
        if totals.len() != width * self.totals.rows() || width <= features {
            return Err(Error::invalid("the totals come from another codebook"));
        }
        let mut partial = Partial {
            units: collected(0..self.totals.rows() as u32)?,
            sums: Aligned::zeros(self.totals.rows() * features)?,
            ..Default::default()
        };
        for (row, sums) in totals
            .chunks_exact(width)
            .zip(partial.sums.chunks_exact_mut(features))
        {
            sums.copy_from_slice(&row[..features]);
            partial.counts.push(row[features]);
            partial
                .feature_counts
                .extend(feature_counts(row, features).unwrap_or_default());
        }
        self.distance_sum += distance_sum;
        partial.add_to(&mut self.totals, features)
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
    fn means_of(&self, table: &Table) -> Result<Vec<f64>> {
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
        if !table
            .values
            .iter()
            .fold(true, |finite, value| finite & value.is_finite())
        {
            return Err(Error::invalid(
                "X or sample_weight is too large to be summed; scale it down",
            ));
        }
        Ok(weights)
    }
}

/// The width of a row of totals with a count for each feature: always more than without.
fn wide_width(features: usize) -> usize {
    (features + 1).next_multiple_of(ALIGNMENT) + features.next_multiple_of(ALIGNMENT)
}

#[inline(always)]
fn feature_counts(row: &[f64], features: usize) -> Option<&[f64]> {
    (row.len() == wide_width(features)).then(|| &row[features + 1..][..features])
}

impl Partial {
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        winners: &Winners,
        weights: Option<&[f64]>,
        origin: &[f64],
        slots: &mut [u32],
    ) -> Result<Self> {
        let (mut partial, width, features) = (Self::default(), origin.len(), winners.rows.cols());
        for &unit in winners.units {
            if let Some(slot @ &mut NO_UNIT) = slots.get_mut(unit as usize) {
                *slot = partial.units.len() as u32;
                partial.units.push(unit);
            }
        }
        resize(&mut partial.counts, partial.units.len(), 0.0)?;
        partial.sums = Aligned::zeros(partial.units.len() * width)?;
        // A constant width unrolls the loop, whose upkeep would otherwise outweigh its work.
        match (width, weights) {
            (ALIGNMENT, None) => {
                partial.add_rows::<S, false>(simd, winners, None, &origin[..ALIGNMENT], slots)
            }
            _ => partial.add_rows::<S, false>(simd, winners, weights, origin, slots),
        }
        let has_nan = |sums: &[f64]| {
            sums[..features]
                .iter()
                .fold(false, |found, sum| found | sum.is_nan())
        };
        if partial.sums.chunks_exact(width).any(has_nan) {
            partial.counts.fill(0.0);
            partial.sums.fill(0.0);
            resize(&mut partial.feature_counts, partial.sums.len(), 0.0)?;
            partial.add_rows::<S, true>(simd, winners, weights, origin, slots);
        }
        partial
            .units
            .iter()
            .for_each(|&unit| slots[unit as usize] = NO_UNIT);
        partial.distance_sum = winners.distance_sum(weights);
        Ok(partial)
    }

    #[inline(always)]
    fn add_rows<S: Simd, const MISSING: bool>(
        &mut self,
        simd: S,
        winners: &Winners,
        weights: Option<&[f64]>,
        origin: &[f64],
        slots: &[u32],
    ) {
        let (lanes, width, zero) = (S::f64s::LEN, origin.len(), S::f64s::splat(simd, 0.0));
        let (rows, all_sums, counts) = (winners.rows, &mut self.sums[..], &mut self.counts[..]);
        for (row, &unit) in winners.units.iter().enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            let Some(&slot) = slots.get(unit as usize).filter(|_| weight > 0.0) else {
                continue;
            };
            counts[slot as usize] += weight;
            let start = slot as usize * width;
            let sums = &mut all_sums[start..][..width];
            for col in (0..width / lanes).map(|vector| vector * lanes) {
                let (sums, origin) = (&mut sums[col..col + lanes], &origin[col..col + lanes]);
                let mut x = rows.load_f64(simd, row, col) - S::f64s::from_slice(simd, origin);
                if MISSING {
                    let counts = &mut self.feature_counts[start + col..][..lanes];
                    (S::f64s::from_slice(simd, counts) + x.is_nan().select(zero, zero + weight))
                        .store_slice(counts);
                    x = x.is_nan().select(zero, x);
                }
                x.mul_add(weight, S::f64s::from_slice(simd, sums))
                    .store_slice(sums);
            }
        }
    }

    /// `width` is the length of a row of `self.sums`.
    #[inline(always)]
    fn add_to(&self, totals: &mut Table, width: usize) -> Result<()> {
        let features = totals.count_column;
        if !self.feature_counts.is_empty() && totals.width != wide_width(features) {
            *totals = with_feature_counts(totals)?;
        }
        let add = |totals: &mut [f64], values: &[f64]| {
            totals
                .iter_mut()
                .zip(values)
                .for_each(|(total, value)| *total += value)
        };
        for (slot, (&unit, &count)) in self.units.iter().zip(&self.counts).enumerate() {
            let row = &mut totals.values[unit as usize * totals.width..][..totals.width];
            let own = slot * width..slot * width + features;
            add(row, &self.sums[own.clone()]);
            row[features] += count;
            if totals.width == wide_width(features) {
                let counts = &mut row[features + 1..][..features];
                match self.feature_counts.get(own) {
                    Some(own_counts) => add(counts, own_counts),
                    None => counts.iter_mut().for_each(|total| *total += count),
                }
            }
        }
        Ok(())
    }
}

fn with_feature_counts(totals: &Table) -> Result<Table> {
    let (features, width) = (totals.count_column, wide_width(totals.count_column));
    let mut values = Aligned::zeros(totals.rows() * width)?;
    for (new, old) in values
        .chunks_exact_mut(width)
        .zip(totals.values.chunks_exact(totals.width))
    {
        new[..=features].copy_from_slice(&old[..=features]);
        new[features + 1..][..features].fill(old[features]);
    }
    Ok(Table {
        values,
        width,
        count_column: features,
    })
}
