//! Tile pruning: the scan, skipping groups of units that cannot matter.
//!
//! Nearby units are grouped into tiles, tiles into tiles of tiles, and so on; each has a center and
//! a radius. By the triangle inequality a tile is skipped if, for every row in the packet,
//! distance to center − radius exceeds the best so far. That pays only if a packet's rows lie close
//! together, so they are first sorted by their nearest landmark.
//!
//! ```text
//! sort the block's rows by (nearest landmark, distance to it)
//! for each packet of rows:
//!     score the units around the rows' landmarks; reach = each row's best distance so far
//!     tiles = [the one tile that holds everything]
//!     for each level, from the top down:
//!         tiles = their children with distance to center ≤ reach + radius, for any row
//!     score the units of those tiles, except the ones that were scored first
//! ```
//!
//! 1. The reach is fixed before the descent, so a level is one run of the scan without a branch.
//! 2. Eight tiles make a larger one, so their centers are one group for that same scan.
//! 3. The reach is widened by the [`Tolerance`], so rounding never prunes a true winner.

mod points;

use fearless_simd::{dispatch, prelude::*};

pub use self::points::{Points, compact_order};
use super::fold::{Fold, Tolerance};
use super::frame::{Packet, SearchFrame, packets};
use super::scan::Groups;
use super::sink::{GROUP, Nearest, Sink};
use crate::error::Result;
use crate::matrix::Rows;
use crate::parallel::Runner;

/// The landmarks of a packet's rows are kept as the bits of one `u128`.
const MAX_LANDMARKS: usize = u128::BITS as usize;
/// Sorting a row then costs at most a sixteenth of scanning all units for it.
const MIN_UNITS_PER_LANDMARK: usize = 16;

/// How often each cut between tiles is made: once between far units, and once between means.
const CUT_ROUNDS: usize = 2;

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
    /// See [`Plan::reach_share`](super::plan::Plan::reach_share).
    pub reach_share: f32,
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
        let order = compact_order(points, GROUP, CUT_ROUNDS, runner)?;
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
        frame: &SearchFrame,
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
            reach_share: 1.0,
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
            let reach = reach * self.reach_share;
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

/// About how many landmarks a codebook of this many units has.
pub fn landmarks(units: usize) -> usize {
    (units / MIN_UNITS_PER_LANDMARK).min(MAX_LANDMARKS)
}
