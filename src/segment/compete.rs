//! Pixels compete again: each goes to the nearby plane unit that suits its neighborhood best.
//!
//! With e = r² a pixel's squared residual, a unit's cost at a pixel is
//!
//! ```text
//! mean over the window of (min(e, CAP) + STRANGER · [the pixel is not the unit's yet])
//!     + OWN · max(e − CAP, 0) + TIEBREAK · e
//!     + up to WRONG_SIDE beyond the line where its plane meets a rival's
//! ```
//!
//! The window averages the noise, the second term keeps jumps sharp, and the third places a crease
//! where the two planes meet, which they fix far better than its own pixels do. Pixels that no unit
//! suits start new units.
//!
//! ```text
//! for each tile:
//!     rivals = the units that hold a pixel within MARGIN of it
//!     if one rival holds all of it and fits it: keep it as it is
//!     for each rival: cost of each pixel, as above
//!     for each two rivals whose planes meet in the tile: charge both for the other's side
//!     each pixel goes to its cheapest rival, unless it is an OUTLIER to all
//!     each connected part of a rival's pixels is a piece; the rest seed new units
//! ```
//!
//! 1. A row of the tile with its margins is one vector of 16 lanes, so the window's sum along the
//!    row is a few rotations, and down the columns a running sum.
//! 2. Sets of pixels are bit masks, so finding connected parts takes a few shifts.
//! 3. Most tiles lie inside one unit. Their stored moments decide them without reading a pixel.

use fearless_simd::{f32x16, i32x16, mask32x16, prelude::*};

use super::bits::{self, LEFT_HALF, TILE, TOP_HALF};
use super::graph::NO_UNIT;
use super::mosaic::{Draft, Mosaic};
use super::plane::POOR_FIT;
use super::whitened::{MARGIN, Whitened};
use crate::surface::vector::dot;

// The costs are in σ², and were tuned on simulated scans.

/// A pixel adds at most this to its neighbors' costs, so that a jump does not spread.
const CAP: f32 = 8.0;
/// Keeps a border from wandering where two planes fit equally well.
const STRANGER: f32 = 0.3;
/// The weights of a pixel's own e: of its part above the cap, and of all of it.
const OWN: f32 = 0.5;
const TIEBREAK: f32 = 0.02;
const WRONG_SIDE: f32 = 2.0;
/// No unit wins a pixel whose e is above this.
const OUTLIER: f32 = 60.0;
/// A tile without rivals is left alone while its mean e is below this.
const CALM: f64 = 3.0;
/// Two planes make a crease only if they are this many σ apart at the smaller one's center.
const DISTINCT: f64 = 0.7;
/// The most units that compete for one tile.
const RIVALS: usize = 12;
/// A seed with fewer pixels is never cut in two.
const SMALLEST_CUT: f64 = 8.0;

/// A unit as the pixels see it.
#[derive(Debug, Clone, Copy)]
pub struct Contender {
    pub plane: [f64; 3],
    /// Its typical ray over its typical σ.
    pub ray: [f64; 3],
    pub size: f64,
}

/// One round of competition.
pub struct Competition<'a> {
    pub frame: &'a Whitened,
    pub mosaic: &'a Mosaic,
    /// By unit; none for a unit that takes no part.
    pub contenders: &'a [Option<Contender>],
    /// The window's radius, from 1 to [`MARGIN`].
    pub radius: usize,
}

/// The units near one tile.
struct Rivals {
    count: usize,
    units: [u32; RIVALS],
    /// Their pixels in the 3×3 tiles around it.
    held: [[u64; 9]; RIVALS],
}

/// Per rival and row of the tile.
pub struct Scores<S: Simd> {
    residual: [[f32x16<S>; TILE]; RIVALS],
    cost: [[f32x16<S>; TILE]; RIVALS],
}

impl<S: Simd> Scores<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zeros = [[f32x16::splat(simd, 0.0); TILE]; RIVALS];
        Self {
            residual: zeros,
            cost: zeros,
        }
    }
}

impl Competition<'_> {
    /// Shares out one tile.
    #[inline(always)]
    pub fn decide<S: Simd>(&self, simd: S, tile: usize, scores: &mut Scores<S>, draft: &mut Draft) {
        let (frame, present) = (self.frame, self.frame.present(tile));
        if present == 0 {
            return;
        }
        let corner = frame.corner(tile);
        let mut rivals = Rivals {
            count: 0,
            units: [0; RIVALS],
            held: [[0; 9]; RIVALS],
        };
        self.find_rivals(corner, &mut rivals);
        if rivals.count == 1 && rivals.held[0][4] == present && bits::is_connected(present) {
            let moments = frame.moments(simd, tile, present);
            let plane = self.contender(rivals.units[0]).plane;
            if moments.misfit_of(plane) < CALM * moments.count {
                return draft.push(tile, present, rivals.units[0], moments, f32::INFINITY);
            }
        }
        for rival in 0..rivals.count {
            match self.radius {
                1 => self.score::<S, 1>(simd, corner, &rivals, rival, scores),
                2 => self.score::<S, 2>(simd, corner, &rivals, rival, scores),
                3 => self.score::<S, 3>(simd, corner, &rivals, rival, scores),
                _ => self.score::<S, 4>(simd, corner, &rivals, rival, scores),
            }
            for other in 0..rival {
                self.respect_crease(simd, &rivals, [rival, other], scores);
            }
        }
        let (won, gains) = self.winners(simd, rivals.count, scores);
        let mut rest = present;
        for (&unit, won) in rivals.units[..rivals.count].iter().zip(won) {
            let mut mask = won & present;
            rest &= !mask;
            while mask != 0 {
                let part = bits::take_component(&mut mask);
                if part & frame.measured(tile) == 0 {
                    continue;
                }
                let mut gain = f32x16::splat(simd, 0.0);
                for (j, &row) in gains.iter().enumerate() {
                    let inside =
                        mask32x16::from_bitmask(simd, (part >> (TILE * j) & 0xff) << MARGIN);
                    gain = inside.select(gain + row, gain);
                }
                draft.push(
                    tile,
                    part,
                    unit,
                    frame.moments(simd, tile, part),
                    gain.reduce_sum(),
                );
            }
        }
        seed(simd, frame, tile, rest, draft);
    }

    #[inline(always)]
    fn contender(&self, unit: u32) -> &Contender {
        self.contenders[unit as usize]
            .as_ref()
            .expect("only contenders become rivals")
    }

    /// Collects the contenders that hold a pixel within [`MARGIN`] of the tile, its own first.
    #[inline(always)]
    fn find_rivals(&self, (top, left): (usize, usize), rivals: &mut Rivals) {
        let [down, across] = self.frame.grid.tiles;
        let rows = [
            (top > 0, !TOP_HALF),
            (true, u64::MAX),
            (top / TILE + 1 < down, TOP_HALF),
        ];
        let cols = [
            (left > 0, !LEFT_HALF),
            (true, u64::MAX),
            (left / TILE + 1 < across, LEFT_HALF),
        ];
        for place in [4, 1, 3, 5, 7, 0, 2, 6, 8] {
            let ((has_row, near_row), (has_col, near_col)) = (rows[place / 3], cols[place % 3]);
            if !(has_row && has_col) {
                continue;
            }
            let beside = [top / TILE + place / 3 - 1, left / TILE + place % 3 - 1];
            for piece in self.mosaic.pieces_at(beside) {
                let near = piece.mask & near_row & near_col;
                let rival = rivals.units[..rivals.count]
                    .iter()
                    .position(|&unit| unit == piece.unit);
                if let Some(rival) = rival {
                    rivals.held[rival][place] |= near;
                } else if near != 0
                    && rivals.count < RIVALS
                    && self.contenders[piece.unit as usize].is_some()
                {
                    rivals.units[rivals.count] = piece.unit;
                    rivals.held[rivals.count][place] = near;
                    rivals.count += 1;
                }
            }
        }
    }

    /// One rival's residuals and costs, with a window of radius `R`.
    #[inline(always)]
    fn score<S: Simd, const R: usize>(
        &self,
        simd: S,
        corner: (usize, usize),
        rivals: &Rivals,
        rival: usize,
        scores: &mut Scores<S>,
    ) {
        let plane = self.contender(rivals.units[rival]).plane;
        let [a, b, c] = [-plane[0] as f32, -plane[1] as f32, -plane[2] as f32];
        let held = wide_rows(&rivals.held[rival]);
        let zero = f32x16::splat(simd, 0.0);
        let (mut terms, mut column) = ([zero; TILE + 2 * MARGIN], zero);
        for j in MARGIN - R..MARGIN + TILE + R {
            let [x, y, z, k] = self.frame.wide_row(simd, corner, j);
            let residual = x.mul_add(a, y.mul_add(b, z.mul_add(c, k)));
            let capped = (residual * residual).min(CAP);
            terms[j] =
                mask32x16::from_bitmask(simd, held[j].into()).select(capped, capped + STRANGER);
            column += terms[j];
            if (MARGIN..MARGIN + TILE).contains(&j) {
                scores.residual[rival][j - MARGIN] = residual;
            }
            if j >= MARGIN + R {
                let row = j - MARGIN - R;
                let own = scores.residual[rival][row] * scores.residual[rival][row];
                let single = (own - CAP).max(zero).mul_add(OWN, own * TIEBREAK);
                let per_pixel = 1.0 / ((2 * R + 1) * (2 * R + 1)) as f32;
                scores.cost[rival][row] = window_sums::<S, R>(column).mul_add(per_pixel, single);
                column -= terms[j - 2 * R];
            }
        }
    }

    /// If two rivals' planes meet within the tile, charges each for the pixels on the other's side.
    #[inline(always)]
    fn respect_crease<S: Simd>(
        &self,
        simd: S,
        rivals: &Rivals,
        pair: [usize; 2],
        scores: &mut Scores<S>,
    ) {
        let size = |rival: usize| self.contender(rivals.units[rival]).size;
        let [small, large] = if size(pair[0]) < size(pair[1]) {
            pair
        } else {
            [pair[1], pair[0]]
        };
        let a = self.contender(rivals.units[small]);
        let b = self.contender(rivals.units[large]);
        // The larger may wrap around the smaller, so the smaller's center tells the sides apart.
        let offset = dot(a.plane, a.ray) - dot(b.plane, a.ray);
        if offset.abs() < DISTINCT {
            return;
        }
        let zero = f32x16::splat(simd, 0.0);
        let sign = 2.0 * offset.signum() as f32;
        let mut inward = [zero; TILE];
        for (j, inward) in inward.iter_mut().enumerate() {
            *inward = (scores.residual[large][j] - scores.residual[small][j]) * sign;
        }
        let (first, last) = (inward[0], inward[TILE - 1]);
        if !(first.min(last).simd_lt(zero).any_true() && first.max(last).simd_gt(zero).any_true()) {
            return;
        }
        for (j, &inward) in inward.iter().enumerate() {
            scores.cost[large][j] += inward.max(zero).min(WRONG_SIDE);
            scores.cost[small][j] += (-inward).max(zero).min(WRONG_SIDE);
        }
    }

    /// The pixels that each rival wins, and by row what each pixel gains over its runner-up.
    #[inline(always)]
    fn winners<S: Simd>(
        &self,
        simd: S,
        count: usize,
        scores: &Scores<S>,
    ) -> ([u64; RIVALS], [f32x16<S>; TILE]) {
        let far = f32x16::splat(simd, f32::INFINITY);
        let worst = f32x16::splat(simd, 2.0 * CAP);
        let (mut won, mut gains) = ([0; RIVALS], [far; TILE]);
        for (j, gain) in gains.iter_mut().enumerate() {
            let (mut costs, mut errors) = ([far; 2], [worst; 2]);
            let mut winner = i32x16::splat(simd, -1);
            for rival in 0..count {
                let error = scores.residual[rival][j] * scores.residual[rival][j];
                let cost = error.simd_lt(OUTLIER).select(scores.cost[rival][j], far);
                let (first, second) = (cost.simd_lt(costs[0]), cost.simd_lt(costs[1]));
                costs = [cost.min(costs[0]), cost.max(costs[0]).min(costs[1])];
                errors[1] = first.select(errors[0], second.select(error, errors[1]));
                errors[0] = first.select(error, errors[0]);
                winner = first.select(i32x16::splat(simd, rival as i32), winner);
            }
            *gain = errors[1].min(worst) - errors[0].min(worst);
            for (rival, won) in won[..count].iter_mut().enumerate() {
                *won |= (winner.simd_eq(rival as i32).to_bitmask() >> MARGIN & 0xff) << (TILE * j);
            }
        }
        (won, gains)
    }
}

/// Each lane plus the `R` lanes on either side of it.
#[inline(always)]
pub(super) fn window_sums<S: Simd, const R: usize>(lanes: f32x16<S>) -> f32x16<S> {
    let mut sums = lanes + (lanes.rotate_elements_left::<1>() + lanes.rotate_elements_right::<1>());
    if R == 4 {
        return sums + (sums.rotate_elements_left::<3>() + sums.rotate_elements_right::<3>());
    }
    if R >= 2 {
        sums += lanes.rotate_elements_left::<2>() + lanes.rotate_elements_right::<2>();
    }
    if R >= 3 {
        sums += lanes.rotate_elements_left::<3>() + lanes.rotate_elements_right::<3>();
    }
    sums
}

/// The 16 rows of 16 pixels in the middle of 3×3 tiles.
#[inline(always)]
pub(super) fn wide_rows(tiles: &[u64; 9]) -> [u16; 16] {
    let mut columns = [[0; 16]; 3];
    for (i, column) in columns.iter_mut().enumerate() {
        let [top, middle, bottom] = [tiles[i] as u128, tiles[3 + i] as u128, tiles[6 + i] as u128];
        *column = (top >> 32 | middle << 32 | bottom << 96).to_le_bytes();
    }
    let ([left, middle, right], mut rows) = (columns, [0; 16]);
    for (j, row) in rows.iter_mut().enumerate() {
        *row = u16::from(left[j]) >> 4 | u16::from(middle[j]) << 4 | u16::from(right[j]) << 12;
    }
    rows
}

/// Starts a unit on each connected part of `mask`. A part that no plane fits most likely straddles a
/// jump, and is first cut into its near and its far half.
#[inline(always)]
pub fn seed<S: Simd>(simd: S, frame: &Whitened, tile: usize, mut mask: u64, draft: &mut Draft) {
    while mask != 0 {
        let part = bits::take_component(&mut mask);
        let moments = frame.moments(simd, tile, part);
        if moments.count < SMALLEST_CUT || moments.fit().1 < POOR_FIT * moments.count {
            draft.push(tile, part, NO_UNIT, moments, f32::INFINITY);
            continue;
        }
        let mut near = nearer_half(simd, frame, tile, part & frame.measured(tile));
        near |= bits::around(near) & part & !frame.measured(tile);
        for mut half in [near, part & !near] {
            while half != 0 {
                let part = bits::take_component(&mut half);
                draft.push(
                    tile,
                    part,
                    NO_UNIT,
                    frame.moments(simd, tile, part),
                    f32::INFINITY,
                );
            }
        }
    }
}

/// The pixels of `mask` whose key is in the upper half of their range.
#[inline(always)]
fn nearer_half<S: Simd>(simd: S, frame: &Whitened, tile: usize, mask: u64) -> u64 {
    let far = f32x16::splat(simd, f32::INFINITY);
    let (mut keys, mut least, mut most) = ([far; TILE], far, -far);
    for (j, key) in keys.iter_mut().enumerate() {
        let [x, y, z, k] = frame.wide_row(simd, frame.corner(tile), MARGIN + j);
        let inside = mask32x16::from_bitmask(simd, (mask >> (TILE * j) & 0xff) << MARGIN);
        *key = k / if frame.chart.is_perspective() {
            dot([x, y, z], [x, y, z]).sqrt()
        } else {
            z
        };
        (least, most) = (
            inside.select(least.min(*key), least),
            inside.select(most.max(*key), most),
        );
    }
    let (middle, mut near) = (0.5 * (least.reduce_min() + most.reduce_max()), 0);
    for (j, key) in keys.iter().enumerate() {
        near |= (key.simd_gt(middle).to_bitmask() >> MARGIN & 0xff) << (TILE * j);
    }
    near & mask
}
