use fearless_simd::{dispatch, f32x16, prelude::*};
use proptest::prelude::*;

use super::bits::{THIN_HOLE, bridged};
use super::compete::{wide_rows, window_sums};
use super::fuse::Model;
use super::quadric::Quadric;
use super::*;
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::simd::available_levels;
use crate::surface::{Noise, Projection, RangeImage, StoredValues};

/// Makes σ exactly 1 on gentle slopes, to within the floor and the rays' aim.
const UNIT_NOISE: Noise = Noise {
    sigma: 1.0,
    reference: 0.0,
    exponent: 0.0,
    correlation: 1.0,
    footprint: 1.0,
};

fn heights(z: &[f32], shape: [usize; 2]) -> RangeImage<'_> {
    let projection = Projection::Heights {
        spacing: [1.0; 2],
        scale: 1.0,
    };
    RangeImage::new(StoredValues::F32(z), shape, projection).unwrap()
}

/// Each pixel's unit, counted from 1.
fn units(frame: &Whitened, patchwork: &Patchwork, runner: &Runner) -> Vec<i32> {
    let mut labels = vec![-1; frame.pixels()];
    let table: Vec<i32> = (1..=patchwork.units.len() as i32).collect();
    patchwork.paint(frame, &table, &mut labels, runner).unwrap();
    labels
}

/// Each pair of pixels that share a side.
fn sides(pixels: usize, width: usize) -> impl Iterator<Item = (usize, usize)> {
    let across = (1..pixels)
        .filter(move |at| at % width > 0)
        .map(|at| (at - 1, at));
    across.chain((width..pixels).map(move |at| (at - width, at)))
}

/// Each pixel's connected component, named by its first pixel.
fn naive_components(labels: &[i32], width: usize) -> Vec<usize> {
    let mut names: Vec<usize> = (0..labels.len()).collect();
    loop {
        let before = names.clone();
        for (a, b) in sides(labels.len(), width).filter(|&(a, b)| labels[a] == labels[b]) {
            [names[a], names[b]] = [names[a].min(names[b]); 2];
        }
        if names == before {
            return names;
        }
    }
}

proptest! {
    #![proptest_config(crate::rng::seeded_cases(48))]

    #[test]
    fn units_borders_and_moments_match_a_label_image(height in 1..44usize, width in 1..150usize, seed: u64) {
        let (mut rng, pixels) = (Rng::new(seed), height * width);
        let labels: Vec<i32> = (0..pixels).map(|_| [0, 1, 1, 1, 1, 2, 2, 3][rng.below(8)]).collect();
        let z: Vec<f32> = (0..pixels).map(|_| rng.normal() as f32).collect();
        let names = naive_components(&labels, width);
        for (_, level) in available_levels() {
            let runner = Runner::new(2).with_level(level);
            let frame = Whitened::new(heights(&z, [height, width]), &UNIT_NOISE, &runner).unwrap();
            let patchwork = Patchwork::new(&frame, Some(&labels), &runner).unwrap();
            let units = units(&frame, &patchwork, &runner);
            let components = (0..pixels).filter(|&at| labels[at] > 0 && names[at] == at).count();
            prop_assert_eq!(patchwork.units.len(), components);
            prop_assert!((0..pixels).all(|at| units[at] == units[names[at]] && (units[at] > 0) == (labels[at] > 0)));

            let borders = sides(pixels, width).filter(|&(a, b)| units[a] * units[b] > 0 && units[a] != units[b]);
            prop_assert_eq!(patchwork.links.iter().map(|link| link.length as usize).sum::<usize>(), borders.count());

            let plane = [0.3, -2.0, 0.5];
            let mut misfits = vec![0.0; components];
            for at in (0..pixels).filter(|&at| units[at] > 0) {
                let [x, y, per_sigma] = frame.ray(at / width, at % width);
                let residual = (f64::from(z[at]) - plane[2]) * per_sigma - plane[0] * x - plane[1] * y;
                misfits[units[at] as usize - 1] += residual * residual;
            }
            for (unit, misfit) in patchwork.units.iter().zip(misfits) {
                prop_assert!((unit.moments.misfit_of(plane) - misfit).abs() < 1e-5 * (1.0 + misfit));
            }
        }
    }

    #[test]
    fn thin_holes_are_bridged_as_a_plain_search_finds_them(masks: [[u64; 2]; 5]) {
        let [own, left, right, above, below] = masks.map(|[a, b]| a & b);
        let filled = bridged(own, [left, right, above, below]);
        let measured = |row: i32, col: i32| {
            let tile = match (row, col) {
                (..0, _) => above,
                (8.., _) => below,
                (_, ..0) => left,
                (_, 8..) => right,
                _ => own,
            };
            tile >> (8 * row.rem_euclid(8) + col.rem_euclid(8)) & 1 == 1
        };
        for (row, col) in (0..64).map(|bit| (bit / 8, bit % 8)) {
            let run = |down: i32, across: i32| (0..8).take_while(|n| !measured(row + n * down, col + n * across)).count();
            let thin = run(0, 1) + run(0, -1) <= THIN_HOLE + 1 || run(1, 0) + run(-1, 0) <= THIN_HOLE + 1;
            prop_assert_eq!(filled >> (8 * row + col) & 1 == 1, thin);
        }
    }

    #[test]
    fn the_window_helpers_match_plain_loops(tiles: [u64; 9], values in prop::array::uniform16(0..99u8)) {
        for (j, row) in wide_rows(&tiles).into_iter().enumerate() {
            for i in 0..16 {
                let (y, x) = (j + 4, i + 4);
                prop_assert_eq!(u64::from(row >> i & 1), tiles[y / 8 * 3 + x / 8] >> (y % 8 * 8 + x % 8) & 1);
            }
        }
        let values = values.map(f32::from);
        for (_, level) in available_levels() {
            let sums = dispatch!(level, simd => {
                let lanes = f32x16::load_array(simd, values);
                [window_sums::<_, 1>(lanes), window_sums::<_, 2>(lanes), window_sums::<_, 3>(lanes), window_sums::<_, 4>(lanes)]
                    .map(|sums| sums.to_array())
            });
            for (radius, sums) in (1..).zip(sums) {
                prop_assert!((4..12).all(|i| sums[i] == values[i - radius..=i + radius].iter().sum::<f32>()));
            }
        }
    }
}

#[test]
fn a_quadric_fits_a_saddle_that_no_plane_does() {
    let z: Vec<f32> = (0..40 * 50)
        .map(|at| ((at % 50) * (at % 50 - at / 50)) as f32 / 50.0)
        .collect();
    for (name, level) in available_levels() {
        let runner = Runner::new(1).with_level(level);
        let frame = Whitened::new(heights(&z, [40, 50]), &UNIT_NOISE, &runner).unwrap();
        let whole = Patchwork::new(&frame, Some(&[1; 2000]), &runner).unwrap();
        let planes = [whole.units[0].moments].into_iter();
        let quadric =
            Quadric::of_units(&frame, &whole.mosaic.pieces().unwrap(), planes, &runner).unwrap()[0];
        // What is left is the penalty for curving.
        assert!(
            quadric.plane.misfit() > 1e4 && (quadric.misfit() - 12.0).abs() < 0.01,
            "{name}"
        );
    }
}

#[test]
fn a_noisy_roof_is_found_at_every_level_and_thread_count() {
    let (shape, mut rng) = ([100, 150], Rng::new(5));
    let truth: Vec<usize> = (0..15_000)
        .map(|at| match (at / 150, at % 150) {
            (21..78, 30..67) => 1,
            (21..78, 67..110) => 2,
            _ => 0,
        })
        .collect();
    let height = |at: usize| {
        if truth[at] > 0 {
            50.0 - 0.5 * ((at % 150) as f64 - 66.5).abs()
        } else {
            0.0
        }
    };
    let z: Vec<f32> = (0..15_000)
        .map(|at| (height(at) + rng.normal()) as f32)
        .collect();
    let image = heights(&z, shape);
    for (name, level) in available_levels() {
        let results = [1, 3].map(|threads| {
            let runner = Runner::new(threads).with_level(level);
            let noise = Noise::estimate(image, &runner).unwrap();
            let frame = Whitened::new(image, &noise, &runner).unwrap();
            let mut patchwork = Patchwork::new(&frame, None, &runner).unwrap();
            for share in [0.5, 1.0, 1.0] {
                patchwork.fuse(&frame, share, &runner).unwrap();
                patchwork.compete(&frame, share, &runner).unwrap();
            }
            patchwork.settle(&frame, None, &runner).unwrap();
            (
                units(&frame, &patchwork, &runner),
                patchwork.group(&frame, &runner).unwrap(),
            )
        });
        assert_eq!(results[0], results[1], "{name}");
        let (labels, groups) = &results[0];
        let wrong = labels
            .iter()
            .zip(&truth)
            .filter(|&(&label, &truth)| label != truth as i32 + 1)
            .count();
        assert!(wrong < 30, "{name}: {wrong} pixels are wrong");
        assert_eq!(groups, &[[0, 1, 2], [0, 1, 1]], "{name}");
    }
}
