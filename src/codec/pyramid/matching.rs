//! The Kohonen layer: for each class, the unit whose weights have the largest |dot product| with
//! an 8×8 window. The search runs on bytes, with one class in each lane.
//!
//! A 32-bit lane multiplies and adds four bytes at a time. Processors without an instruction for
//! that are faster with two 16-bit sums in each lane. Each sum covers one *half* of the window: the
//! first two of every four values, or the last two. A sum may overflow on the way. It still ends
//! exact if the result fits 16 bits, which the lengths of the window's and the unit's halves bound.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::units::{CLASSES, MEMBER_BITS, UNITS, UnitWeights, WEIGHT_SCALE};
use crate::simd::{ByteDot, dot_byte_pairs, dot_bytes};

pub type CellWindow = [f32; 64];

/// The largest byte of a window. It is within [`ByteDot::limit`] at every level.
const PEAK: f32 = 63.0;
/// How many independent sums are kept going at once, to hide the latency of each addition.
const CHAINS: usize = 8;
const GROUPS: usize = UNITS / CLASSES / CHAINS;

/// Four neighboring weights, plus 128, of `CHAINS` members of each class.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Quads([u8; 4 * CLASSES * CHAINS]);

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct UnitBlock(pub CellWindow);

/// The units of one level.
pub struct Book {
    /// Indexed by [member / CHAINS][quad].
    quads: Box<[[Quads; 16]; GROUPS]>,
    /// The largest squared length of half a window whose dot products are sure to fit 16 bits.
    short_limit: f32,
    pub blocks: Vec<UnitBlock>,
    /// Each block's squared length, which rounding has moved a little from 1.
    pub energies: Vec<f32>,
}

/// The best unit of each class.
pub struct Responses {
    pub sizes: [f32; CLASSES],
    members: [i32; CLASSES],
}

impl Responses {
    #[inline(always)]
    pub fn unit(&self, class: usize) -> usize {
        self.members[class] as usize * CLASSES + class
    }
}

impl Book {
    pub fn new(units: &[UnitWeights]) -> Self {
        let mut quads = Box::new([[Quads([0; _]); 16]; GROUPS]);
        for (unit, weights) in units.iter().enumerate() {
            let (group, place) = (unit / (CLASSES * CHAINS), unit % (CLASSES * CHAINS));
            for (i, &weight) in weights.0.iter().enumerate() {
                quads[group][i / 4].0[4 * place + i % 4] = weight.cast_unsigned() ^ 128;
            }
        }
        let block = |unit: &UnitWeights| UnitBlock(unit.0.map(|w| f32::from(w) / WEIGHT_SCALE));
        let blocks: Vec<_> = units.iter().map(block).collect();
        let energies = blocks
            .iter()
            .map(|block| block.0.iter().map(|w| w * w).sum())
            .collect();
        let squared_half = |unit: &UnitWeights, half: usize| {
            let pairs = unit.0.chunks(2).skip(half).step_by(2);
            pairs.flatten().map(|&w| f32::from(w).powi(2)).sum::<f32>()
        };
        let halves = units
            .iter()
            .flat_map(|unit| [0, 1].map(|half| squared_half(unit, half)));
        // Rounding to bytes adds less than 3 to the length of a half.
        let short_limit = (f32::from(i16::MAX) / halves.fold(1.0, f32::max).sqrt() - 3.0).powi(2);
        Self {
            quads,
            short_limit,
            blocks,
            energies,
        }
    }

    #[inline(always)]
    pub fn respond<S: Simd>(&self, simd: S, window: &CellWindow) -> Responses {
        let [a, b, c, d] = quarters(simd, window);
        let peak = a.abs().max(b.abs()).max(c.abs().max(d.abs())).reduce_max();
        let scale = PEAK / peak.max(1e-6);
        let [a, b, c, d] = [a * scale, b * scale, c * scale, d * scale];
        let short = ByteDot::at(simd.level()) != ByteDot::Single && {
            let squares = (a * a + b * b) + (c * c + d * d);
            let first = (squares * f32x16::from_fn(simd, |i| f32::from(i % 4 < 2))).reduce_sum();
            first.max(squares.reduce_sum() - first) <= self.short_limit
        };
        let low = rounded(a).relaxed_narrow(rounded(b));
        let high = rounded(c).relaxed_narrow(rounded(d));
        let words = low.relaxed_narrow(high).bitcast::<i32x16<S>>().to_array();
        let keys = if short {
            self.best_keys::<S, true>(simd, &words)
        } else {
            self.best_keys::<S, false>(simd, &words)
        };
        let keys = i32x16::load_array(simd, keys);
        let sizes: f32x16<S> = (keys >> MEMBER_BITS).to_float();
        Responses {
            sizes: (sizes * (1.0 / (scale * WEIGHT_SCALE))).to_array(),
            members: (keys & ((1 << MEMBER_BITS) - 1)).to_array(),
        }
    }

    /// For each class, the largest |dot product| · 2^`MEMBER_BITS` + member.
    #[inline(always)]
    fn best_keys<S: Simd, const SHORT: bool>(&self, simd: S, words: &[i32; 16]) -> [i32; CLASSES] {
        let (zero, lanes) = (S::i32s::splat(simd, 0), S::i32s::LEN);
        // Weights are stored plus 128. This is what that adds to every sum.
        let mut excess = zero;
        for words in words.chunks_exact(lanes) {
            let inputs = S::i32s::from_slice(simd, words).bitcast();
            excess = add_products::<S, SHORT>(simd, excess, S::u8s::splat(simd, 128), inputs);
        }
        let excess = match SHORT {
            // Each half of the lanes is summed apart.
            true => excess.reduce_sum() & 0xffff | (excess >> 16).reduce_sum() << 16,
            false => excess.reduce_sum(),
        };
        let excess = S::i32s::splat(simd, excess);

        // With vectors narrower than 16 lanes, one member of all classes takes `parts` vectors.
        // Each run sums `CHAINS` vectors that are adjacent in memory, so that every cache line is
        // fetched once.
        let (parts, mut best) = (CLASSES / lanes, [zero; CHAINS]);
        for run in 0..GROUPS * parts {
            let (mut sums, start) = ([zero; CHAINS], run % parts * CHAINS * 4 * lanes);
            for (quads, &word) in self.quads[run / parts].iter().zip(words) {
                let inputs = S::i32s::splat(simd, word).bitcast();
                let vectors = quads.0[start..][..CHAINS * 4 * lanes].chunks_exact(4 * lanes);
                for (sum, weights) in sums.iter_mut().zip(vectors) {
                    let weights = S::u8s::from_slice(simd, weights);
                    *sum = add_products::<S, SHORT>(simd, *sum, weights, inputs);
                }
            }
            // Taking the run's best first lets the compiler fold its member numbers into constants.
            let mut best_of_run = [zero; CHAINS];
            for (chain, sum) in sums.into_iter().enumerate() {
                let shifted = if SHORT {
                    (sum.bitcast::<S::i16s>() - excess.bitcast::<S::i16s>())
                        .pairwise_dot_product(S::i16s::splat(simd, 1 << MEMBER_BITS))
                } else {
                    (sum - excess) << MEMBER_BITS
                };
                let best = &mut best_of_run[chain % parts];
                *best = best.max(shifted.abs() | (chain / parts) as i32);
            }
            for part in 0..parts {
                best[part] = best[part].max(best_of_run[part] | (run * CHAINS / parts) as i32);
            }
        }
        let mut keys = [0; CLASSES];
        for (best, keys) in best.iter().zip(keys.chunks_exact_mut(lanes)) {
            best.store_slice(keys);
        }
        keys
    }
}

#[inline(always)]
fn add_products<S: Simd, const SHORT: bool>(
    simd: S,
    sum: S::i32s,
    weights: S::u8s,
    inputs: S::i8s,
) -> S::i32s {
    if SHORT {
        (sum.bitcast::<S::i16s>() + dot_byte_pairs(simd, weights, inputs)).bitcast()
    } else {
        dot_bytes(simd, sum, weights, inputs)
    }
}

#[inline(always)]
fn quarters<S: Simd>(simd: S, window: &CellWindow) -> [f32x16<S>; 4] {
    [
        f32x16::from_slice(simd, &window[..16]),
        f32x16::from_slice(simd, &window[16..32]),
        f32x16::from_slice(simd, &window[32..48]),
        f32x16::from_slice(simd, &window[48..]),
    ]
}

#[inline(always)]
fn rounded<S: Simd>(values: f32x16<S>) -> i32x16<S> {
    values.round_ties_even().to_int()
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &CellWindow, b: &CellWindow) -> f32 {
    let (a, b) = (quarters(simd, a), quarters(simd, b));
    ((a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])).reduce_sum()
}

#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, window: &mut CellWindow, factor: f32, block: &CellWindow) {
    let (sums, block) = (quarters(simd, window), quarters(simd, block));
    for i in 0..4 {
        (sums[i] + block[i] * factor).store_slice(&mut window[16 * i..][..16]);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::super::syntax::Syntax;
    use super::super::tables::EncoderTables;
    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;

    #[test]
    fn each_class_answers_with_its_best_unit() {
        let (book, mut rng) = (
            &EncoderTables::built_in(Syntax::Plain).books[0],
            Rng::new(1),
        );
        for (_, level) in available_levels().into_iter().cycle().take(300) {
            // A unit at any strength, so that sums end on both sides of the limit of 16 bits.
            let (like, strength) = (&book.blocks[rng.below(UNITS)].0, rng.below(700) as f32);
            let mut window = like.map(|w| (strength * w + 9.0 * rng.normal() as f32).round());
            // Whole numbers that reach the peak are searched without rounding.
            window = window.map(|value| value.clamp(-PEAK, PEAK));
            window[rng.below(64)] = PEAK;
            let size = |unit: usize| {
                let products = book.blocks[unit].0.iter().zip(&window).map(|(a, b)| a * b);
                products.sum::<f32>().abs()
            };
            let responses = dispatch!(level, simd => book.respond(simd, &window));
            for class in 0..CLASSES {
                let best = (class..UNITS)
                    .step_by(CLASSES)
                    .map(size)
                    .fold(0.0, f32::max);
                assert!((responses.sizes[class] - best).abs() < 1e-3);
                assert!((size(responses.unit(class)) - best).abs() < 1e-3);
            }
        }
    }
}
