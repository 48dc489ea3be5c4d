//! What a search does with the scores of each group of units. Every lane is a row of its own.

use fearless_simd::prelude::*;

use super::scan::GROUP;
use crate::simd::{MAX_LANES, set_bits};

/// A score, and the position of the unit that has it.
pub type Rank<S> = (<S as Simd>::f32s, <S as Simd>::u32s);

/// A receiver of scores.
pub trait Sink<S: Simd> {
    /// Takes the scores of one group.
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize);

    /// The score that a unit must rival to matter.
    fn bar(&self) -> S::f32s;
}

/// The least score and the runner-up, in half the operations of a [`Ranking`].
///
/// Seen as a table with a row for each group, the least score is where the best row meets the best
/// column, and the runner-up is the second best row or the second best column.
pub struct Nearest<S: Simd> {
    rows: [Rank<S>; 2],
    columns: [S::f32s; GROUP],
}

/// The k least scores in order, and one more to show whether the last is in doubt.
pub struct Ranking<S: Simd> {
    pub ranks: Vec<Rank<S>>,
}

/// The positions that score no more than a limit.
pub struct Shortlists<S: Simd> {
    bar: S::f32s,
    limit: S::f32s,
    pub lists: [Vec<u32>; MAX_LANES],
}

#[inline(always)]
fn vacant<S: Simd>(simd: S) -> Rank<S> {
    (S::f32s::splat(simd, f32::INFINITY), S::u32s::splat(simd, 0))
}

/// One step of an insertion sort, without branches. The last rank keeps no position.
#[inline(always)]
fn insert<S: Simd>(simd: S, ranks: &mut [Rank<S>], mut score: S::f32s, position: usize) {
    let [leaders @ .., last] = ranks else { return };
    let mut position = S::u32s::splat(simd, position as u32);
    for rank in leaders {
        let (held, nearer) = (*rank, score.simd_lt(rank.0));
        *rank = (score.min(held.0), nearer.select(position, held.1));
        (score, position) = (score.max(held.0), nearer.select(held.1, position));
    }
    last.0 = last.0.min(score);
}

impl<S: Simd> Nearest<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self {
            rows: [vacant(simd); 2],
            columns: [vacant(simd).0; GROUP],
        }
    }

    /// The ranks that a [`Ranking`] for k = 1 would hold. The position is right if the scores differ.
    #[inline(always)]
    pub fn ranks(&self, simd: S) -> [Rank<S>; 2] {
        let mut columns = [vacant(simd); 2];
        for (place, &score) in self.columns.iter().enumerate() {
            insert(simd, &mut columns, score, place);
        }
        let [(least, row), (second, none)] = self.rows;
        [
            (least, row + columns[0].1),
            (second.min(columns[1].0), none),
        ]
    }
}

impl<S: Simd> Sink<S> for Nearest<S> {
    #[inline(always)]
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize) {
        for (column, score) in self.columns.iter_mut().zip(scores) {
            *column = column.min(score);
        }
        let [a, b, c, d, e, f, g, h] = scores;
        let least = a.min(b).min(c.min(d)).min(e.min(f).min(g.min(h)));
        insert(simd, &mut self.rows, least, group * GROUP);
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.rows[0].0
    }
}

impl<S: Simd> Ranking<S> {
    #[inline(always)]
    pub fn new(simd: S, k: usize) -> Self {
        Self {
            ranks: vec![vacant(simd); k + 1],
        }
    }

    #[inline(always)]
    pub fn reset(&mut self, simd: S) {
        self.ranks.fill(vacant(simd));
    }

    /// With a constant number of ranks they stay in registers for the whole group.
    #[inline(always)]
    fn offer_to<const N: usize>(
        simd: S,
        ranks: &mut [Rank<S>; N],
        scores: [S::f32s; GROUP],
        group: usize,
    ) {
        let mut held = *ranks;
        for (place, score) in scores.into_iter().enumerate() {
            insert(simd, &mut held, score, group * GROUP + place);
        }
        *ranks = held;
    }
}

impl<S: Simd> Sink<S> for Ranking<S> {
    #[inline(always)]
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize) {
        if let Ok(ranks) = self.ranks.as_mut_slice().try_into() {
            Self::offer_to::<2>(simd, ranks, scores, group);
        } else if let Ok(ranks) = self.ranks.as_mut_slice().try_into() {
            Self::offer_to::<3>(simd, ranks, scores, group);
        } else {
            for (place, score) in scores.into_iter().enumerate() {
                if score.simd_lt(self.ranks[self.ranks.len() - 1].0).any_true() {
                    insert(simd, &mut self.ranks, score, group * GROUP + place);
                }
            }
        }
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.ranks[self.ranks.len() - 2].0
    }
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

    /// Lists the position for each row where its score is not above the limit.
    #[inline(always)]
    pub fn consider(&mut self, score: S::f32s, position: usize) {
        for lane in set_bits((!score.simd_gt(self.limit)).to_bitmask()) {
            self.lists[lane].push(position as u32);
        }
    }
}

impl<S: Simd> Sink<S> for Shortlists<S> {
    #[inline(always)]
    fn offer(&mut self, _: S, scores: [S::f32s; GROUP], group: usize) {
        for (place, score) in scores.into_iter().enumerate() {
            self.consider(score, group * GROUP + place);
        }
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.bar
    }
}

/// Keeps the scores of the last group.
impl<S: Simd> Sink<S> for [S::f32s; GROUP] {
    #[inline(always)]
    fn offer(&mut self, _: S, scores: [S::f32s; GROUP], _: usize) {
        *self = scores;
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        S::f32s::splat(self[0].token(), f32::INFINITY)
    }
}
