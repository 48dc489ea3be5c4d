//! Units and rows rounded to bytes, with bounds on what the rounding lost.

use fearless_simd::{dispatch, prelude::*};

use crate::error::Result;
use crate::memory::{filled, reserved, zeros};
use crate::parallel::Runner;
use crate::search::frame::{Packet, job_units};
use crate::search::sink::GROUP;
use crate::simd::ByteDot;

/// 128 in each byte of a word.
const SIGN_BITS: i32 = i32::from_le_bytes([128; 4]);
/// |x̂|² − 2 x̂·ŵ + |ŵ|² is off by under 20 roundoffs of |x̂|² + |ŵ|². So its root is off by less
/// than this share of |x̂| + |ŵ|.
const MARGIN: f32 = 1.1e-3;
/// Covers the rounding of a sum of up to [`super::MAX_FEATURES`] squares.
const SUM_SLACK: f32 = 1.01;
/// Covers underflow.
const FLOOR: f32 = 1e-18;

/// The codebook in bytes.
pub struct ByteUnits {
    /// Four features a word, by group, then word, then unit.
    words: Vec<[u32; GROUP]>,
    words_per_unit: usize,
    pub(super) groups: Vec<Group>,
    /// The greatest error of any group.
    pub(super) error: f32,
    /// Each feature's greatest magnitude.
    peaks: Vec<f32>,
    dot: ByteDot,
}

/// What turns a group's dot products into scores.
pub(super) struct Group {
    /// Where each dot product starts, to cancel the rows' [bias](ByteDot::bias).
    starts: [i32; GROUP],
    /// |ŵ|², or infinity for padding.
    squares: [f32; GROUP],
    step: f32,
    /// The greatest |w − ŵ|, with its share of the [`MARGIN`].
    pub error: f32,
}

/// A packet of rows in bytes.
pub(super) struct ByteRows<S: Simd> {
    words: Vec<S::u32s>,
    /// −2 step.
    factor: S::f32s,
    /// |x̂|².
    pub squares: S::f32s,
    /// |x − x̂|, with its share of the [`MARGIN`].
    pub error: S::f32s,
    /// The most that missing values add to a squared length.
    pub unknown: S::f32s,
}

impl ByteUnits {
    /// Quantizes `units`, which has `width` values a row: a whole number of vectors.
    pub fn new(units: &[f32], width: usize, features: usize, runner: &Runner) -> Result<Self> {
        let (count, words_per_unit) = (units.len().div_ceil(GROUP * width), features.div_ceil(4));
        let (dot, job) = (runner.byte_dot(), job_units(features));
        let mut words = zeros(count * words_per_unit)?;
        let (mut groups, mut peaks) = (reserved(count)?, filled(0.0f32, width)?);
        runner.reduce(
            units.chunks(job * width).zip(words.chunks_mut(job / GROUP * words_per_unit)),
            || Ok(()),
            |(), job| dispatch!(runner.level(), simd => round_groups(simd, dot, job, [width, words_per_unit])),
            |(more, raised)| {
                groups.extend(more);
                peaks.iter_mut().zip(raised).for_each(|(peak, raised)| *peak = peak.max(raised));
                Ok(())
            },
        )?;
        let error = groups.iter().map(|group| group.error).fold(0.0, f32::max);
        Ok(Self {
            words,
            words_per_unit,
            groups,
            error,
            peaks,
            dot,
        })
    }

    /// The *scores* |ŵ|² − 2 x̂·ŵ of one group's units, for `N` packets at once.
    #[inline(always)]
    pub(super) fn scores<S: Simd, const N: usize>(
        &self,
        simd: S,
        group: usize,
        packets: [&ByteRows<S>; N],
    ) -> [[S::f32s; GROUP]; N] {
        let (words, mut rows) = (self.words.as_slice(), [[].as_slice(); N]);
        let words = &words[group * self.words_per_unit..][..self.words_per_unit];
        for i in 0..N {
            rows[i] = &packets[i].words.as_slice()[..words.len()];
        }
        let (group, mut starts) = (&self.groups[group], [S::i32s::splat(simd, 0); GROUP]);
        for (start, &value) in starts.iter_mut().zip(&group.starts) {
            *start = S::i32s::splat(simd, value);
        }
        let dots = self.dot.hoisted(
            simd,
            #[inline(always)]
            |dot| {
                let mut dots = [starts; N];
                for (position, words) in words.iter().enumerate() {
                    for (unit, &word) in words.iter().enumerate() {
                        let signed = S::u32s::splat(simd, word).bitcast();
                        for (dots, rows) in dots.iter_mut().zip(rows) {
                            dots[unit] =
                                dot.add(simd, dots[unit], rows[position].bitcast(), signed);
                        }
                    }
                }
                dots
            },
        );
        let mut scores = [[S::f32s::splat(simd, 0.0); GROUP]; N];
        for i in 0..N {
            let factor = packets[i].factor * group.step;
            for place in 0..GROUP {
                let dot: S::f32s = dots[i][place].to_float();
                scores[i][place] = dot.mul_add(factor, group.squares[place]);
            }
        }
        scores
    }
}

/// Rounds some groups of units into `words`. Returns the groups, and each feature's peak among them.
#[inline(always)]
fn round_groups<S: Simd>(
    simd: S,
    dot: ByteDot,
    (units, words): (&[f32], &mut [[u32; GROUP]]),
    [width, words_per_unit]: [usize; 2],
) -> Result<(Vec<Group>, Vec<f32>)> {
    let (mut groups, mut peaks, mut bytes) = (Vec::new(), filled(0.0, width)?, filled(0, width)?);
    for (units, words) in (units.chunks(GROUP * width)).zip(words.chunks_mut(words_per_unit)) {
        let mut group = Group {
            starts: [0; GROUP],
            squares: [f32::INFINITY; GROUP],
            step: raise_peaks(simd, units, &mut peaks) / f32::from(dot.limit()),
            error: 0.0,
        };
        for (place, unit) in units.chunks_exact(width).enumerate() {
            group.quantize(simd, dot, place, unit, &mut bytes);
            for (slots, &four) in words.iter_mut().zip(bytes.as_chunks::<4>().0) {
                slots[place] = u32::from_le_bytes(four);
            }
        }
        groups.push(group);
    }
    Ok((groups, peaks))
}

/// Raises `peaks` to the magnitudes of each row of `units`, and returns the greatest of those.
#[inline(always)]
fn raise_peaks<S: Simd>(simd: S, units: &[f32], peaks: &mut [f32]) -> f32 {
    let (lanes, mut greatest) = (S::f32s::LEN, S::f32s::splat(simd, 1e-30));
    for unit in units.chunks_exact(peaks.len()) {
        for (values, peaks) in unit.chunks_exact(lanes).zip(peaks.chunks_exact_mut(lanes)) {
            let magnitudes = S::f32s::from_slice(simd, values).abs();
            greatest = greatest.max(magnitudes);
            S::f32s::from_slice(simd, peaks)
                .max(magnitudes)
                .store_slice(peaks);
        }
    }
    greatest.reduce_max()
}

impl Group {
    /// Rounds the unit at `place` to `bytes`.
    #[inline(always)]
    fn quantize<S: Simd>(
        &mut self,
        simd: S,
        dot: ByteDot,
        place: usize,
        unit: &[f32],
        bytes: &mut [u8],
    ) {
        let (lanes, zero) = (S::f32s::LEN, S::i32s::splat(simd, 0));
        let (mut sum, mut squares, mut errors) = (zero, zero, S::f32s::splat(simd, 0.0));
        for (values, bytes) in unit.chunks_exact(lanes).zip(bytes.chunks_exact_mut(lanes)) {
            let values = S::f32s::from_slice(simd, values);
            let levels = (values * self.step.recip()).round_ties_even();
            let error = levels.mul_add(-self.step, values);
            let levels: S::i32s = levels.to_int();
            (sum, squares) = (sum + levels, squares + levels * levels);
            errors = error.mul_add(error, errors);
            for (byte, &level) in bytes.iter_mut().zip(levels.as_slice()) {
                *byte = level as u8;
            }
        }
        let squares = squares.reduce_sum() as f32 * self.step * self.step;
        let error = SUM_SLACK * errors.reduce_sum().sqrt() + MARGIN * squares.sqrt() + FLOOR;
        (self.starts[place], self.squares[place]) = (-dot.bias() * sum.reduce_sum(), squares);
        self.error = self.error.max(error);
    }
}

impl<S: Simd> ByteRows<S> {
    #[inline(always)]
    pub fn new(simd: S, units: &ByteUnits) -> Result<Self> {
        let zero = S::f32s::splat(simd, 0.0);
        let words = filled(zero.to_bits(), units.words_per_unit)?;
        Ok(Self {
            words,
            factor: zero,
            squares: zero,
            error: zero,
            unknown: zero,
        })
    }

    /// Quantizes a packet.
    #[inline(always)]
    pub fn load(&mut self, simd: S, units: &ByteUnits, packet: &Packet<S>) {
        let zero = S::f32s::splat(simd, 0.0);
        let quads = packet.quads();
        let mut peak = zero + 1e-30;
        for [a, b, c, d] in quads {
            peak = peak.max(a.abs().max(b.abs()).max(c.abs().max(d.abs())));
        }
        let (step, inverse) = (peak * (1.0 / 127.0), peak.recip() * 127.0);
        // With 128 added, no byte borrows from the next. Flipping that bit takes it off again.
        let unbias = if units.dot.bias() == 0 { SIGN_BITS } else { 0 };
        let (mut errors, mut squares) = ([zero; 4], S::i32s::splat(simd, 0));
        for (word, quad) in self.words.iter_mut().zip(quads) {
            let mut bytes = S::i32s::splat(simd, SIGN_BITS);
            let mut four_squares = zero;
            for (byte, &column) in quad.iter().enumerate() {
                let level = (column * inverse).round_ties_even();
                let error = level.mul_add(step, -column);
                errors[byte] = error.mul_add(error, errors[byte]);
                four_squares = level.mul_add(level, four_squares);
                bytes += level.to_int::<S::i32s>() << (8 * byte as u32);
            }
            *word = (bytes ^ unbias).cast_unsigned();
            squares += four_squares.to_int::<S::i32s>();
        }
        self.factor = step * -2.0;
        self.squares = squares.to_float::<S::f32s>() * step * step;
        let errors = errors[0] + errors[1] + errors[2] + errors[3];
        self.error = errors.sqrt() * SUM_SLACK + self.squares.sqrt() * MARGIN + FLOOR;
        self.unknown = zero;
        for (&present, peak) in packet
            .present()
            .unwrap_or_default()
            .iter()
            .zip(&units.peaks)
        {
            self.unknown = (-present + 1.0).mul_add(SUM_SLACK * peak * peak, self.unknown);
        }
    }

    /// |x̂ − ŵ| for a score.
    #[inline(always)]
    pub fn length(&self, score: S::f32s) -> S::f32s {
        (score + self.squares).abs().sqrt()
    }

    /// The score at a length.
    #[inline(always)]
    pub fn score_at(&self, length: S::f32s) -> S::f32s {
        length.mul_add(length, -self.squares)
    }
}
