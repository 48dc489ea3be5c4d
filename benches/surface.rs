//! Benchmarks of the surface operators and of segmentation, on a generated 640×480 depth frame.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput};
use kohonen_rs::parallel::Runner;
use kohonen_rs::rng::Rng;
use kohonen_rs::segment::{Patchwork, Whitened};
use kohonen_rs::surface::{
    Estimator, FeatureSlices, Features, Maps, Noise, Projection, RangeImage, StoredValues, features,
};

const SHAPE: [usize; 2] = [480, 640];
const PIXELS: usize = SHAPE[0] * SHAPE[1];
const CAMERA: Projection = Projection::Pinhole {
    focal: [525.0; 2],
    center: [319.5, 239.5],
    scale: 1.0,
};

/// Twelve pyramids and domes before a slanted wall, with 2 mm of noise and a share of holes.
fn depth(holes: f64) -> Vec<f32> {
    let mut rng = Rng::new(0);
    let pixel = |at: usize| {
        let (row, col) = (at / SHAPE[1], at % SHAPE[1]);
        let [x, y] = [col, row].map(|i| (i % 160) as f64 / 55.0 - 1.45);
        let rise = match (row / 160 + col / 160) % 2 {
            0 => 1.0 - x.abs().max(y.abs()),
            _ => 1.0 - x * x - y * y,
        };
        let inverse = if rise > 0.0 {
            0.7 + 0.05 * rise
        } else {
            0.4 + 2e-4 * row as f64
        };
        if rng.uniform() < holes {
            0.0
        } else {
            (1.0 / inverse + 0.002 * rng.normal()) as f32
        }
    };
    (0..PIXELS).map(pixel).collect()
}

fn image(depth: &[f32]) -> RangeImage<'_> {
    RangeImage::new(StoredValues::F32(depth), SHAPE, CAMERA).unwrap()
}

fn operators(criterion: &mut Criterion) {
    let (runner, clean, riddled) = (Runner::default(), depth(0.0), depth(0.1));
    let mut points = vec![[0.0; 3]; PIXELS];
    image(&clean).points(&mut points, &runner).unwrap();
    let cloud = RangeImage::new(
        StoredValues::F64(points.as_flattened()),
        SHAPE,
        Projection::Cloud,
    )
    .unwrap();
    let noise = Noise::estimate(image(&clean), &runner).unwrap();
    let (mut normals, mut valid) = (vec![[0.0; 3]; PIXELS], vec![false; PIXELS]);
    let (mut mean, mut gaussian) = (vec![0.0; PIXELS], vec![0.0; PIXELS]);

    let mut group = criterion.benchmark_group("surface");
    group.throughput(Throughput::Elements(PIXELS as u64));
    group.bench_function("noise", |b| {
        b.iter(|| Noise::estimate(image(&clean), &runner))
    });
    for (name, image, window, estimator) in [
        ("5x5 with holes", image(&riddled), 5, Estimator::Forms),
        ("5x5 on a cloud", cloud, 5, Estimator::Forms),
        ("11x11", image(&clean), 11, Estimator::Forms),
        ("normal differences", image(&clean), 5, Estimator::Normals),
        ("5x5", image(&clean), 5, Estimator::Forms),
    ] {
        let mut compute = || {
            let out = Features {
                normals: &mut normals,
                mean: &mut mean,
                gaussian: &mut gaussian,
                valid: &mut valid,
            };
            features(image, &noise, window, estimator, out, &runner).unwrap();
        };
        compute(); // the maps below need the last case, even if it is filtered out
        group.bench_function(name, |b| b.iter(&mut compute));
    }
    let computed = FeatureSlices {
        normals: &normals,
        mean: &mean,
        gaussian: &gaussian,
    };
    let maps = Maps::new(image(&clean), &noise, 5, computed, &runner).unwrap();
    let mut codes = vec![0; PIXELS];
    group.bench_function("edges", |b| b.iter(|| maps.edges(&mut codes, &runner)));
    group.bench_function("surface types", |b| {
        b.iter(|| maps.surface_types(&mut codes, &runner))
    });
}

fn segmentation(criterion: &mut Criterion) {
    let (runner, depth) = (Runner::default(), depth(0.0));
    let noise = Noise::estimate(image(&depth), &runner).unwrap();
    let whiten = || Whitened::new(image(black_box(&depth)), &noise, &runner).unwrap();
    let frame = whiten();
    let patches = || Patchwork::new(&frame, None, &runner).unwrap();
    let planes = || {
        let mut units = patches();
        for share in [0.5, 1.0, 1.0] {
            units.fuse(&frame, share, &runner).unwrap();
            units.compete(&frame, share, &runner).unwrap();
        }
        units.settle(&frame, None, &runner).unwrap();
        units
    };

    let mut group = criterion.benchmark_group("segment");
    group.throughput(Throughput::Elements(PIXELS as u64));
    group.bench_function("whiten", |b| b.iter(whiten));
    group.bench_function("first layer", |b| b.iter(patches));
    group.bench_function("fuse", |b| {
        b.iter_batched_ref(
            patches,
            |units| units.fuse(&frame, 0.5, &runner),
            BatchSize::PerIteration,
        )
    });
    group.bench_function("compete", |b| {
        b.iter_batched_ref(
            planes,
            |units| units.compete(&frame, 1.0, &runner),
            BatchSize::PerIteration,
        )
    });
    group.bench_function("planes in three rounds", |b| b.iter(planes));
    let (units, mut leaves) = (planes(), vec![0; PIXELS]);
    group.bench_function("surfaces and objects", |b| {
        b.iter(|| units.group(&frame, &runner))
    });
    group.bench_function("tree", |b| {
        b.iter(|| units.tree(&frame, &[], &mut leaves, &runner))
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    operators(&mut criterion);
    segmentation(&mut criterion);
    criterion.final_summary();
}
