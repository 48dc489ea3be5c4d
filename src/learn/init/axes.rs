//! Principal axes, one after another by power iteration.

use fearless_simd::{dispatch, prelude::*};

use super::{Sample, WildRows};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory::{Aligned, filled};
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::search::Space;
use crate::simd::add_multiple;

/// Axes that need more steps than this have nearly equal variances, and any mix of them will do.
const MAX_ITERATIONS: usize = 30;
/// Power iteration stops once an axis gains less than this share of variance.
const CONVERGED: f32 = 1e-3;
/// An axis with less than this share of the first one's variance is rounding noise.
const NEGLIGIBLE: f32 = 1e-9;

/// The mean and the directions of greatest variance.
#[derive(Debug, Clone)]
pub struct PrincipalAxes {
    /// The mean row.
    pub mean: Vec<f64>,
    /// Row-major, each one standard deviation long; 0 where the data has no more dimensions.
    pub axes: Vec<f64>,
    /// Those standard deviations in the space's own measure, over that of the first axis.
    pub spreads: Vec<f64>,
}

/// The first `count` principal axes of the embedded sample, in the data's units. Missing values
/// count as the mean, and wild rows not at all. No features × features matrix is formed.
pub fn principal_axes(
    sample: &Matrix,
    weights: Option<&[f64]>,
    space: &Space,
    count: usize,
    runner: &Runner,
) -> Result<PrincipalAxes> {
    Sample::with(
        sample,
        weights,
        space,
        WildRows::Ignored,
        runner,
        |sample| dispatch!(runner.level(), simd => find_axes(simd, sample, space, count, runner)),
    )
}

#[inline(always)]
fn find_axes<S: Simd>(
    simd: S,
    sample: &Sample,
    space: &Space,
    count: usize,
    runner: &Runner,
) -> Result<PrincipalAxes> {
    let (rows, features, width) = (sample.rows.count(), space.features(), sample.frame.padded());
    let mut points = Aligned::zeros(rows * width)?;
    for (row, point) in points.chunks_exact_mut(width).enumerate() {
        sample.place(simd, row, point);
        let root = sample.shares[row].sqrt();
        point.iter_mut().for_each(|value| *value *= root);
    }
    let (mut axes, mut variances) = (filled(0.0, count * features)?, vec![0.0; count]);
    let (mut scores, mut row, mut rng) = (vec![0.0; rows], vec![0.0; features], Rng::new(0));
    let mut all_scores: Vec<Vec<f32>> = Vec::new();
    for (rank, axis) in axes.chunks_exact_mut(features).enumerate().take(features) {
        let (direction, variance) =
            leading_direction(simd, &points, &mut scores, &mut rng, runner)?;
        if variance <= NEGLIGIBLE * variances[0] {
            break;
        }
        variances[rank] = variance;
        for (point, score) in points.chunks_exact_mut(width).zip(&scores) {
            add_multiple(point, -score, &direction);
        }
        // Regressing on the scores gives the axis in the data's units, in ignored features too.
        for earlier in &all_scores {
            let overlap: f32 = scores.iter().zip(earlier).map(|(a, b)| a * b).sum();
            scores
                .iter_mut()
                .zip(earlier)
                .for_each(|(score, earlier)| *score -= overlap * earlier);
        }
        all_scores.push(scores.iter().map(|score| score / variance.sqrt()).collect());
        for (index, score) in all_scores[rank].iter().enumerate() {
            let share = f64::from(score * sample.shares[index].sqrt());
            sample.rows.copy_from(index, &mut row);
            for ((sum, x), mean) in axis.iter_mut().zip(&row).zip(&sample.mean) {
                *sum += if x.is_nan() { 0.0 } else { share * (x - mean) };
            }
        }
    }
    let mut mean = sample.mean.clone();
    space.restore_unit(&mut mean);
    for axis in axes.chunks_exact_mut(features) {
        space.restore_direction(axis);
    }
    let first = variances
        .first()
        .map_or(1.0, |first| first.max(f32::MIN_POSITIVE));
    let spreads = variances
        .iter()
        .map(|variance| f64::from(variance / first).sqrt())
        .collect();
    Ok(PrincipalAxes {
        mean,
        axes,
        spreads,
    })
}

/// Power iteration. Returns the unit direction and the variance along it, and writes each
/// point's position along it to `scores`.
#[inline(always)]
fn leading_direction<S: Simd>(
    simd: S,
    points: &[f32],
    scores: &mut [f32],
    rng: &mut Rng,
    runner: &Runner,
) -> Result<(Aligned<f32>, f32)> {
    let width = points.len() / scores.len();
    let mut next = Aligned::zeros(width)?;
    let mut direction = Aligned::zeros(width)?;
    let mut variance = 0.0;
    next.fill_with(|| rng.uniform() as f32 - 0.5);
    for iteration in 0..MAX_ITERATIONS {
        runner.check()?;
        // Dividing by the largest value fixes the sign, and keeps the squares in range.
        let peak = next.iter().fold(1e-30f32, |peak, &value| {
            if value.abs() > peak.abs() {
                value
            } else {
                peak
            }
        });
        next.iter_mut().for_each(|value| *value /= peak);
        let inverse = dot(simd, &next, &next).max(1.0).sqrt().recip();
        for (direction, next) in direction.iter_mut().zip(&mut *next) {
            *direction = std::mem::take(next) * inverse;
        }
        for (point, score) in points.chunks_exact(width).zip(&mut *scores) {
            *score = dot(simd, point, &direction);
            add_multiple(&mut next, *score, point);
        }
        let before = std::mem::replace(&mut variance, dot(simd, &next, &direction));
        if iteration > 1 && variance - before <= CONVERGED * variance {
            break;
        }
    }
    Ok((direction, variance))
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = S::f32s::splat(simd, 0.0);
    for (a, b) in a
        .chunks_exact(S::f32s::LEN)
        .zip(b.chunks_exact(S::f32s::LEN))
    {
        sum += S::f32s::from_slice(simd, a) * S::f32s::from_slice(simd, b);
    }
    sum.reduce_sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Metric;
    use crate::simd::available_levels;

    #[test]
    fn axes_are_one_deviation_long_and_stop_at_the_rank() {
        let data = [
            110.0, 50.0, 7.0, 90.0, 50.0, 7.0, 100.0, 51.0, 7.0, 100.0, 49.0, 7.0,
        ];
        let space = Space::new(Metric::Euclidean, 3);
        for (_, level) in available_levels() {
            let runner = Runner::new(1).with_level(level);
            let found =
                principal_axes(&Matrix::new(&data[..], 3), None, &space, 4, &runner).unwrap();
            assert_eq!(found.mean, [100.0, 50.0, 7.0]);
            let mut expected = [0.0; 12];
            (expected[0], expected[4]) = (50f64.sqrt(), 0.5f64.sqrt());
            assert!(
                found
                    .axes
                    .iter()
                    .zip(expected)
                    .all(|(a, b)| (a - b).abs() < 1e-3),
                "{found:?}"
            );
        }
    }
}
