//! Every strategy at every SIMD level against a naive search.

use proptest::prelude::{any, proptest};

use super::*;
use crate::rng::Rng;
use crate::simd::{ByteDot, available_levels};

const STRATEGIES: [Strategy; 4] = [
    Strategy::Auto,
    Strategy::Scan,
    Strategy::Prune,
    Strategy::Screen,
];
const METRICS: [Metric; 4] = [
    Metric::Euclidean,
    Metric::Cosine,
    Metric::Manhattan,
    Metric::Chebyshev,
];

pub fn naive(data: &[f64], codebook: &[f64], space: &Space, k: usize) -> Vec<u32> {
    let nearest = |row: &[f64]| {
        if row.iter().all(|value| value.is_nan()) {
            return vec![NO_UNIT; k];
        }
        let distances: Vec<_> = codebook
            .chunks(row.len())
            .map(|unit| space.distance(row, unit))
            .collect();
        let mut units: Vec<u32> = (0..distances.len() as u32).collect();
        units.sort_by(|&a, &b| distances[a as usize].order(&distances[b as usize]));
        units[..k].to_vec()
    };
    data.chunks(space.features()).flat_map(nearest).collect()
}

fn assert_exact(data: &Matrix, codebook: &[f64], space: &Space, k: usize) {
    let expected = naive(&data.to_f64().unwrap(), codebook, space, k);
    for (name, level) in available_levels() {
        let extended =
            (ByteDot::best(level) != ByteDot::at(level)).then_some((Strategy::Screen, true));
        for (strategy, extension) in STRATEGIES
            .map(|strategy| (strategy, false))
            .into_iter()
            .chain(extended)
        {
            let searcher = Searcher::new(codebook.to_vec(), space.clone())
                .unwrap()
                .with_strategy(strategy);
            let mut found = vec![0; expected.len()];
            let runner = Runner::new(2).with_level(level).with_extension(extension);
            searcher
                .nearest(data, k, &mut found, None, |unit| unit, &runner)
                .unwrap();
            let wrong = found.iter().zip(&expected).position(|(a, b)| a != b);
            assert_eq!(
                wrong,
                None,
                "{strategy:?} with {name}, {:?}, k = {k}",
                space.metric()
            );
        }
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.below(choices.len())]
}

/// Points of one of several awkward kinds.
fn points(rng: &mut Rng, count: usize, features: usize, kind: usize) -> Vec<f64> {
    let point = |_| {
        let along = rng.uniform();
        let value = |feature: usize| match kind {
            0 => rng.normal(),
            1 => rng.below(3) as f64,
            2 => (along * (3 + feature) as f64).sin() + 0.01 * rng.normal(),
            3 => rng.below(2) as f64 + 1e-7 * rng.normal(),
            4 => (along * 2.0).floor() * 1e6 + rng.normal(),
            5 => rng.normal() * 10f64.powi(rng.below(60) as i32 - 50) * rng.below(2) as f64,
            _ => rng.normal() * (20.0 * along).exp(),
        };
        (0..features).map(value).collect::<Vec<_>>()
    };
    (0..count).flat_map(point).collect()
}

fn check_random_case(seed: u64) {
    let rng = &mut Rng::new(seed);
    let features = pick(rng, &[1, 2, 3, 8, 15, 16, 17, 33, 70]);
    let most_rows = pick(rng, &[direct::FEW_ROWS, 70, 70]);
    let rows = 1 + rng.below(most_rows);
    let units = pick(rng, &[1, 2, 7, 9, 64, 65, 200, 600]);
    let (kind, single) = (rng.below(7), rng.below(2) == 0);
    let scales: &[f64] = if single {
        &[1.0, 1.0, 1e-30, 1e25]
    } else {
        &[1.0, 1.0, 1e-200, 1e200]
    };
    let (scale, offset) = (pick(rng, scales), pick(rng, &[0.0, 0.0, 1e4, 1e9]));
    let place = |points: Vec<f64>| {
        points
            .iter()
            .map(|x| (x + offset) * scale)
            .collect::<Vec<_>>()
    };
    let codebook = place(points(rng, units, features, kind));
    let mut data = place(points(rng, rows, features, kind));
    let missing = pick(rng, &[0.0, 0.0, 0.01, 0.4]);
    for value in &mut data {
        if rng.uniform() < missing {
            *value = f64::NAN;
        } else if rng.uniform() < 0.002 {
            *value = pick(rng, &[1e38, -1e19, 0.0]);
        }
    }
    let last = 1 << (features.min(64) - 1);
    let metric = match rng.below(8) {
        0 if features <= 64 => Metric::GroupNorms {
            ends: rng.bits() & (last - 1) | last,
        },
        1 | 2 => Metric::Euclidean,
        _ => pick(rng, &METRICS),
    };
    let mut space = Space::new(metric, features);
    if rng.below(3) == 0 {
        let mut draw = |choices: &[f64]| {
            (0..features)
                .map(|_| pick(rng, choices))
                .collect::<Vec<_>>()
        };
        space = space.with_weights(&draw(&[0.0, 0.3, 1.0, 50.0]));
        space = space.with_scaling(&draw(&[0.0, offset * scale]), &draw(&[scale, 7.0 * scale]));
    }
    let k = pick(rng, &[1, 1, 2, 5, 150]).min(units);
    let singles: Vec<f32> = data.iter().map(|&value| value as f32).collect();
    let data = if single {
        Matrix::new(&singles[..], features)
    } else {
        Matrix::new(&data[..], features)
    };
    assert_exact(&data, &codebook, &space, k);
}

proptest! {
    #![proptest_config(crate::rng::seeded_cases(256))]

    #[test]
    fn every_strategy_finds_the_exact_nearest(seed in any::<u64>()) {
        check_random_case(seed);
    }
}

#[test]
fn large_searches_are_exact_whether_or_not_a_strategy_pays() {
    let rng = &mut Rng::new(2);
    for (features, units, kind) in [(2, 2100, 2), (12, 900, 0), (48, 340, 0), (48, 340, 4)] {
        let codebook = points(rng, units, features, kind);
        let data = points(rng, if features == 2 { 8200 } else { 500 }, features, kind);
        let space = Space::new(Metric::Euclidean, features);
        assert_exact(&Matrix::new(&data[..], features), &codebook, &space, 1);
    }
}

#[test]
fn a_zero_row_ties_with_every_unit_whichever_packet_it_is_in() {
    let mut data = points(&mut Rng::new(3), 40, 2, 0);
    (data[0], data[1], data[78], data[79]) = (0.0, 0.0, f64::NAN, f64::NAN);
    let codebook = points(&mut Rng::new(4), 9, 2, 0);
    assert_exact(
        &Matrix::new(&data[..], 2),
        &codebook,
        &Space::new(Metric::Cosine, 2),
        2,
    );
}

#[test]
fn distances_follow_their_definitions() {
    let (row, unit) = ([3.0, f64::NAN, 4.0], [0.0, 9.0, 8.0]);
    let measure = |metric| Space::new(metric, 3).distance(&row, &unit).value;
    assert_eq!(METRICS.map(measure), [5.0, 1.0 - 0.8, 7.0, 4.0]);
    assert_eq!(measure(Metric::GroupNorms { ends: 0b101 }), 7.0);
    let plane = Space::new(Metric::Euclidean, 2);
    for scale in [2f64.powi(-700), 2f64.powi(700)] {
        assert_eq!(
            plane.distance(&[3.0 * scale, 4.0 * scale], &[0.0; 2]).value,
            5.0 * scale
        );
    }
}

#[test]
fn infinity_is_refused_even_in_an_ignored_feature() {
    let mut data = [1.0; 80];
    data[41] = f64::INFINITY;
    for (metric, strategy) in METRICS.into_iter().flat_map(|m| STRATEGIES.map(|s| (m, s))) {
        for (weight, codebook) in [(0.0, vec![0.0, 1.0, 2.0, 3.0]), (1.0, vec![1.0, 2.0])] {
            let space = Space::new(metric, 2).with_weights(&[1.0, weight]);
            let searcher = Searcher::new(codebook, space)
                .unwrap()
                .with_strategy(strategy);
            let outcome = searcher.winners(&Matrix::new(&data[..], 2), &Runner::new(1));
            assert!(outcome.is_err_and(|error| error.to_string().contains("infinity")));
        }
    }
}

#[test]
fn wide_rows_are_exact_among_nearly_equal_units() {
    let rng = &mut Rng::new(5);
    let (data, codebook) = (points(rng, 20, 300, 0), points(rng, 40, 300, 0));
    let codebook: Vec<f64> = codebook.iter().map(|w| (w * 2.0).round() * 1e-9).collect();
    assert_exact(
        &Matrix::new(&data[..], 300),
        &codebook,
        &Space::new(Metric::Euclidean, 300),
        2,
    );
}

/// The mean share of a squared distance that a rough search wastes.
fn rough_loss(data: &[f64], codebook: &[f64], space: &Space, slack: f64, runner: &Runner) -> f64 {
    let (features, mut scratch) = (space.features(), Scratch::default());
    let searcher = Searcher::new(codebook.to_vec(), space.clone()).unwrap();
    let rows = Matrix::new(data, features);
    let search = searcher.rough_search(&rows, slack, runner).unwrap();
    let found = search
        .block(Rows::new(data, features), &mut scratch)
        .unwrap();
    let exact = searcher.winners(&rows, runner).unwrap();
    let loss = |((row, &found), exact): ((&[f64], &u32), u32)| {
        let distance = |unit: u32| {
            space
                .distance(row, &codebook[unit as usize * features..][..features])
                .value
        };
        if found == exact {
            0.0
        } else {
            1.0 - (distance(exact) / distance(found)).powi(2)
        }
    };
    data.chunks(features)
        .zip(found.units)
        .zip(exact)
        .map(loss)
        .sum::<f64>()
        / rows.rows() as f64
}

#[test]
fn probing_keeps_to_its_slack() {
    let (rng, features) = (&mut Rng::new(6), 70);
    let space = Space::new(Metric::Euclidean, features);
    // A cloud, two clusters that are too tight for bytes, and a cloud with too few units to select.
    for (kind, units) in [(0, 300), (4, 300), (0, 40)] {
        let (codebook, mut data) = (
            points(rng, units, features, kind),
            points(rng, 3000, features, kind),
        );
        data[..features + 1].fill(f64::NAN);
        data[5 * features] = 1e30;
        for (name, level) in available_levels() {
            let runner = Runner::new(2).with_level(level).with_extension(true);
            for slack in [0.001, 0.01] {
                let loss = rough_loss(&data, &codebook, &space, slack, &runner);
                assert!(loss <= 2.0 * slack, "{loss} for {slack} with {name}");
                let takes_the_slack = loss > slack / 4.0;
                assert!(
                    takes_the_slack || (kind, units) != (0, 300),
                    "{loss} for {slack}"
                );
            }
        }
    }
}
