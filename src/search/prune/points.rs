//! The geometry of tiles: which units go together, and the ball around them.

use fearless_simd::{dispatch, prelude::*};

use crate::error::Result;
use crate::memory::{Aligned, collected, filled};
use crate::parallel::Runner;
use crate::search::fold::{Fold, length_between, squares_between};
use crate::search::sink::GROUP;
use crate::simd::add_multiple;

/// How often a ball's center is moved towards its farthest member.
const NUDGES: usize = 5;

/// The units in the frame, as rows padded to whole vectors.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub values: &'a [f32],
    pub width: usize,
}

impl<'a> Points<'a> {
    #[inline(always)]
    pub fn get(&self, id: u32) -> &'a [f32] {
        &self.values[id as usize * self.width..][..self.width]
    }

    /// The mean of each run of `span` points in `order`.
    #[inline(always)]
    pub fn centers(&self, order: &[u32], span: usize) -> Result<Vec<f32>> {
        let mut centers = filled(0.0, order.len().div_ceil(span) * self.width)?;
        for (center, members) in centers.chunks_exact_mut(self.width).zip(order.chunks(span)) {
            self.mean(members.iter().copied(), center);
        }
        Ok(centers)
    }

    #[inline(always)]
    fn mean(&self, members: impl ExactSizeIterator<Item = u32>, out: &mut [f32]) {
        let share = 1.0 / members.len() as f32;
        out.fill(0.0);
        for id in members {
            add_multiple(out, share, self.get(id));
        }
    }

    /// The radius of a ball around `members`. Nudging the center towards the farthest of them
    /// shrinks the ball, which saves a quarter of the search.
    #[inline(always)]
    pub fn enclose<S: Simd>(
        &self,
        simd: S,
        fold: Fold,
        members: &[u32],
        center: &mut [f32],
    ) -> f32 {
        for nudge in 0..NUDGES {
            let farthest = self.farthest(simd, members.iter().copied(), center);
            let share = 1.0 / (nudge + NUDGES) as f32;
            center.iter_mut().for_each(|value| *value *= 1.0 - share);
            add_multiple(center, share, farthest);
        }
        let mut radius = 0.0f32;
        for &id in members {
            radius = radius.max(length_between(simd, fold, self.get(id), center));
        }
        radius
    }

    /// The member that is farthest from `start`.
    #[inline(always)]
    fn farthest<S: Simd>(
        &self,
        simd: S,
        members: impl Iterator<Item = u32>,
        start: &[f32],
    ) -> &'a [f32] {
        let mut best = 0;
        for id in members {
            best = best.max(
                u64::from(squares_between(simd, self.get(id), start).to_bits()) << 32
                    | u64::from(id),
            );
        }
        self.get(best as u32)
    }
}

/// A unit, and which side of a cut it lies on.
type Member = (f32, u32);

/// An order in which each aligned run of 8, 64, 512... points is compact: the points are halved
/// again and again across their longest direction, down to runs of `least_run`. Each cut is made
/// `rounds` times, between the means of the halves that the one before gave.
pub fn compact_order(
    points: Points,
    least_run: usize,
    rounds: usize,
    runner: &Runner,
) -> Result<Vec<u32>> {
    let count = points.values.len() / points.width;
    let mut order = collected((0..count as u32).map(|id| (0.0, id)))?;
    let mut parts = vec![&mut order[..]];
    // Each job makes one cut while the parts are few, and all the rest once they can be shared out.
    while !parts.is_empty() {
        let to_the_end = parts.len() >= 8;
        let rests = runner.map(parts.into_iter(), |part| {
            let mut poles = [Aligned::zeros(points.width)?, Aligned::zeros(points.width)?];
            let mut rest = vec![part];
            while let Some(part) = rest.pop() {
                if part.len() > least_run {
                    let middle =
                        dispatch!(runner.level(), simd => cut(simd, points, part, [least_run, rounds], &mut poles));
                    rest.extend(<[_; 2]>::from(part.split_at_mut(middle)));
                }
                match rest.last() {
                    _ if !to_the_end => break,
                    Some(part) if part.len() > 1000 => runner.check()?,
                    _ => {}
                }
            }
            Ok(rest)
        })?;
        parts = rests.into_iter().flatten().collect();
    }
    collected(order.into_iter().map(|(_, id)| id))
}

/// Sorts `part` into two halves of whole tiles, and returns where the second begins.
#[inline(always)]
fn cut<S: Simd>(
    simd: S,
    points: Points,
    part: &mut [Member],
    [least_run, rounds]: [usize; 2],
    poles: &mut [Aligned<f32>; 2],
) -> usize {
    let run = GROUP.pow((part.len() - 1).ilog(GROUP)).max(least_run);
    let middle = part.len().div_ceil(run) / 2 * run;
    // A few dozen members give a first direction, and the halves' means a better one.
    let some = part
        .iter()
        .step_by(part.len().div_ceil(32))
        .map(|member| member.1);
    let pole = points.farthest(simd, some.clone(), points.get(part[0].1));
    poles[0].copy_from_slice(pole);
    poles[1].copy_from_slice(points.farthest(simd, some, pole));
    for round in 0..rounds {
        if round > 0 {
            for (pole, half) in poles.iter_mut().zip(<[_; 2]>::from(part.split_at(middle))) {
                points.mean(half.iter().map(|member| member.1), pole);
            }
        }
        for (side, id) in part.iter_mut() {
            let point = points.get(*id);
            *side =
                squares_between(simd, point, &poles[0]) - squares_between(simd, point, &poles[1]);
        }
        select_middle(part, middle);
    }
    middle
}

fn select_middle(part: &mut [Member], middle: usize) {
    part.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
}
