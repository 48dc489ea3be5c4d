//! A range coder with models that learn as they go.
//!
//! The decoder holds a 64-bit `range`, at first 2⁶⁴ − 1, and a `code`, at first the stream's first
//! eight bytes, most significant first. Choosing the part [start, start + size) of the range
//! subtracts start from the code and sets the range to size. If the range is then below 2³², both
//! move up by 32 bits and the code takes four more bytes. Past the end, bytes are 0.
//!
//! A model is written once, against [`Coder`], and serves both directions.

use fearless_simd::i16x16;
use fearless_simd::prelude::*;

const PROBABILITY_BITS: u32 = 22;
const SYMBOL_BITS: u32 = 15;

/// One direction of coding. An encoder writes the value that it is given and returns it; a decoder
/// ignores the value and returns what it reads.
pub trait Coder: Default {
    /// Whether the values given are looked at.
    const ENCODES: bool;

    /// Picks a part of the range cut in 2^`bits` units. `find` gets the unit that the code lies
    /// in, if decoding, and returns the part's first unit, its size and its meaning.
    fn part<T>(&mut self, bits: u32, find: impl FnOnce(u32) -> (u32, u32, T)) -> T;

    /// A bit that is true with probability `probability` / 2²².
    fn decide(&mut self, probability: u32, bit: bool) -> bool;

    /// Runs `work` on a local copy of the coder, which the compiler can keep out of memory.
    #[inline(always)]
    fn in_registers(&mut self, work: impl FnOnce(&mut Self)) {
        let mut local = std::mem::take(self);
        work(&mut local);
        *self = local;
    }

    #[inline(always)]
    fn bit(&mut self, model: &mut BitModel, bit: bool) -> bool {
        let bit = self.decide(model.probability().max(1), bit);
        model.learn(bit);
        bit
    }

    /// [`Self::bit`], for one that is mostly easy to guess. It branches on the bit, so that the
    /// processor can predict it and work ahead.
    #[inline(always)]
    fn likely_bit(&mut self, model: &mut BitModel, bit: bool) -> bool {
        if self.decide(model.probability().max(1), bit) {
            model.learn(true);
            // Keeps the compiler from merging the branches.
            std::hint::black_box(());
            true
        } else {
            model.learn(false);
            false
        }
    }

    /// One of 16 symbols.
    #[inline(always)]
    fn symbol<S: Simd>(&mut self, simd: S, model: &mut SymbolModel, symbol: usize) -> usize {
        let symbol = self.part(
            SYMBOL_BITS,
            #[inline(always)]
            |unit| {
                let symbol = if Self::ENCODES {
                    symbol
                } else {
                    model.find(simd, unit)
                };
                let (start, end) = (model.bounds[symbol % 16], model.bounds[symbol % 16 + 1]);
                (start as u32, (end - start) as u32, symbol)
            },
        );
        model.learn(simd, symbol);
        symbol
    }

    /// 32 bits, all values equally likely.
    #[inline(always)]
    fn word(&mut self, value: u32) -> u32 {
        self.bits(16, value >> 16) << 16 | self.bits(16, value & 0xffff)
    }

    /// Up to 24 bits, all values equally likely.
    #[inline(always)]
    fn bits(&mut self, count: u32, value: u32) -> u32 {
        self.part(
            count,
            #[inline(always)]
            |unit| {
                let value = if Self::ENCODES { value } else { unit };
                (value, 1, value)
            },
        )
    }
}

/// A probability in the upper 22 bits, and in the lower 10 how many bits it has seen.
#[derive(Clone, Copy)]
pub struct BitModel(u32);

impl Default for BitModel {
    fn default() -> Self {
        Self(1 << 31)
    }
}

impl BitModel {
    const MEMORY: u32 = 255;
    /// 2¹⁶ / (n + 1.5)
    const RATES: [u16; 256] = {
        let (mut rates, mut n) = ([0; 256], 0);
        while n < 256 {
            rates[n] = ((1 << 17) / (2 * n + 3)) as u16;
            n += 1;
        }
        rates
    };

    #[inline(always)]
    pub fn probability(self) -> u32 {
        self.0 >> 10
    }

    #[inline(always)]
    pub fn seen(self) -> u32 {
        self.0 % 1024
    }

    /// A model that starts from this one's probability, as if it had seen two bits.
    #[inline(always)]
    pub fn heir(self) -> Self {
        Self(self.probability() << 10 | 2)
    }

    #[inline(always)]
    pub fn learn(&mut self, bit: bool) {
        let (probability, seen) = (i64::from(self.probability()), self.seen());
        let goal = i64::from(bit) * ((1 << PROBABILITY_BITS) - 1);
        let step = ((goal - probability) * i64::from(Self::RATES[seen as usize % 256])) >> 16;
        self.0 = ((probability + step) as u32) << 10 | (seen + 1).min(Self::MEMORY);
    }
}

/// The parts of 16 symbols, on a cache line of their own.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct SymbolModel {
    /// 0, then where each part ends, out of 2¹⁵.
    bounds: [i16; 17],
    seen: u16,
}

impl Default for SymbolModel {
    fn default() -> Self {
        let bounds = std::array::from_fn(|i| (2048 * i).saturating_sub(1) as i16);
        Self { bounds, seen: 0 }
    }
}

impl SymbolModel {
    /// An heir learns as fast as a model that has seen this many symbols.
    const HEIR_SEEN: u16 = 12;
    /// Where the ends move after each symbol. No part can shrink below 1.
    const GOALS: [[i16; 16]; 16] = {
        let (mut goals, mut i) = ([[0; 16]; 16], 0);
        while i < 256 {
            let (symbol, end) = (i / 16, i % 16);
            goals[symbol][end] = end as i16 + if end < symbol { 1 } else { 32752 };
            i += 1;
        }
        goals
    };

    #[inline(always)]
    pub fn is_new(&self) -> bool {
        self.seen == 0
    }

    /// A model that starts from this one's parts, and is quick to leave them.
    pub fn heir(self) -> Self {
        Self {
            seen: self.seen.min(Self::HEIR_SEEN),
            ..self
        }
    }

    /// The symbol whose part holds this unit. The last also takes what lies past its end.
    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, unit: u32) -> usize {
        let later = i16x16::from_slice(simd, &self.bounds[1..]).simd_gt(unit as i16);
        (later.to_bitmask() | 1 << 15).trailing_zeros() as usize
    }

    #[inline(always)]
    fn learn<S: Simd>(&mut self, simd: S, symbol: usize) {
        let shift = (u32::from(self.seen) + 4).ilog2();
        self.seen = (self.seen + 1).min(251);
        let ends = i16x16::from_slice(simd, &self.bounds[1..]);
        let goals = i16x16::load_array_ref(simd, &Self::GOALS[symbol % 16]);
        (ends + ((goals - ends) >> shift)).store_slice(&mut self.bounds[1..]);
    }
}

pub struct Encoder {
    bytes: Vec<u8>,
    low: u64,
    range: u64,
}

impl Default for Encoder {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            low: 0,
            range: u64::MAX,
        }
    }
}

impl Encoder {
    /// How many bytes have been written.
    pub fn written(&self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    fn narrow(&mut self, start: u64, size: u64) {
        let carry;
        ((self.low, carry), self.range) = (self.low.overflowing_add(start), size);
        if carry {
            for byte in self.bytes.iter_mut().rev() {
                *byte = byte.wrapping_add(1);
                if *byte != 0 {
                    break;
                }
            }
        }
        if self.range >> 32 == 0 {
            self.bytes.extend(((self.low >> 32) as u32).to_be_bytes());
            (self.low, self.range) = (self.low << 32, self.range << 32);
        }
    }

    /// Ends on the number in the range with the most trailing zeros, and leaves those out.
    pub fn finish(mut self) -> Vec<u8> {
        let to_round = self.low.wrapping_neg() & ((1 << self.range.ilog2()) - 1);
        self.narrow(to_round, u64::MAX);
        self.bytes.extend(self.low.to_be_bytes());
        while self.bytes.pop_if(|byte| *byte == 0).is_some() {}
        self.bytes
    }
}

/// The start and size of a bit's part of `range`, and the bit. `choose` gives it from the size of
/// the part for 1, which comes first.
#[inline(always)]
fn side(range: u64, probability: u32, choose: impl FnOnce(u64) -> bool) -> (u64, u64, bool) {
    let split = (range >> PROBABILITY_BITS) * u64::from(probability);
    let bit = choose(split);
    let (start, size) = if bit {
        (0, split)
    } else {
        (split, range - split)
    };
    (start, size, bit)
}

impl Coder for Encoder {
    const ENCODES: bool = true;

    #[inline(always)]
    fn part<T>(&mut self, bits: u32, find: impl FnOnce(u32) -> (u32, u32, T)) -> T {
        let (unit, (start, size, meaning)) = (self.range >> bits, find(0));
        self.narrow(unit * u64::from(start), unit * u64::from(size));
        meaning
    }

    #[inline(always)]
    fn decide(&mut self, probability: u32, bit: bool) -> bool {
        let (start, size, _) = side(self.range, probability, |_| bit);
        self.narrow(start, size);
        bit
    }
}

#[derive(Default)]
pub struct Decoder<'a> {
    bytes: &'a [u8],
    code: u64,
    range: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut decoder = Self {
            bytes,
            code: 0,
            range: u64::MAX,
        };
        decoder.code = decoder.four_bytes() << 32 | decoder.four_bytes();
        decoder
    }

    #[inline(always)]
    fn four_bytes(&mut self) -> u64 {
        let (word, rest) = match self.bytes.split_first_chunk() {
            Some((word, rest)) => (*word, rest),
            None => (padded(self.bytes), &[][..]),
        };
        self.bytes = rest;
        u32::from_be_bytes(word).into()
    }

    #[inline(always)]
    fn narrow(&mut self, start: u64, size: u64) {
        (self.code, self.range) = (self.code - start, size);
        if self.range >> 32 == 0 {
            (self.code, self.range) = (self.code << 32 | self.four_bytes(), self.range << 32);
        }
    }
}

#[cold]
fn padded(last: &[u8]) -> [u8; 4] {
    std::array::from_fn(|i| last.get(i).copied().unwrap_or(0))
}

impl Coder for Decoder<'_> {
    const ENCODES: bool = false;

    #[inline(always)]
    fn part<T>(&mut self, bits: u32, find: impl FnOnce(u32) -> (u32, u32, T)) -> T {
        let unit = self.range >> bits;
        let (start, size, meaning) = find((self.code / unit).min((1 << bits) - 1) as u32);
        self.narrow(unit * u64::from(start), unit * u64::from(size));
        meaning
    }

    #[inline(always)]
    fn decide(&mut self, probability: u32, _: bool) -> bool {
        let (start, size, bit) = side(self.range, probability, |split| self.code < split);
        self.narrow(start, size);
        bit
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::rng::Rng;

    fn run(coder: &mut impl Coder, values: &[(bool, usize, u32)]) -> Vec<(bool, usize, u32)> {
        let (mut bits, mut symbols) = (BitModel::default(), SymbolModel::default());
        let code = |&(bit, symbol, raw)| {
            (
                coder.bit(&mut bits, bit),
                dispatch!(Level::new(), simd => coder.symbol(simd, &mut symbols, symbol)),
                coder.bits(24, raw),
            )
        };
        values.iter().map(code).collect()
    }

    #[test]
    fn streams_of_every_length_come_back() {
        let mut rng = Rng::new(1);
        for len in (0..300).chain([50_000]) {
            let skew = 1 + rng.below(16);
            let mut value = |_| {
                (
                    rng.below(skew * skew) == 0,
                    rng.below(skew),
                    [0xff_ffff, rng.bits() as u32 >> 8][rng.below(2)],
                )
            };
            let values: Vec<_> = (0..len).map(&mut value).collect();
            let mut encoder = Encoder::default();
            run(&mut encoder, &values);
            let bytes = encoder.finish();
            assert_eq!(
                run(&mut Decoder::new(&bytes), &vec![(false, 0, 0); len]),
                values
            );
        }
    }
}
