//! The search of one block of rows: a fast strategy first, then exact arithmetic on the few
//! units that its error bounds cannot tell apart.
//!
//! A strategy is tried on a few packets and dropped if it does not pay. That depends on the block
//! alone, so it is the same at every thread count.

use fearless_simd::{dispatch, prelude::*};

use super::fold::{Fold, Tolerance};
use super::frame::Packet;
use super::index::{Index, Plan};
use super::prune::{Tiles, Visit, squares_between};
use super::scan::{GROUP, Ranking, Shortlists, Sink};
use super::screen::{BytePacket, PACKETS};
use super::settle::{Found, Judge};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::filled;
use crate::parallel::Runner;
use crate::simd::{MAX_LANES, set_bits};

/// Packets on which pruning is tried.
const TRIAL_PACKETS: usize = 8;
/// Scoring one shortlisted unit costs about as much as scanning this many.
const SHORTLIST_COST: usize = 6;
/// Rows larger than this in the frame could overflow the screen's arithmetic.
const MAX_SCREENED_SIZE: f32 = 1e15;

/// One block's search.
pub struct Block<'a> {
    pub index: &'a Index,
    pub judge: Judge<'a>,
    /// The block's rows, embedded.
    pub rows: Rows<'a>,
    pub found: &'a mut Found,
    pub runner: &'a Runner<'a>,
    pub plan: Plan,
}

/// A row whose k nearest the scores did not prove, with the k-th least score.
#[derive(Clone, Copy)]
struct Doubt {
    row: u32,
    bar: f32,
}

impl<'a> Block<'a> {
    /// Fills in `found` for every row.
    pub fn search(&mut self) -> Result<()> {
        let level = self.runner.level();
        let mut pending: Vec<u32> = (0..self.rows.count() as u32).collect();
        let mut tiles = None;
        if self.plan.prune {
            let candidate = self.index.tiles(self.runner)?;
            let mut sorted = pending.clone();
            dispatch!(level, simd => candidate.sort_rows(simd, &self.index.frame, &self.rows, &mut sorted))?;
            if self.plan.forced || self.pruning_pays(candidate, &sorted)? {
                (tiles, pending) = (Some(candidate), sorted);
            }
        }
        if tiles.is_none() && self.plan.screen && self.index.tolerance(true).fold == Fold::Squares {
            pending = dispatch!(level, simd => self.screen(simd, &pending))?;
        }
        let (doubts, _) = self.rank(tiles, &pending)?;
        self.settle(tiles, doubts)
    }

    fn pruning_pays(&mut self, tiles: &Tiles, sorted: &[u32]) -> Result<bool> {
        let packets = sorted.chunks(MAX_LANES);
        let stride = packets.len().div_ceil(TRIAL_PACKETS);
        let trial: Vec<u32> = packets
            .skip(stride / 2)
            .step_by(stride)
            .flatten()
            .copied()
            .collect();
        let (_, units_scored) = self.rank(Some(tiles), &trial)?;
        let break_even = if self.plan.screen { 0.25 } else { 0.75 };
        Ok(units_scored as f64 <= break_even * (trial.len() * self.judge.units()) as f64)
    }

    /// Ranks the units by score for each of `members`. Returns the rows left in doubt, and the
    /// number of scores computed.
    fn rank(&mut self, tiles: Option<&Tiles>, members: &[u32]) -> Result<(Vec<Doubt>, usize)> {
        if members.is_empty() {
            return Ok((Vec::new(), 0));
        }
        dispatch!(self.runner.level(), simd => self.rank_packets(simd, tiles, members))
    }

    #[inline(always)]
    fn rank_packets<S: Simd>(
        &mut self,
        simd: S,
        tiles: Option<&Tiles>,
        members: &[u32],
    ) -> Result<(Vec<Doubt>, usize)> {
        let (k, mut doubts, mut scored) = (self.found.k, Vec::new(), 0);
        let mut packet = Packet::new(simd, &self.index.frame)?;
        let (mut ranking, mut stack) = (Ranking::new(simd, k), Vec::new());
        for members in members.chunks(S::f32s::LEN) {
            packet.load(simd, &self.index.frame, &self.rows, members)?;
            if packet.present().is_some() {
                self.judge.refuse_infinities(members)?;
            }
            ranking.reset(simd);
            scored += members.len()
                * GROUP
                * self.offer_units(simd, tiles, &packet, &mut ranking, &mut stack)?;

            let tolerance = self.tolerance(&packet);
            let trusted = ranking.ranks[0].0.simd_ge(0.0);
            let mut proven = trusted & packet.size.is_finite() & !packet.blank;
            for pair in ranking.ranks.windows(2) {
                // A score that overflowed is only known to be large.
                proven &= pair[1]
                    .0
                    .min(f32::MAX)
                    .simd_gt(tolerance.limit::<S>(pair[0].0, packet.size));
            }
            for (lane, &row) in members.iter().enumerate() {
                self.found.scores[row as usize] = ranking.ranks[0].0[lane];
            }
            for (rank, (_, units)) in ranking.ranks[..k].iter().enumerate() {
                for (&row, &unit) in members.iter().zip(units.as_slice()) {
                    self.found.units[row as usize * k + rank] = unit;
                }
            }
            let bar = trusted.select(ranking.bar(), S::f32s::splat(simd, f32::INFINITY));
            for lane in set_bits((!proven).to_bitmask() & ((1 << members.len()) - 1)) {
                doubts.push(Doubt {
                    row: members[lane],
                    bar: bar[lane],
                });
            }
        }
        Ok((doubts, scored))
    }

    #[inline(always)]
    fn tolerance<S: Simd>(&self, packet: &Packet<S>) -> &'a Tolerance {
        self.index.tolerance(packet.present().is_none())
    }

    /// Offers the sink all units, or those that pruning leaves. Returns the groups scored.
    #[inline(always)]
    fn offer_units<S: Simd>(
        &self,
        simd: S,
        tiles: Option<&Tiles>,
        packet: &Packet<S>,
        sink: &mut impl Sink<S>,
        stack: &mut Vec<Visit<S>>,
    ) -> Result<usize> {
        if self.judge.is_slow() {
            self.runner.check()?;
        }
        let tolerance = self.tolerance(packet);
        // Angles over some of the features obey no triangle inequality.
        if let Some(tiles) = tiles.filter(|_| !matches!(tolerance.fold, Fold::Angle(_))) {
            return Ok(tiles.search(simd, tolerance, packet, sink, stack));
        }
        let groups = self.index.groups()?;
        groups.scan(simd, tolerance.fold, packet, sink);
        Ok(groups.count())
    }

    /// Decides the rows in doubt. Equal rows, which make most ties, are decided once.
    fn settle(&mut self, tiles: Option<&Tiles>, mut doubts: Vec<Doubt>) -> Result<()> {
        let k = self.found.k;
        doubts.sort_unstable_by_key(|doubt| {
            (
                self.found.units[doubt.row as usize * k],
                doubt.bar.to_bits(),
            )
        });
        let (mut distinct, mut copies) = (Vec::<Doubt>::new(), Vec::new());
        for doubt in doubts {
            match distinct.last() {
                Some(last)
                    if last.bar == doubt.bar && self.judge.same_rows(last.row, doubt.row) =>
                {
                    copies.push((last.row as usize * k, doubt.row as usize * k));
                }
                _ => distinct.push(doubt),
            }
        }
        if !distinct.is_empty() {
            dispatch!(self.runner.level(), simd => self.settle_packets(simd, tiles, &distinct))?;
        }
        for (source, target) in copies {
            self.found.units.copy_within(source..source + k, target);
        }
        Ok(())
    }

    #[inline(always)]
    fn settle_packets<S: Simd>(
        &mut self,
        simd: S,
        tiles: Option<&Tiles>,
        doubts: &[Doubt],
    ) -> Result<()> {
        let mut packet = Packet::new(simd, &self.index.frame)?;
        let (mut shortlists, mut stack) = (Shortlists::new(simd), Vec::new());
        for doubts in doubts.chunks(S::f32s::LEN) {
            let members: Vec<u32> = doubts.iter().map(|doubt| doubt.row).collect();
            packet.load(simd, &self.index.frame, &self.rows, &members)?;
            let bar = S::f32s::from_fn(simd, |lane| doubts[lane.min(doubts.len() - 1)].bar);
            let bar = self.index.widen::<S>(bar);
            shortlists.reset(bar, self.tolerance(&packet).limit::<S>(bar, packet.size));
            self.offer_units(simd, tiles, &packet, &mut shortlists, &mut stack)?;
            for (&row, list) in members.iter().zip(&shortlists.lists) {
                self.judge
                    .decide(row, list.iter().copied(), self.found, self.runner)?;
            }
        }
        Ok(())
    }

    /// Decides what it can of `members` by screening, and returns the rest.
    #[inline(always)]
    fn screen<S: Simd>(&mut self, simd: S, members: &[u32]) -> Result<Vec<u32>> {
        let (screen, frame, lanes) = (
            self.index.screen(self.runner)?,
            &self.index.frame,
            S::f32s::LEN,
        );
        let mut packet = Packet::new(simd, frame)?;
        let k = self.found.k;
        let mut bytes: [_; PACKETS] = [
            BytePacket::new(simd, screen, k)?,
            BytePacket::new(simd, screen, k)?,
        ];
        let (mut shortlists, mut placed, mut scored) = (
            Shortlists::new(simd),
            filled(0.0, frame.padded())?,
            Vec::new(),
        );
        let (mut rest, mut screened, mut listed) = (Vec::new(), 0, 0);
        for batch in members.chunks(PACKETS * lanes) {
            if !self.plan.forced && listed * SHORTLIST_COST > screened * self.judge.units() {
                rest.extend(batch);
                continue;
            }
            self.runner.check()?;
            let (mut sizes, mut usable) = ([packet.size; PACKETS], [0; PACKETS]);
            for (i, members) in batch.chunks(lanes).enumerate() {
                packet.load(simd, frame, &self.rows, members)?;
                bytes[i].load(simd, &packet);
                sizes[i] = packet.size;
                usable[i] = (packet.complete & packet.size.simd_lt(MAX_SCREENED_SIZE)).to_bitmask();
            }
            if usable != [0; PACKETS] {
                screen.bound(simd, &mut bytes);
            }
            for (i, members) in batch.chunks(lanes).enumerate() {
                bytes[i].shortlist(&mut shortlists, S::mask32s::from_bitmask(simd, usable[i]));
                for (lane, (&row, list)) in members.iter().zip(&shortlists.lists).enumerate() {
                    screened += 1;
                    if usable[i] >> lane & 1 == 0 {
                        rest.push(row);
                        listed += self.judge.units() / SHORTLIST_COST + 1;
                        continue;
                    }
                    listed += list.len();
                    frame.place_row(simd, &self.rows, row as usize, &mut placed);
                    scored.clear();
                    for &unit in list {
                        scored.push((squares_between(simd, &placed, self.index.unit(unit)), unit));
                    }
                    self.decide_scored(simd, row, sizes[i][lane], &mut scored)?;
                }
            }
        }
        Ok(rest)
    }

    /// Decides a row from the scores of a shortlist that holds its k nearest.
    #[inline(always)]
    fn decide_scored<S: Simd>(
        &mut self,
        simd: S,
        row: u32,
        size: f32,
        scored: &mut [(f32, u32)],
    ) -> Result<()> {
        let (k, size) = (self.found.k, S::f32s::splat(simd, size));
        scored.sort_unstable_by_key(|(score, _)| score.to_bits());
        let (mut proven, mut limit) = (true, f32::INFINITY);
        for rank in 0..k.min(scored.len() - 1) {
            limit = self
                .index
                .tolerance(true)
                .limit::<S>(S::f32s::splat(simd, scored[rank].0), size)[0];
            proven &= scored[rank + 1].0 > limit;
        }
        self.found.scores[row as usize] = scored[0].0;
        if proven {
            let units = &mut self.found.units[row as usize * k..][..k];
            units
                .iter_mut()
                .zip(scored)
                .for_each(|(unit, scored)| *unit = scored.1);
            return Ok(());
        }
        let rivals = scored
            .iter()
            .enumerate()
            .filter(|(rank, scored)| *rank < k || scored.0 <= limit);
        self.judge.decide(
            row,
            rivals.map(|(_, scored)| scored.1),
            self.found,
            self.runner,
        )
    }
}
