//! What counts as error in one plane, and the levels that suit it.

use fearless_simd::{Level, dispatch};

use super::analysis::Analysis;
use super::plane::{FloatPlane, Taps};
use super::syntax::{COARSEST_BASE, FINEST_BASE, PlaneHeader, WHOLE_SHARE};

/// At high rates, an even quantizer trades error for bits at the price of the squared scale if its
/// step is this many scales: √(6 / ln 2).
pub const BEST_STEP: f32 = 2.9;
/// A level is coded sample by sample if its detail is estimated to take more bits a sample than this.
const DENSE_BITS: f32 = 0.6;
/// Level 0 of chroma is searched if its squared detail exceeds `FAINT_DETAIL` squared scales by
/// `LEAST_EXCESS` on average. Below that, photos have next to no winners there.
const FAINT_DETAIL: f32 = 2.0;
const LEAST_EXCESS: f32 = 0.01;

pub struct Measure {
    /// The square root of the squared error, in gray levels, that one bit is worth.
    pub scale: f32,
    /// For each level, the share of the scale that holds there. Errors count more where it is less.
    pub shares: [f32; COARSEST_BASE + 1],
    /// For each level, the importance of each cell's error. Empty if all count alike.
    pub importances: Vec<FloatPlane>,
    /// The step of the base image, in scales.
    pub base_step: f32,
    /// The growth of that step in busy places. If there is any, it stands in for their importances.
    pub step_growth: i32,
    /// At 0, a coarser level mends what lowers squared error most. At 1, it mends the mean error of
    /// the pixels that each sample stands for, which is what is seen from a distance.
    pub boxiness: f32,
    /// For each level, the light that one more gray level adds to each sample. The coarser levels
    /// then keep the mean light of a texture that is lost. Empty to keep the mean of its samples.
    pub light: Vec<FloatPlane>,
}

impl Measure {
    pub fn squared_error(scale: f32) -> Self {
        Self {
            scale,
            shares: [1.0; _],
            importances: Vec::new(),
            base_step: BEST_STEP,
            step_growth: 0,
            boxiness: 0.0,
            light: Vec::new(),
        }
    }

    pub fn scale_of(&self, level: usize) -> f32 {
        self.scale * self.shares[level]
    }

    /// The filter that carries the error of a level to the next coarser one.
    pub fn halving(&self, chroma: bool, level: usize) -> Taps {
        Taps::of(chroma, level).towards(Taps::BOX, self.boxiness)
    }

    pub fn header(&self, base_level: usize) -> PlaneHeader {
        let base_step =
            self.base_step * 16.0 * self.scale_of(base_level) / (1 << base_level) as f32;
        let share = |level: usize| (WHOLE_SHARE as f32 * self.shares[level]).round() as u32;
        PlaneHeader {
            base_level,
            scale: ((64.0 * self.scale).round() as u32).clamp(1, 65535),
            base_step: (base_step.round() as i32).clamp(1, 4095),
            step_growth: self.step_growth,
            shares: std::array::from_fn(share),
        }
    }

    /// The finest level whose detail is so dense that coding every sample beats winners.
    pub fn densest_level(&self, analysis: &Analysis) -> usize {
        let dense = |&level: &usize| {
            let detail = &analysis.details[level];
            let mean = |plane: &FloatPlane| plane.sum(|w| w) / (plane.width * plane.height) as f32;
            let importance = self.importances.get(level).map_or(1.0, mean);
            let factor = importance * ((1 << level) as f32 / self.scale_of(level)).powi(2) / 4.0;
            let bits = detail.sum(|value| (1.0 + factor * value * value).log2()) / 2.0;
            bits > DENSE_BITS * (detail.width * detail.height) as f32
        };
        (FINEST_BASE..COARSEST_BASE)
            .find(dense)
            .unwrap_or(COARSEST_BASE)
    }

    /// Whether level 0 has detail that is strong enough for winners.
    pub fn has_fine_detail(&self, simd: Level, analysis: &Analysis) -> bool {
        let (detail, factor) = (&analysis.details[0], self.scale_of(0).powi(-2));
        let excess = |value: f32| (factor * value * value - FAINT_DETAIL).max(0.0);
        dispatch!(simd, _ => detail.sum(excess))
            > LEAST_EXCESS * (detail.width * detail.height) as f32
    }
}
