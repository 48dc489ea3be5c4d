//! Starting points for training, both from a sample small enough to copy.

use fearless_simd::{dispatch, prelude::*};

use super::moments::Moments;
use crate::error::Result;
use crate::matrix::{Matrix, RowBuffer, Rows};
use crate::memory::{Aligned, filled, reserved};
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::search::{Frame, GROUP, Groups, Packet, Space};
use crate::simd::add_multiple;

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

/// An embedded sample, and the frame around its mean.
struct Sample<'a> {
    rows: Rows<'a>,
    /// Each row's share of the weight.
    shares: Vec<f32>,
    mean: Vec<f64>,
    frame: Frame,
}

impl Sample<'_> {
    fn with<T>(
        sample: &Matrix,
        weights: Option<&[f64]>,
        space: &Space,
        runner: &Runner,
        work: impl FnOnce(&Sample) -> Result<T>,
    ) -> Result<T> {
        sample.expect_cols(space.features())?;
        let (mut copy, mut embedded) = (RowBuffer::default(), Vec::new());
        let rows = space.embed(sample.slice(0..sample.rows(), &mut copy)?, &mut embedded)?;
        let moments = Moments::of(&rows.into(), weights, runner)?;
        let mean: Vec<f64> = moments.iter().map(|column| column.mean).collect();
        let extents: Vec<f64> = moments.iter().map(|column| column.deviation).collect();
        let weights = weights.map_or_else(|| vec![1.0; rows.count()], <[f64]>::to_vec);
        let total: f64 = weights.iter().sum();
        let shares = weights
            .iter()
            .map(|weight| (weight / total) as f32)
            .collect();
        work(&Sample {
            rows,
            shares,
            frame: Frame::new(&mean, &extents, space),
            mean,
        })
    }

    /// Writes a row in the frame, with the mean for its missing values.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, row: usize, out: &mut [f32]) {
        self.frame.place_row(simd, &self.rows, row, out);
        out.iter_mut()
            .for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
    }
}

/// The first `count` principal axes of the embedded sample, in the data's units. Missing values
/// count as the mean. No features × features matrix is formed.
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
    let (mut next, mut direction, mut variance) =
        (Aligned::zeros(width)?, Aligned::zeros(width)?, 0.0);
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

/// Greedy k-means++: the rows of `sample` to start `count` units from. Each is the best of eight
/// drawn in proportion to weight × squared distance from those chosen so far. A row is chosen
/// twice only when no other is left.
pub fn kmeans_plus_plus(
    sample: &Matrix,
    weights: Option<&[f64]>,
    space: &Space,
    count: usize,
    seed: u64,
    runner: &Runner,
) -> Result<Vec<usize>> {
    Sample::with(
        sample,
        weights,
        space,
        runner,
        |sample| dispatch!(runner.level(), simd => spread_seeds(simd, sample, count, Rng::new(seed), runner)),
    )
}

#[inline(always)]
fn spread_seeds<S: Simd>(
    simd: S,
    sample: &Sample,
    count: usize,
    mut rng: Rng,
    runner: &Runner,
) -> Result<Vec<usize>> {
    let (rows, lanes, width) = (sample.rows.count(), S::f32s::LEN, sample.frame.padded());
    // Each packet with its rows' weights, and their weighted squared distances to the nearest seed.
    let mut packets = reserved(rows.div_ceil(lanes))?;
    for members in (0..rows as u32).collect::<Vec<_>>().chunks(lanes) {
        let mut packet = Packet::new(simd, &sample.frame)?;
        packet.load(simd, &sample.frame, &sample.rows, members, &[])?;
        let weights = S::f32s::from_fn(simd, |lane| {
            members
                .get(lane)
                .map_or(0.0, |&row| sample.shares[row as usize])
        });
        packets.push((packet, weights, weights * 1e25));
    }
    let (mut seeds, mut points) = (reserved(count)?, filled(0.0, GROUP * width)?);
    let mut trials = filled([S::f32s::splat(simd, 0.0); GROUP], packets.len())?;
    let mut running = filled(0.0, packets.len())?;
    while seeds.len() < count {
        runner.check()?;
        let mut total = 0.0;
        for (running, (_, _, costs)) in running.iter_mut().zip(&packets) {
            total += f64::from(costs.reduce_sum());
            *running = total;
        }
        let mut candidates = [0; GROUP];
        for (candidate, point) in candidates.iter_mut().zip(points.chunks_exact_mut(width)) {
            let target = rng.uniform() * total;
            let packet = running.partition_point(|&sum| sum <= target);
            *candidate = match packets.get(packet) {
                Some((_, _, costs)) => packet * lanes + draw(costs.as_slice(), &mut rng),
                None => seeds.get(rng.below(seeds.len())).copied().unwrap_or(0),
            };
            sample.place(simd, *candidate, point);
        }
        let group = Groups::numbered(&points, width, sample.rows.cols())?;
        let mut sums = [S::f32s::splat(simd, 0.0); GROUP];
        for (trial, (packet, weights, costs)) in trials.iter_mut().zip(&packets) {
            let mut scores = *trial;
            group.scan_squares(simd, packet, 0..1, &mut scores);
            for i in 0..GROUP {
                trial[i] = costs.min(scores[i] * *weights);
                sums[i] += trial[i];
            }
        }
        let mut best = 0;
        for i in 1..GROUP {
            best = if sums[i].reduce_sum() < sums[best].reduce_sum() {
                i
            } else {
                best
            };
        }
        packets
            .iter_mut()
            .zip(&trials)
            .for_each(|((_, _, costs), trial)| *costs = trial[best]);
        seeds.push(candidates[best]);
    }
    Ok(seeds)
}

/// A position drawn in proportion to `shares`, of which some must be positive.
fn draw(shares: &[f32], rng: &mut Rng) -> usize {
    let mut left = rng.uniform() * shares.iter().map(|&share| f64::from(share)).sum::<f64>();
    let reached = |&share: &f32| {
        left -= f64::from(share);
        left < 0.0
    };
    shares.iter().position(reached).unwrap_or(0)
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

    #[test]
    fn seeds_fall_one_in_each_weighted_cluster() {
        let data: Vec<f64> = (0..205)
            .map(|i| (i % 5 * 100) as f64 + i as f64 / 205.0)
            .collect();
        let weights: Vec<f64> = (0..205).map(|i| f64::from(i % 5 != 2)).collect();
        let (data, space) = (Matrix::new(&data[..], 1), Space::new(Metric::Euclidean, 1));
        for (_, level) in available_levels() {
            let runner = Runner::new(1).with_level(level);
            let seeds = kmeans_plus_plus(&data, Some(&weights), &space, 4, 1, &runner).unwrap();
            let mut clusters: Vec<_> = seeds.iter().map(|row| row % 5).collect();
            clusters.sort_unstable();
            assert_eq!(clusters, [0, 1, 3, 4]);
        }
    }
}
