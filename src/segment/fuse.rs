//! Fusing adjacent units, best first, in layers of doubling tolerance.
//!
//! The cost of fusing is the rise in χ² divided by an allowance. Each layer sorts the borders whose
//! cost is below its tolerance and fuses along those that still are when their turn comes. That is
//! nearly the order of a priority queue, in linear time.

use fearless_simd::dispatch;

use super::plane::Moments;
use super::sets::Sets;
use crate::error::Result;
use crate::memory::{collected, filled, reserved};
use crate::parallel::Runner;

/// The borders in one job: enough work to repay handing it to another thread.
const JOB_LINKS: usize = 2048;

/// The border between two units.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub ends: [u32; 2],
    pub length: f32,
    cost: f32,
}

impl Link {
    #[inline(always)]
    pub fn new(a: u32, b: u32, length: u32) -> Self {
        Self {
            ends: [a, b],
            length: length as f32,
            cost: 0.0,
        }
    }
}

/// Adds up the links that have the same ends, and drops those whose ends are one unit.
pub fn merge_parallel(links: &mut Vec<Link>) {
    links.retain_mut(|link| {
        let [a, b] = link.ends;
        link.ends = [a.min(b), a.max(b)];
        a != b
    });
    links.sort_unstable_by_key(|link| u64::from(link.ends[0]) << 32 | u64::from(link.ends[1]));
    links.dedup_by(|later, first| {
        let parallel = later.ends == first.ends;
        first.length += if parallel { later.length } else { 0.0 };
        parallel
    });
}

/// A surface fitted to some pixels, which can take in another's.
pub trait Model: Copy + Sync {
    fn absorb(&mut self, other: &Self);
    /// χ².
    fn misfit(&self) -> f64;
    /// The number of pixels.
    fn size(&self) -> f64;
}

impl Model for Moments {
    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        *self += other;
    }

    #[inline(always)]
    fn misfit(&self) -> f64 {
        self.fit().1
    }

    #[inline(always)]
    fn size(&self) -> f64 {
        self.count
    }
}

/// Units being fused. A fused unit is kept under the least of its members' numbers.
pub struct Fusion<M> {
    pub units: Vec<M>,
    pub sets: Sets,
    /// The borders between fused units, each once.
    pub links: Vec<Link>,
    misfits: Vec<f64>,
    changed: Vec<bool>,
    /// While borders are being united: each unit's first, and each border's next.
    first: Vec<u32>,
    next: Vec<u32>,
}

impl<M: Model> Fusion<M> {
    pub fn new(units: Vec<M>, links: Vec<Link>) -> Result<Self> {
        let mut fusion = Self {
            sets: Sets::new(units.len())?,
            misfits: collected(units.iter().map(M::misfit))?,
            changed: filled(true, units.len())?,
            first: filled(u32::MAX, units.len())?,
            next: filled(0, links.len())?,
            units,
            links,
        };
        fusion.unite_links();
        Ok(fusion)
    }

    /// Fuses while the rise in χ² is within `tolerances[1]` allowances, starting from
    /// `tolerances[0]`. The allowance of two units and their border is zero if they must stay apart.
    /// `fused` is told each pair, the survivor first.
    #[inline(always)]
    pub fn run(
        &mut self,
        tolerances: [f32; 2],
        allowance: impl Fn([usize; 2], [&M; 2], f64) -> f64 + Sync,
        mut fused: impl FnMut([usize; 2], [&M; 2]),
        runner: &Runner,
    ) -> Result<()> {
        let [mut tolerance, last] = tolerances;
        let mut queue: Vec<u64> = reserved(self.links.len())?;
        self.changed.fill(true);
        loop {
            runner.check()?;
            queue.clear();
            let mut least = f32::INFINITY;
            self.update_costs(&allowance, runner)?;
            for (index, &Link { cost, .. }) in self.links.iter().enumerate() {
                least = least.min(cost);
                if cost <= tolerance {
                    queue.push(u64::from(cost.to_bits()) << 32 | index as u64);
                }
            }
            self.changed.fill(false);
            if least > last {
                return Ok(());
            }
            queue.sort_unstable();
            for (turn, &entry) in queue.iter().enumerate() {
                if turn % (1 << 16) == 0xffff {
                    runner.check()?;
                }
                let link = self.links[entry as u32 as usize];
                let (a, b) = (self.sets.find(link.ends[0]), self.sets.find(link.ends[1]));
                if a == b {
                    continue;
                }
                let ends = [a.min(b) as usize, a.max(b) as usize];
                let (cost, union, misfit) = self.trial(ends, link.length, &allowance);
                // The first is taken as it was judged, so every layer makes progress.
                if cost <= tolerance || turn == 0 {
                    fused(ends, [&self.units[ends[0]], &self.units[ends[1]]]);
                    self.sets.join(a, b);
                    (self.units[ends[0]], self.misfits[ends[0]]) = (union, misfit);
                    self.changed[ends[0]] = true;
                }
            }
            self.unite_links();
            tolerance = (2.0 * tolerance).max(least).min(last);
        }
    }

    /// Works out anew the cost of each border of a unit that has changed.
    fn update_costs(
        &mut self,
        allowance: &(impl Fn([usize; 2], [&M; 2], f64) -> f64 + Sync),
        runner: &Runner,
    ) -> Result<()> {
        let mut links = std::mem::take(&mut self.links);
        let outcome = runner.for_each(links.chunks_mut(JOB_LINKS), |links| {
            dispatch!(runner.level(), _ => for link in links {
                let ends = link.ends.map(|unit| unit as usize);
                if self.changed[ends[0]] | self.changed[ends[1]] {
                    link.cost = self.trial(ends, link.length, allowance).0;
                }
            });
            Ok(())
        });
        self.links = links;
        outcome
    }

    /// The cost of fusing two units, their union and its χ².
    #[inline(always)]
    fn trial(
        &self,
        [a, b]: [usize; 2],
        length: f32,
        allowance: &impl Fn([usize; 2], [&M; 2], f64) -> f64,
    ) -> (f32, M, f64) {
        let allowed = allowance([a, b], [&self.units[a], &self.units[b]], length.into());
        let mut union = self.units[a];
        if allowed <= 0.0 {
            return (f32::INFINITY, union, 0.0);
        }
        union.absorb(&self.units[b]);
        let misfit = union.misfit();
        let rise = (misfit - self.misfits[a] - self.misfits[b]).max(0.0);
        ((rise / allowed) as f32, union, misfit)
    }

    /// Points the borders at the fused units, drops the inner ones and adds up the parallel ones.
    fn unite_links(&mut self) {
        let mut kept = 0;
        for index in 0..self.links.len() {
            let link = self.links[index];
            let (a, b) = (self.sets.find(link.ends[0]), self.sets.find(link.ends[1]));
            if a == b {
                continue;
            }
            // A border is filed under its smaller unit, which has few of them.
            let rank = |unit: u32| (self.units[unit as usize].size(), unit);
            let ends = if rank(a) < rank(b) { [a, b] } else { [b, a] };
            let mut twin = self.first[ends[0] as usize];
            while twin != u32::MAX && self.links[twin as usize].ends[1] != ends[1] {
                twin = self.next[twin as usize];
            }
            if twin == u32::MAX {
                self.next[kept] = std::mem::replace(&mut self.first[ends[0] as usize], kept as u32);
                self.links[kept] = Link { ends, ..link };
                kept += 1;
            } else {
                self.links[twin as usize].length += link.length;
            }
        }
        self.links.truncate(kept);
        for link in &self.links {
            self.first[link.ends[0] as usize] = u32::MAX;
        }
    }

    /// Numbers the fused units from 0. Returns each first unit's number, the units and their borders.
    pub fn finish(self) -> (Vec<u32>, Vec<M>, Vec<Link>) {
        let (numbers, _) = self.sets.numbered();
        let (mut units, mut links, mut count) = (self.units, self.links, 0);
        for (unit, &number) in numbers.iter().enumerate() {
            if number as usize == count {
                units[count] = units[unit];
                count += 1;
            }
        }
        units.truncate(count);
        for link in &mut links {
            link.ends = link.ends.map(|unit| numbers[unit as usize]);
        }
        (numbers, units, links)
    }
}
