//! A block's search by screening: byte bounds, then `f32` scores of the shortlist.

use fearless_simd::prelude::*;

use super::{Block, Doubt};
use crate::error::Result;
use crate::memory::{Aligned, push};
use crate::search::fold::{Fold, squares_between, squares_where_present};
use crate::search::frame::{Packet, packets};
use crate::search::screen::{Candidate, PACKETS, Screen, score_all};
use crate::search::sink::{Rank, Ranking, vacant};
use crate::simd::MAX_LANES;

/// Rows larger than this in the frame could overflow the screen's arithmetic.
const MAX_SCREENED_SIZE: f32 = 1e15;

/// A packet that waits for its shortlist.
#[derive(Clone, Copy)]
struct Waiting<'a, S: Simd> {
    members: &'a [u32],
    /// See [`Packet::provable_size`].
    size: S::f32s,
    complete: bool,
}

/// Space for scoring a packet's shortlist.
struct Finals<S: Simd> {
    candidates: Vec<Candidate>,
    /// The packet's rows in the frame.
    rows: Aligned<f32>,
    /// Round `i` holds each row's `i`-th candidate.
    rounds: Vec<Rank<S>>,
    ranking: Ranking<S>,
}

impl Block<'_> {
    /// Ranks the units for those of `all` that screening suits, and returns the rest.
    #[inline(always)]
    pub(super) fn screen<S: Simd>(
        &mut self,
        simd: S,
        all: &[u32],
        doubts: &mut Vec<Doubt>,
    ) -> Result<Vec<u32>> {
        // The other threads may be waiting for these bytes, so they cannot help to make them.
        let (units, frame) = (self.index.bytes(&self.runner.alone())?, &self.index.frame);
        let (k, features) = (self.found.k, self.rows.cols());
        let mut packet = Packet::new(simd, frame)?;
        let mut screens: [_; PACKETS] = [
            Screen::new(simd, units, features, k)?,
            Screen::new(simd, units, features, k)?,
        ];
        let mut finals = Finals {
            candidates: Vec::new(),
            rows: Aligned::zeros(S::f32s::LEN * frame.padded())?,
            rounds: Vec::new(),
            ranking: Ranking::new(simd, k),
        };
        let (mut queue, mut rest) = (packets::<S>(all), Vec::new());
        // How many more candidates screening may list and still pay.
        let allowed = self.plan.longest_shortlist * S::f32s::LEN;
        let mut credit = allowed as isize;
        while credit >= 0 {
            let mut batch = [None; PACKETS];
            for (slot, screen) in batch.iter_mut().zip(&mut screens) {
                for (members, next) in &mut queue {
                    self.load(simd, &mut packet, members, next)?;
                    if self.tolerance(&packet).fold == Fold::Squares
                        && packet.size.simd_lt(MAX_SCREENED_SIZE).all_true()
                    {
                        screen.load(simd, &packet, members.len());
                        *slot = Some(Waiting::<S> {
                            members,
                            size: packet.provable_size(),
                            complete: packet.present().is_none(),
                        });
                        break;
                    }
                    rest.extend(members);
                }
            }
            if batch[0].is_none() {
                break;
            }
            if self.judge.is_slow() {
                self.runner.check()?;
            }
            score_all(simd, &mut screens);
            for (waiting, screen) in batch.into_iter().flatten().zip(&mut screens) {
                screen.shortlist(simd, 2 * allowed, &mut finals.candidates)?;
                credit += allowed as isize - finals.candidates.len() as isize;
                if finals.candidates.len() > 2 * allowed {
                    rest.extend(waiting.members);
                    continue;
                }
                self.score_candidates(simd, waiting, &mut finals)?;
                let tolerance = self.index.tolerance(true).across_lanes(features);
                let ranks = &finals.ranking.ranks;
                self.record::<S>(
                    &tolerance,
                    (waiting.members, waiting.size),
                    ranks,
                    |unit| unit,
                    doubts,
                );
            }
        }
        rest.extend(queue.flat_map(|(members, _)| members));
        Ok(rest)
    }

    /// Ranks each row's candidates by their `f32` scores.
    #[inline(always)]
    fn score_candidates<S: Simd>(
        &self,
        simd: S,
        waiting: Waiting<S>,
        finals: &mut Finals<S>,
    ) -> Result<()> {
        let (frame, width) = (&self.index.frame, self.index.frame.padded());
        for (&row, out) in waiting
            .members
            .iter()
            .zip(finals.rows.chunks_exact_mut(width))
        {
            frame.place_row(simd, &self.rows, row as usize, out);
        }
        let mut counts = [0; MAX_LANES];
        finals.rounds.clear();
        for &Candidate { lane, unit } in &finals.candidates {
            let lane = lane as usize;
            let (row, weights) = (&finals.rows[lane * width..][..width], self.index.unit(unit));
            let score = if waiting.complete {
                squares_between(simd, row, weights)
            } else {
                squares_where_present(simd, row, weights)
            };
            if counts[lane] == finals.rounds.len() {
                push(&mut finals.rounds, vacant(simd))?;
            }
            let round = &mut finals.rounds[counts[lane]];
            (round.0[lane], round.1[lane]) = (score, unit);
            counts[lane] += 1;
        }
        finals.ranking.reset(simd);
        for &round in &finals.rounds {
            finals.ranking.insert(round);
        }
        Ok(())
    }
}
