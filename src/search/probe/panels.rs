//! Points rounded to bytes, and the squared distances between the rounded points.
//!
//! Here the units lie across the lanes and a row's bytes are broadcast. So any few rows can be
//! scored together, wherever they lie, without being transposed first.

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*};

use crate::error::Result;
use crate::memory::{Aligned, filled, resize};
use crate::parallel::Runner;
use crate::simd::{ByteDot, MAX_LANES};

/// The points of one panel: two of the widest vectors.
pub const PANEL: usize = 2 * MAX_LANES;
/// Rows scored together. With two vectors of points, their twelve sums hide the latency of a dot
/// product and fit in sixteen registers.
pub const BAND: usize = 6;
/// The greatest level of a row.
const ROW_LEVELS: f32 = 127.0;
/// The greatest level of a panel's point. Every [`ByteDot`] is exact up to here.
const POINT_LEVELS: f32 = 64.0;
/// The steps of points beyond this range could overflow or vanish in a score.
const SAFE_PEAKS: std::ops::Range<f32> = 1e-15..1e15;

/// What is known of a rounded point beside its bytes.
#[derive(Clone, Copy, Default)]
pub struct Rounded {
    /// The length of one level. It is NaN for a point with a missing or extreme value.
    pub step: f32,
    /// The squared length.
    pub squares: f32,
    level_sum: i32,
}

/// Rounds a padded point to whole steps up to ±`levels`, and writes those plus `bias`.
#[inline(always)]
fn round<S: Simd>(simd: S, point: &[f32], levels: f32, bias: i32, bytes: &mut [u8]) -> Rounded {
    let (point, zero) = (point.as_chunks::<MAX_LANES>().0, i32x16::splat(simd, 0));
    // Magnitudes order like their bits, and NaN comes last.
    let mut peaks = zero;
    for values in point {
        peaks = peaks.max(
            f32x16::from_slice(simd, values)
                .abs()
                .bitcast::<i32x16<S>>(),
        );
    }
    let peak = f32::from_bits(peaks.reduce_max() as u32);
    let step = if peak < SAFE_PEAKS.end {
        peak.max(SAFE_PEAKS.start) / levels
    } else {
        f32::NAN
    };
    let (inverse, mut sum, mut squares) = (step.recip(), zero, zero);
    if !step.is_nan() {
        for (values, bytes) in point.iter().zip(bytes.as_chunks_mut::<MAX_LANES>().0) {
            let whole = (f32x16::from_slice(simd, values) * inverse).round_ties_even();
            let whole: i32x16<S> = whole.to_int();
            (sum, squares) = (sum + whole, squares + whole * whole);
            let biased = whole + bias;
            *bytes = std::array::from_fn(|lane| biased[lane] as u8);
        }
    }
    Rounded {
        step,
        squares: squares.reduce_sum() as f32 * step * step,
        level_sum: sum.reduce_sum(),
    }
}

/// Some rows in bytes.
#[derive(Default)]
pub struct ByteBlock {
    bytes: Vec<u8>,
    placed: Aligned<f32>,
    pub rounded: Vec<Rounded>,
}

impl ByteBlock {
    /// Takes `count` rows of `width` values, which `place` writes one by one.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        dot: ByteDot,
        [count, width]: [usize; 2],
        place: impl Fn(usize, &mut [f32]),
    ) -> Result<()> {
        if self.placed.len() != width {
            self.placed = Aligned::zeros(width)?;
        }
        resize(&mut self.bytes, count * width, 0)?;
        resize(&mut self.rounded, count, Rounded::default())?;
        for (row, bytes) in self.bytes.chunks_exact_mut(width).enumerate() {
            place(row, &mut self.placed);
            self.rounded[row] = round(simd, &self.placed, ROW_LEVELS, dot.bias(), bytes);
        }
        Ok(())
    }
}

/// What turns a panel's dot products into scores.
#[derive(Clone)]
struct Terms {
    /// Where each dot product starts, to cancel the rows' bias.
    starts: [i32; PANEL],
    steps: [f32; PANEL],
    /// Infinite for padding.
    squares: [f32; PANEL],
}

/// Points in bytes, a [`PANEL`] at a time.
pub struct Panels {
    /// Four features a word: by panel, then word, then point.
    words: Aligned<u32>,
    terms: Vec<Terms>,
    width: usize,
    pub dot: ByteDot,
}

impl Panels {
    /// Rounds `count` points, each padded to `width` values.
    pub fn new<'a>(
        [count, width]: [usize; 2],
        point: impl Fn(usize) -> &'a [f32] + Sync,
        runner: &Runner,
    ) -> Result<Self> {
        let (dot, panels) = (runner.byte_dot(), count.div_ceil(PANEL));
        let padding = Terms {
            starts: [0; PANEL],
            steps: [0.0; PANEL],
            squares: [f32::INFINITY; PANEL],
        };
        let mut terms = filled(padding, panels)?;
        let mut words = Aligned::zeros(panels * PANEL * width / 4)?;
        let jobs = words
            .chunks_mut(PANEL * width / 4)
            .zip(&mut terms)
            .enumerate();
        runner.for_each_with(jobs, || filled(0, width), |bytes, (panel, (words, terms))| {
            for place in 0..PANEL.min(count - panel * PANEL) {
                let point = point(panel * PANEL + place);
                let rounded = dispatch!(runner.level(), simd => round(simd, point, POINT_LEVELS, 0, bytes));
                if rounded.step.is_nan() {
                    continue;
                }
                terms.starts[place] = -dot.bias() * rounded.level_sum;
                (terms.steps[place], terms.squares[place]) = (rounded.step, rounded.squares);
                for (slots, &four) in words.chunks_exact_mut(PANEL).zip(bytes.as_chunks().0) {
                    slots[place] = u32::from_le_bytes(four);
                }
            }
            Ok(())
        })?;
        Ok(Self {
            words,
            terms,
            width,
            dot,
        })
    }

    /// The number of panels.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.terms.len()
    }

    /// The step of the point at a position.
    #[inline(always)]
    pub fn step(&self, position: usize) -> f32 {
        self.terms[position / PANEL].steps[position % PANEL]
    }

    /// Scores one panel for a [`BAND`] of rows. `take` gets a row's place in `members`, the
    /// position of a vector's first point, and that vector of |ŵ|² − 2 x̂·ŵ.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        panel: usize,
        (block, members): (&ByteBlock, &[u32; BAND]),
        mut take: impl FnMut(usize, usize, S::f32s),
    ) {
        let (lanes, depth, terms) = (S::f32s::LEN, self.width / 4, &self.terms[panel]);
        let words = &self.words.as_chunks::<PANEL>().0[panel * depth..][..depth];
        let mut rows: [&[[u8; 4]]; BAND] = [&[]; BAND];
        for (row, &member) in rows.iter_mut().zip(members) {
            *row = &block.bytes.as_chunks().0[member as usize * depth..][..depth];
        }
        for pair in 0..PANEL / (2 * lanes) {
            let firsts = [2 * pair * lanes, (2 * pair + 1) * lanes];
            let starts = [
                S::i32s::from_slice(simd, &terms.starts[firsts[0]..][..lanes]),
                S::i32s::from_slice(simd, &terms.starts[firsts[1]..][..lanes]),
            ];
            let dots = self.dot.hoisted(
                simd,
                #[inline(always)]
                |dot| {
                    let mut dots = [starts; BAND];
                    for word in 0..depth {
                        let points = [
                            S::u32s::from_slice(simd, &words[word][firsts[0]..][..lanes]),
                            S::u32s::from_slice(simd, &words[word][firsts[1]..][..lanes]),
                        ];
                        for i in 0..BAND {
                            let row = S::u32s::splat(simd, u32::from_le_bytes(rows[i][word]));
                            for half in 0..2 {
                                dots[i][half] = dot.add(
                                    simd,
                                    dots[i][half],
                                    row.bitcast(),
                                    points[half].bitcast(),
                                );
                            }
                        }
                    }
                    dots
                },
            );
            for (half, first) in firsts.into_iter().enumerate() {
                let steps = S::f32s::from_slice(simd, &terms.steps[first..][..lanes]) * -2.0;
                let squares = S::f32s::from_slice(simd, &terms.squares[first..][..lanes]);
                for i in 0..BAND {
                    let dot: S::f32s = dots[i][half].to_float();
                    let factors = steps * block.rounded[members[i] as usize].step;
                    take(i, panel * PANEL + first, dot.mul_add(factors, squares));
                }
            }
        }
    }
}

/// Cuts rows into bands, with the number of rows in each. The last is filled up with copies.
#[inline(always)]
pub fn bands(members: &[u32]) -> impl Iterator<Item = ([u32; BAND], usize)> {
    let filled = |band: &[u32]| std::array::from_fn(|place| band[place.min(band.len() - 1)]);
    members
        .chunks(BAND)
        .map(move |band| (filled(band), band.len()))
}
