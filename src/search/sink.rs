//! What a search does with the scores of each group of units. Every lane is a row of its own.

use fearless_simd::prelude::*;

use crate::simd::{MAX_LANES, set_bits};

/// Units scored together: enough independent sums to hide the latency of a multiply-add.
pub const GROUP: usize = 8;

/// A score, and the position of the unit that has it.
pub type Rank<S> = (<S as Simd>::f32s, <S as Simd>::u32s);

/// A receiver of scores.
pub trait Sink<S: Simd> {
    /// Takes the scores of one group.
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize);

    /// The score that a unit must rival to matter.
    fn bar(&self) -> S::f32s;

    /// Runs a scan. A sink that fits in registers lends it a copy, which can stay there.
    #[inline(always)]
    fn hold(&mut self, scan: impl FnOnce(&mut Self)) {
        scan(self);
    }
}

/// The least score and the runner-up, in half the operations of a [`Ranking`].
///
/// Seen as a table with a row for each group, the least score is where the best row meets the best
/// column, and the runner-up is the second best row or the second best column.
#[derive(Clone, Copy)]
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

/// A rank that any score beats.
#[inline(always)]
pub fn vacant<S: Simd>(simd: S) -> Rank<S> {
    (S::f32s::splat(simd, f32::INFINITY), S::u32s::splat(simd, 0))
}

/// The least of a group's scores.
#[inline(always)]
pub fn least<S: Simd>([a, b, c, d, e, f, g, h]: [S::f32s; GROUP]) -> S::f32s {
    a.min(b).min(c.min(d)).min(e.min(f).min(g.min(h)))
}

/// `N` steps of an insertion sort, without branches. The last rank keeps no position.
///
/// All newcomers pass one rank before the next, so each rank is loaded and stored once.
#[inline(always)]
fn insert<S: Simd, const N: usize>(ranks: &mut [Rank<S>], mut newcomers: [Rank<S>; N]) {
    let [leaders @ .., last] = ranks else { return };
    for rank in leaders {
        let mut held = *rank;
        for new in &mut newcomers {
            let nearer = new.0.simd_lt(held.0);
            (held, *new) = (
                (new.0.min(held.0), nearer.select(new.1, held.1)),
                (new.0.max(held.0), nearer.select(held.1, new.1)),
            );
        }
        *rank = held;
    }
    for new in newcomers {
        last.0 = last.0.min(new.0);
    }
}

#[inline(always)]
fn ranked<S: Simd>(score: S::f32s, position: usize) -> Rank<S> {
    (score, S::u32s::splat(score.token(), position as u32))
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
            insert::<S, 1>(&mut columns, [ranked::<S>(score, place)]);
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
    fn offer(&mut self, _: S, scores: [S::f32s; GROUP], group: usize) {
        for (column, score) in self.columns.iter_mut().zip(scores) {
            // No score is negative but −∞, so their bits are in order. Some processors have twice
            // as many units for the integer minimum, and the scan keeps the others busy.
            let bits = column.bitcast::<S::i32s>().min(score.bitcast::<S::i32s>());
            *column = bits.bitcast();
        }
        insert::<S, 1>(
            &mut self.rows,
            [ranked::<S>(least::<S>(scores), group * GROUP)],
        );
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.rows[0].0
    }

    #[inline(always)]
    fn hold(&mut self, scan: impl FnOnce(&mut Self)) {
        let mut held = *self;
        scan(&mut held);
        *self = held;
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

    /// Takes one more score for each row.
    #[inline(always)]
    pub fn insert(&mut self, rank: Rank<S>) {
        insert::<S, 1>(&mut self.ranks, [rank]);
    }
}

impl<S: Simd> Sink<S> for Ranking<S> {
    #[inline(always)]
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize) {
        let (last, mut newcomers) = (self.ranks[self.ranks.len() - 1].0, [vacant(simd); GROUP]);
        for place in 0..GROUP {
            newcomers[place] = ranked::<S>(scores[place], group * GROUP + place);
        }
        // Few ranks are passed faster than a branch is guessed wrong.
        if self.ranks.len() > 3 {
            let mut entering = 0u64;
            for (place, score) in scores.iter().enumerate() {
                entering |= u64::from(score.simd_lt(last).any_true()) << place;
            }
            if entering.count_ones() < GROUP as u32 / 2 {
                for place in set_bits(entering) {
                    self.insert(newcomers[place]);
                }
                return;
            }
        }
        // Four at a time fit in sixteen registers.
        let [a, b, c, d, e, f, g, h] = newcomers;
        insert::<S, 4>(&mut self.ranks, [a, b, c, d]);
        insert::<S, 4>(&mut self.ranks, [e, f, g, h]);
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
}

impl<S: Simd> Sink<S> for Shortlists<S> {
    #[inline(always)]
    fn offer(&mut self, _: S, scores: [S::f32s; GROUP], group: usize) {
        for (place, score) in scores.into_iter().enumerate() {
            for lane in set_bits((!score.simd_gt(self.limit)).to_bitmask()) {
                self.lists[lane].push((group * GROUP + place) as u32);
            }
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
