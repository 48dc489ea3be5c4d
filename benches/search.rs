//! Winner search: each strategy on data where it shines and on noise, and each metric.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use kohonen_rs::matrix::Matrix;
use kohonen_rs::parallel::Runner;
use kohonen_rs::search::{Metric, Searcher, Space, Strategy};

mod common;
use common::{quick, sheet};

const ROWS: usize = 40_000;

fn time(
    group: &mut common::Group,
    name: String,
    data: &Matrix,
    codebook: &[f32],
    metric: Metric,
    strategy: Strategy,
) {
    let runner = Runner::default();
    group.throughput(Throughput::Elements(data.rows() as u64));
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            let codebook = codebook.iter().map(|&value| value.into()).collect();
            let searcher = Searcher::new(codebook, Space::new(metric, data.cols())).unwrap();
            searcher
                .with_strategy(strategy)
                .winners(data, &runner)
                .unwrap()
        });
    });
}

fn strategies(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("search");
    for (features, units) in [(3, 256), (32, 100), (16, 4096), (256, 400)] {
        for (kind, noise) in [("sheet", 0.05), ("noise", 100.0)] {
            let data = sheet(ROWS, features, noise, 1);
            let codebook = sheet(units, features, noise, 2);
            for strategy in [
                Strategy::Auto,
                Strategy::Scan,
                Strategy::Prune,
                Strategy::Screen,
            ] {
                let name = format!("{features}x{units}/{kind}/{strategy:?}");
                time(
                    &mut group,
                    name,
                    &Matrix::new(&data[..], features),
                    &codebook,
                    Metric::Euclidean,
                    strategy,
                );
            }
        }
    }
}

fn metrics(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("metric");
    let (data, codebook) = (sheet(ROWS, 32, 0.3, 1), sheet(256, 32, 0.3, 2));
    for metric in [
        Metric::Euclidean,
        Metric::Cosine,
        Metric::Manhattan,
        Metric::Chebyshev,
    ] {
        time(
            &mut group,
            format!("{metric:?}"),
            &Matrix::new(&data[..], 32),
            &codebook,
            metric,
            Strategy::Auto,
        );
    }
}

criterion_group!(name = benches; config = quick(); targets = strategies, metrics);
criterion_main!(benches);
