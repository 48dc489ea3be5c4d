//! Benchmarks of `codec` on one thread, with a made-up photo of 768×512 pixels.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use kohonen_rs::codec::{
    self, File, Goal, Image, Layout, MAX_PIXELS, Metadata, Options, SampleType,
};
use kohonen_rs::parallel::Runner;
use kohonen_rs::rng::Rng;

const HEIGHT: usize = 512;
const WIDTH: usize = 768;

/// Overlapping discs of all sizes, which have much the statistics of a photo.
fn photo() -> Vec<u8> {
    let (mut rng, mut pixels) = (Rng::new(0), vec![[128.0; 3]; HEIGHT * WIDTH]);
    for _ in 0..4000 {
        let cy = rng.below(HEIGHT);
        let cx = rng.below(WIDTH);
        let radius = (3.0 / (rng.uniform() + 1e-3).sqrt()) as usize;
        let gray = 128.0 + 40.0 * rng.normal();
        let color = [(); 3].map(|()| gray + 8.0 * rng.normal());
        for y in cy.saturating_sub(radius)..HEIGHT.min(cy + radius) {
            for x in cx.saturating_sub(radius)..WIDTH.min(cx + radius) {
                let depth = radius as f64 - (y.abs_diff(cy) as f64).hypot(x.abs_diff(cx) as f64);
                let (cover, pixel) = ((depth / 2.0).clamp(0.0, 1.0), &mut pixels[y * WIDTH + x]);
                *pixel = std::array::from_fn(|c| pixel[c] + cover * (color[c] - pixel[c]));
            }
        }
    }
    pixels
        .as_flattened()
        .iter()
        .map(|value| (value + 1.5 * rng.normal()) as u8)
        .collect()
}

fn benchmarks(criterion: &mut Criterion) {
    let (runner, rgb) = (Runner::new(1), photo());
    let bilevel: Vec<_> = rgb
        .iter()
        .step_by(3)
        .map(|&red| u8::from(red > 128))
        .collect();
    let depth: Vec<_> = rgb
        .iter()
        .step_by(3)
        .flat_map(|&red| (u16::from(red).pow(2) / 8).to_ne_bytes())
        .collect();
    let image = |pixels, channels, sample| {
        Image::new(Layout::new(HEIGHT, WIDTH, channels, sample), pixels).unwrap()
    };
    let cases = [
        (
            "pyramid",
            image(&rgb, 3, SampleType::U8),
            Goal::Quality(75.0),
        ),
        (
            "blocks",
            image(&rgb, 3, SampleType::U8),
            Goal::Blocks {
                side: 4,
                units: 256,
            },
        ),
        (
            "lossless_rgb",
            image(&rgb, 3, SampleType::U8),
            Goal::Lossless,
        ),
        (
            "lossless_bilevel",
            image(&bilevel, 1, SampleType::Bool),
            Goal::Lossless,
        ),
        (
            "lossless_depth",
            image(&depth, 1, SampleType::U16),
            Goal::Lossless,
        ),
    ];

    let mut group = criterion.benchmark_group("codec");
    group
        .sample_size(10)
        .throughput(Throughput::Elements((HEIGHT * WIDTH) as u64));
    for (name, image, goal) in &cases {
        let options = Options {
            goal: *goal,
            ..Options::default()
        };
        let encode =
            || codec::encode(&runner, black_box(image), &options, &Metadata::default()).unwrap();
        group.bench_function(format!("encode/{name}"), |bencher| bencher.iter(encode));
        group.bench_function(format!("decode/{name}"), |bencher| {
            let (bytes, mut pixels) = (encode().to_bytes().unwrap(), Vec::new());
            bencher.iter(|| {
                let file = File::open(black_box(&bytes), MAX_PIXELS).unwrap();
                pixels.resize(HEIGHT * WIDTH * file.layout().pixel_bytes(), 0);
                file.decode_into(&runner, file.layout().area(), 0, &mut pixels)
                    .unwrap();
            });
        });
    }
    let mut indices = vec![0; HEIGHT * WIDTH];
    group.bench_function("palette", |bencher| {
        bencher.iter(|| codec::palette(&runner, &cases[0].1, 256, 0, &mut indices).unwrap());
    });
    group.finish();
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
