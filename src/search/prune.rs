//! Tile pruning: the scan, skipping groups of units that cannot matter.
//!
//! Nearby units are grouped into tiles, tiles into tiles of tiles, and so on; each has a center and
//! a radius. By the triangle inequality a tile is skipped if, for every row in the packet,
//! distance to center − radius exceeds the best so far. That pays only if a packet's rows lie close
//! together, so they are first sorted by their nearest landmark.

use fearless_simd::{dispatch, prelude::*};

use super::fold::{Fold, Tolerance, length_between, squares_between};
use super::frame::{Frame, Packet, packets};
use super::scan::{GROUP, Groups};
use super::sink::{Nearest, Sink};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::{Aligned, collected, filled};
use crate::parallel::Runner;
use crate::simd::add_multiple;

const MAX_LANDMARKS: usize = u128::BITS as usize;
const NUDGES: usize = 5;
const MIN_UNITS_PER_LANDMARK: usize = 16;

/// The tiles of a codebook. Point `i` of a level is the center of group `i` of the level below.
pub struct Tiles {
    /// The units come first, and the last level is a single group.
    levels: Vec<Groups>,
    /// The radii of the points of each level but the first.
    radii: Vec<Vec<f32>>,
    /// The centers of equal runs of units.
    landmarks: Groups,
    /// The length of those runs in groups, as a power of two.
    landmark_shift: u32,
}

/// A block's rows in an order that suits pruning.
pub struct Route<'a> {
    pub tiles: &'a Tiles,
    /// The rows, similar ones together.
    pub order: Vec<u32>,
    /// Each row's nearest landmark.
    homes: Vec<u8>,
}

/// The units in the frame, as rows padded to whole vectors.
#[derive(Clone, Copy)]
struct Points<'a> {
    values: &'a [f32],
    width: usize,
}

impl Tiles {
    /// Builds the tiles over `units`, which has `width` values a row.
    pub fn new(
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
        let order = tile_order(points, runner)?;
        let spans = std::iter::successors(Some(GROUP), |span| Some(span * GROUP));
        let spans: Vec<usize> = spans.take_while(|&span| span < order.len()).collect();
        let upper = runner.map(spans.into_iter(), |span| {
            let mut centers = points.centers(&order, span)?;
            let tiles = order.chunks(span).zip(centers.chunks_exact_mut(width));
            let radii: Vec<f32> = tiles
                .map(|(members, center)| dispatch!(runner.level(), simd => points.enclose(simd, fold, members, center)))
                .collect();
            Ok((Groups::numbered(&centers, width, features)?, radii))
        })?;
        let (mut levels, radii): (Vec<_>, Vec<_>) = upper.into_iter().unzip();
        levels.insert(
            0,
            Groups::new(order.iter().map(|&id| (id, points.get(id))), features)?,
        );

        let span = order
            .len()
            .div_ceil(MAX_LANDMARKS)
            .next_power_of_two()
            .max(MIN_UNITS_PER_LANDMARK);
        let landmarks = Groups::numbered(&points.centers(&order, span)?, width, features)?;
        Ok(Self {
            levels,
            radii,
            landmarks,
            landmark_shift: (span / GROUP).ilog2(),
        })
    }

    /// The units, in the order of the tiles.
    pub fn units(&self) -> &Groups {
        &self.levels[0]
    }

    /// Sorts a block's rows by their nearest landmark.
    #[inline(always)]
    pub fn route<S: Simd>(
        &self,
        simd: S,
        frame: &Frame,
        rows: &Rows,
        members: &[u32],
    ) -> Result<Route<'_>> {
        let (mut packet, mut keys) = (Packet::new(simd, frame)?, Vec::with_capacity(members.len()));
        for (members, next) in packets::<S>(members) {
            packet.load(simd, frame, rows, members, next)?;
            let mut nearest = Nearest::new(simd);
            self.landmarks
                .scan_squares(simd, &packet, 0..self.landmarks.count(), &mut nearest);
            // Rows far from their landmark need many tiles, so they are kept together too.
            let (score, landmark) = nearest.ranks(simd)[0];
            let key = landmark << 24 | score.to_bits() >> 8;
            let keyed = key.as_slice().iter().zip(members);
            keys.extend(keyed.map(|(&key, &row)| u64::from(key) << 32 | u64::from(row)));
        }
        let mut homes = vec![0; rows.count()];
        keys.iter()
            .for_each(|&key| homes[key as u32 as usize] = (key >> 56) as u8);
        keys.sort_unstable();
        Ok(Route {
            tiles: self,
            order: keys.iter().map(|&key| key as u32).collect(),
            homes,
        })
    }
}

impl Route<'_> {
    /// Offers the sink every unit that may matter to the packet's rows, and returns the number of
    /// groups scored. The units around the rows' landmarks come first and set the bar. Then each
    /// level's surviving tiles are listed without a branch, and scored in one run.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        tolerance: &Tolerance,
        (packet, members): (&Packet<S>, &[u32]),
        sink: &mut impl Sink<S>,
        [list, next]: &mut [Vec<u32>; 2],
    ) -> usize {
        let Tiles {
            levels,
            radii,
            landmark_shift,
            ..
        } = self.tiles;
        let (mut homes, mut scored) = (0u128, 0);
        list.clear();
        for &row in members {
            let home = u32::from(self.homes[row as usize]);
            if homes >> home & 1 == 0 {
                homes |= 1 << home;
                list.extend(
                    home << landmark_shift
                        ..((home + 1) << landmark_shift).min(levels[0].count() as u32),
                );
            }
        }
        for is_last in [false, true] {
            levels[0].scan(
                simd,
                tolerance.fold,
                packet,
                list.iter().map(|&group| group as usize),
                sink,
            );
            scored += list.len();
            if is_last {
                break;
            }
            let reach =
                (tolerance.reach::<S>(sink.bar(), packet.size) + tolerance.floor) * tolerance.slack;
            list.splice(.., [0]);
            for (centers, radii) in levels[1..].iter().zip(radii).rev() {
                next.resize(list.len() * GROUP, 0);
                let mut survivors = Survivors {
                    tolerance,
                    reach,
                    radii,
                    tiles: next,
                    count: 0,
                };
                centers.scan(
                    simd,
                    tolerance.fold,
                    packet,
                    list.iter().map(|&group| group as usize),
                    &mut survivors,
                );
                let count = survivors.count;
                next.truncate(count);
                scored += list.len();
                std::mem::swap(list, next);
            }
            list.retain(|group| homes >> (group >> landmark_shift) & 1 == 0);
        }
        scored
    }
}

/// Lists the tiles that are within reach of any row.
struct Survivors<'a, S: Simd> {
    tolerance: &'a Tolerance,
    reach: S::f32s,
    radii: &'a [f32],
    tiles: &'a mut [u32],
    count: usize,
}

impl<S: Simd> Sink<S> for Survivors<'_, S> {
    #[inline(always)]
    fn offer(&mut self, simd: S, scores: [S::f32s; GROUP], group: usize) {
        for (place, score) in scores.into_iter().enumerate() {
            let tile = group * GROUP + place;
            let Some(&radius) = self.radii.get(tile) else {
                break;
            };
            let length = S::f32s::splat(simd, radius).mul_add(self.tolerance.slack, self.reach);
            // A score that overflowed proves nothing.
            let beyond = score
                .min(f32::MAX)
                .simd_gt(self.tolerance.score_at::<S>(length));
            self.tiles[self.count] = tile as u32;
            self.count += usize::from(beyond.any_false());
        }
    }

    #[inline(always)]
    fn bar(&self) -> S::f32s {
        self.reach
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
    fn enclose<S: Simd>(&self, simd: S, fold: Fold, members: &[u32], center: &mut [f32]) -> f32 {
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
/// again and again across their longest direction.
fn tile_order(points: Points, runner: &Runner) -> Result<Vec<u32>> {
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
                if part.len() > GROUP {
                    let middle =
                        dispatch!(runner.level(), simd => cut(simd, points, part, &mut poles));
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
    poles: &mut [Aligned<f32>; 2],
) -> usize {
    let run = GROUP.pow((part.len() - 1).ilog(GROUP));
    let middle = part.len().div_ceil(run) / 2 * run;
    // A few dozen members give a first direction, and the halves' means a better one.
    let some = part
        .iter()
        .step_by(part.len().div_ceil(32))
        .map(|member| member.1);
    let pole = points.farthest(simd, some.clone(), points.get(part[0].1));
    poles[0].copy_from_slice(pole);
    poles[1].copy_from_slice(points.farthest(simd, some, pole));
    for round in 0..2 {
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
