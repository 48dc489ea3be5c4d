//! Winner search for sparse rows, with the answers of the dense search.
//!
//! Both the Euclidean distance and the cosine follow from x·w, |x| and |w|, and a dot product needs
//! only the row's stored values. Its rounding is bounded, so three steps give the exact answer:
//!
//! ```text
//! for each slab of 64 units, turned so that a feature's weights lie together:
//!     for each row: add up its features' weights in f32, and keep the few least lower bounds
//! for each row whose bounds leave a doubt: take those units' dot products in f64
//! for each row still in doubt: make that row dense, and ask the definition
//! ```
//!
//! Going slab by slab keeps the weights that are read in the cache, and the codebook is not copied.

mod rows;
mod settle;
#[cfg(test)]
mod tests;

use fearless_simd::{dispatch, f32x16, prelude::*};

pub use self::rows::SparseRows;
use self::settle::Settler;
use super::space::{Metric, Space};
use super::{check_k, check_units, not_finite};
use crate::error::{Error, Result};
use crate::matrix::{Rows, all_finite, load_pair};
use crate::memory::{Aligned, filled, reserved};
use crate::parallel::Runner;
use crate::simd::{MAX_LANES, set_bits, transpose};

/// The widest vectors in a slab: enough independent sums to hide the latency of a multiply-add.
const SLAB_VECTORS: usize = 4;
/// Units that a row keeps beyond its k. If even the last is in doubt, all units are looked at again.
const SPARE: usize = 7;
/// The features of a slab that one job turns.
const JOB_FEATURES: usize = 1024;
/// The stored values in one job: some tens of microseconds for each slab.
const JOB_VALUES: usize = 1 << 14;
/// With squared lengths and squared factors in this range, or 0, `f32` products do not overflow, and
/// what underflows is far below their rounding.
const SAFE: std::ops::Range<f64> = 1e-16..1e16;

/// How sure a search has to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// The winners of the definition. The distances may be far off.
    Winners,
    /// The same, with distances to about ten digits.
    Distances,
    /// Enough for training: units that dot products cannot tell apart count as tied, as long as
    /// their distances differ by less than one part in ten thousand.
    Training,
}

/// Each row's k nearest units, and its distances to them.
pub struct SparseWinners {
    /// Row-major, nearest first.
    pub units: Vec<u32>,
    /// Like `units`.
    pub distances: Vec<f64>,
}

/// A unit that may be among a row's nearest.
#[derive(Clone, Copy)]
struct Kept {
    /// Its score is at least this.
    lower: f32,
    unit: u32,
}

/// A unit's *score* is `base + slope · x·w`, which for one row grows with the distance.
#[derive(Clone, Copy)]
struct Line {
    base: f64,
    slope: f64,
    /// |w|², or NaN if it is not [`SAFE`].
    squares: f64,
}

impl Line {
    fn new(metric: Metric, squares: f64) -> Self {
        let (base, slope) = match metric {
            Metric::Cosine if squares == 0.0 => (0.0, 0.0),
            Metric::Cosine => (0.0, -squares.sqrt().recip()),
            _ => (squares, -2.0),
        };
        Self {
            base,
            slope,
            squares,
        }
    }

    /// The most that the dot product adds to the score, for a row of length 1.
    fn swing(&self) -> f64 {
        -self.slope * self.squares.sqrt()
    }
}

/// A codebook where it lies, to be searched with sparse rows.
pub struct SparseSearcher<'a> {
    units: Rows<'a>,
    space: &'a Space,
    /// What each feature's product is multiplied by, padded with zeros to whole vectors.
    gains: Vec<f64>,
}

impl<'a> SparseSearcher<'a> {
    /// Fails for a space in which a zero does not stay a zero, or that has no dot products.
    pub fn new(units: Rows<'a>, space: &'a Space) -> Result<Self> {
        check_units(units.count())?;
        let Some(mut gains) = space.product_gains() else {
            return Err(Error::invalid(
                "sparse rows need the Euclidean metric, or the cosine without scaling",
            ));
        };
        gains.resize(gains.len().next_multiple_of(MAX_LANES), 0.0);
        Ok(Self {
            units,
            space,
            gains,
        })
    }

    /// A row's |x|² in the space.
    #[inline(always)]
    pub fn squares(&self, rows: &SparseRows, row: usize) -> f64 {
        rows.fold(row, 0.0, |sum, col, x| sum + self.gains[col] * x * x)
    }

    /// The `k` nearest units of the `chosen` rows, which may not have missing values.
    pub fn nearest(
        &self,
        rows: &SparseRows,
        chosen: &[u32],
        k: usize,
        certainty: Certainty,
        runner: &Runner,
    ) -> Result<SparseWinners> {
        check_k(k, self.units.count())?;
        crate::matrix::expect_features(rows.cols(), self.units.cols())?;
        let (places, job_rows) = (k + SPARE, rows.rows_holding(JOB_VALUES));
        let mut squares = filled(0.0, chosen.len())?;
        let safe_gains = self
            .gains
            .iter()
            .all(|gain| *gain == 0.0 || SAFE.contains(gain));
        runner.for_each(
            squares.chunks_mut(job_rows).zip(chosen.chunks(job_rows)),
            |(squares, chosen)| {
                for (squares, &row) in squares.iter_mut().zip(chosen) {
                    let sum = self.squares(rows, row as usize);
                    let is_zero = || rows.fold(row as usize, true, |zero, _, x| zero && x == 0.0);
                    *squares = if safe_gains && (SAFE.contains(&sum) || is_zero()) {
                        sum
                    } else {
                        f64::NAN
                    };
                }
                Ok(())
            },
        )?;

        let vacant = Kept {
            lower: f32::INFINITY,
            unit: 0,
        };
        let mut kept = filled(vacant, chosen.len().saturating_mul(places))?;
        let vectors = if self.units.count() <= MAX_LANES {
            1
        } else {
            SLAB_VECTORS
        };
        let mut slab = Aligned::zeros(self.gains.len() * vectors * MAX_LANES)?;
        let mut lines = reserved(self.units.count())?;
        while lines.len() < self.units.count() {
            let first = lines.len();
            lines.extend(self.turn(first, &mut slab, runner)?);
            let jobs = chosen.chunks(job_rows).zip(squares.chunks(job_rows));
            runner.for_each(
                jobs.zip(kept.chunks_mut(job_rows * places)),
                |(job, kept)| {
                    let slab = (&slab[..], first, &lines[first..]);
                    dispatch!(runner.level(), simd => match vectors {
                        1 => score::<_, 1>(simd, rows, job, slab, kept),
                        _ => score::<_, SLAB_VECTORS>(simd, rows, job, slab, kept),
                    });
                    Ok(())
                },
            )?;
        }

        let mut found = SparseWinners {
            units: filled(0, chosen.len() * k)?,
            distances: filled(0.0, chosen.len() * k)?,
        };
        let inputs = chosen
            .chunks(job_rows)
            .zip(squares.chunks(job_rows))
            .zip(kept.chunks(job_rows * places));
        let outputs = found
            .units
            .chunks_mut(job_rows * k)
            .zip(found.distances.chunks_mut(job_rows * k));
        let settler = || Ok(Settler::new(self, rows, &lines, certainty, runner));
        runner.for_each_with(
            inputs.zip(outputs),
            settler,
            |settler, (((chosen, squares), kept), (units, distances))| {
                for (i, (&row, &squares)) in chosen.iter().zip(squares).enumerate() {
                    let out = (&mut units[i * k..][..k], &mut distances[i * k..][..k]);
                    settler.settle(row as usize, squares, &kept[i * places..][..places], out)?;
                }
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// Fills the slab with the units from `first` on, times the gains, and returns their lines.
    fn turn(&self, first: usize, slab: &mut [f32], runner: &Runner) -> Result<Vec<Line>> {
        let (width, features) = (slab.len() / self.gains.len(), self.units.cols());
        let mut squares = vec![0.0; width.min(self.units.count() - first)];
        let count = squares.len();
        runner.reduce(
            slab.chunks_mut(JOB_FEATURES * width).enumerate(),
            || Ok(()),
            |(), (job, part)| {
                let corner = [first, job * JOB_FEATURES];
                Ok(dispatch!(runner.level(), simd => self.turn_part(simd, corner, [count, width], part)))
            },
            |part: Vec<f64>| {
                squares.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
                Ok(())
            },
        )?;
        let line = |(unit, squares): (usize, f64)| {
            if SAFE.contains(&squares) {
                return Ok(Line::new(self.space.metric(), squares));
            }
            let mut weights = filled(0.0, features)?;
            self.units.copy_from(unit, &mut weights);
            let is_zero = weights.iter().all(|&weight| weight == 0.0);
            let line = Line::new(self.space.metric(), if is_zero { 0.0 } else { f64::NAN });
            all_finite(&weights).then_some(line).ok_or_else(not_finite)
        };
        (first..).zip(squares).map(line).collect()
    }

    /// Turns the features of one job, and returns what they add to each unit's |w|².
    #[inline(always)]
    fn turn_part<S: Simd>(
        &self,
        simd: S,
        [first_unit, first_col]: [usize; 2],
        [count, width]: [usize; 2],
        part: &mut [f32],
    ) -> Vec<f64> {
        let (lanes, mut squares) = (S::f32s::LEN, Vec::with_capacity(width));
        let cols = (self.units.cols() - first_col).min(part.len() / width);
        for place in (0..count).step_by(lanes) {
            let mut sums = [S::f64s::splat(simd, 0.0); MAX_LANES];
            for col in (0..cols).step_by(lanes) {
                let gains = load_pair(simd, &self.gains[first_col + col..]);
                let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
                for lane in 0..lanes {
                    let unit = first_unit + (place + lane).min(count - 1);
                    let [low, high] = self.units.load(simd, unit, first_col + col);
                    let gained = [low * gains[0], high * gains[1]];
                    sums[lane] = gained[0].mul_add(low, gained[1].mul_add(high, sums[lane]));
                    square[lane] = gained[0].narrow(gained[1]);
                }
                for (feature, weights) in transpose(square)[..lanes].iter().enumerate() {
                    weights.store_slice(&mut part[(col + feature) * width + place..][..lanes]);
                }
            }
            for sum in &sums[..lanes] {
                squares.push(sum.reduce_sum());
            }
        }
        squares
    }
}

/// The share of its terms' magnitudes by which an `f32` score of a row can be off.
#[inline(always)]
fn rounding(stored: usize) -> f32 {
    (stored + 8) as f32 * f32::EPSILON
}

/// Scores a slab of `N` vectors for some rows, each with its |x|², and updates what they keep.
#[inline(always)]
fn score<S: Simd, const N: usize>(
    simd: S,
    rows: &SparseRows,
    (chosen, squares): (&[u32], &[f64]),
    (slab, first, lines): (&[f32], usize, &[Line]),
    kept: &mut [Kept],
) {
    let slab = slab.as_chunks::<MAX_LANES>().0.as_chunks::<N>().0;
    let mut terms = [[[0.0; MAX_LANES]; 3]; N];
    for (place, line) in lines.iter().enumerate() {
        for (terms, term) in
            terms[place / MAX_LANES]
                .iter_mut()
                .zip([line.base, line.slope, line.swing()])
        {
            terms[place % MAX_LANES] = term as f32;
        }
    }
    let (real, places) = (u64::MAX >> (64 - lines.len()), kept.len() / chosen.len());
    for ((&row, squares), kept) in chosen
        .iter()
        .zip(squares)
        .zip(kept.chunks_exact_mut(places))
    {
        let dots = rows.fold(
            row as usize,
            [f32x16::splat(simd, 0.0); N],
            #[inline(always)]
            |mut dots, col, x| {
                for (dot, weights) in dots.iter_mut().zip(&slab[col]) {
                    *dot = f32x16::from_slice(simd, weights).mul_add(x as f32, *dot);
                }
                dots
            },
        );
        let (length, share) = (squares.sqrt() as f32, rounding(rows.stored(row as usize)));
        let (mut lowers, mut entering) = ([[0.0; MAX_LANES]; N], 0);
        for (vector, [bases, slopes, swings]) in terms.iter().enumerate() {
            let bases = f32x16::from_slice(simd, bases);
            let error = f32x16::from_slice(simd, swings).mul_add(length, bases) * share;
            let lower = dots[vector].mul_add(f32x16::from_slice(simd, slopes), bases) - error;
            // Nothing is known of a row or a unit that is not safe.
            let lower = lower
                .is_nan()
                .select(f32x16::splat(simd, f32::NEG_INFINITY), lower);
            entering |= lower.simd_lt(kept[places - 1].lower).to_bitmask() << (vector * MAX_LANES);
            lower.store_slice(&mut lowers[vector]);
        }
        for place in set_bits(entering & real) {
            let (lower, mut rank) = (lowers.as_flattened()[place], places - 1);
            if lower < kept[rank].lower {
                while rank > 0 && lower < kept[rank - 1].lower {
                    kept[rank] = kept[rank - 1];
                    rank -= 1;
                }
                kept[rank] = Kept {
                    lower,
                    unit: (first + place) as u32,
                };
            }
        }
    }
}
