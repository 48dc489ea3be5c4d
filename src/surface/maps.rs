//! Maps derived from the features, and Besl and Jain's eight surface types.
//!
//! Whether a curvature or a turn of the normal counts as zero depends on the sensor, the window and
//! the estimator. So the features' own scatter is measured. The noise model gives a floor for it,
//! and says how it changes with distance.

use super::features::radius;
use super::image::{JOB, RangeImage};
use super::noise::{KeyNoise, Noise, quantile};
use super::outputs::FeatureSlices;
use super::reader::Reader;
use crate::error::Result;
use crate::memory::filled;
use crate::parallel::Runner;

/// A principal curvature counts as zero if the other is this many times as large.
const DOMINANCE: f32 = 8.0;
/// A curvature counts as zero within this many standard deviations of its scatter.
const FLAT_DEVIATIONS: f32 = 5.0;
/// It also counts as zero if its radius is more than this many times the image's longer side.
const FLAT_RADIUS: f32 = 50.0;
/// Independent noise σ gives H a standard deviation of about this · σ / (side³ · footprint²). It is
/// √360, from the variance 720 σ² / side⁶ of each second derivative.
const CURVATURE_GAIN: f64 = 19.0;
/// The scatter is measured at about this many pixels.
const SCATTER_PIXELS: usize = 4096;
/// The lower quartile of |x| for a standard normal x.
const HALF_NORMAL_QUARTILE: f64 = 0.319;

/// The shape of a surface, from the signs of H and K.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum SurfaceType {
    None,
    Flat,
    Peak,
    Pit,
    Ridge,
    Valley,
    SaddleRidge,
    SaddleValley,
    Minimal,
}

impl SurfaceType {
    /// A principal curvature counts as zero below `tolerance`, or if the other dominates it.
    #[inline]
    pub fn of(mean: f32, gaussian: f32, tolerance: f32) -> Self {
        let greater = mean.abs() + (mean * mean - gaussian).max(0.0).sqrt();
        let negligible = tolerance.max(greater / DOMINANCE);
        let by_sign = |convex, concave| if mean > 0.0 { convex } else { concave };
        if greater.is_nan() {
            Self::None
        } else if greater <= tolerance {
            Self::Flat
        } else if gaussian.abs() <= negligible * greater {
            by_sign(Self::Ridge, Self::Valley)
        } else if gaussian > 0.0 {
            by_sign(Self::Peak, Self::Pit)
        } else if 2.0 * mean.abs() <= negligible {
            Self::Minimal
        } else {
            by_sign(Self::SaddleRidge, Self::SaddleValley)
        }
    }
}

/// The features of one image, ready for deriving maps.
pub struct Maps<'a> {
    pub(super) image: RangeImage<'a>,
    pub(super) sensor: Noise,
    pub(super) noise: KeyNoise,
    pub(super) radius: usize,
    pub(super) keys: Vec<f32>,
    pub(super) normals: &'a [[f32; 3]],
    pub(super) mean: &'a [f32],
    gaussian: &'a [f32],
    /// The reader's unit of length.
    unit: f32,
}

impl<'a> Maps<'a> {
    /// Takes what [`super::features`] made from the same image, noise and window.
    pub fn new(
        image: RangeImage<'a>,
        noise: &Noise,
        window: usize,
        features: FeatureSlices<'a>,
        runner: &Runner,
    ) -> Result<Self> {
        features.check(&image)?;
        let reader = Reader::new(image, noise.reference, runner.level());
        let mut keys = filled(0.0, image.pixels())?;
        // Rows follow each other in memory, so a job may run across their ends.
        runner.for_each(keys.chunks_mut(JOB).enumerate(), |(job, keys)| {
            reader.keys(0, job * JOB, keys);
            Ok(())
        })?;
        Ok(Self {
            image,
            sensor: *noise,
            noise: KeyNoise::new(noise, &reader),
            radius: radius(window)?,
            keys,
            normals: features.normals,
            mean: features.mean,
            gaussian: features.gaussian,
            unit: reader.chart.unit as f32,
        })
    }

    /// Writes each pixel's [`SurfaceType`].
    pub fn surface_types(&self, types: &mut [u8], runner: &Runner) -> Result<()> {
        let tolerance = self.curvature_tolerance();
        runner.for_each(types.chunks_mut(JOB).enumerate(), |(job, types)| {
            for (at, kind) in (job * JOB..self.keys.len()).zip(types) {
                *kind = SurfaceType::of(self.mean[at], self.gaussian[at], tolerance(self.keys[at]))
                    as u8;
            }
            Ok(())
        })
    }

    /// The curvature that cannot be told from zero at a key.
    pub(super) fn curvature_tolerance(&self) -> impl Fn(f32) -> f32 + Sync {
        let growth = |key| self.noise.growth_at(key);
        // Rounded depths form flat terraces, on which the measured scatter is zero. So the scatter
        // that the noise model predicts is a lower bound.
        let gain = CURVATURE_GAIN / self.side().powi(3) / self.sensor.footprint.powi(2);
        let scatter = self
            .scatter(|at| self.mean[at], growth)
            .max((gain * self.sensor.sigma) as f32);
        let pixels = FLAT_RADIUS * self.image.width.max(self.image.height) as f32;
        move |key| FLAT_DEVIATIONS * scatter * growth(key) + 1.0 / (pixels * self.footprint(key))
    }

    /// The side of the window.
    pub(super) fn side(&self) -> f64 {
        (2 * self.radius + 1) as f64
    }

    /// The distance between neighboring rays at a key, in the image's unit.
    #[inline(always)]
    pub(super) fn footprint(&self, key: f32) -> f32 {
        let stretch = if self.image.is_perspective() {
            key * key
        } else {
            1.0
        };
        self.unit * self.noise.footprint_at(key) / stretch
    }

    /// The standard deviation of a pixel's `value` over its key's `growth`, from second
    /// differences between windows that do not overlap. Those have six times the variance.
    pub(super) fn scatter(&self, value: impl Fn(usize) -> f32, growth: impl Fn(f32) -> f32) -> f32 {
        let (lag, pixels) = (2 * self.radius, self.keys.len());
        let stride = (pixels / SCATTER_PIXELS) | 1;
        let bends = [lag, lag * self.image.width].into_iter().flat_map(|step| {
            let (value, growth) = (&value, &growth);
            (step..pixels.saturating_sub(step))
                .step_by(stride)
                .map(move |at| {
                    let bend = value(at - step) - 2.0 * value(at) + value(at + step);
                    bend.abs() / growth(self.keys[at])
                })
        });
        // The lower quartile, because in clutter most windows see some edge.
        let quartile = quantile(bends.filter(|bend| bend.is_finite()).map(f64::from), 0.25);
        (quartile.unwrap_or(0.0) / (HALF_NORMAL_QUARTILE * 6f64.sqrt())) as f32
    }
}
