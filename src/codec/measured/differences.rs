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
    /// For each level, the model that was used last. One that is new starts from it.
    latest: [usize; LEVELS],
    /// For the row in hand, what is known of each prediction before the row is.
    sums: Vec<i64>,
    /// And of each activity.
    busy: Vec<u64>,
}

impl Differences {
    pub fn new(like: &Plane) -> Result<Self> {
        Ok(Self {
            models: memory::filled(Numbers::default(), LEVELS + CALM_LEVELS * SIDES)?,
            misses: memory::filled(0, like.values.len())?,
            latest: std::array::from_fn(|level| level),
            sums: memory::filled(0, like.size().0)?,
            busy: memory::filled(0, like.size().0)?,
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
        let predictor = if y < Predictor::ROWS_NEEDED {
            &Predictor::Median
        } else {
            rule.predictor
        };
        let (sums, busy) = (&mut self.sums[..width], &mut self.busy[..width]);
        predictor.prepare(plane, rule.earlier, start, sums);
        let (earlier_values, row) = plane.values.split_at_mut(start);
        let (earlier_misses, misses) = self.misses.split_at_mut(start);
        let (row, misses) = (&mut row[..width], &mut misses[..width]);
        // Both of these start at NW.
        let above = &earlier_values[start - stride - 1..][..width + 3];
        let missed = &earlier_misses[start - stride - 1..][..width + 3];
        let missed_higher = &earlier_misses[start - 2 * stride..][..width];
        // Slopes count in about two steps, by a shift because a division would be slow.
        let slope_shift = step.ilog2() + 1;
        for x in 0..width {
            let [nw, n, ne, nee] = [0, 1, 2, 3].map(|i| u64::from(missed[x + i]));
            let slopes = [0, 2].map(|i| u64::from(above[x + 1].abs_diff(above[x + i])));
            busy[x] = 2 * (n + u64::from(misses[x]))
                + (nw + ne + nee + u64::from(missed_higher[x]))
                + ((slopes[0] + slopes[1]) >> slope_shift);
        }
        let holes = rule.holes.in_row(y, width);
        let (mut ww, mut w) = (i64::from(above[1]), i64::from(above[1]));
        let (mut missed_ww, mut missed_w) = (0, 0);
        for x in 0..width {
            let [nw, n, ne] = [0, 1, 2].map(|i| i64::from(above[x + i]));
            let (number, miss) = if holes.get(x) == Some(&[1]) {
                let from_above = Plane::is_filled_from_above(rule.holes, (y, x), width);
                (if from_above { n } else { w }, 0)
            } else {
                let prediction = predictor.predict(sums[x], [ww, w, n, nw]);
                let prediction = prediction.max(0).min(rule.largest);
                let activity = busy[x] + 2 * missed_w + missed_ww + (w.abs_diff(nw) >> slope_shift);
                let level = half_octaves(activity).min(LEVELS - 1);
                let side = |number: i64| {
                    let gap = number - prediction;
                    usize::from(gap > tolerance) + usize::from(gap >= -tolerance)
                };
                let calm = LEVELS + SIDES * level + 9 * side(w) + 3 * side(n) + side(ne);
                let context = std::hint::select_unpredictable(level < CALM_LEVELS, calm, level);
                if self.models[context].is_new() {
                    self.models[context] = self.models[self.latest[level]].heir();
                }
                self.latest[level] = context;
                let mut steps = 0;
                if C::ENCODES {
                    let gap = i64::from(row[x]) - prediction;
                    steps = gap.signum() * ((gap.abs() + tolerance) / step);
                }
                steps = code_steps(simd, coder, &mut self.models[context], level, steps);
                let number = (prediction + steps * step).max(0).min(rule.largest);
                (number, steps.unsigned_abs().min(u32::MAX.into()))
            };
            (row[x], misses[x]) = (number as u32, miss as u32);
            (ww, w, missed_ww, missed_w) = (w, number, missed_w, miss);
        }
    }
}

/// Codes a difference of less than 2³² steps, at a level of activity.
#[inline(always)]
fn code_steps<S: Simd>(
    simd: S,
    coder: &mut impl Coder,
    model: &mut Numbers,
    level: usize,
    steps: i64,
) -> i64 {
    let folded = ((steps << 1) ^ (steps >> 63)) as u64;
    let raw_bits = (level.saturating_sub(NOISY_LEVEL) as u32 / 2).min(24);
    let mut coded = model.code_wide(simd, coder, folded >> raw_bits);
    if raw_bits > 0 {
        let low = coder.bits(raw_bits, folded as u32 & ((1 << raw_bits) - 1));
        coded = (coded << raw_bits | u64::from(low)).min((1 << 33) - 1);
    }
    (coded >> 1) as i64 ^ -((coded & 1) as i64)
}
