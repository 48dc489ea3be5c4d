//! Data and settings for the benchmarks of search and learning.

use std::time::Duration;

use criterion::{BenchmarkGroup, Criterion, measurement::WallTime};
use kohonen_rs::rng::Rng;

pub type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// Short runs: there are many benchmarks, and each is long enough to be steady.
pub fn quick() -> Criterion {
    let (warm_up, measurement) = (Duration::from_millis(100), Duration::from_millis(400));
    Criterion::default()
        .sample_size(10)
        .warm_up_time(warm_up)
        .measurement_time(measurement)
}

/// Rows near a curved two-dimensional sheet, with noise of this size.
pub fn sheet(rows: usize, features: usize, noise: f64, seed: u64) -> Vec<f32> {
    let mut rng = Rng::new(seed);
    let mut values = Vec::with_capacity(rows * features);
    for _ in 0..rows {
        let (u, v) = (3.0 * rng.uniform(), 3.0 * rng.uniform());
        for feature in 0..features {
            let (sin, cos) = (feature as f64).sin_cos();
            values.push(((u * cos + v * sin).sin() + noise * rng.normal()) as f32);
        }
    }
    values
}
