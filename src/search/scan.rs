//! The fused scan: a packet of rows against eight units at a time.
//!
//! Rows lie across the lanes, so no score is ever reduced across a vector, and a codebook of any
//! size fills them. Scores go from registers to a [`Sink`]; no score matrix is written.

use fearless_simd::prelude::*;

use super::fold::{Fold, with_constant_fold};
use super::frame::Packet;
use super::sink::{GROUP, Sink};
use crate::error::Result;
use crate::memory::{collected, filled};
use crate::simd::apart;

/// Points in the frame, in groups that are stored feature by feature.
pub struct Groups {
    values: Vec<[f32; GROUP]>,
    ids: Vec<u32>,
    features: usize,
}

impl Groups {
    /// Lays out `(id, coordinates)` pairs in their order.
    pub fn new<'a>(
        points: impl ExactSizeIterator<Item = (u32, &'a [f32])> + Clone,
        features: usize,
    ) -> Result<Self> {
        let mut values = filled([0.0; GROUP], points.len().div_ceil(GROUP) * features)?;
        let mut rest = points.clone().map(|(_, point)| &point[..features]);
        for group in values.chunks_exact_mut(features) {
            // The last group is padded with copies, whose scores are masked.
            let mut members = [rest.next().unwrap_or_default(); GROUP];
            members[1..]
                .iter_mut()
                .zip(&mut rest)
                .for_each(|(member, point)| *member = point);
            for (feature, slots) in group.iter_mut().enumerate() {
                *slots = std::array::from_fn(|place| members[place][feature]);
            }
        }
        Ok(Self {
            values,
            ids: collected(points.map(|(id, _)| id))?,
            features,
        })
    }

    /// Lays out rows of `width` values, with their positions as ids.
    pub fn numbered(points: &[f32], width: usize, features: usize) -> Result<Self> {
        let points = points.chunks_exact(width).enumerate();
        Self::new(points.map(|(id, point)| (id as u32, point)), features)
    }

    /// The number of groups.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.ids.len().div_ceil(GROUP)
    }

    /// The points' ids. A point's *position* here is its group × [`GROUP`] + its place in that.
    #[inline(always)]
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// Offers the sink the scores of these groups, which are infinite for padding.
    #[inline(always)]
    pub fn scan<S: Simd>(
        &self,
        simd: S,
        fold: Fold,
        packet: &Packet<S>,
        groups: impl Iterator<Item = usize>,
        sink: &mut impl Sink<S>,
    ) {
        if fold == Fold::Squares && packet.present().is_none() {
            return apart(
                simd,
                #[inline(always)]
                || {
                    sink.hold(
                        #[inline(always)]
                        |sink| self.scan_squares(simd, packet, groups, sink),
                    )
                },
            );
        }
        apart(
            simd,
            #[inline(always)]
            || {
                for group in groups {
                    let points = &self.values[group * self.features..][..self.features];
                    let scores = with_constant_fold!(fold, fold => match packet.present() {
                        None => fold_group(simd, fold, packet.columns(), None, points),
                        present => fold_group(simd, fold, packet.columns(), present, points),
                    });
                    let real = self.ids.len() - group * GROUP;
                    sink.offer(simd, mask_padding(simd, scores, real), group);
                }
            },
        )
    }

    /// [`Self::scan`] for squared distances, with 0 for a missing value: the common case, in a loop
    /// of its own.
    #[inline(always)]
    pub fn scan_squares<S: Simd>(
        &self,
        simd: S,
        packet: &Packet<S>,
        groups: impl Iterator<Item = usize>,
        sink: &mut impl Sink<S>,
    ) {
        let (columns, values, points) = (packet.columns(), &self.values[..], self.ids.len());
        for group in groups {
            let scores = fold_group(
                simd,
                Fold::Squares,
                columns,
                None,
                &values[group * columns.len()..][..columns.len()],
            );
            sink.offer(
                simd,
                mask_padding(simd, scores, points - group * GROUP),
                group,
            );
        }
    }
}

/// Makes all but the first `real` scores infinite.
#[inline(always)]
fn mask_padding<S: Simd>(simd: S, mut scores: [S::f32s; GROUP], real: usize) -> [S::f32s; GROUP] {
    if real < GROUP {
        let padding = padding(real);
        for (score, padding) in scores.iter_mut().zip(padding) {
            *score = score.max(S::f32s::splat(simd, padding));
        }
    }
    scores
}

#[cold]
#[inline(always)]
fn padding(real: usize) -> [f32; GROUP] {
    std::array::from_fn(|place| {
        if place < real {
            f32::NEG_INFINITY
        } else {
            f32::INFINITY
        }
    })
}

#[inline(always)]
fn fold_group<S: Simd>(
    simd: S,
    fold: Fold,
    columns: &[S::f32s],
    present: Option<&[S::f32s]>,
    points: &[[f32; GROUP]],
) -> [S::f32s; GROUP] {
    let zero = S::f32s::splat(simd, 0.0);
    let mut sums = [[zero; 2]; GROUP];
    for (feature, (&x, values)) in columns.iter().zip(points).enumerate() {
        let factor = present.map(|present| present[feature]);
        for (sum, &w) in sums.iter_mut().zip(values) {
            *sum = fold.step(*sum, x, S::f32s::splat(simd, w), factor);
        }
        if fold.ends_group(feature) {
            for sum in &mut sums {
                *sum = Fold::end_group(*sum);
            }
        }
    }
    let mut scores = [zero; GROUP];
    for (score, sum) in scores.iter_mut().zip(sums) {
        *score = fold.score(sum);
    }
    scores
}
