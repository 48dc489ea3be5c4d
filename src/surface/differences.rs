//! Curvature from the differences between normals.
//!
//! Towards each neighbor q on its own surface, p has the curvature
//! k = (p − q)·(n_p − n_q) / ‖p − q‖². Then H = (k_min + k_max)/2 and K = k_min · k_max.
//! A window larger than 5×5 is sampled at 5×5 places.

use fearless_simd::{dispatch, prelude::*};

use super::noise::KeyNoise;
use super::outputs::Features;
use super::reader::Reader;
use super::tile::Tile;
use super::vector::{dot, minus};
use super::window::{Window, load, store};
use crate::error::Result;
use crate::parallel::Runner;

/// Replaces H and K in `out`, which holds the normals. A pixel none of whose neighbors has a
/// normal keeps its values.
pub fn curvature(
    reader: &Reader,
    noise: &KeyNoise,
    radius: usize,
    out: Features,
    runner: &Runner,
) -> Result<()> {
    let image = &reader.image;
    let largest = Tile::largest(image, radius);
    let band = largest.rows.len() * image.width;
    let normals = &*out.normals;
    runner.for_each_with(
        out.mean
            .chunks_mut(band)
            .zip(out.gaussian.chunks_mut(band))
            .enumerate(),
        || Scratch::new(&largest),
        |scratch, (index, (mean, gaussian))| {
            for tile in largest.band(image, index) {
                runner.check()?;
                dispatch!(runner.level(), simd => {
                    scratch.read(reader, normals, &tile);
                    scratch.sweep(simd, noise, &tile);
                    scratch.write(reader, &tile, mean, gaussian);
                });
            }
            Ok(())
        },
    )
}

struct Scratch {
    keys: Vec<f32>,
    points: [Vec<f32>; 3],
    normals: [Vec<f32>; 3],
    /// k_min and k_max.
    extremes: [Vec<f32>; 2],
}

impl Scratch {
    fn new(largest: &Tile) -> Result<Self> {
        let [keys] = largest.planes()?;
        Ok(Self {
            keys,
            points: largest.planes()?,
            normals: largest.planes()?,
            extremes: largest.planes()?,
        })
    }

    #[inline(always)]
    fn read(&mut self, reader: &Reader, normals: &[[f32; 3]], tile: &Tile) {
        tile.read_keys(reader, &mut self.keys);
        tile.read_points(reader, &self.keys, &mut self.points);
        let [x, y, z] = &mut self.normals;
        for (row, col, place) in tile.sources(&reader.image) {
            let (x, y, z) = (&mut x[place.clone()], &mut y[place.clone()], &mut z[place]);
            let normals = &normals[row * reader.image.width + col..];
            for (((x, y), z), normal) in x.iter_mut().zip(y).zip(z).zip(normals) {
                [*x, *y, *z] = *normal;
            }
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, noise: &KeyNoise, tile: &Tile) {
        let (radius, stride) = (tile.margin, tile.stride());
        let taps = [
            0,
            radius - radius / 2,
            radius,
            radius + radius / 2,
            2 * radius,
        ];
        let infinity = S::f32s::splat(simd, f32::INFINITY);
        for at in tile.span().step_by(S::f32s::LEN) {
            let (mut least, mut most) = (infinity, -infinity);
            if let Some(window) = Window::new(simd, &self.keys, [at, stride, radius], noise) {
                let p = vector(simd, &self.points, at);
                let n = vector(simd, &self.normals, at);
                let tangent = window.tangent();
                for j in taps {
                    for i in taps {
                        let there = at + j * stride + i - radius * (stride + 1);
                        let q = vector(simd, &self.points, there);
                        let m = vector(simd, &self.normals, there);
                        let (step, turn) = (minus(p, q), minus(n, m));
                        // The center itself gives NaN, which loses both comparisons.
                        let k = dot(step, turn) / dot(step, step);
                        let included = window.includes(&tangent, i, j);
                        least = (included & k.simd_lt(least)).select(k, least);
                        most = (included & k.simd_gt(most)).select(k, most);
                    }
                }
            }
            store::<S>(least, &mut self.extremes[0], at);
            store::<S>(most, &mut self.extremes[1], at);
        }
    }

    #[inline(always)]
    fn write(&self, reader: &Reader, tile: &Tile, mean: &mut [f32], gaussian: &mut [f32]) {
        let per_unit = (1.0 / reader.chart.unit) as f32;
        for (from, to) in tile.lines(reader.image.width) {
            let extremes = self.extremes[0][from.clone()]
                .iter()
                .zip(&self.extremes[1][from]);
            let outputs = mean[to.clone()].iter_mut().zip(&mut gaussian[to]);
            for ((least, most), (mean, gaussian)) in extremes.zip(outputs) {
                let (least, most) = (least * per_unit, most * per_unit);
                let found = (least * most).is_finite();
                *mean = if found { 0.5 * (least + most) } else { *mean };
                *gaussian = if found { least * most } else { *gaussian };
            }
        }
    }
}

#[inline(always)]
fn vector<S: Simd>(simd: S, [x, y, z]: &[Vec<f32>; 3], at: usize) -> [S::f32s; 3] {
    [load(simd, x, at), load(simd, y, at), load(simd, z, at)]
}
