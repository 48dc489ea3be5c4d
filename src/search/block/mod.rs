//! The search of one block of rows: a fast strategy first, then exact arithmetic on the few
//! units that its error bounds cannot tell apart.
//!
//! ```text
//! if pruning skips enough units for a few trial rows: sort the rows for it
//! else if the plan says so: screen packets by their bytes, for as long as the shortlists are short
//! for each packet of the other rows:
//!     score the units (all, or those that pruning leaves) and keep the k + 1 least scores
//! a row is proven if each of its scores exceeds the one before by more than rounding can
//! for each distinct row that is not proven:
//!     score again, and list every unit within rounding of the k-th score
//!     rank that list by the exact distance
//! ```
//!
//! 1. A packet has one row in each lane, so no score is ever reduced across a vector.
//! 2. Keeping one score more than is asked for shows whether the last one is in doubt.
//! 3. Whether a strategy pays depends on the block alone, so it is the same at every thread count.

mod screened;

use fearless_simd::{dispatch, prelude::*};

use super::fold::{Fold, Tolerance};
use super::frame::{Packet, packets};
use super::index::Index;
use super::plan::Plan;
use super::probe::Probes;
use super::prune::Route;
use super::scan::Groups;
use super::settle::{Found, Judge};
use super::sink::{GROUP, Nearest, Rank, Ranking, Shortlists, Sink};
use crate::error::Result;
use crate::matrix::Rows;
use crate::parallel::Runner;
use crate::simd::{MAX_LANES, set_bits};

/// Packets on which pruning is tried.
const TRIAL_PACKETS: usize = 4;
/// The units that pruning scores for one row, as a share of those for a packet of similar rows.
const SINGLE_ROW_SHARE: f64 = 0.45;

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
    pub fn search(&mut self, probes: &mut Probes) -> Result<()> {
        let (level, runner) = (self.runner.level(), self.runner);
        let mut pending: Vec<u32> = match self.plan.margin {
            Some(margin) => {
                let (cells, rows) = (
                    self.index.cells(false, runner)?,
                    (&self.index.frame, &self.rows),
                );
                dispatch!(level, simd => cells.probe(simd, rows, margin, probes, self.found, runner))?
            }
            None => (0..self.rows.count() as u32).collect(),
        };
        if pending.is_empty() {
            return Ok(());
        }
        let mut route = if self.plan.prune {
            self.route_if_it_pays(&pending)?
        } else {
            None
        };
        if let Some(route) = &route {
            pending.clone_from(&route.order);
        }
        let mut doubts = Vec::new();
        if route.is_none() && self.plan.screen && self.index.tolerance(true).fold == Fold::Squares {
            pending = dispatch!(level, simd => self.screen(simd, &pending, &mut doubts))?;
        }
        doubts.extend(self.rank(route.as_ref(), &pending)?.0);
        if let Some(route) = &mut route {
            // A shortlist must hold at least the unit that set its bar.
            route.reach_share = 1.0;
        }
        self.settle(route.as_ref(), doubts)
    }

    /// The rows sorted for pruning, if a trial shows that it pays. Sorting is costly, so a first
    /// trial needs none: it fills each packet with copies of one row.
    fn route_if_it_pays(&mut self, all: &[u32]) -> Result<Option<Route<'a>>> {
        let (tiles, frame, rows) = (self.index.tiles(self.runner)?, &self.index.frame, self.rows);
        let level = self.runner.level();
        let reach_share = self.plan.reach_share;
        let route = |members: &[u32]| {
            let mut route = dispatch!(level, simd => tiles.route(simd, frame, &rows, members))?;
            route.reach_share = reach_share;
            Ok(route)
        };
        if self.plan.forced {
            return route(all).map(Some);
        }
        let break_even = self.plan.pruning_break_even;
        let copies: Vec<u32> = spread(all, 1).flat_map(|&row| [row; MAX_LANES]).collect();
        if self.share_scored(&route(&copies)?, &copies)? > SINGLE_ROW_SHARE * break_even {
            return Ok(None);
        }
        let route = route(all)?;
        let packets: Vec<u32> = spread(&route.order, MAX_LANES).copied().collect();
        Ok((self.share_scored(&route, &packets)? <= break_even).then_some(route))
    }

    fn share_scored(&mut self, route: &Route, members: &[u32]) -> Result<f64> {
        let (_, scored) = self.rank(Some(route), members)?;
        Ok(scored as f64 / (members.len() * self.judge.units()) as f64)
    }

    /// Ranks the units by score for each of `members`. Returns the rows left in doubt, and the
    /// number of scores computed.
    fn rank(&mut self, route: Option<&Route>, members: &[u32]) -> Result<(Vec<Doubt>, usize)> {
        if members.is_empty() {
            return Ok((Vec::new(), 0));
        }
        dispatch!(self.runner.level(), simd => self.rank_packets(simd, route, members))
    }

    #[inline(always)]
    fn rank_packets<S: Simd>(
        &mut self,
        simd: S,
        route: Option<&Route>,
        members: &[u32],
    ) -> Result<(Vec<Doubt>, usize)> {
        let (k, mut doubts, mut scored) = (self.found.k, Vec::new(), 0);
        let mut packet = Packet::new(simd, &self.index.frame)?;
        let ids = self.layout(route)?.ids();
        let unit_at = |position: u32| ids.get(position as usize).copied().unwrap_or(0);
        let (mut ranking, mut lists) = (Ranking::new(simd, k), Default::default());
        for (members, next) in packets::<S>(members) {
            self.load(simd, &mut packet, members, next)?;
            let (tolerance, rows) = (self.tolerance(&packet), (members, packet.provable_size()));
            let groups;
            if k == 1 {
                let mut nearest = Nearest::new(simd);
                groups =
                    self.offer_units(simd, route, (&packet, members), &mut nearest, &mut lists)?;
                self.record::<S>(tolerance, rows, &nearest.ranks(simd), unit_at, &mut doubts);
            } else {
                ranking.reset(simd);
                groups =
                    self.offer_units(simd, route, (&packet, members), &mut ranking, &mut lists)?;
                self.record::<S>(tolerance, rows, &ranking.ranks, unit_at, &mut doubts);
            }
            scored += members.len() * groups * GROUP;
        }
        Ok((doubts, scored))
    }

    /// Loads `members`, and fails if they hold an infinity that no later step would see.
    #[inline(always)]
    fn load<S: Simd>(
        &mut self,
        simd: S,
        packet: &mut Packet<S>,
        members: &[u32],
        next: &[u32],
    ) -> Result<()> {
        packet.load(simd, &self.index.frame, &self.rows, members, next)?;
        if self.index.hides_infinity && packet.present().is_some() {
            self.judge.refuse_infinities(members)?;
        }
        Ok(())
    }

    /// Writes down the first k of k + 1 ranks, and notes the rows where they are too close to call.
    #[inline(always)]
    fn record<S: Simd>(
        &mut self,
        tolerance: &Tolerance,
        (members, size): (&[u32], S::f32s),
        ranks: &[Rank<S>],
        unit_at: impl Fn(u32) -> u32,
        doubts: &mut Vec<Doubt>,
    ) {
        let k = ranks.len() - 1;
        let trusted = ranks[0].0.simd_ge(0.0);
        let mut proven = trusted & size.is_finite();
        for pair in ranks.windows(2) {
            // A score that overflowed is only known to be large.
            proven &= pair[1]
                .0
                .min(f32::MAX)
                .simd_gt(tolerance.limit::<S>(pair[0].0, size));
        }
        let (units, scores) = (&mut self.found.units[..], &mut self.found.scores[..]);
        for (&row, &score) in members.iter().zip(ranks[0].0.as_slice()) {
            scores[row as usize] = score;
        }
        for (rank, (_, positions)) in ranks[..k].iter().enumerate() {
            for (&row, &position) in members.iter().zip(positions.as_slice()) {
                units[row as usize * k + rank] = unit_at(position);
            }
        }
        for lane in set_bits((!proven).to_bitmask() & ((1 << members.len()) - 1)) {
            let bar = if trusted.test(lane) {
                ranks[k - 1].0[lane]
            } else {
                f32::INFINITY
            };
            doubts.push(Doubt {
                row: members[lane],
                bar,
            });
        }
    }

    /// The units in the order that positions refer to.
    #[inline(always)]
    fn layout<'b>(&self, route: Option<&Route<'b>>) -> Result<&'b Groups>
    where
        'a: 'b,
    {
        route.map_or_else(|| self.index.groups(), |route| Ok(route.tiles.units()))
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
        route: Option<&Route>,
        (packet, members): (&Packet<S>, &[u32]),
        sink: &mut impl Sink<S>,
        lists: &mut [Vec<u32>; 2],
    ) -> Result<usize> {
        if self.judge.is_slow() {
            self.runner.check()?;
        }
        let tolerance = self.tolerance(packet);
        // Angles over some of the features obey no triangle inequality.
        if let Some(route) = route.filter(|_| !matches!(tolerance.fold, Fold::Angle(_))) {
            return Ok(route.search(simd, tolerance, (packet, members), sink, lists));
        }
        let groups = self.layout(route)?;
        groups.scan(simd, tolerance.fold, packet, 0..groups.count(), sink);
        Ok(groups.count())
    }

    /// Decides the rows in doubt. Equal rows, which make most ties, are decided once.
    fn settle(&mut self, route: Option<&Route>, mut doubts: Vec<Doubt>) -> Result<()> {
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
                    copies.push((last.row as usize, doubt.row as usize));
                }
                _ => distinct.push(doubt),
            }
        }
        if !distinct.is_empty() {
            dispatch!(self.runner.level(), simd => self.settle_packets(simd, route, &distinct))?;
        }
        for (source, target) in copies {
            self.found
                .units
                .copy_within(source * k..(source + 1) * k, target * k);
            self.found.scores[target] = self.found.scores[source];
        }
        Ok(())
    }

    #[inline(always)]
    fn settle_packets<S: Simd>(
        &mut self,
        simd: S,
        route: Option<&Route>,
        doubts: &[Doubt],
    ) -> Result<()> {
        let mut packet = Packet::new(simd, &self.index.frame)?;
        let (mut shortlists, mut lists) = (Shortlists::new(simd), Default::default());
        let ids = self.layout(route)?.ids();
        for doubts in doubts.chunks(S::f32s::LEN) {
            let members: Vec<u32> = doubts.iter().map(|doubt| doubt.row).collect();
            packet.load(simd, &self.index.frame, &self.rows, &members, &[])?;
            let bar = S::f32s::from_fn(simd, |lane| doubts[lane.min(doubts.len() - 1)].bar);
            let bar = self.index.widen::<S>(bar, packet.size);
            shortlists.reset(bar, self.tolerance(&packet).limit::<S>(bar, packet.size));
            self.offer_units(
                simd,
                route,
                (&packet, &members),
                &mut shortlists,
                &mut lists,
            )?;
            for (&row, list) in members.iter().zip(&shortlists.lists) {
                let units = list
                    .iter()
                    .filter_map(|&position| ids.get(position as usize).copied());
                self.judge.decide(row, units, self.found, self.runner)?;
            }
        }
        Ok(())
    }
}

/// [`TRIAL_PACKETS`] runs of `run` rows, evenly spaced.
fn spread(rows: &[u32], run: usize) -> impl Iterator<Item = &u32> {
    let stride = rows.len().div_ceil(run).div_ceil(TRIAL_PACKETS);
    rows.chunks(run).skip(stride / 2).step_by(stride).flatten()
}
