//! Tile pruning: the scan, skipping groups of units that cannot matter.
//!
//! Nearby units are grouped into tiles, tiles into tiles of tiles, and so on; each has a centre and
//! a radius. By the triangle inequality a tile is skipped if, for every row in the packet,
//! distance to centre − radius exceeds the best so far. That pays only if a packet's rows lie close
//! together, so they are first sorted by their nearest landmark.

use fearless_simd::prelude::*;

use super::fold::{Fold, Tolerance};
use super::frame::{Frame, Packet};
use super::scan::{GROUP, Groups, Ranking, Sink};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{collected, filled};
use crate::parallel::Runner;
use crate::simd::MAX_LANES;

const MAX_LANDMARKS: usize = 128;
const MIN_UNITS_PER_LANDMARK: usize = 16;

/// The tiles of a codebook. Point `i` of a level is the centre of group `i` of the level below.
pub struct Tiles {
    /// The units come first, and the last level is a single group.
    levels: Vec<Groups>,
    /// The radii of the points of each level but the first.
    radii: Vec<Vec<f32>>,
    landmarks: Groups,
}

/// A group that the search has yet to enter.
#[derive(Clone, Copy)]
pub struct Visit<S: Simd> {
    center_score: S::f32s,
    radius: f32,
    level: u32,
    group: u32,
}

/// The units in the frame, as rows padded to whole vectors.
#[derive(Clone, Copy)]
struct Points<'a> {
    values: &'a [f32],
    width: usize,
}

impl Tiles {
    /// Builds the tiles over `units`, which has `width` values a row.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        units: &[f32],
        width: usize,
        features: usize,
        fold: Fold,
        runner: &Runner,
    ) -> Result<Self> {
        let points = Points {
            values: units,
            width,
        };
        let order = tile_order(simd, points, runner)?;
        let mut levels = vec![Groups::new(
            order.iter().map(|&id| (id, points.get(id))),
            features,
        )?];
        let (mut radii, mut span) = (Vec::new(), GROUP);
        while span < order.len() {
            let centers = points.centers(&order, span)?;
            let mut level_radii = filled(0.0f32, order.len().div_ceil(span))?;
            let tiles = order.chunks(span).zip(centers.chunks_exact(width));
            for (radius, (members, center)) in level_radii.iter_mut().zip(tiles) {
                for &id in members {
                    *radius = radius.max(length_between(simd, fold, points.get(id), center));
                }
            }
            levels.push(Groups::numbered(&centers, width, features)?);
            radii.push(level_radii);
            span *= GROUP;
        }
        let span = order.len().div_ceil(MAX_LANDMARKS).next_power_of_two();
        let landmarks = points.centers(&order, span.max(MIN_UNITS_PER_LANDMARK))?;
        Ok(Self {
            levels,
            radii,
            landmarks: Groups::numbered(&landmarks, width, features)?,
        })
    }

    /// Reorders `members` so that similar rows are neighbours.
    #[inline(always)]
    pub fn sort_rows<S: Simd>(
        &self,
        simd: S,
        frame: &Frame,
        rows: &Rows,
        members: &mut [u32],
    ) -> Result<()> {
        let (mut packet, mut ranking) = (Packet::new(simd, frame)?, Ranking::new(simd, 1));
        let mut keys = Vec::with_capacity(members.len());
        for members in members.chunks(S::f32s::LEN) {
            packet.load(simd, frame, rows, members)?;
            ranking.reset(simd);
            for group in 0..self.landmarks.count() {
                ranking.offer(
                    simd,
                    self.landmarks.squares(simd, &packet, group),
                    self.landmarks.ids(group),
                );
            }
            // Rows far from their landmark need many tiles, so they are kept together too.
            let (score, landmark) = ranking.ranks[0];
            let key = landmark << 24 | score.to_bits() >> 8;
            let keyed = key.as_slice().iter().zip(members);
            keys.extend(keyed.map(|(&key, &row)| u64::from(key) << 32 | u64::from(row)));
        }
        keys.sort_unstable();
        members
            .iter_mut()
            .zip(keys)
            .for_each(|(member, key)| *member = key as u32);
        Ok(())
    }

    /// Offers the sink every unit that may matter to it, nearest tiles first. Returns the number
    /// of groups that it scored.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        tolerance: &Tolerance,
        packet: &Packet<S>,
        sink: &mut impl Sink<S>,
        stack: &mut Vec<Visit<S>>,
    ) -> usize {
        let (zero, top) = (S::f32s::splat(simd, 0.0), self.levels.len() as u32 - 1);
        let mut reach = tolerance.reach::<S>(sink.bar(), packet.size);
        let mut scored = 0;
        stack.push(Visit {
            center_score: zero,
            radius: 0.0,
            level: top,
            group: 0,
        });
        while let Some(visit) = stack.pop() {
            if visit.is_beyond(reach, tolerance) {
                continue;
            }
            let (level, group) = (visit.level as usize, visit.group as usize);
            let scores = self.levels[level].score(simd, tolerance.fold, packet, group);
            let ids = self.levels[level].ids(group);
            scored += 1;
            if level == 0 {
                sink.offer(simd, scores, ids);
                reach = tolerance.reach::<S>(sink.bar(), packet.size);
                continue;
            }
            // Scores are not negative, so their bits sort as they do.
            let mut keys = [0; GROUP];
            for (position, key) in keys.iter_mut().enumerate() {
                *key = scores[position].reduce_min().to_bits() & !7 | position as u32;
            }
            let mut far_to_near = [0; GROUP];
            for (position, key) in keys.iter().enumerate() {
                far_to_near[keys.iter().filter(|other| *other > key).count()] = position;
            }
            for position in far_to_near {
                if let Some(&group) = ids.get(position) {
                    let radius = self.radii[level - 1][group as usize];
                    let center_score = scores[position];
                    let child = Visit {
                        center_score,
                        radius,
                        level: visit.level - 1,
                        group,
                    };
                    stack.push(child);
                    stack.truncate(stack.len() - usize::from(child.is_beyond(reach, tolerance)));
                }
            }
        }
        scored
    }
}

impl<S: Simd> Visit<S> {
    #[inline(always)]
    fn is_beyond(&self, reach: S::f32s, tolerance: &Tolerance) -> bool {
        let limit =
            tolerance.score_at::<S>((reach + self.radius + tolerance.floor) * tolerance.slack);
        // A score that overflowed proves nothing.
        (self.center_score.min(f32::MAX).simd_gt(limit)).all_true()
    }
}

impl<'a> Points<'a> {
    #[inline(always)]
    fn get(&self, id: u32) -> &'a [f32] {
        &self.values[id as usize * self.width..][..self.width]
    }

    /// The mean of each run of `span` points in `order`.
    #[inline(always)]
    fn centers(&self, order: &[u32], span: usize) -> Result<Vec<f32>> {
        let mut centers = filled(0.0, order.len().div_ceil(span) * self.width)?;
        for (center, members) in centers.chunks_exact_mut(self.width).zip(order.chunks(span)) {
            let share = 1.0 / members.len() as f32;
            for &id in members {
                center
                    .iter_mut()
                    .zip(self.get(id))
                    .for_each(|(sum, value)| *sum += value * share);
            }
        }
        Ok(centers)
    }

    /// The member that is farthest from `start`.
    #[inline(always)]
    fn farthest<S: Simd>(&self, simd: S, members: &[(f32, u32)], start: &[f32]) -> &'a [f32] {
        let mut best = (-1.0, 0);
        // A few dozen members give the direction well enough.
        for &(_, id) in members.iter().step_by(members.len().div_ceil(32)) {
            let score = squares_between(simd, self.get(id), start);
            if score > best.0 {
                best = (score, id);
            }
        }
        self.get(best.1)
    }
}

/// An order in which each aligned run of 8, 64, 512... points is compact: the points are halved
/// again and again across their longest direction.
#[inline(always)]
fn tile_order<S: Simd>(simd: S, points: Points, runner: &Runner) -> Result<Vec<u32>> {
    let count = points.values.len() / points.width;
    let mut order = collected((0..count as u32).map(|id| (0.0f32, id)))?;
    let mut parts = vec![&mut order[..]];
    while let Some(part) = parts.pop() {
        if part.len() <= GROUP {
            continue;
        }
        if part.len() > 1000 {
            runner.check()?;
        }
        let pole = points.farthest(simd, part, points.get(part[0].1));
        let other_pole = points.farthest(simd, part, pole);
        for (side, id) in part.iter_mut() {
            let point = points.get(*id);
            *side = squares_between(simd, point, pole) - squares_between(simd, point, other_pole);
        }
        let run = GROUP.pow((part.len() - 1).ilog(GROUP));
        let middle = part.len().div_ceil(run) / 2 * run;
        part.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        parts.extend(<[_; 2]>::from(part.split_at_mut(middle)));
    }
    collected(order.into_iter().map(|(_, id)| id))
}

/// A fold's first sum between two padded rows, with features across the lanes.
#[inline(always)]
fn fold_between<S: Simd>(simd: S, fold: Fold, a: &[f32], b: &[f32]) -> S::f32s {
    let mut sums = [S::f32s::splat(simd, 0.0); 2];
    for (a, b) in a
        .chunks_exact(S::f32s::LEN)
        .zip(b.chunks_exact(S::f32s::LEN))
    {
        sums = fold.step(
            sums,
            S::f32s::from_slice(simd, a),
            S::f32s::from_slice(simd, b),
            None,
        );
    }
    sums[0]
}

/// Σ (a − b)² over two rows whose length is a multiple of [`MAX_LANES`].
#[inline(always)]
pub fn squares_between<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    debug_assert!(a.len().is_multiple_of(MAX_LANES));
    fold_between(simd, Fold::Squares, a, b).reduce_sum()
}

/// The length between two padded rows, or an upper bound on it.
#[inline(always)]
fn length_between<S: Simd>(simd: S, fold: Fold, a: &[f32], b: &[f32]) -> f32 {
    match fold {
        Fold::Squares | Fold::Angle(_) => squares_between(simd, a, b).sqrt(),
        Fold::Absolute => fold_between(simd, Fold::Absolute, a, b).reduce_sum(),
        Fold::Largest => fold_between(simd, Fold::Largest, a, b).reduce_max(),
        Fold::Norms(ends) => (squares_between(simd, a, b) * ends.count_ones() as f32).sqrt(),
    }
}
