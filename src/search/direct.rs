//! The search of a few rows, for which no layout of the codebook would pay.
//!
//! The units are scored where they lie, with `f64` features across the lanes. That differs from the
//! definition only by rounding, so it leaves little more than the k nearest to be judged.

use fearless_simd::{dispatch, prelude::*};

use super::fold::Fold;
use super::settle::{Found, Judge};
use super::space::{Metric, Space, greatest_rival};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{collected, filled};
use crate::parallel::Runner;
use crate::simd::MAX_LANES;

/// Up to this many rows are searched directly, if the metric has fast scores here.
pub const FEW_ROWS: usize = 4;

/// How many rows are worth searching directly.
pub fn most_rows(metric: Metric) -> usize {
    if has_scores(Fold::of(metric)) {
        FEW_ROWS
    } else {
        1
    }
}

/// Without scores, every unit is judged.
fn has_scores(fold: Fold) -> bool {
    matches!(fold, Fold::Squares | Fold::Absolute | Fold::Largest)
}

/// Fills in `found` for every row that `judge` has.
pub fn search(
    judge: &mut Judge,
    space: &Space,
    [rows, units]: [Rows; 2],
    found: &mut Found,
    runner: &Runner,
) -> Result<()> {
    let (fold, factors) = (Fold::of(space.metric()), space.factors());
    let scorable = has_scores(fold)
        && factors
            .iter()
            .all(|&factor| factor == 0.0 || factor.is_normal());
    let padded = rows.cols().next_multiple_of(MAX_LANES);
    let (mut values, mut present) = (filled(0.0, padded)?, filled(0.0, padded)?);
    let mut scores = filled(0.0, units.count())?;
    for row in 0..rows.count() {
        let mut limit = f64::INFINITY;
        if scorable {
            rows.copy_from(row, &mut values[..rows.cols()]);
            for ((value, present), &factor) in values.iter_mut().zip(&mut present).zip(&factors) {
                (*value, *present) = if value.is_nan() || factor == 0.0 {
                    (0.0, 0.0)
                } else {
                    (*value, factor)
                };
            }
            let row = [&values[..], &present[..]];
            dispatch!(runner.level(), simd => match fold {
                Fold::Squares => score(simd, Fold::Squares, row, units, &mut scores),
                Fold::Absolute => score(simd, Fold::Absolute, row, units, &mut scores),
                _ => score(simd, Fold::Largest, row, units, &mut scores),
            });
            limit = limit_for(&scores, found.k, rows.cols())?;
        }
        let near = (0..).zip(&scores).filter(|(_, score)| **score <= limit);
        judge.decide(row as u32, near.map(|(unit, _)| unit), found, runner)?;
    }
    Ok(())
}

/// Scores every unit against a row's padded values, each with its factor.
#[inline(always)]
fn score<S: Simd>(
    simd: S,
    fold: Fold,
    [values, factors]: [&[f64]; 2],
    units: Rows,
    scores: &mut [f64],
) {
    let lanes = S::f64s::LEN;
    let len = units.cols().next_multiple_of(lanes);
    let values = values[..len].chunks_exact(lanes);
    let factors = factors.chunks_exact(lanes);
    for (unit, score) in scores.iter_mut().enumerate() {
        let mut sums = [S::f64s::splat(simd, 0.0); 2];
        for (vector, (x, factor)) in values.clone().zip(factors.clone()).enumerate() {
            let w = units.load_f64(simd, unit, vector * lanes);
            sums = fold.step(
                sums,
                S::f64s::from_slice(simd, x),
                w,
                Some(S::f64s::from_slice(simd, factor)),
            );
        }
        *score = if fold == Fold::Largest {
            sums[0].reduce_max()
        } else {
            sums[0].reduce_sum()
        };
    }
}

/// The greatest score of any unit that may truly be among the k nearest.
fn limit_for(scores: &[f64], k: usize, features: usize) -> Result<f64> {
    // No score is negative, so their bits are in order.
    let bits = scores.iter().map(|score| score.to_bits());
    let kth = f64::from_bits(match k {
        1 => bits.min().unwrap_or(0),
        _ => *collected(bits)?.select_nth_unstable(k - 1).1,
    });
    Ok(greatest_rival(kth, features))
}
