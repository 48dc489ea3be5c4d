//! A block's search by screening: byte bounds, then `f32` scores of the shortlist.

use fearless_simd::prelude::*;

use super::Block;
use crate::error::Result;
use crate::memory::Aligned;
use crate::search::fold::squares_between;
use crate::search::frame::Packet;
use crate::search::screen::{BytePacket, PACKETS};
use crate::search::sink::Shortlists;

/// Rows larger than this in the frame could overflow the screen's arithmetic.
const MAX_SCREENED_SIZE: f32 = 1e15;

impl Block<'_> {
    /// Decides what it can of `members` by screening, and returns the rest.
    #[inline(always)]
    pub(super) fn screen<S: Simd>(&mut self, simd: S, members: &[u32]) -> Result<Vec<u32>> {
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
            Aligned::zeros(frame.padded())?,
            Vec::new(),
        );
        let (mut rest, mut screened, mut listed) = (Vec::new(), 0.0, 0.0);
        let longest = self
            .plan
            .longest_shortlist(self.judge.units(), self.rows.cols());
        for batch in members.chunks(PACKETS * lanes) {
            if listed > screened * longest {
                rest.extend(batch);
                continue;
            }
            self.runner.check()?;
            let (mut sizes, mut usable) = ([packet.size; PACKETS], [0; PACKETS]);
            for (i, members) in batch.chunks(lanes).enumerate() {
                let next = members[members.len() - 1] + 1..self.rows.count() as u32;
                packet.load(
                    simd,
                    frame,
                    &self.rows,
                    members,
                    &next.take(lanes).collect::<Vec<_>>(),
                )?;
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
                    screened += 1.0;
                    if usable[i] >> lane & 1 == 0 {
                        rest.push(row);
                        listed += 2.0 * longest;
                        continue;
                    }
                    listed += list.len() as f64;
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
        let tolerance = self.index.tolerance(true).across_lanes(self.rows.cols());
        // Only the first k + 1 need to be in order.
        for rank in 0..scored.len().min(k + 1) {
            let least = scored[rank..]
                .iter()
                .zip(rank..)
                .map(|(scored, at)| u64::from(scored.0.to_bits()) << 32 | at as u64)
                .min();
            scored.swap(rank, least.map_or(rank, |key| key as u32 as usize));
        }
        let (mut proven, mut limit) = (true, f32::INFINITY);
        for rank in 0..k.min(scored.len() - 1) {
            limit = tolerance.limit::<S>(S::f32s::splat(simd, scored[rank].0), size)[0];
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
