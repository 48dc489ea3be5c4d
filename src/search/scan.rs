//! The fused scan: a packet of rows against eight units at a time.
//!
//! Rows lie across the lanes, so no score is ever reduced across a vector, and a codebook of any
//! size fills them. Scores go from registers to a [`Sink`]; no score matrix is written.

use fearless_simd::prelude::*;

use super::fold::{Fold, with_constant_fold};
use super::frame::Packet;
use crate::error::Result;
use crate::memory::{collected, filled};
use crate::simd::{MAX_LANES, set_bits};

/// Units scored together: enough independent sums to hide the latency of a multiply-add.
pub const GROUP: usize = 8;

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
        for (position, (_, point)) in points.clone().enumerate() {
            let group = &mut values[position / GROUP * features..][..features];
            for (slots, &value) in group.iter_mut().zip(point) {
                slots[position % GROUP] = value;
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

    /// The ids of a group's points. Only the last group can have fewer than [`GROUP`].
    #[inline(always)]
    pub fn ids(&self, group: usize) -> &[u32] {
        &self.ids[group * GROUP..self.ids.len().min((group + 1) * GROUP)]
    }

    /// The scores of a group's points for every row in the packet.
    #[inline(always)]
    pub fn score<S: Simd>(
        &self,
        simd: S,
        fold: Fold,
        packet: &Packet<S>,
        group: usize,
    ) -> [S::f32s; GROUP] {
        let points = &self.values[group * self.features..][..self.features];
        with_constant_fold!(fold, fold => match packet.present() {
            None => fold_group(simd, fold, packet.columns(), None, points),
            present => fold_group(simd, fold, packet.columns(), present, points),
        })
    }

    /// [`Self::score`] for squared distances, with 0 for a missing value.
    #[inline(always)]
    pub fn squares<S: Simd>(&self, simd: S, packet: &Packet<S>, group: usize) -> [S::f32s; GROUP] {
        let points = &self.values[group * self.features..][..self.features];
        fold_group(simd, Fold::Squares, packet.columns(), None, points)
    }

    /// Offers every point to the sink.
    #[inline(always)]
    pub fn scan<S: Simd>(&self, simd: S, fold: Fold, packet: &Packet<S>, sink: &mut impl Sink<S>) {
        for group in 0..self.count() {
            sink.offer(simd, self.score(simd, fold, packet, group), self.ids(group));
        }
    }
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

/// What a search does with scores.
pub trait Sink<S: Simd> {
    /// Takes the scores of the units `ids`; any further scores are padding.
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], ids: &[u32]);

    /// The score that a unit must rival to matter.
    fn bar(&self) -> S::f32s;
}

/// Each row's k least scores in order, and one more to show whether the last is in doubt.
pub struct Ranking<S: Simd> {
    pub ranks: Vec<(S::f32s, S::u32s)>,
}

impl<S: Simd> Ranking<S> {
    #[inline(always)]
    pub fn new(simd: S, k: usize) -> Self {
        Self {
            ranks: vec![Self::vacant(simd); k + 1],
        }
    }

    #[inline(always)]
    fn vacant(simd: S) -> (S::f32s, S::u32s) {
        (S::f32s::splat(simd, f32::INFINITY), S::u32s::splat(simd, 0))
    }

    #[inline(always)]
    pub fn reset(&mut self, simd: S) {
        self.ranks.fill(Self::vacant(simd));
    }

    /// An insertion sort without branches. The last rank needs no unit.
    #[inline(always)]
    fn insert(ranks: &mut [(S::f32s, S::u32s)], mut score: S::f32s, mut unit: S::u32s) {
        let [leaders @ .., last] = ranks else { return };
        for rank in leaders {
            let (held, nearer) = (*rank, score.simd_lt(rank.0));
            *rank = (score.min(held.0), nearer.select(unit, held.1));
            (score, unit) = (score.max(held.0), nearer.select(held.1, unit));
        }
        last.0 = last.0.min(score);
    }

    /// With a constant number of ranks they stay in registers for the whole group.
    #[inline(always)]
    fn offer_to<const N: usize>(
        simd: S,
        ranks: &mut [(S::f32s, S::u32s); N],
        scores: [S::f32s; GROUP],
        ids: &[u32],
    ) {
        let mut held = *ranks;
        for (position, score) in scores.into_iter().enumerate() {
            if let Some(&id) = ids.get(position) {
                Self::insert(&mut held, score, S::u32s::splat(simd, id));
            }
        }
        *ranks = held;
    }
}

impl<S: Simd> Sink<S> for Ranking<S> {
    #[inline(always)]
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], ids: &[u32]) {
        if let Ok(ranks) = self.ranks.as_mut_slice().try_into() {
            Self::offer_to::<2>(simd, ranks, scores, ids);
        } else if let Ok(ranks) = self.ranks.as_mut_slice().try_into() {
            Self::offer_to::<3>(simd, ranks, scores, ids);
        } else {
            for (score, &id) in scores.into_iter().zip(ids) {
                if score.simd_lt(self.ranks[self.ranks.len() - 1].0).any_true() {
                    Self::insert(&mut self.ranks, score, S::u32s::splat(simd, id));
                }
            }
        }
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.ranks[self.ranks.len() - 2].0
    }
}

/// For each row, the units that score no more than a limit.
pub struct Shortlists<S: Simd> {
    bar: S::f32s,
    limit: S::f32s,
    pub lists: [Vec<u32>; MAX_LANES],
}

impl<S: Simd> Shortlists<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        Self {
            bar: zero,
            limit: zero,
            lists: Default::default(),
        }
    }

    /// Starts empty lists for the units that rival `bar`, which may score up to `limit`.
    #[inline(always)]
    pub fn reset(&mut self, bar: S::f32s, limit: S::f32s) {
        (self.bar, self.limit) = (bar, limit);
        self.lists.iter_mut().for_each(Vec::clear);
    }

    /// Lists the unit for each row where its score is not above the limit.
    #[inline(always)]
    pub fn consider(&mut self, score: S::f32s, id: u32) {
        for lane in set_bits((!score.simd_gt(self.limit)).to_bitmask()) {
            self.lists[lane].push(id);
        }
    }
}

impl<S: Simd> Sink<S> for Shortlists<S> {
    #[inline(always)]
    fn offer(&mut self, _: S, scores: [S::f32s; GROUP], ids: &[u32]) {
        for (score, &id) in scores.into_iter().zip(ids) {
            self.consider(score, id);
        }
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.bar
    }
}
