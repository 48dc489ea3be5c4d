//! Mending the planes that a sensor's ripples and warp have broken into facets.
//!
//! A real sensor's error grows with the patch that is fitted, so the tolerance here is several times
//! that of the competition. It can be, because the two things that a fit alone would confuse with warp
//! are ruled out separately: a crease by its angle, and a low step because its planes do not meet.

use super::agglomerate::{Additive, agglomerate};
use super::fitted::FittedPlane;
use super::graph::Evidence;
use super::sets::Sets;
use super::touches::Touches;
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::collected;
use crate::parallel::Runner;
use crate::surface::ramp;
use crate::surface::vector::{dot, minus};

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// How far the smaller facet's pixels may lie from the common plane, in σ. A sensor that warps gets
/// the second number on top.
const FACET_OFFSET: f64 = 4.0;
const WARPED_OFFSET: f64 = 4.0;
/// How far apart the two planes may be along their border, on average, in σ.
const MEAN_GAP: f64 = 3.0;
/// The angle between the two planes, in degrees. A sensor that warps gets the second number on top.
const TURN: f64 = 12.0;
const WARPED_TURN: f64 = 4.0;
/// The height of the ripples that any sensor may have, such as the stripes of a lidar's beams, in
/// footprints. One slope of a ripple is a narrow facet, tilted by this height over its width.
const RIPPLE: f64 = 5.0;
/// That height is lowered by this many σ, since ripples within the noise never become facets.
const HIDDEN: f64 = 2.0;
/// Smooth noise makes ripples of its own, up to this many σ high. They set in at the first of the two
/// correlations, in pixels, and are at full height from the second.
const SMOOTH_RIPPLE: f64 = 6.0;
const ROUGH: f64 = 4.0;
const SMOOTH: f64 = 25.0;
/// A facet is a ripple only on one that is over this many times larger. Two of like size that differ
/// in direction are parts of a curved surface.
const RIPPLE_RATIO: f64 = 1.5;
/// No ripple is steeper than this, in degrees.
const STEEPEST: f64 = 35.0;

/// The border between two facets, as sums over its pixel sides.
#[derive(Clone, Copy)]
struct Seam {
    length: f64,
    /// The ray over its σ.
    place: [f64; 3],
}

impl Additive for Seam {
    fn add(&mut self, other: &Self) {
        self.length += other.length;
        self.place = [0, 1, 2].map(|i| self.place[i] + other.place[i]);
    }
}

/// The sets of facets that are one plane.
pub fn unwarp(
    frame: &Whitened,
    facets: &[Evidence],
    touches: &Touches,
    runner: &Runner,
) -> Result<Sets> {
    let seams = touches.borders(
        |unit| unit,
        |touch, _| Seam {
            length: touch.length,
            place: touch.place(),
        },
        runner,
    )?;
    let smoothness = ramp(frame.noise.correlation, ROUGH, SMOOTH);
    let sigma = frame.relative_sigma();
    let ripple = (RIPPLE - HIDDEN * sigma).max(0.0) + SMOOTH_RIPPLE * smoothness * sigma;
    let offset = FACET_OFFSET + WARPED_OFFSET * frame.warping();
    let turn = (TURN + WARPED_TURN * frame.warping()).to_radians();
    let merit = |[a, b]: [&FittedPlane; 2], seam: &Seam| {
        let (size, larger) = (a.size().min(b.size()), a.size().max(b.size()));
        // An enclosed strip has a border on both its sides.
        let width = size.sqrt().min(2.0 * size / seam.length);
        let tilt = ripple / width * (1.0 - RIPPLE_RATIO * size / larger).max(0.0);
        let apart = minus(a.coefficients, b.coefficients);
        let gap = dot(apart, seam.place).abs() / seam.length;
        if gap < MEAN_GAP && a.turn_to(b) < (turn + tilt).min(STEEPEST.to_radians()) {
            offset - (a.rise_with(b).max(0.0) / size).sqrt()
        } else {
            0.0
        }
    };
    let mut planes = collected(
        facets
            .iter()
            .map(|unit| FittedPlane::new(frame, unit.moments)),
    )?;
    let mut sets = Sets::new(planes.len())?;
    let unite = |[a, b]: [&FittedPlane; 2]| a.with(b, frame);
    agglomerate(
        &mut sets,
        &mut planes,
        seams.into_iter(),
        merit,
        unite,
        runner,
    )?;
    Ok(sets)
}
