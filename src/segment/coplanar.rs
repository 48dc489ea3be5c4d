//! Regions that lie in one plane, whether they touch or not.
//!
//! Two regions are coplanar if one plane fits them about as well as two. A sensor with correlated
//! noise also bends a large plane by a few degrees, so that its far pieces fit no single one. The
//! tangent planes of such a gentle bend meet halfway between the pieces; those of a step do not.

use super::fuse::Model;
use super::mosaic::Batch;
use super::plane::{Moments, POOR_FIT};
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::reserved;
use crate::parallel::Runner;
use crate::surface::vector::{angle, dot, minus, norm};
use crate::surface::{Noise, RangeImage};

/// Coplanar regions differ in direction by less than this, in radians.
const PARALLEL: f64 = 0.17;
/// The pieces of a bent plane differ in direction by less than this many of the frame's warps, and
/// the line between them leaves their mean direction by less than this many.
const TURN: f64 = 2.0;
const CLIMB: f64 = 0.25;
/// A region is compared with this many of the largest planes.
const LARGEST_PLANES: usize = 256;

/// Groups the regions with the labels 1 to `count`, largest first. Returns each one's group,
/// numbered from 0.
pub fn coplanar_groups(
    image: RangeImage,
    noise: &Noise,
    labels: &[i32],
    count: usize,
    runner: &Runner,
) -> Result<Vec<u32>> {
    let frame = Whitened::new(image, noise, runner)?;
    let regions = Batch::moments_by_label(&Batch::of_labels(&frame, labels, runner)?, count)?;
    let (mut planes, mut groups) = (Vec::<(u32, Plane)>::new(), reserved(count)?);
    let mut fresh = 0;
    for moments in regions {
        runner.check()?;
        let region = Plane::new(&frame, moments);
        let flat = region.misfit < POOR_FIT * moments.count;
        let nearest = (planes.iter_mut().filter(|_| flat))
            .map(|known| (known.1.cost_of(&region, &frame), known))
            .filter(|(cost, _)| *cost < 1.0)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, (group, plane))) = nearest {
            *plane = Plane::new(&frame, plane.union(&region));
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

/// The plane of one region or of several.
struct Plane {
    moments: Moments,
    misfit: f64,
    normal: [f64; 3],
    center: [f64; 3],
}

impl Plane {
    fn new(frame: &Whitened, moments: Moments) -> Self {
        let (coefficients, misfit) = moments.fit();
        let ray = moments.mean_ray(frame.chart.is_perspective());
        Self {
            moments,
            misfit,
            normal: frame.chart.normal(coefficients),
            center: frame.chart.locate(ray, dot(coefficients, ray)),
        }
    }

    fn union(&self, other: &Self) -> Moments {
        let mut union = self.moments;
        union += &other.moments;
        union
    }

    /// The cost of taking in a smaller region, as a share of what is allowed.
    fn cost_of(&self, region: &Self, frame: &Whitened) -> f64 {
        let turn = angle(self.normal, region.normal);
        if turn.is_nan() || turn >= PARALLEL {
            return f64::INFINITY;
        }
        let size = region.moments.count;
        let rise = self.union(region).misfit() - self.misfit - region.misfit;
        let as_one_plane = rise / (frame.allowance()(size, 0.0) + size);
        if turn >= TURN * frame.warp() {
            return as_one_plane;
        }
        let between = minus(region.center, self.center);
        let gap = 0.5 * (dot(between, self.normal) + dot(between, region.normal));
        as_one_plane.min(gap.abs() / (CLIMB * frame.warp() * norm(between) + frame.noise.sigma))
    }
}
