//! The sparse search against the definition.

use proptest::prelude::{any, proptest};

use super::*;
use crate::rng::Rng;
use crate::search::tests::{naive, pick};
use crate::simd::available_levels;

fn check_random_case(seed: u64) {
    let rng = &mut Rng::new(seed);
    let (features, units) = (
        pick(rng, &[1, 5, 16, 40, 1100]),
        pick(rng, &[1, 3, 16, 17, 70]),
    );
    let (kind, density) = (rng.below(4), pick(rng, &[0.02, 0.3]));
    let scale = pick(rng, &[1.0, 1.0, 1.0, 1e-7, 1e7, 1e-200, 1e200]);
    let mut points = |count: usize| -> Vec<f64> {
        let value = |_| match kind {
            _ if rng.uniform() > density => 0.0,
            0 => scale,
            1 => scale * (1.0 + 1e-7 * rng.normal()),
            2 => scale * rng.normal(),
            _ => scale * rng.normal() * 10f64.powi(rng.below(40) as i32 - 30),
        };
        (0..count * features).map(value).collect()
    };
    let (mut data, codebook) = (points(12), points(units));
    data[..features].copy_from_slice(&codebook[..features]);
    let mut space = Space::new(pick(rng, &[Metric::Euclidean, Metric::Cosine]), features);
    if rng.below(3) == 0 {
        let mut draw = |choices: &[f64]| {
            (0..features)
                .map(|_| pick(rng, choices))
                .collect::<Vec<_>>()
        };
        space = space
            .with_weights(&draw(&[0.0, 0.3, 50.0]))
            .with_scaling(&draw(&[0.0]), &draw(&[1.0, 7.0]));
    }
    let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in data.chunks(features) {
        for (col, &value) in (0..).zip(row).filter(|(_, value)| **value != 0.0) {
            columns.push(col);
            values.push(value);
        }
        starts.push(values.len() as i64);
    }
    let rows = SparseRows::new(&starts, &columns, values[..].into(), features).unwrap();
    let searcher = SparseSearcher::new(Rows::new(&codebook[..], features), &space).unwrap();
    let (k, all) = (pick(rng, &[1, 1, 2, 9]).min(units), Vec::from_iter(0..12));
    let expected = naive(&data, &codebook, &space, k);
    for (name, level) in available_levels() {
        let runner = Runner::new(2).with_level(level);
        let find = |certainty| {
            searcher
                .nearest(&rows, &all, k, certainty, &runner)
                .unwrap()
        };
        assert_eq!(find(Certainty::Winners).units, expected, "{name}");
        let found = find(Certainty::Distances);
        assert_eq!(found.units, expected, "{name}");
        for (place, (&unit, distance)) in expected.iter().zip(found.distances).enumerate() {
            let row = &data[place / k * features..][..features];
            let exact = space
                .distance(row, &codebook[unit as usize * features..][..features])
                .value;
            assert!(
                (distance - exact).abs() <= 1e-9 * exact,
                "{distance} for {exact}"
            );
        }
    }
}

proptest! {
    #![proptest_config(crate::rng::seeded_cases(400))]

    #[test]
    fn sparse_rows_find_the_exact_nearest(seed in any::<u64>()) {
        check_random_case(seed);
    }
}

#[test]
fn a_damaged_matrix_is_refused() {
    let values = [1.0, 2.0];
    let rows = |starts: &[i64], columns: &[i32]| {
        SparseRows::new(starts, columns, values[..].into(), 3).is_ok()
    };
    assert!(rows(&[0, 1, 2], &[0, 2]));
    assert!(!rows(&[0, 2, 1], &[0, 2]) && !rows(&[0, 1, 3], &[0, 2]) && !rows(&[], &[]));
    assert!(!rows(&[0, 1, 2], &[0, 3]) && !rows(&[0, 1, 2], &[-1, 2]));
}
