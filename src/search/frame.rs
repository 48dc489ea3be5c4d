//! The coordinates that fast arithmetic works in: centered on the codebook, with the feature
//! weights multiplied in, scaled to about 1 and only then rounded to `f32`. So data far from the
//! origin, or of extreme scale, is searched as fast as any other.

use fearless_simd::{dispatch, prelude::*};

use super::bulk::Bulk;
use super::sink::GROUP;
use super::space::{Metric, Space};
use crate::error::Result;
use crate::matrix::{Rows, load_pair};
use crate::memory::filled;
use crate::parallel::{JOB_VALUES, Runner};
use crate::simd::{MAX_LANES, transpose};

/// The units that are looked at to see whether the codebook's mean lies among them.
const UNIT_PROBES: usize = 5;
/// No unit lies farther out in the frame than this, so that sums of squares stay finite in `f32`.
const FARTHEST_UNIT: f64 = 1e12;

/// The map x ↦ (x − center) · factor. Both are padded with zeros to whole vectors.
pub struct SearchFrame {
    center: Vec<f64>,
    factor: Vec<f64>,
    features: usize,
    /// The frame's unit of length.
    pub unit: f64,
}

/// The power of two nearest below `value`, kept where its reciprocal is finite; 1 for 0.
pub fn power_of_two(value: f64) -> f64 {
    if value > 0.0 {
        f64::from_bits(value.clamp(1e-300, 1e300).to_bits() & f64::INFINITY.to_bits())
    } else {
        1.0
    }
}

/// The units in one job of laying out a codebook: whole groups.
pub fn job_units(features: usize) -> usize {
    JOB_VALUES.div_ceil(features).next_multiple_of(2 * GROUP)
}

/// Each feature's weighted sum and range over some units.
struct Spans {
    sums: Vec<f64>,
    lows: Vec<f64>,
    highs: Vec<f64>,
}

impl Spans {
    fn new(features: usize) -> Self {
        let [sums, lows, highs] =
            [0.0, f64::INFINITY, f64::NEG_INFINITY].map(|start| vec![start; features]);
        Self { sums, lows, highs }
    }

    #[inline(always)]
    fn include(&mut self, [values, lows, highs]: [&[f64]; 3], share: f64) {
        for (sum, value) in self.sums.iter_mut().zip(values) {
            *sum += value * share;
        }
        for (least, &low) in self.lows.iter_mut().zip(lows) {
            *least = if low < *least { low } else { *least };
        }
        for (greatest, &high) in self.highs.iter_mut().zip(highs) {
            *greatest = if high > *greatest { high } else { *greatest };
        }
    }
}

impl SearchFrame {
    /// The frame for points that lie within about `extents` of `center`.
    pub fn new(center: &[f64], extents: &[f64], space: &Space) -> Self {
        let mut center = center.to_vec();
        let mut factor = space.factors();
        let features = space.features();
        let widths = extents
            .iter()
            .zip(&factor)
            .map(|(extent, factor)| extent * factor);
        let unit = power_of_two(widths.fold(0.0, f64::max));
        factor
            .iter_mut()
            .for_each(|factor| *factor = (*factor / unit).min(f64::MAX));
        center.resize(features.next_multiple_of(MAX_LANES), 0.0);
        factor.resize(center.len(), 0.0);
        Self {
            center,
            factor,
            features,
            unit,
        }
    }

    /// The frame around a row-major codebook.
    pub fn around(codebook: &[f64], space: &Space, runner: &Runner) -> Result<Self> {
        let features = space.features();
        let (mut center, mut extents) = (vec![0.0; features], vec![0.0; features]);
        // Angles are seen from the origin, and embedding has scaled them already.
        if space.metric() != Metric::Cosine {
            let share = features as f64 / codebook.len() as f64;
            let mut all = Spans::new(features);
            runner.reduce(
                codebook.chunks(job_units(features) * features),
                || Ok(()),
                |(), units| {
                    let mut spans = Spans::new(features);
                    dispatch!(runner.level(), _ => for unit in units.chunks_exact(features) {
                        spans.include([unit; 3], share);
                    });
                    Ok(spans)
                },
                |spans| {
                    all.include([&spans.sums, &spans.lows, &spans.highs], 1.0);
                    Ok(())
                },
            )?;
            for (col, extent) in extents.iter_mut().enumerate() {
                *extent = (all.highs[col] - all.sums[col]).max(all.sums[col] - all.lows[col]);
            }
            center = all.sums;
            // A wild unit drags the mean away from all the others, which would then round alike.
            let units = Rows::new(codebook, features);
            let mut bulk = Bulk::core(&units, space.factors(), UNIT_PROBES);
            let offset = bulk.distance(&center);
            if !bulk.holds(offset) {
                bulk = bulk.widened(&units, UNIT_PROBES);
            }
            if offset > bulk.fence() {
                let shrink = (bulk.radius / offset).max(FARTHEST_UNIT.recip());
                extents.iter_mut().for_each(|extent| *extent *= shrink);
                center = bulk.center;
            }
        }
        Ok(Self::new(&center, &extents, space))
    }

    /// The length of a row that is padded to whole vectors.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.center.len()
    }

    /// Whether some feature counts for nothing.
    pub fn ignores_a_feature(&self) -> bool {
        self.factor[..self.features].contains(&0.0)
    }

    /// The center and the factor for one vector of features.
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, col: usize) -> [[S::f64s; 2]; 2] {
        [
            load_pair(simd, &self.center[col..]),
            load_pair(simd, &self.factor[col..]),
        ]
    }

    /// Writes a row to `out`, of [padded](Self::padded) length and zero past the last feature.
    #[inline(always)]
    pub fn place_row<S: Simd>(&self, simd: S, rows: &Rows, row: usize, out: &mut [f32]) {
        let lanes = S::f32s::LEN;
        for col in (0..self.features).step_by(lanes) {
            place::<S>(rows.load(simd, row, col), self.at(simd, col))
                .store_slice(&mut out[col..col + lanes]);
        }
        out[self.features..].fill(0.0);
    }
}

#[inline(always)]
fn place<S: Simd>([low, high]: [S::f64s; 2], [center, factor]: [[S::f64s; 2]; 2]) -> S::f32s {
    ((low - center[0]) * factor[0]).narrow((high - center[1]) * factor[1])
}

/// Cuts rows into packets, each with the rows that follow it.
#[inline(always)]
pub fn packets<S: Simd>(members: &[u32]) -> impl Iterator<Item = (&[u32], &[u32])> {
    let chunks = members.chunks(S::f32s::LEN);
    chunks.clone().zip(chunks.skip(1).chain([&[][..]]))
}

/// As many rows as a vector has lanes, transposed: a vector for each feature.
pub struct Packet<S: Simd> {
    columns: Vec<S::f32s>,
    /// 1 where a value is present and 0 where it is not; empty if all are.
    present: Vec<S::f32s>,
    features: usize,
    /// Each row's Σ |x|, which bounds its length in every metric.
    pub size: S::f32s,
    /// The rows without a value.
    blank: S::mask32s,
}

impl<S: Simd> Packet<S> {
    #[inline(always)]
    pub fn new(simd: S, frame: &SearchFrame) -> Result<Self> {
        let zero = S::f32s::splat(simd, 0.0);
        let columns = filled(zero, frame.padded())?;
        Ok(Self {
            columns,
            present: Vec::new(),
            features: frame.features,
            size: zero,
            blank: zero.is_nan(),
        })
    }

    /// The values by feature, with 0 where they are missing.
    #[inline(always)]
    pub fn columns(&self) -> &[S::f32s] {
        &self.columns[..self.features]
    }

    /// The columns in fours, the last filled up with zeros.
    #[inline(always)]
    pub fn quads(&self) -> &[[S::f32s; 4]] {
        &self.columns.as_chunks().0[..self.features.div_ceil(4)]
    }

    /// [`Self::size`], or infinity for a row without values: no score can prove its winner.
    #[inline(always)]
    pub fn provable_size(&self) -> S::f32s {
        self.blank.select(self.size + f32::INFINITY, self.size)
    }

    /// Which values are present, if some are not.
    #[inline(always)]
    pub fn present(&self) -> Option<&[S::f32s]> {
        (!self.present.is_empty()).then_some(&self.present)
    }

    /// Takes the rows at `members`; spare lanes repeat the last of them. The `next` rows start on
    /// their way to the cache, which the processor would not begin until the scan is over.
    #[inline(always)]
    pub fn load(
        &mut self,
        simd: S,
        frame: &SearchFrame,
        rows: &Rows,
        members: &[u32],
        next: &[u32],
    ) -> Result<()> {
        let (lanes, zero, rows) = (S::f32s::LEN, S::f32s::splat(simd, 0.0), *rows);
        let mut filled = [members[members.len() - 1]; MAX_LANES];
        filled[..members.len()].copy_from_slice(members);
        for col in (0..self.features).step_by(lanes) {
            let (mut square, frame) = ([zero; MAX_LANES], frame.at(simd, col));
            let rows_to_place = square[..lanes].iter_mut().zip(&filled);
            if self.features - col <= S::f64s::LEN {
                for (vector, &row) in rows_to_place {
                    let low = (rows.load_f64(simd, row as usize, col) - frame[0][0]) * frame[1][0];
                    *vector = low.narrow(S::f64s::splat(simd, 0.0));
                }
            } else {
                for (vector, &row) in rows_to_place {
                    *vector = place::<S>(rows.load(simd, row as usize, col), frame);
                }
            }
            self.columns[col..col + lanes].copy_from_slice(&transpose(square)[..lanes]);
            next.iter()
                .for_each(|&row| rows.prefetch(simd, row as usize, col));
        }
        // What lies past the last feature came from the next row.
        self.columns[self.features..self.features.next_multiple_of(4)].fill(zero);
        self.present.clear();
        self.measure(zero);
        self.blank = self.size.is_nan();
        if self.blank.any_true() {
            crate::memory::resize(&mut self.present, self.features, zero)?;
            for (column, present) in self.columns.iter_mut().zip(&mut self.present) {
                let missing = column.is_nan();
                self.blank &= missing;
                *present = missing.select(zero, zero + 1.0);
                *column = missing.select(zero, *column);
            }
            self.measure(zero);
        }
        Ok(())
    }

    #[inline(always)]
    fn measure(&mut self, mut size: S::f32s) {
        for column in self.columns() {
            size += column.abs();
        }
        self.size = size;
    }
}
