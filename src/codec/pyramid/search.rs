//! The Kohonen layer: for each class, the unit whose weights have the largest |dot product| with
//! an 8×8 window. The search runs on bytes, with one class in each lane.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::tables::{CLASSES, MEMBER_BITS, UNITS, WEIGHT_SCALE, Weights};
use crate::simd::dot_bytes;

pub type Window = [f32; 64];

/// The largest byte of a window. It is within `dot_bytes_limit` at every level.
const PEAK: f32 = 63.0;
/// How many sums are kept going at once.
const CHAINS: usize = 8;

/// Four neighboring weights, plus 128, of one unit from each class.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Quads([u8; 4 * CLASSES]);

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Block(pub Window);

/// The units of one level.
pub struct Book {
    /// Indexed by [member / CHAINS][quad][member % CHAINS].
    quads: Vec<[[Quads; CHAINS]; 16]>,
    pub blocks: Vec<Block>,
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
    pub fn new(units: &[Weights]) -> Self {
        let mut quads = vec![[[Quads([0; _]); CHAINS]; 16]; UNITS / CLASSES / CHAINS];
        for (unit, weights) in units.iter().enumerate() {
            let (member, class) = (unit / CLASSES, unit % CLASSES);
            for (i, &weight) in weights.0.iter().enumerate() {
                quads[member / CHAINS][i / 4][member % CHAINS].0[4 * class + i % 4] =
                    weight.cast_unsigned() ^ 128;
            }
        }
        let block = |unit: &Weights| Block(unit.0.map(|w| f32::from(w) / WEIGHT_SCALE));
        let blocks: Vec<_> = units.iter().map(block).collect();
        let energies = blocks
            .iter()
            .map(|block| block.0.iter().map(|w| w * w).sum())
            .collect();
        Self {
            quads,
            blocks,
            energies,
        }
    }

    #[inline(always)]
    pub fn respond<S: Simd>(&self, simd: S, window: &Window) -> Responses {
        let [a, b, c, d] = quarters(simd, window);
        let peak = a.abs().max(b.abs()).max(c.abs().max(d.abs())).reduce_max();
        let scale = PEAK / peak.max(1e-6);
        let [a, b, c, d] = [
            rounded(a * scale),
            rounded(b * scale),
            rounded(c * scale),
            rounded(d * scale),
        ];
        let offset = S::i32s::splat(simd, 128 * (a + b + c + d).reduce_sum());
        let bytes = a.relaxed_narrow(b).relaxed_narrow(c.relaxed_narrow(d));
        let words = bytes.bitcast::<i32x16<S>>().to_array();

        let (lanes, mut keys) = (S::i32s::LEN, [0; CLASSES]);
        for first in (0..CLASSES).step_by(lanes) {
            let mut best = S::i32s::splat(simd, 0);
            for (group, quads) in self.quads.iter().enumerate() {
                let mut sums = [S::i32s::splat(simd, 0); CHAINS];
                for (quads, &word) in quads.iter().zip(&words) {
                    let inputs = S::i32s::splat(simd, word).bitcast();
                    for chain in 0..CHAINS {
                        let weights =
                            S::u8s::from_slice(simd, &quads[chain].0[4 * first..][..4 * lanes]);
                        sums[chain] = dot_bytes(simd, sums[chain], weights, inputs);
                    }
                }
                for (chain, sum) in sums.into_iter().enumerate() {
                    let member = (group * CHAINS + chain) as i32;
                    best = best.max(((sum - offset).abs() << MEMBER_BITS) | member);
                }
            }
            best.store_slice(&mut keys[first..first + lanes]);
        }
        let keys = i32x16::load_array(simd, keys);
        let sizes: f32x16<S> = (keys >> MEMBER_BITS).to_float();
        Responses {
            sizes: (sizes * (1.0 / (scale * WEIGHT_SCALE))).to_array(),
            members: (keys & ((1 << MEMBER_BITS) - 1)).to_array(),
        }
    }
}

#[inline(always)]
fn quarters<S: Simd>(simd: S, window: &Window) -> [f32x16<S>; 4] {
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
pub fn dot<S: Simd>(simd: S, a: &Window, b: &Window) -> f32 {
    let (a, b) = (quarters(simd, a), quarters(simd, b));
    ((a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])).reduce_sum()
}

#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, window: &mut Window, factor: f32, block: &Window) {
    let (sums, block) = (quarters(simd, window), quarters(simd, block));
    for i in 0..4 {
        (sums[i] + block[i] * factor).store_slice(&mut window[16 * i..][..16]);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::super::tables::EncoderTables;
    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;

    #[test]
    fn each_class_answers_with_its_best_unit() {
        let (book, mut rng) = (&EncoderTables::built_in().books[0], Rng::new(1));
        for (_, level) in available_levels().into_iter().cycle().take(60) {
            // Whole numbers that reach the peak are searched without rounding.
            let mut window = [(); 64].map(|()| rng.below(127) as f32 - PEAK);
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
