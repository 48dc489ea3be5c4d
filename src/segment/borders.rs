//! How fitted surfaces meet: sampled once wherever two of their pieces touch.

use super::agglomerate::Additive;
use super::fitted::FittedPlane;
use super::fuse::Model;
use super::quadric::{Quadric, Surface};
use super::touches::Touch;
use super::whitened::Whitened;
use crate::surface::vector::{angle, dot, minus, normalized};

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// The widest gaps between surfaces that meet, and that meet smoothly, in σ.
const CLOSED_GAP: f64 = 5.0;
const SMOOTH_GAP: f64 = 4.0;
/// The widest angles that may be smooth, and that are never concave, in degrees.
const SMOOTH_ANGLE: f64 = 35.0;
const LEVEL_ANGLE: f64 = 15.0;
/// A point counts as behind a plane up to this sine of its elevation.
const BEHIND: f64 = 0.12;
/// Planes count as parallel above this cosine: within 11°.
const PARALLEL_COSINE: f64 = 0.98;
/// Curvature that saves less χ² than this for each pixel is only a trace.
const TRACE: f64 = 0.05;

/// A fitted surface with what its borders need to know.
pub struct Patch {
    surface: Surface,
    plane: FittedPlane,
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
            plane: FittedPlane::new(frame, quadric.plane),
            size: quadric.size(),
            center: frame.chart.locate(ray, dot(surface.tangent(ray), ray)),
        }
    }

    /// Whether its curvature is more than a trace.
    pub fn is_curved(&self) -> bool {
        self.surface.saving > TRACE * self.size
    }
}

/// The border between two patches. All fields are sums over its pixel sides.
#[derive(Debug, Clone, Copy, Default)]
pub struct Border {
    pub length: f64,
    /// The angle between the normals, in degrees.
    angle: f64,
    /// If their best planes are parallel: by how much the first lies in front of the second, in σ or
    /// in what those planes leave, whichever is larger.
    offset: f64,
    /// The length where the surfaces meet, with no jump between them.
    pub closed: f64,
    /// The length where they meet at a small angle.
    pub smooth: f64,
    /// The length where they meet at so small an angle that it is neither convex nor concave.
    pub level: f64,
    /// The length where they meet at a larger one, each behind the other's tangent plane.
    pub convex: f64,
}

impl Border {
    /// The stretch of border at one touch.
    pub fn sample(frame: &Whitened, touch: &Touch, sides: [&Patch; 2]) -> Self {
        let (ray, length) = (touch.ray, touch.length);
        let planes @ [a, b] = sides.map(|side| side.surface.tangent(ray));
        let between = [0, 1, 2].map(|i| 0.5 * (a[i] + b[i]));
        let normals = planes.map(|plane| frame.chart.normal(plane));
        // At its rim a quadric may be further from the pixels than their own planes are.
        let gap = touch.gap(planes).min(touch.facet_gap);
        let angle = angle(normals[0], normals[1]).to_degrees();
        let point = frame.chart.locate(ray, dot(between, ray));
        let behind =
            |i: usize| dot(normals[i], normalized(minus(sides[1 - i].center, point))) < BEHIND;
        let level = angle < LEVEL_ANGLE && touch.gap(planes) < CLOSED_GAP;
        let [first, second] = sides.map(|side| &side.plane);
        // The cap of a ball and the ring around it have parallel planes too, but are steep where they meet.
        let parallel = dot(first.normal, second.normal) > PARALLEL_COSINE
            && dot(first.normal, normals[0]).max(dot(second.normal, normals[1])) > PARALLEL_COSINE;
        let unevenness = first
            .mean_misfit()
            .max(second.mean_misfit())
            .max(1.0)
            .sqrt();
        let offset = dot(
            minus(first.coefficients, second.coefficients),
            touch.place(),
        ) / unevenness;
        let part = |holds: bool| if holds { length } else { 0.0 };
        Self {
            length,
            angle: length * angle,
            offset: if parallel { offset } else { 0.0 },
            closed: part(gap < CLOSED_GAP),
            smooth: part(gap < SMOOTH_GAP && angle < SMOOTH_ANGLE),
            level: part(level),
            convex: part(gap < CLOSED_GAP && !level && behind(0) && behind(1)),
        }
    }

    /// The mean angle between the normals, in degrees.
    pub fn angle(&self) -> f64 {
        self.angle / self.length
    }

    /// The mean offset between parallel planes. It shows a step even if the sensor has smeared it.
    pub fn offset(&self) -> f64 {
        self.offset.abs() / self.length
    }
}

impl Additive for Border {
    fn add(&mut self, other: &Self) {
        self.length += other.length;
        self.angle += other.angle;
        self.offset += other.offset;
        self.closed += other.closed;
        self.smooth += other.smooth;
        self.level += other.level;
        self.convex += other.convex;
    }

    fn reversed(self) -> Self {
        let offset = -self.offset;
        Self { offset, ..self }
    }
}
