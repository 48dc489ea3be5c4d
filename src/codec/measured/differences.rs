//! The differences between a band's numbers and their predictions, in whole steps.
//!
//! The encoder predicts from what the decoder will have, so rounding errors do not add up.

use fearless_simd::{Simd, dispatch};

use super::plane::Plane;
use super::predictor::Predictor;
use super::ruler::Ruler;
use crate::codec::entropy::numbers::{Numbers, half_octaves};
use crate::codec::entropy::range::Coder;
use crate::codec::holes::Holes;
use crate::error::Result;
use crate::memory;
use crate::simd::Level;

/// The levels of activity: two for each doubling.
const LEVELS: usize = 72;
/// Below this level, the sides on which W, N and NE lie of the prediction are context as well.
const CALM_LEVELS: usize = 9;
const SIDES: usize = 27;
/// From this level on, every further doubling makes one more low bit of a difference raw.
const NOISY_LEVEL: usize = 16;

/// How one band is coded.
pub struct Rule<'a> {
    predictor: &'a Predictor,
    earlier: &'a [Plane; 2],
    holes: &'a Holes,
    step: i64,
    largest: i64,
}

impl<'a> Rule<'a> {
    pub fn new(
        ruler: &Ruler,
        predictor: &'a Predictor,
        earlier: &'a [Plane; 2],
        holes: &'a Holes,
    ) -> Self {
        Self {
            predictor,
            earlier,
            holes,
            step: ruler.step(),
            largest: ruler.largest().into(),
        }
    }
}

/// What a stream has learned about differences.
#[derive(Clone)]
pub struct Differences {
    models: Vec<Numbers>,
    /// The size of each difference, placed as in a [`Plane`]. Ahead of the number in hand, they
    /// are still the last band's.
    misses: Vec<u32>,
}

impl Differences {
    pub fn new(like: &Plane) -> Result<Self> {
        Ok(Self {
            models: memory::filled(Numbers::default(), LEVELS + CALM_LEVELS * SIDES)?,
            misses: memory::filled(0, like.values.len())?,
        })
    }

    /// Codes some rows, and leaves in them the numbers that a decoder gets.
    pub fn code(
        &mut self,
        level: Level,
        coder: &mut impl Coder,
        rule: &Rule,
        plane: &mut Plane,
        rows: impl Iterator<Item = usize>,
    ) {
        for y in rows {
            dispatch!(level, simd => coder.in_registers(
                #[inline(always)]
                |coder| self.code_row(simd, coder, rule, plane, y)
            ));
        }
    }

    #[inline(always)]
    fn code_row<S: Simd, C: Coder>(
        &mut self,
        simd: S,
        coder: &mut C,
        rule: &Rule,
        plane: &mut Plane,
        y: usize,
    ) {
        let (start, width, stride) = (plane.begin_row(y), plane.size().0, plane.stride());
        let (step, tolerance) = (rule.step, rule.step / 2);
        // The first row has only W to go by, which is what the median gives.
        let predictor = if y == 0 {
            &Predictor::Median
        } else {
            rule.predictor
        };
        for x in 0..width {
            let (at, above) = (start + x, start + x - stride);
            if rule.holes.contains(y * width + x) {
                plane.fill_hole(rule.holes, y, x);
                self.misses[at] = 0;
                continue;
            }
            let prediction = predictor.predict(plane, rule.earlier, at);
            let prediction = prediction.max(0).min(rule.largest);
            let miss = |i: usize| u64::from(self.misses[i]);
            let activity = 2 * (miss(at - 1) + miss(above) + miss(at))
                + (miss(above - 1) + miss(above + 1))
                + (miss(at - 2) + miss(above - stride) + miss(above + 2));
            let level = half_octaves(activity).min(LEVELS - 1);
            let side = |i: usize| {
                let gap = i64::from(plane.values[i]) - prediction;
                usize::from(gap > tolerance) + usize::from(gap >= -tolerance)
            };
            let context = if level < CALM_LEVELS {
                LEVELS + SIDES * level + 9 * side(at - 1) + 3 * side(above) + side(above + 1)
            } else {
                level
            };
            let mut steps = 0;
            if C::ENCODES {
                let gap = i64::from(plane.values[at]) - prediction;
                steps = gap.signum() * ((gap.abs() + tolerance) / step);
            }
            let folded = ((steps << 1) ^ (steps >> 63)) as u64;
            let raw_bits = (level.saturating_sub(NOISY_LEVEL) as u32 / 2).min(24);
            let mut coded = self.models[context].code_wide(simd, coder, folded >> raw_bits);
            if raw_bits > 0 {
                let low = coder.bits(raw_bits, folded as u32 & ((1 << raw_bits) - 1));
                coded = (coded << raw_bits | u64::from(low)).min((1 << 33) - 1);
            }
            let steps = (coded >> 1) as i64 ^ -((coded & 1) as i64);
            plane.values[at] = (prediction + steps * step).max(0).min(rule.largest) as u32;
            self.misses[at] = steps.unsigned_abs().min(u32::MAX.into()) as u32;
        }
    }
}
