//! Regions that lie in one plane, whether they touch or not.
//!
//! Two regions are coplanar if one plane fits them about as well as two. A sensor with correlated
//! noise also bends a large plane by a few degrees, so that its far pieces fit no single one. The
//! tangent planes of such a gentle bend meet halfway between the pieces; those of a step do not.

use super::fitted::FittedPlane;
use super::mosaic::Mosaic;
use super::plane::POOR_FIT;
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::reserved;
use crate::parallel::Runner;
use crate::surface::vector::{dot, minus, norm};

/// Coplanar regions differ in direction by less than this, in radians.
const PARALLEL: f64 = 0.17;
/// The pieces of a bent plane differ in direction by less than this many of the frame's warps, and
/// the line between them leaves their mean direction by less than this many.
const BENT_TURN: f64 = 2.0;
const CLIMB: f64 = 0.25;
/// A region is compared with this many of the largest planes.
const LARGEST_PLANES: usize = 256;

/// Groups the regions with the labels 1 to `count`, largest first. Returns each one's group,
/// numbered from 0.
pub fn coplanar_groups(
    frame: &Whitened,
    labels: &[i32],
    count: usize,
    runner: &Runner,
) -> Result<Vec<u32>> {
    let regions = Mosaic::of_labels(frame, labels, runner)?
        .1
        .moments_by_label(count)?;
    let (mut planes, mut groups) = (Vec::<(u32, FittedPlane)>::new(), reserved(count)?);
    let mut fresh = 0;
    for moments in regions {
        runner.check()?;
        let region = FittedPlane::new(frame, moments);
        let flat = region.misfit < POOR_FIT * moments.count;
        let nearest = (planes.iter_mut().filter(|_| flat))
            .map(|known| (cost(frame, &known.1, &region), known))
            .filter(|(cost, _)| *cost < 1.0)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, (group, plane))) = nearest {
            *plane = plane.with(&region, frame);
            groups.push(*group);
        } else {
            if flat && planes.len() < LARGEST_PLANES {
                planes.push((fresh, region));
            }
            groups.push(fresh);
            fresh += 1;
        }
    }
    Ok(groups)
}

/// The cost of a plane's taking in a smaller region, as a share of what is allowed.
fn cost(frame: &Whitened, plane: &FittedPlane, region: &FittedPlane) -> f64 {
    let turn = plane.turn_to(region);
    if turn.is_nan() || turn >= PARALLEL {
        return f64::INFINITY;
    }
    let size = region.size();
    let as_one_plane = plane.rise_with(region) / (frame.allowance()(size, 0.0) + size);
    if turn >= BENT_TURN * frame.warp() {
        return as_one_plane;
    }
    let between = minus(region.center(frame), plane.center(frame));
    let gap = 0.5 * (dot(between, plane.normal) + dot(between, region.normal));
    as_one_plane.min(gap.abs() / (CLIMB * frame.warp() * norm(between) + frame.noise.sigma))
}
