//! How the samples of a band become whole numbers from 0, and back.
//!
//! ```text
//! number   0 to `largest`, as it is coded
//! mark     `low` + the number, or + the entry of `list` that the number names
//! sample   the mark times `unit`. Without a unit the mark itself, or for floats its bits.
//! ```

use fearless_simd::dispatch;
use rustc_hash::FxHashMap;

use crate::codec::bytes::damaged;
use crate::codec::entropy::numbers::Numbers;
use crate::codec::entropy::range::Coder;
use crate::codec::holes::Holes;
use crate::codec::image::SampleType;
use crate::error::Result;
use crate::memory;
use crate::simd::Level;

/// A bound that is no whole number is cut into this many units. One goes on rounding a sample to
/// its mark, so the steps between numbers are within 1% of the widest that the bound allows.
const UNITS_A_BOUND: u16 = 64;
/// A float that is this many times the bound has hardly any bits to lose.
const LARGEST_IN_BOUNDS: f64 = (1 << 22) as f64;
/// Larger bounds count as this one, so that no mark overflows a float.
const LARGEST_BOUND: f64 = 1e30;
/// A list of the values in use is tried if each is used this often, on average.
const USES_A_VALUE: usize = 2;

/// How far samples may move.
#[derive(Clone, Copy)]
pub struct Precision {
    pub bound: f64,
    /// Whether an integer may be a half further off. Then the size follows the bound smoothly,
    /// which a search for a size or a PSNR needs.
    pub loose: bool,
    /// A value that only holes may have.
    pub hole: Option<f64>,
}

#[derive(Clone, Default)]
pub struct Ruler {
    /// 0 for none.
    unit: f32,
    low: i32,
    largest: u32,
    /// How far a number may move.
    tolerance: u16,
    /// Empty for none.
    list: Vec<u32>,
}

/// Turns the bits of a float into an integer that rises with its value, and back.
fn in_order(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

impl Ruler {
    /// The ruler for a band, and each sample's number. What it cannot hold is added to `holes`.
    pub fn fit(
        sample: SampleType,
        words: &[u32],
        holes: &mut Holes,
        precision: Precision,
    ) -> Result<(Self, Vec<u32>)> {
        let (mut ruler, bound) = (Self::default(), precision.bound.min(LARGEST_BOUND));
        if sample == SampleType::F32 {
            ruler.unit = float_unit(words, holes, bound)?;
        } else if precision.loose {
            ruler.unit = (bound / f64::from(UNITS_A_BOUND)) as f32;
        } else {
            ruler.tolerance = bound as u16;
        }
        if ruler.unit > 0.0 {
            ruler.tolerance = UNITS_A_BOUND - 1;
        } else if sample == SampleType::F32 {
            ruler.unit = exact_unit(words, holes);
        }
        let marks = memory::collected(words.iter().map(|&word| ruler.mark(sample, word)))?;
        let (low, high) = holes
            .others(&marks)
            .fold((i32::MAX, i32::MIN), |(low, high), mark| {
                (low.min(mark), high.max(mark))
            });
        (ruler.low, ruler.largest) = (low, high.max(low).abs_diff(low));
        // A decoder keeps to the ruler, so only a hole's value that lies on it can be hit.
        let [low, high] = [low, high].map(|mark| sample.value(ruler.word(sample, mark)));
        // The decoder moves an integer off that value by one, which only a strict bound forbids.
        let is_hit = |hole: &f64| bound > 0.0 && !precision.loose && (low..=high).contains(hole);
        if let Some(hole) = precision.hole.filter(is_hit) {
            holes.add(words, |word| (sample.value(word) - hole).abs() <= bound)?;
        }
        let number = |mark: i32| mark.wrapping_sub(ruler.low) as u32;
        let numbers = marks.into_iter().map(number).collect();
        Ok((ruler, numbers))
    }

    /// A ruler that lists few values, which stand for all, and the numbers on it. It suits sensors
    /// that measure in coarse or uneven steps.
    pub fn ranked(&self, numbers: &[u32], holes: &Holes) -> Result<Option<(Self, Vec<u32>)>> {
        let mut ranks = FxHashMap::default();
        for number in holes.others(numbers) {
            ranks.insert(number, 0);
            if ranks.len() > numbers.len() / USES_A_VALUE {
                return Ok(None);
            }
        }
        let mut used: Vec<u32> = ranks.keys().copied().collect();
        used.sort_unstable();
        let (mut list, mut rest) = (Vec::new(), &used[..]);
        while let Some(&first) = rest.first() {
            let group;
            (group, rest) = rest
                .split_at(rest.partition_point(|&number| i64::from(number - first) < self.step()));
            ranks.extend(group.iter().map(|&number| (number, list.len() as u32)));
            list.push(first.midpoint(group[group.len() - 1]));
        }
        let rank = |number| ranks.get(number).copied().unwrap_or(0);
        let ruler = Self {
            largest: list.len().saturating_sub(1) as u32,
            tolerance: 0,
            list,
            ..*self
        };
        Ok(Some((ruler, memory::collected(numbers.iter().map(rank))?)))
    }

    /// The distance between the numbers that a difference can reach.
    pub fn step(&self) -> i64 {
        2 * i64::from(self.tolerance) + 1
    }

    pub fn largest(&self) -> u32 {
        self.largest
    }

    fn mark(&self, sample: SampleType, word: u32) -> i32 {
        if self.unit != 0.0 {
            // Rounding away from 0 keeps that value for the samples that have it.
            let units = sample.value(word) / f64::from(self.unit);
            let mark = units as i32;
            mark.saturating_add(i32::from(units > mark.into()) - i32::from(units < mark.into()))
        } else if sample == SampleType::F32 {
            in_order(word as i32)
        } else {
            word as i32
        }
    }

    #[inline(always)]
    fn word(&self, sample: SampleType, mark: i32) -> u32 {
        if self.unit != 0.0 {
            sample.word(f64::from(mark) * f64::from(self.unit))
        } else if sample == SampleType::F32 {
            in_order(mark) as u32
        } else {
            mark.clamp(0, sample.largest_word().into()) as u32
        }
    }

    /// Turns numbers into the words of their samples.
    pub fn read_off(&self, sample: SampleType, numbers: &mut [u32]) {
        for number in numbers {
            let offset = self.list.get(*number as usize).unwrap_or(number);
            *number = self.word(sample, self.low.wrapping_add_unsigned(*offset));
        }
    }

    /// Writes or reads the ruler. A list of more than `longest` values is refused.
    pub fn code(&mut self, level: Level, coder: &mut impl Coder, longest: usize) -> Result<()> {
        if coder.bits(1, (self.unit != 0.0).into()) == 1 {
            self.unit = f32::from_bits(coder.word(self.unit.to_bits()));
        }
        self.low = coder.word(self.low as u32) as i32;
        self.largest = coder.word(self.largest);
        self.tolerance = coder.bits(16, self.tolerance.into()) as u16;
        let has_list = coder.bits(1, (!self.list.is_empty()).into()) == 1;
        if !self.unit.is_finite() || has_list && self.largest as usize >= longest {
            return Err(damaged("the scale of a band is out of range"));
        }
        if has_list {
            memory::resize(&mut self.list, self.largest as usize + 1, 0)?;
            let (mut gaps, mut next) = (Numbers::default(), 0u32);
            dispatch!(level, simd => for value in &mut self.list {
                let gap = gaps.code_wide(simd, coder, value.wrapping_sub(next).into());
                *value = next.wrapping_add(gap as u32);
                next = value.wrapping_add(1);
            });
        }
        Ok(())
    }
}

/// The power of two of which all floats are small multiples, as when they were once integers, or
/// else 0. Their low bits then cost nothing.
fn exact_unit(words: &[u32], holes: &Holes) -> f32 {
    let (mut unit, mut largest) = (f32::MAX, 0f32);
    for word in holes.others(words).filter(|&word| word != 0) {
        let size = f32::from_bits(word).abs();
        let is_power_of_two = size.to_bits().trailing_zeros() >= f32::MANTISSA_DIGITS - 1;
        let without_lowest_bit = match is_power_of_two {
            true => 0.0,
            false => f32::from_bits(size.to_bits() & (size.to_bits() - 1)),
        };
        // Minus zero gives the unit 0, as it should: no mark would keep its sign.
        (unit, largest) = (unit.min(size - without_lowest_bit), largest.max(size));
    }
    let fits = unit.is_normal() && largest / unit < (1 << f32::MANTISSA_DIGITS) as f32;
    if fits { unit } else { 0.0 }
}

/// The unit for floats, or 0 if they are better kept exact. Stray huge ones are added to `holes`.
fn float_unit(words: &[u32], holes: &mut Holes, bound: f64) -> Result<f32> {
    let size = |word: u32| f64::from(f32::from_bits(word).abs());
    let is_huge = |word: u32| size(word) > LARGEST_IN_BOUNDS * bound;
    let (mut huge, mut others, mut largest) = (0, 0, 0f64);
    for word in holes.others(words) {
        if is_huge(word) {
            huge += 1;
        } else {
            (others, largest) = (others + 1, largest.max(size(word)));
        }
    }
    // A decoder rounds each result to a float, which uses up part of the bound.
    let spare = bound - (largest + bound) * f64::from(f32::EPSILON);
    let unit = (spare / f64::from(UNITS_A_BOUND)) as f32;
    // A hole takes its 32 bits in full, where an exact float is at least predicted.
    if !unit.is_normal() || huge > others {
        return Ok(0.0);
    }
    holes.add(words, is_huge)?;
    Ok(unit)
}
