//! The online map against its equation. The Python tests do the same for the other rules.

use super::*;
use crate::learn::lattice::tests::lattices;
use crate::learn::neighborhood::tests::{ALL, naive};
use crate::learn::schedule::Decay;
use crate::matrix::Rows;
use crate::rng::Rng;
use crate::simd::available_levels;

fn naive_steps(network: &Network, data: &[f64]) -> Vec<f64> {
    let Rule::Som {
        lattice,
        neighborhood,
        sigma,
    } = &network.rule
    else {
        unreachable!()
    };
    let space = &network.space;
    let features = network.space.features();
    let mut weights = network.weights.clone();
    let both = [data, &weights].concat();
    let bounds = Moments::of(&Matrix::new(&both[..], features), None, &Runner::new(1)).unwrap();
    let mut embedded = vec![0.0; features];
    for (step, row) in (0..).zip(data.chunks(features)) {
        let distances: Vec<_> = weights
            .chunks(features)
            .map(|unit| space.distance(row, unit))
            .collect();
        let winner = (0..distances.len())
            .min_by(|&a, &b| distances[a].order(&distances[b]))
            .unwrap();
        space
            .embed(Rows::new(row, features), &mut Vec::new())
            .unwrap()
            .copy_from(0, &mut embedded);
        for (position, w) in weights.iter_mut().enumerate() {
            let (x, column) = (embedded[position % features], bounds[position % features]);
            let squared = lattice.squared_distance(winner, position / features);
            let phi = naive(*neighborhood, sigma.at(step, network.steps), squared);
            if !x.is_nan() {
                *w += network.rate.at(step, network.steps) * phi * (x - *w);
            }
            if space.metric() != Metric::Cosine {
                *w = w.clamp(column.low, column.high);
            }
        }
    }
    weights
}

#[test]
fn the_map_follows_its_equation_step_for_step() {
    let rng = &mut Rng::new(4);
    let metrics = [
        Metric::Euclidean,
        Metric::Euclidean,
        Metric::Cosine,
        Metric::Manhattan,
        Metric::Chebyshev,
    ];
    for (lattice, neighborhood) in lattices()
        .iter()
        .flat_map(|lattice| ALL.map(|shape| (lattice, shape)))
    {
        let features = [4, 5, 11][rng.below(3)];
        let mut singles: Vec<f32> = (0..40 * features).map(|_| rng.normal() as f32).collect();
        (0..rng.below(9)).for_each(|_| singles[rng.below(40 * features)] = f32::NAN);
        let doubles: Vec<f64> = singles.iter().map(|&x| x.into()).collect();
        let mut space = Space::new(metrics[rng.below(5)], features);
        if rng.below(2) == 0 {
            space = space.with_weights(
                &(0..features)
                    .map(|i| (i % 4) as f64 * 2.0)
                    .collect::<Vec<_>>(),
            );
        }
        let schedule = |ends| Schedule::new("", ends, Decay::Exponential).unwrap();
        let rule = Rule::Som {
            lattice: lattice.clone(),
            neighborhood,
            sigma: schedule((2.5, 0.4)),
        };
        let weights = (0..lattice.units() * features)
            .map(|_| 0.2 * rng.normal())
            .collect();
        let start = Network::new(weights, space, rule, schedule((0.2, 0.05)), 40);
        let expected = naive_steps(&start, &doubles);
        for (name, level) in available_levels() {
            for (data, tolerance) in [
                (Matrix::new(&singles[..], features), 1e-4),
                (Matrix::new(&doubles[..], features), 1e-12),
            ] {
                let mut network = start.clone();
                network
                    .train(&Examples::new(data), &Runner::new(1).with_level(level))
                    .unwrap();
                let close = network
                    .weights
                    .iter()
                    .zip(&expected)
                    .all(|(a, b)| (a - b).abs() < tolerance);
                assert!(
                    close,
                    "{name} {tolerance} {neighborhood:?} {:?}",
                    start.space
                );
            }
        }
    }
}
