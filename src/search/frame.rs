//! The coordinates that fast arithmetic works in: centred on the codebook, with the feature
//! weights multiplied in, scaled to about 1 and only then rounded to `f32`. So data far from the
//! origin, or of extreme scale, is searched as fast as any other.

use fearless_simd::prelude::*;

use super::space::{Metric, Space};
use crate::error::Result;
use crate::matrix::{Rows, load_pair};
use crate::memory::filled;
use crate::simd::{MAX_LANES, transpose};

/// The map x ↦ (x − center) · factor. Both are padded with zeros to whole vectors.
pub struct Frame {
    center: Vec<f64>,
    factor: Vec<f64>,
    features: usize,
    /// The frame's unit of length.
    pub unit: f64,
}

/// The power of two nearest below `value`, kept where its reciprocal is finite; 1 for 0.
pub fn power_of_two(value: f64) -> f64 {
    match value > 0.0 {
        true => f64::from_bits(value.clamp(1e-300, 1e300).to_bits() & f64::INFINITY.to_bits()),
        false => 1.0,
    }
}

impl Frame {
    /// The frame for points that lie within about `extents` of `center`.
    pub fn new(center: &[f64], extents: &[f64], space: &Space) -> Self {
        let (mut center, mut factor, features) =
            (center.to_vec(), space.factors(), space.features());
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
    #[inline(always)]
    pub fn around(codebook: &[f64], space: &Space) -> Self {
        let features = space.features();
        let (mut center, mut extents) = (vec![0.0; features], vec![0.0; features]);
        // Angles are seen from the origin, and embedding has scaled them already.
        if space.metric() != Metric::Cosine {
            let share = features as f64 / codebook.len() as f64;
            for unit in codebook.chunks_exact(features) {
                center
                    .iter_mut()
                    .zip(unit)
                    .for_each(|(sum, w)| *sum += w * share);
            }
            for unit in codebook.chunks_exact(features) {
                for ((extent, w), center) in extents.iter_mut().zip(unit).zip(&center) {
                    *extent = (w - center).abs().max(*extent);
                }
            }
        }
        Self::new(&center, &extents, space)
    }

    /// The length of a row that is padded to whole vectors.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.center.len()
    }

    /// One vector of a row's features. Lanes past the last feature hold anything.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, rows: &Rows, row: usize, col: usize) -> S::f32s {
        let [low, high] = rows.load(simd, row, col);
        let center = load_pair(simd, &self.center[col..]);
        let factor = load_pair(simd, &self.factor[col..]);
        ((low - center[0]) * factor[0]).narrow((high - center[1]) * factor[1])
    }

    /// Writes a row to `out`, of [padded](Self::padded) length and zero past the last feature.
    #[inline(always)]
    pub fn place_row<S: Simd>(&self, simd: S, rows: &Rows, row: usize, out: &mut [f32]) {
        let lanes = S::f32s::LEN;
        for col in (0..self.features).step_by(lanes) {
            self.place(simd, rows, row, col)
                .store_slice(&mut out[col..col + lanes]);
        }
        out[self.features..].fill(0.0);
    }
}

/// As many rows as a vector has lanes, transposed: a vector for each feature.
pub struct Packet<S: Simd> {
    columns: Vec<S::f32s>,
    /// 1 where a value is present and 0 where it is not; empty if all are.
    present: Vec<S::f32s>,
    features: usize,
    /// Each row's Σ |x|, which bounds its length in every metric.
    pub size: S::f32s,
    /// The rows that have every value.
    pub complete: S::mask32s,
    /// The rows that have none.
    pub blank: S::mask32s,
}

impl<S: Simd> Packet<S> {
    #[inline(always)]
    pub fn new(simd: S, frame: &Frame) -> Result<Self> {
        let zero = S::f32s::splat(simd, 0.0);
        let columns = filled(zero, frame.padded())?;
        Ok(Self {
            columns,
            present: Vec::new(),
            features: frame.features,
            size: zero,
            complete: zero.is_nan(),
            blank: zero.is_nan(),
        })
    }

    /// The values by feature, with 0 where they are missing.
    #[inline(always)]
    pub fn columns(&self) -> &[S::f32s] {
        &self.columns[..self.features]
    }

    /// Which values are present, if some are not.
    #[inline(always)]
    pub fn present(&self) -> Option<&[S::f32s]> {
        (!self.present.is_empty()).then_some(&self.present)
    }

    /// Takes the rows at `members`. Spare lanes repeat the last of them.
    #[inline(always)]
    pub fn load(&mut self, simd: S, frame: &Frame, rows: &Rows, members: &[u32]) -> Result<()> {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        for col in (0..self.features).step_by(lanes) {
            let mut square = [zero; MAX_LANES];
            for (lane, vector) in square[..lanes].iter_mut().enumerate() {
                *vector = frame.place(
                    simd,
                    rows,
                    members[lane.min(members.len() - 1)] as usize,
                    col,
                );
            }
            self.columns[col..col + lanes].copy_from_slice(&transpose(square)[..lanes]);
        }
        self.present.clear();
        self.measure(zero);
        self.blank = self.size.is_nan();
        self.complete = !self.blank;
        if self.complete.any_false() {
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
