//! A plane that is to be coded, at every level.

use fearless_simd::{Level, dispatch};

use super::plane::{FloatPlane, Taps};
use super::syntax::COARSEST_BASE;

/// A plane at every level, and the detail that each level adds to the next coarser one.
pub struct Analysis {
    pub chroma: bool,
    pub levels: Vec<FloatPlane>,
    pub details: Vec<FloatPlane>,
}

impl Analysis {
    pub fn new(simd: Level, chroma: bool, plane: FloatPlane) -> Self {
        let mut analysis = Self {
            chroma,
            levels: vec![plane],
            details: Vec::new(),
        };
        analysis.add_coarser_levels(simd);
        analysis
    }

    fn add_coarser_levels(&mut self, simd: Level) {
        for level in self.details.len()..COARSEST_BASE {
            let (taps, plane) = (Taps::of(self.chroma, level), &self.levels[level]);
            let mut half = plane.halved(simd, taps);
            let mut detail = half.doubled(simd, taps, plane.size());
            dispatch!(simd, _ => detail.merge(plane, |smooth, value| value - smooth));
            // One step towards the half that doubles best.
            half.merge(&detail.halved(simd, taps), |value, missed| value + missed);
            self.levels.push(half);
            self.details.push(detail);
        }
    }

    /// Takes away what the decoder adds to level 1 by itself.
    pub fn subtract_prediction(&mut self, simd: Level, prediction: &FloatPlane) {
        let full = prediction.doubled(simd, Taps::of(self.chroma, 0), self.levels[0].size());
        self.levels.truncate(2);
        self.details.truncate(1);
        for (plane, prediction) in self.levels.iter_mut().zip([&full, prediction]) {
            dispatch!(simd, _ => plane.merge(prediction, |value, predicted| value - predicted));
        }
        self.add_coarser_levels(simd);
    }
}
