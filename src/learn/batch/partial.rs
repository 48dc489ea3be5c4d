//! The totals of one block of rows, and the layout of an epoch's.

use fearless_simd::prelude::*;

use super::totals::{ALIGNMENT, Totals};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{Aligned, collected, resize};
use crate::search::NO_UNIT;

/// The totals of one block, for the units that won in it.
#[derive(Default)]
pub struct Partial {
    units: Vec<u32>,
    counts: Vec<f64>,
    /// Rows padded to the [`ALIGNMENT`].
    sums: Aligned<f64>,
    /// Like `sums`; empty if no value was missing.
    feature_counts: Vec<f64>,
}

/// The width of a row of totals with a count for each feature: always more than without.
fn wide_width(features: usize) -> usize {
    (features + 1).next_multiple_of(ALIGNMENT) + features.next_multiple_of(ALIGNMENT)
}

/// The count for each feature in a row of totals, if it has them.
#[inline(always)]
pub fn feature_counts(row: &[f64], features: usize) -> Option<&[f64]> {
    (row.len() == wide_width(features)).then(|| &row[features + 1..][..features])
}

impl Partial {
    /// Reads another epoch's totals, which have `width` values a unit.
    pub fn of_totals(totals: &[f64], width: usize, features: usize) -> Result<Self> {
        let units = totals.len() / width;
        let mut partial = Self {
            units: collected(0..units as u32)?,
            sums: Aligned::zeros(units * features)?,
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
        Ok(partial)
    }

    /// Sums a block's rows, each for its winner. `slots` has [`NO_UNIT`] for each unit, before and after.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        winners: (Rows, &[u32]),
        weights: Option<&[f64]>,
        origin: &[f64],
        slots: &mut [u32],
    ) -> Result<Self> {
        let (mut partial, width, features) = (Self::default(), origin.len(), winners.0.cols());
        for &unit in winners.1 {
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
        Ok(partial)
    }

    #[inline(always)]
    fn add_rows<S: Simd, const MISSING: bool>(
        &mut self,
        simd: S,
        (rows, units): (Rows, &[u32]),
        weights: Option<&[f64]>,
        origin: &[f64],
        slots: &[u32],
    ) {
        let (lanes, width, zero) = (S::f64s::LEN, origin.len(), S::f64s::splat(simd, 0.0));
        let (all_sums, counts) = (&mut self.sums[..], &mut self.counts[..]);
        for (row, &unit) in units.iter().enumerate() {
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
    pub fn add_to(&self, totals: &mut Totals, width: usize) -> Result<()> {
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

fn with_feature_counts(totals: &Totals) -> Result<Totals> {
    let (features, width) = (totals.count_column, wide_width(totals.count_column));
    let mut values = Aligned::zeros(totals.rows() * width)?;
    for (new, old) in values
        .chunks_exact_mut(width)
        .zip(totals.values.chunks_exact(totals.width))
    {
        new[..=features].copy_from_slice(&old[..=features]);
        new[features + 1..][..features].fill(old[features]);
    }
    Ok(Totals {
        values,
        width,
        count_column: features,
    })
}
