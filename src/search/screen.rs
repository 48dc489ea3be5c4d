//! Low-precision screening: byte dot products rule out nearly all units.
//!
//! A row becomes x̂ = low + step · bytes and a unit ŵ = step · signed bytes. The part of the squared
//! distance that depends on the unit is |w|² − 2 x·w, and
//!
//! |x·w − x̂·ŵ| ≤ |x − x̂| |ŵ| + |x| |w − ŵ|,
//!
//! so each unit's score lies in a known interval. Only units whose interval starts below the end of
//! the k-th best are shortlisted.

use fearless_simd::prelude::*;

use super::fold::ROUNDOFF;
use super::frame::Packet;
use super::scan::GROUP;
use super::sink::{Ranking, Shortlists, Sink};
use crate::error::Result;
use crate::memory::{filled, reserved};
use crate::simd::{dot_bytes, dot_bytes_limit};

/// Byte dot products over more features than this could overflow `i32`.
pub const MAX_FEATURES: usize = 1 << 15;
/// Packets screened together, so that each load of a unit's bytes is used twice.
pub const PACKETS: usize = 2;
/// Covers the rounding of the few `f32` operations on each term.
const MARGIN: f32 = 16.0 * ROUNDOFF;
/// Covers the rounding of a sum of up to [`MAX_FEATURES`] squares.
const SUM_SLACK: f32 = 1.01;

/// The codebook in bytes.
pub struct Screen {
    /// Four features a word, by group, then word, then unit.
    words: Vec<[u32; GROUP]>,
    units: Vec<Summary>,
    words_per_unit: usize,
}

/// What the interval needs to know of a unit.
#[derive(Clone, Copy)]
struct Summary {
    /// |w|².
    squares: f32,
    /// The rounding error of `squares`.
    squares_error: f32,
    /// −2 step.
    step: f32,
    /// −2 Σ ŵ.
    sum: f32,
    /// 2 |ŵ|.
    length: f32,
    /// 2 |w − ŵ|.
    error: f32,
}

/// A packet of rows in bytes, with the start of each unit's interval once it is screened.
pub struct BytePacket<S: Simd> {
    words: Vec<S::u32s>,
    low: S::f32s,
    step: S::f32s,
    length: S::f32s,
    error: S::f32s,
    starts: Vec<S::f32s>,
    ends: Ranking<S>,
}

impl Screen {
    /// Quantises `units`, which has `width` values a row: a whole number of vectors.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, units: &[f32], width: usize, features: usize) -> Result<Self> {
        let (count, words_per_unit) = (units.len() / width, features.div_ceil(4));
        let mut words = filled([0; GROUP], count.div_ceil(GROUP) * words_per_unit)?;
        let (mut summaries, mut levels) = (reserved(count)?, filled(0, width)?);
        for (id, unit) in units.chunks_exact(width).enumerate() {
            summaries.push(quantize_unit(simd, unit, &mut levels));
            let group = &mut words[id / GROUP * words_per_unit..][..words_per_unit];
            for (slots, &four) in group.iter_mut().zip(levels.as_chunks::<4>().0) {
                slots[id % GROUP] = u32::from_le_bytes(four);
            }
        }
        Ok(Self {
            words,
            units: summaries,
            words_per_unit,
        })
    }

    /// Finds every unit's interval for each row of the packets.
    #[inline(always)]
    pub fn bound<S: Simd>(&self, simd: S, packets: &mut [BytePacket<S>; PACKETS]) {
        // Sixteen sums fit in registers only with AVX-512.
        if S::f32s::LEN == 16 {
            self.bound_together(simd, packets);
        } else {
            for packet in packets {
                self.bound_together(simd, std::array::from_mut(packet));
            }
        }
    }

    #[inline(always)]
    fn bound_together<S: Simd, const N: usize>(&self, simd: S, packets: &mut [BytePacket<S>; N]) {
        let groups = self.words.chunks_exact(self.words_per_unit);
        for (group, (words, units)) in groups.zip(self.units.chunks(GROUP)).enumerate() {
            let rows: [&[S::u32s]; N] = std::array::from_fn(|i| &packets[i].words[..words.len()]);
            let mut dots = [[S::i32s::splat(simd, 0); GROUP]; N];
            for (position, words) in words.iter().enumerate() {
                for (unit, &word) in words.iter().enumerate() {
                    let signed = S::u32s::splat(simd, word).bitcast();
                    for (dots, rows) in dots.iter_mut().zip(rows) {
                        dots[unit] = dot_bytes(simd, dots[unit], rows[position].bitcast(), signed);
                    }
                }
            }
            for (packet, dots) in packets.iter_mut().zip(dots) {
                packet.record(simd, group, units, dots);
            }
        }
    }
}

#[inline(always)]
fn quantize_unit<S: Simd>(simd: S, unit: &[f32], bytes: &mut [u8]) -> Summary {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let mut peak = zero + 1e-30;
    for values in unit.chunks_exact(lanes) {
        peak = peak.max(S::f32s::from_slice(simd, values).abs());
    }
    let step = peak.reduce_max() / f32::from(dot_bytes_limit(simd.level()));
    let (mut sum, mut errors, mut squares) = (zero, zero, S::f64s::splat(simd, 0.0));
    for (values, bytes) in unit.chunks_exact(lanes).zip(bytes.chunks_exact_mut(lanes)) {
        let values = S::f32s::from_slice(simd, values);
        let levels = (values * step.recip()).round_ties_even();
        let error = levels.mul_add(-step, values);
        let (low, high) = values.widen();
        squares = low.mul_add(low, high.mul_add(high, squares));
        (sum, errors) = (sum + levels, error.mul_add(error, errors));
        let levels: S::i32s = levels.to_int();
        bytes
            .iter_mut()
            .zip(levels.as_slice())
            .for_each(|(byte, &level)| *byte = level as u8);
    }
    let squares = squares.reduce_sum() as f32;
    let error = SUM_SLACK * errors.reduce_sum().sqrt() + MARGIN * squares.sqrt() + 1e-18;
    Summary {
        squares,
        squares_error: MARGIN * squares,
        step: -2.0 * step,
        sum: -2.0 * step * sum.reduce_sum(),
        length: 2.0 * (squares.sqrt() + error),
        error: 2.0 * error,
    }
}

impl<S: Simd> BytePacket<S> {
    #[inline(always)]
    pub fn new(simd: S, screen: &Screen, k: usize) -> Result<Self> {
        let zero = S::f32s::splat(simd, 0.0);
        Ok(Self {
            words: filled(zero.to_bits(), screen.words_per_unit)?,
            low: zero,
            step: zero,
            length: zero,
            error: zero,
            starts: filled(zero, screen.units.len())?,
            ends: Ranking::new(simd, k),
        })
    }

    /// Quantises a packet without missing values.
    #[inline(always)]
    pub fn load(&mut self, simd: S, packet: &Packet<S>) {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut low, mut high) = (zero, zero + 1e-30);
        for &column in packet.columns() {
            (low, high) = (low.min(column), high.max(column));
        }
        let step = (high - low) / 255.0;
        let (inverse, mut errors, mut squares) = (step.recip(), [zero; 4], [zero; 4]);
        for (word, columns) in self.words.iter_mut().zip(packet.columns().chunks(4)) {
            *word = zero.to_bits();
            for byte in 0..4 {
                let Some(&column) = columns.get(byte) else {
                    break;
                };
                let level = ((column - low) * inverse).round_ties_even();
                let error = level.mul_add(step, low - column);
                errors[byte] = error.mul_add(error, errors[byte]);
                squares[byte] = column.mul_add(column, squares[byte]);
                *word |= level.to_int::<S::i32s>().cast_unsigned() << (8 * byte as u32);
            }
        }
        let rounding = (high - low) * (MARGIN * (packet.columns().len() as f32).sqrt());
        self.error =
            (errors[0] + errors[1] + errors[2] + errors[3]).sqrt() * SUM_SLACK + rounding + 1e-18;
        self.length =
            (squares[0] + squares[1] + squares[2] + squares[3]).sqrt() * SUM_SLACK + 1e-18;
        (self.low, self.step) = (low, step);
        self.ends.reset(simd);
    }

    #[inline(always)]
    fn record(&mut self, simd: S, group: usize, units: &[Summary], dots: [S::i32s; GROUP]) {
        let starts = &mut self.starts[group * GROUP..][..units.len()];
        let mut ends = [S::f32s::splat(simd, f32::INFINITY); GROUP];
        for (position, dot) in dots.into_iter().enumerate() {
            let Some(unit) = units.get(position) else {
                break;
            };
            let product = dot.to_float::<S::f32s>() * self.step;
            let middle = product.mul_add(unit.step, self.low.mul_add(unit.sum, unit.squares));
            let error = self.length.mul_add(unit.error, unit.squares_error);
            let error = self.error.mul_add(unit.length, error);
            (starts[position], ends[position]) = (middle - error, middle + error);
        }
        self.ends.offer(simd, ends, group);
    }

    /// Lists, for each of the `wanted` rows, the units that may be among its k nearest.
    #[inline(always)]
    pub fn shortlist(&self, shortlists: &mut Shortlists<S>, wanted: S::mask32s) {
        let limit = self.ends.bar() + self.length * self.length * MARGIN + 1e-30;
        let limit = wanted.select(limit, S::f32s::splat(limit.token(), f32::NEG_INFINITY));
        shortlists.reset(limit, limit);
        for (unit, &start) in self.starts.iter().enumerate() {
            shortlists.consider(start, unit);
        }
    }
}
