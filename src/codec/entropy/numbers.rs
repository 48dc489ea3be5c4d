//! Whole numbers that are mostly small: a symbol, then raw bits.

use fearless_simd::Simd;

use super::range::{Coder, SymbolModel};
use super::ranks;

/// 0, 1, 2, 3, then two levels for each doubling.
#[inline(always)]
pub fn half_octaves(size: u64) -> usize {
    let shift = (size | 2).ilog2() - 1;
    (u64::from(2 * shift) + (size >> shift)) as usize
}

#[derive(Clone, Copy, Default)]
pub struct Numbers {
    small: SymbolModel,
    large: SymbolModel,
}

impl Numbers {
    const STARTS: [u32; 16] = [0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 35, 51, 67, 99, 131, 195];
    const SYMBOLS: [u8; 196] = ranks(Self::STARTS.split_at(1).1);
    const RAW_BITS: [u8; 16] = [0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 0];

    /// Whether it has coded nothing yet.
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        self.small.is_new()
    }

    /// A model that starts from what this one has learned.
    pub fn heir(&self) -> Self {
        Self {
            small: self.small.heir(),
            large: self.large,
        }
    }

    /// A number below 2³³. From 2²¹ on it is stored raw.
    #[inline(always)]
    pub fn code_wide<S: Simd>(&mut self, simd: S, coder: &mut impl Coder, number: u64) -> u64 {
        const ESCAPE: u32 = 1 << 21;
        match self.code(simd, coder, number.min(ESCAPE.into()) as u32) {
            small @ ..ESCAPE => small.into(),
            _ => {
                let top = coder.bits(1, (number >> 32) as u32);
                u64::from(top) << 32 | u64::from(coder.word(number as u32))
            }
        }
    }

    /// A number below 2²².
    #[inline(always)]
    pub fn code<S: Simd>(&mut self, simd: S, coder: &mut impl Coder, number: u32) -> u32 {
        let symbol = Self::SYMBOLS[number.min(195) as usize].into();
        let (start, bits) = match coder.symbol(simd, &mut self.small, symbol) {
            symbol @ ..15 => (Self::STARTS[symbol], Self::RAW_BITS[symbol].into()),
            _ => {
                let size = (number.max(195) - 131).ilog2() - 6;
                let bits = coder.symbol(simd, &mut self.large, size as usize) as u32 + 6;
                (131 + (1 << bits), bits)
            }
        };
        // Zero bits are read like any other number of them, which is faster than a branch that the
        // processor cannot predict.
        start + coder.bits(bits, number.wrapping_sub(start))
    }
}
