//! Rows that lie far apart, to start prototypes from.

use fearless_simd::{dispatch, prelude::*};

use super::{Sample, WildRows};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::memory::{filled, reserved};
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::search::{GROUP, Groups, Packet, Space};

/// The squared distance that rows start with: more than any in the frame, but safe to add up.
const BEFORE_ANY_SEED: f32 = 1e25;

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
        WildRows::DrawnIn,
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
        packets.push((packet, weights, weights * BEFORE_ANY_SEED));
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
    fn a_fill_value_takes_one_seed() {
        let mut data: Vec<f64> = (0..300).map(|i| (i % 3 * 100 + i % 7) as f64).collect();
        data[0] = 9.96921e36;
        let (rows, space) = (Matrix::new(&data[..], 1), Space::new(Metric::Euclidean, 1));
        let seeds = kmeans_plus_plus(&rows, None, &space, 4, 1, &Runner::new(1)).unwrap();
        let mut hundreds: Vec<_> = seeds.iter().map(|&row| (data[row] / 100.0) as u8).collect();
        hundreds.sort_unstable();
        assert_eq!(hundreds, [0, 1, 2, u8::MAX]);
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
