//! The batch rule against its equation.

use super::*;
use crate::learn::lattice::tests::lattices;
use crate::learn::lattice::{Lattice, Topology};
use crate::learn::neighborhood::Neighborhood;
use crate::learn::neighborhood::tests::naive;
use crate::rng::Rng;
use crate::simd::available_levels;

fn naive_epoch(
    data: &[f64],
    row_weights: &[f64],
    start: &[f64],
    space: &Space,
    phi: impl Fn(usize, usize) -> f64,
) -> Vec<f64> {
    let features = space.features();
    let searcher = Searcher::new(start.to_vec(), space.clone()).unwrap();
    let winners = searcher
        .winners(&Matrix::new(data, features), &Runner::new(1))
        .unwrap();
    let new_weight = |(position, &old): (usize, &f64)| {
        let (mut sum, mut count) = (0.0, 0.0);
        for (row, &winner) in winners.iter().enumerate() {
            let x = data[row * features + position % features];
            if !x.is_nan() {
                let pull = row_weights[row] * phi(winner as usize, position / features);
                (sum, count) = (sum + pull * x, count + pull);
            }
        }
        if count > 0.0 { sum / count } else { old }
    };
    start.iter().enumerate().map(new_weight).collect()
}

#[test]
fn merged_epochs_follow_the_equation_on_every_lattice() {
    let rng = &mut Rng::new(1);
    let shapes = [
        Neighborhood::Gaussian,
        Neighborhood::Bubble,
        Neighborhood::Triangle,
    ];
    for (lattice, neighborhood) in lattices()
        .iter()
        .flat_map(|lattice| shapes.map(|shape| (lattice, shape)))
    {
        let features = [1, 3, 8, 21, 70][rng.below(5)];
        let rows = 10 + rng.below(150);
        let sigma = 1.0 + 2.0 * rng.uniform();
        let mut data: Vec<f64> = (0..rows * features).map(|_| 1e4 + rng.normal()).collect();
        for _ in 0..rng.below(3) {
            data[rng.below(rows * features)] = f64::NAN;
        }
        let row_weights: Vec<f64> = (0..rows).map(|_| rng.below(4) as f64).collect();
        let start: Vec<f64> = (0..lattice.units() * features)
            .map(|_| 1e4 + rng.normal())
            .collect();
        let space = Space::new(Metric::Euclidean, features);
        let phi = |a, b| naive(neighborhood, sigma, lattice.squared_distance(a, b));
        let expected = naive_epoch(&data, &row_weights, &start, &space, phi);
        for (_, level) in available_levels() {
            let runner = &Runner::new(2).with_level(level);
            let [mut first, second] = [0..rows / 2, rows / 2..rows].map(|part| {
                let mut epoch = Epoch::new(start.clone(), space.clone(), runner).unwrap();
                let table =
                    Matrix::new(&data[part.start * features..part.end * features], features);
                epoch
                    .accumulate(&table, Some(&row_weights[part]), runner)
                    .unwrap();
                epoch
            });
            first.merge(second.totals().0, second.totals().1).unwrap();
            let found = first
                .finish(Some((lattice, neighborhood, sigma)), runner)
                .unwrap();
            let close = found
                .iter()
                .zip(&expected)
                .all(|(a, b)| (a - b).abs() < 1e-8);
            assert!(close, "{neighborhood:?} on {:?}", lattice.axes());
        }
    }
}

#[test]
fn wide_gaussians_on_long_axes_follow_the_equation() {
    let rng = &mut Rng::new(2);
    let cases: [(&[usize], _, _); _] = [
        (&[700], false, 6.0),
        (&[700], false, 175.0),
        (&[700], true, 15.5),
        (&[700], true, 100.0),
        (&[3, 260], false, 41.3),
        (&[400, 2], true, 9.0),
        (&[5000], false, 30.0),
    ];
    for (shape, wraps, sigma) in cases {
        let lattice = Lattice::new(shape, Topology::Corners, &vec![wraps; shape.len()]).unwrap();
        let mut draw = |count: usize| (0..count).map(|_| rng.normal()).collect::<Vec<_>>();
        let (data, start) = (draw(2 * 300), draw(2 * lattice.units()));
        let space = Space::new(Metric::Euclidean, 2);
        let phi = |a, b| {
            naive(
                Neighborhood::Gaussian,
                sigma,
                lattice.squared_distance(a, b),
            )
        };
        let expected = naive_epoch(&data, &[1.0; 300], &start, &space, phi);
        let runner = &Runner::new(2);
        let mut epoch = Epoch::new(start, space, runner).unwrap();
        epoch
            .accumulate(&Matrix::new(&data[..], 2), None, runner)
            .unwrap();
        let found = epoch
            .finish(Some((&lattice, Neighborhood::Gaussian, sigma)), runner)
            .unwrap();
        let errors = found.iter().zip(&expected).map(|(a, b)| (a - b).abs());
        assert!(errors.fold(0.0, f64::max) < 1e-11, "{shape:?}, σ = {sigma}");
    }
}

#[test]
fn rows_that_are_sorted_by_their_winners_follow_the_equation() {
    let (rng, rows, features, units) = (&mut Rng::new(3), 3000, FEATURES_TO_SORT + 1, 512);
    let mut draw = |count: usize| (0..count).map(|_| rng.normal()).collect::<Vec<_>>();
    let (mut data, start) = (draw(rows * features), draw(units * features));
    data[..features + 2].fill(f64::NAN);
    let row_weights: Vec<f64> = (0..rows).map(|row| (row % 3) as f64).collect();
    let space = Space::new(Metric::Euclidean, features);
    let expected = naive_epoch(&data, &row_weights, &start, &space, |a, b| {
        f64::from(a == b)
    });
    let pass = Pass {
        rows: Matrix::new(&data[..], features),
        row_weights: Some(&row_weights),
        map: None,
    };
    let found = train(start, &space, [pass], &Runner::new(2)).unwrap();
    assert!(
        found
            .iter()
            .zip(&expected)
            .all(|(a, b)| (a - b).abs() < 1e-12)
    );
}
