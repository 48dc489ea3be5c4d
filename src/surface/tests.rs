use proptest::prelude::*;

use super::vector::{angle, dot};
use super::*;
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::simd::available_levels;

const HEIGHTS: Projection = Projection::Heights {
    spacing: [1.0; 2],
    scale: 1.0,
};

/// Per pixel: the normal, H and K.
fn compute(
    image: RangeImage,
    noise: &Noise,
    window: usize,
    estimator: Estimator,
    runner: &Runner,
) -> Vec<[f32; 5]> {
    let n = image.pixels();
    let (mut normals, mut valid) = (vec![[0.0; 3]; n], vec![false; n]);
    let (mut mean, mut gaussian) = (vec![0.0; n], vec![0.0; n]);
    let out = Features {
        normals: &mut normals,
        mean: &mut mean,
        gaussian: &mut gaussian,
        valid: &mut valid,
    };
    features(image, noise, window, estimator, out, runner).unwrap();
    let all: Vec<_> = (0..n)
        .map(|i| {
            [
                normals[i][0],
                normals[i][1],
                normals[i][2],
                mean[i],
                gaussian[i],
            ]
        })
        .collect();
    for (values, valid) in all.iter().zip(valid) {
        assert!(values.iter().all(|value| value.is_finite() == valid));
    }
    all
}

/// The first `terms` of 1, x, y, x², xy and y² fitted to (x, y, z), and the sum of squares left.
/// None if the points barely determine them.
fn least_squares(points: &[[f64; 3]], terms: usize) -> Option<([f64; 6], f64)> {
    let basis = |&[x, y, z]: &[f64; 3]| [1.0, x, y, x * x, x * y, y * y, z];
    let mut rows = [[0.0; 7]; 6];
    for b in points.iter().map(basis) {
        (0..42).for_each(|k| rows[k / 7][k % 7] += b[k / 7] * b[k % 7]);
    }
    let diagonal: [f64; 6] = std::array::from_fn(|k| rows[k][k]);
    for k in 0..terms {
        if rows[k][k] <= 0.02 * diagonal[k] {
            return None;
        }
        rows[k] = rows[k].map(|entry| entry / rows[k][k]);
        for i in (0..terms).filter(|&i| i != k) {
            rows[i] = std::array::from_fn(|j| rows[i][j] - rows[i][k] * rows[k][j]);
        }
    }
    let c: [f64; 6] = std::array::from_fn(|k| if k < terms { rows[k][6] } else { 0.0 });
    let residual = |b: [f64; 7]| b[6] - (0..6).map(|k| c[k] * b[k]).sum::<f64>();
    Some((
        c,
        points
            .iter()
            .map(|point| residual(basis(point)).powi(2))
            .sum(),
    ))
}

/// The features of a height map without jumps at one pixel, unless they hinge on a threshold.
fn naive(z: &[f32], [height, width]: [usize; 2], at: usize, radius: isize) -> Option<[f64; 5]> {
    let mut points = Vec::new();
    for (j, i) in (-radius..=radius).flat_map(|j| (-radius..=radius).map(move |i| (j, i))) {
        let row = (at / width).wrapping_add_signed(j);
        let col = (at % width).wrapping_add_signed(i);
        if row < height && col < width && !z[row * width + col].is_nan() {
            points.push([i as f64, j as f64, f64::from(z[row * width + col])]);
        }
    }
    let ((plane, flat_left), (c, left)) = (least_squares(&points, 3)?, least_squares(&points, 6)?);
    let gain = (flat_left - left) / left * (points.len() as f64 - 6.0);
    let [_, p, q, ..] = if gain > 100.0 { c } else { plane };
    let (r, s, t, g) = (2.0 * c[3], c[4], 2.0 * c[5], 1.0 + p * p + q * q);
    let mean = (2.0 * p * q * s - (1.0 + q * q) * r - (1.0 + p * p) * t) / (2.0 * g.powf(1.5));
    let clear = points.len() >= 8 && !z[at].is_nan() && !(90.0..110.0).contains(&gain);
    clear.then(|| {
        [
            -p / g.sqrt(),
            -q / g.sqrt(),
            1.0 / g.sqrt(),
            mean,
            (r * t - s * s) / (g * g),
        ]
    })
}

proptest! {
    #![proptest_config(crate::rng::seeded_cases(48))]

    #[test]
    fn features_match_a_naive_fit(
        height in 1..30usize, width in 1..50usize, radius in 2..5usize, holes in 0..3u8, seed: u64,
    ) {
        let mut rng = Rng::new(seed);
        let bend = 0.2 * rng.uniform();
        let z: Vec<f32> = (0..height * width)
            .map(|at| if rng.uniform() < 0.15 * f64::from(holes) { f32::NAN } else { (bend * ((at % width) as f64 - 20.0).powi(2) / 4.0 + 0.03 * rng.normal()) as f32 })
            .collect();
        let image = RangeImage::new(StoredValues::F32(&z), [height, width], HEIGHTS).unwrap();
        let noise = Noise { sigma: 1e3, ..Noise::estimate(image, &Runner::new(1)).unwrap() };
        for (name, level) in available_levels() {
            let runner = Runner::new(2).with_level(level);
            let found = compute(image, &noise, 2 * radius + 1, Estimator::Forms, &runner);
            for (at, found) in found.iter().enumerate() {
                prop_assert!(!z[at].is_nan() || found[0].is_nan());
                if let Some(expected) = naive(&z, [height, width], at, radius as isize) {
                    let close = (0..5).all(|k| (f64::from(found[k]) - expected[k]).abs() < 2e-3);
                    prop_assert!(close, "{name} at {at}: {found:?} for {expected:?}");
                }
            }
        }
    }
}

#[test]
fn a_ball_before_a_wall_is_exact_at_every_level() {
    let (shape, center, radius) = ([90, 1100], [0.0, 0.0, 2.0], 0.2);
    let ray = |at: usize| {
        [
            ((at % 1100) as f64 - 550.0) / 400.0,
            ((at / 1100) as f64 - 45.0) / 400.0,
            1.0,
        ]
    };
    let depth: Vec<f64> = (0..shape[0] * shape[1])
        .map(|at| {
            let (a, b) = (dot(ray(at), ray(at)), dot(ray(at), center));
            let inside = b * b - a * (dot(center, center) - radius * radius);
            if inside > 0.0 {
                (b - inside.sqrt()) / a
            } else {
                3.0
            }
        })
        .collect();
    let cloud: Vec<f64> = (0..depth.len())
        .flat_map(|at| ray(at).map(|c| c * depth[at]))
        .collect();
    let pinhole = Projection::Pinhole {
        focal: [400.0; 2],
        center: [550.0, 45.0],
        scale: 1.0,
    };
    for (values, projection) in [(&depth, pinhole), (&cloud, Projection::Cloud)] {
        let image = RangeImage::new(StoredValues::F64(values), shape, projection).unwrap();
        for (name, level) in available_levels() {
            let runner = Runner::new(2).with_level(level);
            let noise = Noise::estimate(image, &runner).unwrap();
            for estimator in [Estimator::Forms, Estimator::Normals] {
                for (at, found) in compute(image, &noise, 5, estimator, &runner)
                    .iter()
                    .enumerate()
                {
                    let normal = [0, 1, 2].map(|i| f64::from(found[i]));
                    let outward = [0, 1, 2].map(|i| ray(at)[i] * depth[at] - center[i]);
                    if depth[at] == 3.0 {
                        assert!(normal[2] < -0.99999, "{name}: the wall is bent at {at}");
                    } else if depth[at] < 1.85 {
                        assert!(angle(normal, outward) < 0.005, "{name} at {at}");
                        assert!(
                            (found[3] - 5.0).abs() < 0.1 && (found[4] - 25.0).abs() < 1.0,
                            "{name}: {found:?}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn the_noise_of_a_slope_is_recovered_at_every_level() {
    let mut rng = Rng::new(3);
    let z: Vec<f32> = (0..200 * 300)
        .map(|at| (0.7 * f64::from(at % 300) + 0.25 * rng.normal()) as f32)
        .collect();
    let image = RangeImage::new(StoredValues::F32(&z), [200, 300], HEIGHTS).unwrap();
    for (name, level) in available_levels() {
        let noise = Noise::estimate(image, &Runner::new(1).with_level(level)).unwrap();
        assert!(
            (noise.sigma - 0.25).abs() < 0.01 && noise.correlation < 1.2,
            "{name}: {noise:?}"
        );
    }
}

#[test]
fn sizes_that_disagree_are_refused() {
    assert!(RangeImage::new(StoredValues::U16(&[1; 6]), [2, 3], Projection::Cloud).is_err());
    assert!(RangeImage::new(StoredValues::U16(&[]), [0, 3], HEIGHTS).is_err());
}
