//! Two colors: one bit a pixel, modeled on 19 pixels that are already known. A context that is
//! met for the first time starts from what its ten inner pixels (o) have learned.
//!
//! ```text
//!       x x x
//!     x o o o x
//!   x o o o o o x
//! x x o o ?
//! ```

use crate::codec::entropy::range::{BitModel, Coder};
use crate::error::Result;
use crate::memory;

/// Where the surroundings of this many pixels have one color, one bit says if they have it too.
const SPAN: usize = 16;

pub struct Bilevel<const N: usize> {
    colors: [[u16; N]; 2],
    wide: Vec<BitModel>,
    inner: Vec<BitModel>,
    spans: [BitModel; 4],
    /// The last four rows: a span in each word, its first pixel highest, between two words of 0.
    rows: [Vec<u16>; 4],
}

/// Three words as one, with the middle one's first pixel at bit 31.
#[inline(always)]
fn joined(words: &[u16]) -> u64 {
    u64::from(words[0]) << 32 | u64::from(words[1]) << 16 | u64::from(words[2])
}

impl<const N: usize> Bilevel<N> {
    pub fn new(width: usize, colors: [[u16; N]; 2]) -> Result<Self> {
        Ok(Self {
            colors,
            wide: memory::filled(BitModel::default(), 1 << 19)?,
            inner: vec![BitModel::default(); 1 << 10],
            spans: Default::default(),
            rows: [(); 4].map(|()| vec![0; width.div_ceil(SPAN) + 2]),
        })
    }

    #[inline(always)]
    pub fn code_row<C: Coder>(&mut self, coder: &mut C, pixels: &mut [[u16; N]]) {
        let [third, second, first, row] = &mut self.rows;
        std::mem::swap(third, second);
        std::mem::swap(second, first);
        std::mem::swap(first, row);
        let (wide, inner) = (&mut self.wide[..1 << 19], &mut self.inner[..1 << 10]);
        // `left` has the row's pixels so far, with the last one lowest.
        let (colors, mut was_plain, mut left) = (self.colors, false, 0u64);
        let (width, (spans, rest)) = (pixels.len(), pixels.as_chunks_mut::<SPAN>());
        if C::ENCODES {
            for (word, span) in row[1..].iter_mut().zip(&*spans) {
                *word = packed(span, colors[0]);
            }
            row[1 + spans.len()] = packed(rest, colors[0]);
        }
        let above = first
            .windows(3)
            .zip(second.windows(3))
            .zip(third.windows(3));
        for (span, (word, ((first, second), third))) in row[1..].iter_mut().zip(above).enumerate() {
            let (len, color, given) = (SPAN.min(width - SPAN * span), left & 1, *word);
            let (up1, up2, plain) = (joined(first), joined(second), color.wrapping_neg());
            // The bits of the span in a word, and with two more on each side in a joined one.
            let (inside, around) = (u16::MAX << (SPAN - len), (1 << 34) - (1 << (30 - len)));
            was_plain = ((up1 ^ plain) | (up2 ^ plain)) & around == 0 && {
                let model = &mut self.spans[2 * color as usize + usize::from(was_plain)];
                coder.likely_bit(model, given == plain as u16 & inside)
            };
            if was_plain {
                left = plain;
            } else {
                let up3 = joined(third);
                for x in 0..len {
                    let rows = [up3 >> (30 - x), up2 >> (29 - x), up1 >> (28 - x), left];
                    let bit = code_pixel(coder, (wide, inner), rows, given << x >> 15 == 1);
                    left = left << 1 | u64::from(bit);
                }
            }
            *word = (left as u16) << (SPAN - len);
        }
        if !C::ENCODES {
            for (span, &word) in spans.iter_mut().zip(&row[1..]) {
                unpack(word, colors, span);
            }
            unpack(row[1 + spans.len()], colors, rest);
        }
    }
}

/// Codes one pixel. Each of `rows`, from the top, ends in its last pixel that the context has.
#[inline(always)]
fn code_pixel(
    coder: &mut impl Coder,
    (wide, inner): (&mut [BitModel], &mut [BitModel]),
    [up3, up2, up1, left]: [u64; 4],
    bit: bool,
) -> bool {
    let context = (up3 & 7) << 16 | (up2 & 31) << 11 | (up1 & 127) << 4 | left & 15;
    let model = &mut wide[context as usize];
    if model.seen() >= 16 {
        return coder.likely_bit(model, bit);
    }
    let parent = &mut inner[((up2 >> 1 & 7) << 7 | (up1 >> 1 & 31) << 2 | left & 3) as usize];
    if model.seen() == 0 {
        *model = parent.heir();
    }
    let bit = coder.bit(model, bit);
    parent.learn(bit);
    bit
}

/// A word with a 1 for each pixel that is not of the first color.
#[inline(always)]
fn packed<const N: usize>(span: &[[u16; N]], first: [u16; N]) -> u16 {
    let mut word = 0;
    for (x, &pixel) in span.iter().enumerate() {
        word |= if pixel == first { 0 } else { 0x8000 >> x };
    }
    word
}

#[inline(always)]
fn unpack<const N: usize>(word: u16, colors: [[u16; N]; 2], span: &mut [[u16; N]]) {
    for (x, pixel) in span.iter_mut().enumerate() {
        *pixel = if word & 0x8000 >> x == 0 {
            colors[0]
        } else {
            colors[1]
        };
    }
}
