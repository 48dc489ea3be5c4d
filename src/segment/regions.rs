//! The geometry of the regions of a label image.
//!
//! A curved region's H and K come from the fit
//! z = c₀ + c₁x + c₂y + c₃x² + c₄xy + c₅y² + c₆z² in its own axes. The last term makes it exact on a
//! sphere or a cylinder, however much of one is in view.

use super::bits::{self, Piece};
use super::borders::Patch;
use super::least_squares::Eliminated;
use super::mosaic::Mosaic;
use super::quadric::Quadric;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::parallel::Runner;
use crate::surface::vector::{axes_around, dot, minus};
use crate::surface::{RangeImage, SurfaceType};

/// A region whose normal turns by less than this across it is flat, in radians.
const FLAT: f64 = 0.17;
/// A sensor with correlated noise warps a plane by this much more, per pixel of correlation.
const WARP: f64 = 0.04;

/// One region.
#[derive(Debug, Clone, Copy)]
pub struct Region {
    /// In pixels.
    pub size: usize,
    /// The mean of its points.
    pub center: [f64; 3],
    /// That of its best plane, facing the sensor.
    pub normal: [f64; 3],
    /// H and K in its middle.
    pub curvature: [f64; 2],
    /// From the signs of those.
    pub kind: SurfaceType,
    /// The RMS distance of its points from the fitted plane or curved surface.
    pub fit_error: f64,
    /// Its top, left, bottom and right; the last two are just outside it.
    pub bounds: [usize; 4],
}

/// The regions with the labels 1 to `count`.
pub fn regions(
    image: RangeImage,
    frame: &Whitened,
    labels: &[i32],
    count: usize,
    runner: &Runner,
) -> Result<Vec<Region>> {
    if frame.shape() != [image.height, image.width] {
        return Err(Error::invalid("the frame must be the image's"));
    }
    let (mosaic, graph) = Mosaic::of_labels(frame, labels, runner)?;
    let planes = graph.moments_by_label(count)?;
    let mut pieces = mosaic.pieces()?;
    for piece in &mut pieces {
        piece.unit = graph.origins[piece.unit as usize];
    }
    pieces.sort_unstable_by_key(|piece| (piece.unit, piece.tile, piece.mask));
    let quadrics = Quadric::of_units(frame, &pieces, planes.into_iter(), runner)?;
    runner.map(quadrics.iter().zip(0..), |(quadric, unit)| {
        let own = &pieces[pieces.partition_point(|piece| piece.unit < unit)..];
        let own = &own[..own.partition_point(|piece| piece.unit == unit)];
        describe(image, frame, own, quadric, runner)
    })
}

fn describe(
    image: RangeImage,
    frame: &Whitened,
    pieces: &[Piece],
    quadric: &Quadric,
    runner: &Runner,
) -> Result<Region> {
    let patch = Patch::new(frame, quadric);
    let normal = frame.chart.normal(quadric.plane.fit().0);
    let axes = axes_around(normal);
    let scale = frame.noise.footprint * patch.size.sqrt();
    let (mut sum, mut squares, mut gram) = ([0.0; 3], [0.0; 3], [[0.0; 8]; 8]);
    let mut bounds = [usize::MAX, usize::MAX, 0, 0];
    for (index, piece) in pieces.iter().enumerate() {
        if index % 4096 == 4095 {
            runner.check()?;
        }
        let (top, left) = frame.corner(piece.tile as usize);
        let measured = piece.mask & frame.measured(piece.tile as usize);
        for (row, col) in bits::pixels(measured).map(|(j, i)| (top + j, left + i)) {
            bounds = [
                bounds[0].min(row),
                bounds[1].min(col),
                bounds[2].max(row + 1),
                bounds[3].max(col + 1),
            ];
            let offset = minus(image.point(row, col).unwrap_or(patch.center), patch.center);
            let local @ [x, y, z] = axes.map(|axis| dot(axis, offset) / scale);
            for i in 0..3 {
                sum[i] += offset[i];
                squares[i] += local[i] * local[i];
            }
            if patch.is_curved() {
                let terms = [1.0, x, y, x * x, x * y, y * y, z * z, z];
                for (row, a) in gram.iter_mut().zip(terms) {
                    row.iter_mut()
                        .zip(terms)
                        .for_each(|(entry, b)| *entry += a * b);
                }
            }
        }
    }
    let ([mean, gaussian], misfit) = if patch.is_curved() {
        curvature(gram)
    } else {
        ([0.0; 2], squares[2])
    };
    let extent = (6.0 * (squares[0] + squares[1]) / patch.size).sqrt();
    Ok(Region {
        size: patch.size as usize,
        center: [0, 1, 2].map(|i| patch.center[i] + sum[i] / patch.size),
        normal,
        curvature: [mean / scale, gaussian / (scale * scale)],
        kind: SurfaceType::of(
            mean as f32,
            gaussian as f32,
            ((FLAT + WARP * (frame.grain() - 1.0)) / extent) as f32,
        ),
        fit_error: scale * (misfit / patch.size).sqrt(),
        bounds,
    })
}

/// H and K above x = y = 0, and the sum of squared residuals.
fn curvature(gram: [[f64; 8]; 8]) -> ([f64; 2], f64) {
    let fits = Eliminated::new(gram, 1e-12 * gram[0][0]);
    // Noise alone can make z² predict z. So c₆ stays between a paraboloid's and a sphere's.
    let [_, _, _, xx, xy, yy, ..] = fits.solve(6, [0.0; 8]);
    let greater = 0.5 * (xx + yy + (xx - yy).hypot(xy).copysign(xx + yy));
    let free = fits.solve(7, [0.0; 8])[6];
    let zz = free.max(greater.min(0.0)).min(greater.max(0.0));
    let [z, x, y, xx, xy, yy, ..] = fits.solve(6, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, zz, 0.0]);
    let per_z = 1.0 / (1.0 - 2.0 * zz * z).max(0.1);
    let (p, q) = (x * per_z, y * per_z);
    let [r, s, t] =
        [xx + zz * p * p, 0.5 * xy + zz * p * q, yy + zz * q * q].map(|c| 2.0 * c * per_z);
    let g = 1.0 + p * p + q * q;
    let mean = (2.0 * p * q * s - (1.0 + q * q) * r - (1.0 + p * p) * t) / (2.0 * g * g.sqrt());
    (
        [mean, (r * t - s * s) / (g * g)],
        fits.misfits[if zz == free { 7 } else { 6 }],
    )
}
