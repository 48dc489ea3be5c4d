//! Low-precision screening: byte dot products rule out nearly all units.
//!
//! A row x is rounded to x̂ = step · signed bytes, and so is a unit, with one step for each group.
//! The length |x̂ − ŵ| then costs a quarter of an instruction a feature, and by the triangle
//! inequality it is within |x − x̂| + |w − ŵ| of the true one. Only the units whose interval starts
//! below the end of the k-th best are shortlisted.
//!
//! A missing value counts as 0, which adds w² to the squared length. The most that any unit has
//! there widens the row's intervals.

mod bytes;

use fearless_simd::prelude::*;

use self::bytes::ByteRows;
pub use self::bytes::ByteUnits;
use super::frame::Packet;
use super::sink::{GROUP, Ranking, Sink, least, vacant};
use crate::error::Result;
use crate::memory::{filled, push};
use crate::simd::MAX_LANES;

/// Byte dot products over more features than this could overflow `i32`.
pub const MAX_FEATURES: usize = 1 << 15;
/// Packets screened together, so that each load of a unit's bytes is used twice.
pub const PACKETS: usize = 2;
/// With more groups a feature than this, storing all scores takes longer than working out the few
/// that matter a second time.
const STORED_GROUPS_PER_FEATURE: usize = 3;

/// The screening of one packet.
pub struct Screen<'a, S: Simd> {
    units: &'a ByteUnits,
    rows: ByteRows<S>,
    /// Above every unit's score; but below, in a lane without a row or without values.
    ceiling: S::f32s,
    /// Each group's least score.
    least: Vec<S::f32s>,
    /// Each group's scores, if they are stored.
    scores: Vec<[S::f32s; GROUP]>,
    /// The greatest |x̂ − ŵ| − |w − ŵ| of a unit that is among the k nearest.
    reach: S::f32s,
    /// The groups that may be within reach.
    contenders: Vec<u32>,
    /// For k > 1: the ends of the best intervals.
    ranking: Option<Ranking<S>>,
}

/// A row of a packet, and a unit that may be among its nearest.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub lane: u32,
    pub unit: u32,
}

/// Scores every unit for the packets that were loaded.
#[inline(always)]
pub fn score_all<S: Simd>(simd: S, screens: &mut [Screen<S>; PACKETS]) {
    // Sixteen sums fit in registers only with AVX-512.
    if S::f32s::LEN == 16 {
        return score_together(simd, screens);
    }
    for screen in screens {
        score_together(simd, std::array::from_mut(screen));
    }
}

/// `N` is 1 or 2.
#[inline(always)]
fn score_together<S: Simd, const N: usize>(simd: S, screens: &mut [Screen<S>; N]) {
    let units = screens[0].units;
    // The least score so far, and the error of the group that has it.
    let mut leaders = [[S::f32s::splat(simd, f32::INFINITY); 2]; N];
    for (number, group) in units.groups.iter().enumerate() {
        let mut rows = [&screens[0].rows; N];
        rows[N - 1] = &screens[N - 1].rows;
        let scores = units.scores(simd, number, rows);
        for i in 0..N {
            let (least, [score, error]) = (least::<S>(scores[i]), leaders[i]);
            let own_error = S::f32s::splat(simd, group.error);
            leaders[i] = [
                least.min(score),
                least.simd_lt(score).select(own_error, error),
            ];
            screens[i].least[number] = least;
            if let Some(stored) = screens[i].scores.get_mut(number) {
                *stored = scores[i];
            }
        }
    }
    for (screen, [score, error]) in screens.iter_mut().zip(leaders) {
        screen.set_bar(screen.rows.length(score) + error);
    }
}

impl<'a, S: Simd> Screen<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, units: &'a ByteUnits, features: usize, k: usize) -> Result<Self> {
        let (zero, groups) = (S::f32s::splat(simd, 0.0), units.groups.len());
        let stored = groups <= STORED_GROUPS_PER_FEATURE * features;
        Ok(Self {
            units,
            rows: ByteRows::new(simd, units)?,
            ceiling: zero,
            least: filled(zero, groups)?,
            scores: filled([zero; GROUP], if stored { groups } else { 0 })?,
            reach: zero,
            contenders: filled(0, groups)?,
            ranking: if k > 1 {
                Some(Ranking::new(simd, k))
            } else {
                None
            },
        })
    }

    /// Takes a packet of `rows` rows.
    #[inline(always)]
    pub fn load(&mut self, simd: S, packet: &Packet<S>, rows: usize) {
        self.rows.load(simd, self.units, packet);
        let wanted =
            packet.provable_size().is_finite() & S::mask32s::from_bitmask(simd, (1 << rows) - 1);
        self.ceiling = wanted.select(S::f32s::splat(simd, f32::MAX), -vacant(simd).0);
    }

    /// After [`score_all`], lists the candidates. It stops once there are more than `most`.
    #[inline(always)]
    pub fn shortlist(
        &mut self,
        simd: S,
        most: usize,
        candidates: &mut Vec<Candidate>,
    ) -> Result<()> {
        if let Some(mut ranking) = self.ranking.take() {
            self.rank_ends(simd, &mut ranking);
            self.ranking = Some(ranking);
        }
        let count = self.list_contenders();
        candidates.clear();
        for &group in &self.contenders[..count] {
            let (limit, mut pairs) = (self.limit(self.units.groups[group as usize].error), 0u128);
            for (place, score) in self.scores_of(simd, group).into_iter().enumerate() {
                pairs |= u128::from(score.simd_le(limit).to_bitmask()) << (place * MAX_LANES);
            }
            while pairs != 0 {
                let bit = pairs.trailing_zeros();
                let (place, lane) = (bit / MAX_LANES as u32, bit % MAX_LANES as u32);
                push(
                    candidates,
                    Candidate {
                        lane,
                        unit: group * GROUP as u32 + place,
                    },
                )?;
                pairs &= pairs - 1;
            }
            if candidates.len() > most {
                break;
            }
        }
        Ok(())
    }

    /// Sets the bar to the k-th least end of an interval: first among the groups' best units, and
    /// then among all those of the groups that this leaves.
    #[inline(always)]
    fn rank_ends(&mut self, simd: S, ranking: &mut Ranking<S>) {
        ranking.reset(simd);
        for (least, groups) in self
            .least
            .chunks(GROUP)
            .zip(self.units.groups.chunks(GROUP))
        {
            let mut ends = [vacant(simd).0; GROUP];
            for ((end, &least), group) in ends.iter_mut().zip(least).zip(groups) {
                *end = self.rows.length(least) + group.error;
            }
            ranking.offer(simd, ends, 0);
        }
        self.set_bar(ranking.bar());
        ranking.reset(simd);
        let count = self.list_contenders();
        for &group in &self.contenders[..count] {
            let mut ends = self.scores_of(simd, group);
            for end in &mut ends {
                *end = self.rows.length(*end) + self.units.groups[group as usize].error;
            }
            ranking.offer(simd, ends, 0);
        }
        self.set_bar(ranking.bar());
    }

    /// Takes a length that k units' |x̂ − ŵ| + |w − ŵ| do not exceed.
    #[inline(always)]
    fn set_bar(&mut self, bar: S::f32s) {
        let farthest = bar + self.rows.error;
        self.reach = farthest.mul_add(farthest, self.rows.unknown).sqrt() + self.rows.error;
    }

    /// The greatest score within reach, for a unit with this error.
    #[inline(always)]
    fn limit(&self, error: f32) -> S::f32s {
        self.rows.score_at(self.reach + error).min(self.ceiling)
    }

    /// Fills `contenders` without a branch, and returns their number.
    #[inline(always)]
    fn list_contenders(&mut self) -> usize {
        let (limit, mut count) = (self.limit(self.units.error), 0);
        for (least, group) in self.least.iter().zip(0..) {
            self.contenders[count] = group;
            count += usize::from(least.simd_le(limit).any_true());
        }
        count
    }

    #[inline(always)]
    fn scores_of(&self, simd: S, group: u32) -> [S::f32s; GROUP] {
        match self.scores.get(group as usize) {
            Some(&stored) => stored,
            None => self.units.scores(simd, group as usize, [&self.rows])[0],
        }
    }
}
