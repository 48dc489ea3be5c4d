//! Drawings and screenshots repeat themselves exactly, so whole pixels are guessed first.
//!
//! The guesses, each tried unless an earlier one was the same: the pixel that last followed the
//! same eight neighbors, the one that last followed the same W and N, then W, then N.

use std::ops::Range;

use crate::codec::entropy::range::{BitModel, Coder};
use crate::error::Result;
use crate::memory;

/// Where the row above has W's color for this many pixels, one bit says if this row has it too.
pub const SPAN: usize = 16;
const FAR_BITS: u32 = 16;
const NEAR_BITS: u32 = 12;

#[derive(Clone, Copy)]
struct Memory<const N: usize> {
    pixel: [i32; N],
    /// More bits of the hash.
    check: u16,
    /// How often in a row it was the pixel, up to 3.
    trust: u8,
}

pub struct Repeats<const N: usize> {
    /// The memories for eight neighbors, then those for two.
    memories: Vec<Memory<N>>,
    /// The place and check of both memories for the pixel in hand.
    keys: [(usize, u16); 2],
    guesses: Vec<[BitModel; 4]>,
    spans: [BitModel; 2],
    was_plain: bool,
}

#[inline(always)]
fn hashed<const N: usize>(hash: u64, pixels: &[[i32; N]]) -> u64 {
    let packed = |pixel: &[i32; N]| {
        pixel
            .iter()
            .fold(0u64, |all, &v| (all << 20).wrapping_add(v as u64))
    };
    let mix = |hash: u64, pixel| {
        hash.rotate_left(23)
            .wrapping_add(packed(pixel))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    pixels.iter().fold(hash, mix)
}

impl<const N: usize> Repeats<N> {
    pub fn new() -> Result<Self> {
        let nothing = Memory {
            pixel: [0; N],
            check: 0,
            trust: 0,
        };
        Ok(Self {
            memories: memory::filled(nothing, (1 << FAR_BITS) + (1 << NEAR_BITS))?,
            keys: [(0, 0); 2],
            guesses: vec![Default::default(); 1 << 11],
            spans: Default::default(),
            was_plain: false,
        })
    }

    /// Whether the whole span has the color of the pixel before it.
    #[inline(always)]
    pub fn code_span<C: Coder>(
        &mut self,
        coder: &mut C,
        above: &[[i32; N]],
        row: &mut [[i32; N]],
        span: Range<usize>,
    ) -> bool {
        let color = row[span.start - 1];
        let is_plain = |pixels: &[[i32; N]]| pixels.iter().all(|&pixel| pixel == color);
        self.was_plain = is_plain(&above[span.start..=span.end]) && {
            let model = &mut self.spans[usize::from(self.was_plain)];
            coder.likely_bit(model, C::ENCODES && is_plain(&row[span.clone()]))
        };
        if self.was_plain {
            row[span].fill(color);
        }
        self.was_plain
    }

    /// Whether a guess was right. If not, [`Self::remember`] must be told the pixel.
    #[inline(always)]
    pub fn code_pixel<C: Coder>(
        &mut self,
        coder: &mut C,
        [higher, above]: [&[[i32; N]]; 2],
        row: &mut [[i32; N]],
        x: usize,
    ) -> bool {
        let (w, n, nw, ne) = (row[x - 1], above[x], above[x - 1], above[x + 1]);
        let near = hashed(1, &[n, w]);
        let far = hashed(
            near,
            &[nw, ne, row[x - 2], higher[x], above[x + 2], higher[x + 1]],
        );
        let key = |hash: u64, bits: u32, first: usize| {
            (first + (hash >> (64 - bits)) as usize, (hash >> 32) as u16)
        };
        self.keys = [key(far, FAR_BITS, 0), key(near, NEAR_BITS, 1 << FAR_BITS)];
        let recall = |(place, check): (usize, u16)| match self.memories[place] {
            memory if memory.check == check && memory.trust > 0 => {
                (memory.pixel, usize::from(memory.trust))
            }
            _ => (if w == nw { n } else { w }, 0),
        };
        let ((far, far_trust), (near, near_trust)) = (recall(self.keys[0]), recall(self.keys[1]));
        let likeness = [
            far == near,
            far == w,
            far == n,
            w == n,
            w == nw,
            n == nw,
            n == ne,
        ];
        let context = likeness
            .iter()
            .fold(4 * far_trust + near_trust, |context, &same| {
                2 * context + usize::from(same)
            });
        let guesses = [far, near, w, n];
        for (rank, &guess) in guesses.iter().enumerate() {
            if !guesses[..rank].contains(&guess)
                && coder.likely_bit(&mut self.guesses[context][rank], row[x] == guess)
            {
                row[x] = guess;
                self.remember(guess);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    pub fn remember(&mut self, pixel: [i32; N]) {
        for (place, check) in self.keys {
            let old = &mut self.memories[place];
            let trust = if old.check == check && old.pixel == pixel {
                (old.trust + 1).min(3)
            } else {
                1
            };
            *old = Memory {
                pixel,
                check,
                trust,
            };
        }
    }
}
