//! Training: the batch rule's two halves, and the online loop with every rule.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use kohonen_rs::learn::batch::Epoch;
use kohonen_rs::learn::lattice::{Lattice, Topology};
use kohonen_rs::learn::neighborhood::Neighborhood;
use kohonen_rs::learn::online::{Examples, Network, Rule, SupervisedRule};
use kohonen_rs::learn::schedule::{Decay, Schedule};
use kohonen_rs::matrix::Matrix;
use kohonen_rs::parallel::Runner;
use kohonen_rs::search::{Metric, Space};

mod common;
use common::{Group, quick, sheet};

const ROWS: usize = 20_000;
const NEIGHBORHOODS: [Neighborhood; 4] = [
    Neighborhood::Gaussian,
    Neighborhood::Bubble,
    Neighborhood::MexicanHat,
    Neighborhood::Triangle,
];

fn start(units: usize, features: usize) -> (Vec<f64>, Space) {
    let weights = sheet(units, features, 0.1, 2)
        .into_iter()
        .map(f64::from)
        .collect();
    (weights, Space::new(Metric::Euclidean, features))
}

fn falling(first: f64, last: f64) -> Schedule {
    Schedule::new("schedule", (first, last), Decay::Exponential).unwrap()
}

fn batch(criterion: &mut Criterion) {
    let (mut group, runner) = (criterion.benchmark_group("batch"), Runner::default());
    let (data, (weights, space)) = (sheet(ROWS, 16, 0.1, 1), start(1024, 16));
    let accumulate = || {
        let mut epoch = Epoch::new(weights.clone(), space.clone(), &runner).unwrap();
        epoch
            .accumulate(&Matrix::new(&data[..], 16), None, &runner)
            .unwrap();
        epoch
    };
    group.bench_function("accumulate", |bencher| bencher.iter(accumulate));
    let epoch = accumulate();
    for topology in [Topology::Corners, Topology::Hexagonal] {
        let lattice = Lattice::new(&[32, 32], topology, &[false; 2]).unwrap();
        for neighborhood in NEIGHBORHOODS {
            group.bench_function(format!("finish/{topology:?}/{neighborhood:?}"), |bencher| {
                bencher.iter(|| {
                    epoch
                        .finish(Some((&lattice, neighborhood, 3.0)), &runner)
                        .unwrap()
                });
            });
        }
    }
}

fn time_steps(group: &mut Group, name: &str, network: &Network) {
    let (features, runner) = (network.space.features(), Runner::new(1));
    let data = sheet(ROWS, features, 0.1, 1);
    let classes = (0..ROWS as u32).map(|row| row % 10).collect::<Vec<_>>();
    let samples = Examples {
        classes: Some(&classes),
        ..Examples::new(Matrix::new(&data[..], features))
    };
    group.throughput(Throughput::Elements(ROWS as u64));
    group.bench_function(name, |bencher| {
        bencher.iter(|| network.clone().train(&samples, &runner).unwrap())
    });
}

fn online(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("online");
    let network = |units, features, rule| {
        let (weights, space) = start(units, features);
        Network::new(weights, space, rule, falling(0.1, 0.01), ROWS as u64)
    };
    for neighborhood in NEIGHBORHOODS {
        let lattice = Lattice::rectangular(&[16, 16]).unwrap();
        let rule = Rule::Som {
            lattice,
            neighborhood,
            sigma: falling(4.0, 0.5),
        };
        time_steps(
            &mut group,
            &format!("som/{neighborhood:?}"),
            &network(256, 8, rule),
        );
    }
    let supervised = |rule| Rule::Supervised {
        rule,
        classes: (0..50).map(|unit| unit % 10).collect(),
    };
    let dcl = |full| Rule::Dcl { full, spread: 0.7 };
    let rules = [
        ("ucl", Rule::Ucl),
        ("dcl", dcl(false)),
        ("dcl_full", dcl(true)),
        ("scl1", supervised(SupervisedRule::Scl1)),
        ("scl2", supervised(SupervisedRule::Scl2 { window: 0.2 })),
        (
            "lvq3",
            supervised(SupervisedRule::Lvq3 {
                window: 0.2,
                epsilon: 0.1,
            }),
        ),
        ("glvq", supervised(SupervisedRule::Glvq { sharpness: 10.0 })),
    ];
    for (name, rule) in rules {
        time_steps(&mut group, name, &network(50, 64, rule));
    }
    time_steps(
        &mut group,
        "conscience",
        &Network {
            conscience: 1.0,
            ..network(50, 64, Rule::Ucl)
        },
    );
    let own_rates = Some(vec![0.1; 50]);
    time_steps(
        &mut group,
        "olvq1",
        &Network {
            unit_rates: own_rates,
            ..network(50, 64, supervised(SupervisedRule::Scl1))
        },
    );
}

criterion_group!(name = benches; config = quick(); targets = batch, online);
criterion_main!(benches);
