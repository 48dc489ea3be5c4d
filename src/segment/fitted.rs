//! A plane in space, fitted to some pixels.

use super::fuse::Model;
use super::plane::Moments;
use super::whitened::Whitened;
use crate::surface::vector::{angle, dot};

/// The best plane of one region or of several.
#[derive(Debug, Clone, Copy)]
pub struct FittedPlane {
    pub moments: Moments,
    pub coefficients: [f64; 3],
    /// χ².
    pub misfit: f64,
    pub normal: [f64; 3],
}

impl FittedPlane {
    pub fn new(frame: &Whitened, moments: Moments) -> Self {
        let (coefficients, misfit) = moments.fit();
        Self {
            moments,
            coefficients,
            misfit,
            normal: frame.chart.normal(coefficients),
        }
    }

    /// In pixels.
    pub fn size(&self) -> f64 {
        self.moments.count
    }

    /// The mean r².
    pub fn mean_misfit(&self) -> f64 {
        self.misfit / self.size()
    }

    /// A point in its middle.
    pub fn center(&self, frame: &Whitened) -> [f64; 3] {
        let ray = self.moments.mean_ray(frame.chart.is_perspective());
        frame.chart.locate(ray, dot(self.coefficients, ray))
    }

    /// The angle to another plane, in radians.
    pub fn turn_to(&self, other: &Self) -> f64 {
        angle(self.normal, other.normal)
    }

    /// By how much χ² rises if one plane has to fit both.
    pub fn rise_with(&self, other: &Self) -> f64 {
        self.union(other).misfit() - self.misfit - other.misfit
    }

    /// The plane of both.
    pub fn with(&self, other: &Self, frame: &Whitened) -> Self {
        Self::new(frame, self.union(other))
    }

    fn union(&self, other: &Self) -> Moments {
        let mut union = self.moments;
        union += &other.moments;
        union
    }
}
