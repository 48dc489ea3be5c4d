//! A batch epoch on sparse rows.
//!
//! With tens of thousands of features the codebook is larger than the rows, and moving it through
//! memory is most of the work. So the sums are made in the array of the new weights, and are then
//! smoothed in place, in strips of columns that fit in the cache.

use fearless_simd::dispatch;

use super::totals::Totals;
use super::{ByWinner, Spread, keep_where_nan};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{Aligned, collected, filled};
use crate::parallel::Runner;
use crate::search::{Certainty, Metric, Space, SparseRows, SparseSearcher};

/// The columns of a strip. With the count they make eight of the widest vectors.
const STRIP: usize = 63;
/// The strips of one job.
const JOB_STRIPS: usize = 4;

/// Writes to `new` the weights after an epoch on the `chosen` rows. Returns the weight that each unit
/// won, and the weighted sum of the distances.
pub fn sparse_epoch(
    (rows, chosen, row_weights): (&SparseRows, &[u32], Option<&[f64]>),
    (old, space): (Rows, &Space),
    spread: Option<Spread>,
    new: &mut [f64],
    runner: &Runner,
) -> Result<(Vec<f64>, f64)> {
    let searcher = SparseSearcher::new(old, space)?;
    let found = searcher.nearest(rows, chosen, 1, Certainty::Training, runner)?;
    let weight_of = |place: usize| row_weights.map_or(1.0, |all| all[chosen[place] as usize]);
    let distance_sum = (found.distances.iter().enumerate())
        .map(|(place, distance)| weight_of(place) * distance)
        .sum();

    let (by_winner, features) = (ByWinner::new(&found.units, old.count())?, old.cols());
    let mut wins = filled(0.0, old.count())?;
    let units = new.chunks_exact_mut(features).zip(&mut wins).enumerate();
    runner.for_each(units, |(unit, (sums, wins))| {
        sums.fill(0.0);
        for &place in by_winner.rows_of(unit) {
            let (row, weight) = (chosen[place as usize] as usize, weight_of(place as usize));
            let length = match space.metric() {
                Metric::Cosine => searcher.squares(rows, row).sqrt(),
                _ => 1.0,
            };
            let share = if length > 0.0 { weight / length } else { 0.0 };
            rows.fold(row, (), |(), col, x| sums[col] += share * x);
            *wins += weight;
        }
        Ok(())
    })?;

    let mut parts = collected(
        new.chunks_exact_mut(features)
            .map(|unit| unit.chunks_mut(JOB_STRIPS * STRIP)),
    )?;
    let jobs = (0..features).step_by(JOB_STRIPS * STRIP).map(|first| {
        (
            first,
            collected(parts.iter_mut().map(|unit| unit.next().unwrap_or_default())),
        )
    });
    let strip = || {
        let values = Aligned::zeros(wins.len() * (STRIP + 1))?;
        Ok(Totals {
            values,
            width: STRIP + 1,
            count_column: STRIP,
        })
    };
    runner.for_each_with(jobs, strip, |strip, (first, part)| {
        let (mut part, alone) = (part?, runner.alone());
        for start in (0..part[0].len()).step_by(STRIP) {
            let cols = start..part[0].len().min(start + STRIP);
            for ((row, sums), &wins) in strip.values.chunks_exact_mut(STRIP + 1).zip(&part).zip(&wins) {
                row[..cols.len()].copy_from_slice(&sums[cols.clone()]);
                row[STRIP] = wins;
            }
            let keep = |unit: usize, weights: &mut [f64]| {
                dispatch!(runner.level(), _ => keep_where_nan(&mut weights[..cols.len()], |col| old.get(unit, first + start + col)));
            };
            let weights = strip.weights(&[0.0; STRIP], spread, keep, &alone)?;
            for (unit, weights) in part.iter_mut().zip(weights.chunks_exact(STRIP)) {
                unit[cols.clone()].copy_from_slice(&weights[..cols.len()]);
            }
        }
        Ok(())
    })?;
    Ok((wins, distance_sum))
}
