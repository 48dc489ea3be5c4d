//! How fitted surfaces meet: sampled once wherever two of their pieces touch.

use super::bits;
use super::fuse::Model;
use super::patchwork::Patchwork;
use super::quadric::{Quadric, Surface};
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::{collected, push, reserved};
use crate::parallel::Runner;
use crate::surface::vector::{angle, dot, minus, norm, normalized};

/// The widest gaps between surfaces that meet, and that meet smoothly, in standard deviations.
const CLOSED_GAP: f64 = 5.0;
const SMOOTH_GAP: f64 = 4.0;
/// The widest angles that may be smooth, and that are never concave, in degrees.
const SMOOTH_ANGLE: f64 = 35.0;
const LEVEL_ANGLE: f64 = 15.0;
/// A point counts as behind a plane up to this sine of its elevation.
const BEHIND: f64 = 0.12;

/// A fitted surface with what its borders need to know.
pub struct Patch {
    surface: Surface,
    pub size: f64,
    /// A point in its middle.
    pub center: [f64; 3],
}

impl Patch {
    pub fn new(frame: &Whitened, quadric: &Quadric) -> Self {
        let surface = quadric.fit();
        let ray = quadric.plane.mean_ray(frame.chart.is_perspective());
        Self {
            surface,
            size: quadric.size(),
            center: frame.chart.locate(ray, dot(surface.tangent(ray), ray)),
        }
    }

    /// Whether its curvature is more than a trace.
    pub fn is_curved(&self) -> bool {
        self.surface.saving > 0.05 * self.size
    }
}

/// The border between two patches. The shares are of its length.
#[derive(Debug, Clone, Copy, Default)]
pub struct Border {
    pub ends: [u32; 2],
    /// In pixel sides.
    pub length: f64,
    /// The mean angle between the normals, in degrees.
    pub angle: f64,
    /// The share where the surfaces meet, with no jump between them.
    pub closed: f64,
    /// The share where they meet at a small angle.
    pub smooth: f64,
    /// The share where they meet and each lies behind the other's tangent plane.
    pub convex: f64,
}

impl Patchwork {
    /// The borders between patches, ordered by their ends. `patch_of` maps the units to them.
    pub(super) fn borders(
        &self,
        patch_of: &[u32],
        patches: &[Patch],
        runner: &Runner,
    ) -> Result<Vec<Border>> {
        let (frame, mosaic) = (&self.frame, &self.mosaic);
        let facets = collected(self.units.iter().map(|unit| unit.moments.fit().0))?;
        let patch = |piece: usize| patch_of[mosaic.pieces[piece].unit as usize];
        let mut contacts = reserved(mosaic.pieces.len())?;
        mosaic.for_each_contact(runner, |a, b, length| {
            let ends = [patch(a).min(patch(b)), patch(a).max(patch(b))];
            if ends[0] == ends[1] {
                Ok(())
            } else {
                push(&mut contacts, (ends, [a, b], length))
            }
        })?;
        contacts.sort_unstable();

        let sample = |border: &mut Border, pieces: [usize; 2], length: f64| {
            let [a, b] = pieces.map(|piece| mosaic.pieces[piece]);
            let [(top, left), other] = [a, b].map(|piece| frame.corner(piece.tile as usize));
            let pixels = bits::border_pixels(a.mask, b.mask, (other.0 - top, other.1 - left));
            let rays = pixels.map(|(row, col)| frame.ray(top + row, left + col));
            let [p, q] = rays.map(normalized);
            let ray = normalized([p[0] + q[0], p[1] + q[1], p[2] + q[2]]);
            let sides = pieces.map(|piece| &patches[patch(piece) as usize]);
            let planes = sides.map(|side| side.surface.tangent(ray));
            let keys = planes.map(|plane| dot(plane, ray));
            let normals = planes.map(|plane| frame.chart.normal(plane));
            // In standard deviations, beyond what a crease two pixels off its place leaves.
            let gap_between = |[a, b]: [[f64; 3]; 2]| {
                let (apart, per_sigma) = (minus(a, b), norm(rays[0]).min(norm(rays[1])));
                (dot(apart, ray).abs() - 2.0 * dot(apart, minus(p, q)).abs()) * per_sigma
            };
            // At its rim a quadric may be further from the pixels than their own planes are.
            let flat = [a, b].map(|piece| facets[piece.unit as usize]);
            let gap = gap_between(planes).min(gap_between(flat));
            let angle = angle(normals[0], normals[1]).to_degrees();
            let point = frame.chart.locate(ray, 0.5 * (keys[0] + keys[1]));
            let behind =
                |i: usize| dot(normals[i], normalized(minus(sides[1 - i].center, point))) < BEHIND;
            let level = angle < LEVEL_ANGLE && gap_between(planes) < CLOSED_GAP;
            let part = |holds: bool| if holds { length } else { 0.0 };
            border.length += length;
            border.angle += length * angle;
            border.closed += part(gap < CLOSED_GAP);
            border.smooth += part(gap < SMOOTH_GAP && angle < SMOOTH_ANGLE);
            border.convex += part(gap < CLOSED_GAP && (level || behind(0) && behind(1)));
        };
        let mut borders = Vec::new();
        for contacts in contacts.chunk_by(|a, b| a.0 == b.0) {
            if borders.len() % 1024 == 1023 {
                runner.check()?;
            }
            let mut border = Border {
                ends: contacts[0].0,
                ..Border::default()
            };
            for &(_, pieces, length) in contacts {
                sample(&mut border, pieces, length.into());
            }
            for sum in [
                &mut border.angle,
                &mut border.closed,
                &mut border.smooth,
                &mut border.convex,
            ] {
                *sum /= border.length;
            }
            push(&mut borders, border)?;
        }
        Ok(borders)
    }
}
