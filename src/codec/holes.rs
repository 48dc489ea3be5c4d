//! Samples that stand for "no value", and others that are stored apart and exactly.
//!
//! Their stream is range-coded. For each band:
//!
//! ```text
//! 2 bits   0: no holes, 1: where the last band has them, 2: where a picture of two colors says
//! then     for each hole its word: the last hole's, or the last other one, or 32 raw bits
//! ```

use fearless_simd::dispatch;

use super::entropy::range::{BitModel, Coder};
use super::image::SampleType;
use super::lossless::Bilevel;
use crate::error::Result;
use crate::memory;
use crate::simd::Level;

/// A code for "no value" lies further from the other samples than this share of their range. A
/// depth camera sees nothing nearer than about a hundredth of its reach.
const APART_SHARE: f64 = 1.0 / 256.0;
/// Among integers it also lies more than this far from them, which the dark pixels of a photo and
/// small counts do not.
const APART_COUNTS: f64 = 16.0;
/// The least of the usual high codes: 9999, 32767, 65535 and the largest float.
const LEAST_HIGH_CODE: f64 = 9999.0;

/// The holes of one band.
#[derive(Clone, Default)]
pub struct Holes {
    /// 1 for a hole and 0 for any other sample. Empty if there are no holes.
    mask: Vec<[u16; 1]>,
}

/// The lowest and the highest value of a band, each if it looks like a code for "no value".
pub fn codes(sample: SampleType, words: &[u32]) -> [Option<f64>; 2] {
    let ends = |skipped: [f64; 2]| {
        let values = words.iter().map(|&word| sample.value(word));
        values
            .filter(|value| value.is_finite() && !skipped.contains(value))
            .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| {
                [
                    if value < low { value } else { low },
                    if value > high { value } else { high },
                ]
            })
    };
    let [lowest, highest] = ends([f64::NAN; 2]);
    if lowest > 0.0 && highest < LEAST_HIGH_CODE {
        return [None; 2];
    }
    let [low, high] = ends([lowest, highest]);
    let least = f64::from(sample != SampleType::F32) * APART_COUNTS;
    let is_apart = |gap: f64| low <= high && gap > least.max(APART_SHARE * (high - low));
    [
        (lowest <= 0.0 && is_apart(low - lowest)).then_some(lowest),
        (highest >= LEAST_HIGH_CODE && is_apart(highest - high)).then_some(highest),
    ]
}

impl Holes {
    /// The samples that are not finite, that are [`codes`], or whose value is one of `named`.
    pub fn find(sample: SampleType, words: &[u32], named: [Option<f64>; 2]) -> Result<Self> {
        let values = [named, codes(sample, words)].concat();
        let values: Vec<f64> = values.into_iter().flatten().collect();
        let mut holes = Self::default();
        holes.add(words, |word| {
            let value = sample.value(word);
            !value.is_finite() || values.contains(&value)
        })?;
        Ok(holes)
    }

    /// Makes holes of the samples whose words are `chosen`.
    pub fn add(&mut self, words: &[u32], chosen: impl Fn(u32) -> bool) -> Result<()> {
        if let Some(first) = words.iter().position(|&word| chosen(word)) {
            memory::resize(&mut self.mask, words.len(), [0])?;
            for ([is_hole], &word) in self.mask.iter_mut().zip(words).skip(first) {
                *is_hole |= u16::from(chosen(word));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn contains(&self, place: usize) -> bool {
        self.mask.get(place) == Some(&[1])
    }

    /// The mask of one row, or nothing if the band has no holes.
    pub fn in_row(&self, y: usize, width: usize) -> &[[u16; 1]] {
        self.mask
            .get(y * width..(y + 1) * width)
            .unwrap_or_default()
    }

    /// Those of a band's `values` that are not at holes.
    pub fn others<T: Copy>(&self, values: &[T]) -> impl Iterator<Item = T> {
        let kept = values.iter().enumerate().filter(|v| !self.contains(v.0));
        kept.map(|(_, &value)| value)
    }

    /// Covers the holes with nearby samples, so that a lossy method spends little on them.
    pub fn cover(&self, words: &mut [u32], width: usize) {
        let first = self.others(words).next().unwrap_or(words[0]);
        for i in (0..self.mask.len()).filter(|&i| self.contains(i)) {
            let left = (i % width > 0).then(|| words[i - 1]);
            let above = i.checked_sub(width).map(|above| words[above]);
            let either = left.or(above).unwrap_or(first);
            words[i] = either.midpoint(above.unwrap_or(either));
        }
    }
}

/// Writes or reads the holes of a tile, band by band.
pub struct HoleStream<C> {
    level: Level,
    pub coder: C,
    size: (usize, usize),
    /// Made when it is first needed, because its models are large.
    masks: Option<Bilevel<1>>,
    last: Holes,
    /// The last hole's word, and the last other one.
    recent: [u32; 2],
    repeats: [BitModel; 2],
}

impl<C: Coder> HoleStream<C> {
    pub fn new(level: Level, coder: C, size: (usize, usize)) -> Self {
        Self {
            level,
            coder,
            size,
            masks: None,
            last: Holes::default(),
            recent: [0; 2],
            repeats: Default::default(),
        }
    }

    /// Codes where the next band's holes are. A decoder ignores `holes`.
    pub fn code_places(&mut self, holes: Holes) -> Result<&Holes> {
        let (width, height) = self.size;
        let kind = match &holes.mask {
            mask if mask.is_empty() => 0,
            mask if *mask == self.last.mask => 1,
            _ => 2,
        };
        match self.coder.bits(2, kind) {
            0 => self.last = Holes::default(),
            1 => {}
            _ => {
                self.last = holes;
                memory::resize(&mut self.last.mask, width * height, [0])?;
                let model = match &mut self.masks {
                    Some(model) => model,
                    none => none.insert(Bilevel::new(width, [[0], [1]])?),
                };
                for row in self.last.mask.chunks_mut(width) {
                    dispatch!(self.level, _ => model.code_row(&mut self.coder, row));
                }
            }
        }
        Ok(&self.last)
    }

    /// Codes the words of those holes. A decoder puts them into the band's `words`.
    pub fn code_words(&mut self, words: &mut [u32]) {
        let ([is_last, is_other], coder) = (&mut self.repeats, &mut self.coder);
        for (word, _) in words
            .iter_mut()
            .zip(&self.last.mask)
            .filter(|w| w.1[0] == 1)
        {
            let [last, other] = self.recent;
            if !coder.likely_bit(is_last, *word == last) {
                let is_old = coder.bit(is_other, *word == other);
                self.recent = [if is_old { other } else { coder.word(*word) }, last];
            }
            *word = self.recent[0];
        }
    }
}
