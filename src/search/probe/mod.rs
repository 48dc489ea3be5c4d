//! Probing: a rough search of a large codebook with many features, for training.
//!
//! With hundreds of features no bound rules out a unit, yet a row's winner nearly always lies in
//! one of the cells of units whose centers are nearest. An inverted file searches in the same way.
//!
//! ```text
//! cut the codebook into cells of 32 similar units
//! on a few rows, score every cell, and find the least margin that loses no more than the slack
//! for each run of rows:
//!     round the rows to bytes
//!     list each row under the cells whose centers are within the margin of its nearest center
//!     for each cell: score its units for the rows on its list, and keep each row's best
//! ```
//!
//! 1. A margin, unlike a fixed number of cells, spends the time on the rows that have no clear home.
//! 2. Going cell by cell keeps the units in the first cache, and the rows in the second.
//! 3. A row that lacks a value, or lies too near its winner for bytes to tell, is left to the exact
//!    search.

mod panels;

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use self::panels::{BAND, ByteBlock, PANEL, Panels, bands};
use super::frame::SearchFrame;
use super::prune::{Points, compact_order};
use super::settle::Found;
use super::sink::{Rank, vacant};
use crate::error::Result;
use crate::matrix::{Matrix, Rows};
use crate::memory::{collected, filled, push, resize};
use crate::parallel::Runner;
use crate::simd::{MAX_LANES, set_bits};

/// The bytes of the rows that are probed together: half of a second cache.
const RUN_BYTES: usize = 1 << 19;
/// How often each cut of the codebook is improved.
const CUT_ROUNDS: usize = 4;
/// Bytes resolve a row if its squared distance is this many times what rounding adds to it.
const RESOLVED: f32 = 100.0;
/// The mean square of a rounding error, in squared steps.
const ROUNDING: f32 = 1.0 / 12.0;
/// The rows in one job of a trial.
const TRIAL_JOB: usize = 4 * BAND;

/// A codebook cut into cells of one panel each.
pub struct Cells {
    units: Panels,
    centers: Panels,
    /// The unit at each position.
    ids: Vec<u32>,
}

/// A thread's working space for [`Cells::probe`].
#[derive(Default)]
pub struct Probes {
    block: ByteBlock,
    /// The rows that are to visit each cell.
    lists: Vec<Vec<u32>>,
    /// The scores of all centers, for each row of a band.
    routes: Vec<f32>,
}

/// What one cell holds for a row of a trial.
#[derive(Clone, Copy)]
struct Visit {
    /// The least margin at which the row visits the cell.
    margin: f32,
    /// The squared distance to the cell's nearest unit, and that unit's position.
    squared: f32,
    position: usize,
}

/// A margin at which a row of a trial finds a nearer unit.
struct Gain {
    margin: f32,
    /// By how much that lowers the share of its squared distance that the row wastes.
    saved: f32,
}

impl Cells {
    /// Unless they are `sorted`, cells hold consecutive units, which will do if all are visited.
    pub fn new(units: Points, sorted: bool, runner: &Runner) -> Result<Self> {
        let width = units.width;
        let ids = match sorted {
            true => compact_order(units, PANEL, CUT_ROUNDS, runner)?,
            false => collected(0..(units.values.len() / width) as u32)?,
        };
        let centers = runner.map(
            ids.chunks(PANEL),
            |cell| dispatch!(runner.level(), _ => units.centers(cell, PANEL)),
        )?;
        let center = |cell: usize| &centers[cell][..];
        Ok(Self {
            units: Panels::new([ids.len(), width], |at| units.get(ids[at]), runner)?,
            centers: Panels::new([centers.len(), width], center, runner)?,
            ids,
        })
    }

    /// The least margin at which these rows lose on average no more than `slack`: a row's loss is
    /// the share of its squared distance that a nearer unit would save. None if bytes are too coarse
    /// for most of the rows.
    pub fn margin(
        &self,
        frame: &SearchFrame,
        rows: &Rows,
        slack: f64,
        runner: &Runner,
    ) -> Result<Option<f32>> {
        let jobs = Matrix::from(*rows).blocks(TRIAL_JOB);
        let trials = runner.map(
            jobs,
            |run| dispatch!(runner.level(), simd => self.try_every_cell(simd, frame, rows, run)),
        )?;
        let trials: Vec<Vec<Gain>> = trials.into_iter().flatten().collect();
        if 2 * trials.len() < rows.count() {
            return Ok(None);
        }
        let mut allowed = slack as f32 * trials.len() as f32;
        let mut gains: Vec<Gain> = trials.into_iter().flatten().collect();
        gains.sort_by(|a, b| b.margin.total_cmp(&a.margin));
        let needed = gains.iter().find(|gain| {
            allowed -= gain.saved;
            allowed < 0.0
        });
        Ok(Some(needed.map_or(0.0, |gain| gain.margin)))
    }

    /// The gains of each row of `run` that bytes resolve.
    #[inline(always)]
    fn try_every_cell<S: Simd>(
        &self,
        simd: S,
        frame: &SearchFrame,
        rows: &Rows,
        run: Range<usize>,
    ) -> Result<Vec<Vec<Gain>>> {
        let (mut probes, mut trials, cells) = (Probes::default(), Vec::new(), self.units.count());
        let members = self.load(simd, frame, rows, run, &mut probes)?;
        let Probes { block, routes, .. } = &mut probes;
        let mut least = filled(vacant(simd), BAND * cells)?;
        for (band, count) in bands(&members) {
            self.score_centers(simd, (block, &band), routes);
            least.fill(vacant(simd));
            for cell in 0..cells {
                self.units.score(
                    simd,
                    cell,
                    (block, &band),
                    #[inline(always)]
                    |place, position, scores| {
                        keep_least::<S>(&mut least[place * cells + cell], position, scores);
                    },
                );
            }
            for place in 0..count {
                let row = block.rounded[band[place] as usize];
                let route = &routes[place * routes.len() / BAND..][..cells];
                let home = route
                    .iter()
                    .fold(f32::INFINITY, |least, &score| least.min(score));
                let mut visits = Vec::with_capacity(cells);
                for (&center, &least) in route.iter().zip(&least[place * cells..]) {
                    let (score, position) = least_lane::<S>(least);
                    let margin = (center - home) / (home + row.squares).abs();
                    visits.push(Visit {
                        margin,
                        squared: score + row.squares,
                        position,
                    });
                }
                visits.sort_by(|a, b| a.margin.total_cmp(&b.margin));
                let nearer = |a: Visit, &b: &Visit| if b.squared < a.squared { b } else { a };
                let nearest = visits.iter().fold(visits[0], nearer);
                if self.resolves(row.step, nearest.position, nearest.squared, rows.cols()) {
                    trials.push(gains(&visits, nearest.squared));
                }
            }
        }
        Ok(trials)
    }

    /// Writes down a near unit for each row that bytes resolve, and returns the other rows.
    #[inline(always)]
    pub fn probe<S: Simd>(
        &self,
        simd: S,
        (frame, rows): (&SearchFrame, &Rows),
        margin: f32,
        probes: &mut Probes,
        found: &mut Found,
        runner: &Runner,
    ) -> Result<Vec<u32>> {
        let runs = (rows.count() * (frame.padded() + size_of::<Rank<S>>())).div_ceil(RUN_BYTES);
        let (mut least, mut rest) = (Vec::new(), Vec::new());
        for run in Matrix::from(*rows).blocks(rows.count().div_ceil(runs)) {
            runner.check()?;
            let members = self.load(simd, frame, rows, run.clone(), probes)?;
            self.list_visits(simd, &members, margin, probes)?;
            least.clear();
            resize(&mut least, run.len(), vacant(simd))?;
            for (cell, list) in probes.lists.iter().enumerate() {
                for (band, _) in bands(list) {
                    self.units.score(
                        simd,
                        cell,
                        (&probes.block, &band),
                        #[inline(always)]
                        |place, position, scores| {
                            keep_least::<S>(&mut least[band[place] as usize], position, scores);
                        },
                    );
                }
            }
            for ((row, &least), rounded) in run.zip(&least).zip(&probes.block.rounded) {
                let (score, position) = least_lane::<S>(least);
                let squared = score + rounded.squares;
                if self.resolves(rounded.step, position, squared, rows.cols()) {
                    (found.units[row], found.scores[row]) = (self.ids[position], squared);
                } else {
                    rest.push(row as u32);
                }
            }
        }
        Ok(rest)
    }

    /// Rounds the rows of `run`, and returns the places in it of those that could be rounded.
    #[inline(always)]
    fn load<S: Simd>(
        &self,
        simd: S,
        frame: &SearchFrame,
        rows: &Rows,
        run: Range<usize>,
        probes: &mut Probes,
    ) -> Result<Vec<u32>> {
        let shape = [run.len(), frame.padded()];
        probes.block.load(
            simd,
            self.units.dot,
            shape,
            #[inline(always)]
            |row, out| frame.place_row(simd, rows, run.start + row, out),
        )?;
        resize(&mut probes.routes, BAND * self.centers.count() * PANEL, 0.0)?;
        let usable = (0..)
            .zip(&probes.block.rounded)
            .filter(|(_, row)| !row.step.is_nan());
        Ok(usable.map(|(place, _)| place).collect())
    }

    #[inline(always)]
    fn score_centers<S: Simd>(
        &self,
        simd: S,
        band: (&ByteBlock, &[u32; BAND]),
        routes: &mut [f32],
    ) {
        let width = routes.len() / BAND;
        for panel in 0..self.centers.count() {
            self.centers.score(
                simd,
                panel,
                band,
                #[inline(always)]
                |place, cell, scores| {
                    scores.store_slice(&mut routes[place * width + cell..][..S::f32s::LEN]);
                },
            );
        }
    }

    /// Lists each of `members` under the cells that it is to visit.
    #[inline(always)]
    fn list_visits<S: Simd>(
        &self,
        simd: S,
        members: &[u32],
        margin: f32,
        probes: &mut Probes,
    ) -> Result<()> {
        let (
            Probes {
                block,
                lists,
                routes,
            },
            lanes,
        ) = (probes, S::f32s::LEN);
        resize(lists, self.units.count(), Vec::new())?;
        lists.iter_mut().for_each(Vec::clear);
        for (band, count) in bands(members) {
            self.score_centers(simd, (block, &band), routes);
            for (&row, route) in band[..count]
                .iter()
                .zip(routes.chunks_exact(routes.len() / BAND))
            {
                let mut least = vacant(simd).0;
                for scores in route.chunks_exact(lanes) {
                    least = least.min(S::f32s::from_slice(simd, scores));
                }
                let home = least.reduce_min();
                let limit = home + margin * (home + block.rounded[row as usize].squares).abs();
                // One word of bits for several vectors means fewer loops whose ends are guessed wrong.
                for (word, scores) in route.chunks(4 * MAX_LANES).enumerate() {
                    let mut near = 0;
                    for (vector, scores) in scores.chunks_exact(lanes).enumerate() {
                        let within = S::f32s::from_slice(simd, scores).simd_le(limit.min(f32::MAX));
                        near |= within.to_bitmask() << (vector * lanes);
                    }
                    for bit in set_bits(near) {
                        push(&mut lists[word * 4 * MAX_LANES + bit], row)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether a squared distance to the unit at `position` stands well above the rounding.
    #[inline(always)]
    fn resolves(&self, row_step: f32, position: usize, squared: f32, features: usize) -> bool {
        let steps = row_step.powi(2) + self.units.step(position).powi(2);
        squared.is_finite() && squared > RESOLVED * ROUNDING * features as f32 * steps
    }
}

/// The gains of a row whose `visits` are in the order of their margins, and whose winner lies at the
/// squared distance `least`.
fn gains(visits: &[Visit], least: f32) -> Vec<Gain> {
    let mut reached = least / visits[0].squared;
    let gain = |visit: &Visit| {
        let saved = least / visit.squared - reached;
        reached = reached.max(least / visit.squared);
        (saved > 0.0).then_some(Gain {
            margin: visit.margin,
            saved,
        })
    };
    visits[1..].iter().filter_map(gain).collect()
}

/// Keeps each lane's least score, with the position of the first lane of its vector.
#[inline(always)]
fn keep_least<S: Simd>(least: &mut Rank<S>, position: usize, scores: S::f32s) {
    let (nearer, position) = (
        scores.simd_lt(least.0),
        S::u32s::splat(scores.token(), position as u32),
    );
    *least = (
        nearer.select(scores, least.0),
        nearer.select(position, least.1),
    );
}

/// The least of the scores from [`keep_least`], and its position.
#[inline(always)]
fn least_lane<S: Simd>((scores, firsts): Rank<S>) -> (f32, usize) {
    let (simd, least) = (scores.token(), scores.reduce_min());
    let positions = firsts + S::u32s::from_fn(simd, |lane| lane as u32);
    let tied = scores
        .simd_eq(least)
        .select(positions, S::u32s::splat(simd, u32::MAX));
    (least, tied.reduce_min() as usize)
}
