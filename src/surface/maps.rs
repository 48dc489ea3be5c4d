//! Maps derived from the features, and Besl and Jain's eight surface types.
//!
//! Whether a curvature or a turn of the normal counts as zero depends on the sensor, the window and
//! the estimator. So the features' own scatter is measured. The noise model gives a floor for it,
//! and says how it changes with distance.

use super::features::{FeatureSlices, radius};
use super::image::RangeImage;
use super::noise::{KeyNoise, Noise, quantile};
use super::reader::Reader;
use crate::error::Result;
use crate::memory::filled;
use crate::parallel::Runner;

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
    /// A principal curvature counts as zero below `tolerance`, or below an eighth of the other.
    #[inline]
    pub fn of(mean: f32, gaussian: f32, tolerance: f32) -> Self {
        let greater = mean.abs() + (mean * mean - gaussian).max(0.0).sqrt();
        let negligible = tolerance.max(greater / 8.0);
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

/// The pixels in one job.
pub(super) const JOB: usize = 1 << 15;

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

    /// The curvature that cannot be told from zero at a key: within the noise, or with a radius
    /// of more than fifty images.
    pub(super) fn curvature_tolerance(&self) -> impl Fn(f32) -> f32 + Sync {
        let growth = |key| self.noise.growth_at(key);
        // The operators' own gain is a floor, for terraces leave most windows without scatter.
        let gain = 19.0 / self.side().powi(3) / self.sensor.footprint.powi(2);
        let scatter = self
            .scatter(|at| self.mean[at], growth)
            .max((gain * self.sensor.sigma) as f32);
        let pixels = 50.0 * self.image.width.max(self.image.height) as f32;
        move |key| 5.0 * scatter * growth(key) + 1.0 / (pixels * self.footprint(key))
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

    /// The standard deviation of a pixel's `value` over its key's `growth`, from second differences between windows that do
    /// not overlap.
    pub(super) fn scatter(&self, value: impl Fn(usize) -> f32, growth: impl Fn(f32) -> f32) -> f32 {
        let (lag, pixels) = (2 * self.radius, self.keys.len());
        let stride = (pixels / 4096) | 1;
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
        (quartile.unwrap_or(0.0) / (0.319 * 6f64.sqrt())) as f32
    }
}
