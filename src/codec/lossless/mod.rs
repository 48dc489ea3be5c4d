//! Lossless coding of one or three channels, in one range-coded stream.
//!
//! ```text
//! 2 bits     0: one color, 1: two colors, 2: predicted, 3: predicted, with repeats
//! 0 and 1    the colors, as raw samples; for two colors, then a bit for each pixel
//! 2 and 3    1 bit: are samples replaced by their rank among the values in use?
//!            if so, the number of values and the gap before each
//!            the pixels
//! ```

mod bilevel;
mod predicted;
mod repeats;

use self::predicted::Numbers;
use super::entropy::range::{Coder, Decoder, Encoder};
use crate::error::Result;
use crate::memory;

/// The pixels of a tile, row by row.
pub struct Samples {
    pub values: Vec<u16>,
    pub width: usize,
    /// 1 or 3.
    pub channels: usize,
    pub bits: u32,
}

/// The stream for `samples`, unless it takes more than `budget` bytes.
pub fn encode(mut samples: Samples, budget: usize) -> Result<Option<Vec<u8>>> {
    let mut encoder = Encoder::new();
    samples.code(&mut encoder, budget)?;
    Ok(Some(encoder.finish()).filter(|bytes| bytes.len() <= budget))
}

/// Overwrites the values of `samples`. Every string of bytes means some picture.
pub fn decode(bytes: &[u8], samples: &mut Samples) -> Result<()> {
    samples.code(&mut Decoder::new(bytes), usize::MAX)
}

/// Whether an encoder should give up. If so it writes a last mark, so that the stream does not end
/// in zeros, which would be dropped and could bring it back within the budget.
fn over_budget(coder: &mut impl Coder, budget: usize) -> bool {
    let over = coder.written() > budget;
    if over {
        coder.bits(2, 1);
    }
    over
}

impl Samples {
    fn code<C: Coder>(&mut self, coder: &mut C, budget: usize) -> Result<()> {
        match self.channels {
            1 => self.code_pixels::<C, 1>(coder, budget),
            _ => self.code_pixels::<C, 3>(coder, budget),
        }
    }

    fn code_pixels<C: Coder, const N: usize>(
        &mut self,
        coder: &mut C,
        budget: usize,
    ) -> Result<()> {
        let pixels = self.values.as_chunks_mut::<N>().0;
        let (kind, colors) = if C::ENCODES {
            classify(pixels, self.width)
        } else {
            (0, [[0; N]; 2])
        };
        let kind = coder.bits(2, kind);
        let mut color =
            |i: usize| colors[i].map(|value| coder.bits(self.bits, value.into()) as u16);
        match kind {
            0 => pixels.fill(color(0)),
            1 => {
                let colors = [color(0), color(1)];
                bilevel::code(coder, pixels, self.width, colors, budget);
            }
            _ => {
                let palette = self.code_ranks(coder)?;
                let largest = palette
                    .as_ref()
                    .map_or((1 << self.bits) - 1, |p| p.len() as i32 - 1);
                let pixels = self.values.as_chunks_mut::<N>().0;
                predicted::code(coder, pixels, self.width, largest, kind == 3, budget);
                if let (Some(palette), false) = (palette, C::ENCODES) {
                    self.values
                        .iter_mut()
                        .for_each(|value| *value = palette[usize::from(*value)]);
                }
            }
        }
        Ok(())
    }

    /// Codes the values in use if they are sparse, as a depth sensor's are, and returns them.
    /// An encoder's samples become ranks.
    fn code_ranks<C: Coder>(&mut self, coder: &mut C) -> Result<Option<Vec<u16>>> {
        let (mut ranks, mut used) = (Vec::new(), Vec::new());
        let mut sparse = false;
        if C::ENCODES {
            ranks = memory::filled(0u16, 1 << self.bits)?;
            self.values
                .iter()
                .for_each(|&value| ranks[usize::from(value)] = 1);
            used.extend(
                (0..ranks.len())
                    .filter(|&value| ranks[value] == 1)
                    .map(|value| value as u16),
            );
            let span = usize::from(used[used.len() - 1] - used[0]) + 1;
            sparse = 3 * used.len() < 2 * span && 6 * used.len() < self.values.len();
        }
        if coder.bits(1, sparse.into()) == 0 {
            return Ok(None);
        }
        let count = coder.bits(self.bits, (used.len() as u32).saturating_sub(1)) + 1;
        used.resize(count as usize, 0);
        let (mut gaps, mut next, largest) = (Numbers::default(), 0, (1 << self.bits) - 1);
        for (rank, value) in used.iter_mut().enumerate() {
            next = (next + gaps.code(coder, u32::from(*value).saturating_sub(next))).min(largest);
            (*value, next) = (next as u16, next + 1);
            if C::ENCODES {
                ranks[usize::from(*value)] = rank as u16;
            }
        }
        if C::ENCODES {
            self.values
                .iter_mut()
                .for_each(|value| *value = ranks[usize::from(*value)]);
        }
        Ok(Some(used))
    }
}

/// The kind of stream that suits the pixels, and their first two colors.
fn classify<const N: usize>(pixels: &[[u16; N]], width: usize) -> (u32, [[u16; N]; 2]) {
    let first = pixels[0];
    let Some(&second) = pixels.iter().find(|&&pixel| pixel != first) else {
        return (0, [first; 2]);
    };
    let is_old = |all, pixel: &[u16; N]| all & ((*pixel == first) | (*pixel == second));
    if pixels
        .chunks(256)
        .all(|chunk| chunk.iter().fold(true, is_old))
    {
        return (1, [first, second]);
    }
    let sampled = (width.max(1)..pixels.len()).step_by(7);
    let repeated = |&i: &usize| pixels[i] == pixels[i - 1] && pixels[i] == pixels[i - width];
    let repeats = 3 * sampled.clone().filter(repeated).count() > sampled.len();
    (2 + u32::from(repeats), [first, second])
}
