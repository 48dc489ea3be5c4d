//! Unit normals, mean curvature H and Gaussian curvature K.
//!
//! With the fundamental forms G = [p_i·p_j] and B = [n·p_ij], H = −trace(G⁻¹B)/2 and
//! K = det B / det G. A ball seen from outside has H = 1/R. A cloud's x, y and z are each
//! differentiated. Depth maps and height maps need only their key differentiated.

use fearless_simd::{dispatch, prelude::*};

use super::differences;
use super::image::{Projection, RangeImage};
use super::noise::{KeyNoise, Noise};
use super::outputs::Features;
use super::reader::Reader;
use super::tile::Tile;
use super::vector::{cross, dot};
use super::window::{Derivatives, Window, load, store};
use crate::error::{Error, Result};
use crate::parallel::Runner;

/// The side of the smallest window, in pixels. A slope needs two steps on one side of the center.
pub const MIN_WINDOW: usize = 5;
/// The side of the largest window, in pixels.
pub const MAX_WINDOW: usize = 31;
/// Stands in for a cloud's focal length, in pixels. It cancels out of the results, and only keeps
/// the products of derivatives within the range of `f32`.
const CLOUD_FOCAL: f32 = 1024.0;

/// How curvature is estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Estimator {
    /// From the fundamental forms.
    Forms,
    /// From the differences between normals.
    Normals,
}

/// Computes the features from windows of `window`×`window` pixels.
pub fn features(
    image: RangeImage,
    noise: &Noise,
    window: usize,
    estimator: Estimator,
    out: Features,
    runner: &Runner,
) -> Result<()> {
    let radius = radius(window)?;
    let lengths = [
        out.normals.len(),
        out.mean.len(),
        out.gaussian.len(),
        out.valid.len(),
    ];
    if lengths != [image.pixels(); 4] {
        return Err(Error::invalid("the outputs must have the image's shape"));
    }
    let reader = Reader::new(image, noise.reference, runner.level());
    let noise = KeyNoise::new(noise, &reader);
    let largest = Tile::largest(&image, radius);
    let band = largest.rows.len() * image.width;
    let curvatures = out.mean.chunks_mut(band).zip(out.gaussian.chunks_mut(band));
    let bands = out
        .normals
        .chunks_mut(band)
        .zip(out.valid.chunks_mut(band))
        .zip(curvatures);
    runner.for_each_with(
        bands.enumerate(),
        || Scratch::new(&largest),
        |scratch, (index, ((normals, valid), (mean, gaussian)))| {
            let mut out = Features {
                normals,
                mean,
                gaussian,
                valid,
            };
            for tile in largest.band(&image, index) {
                runner.check()?;
                scratch.compute(&reader, &noise, &tile, runner);
                dispatch!(runner.level(), _simd => scratch.write(&reader, &tile, &mut out));
            }
            Ok(())
        },
    )?;
    match estimator {
        Estimator::Forms => Ok(()),
        Estimator::Normals => differences::curvature(&reader, &noise, radius, out, runner),
    }
}

/// The radius of a window of this side.
pub(super) fn radius(window: usize) -> Result<usize> {
    if window.is_multiple_of(2) || !(MIN_WINDOW..=MAX_WINDOW).contains(&window) {
        let message =
            format!("window must be odd, from {MIN_WINDOW} to {MAX_WINDOW}, got {window}");
        return Err(Error::invalid(message));
    }
    Ok(window / 2)
}

struct Scratch {
    keys: Vec<f32>,
    /// The points of a cloud, or the rays of a depth map.
    geometry: [Vec<f32>; 3],
    /// Each pixel's [`Form`].
    results: [Vec<f32>; 5],
}

impl Scratch {
    fn new(largest: &Tile) -> Result<Self> {
        let [keys] = largest.planes()?;
        Ok(Self {
            keys,
            geometry: largest.planes()?,
            results: largest.planes()?,
        })
    }

    fn compute(&mut self, reader: &Reader, noise: &KeyNoise, tile: &Tile, runner: &Runner) {
        let cloud = reader.image.projection == Projection::Cloud;
        dispatch!(runner.level(), _simd => {
            tile.read_keys(reader, &mut self.keys);
            if cloud {
                tile.read_points(reader, &self.keys, &mut self.geometry);
            } else if reader.image.is_perspective() {
                let [u, v, _] = &mut self.geometry;
                for (row, col, place) in tile.sources(&reader.image) {
                    reader.grid_rays(row, col, &mut u[place.clone()], &mut v[place]);
                }
            }
        });
        // A constant radius unrolls the 5×5 window.
        let level = runner.level();
        match (cloud, tile.margin) {
            (false, 2) => dispatch!(level, simd => self.sweep(simd, reader, noise, tile, 2, false)),
            (true, 2) => dispatch!(level, simd => self.sweep(simd, reader, noise, tile, 2, true)),
            (_, r) => dispatch!(level, simd => self.sweep(simd, reader, noise, tile, r, cloud)),
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &mut self,
        simd: S,
        reader: &Reader,
        noise: &KeyNoise,
        tile: &Tile,
        radius: usize,
        cloud: bool,
    ) {
        let [x, y, z] = &self.geometry;
        let nan = S::f32s::splat(simd, f32::NAN);
        let heights = !reader.image.is_perspective();
        let per_step = match reader.image.projection {
            Projection::Heights { spacing, .. } => spacing.map(|s| (reader.chart.unit / s) as f32),
            Projection::Pinhole { focal, .. } => focal.map(|focal| focal as f32),
            Projection::Cloud => [CLOUD_FOCAL; 2],
        };
        for at in tile.span().step_by(S::f32s::LEN) {
            let Some(window) = Window::new(simd, &self.keys, [at, tile.stride(), radius], noise)
            else {
                store::<S>(nan, &mut self.results[0], at);
                continue;
            };
            let (mut form, valid) = if cloud {
                let ([a, b, c], valid) = window.derivatives([x, y, z]);
                let point = [load(simd, x, at), load(simd, y, at), load(simd, z, at)];
                let derivatives = [
                    scaled::<S>(a, per_step),
                    scaled::<S>(b, per_step),
                    scaled::<S>(c, per_step),
                ];
                (cloud_form::<S>(point, derivatives), valid)
            } else {
                let ([derivatives], valid) = window.derivatives([&self.keys]);
                let derivatives = scaled::<S>(derivatives, per_step);
                if heights {
                    (height_form(simd, derivatives), valid)
                } else {
                    let ray = [load(simd, x, at), load(simd, y, at)];
                    (depth_form::<S>(ray, window.center, derivatives), valid)
                }
            };
            form[0] = valid.select(form[0], nan);
            for (plane, value) in self.results.iter_mut().zip(form) {
                store::<S>(value, plane, at);
            }
        }
    }

    /// Turns each [`Form`] into a unit normal, H and K. This is a loop of its own so that the
    /// processor can work on several of its slow square roots at once.
    #[inline(always)]
    fn write(&self, reader: &Reader, tile: &Tile, out: &mut Features) {
        let [x, y, z, h, k] = &self.results;
        for (from, to) in tile.lines(reader.image.width) {
            finish(
                [
                    &x[from.start..],
                    &y[from.start..],
                    &z[from.start..],
                    &h[from.start..],
                    &k[from.start..],
                ],
                (1.0 / reader.chart.unit) as f32,
                &mut out.normals[to.clone()],
                &mut out.mean[to.clone()],
                &mut out.gaussian[to.clone()],
                &mut out.valid[to],
            );
        }
    }
}

#[inline(always)]
fn finish(
    [x, y, z, h, k]: [&[f32]; 5],
    per_unit: f32,
    normals: &mut [[f32; 3]],
    mean: &mut [f32],
    gaussian: &mut [f32],
    valid: &mut [bool],
) {
    let n = valid.len();
    let (x, y, z, h, k) = (&x[..n], &y[..n], &z[..n], &h[..n], &k[..n]);
    let (normals, mean, gaussian) = (&mut normals[..n], &mut mean[..n], &mut gaussian[..n]);
    for i in 0..n {
        let m = [x[i], y[i], z[i]];
        let scale = 1.0 / dot(m, m).sqrt();
        let square = scale * scale * per_unit;
        valid[i] = (h[i] * square * scale + k[i] * square * square).is_finite();
        let (scale, square) = if valid[i] {
            (scale, square)
        } else {
            (f32::NAN, f32::NAN)
        };
        normals[i] = [m[0] * scale, m[1] * scale, m[2] * scale];
        (mean[i], gaussian[i]) = (h[i] * square * scale, k[i] * square * square);
    }
}

/// A normal m of any length that faces the sensor, then H‖m‖³ and K‖m‖⁴.
type Form<S> = [<S as Simd>::f32s; 5];

/// Derivatives per pixel, as derivatives per unit of x and y.
#[inline(always)]
fn scaled<S: Simd>([u, v, uu, uv, vv]: Derivatives<S>, [x, y]: [f32; 2]) -> Derivatives<S> {
    [u * x, v * y, uu * (x * x), uv * (x * y), vv * (y * y)]
}

/// The form with the tangents a and b, for which ‖a × b‖ = ‖m‖, and the products m·p_ij.
#[inline(always)]
fn form<S: Simd>(
    normal: [S::f32s; 3],
    [a, b]: [[S::f32s; 3]; 2],
    [l, m, n]: [S::f32s; 3],
) -> Form<S> {
    let mean = dot(a, b) * m - (dot(a, a) * n + dot(b, b) * l) * 0.5;
    [normal[0], normal[1], normal[2], mean, l * n - m * m]
}

#[inline(always)]
fn cloud_form<S: Simd>(point: [S::f32s; 3], [x, y, z]: [Derivatives<S>; 3]) -> Form<S> {
    let tangents = [[x[0], y[0], z[0]], [x[1], y[1], z[1]]];
    let m = cross(tangents[0], tangents[1]);
    let away = dot(m, point).simd_gt(0.0);
    let m = [
        away.select(-m[0], m[0]),
        away.select(-m[1], m[1]),
        away.select(-m[2], m[2]),
    ];
    let bend = [
        dot(m, [x[2], y[2], z[2]]),
        dot(m, [x[3], y[3], z[3]]),
        dot(m, [x[4], y[4], z[4]]),
    ];
    form::<S>(m, tangents, bend)
}

#[inline(always)]
fn height_form<S: Simd>(simd: S, [x, y, xx, xy, yy]: Derivatives<S>) -> Form<S> {
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    form::<S>(
        [-x, -y, one],
        [[one, zero, x], [zero, one, y]],
        [xx, xy, yy],
    )
}

/// For p = d/q with d = (x, y, 1): m = −(q_x, q_y, q − x q_x − y q_y), q²p_i = q e_i − q_i d and
/// m·p_ij = q_ij/q. The factors of q are applied once, at the end, which avoids any division.
#[inline(always)]
fn depth_form<S: Simd>(
    [x, y]: [S::f32s; 2],
    q: S::f32s,
    [qx, qy, xx, xy, yy]: Derivatives<S>,
) -> Form<S> {
    let (along_x, along_y) = (x * qx - q, y * qy - q);
    let tangents = [[along_x, y * qx, qx], [x * qy, along_y, qy]];
    let [a, b, c, mean, gaussian] =
        form::<S>([-qx, -qy, y.mul_add(qy, along_x)], tangents, [xx, xy, yy]);
    [a, b, c, mean * q, gaussian * ((q * q) * (q * q))]
}
