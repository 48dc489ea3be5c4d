//! A codebook laid out for the fast strategies.

use std::sync::OnceLock;

use fearless_simd::{dispatch, prelude::*};

use super::fold::{Fold, Tolerance};
use super::frame::{SearchFrame, job_units};
use super::plan::{FEATURES_TO_SCREEN, Plan};
use super::probe::Cells;
use super::prune::{Points, Tiles};
use super::scan::Groups;
use super::screen::ByteUnits;
use super::space::{Metric, Space};
use crate::error::Result;
use crate::matrix::Rows;
use crate::memory::Aligned;
use crate::parallel::Runner;

/// For cosine, a unit's smaller non-zero values are raised to this, so that their squares are not 0.
const LEAST_VALUE: f32 = 1e-18;
/// Below this squared length, that raising could change an angle.
const LEAST_SQUARES: f64 = 1e-16;

/// The codebook in the frame. Each layout is made when a search first needs it.
pub struct Index {
    pub frame: SearchFrame,
    /// Whether an infinity can pass for a missing value, as it does times a weight of zero.
    pub hides_infinity: bool,
    /// Row-major, padded to whole vectors.
    units: Aligned<f32>,
    features: usize,
    /// For rows without and with missing values.
    tolerances: [Tolerance; 2],
    groups: OnceLock<Result<Groups>>,
    tiles: OnceLock<Result<Tiles>>,
    bytes: OnceLock<Result<ByteUnits>>,
    cells: OnceLock<Result<Cells>>,
}

impl Index {
    pub fn new(codebook: &[f64], space: &Space, runner: &Runner) -> Result<Self> {
        let frame = SearchFrame::around(codebook, space, runner)?;
        let (features, metric, job) = (
            space.features(),
            space.metric(),
            job_units(space.features()),
        );
        let mut units = Aligned::zeros(codebook.len() / features * frame.padded())?;
        let mut has_zero_unit = false;
        runner.reduce(
            codebook.chunks(job * features).zip(units.chunks_mut(job * frame.padded())),
            || Ok(Vec::new()),
            |buffer, job| dispatch!(runner.level(), simd => place_units(simd, &frame, space, job, buffer)),
            |found| {
                has_zero_unit |= found;
                Ok(())
            },
        )?;
        let mut folds = [Fold::of(metric); 2];
        if metric == Metric::Cosine {
            // Between vectors of unit length, 2 − 2 cos is the squared distance.
            let angle = Fold::Angle(LEAST_SQUARES);
            folds = [if has_zero_unit { angle } else { Fold::Squares }, angle];
        }
        let tolerances = folds.map(|fold| Tolerance::new(fold, metric, features));
        let (groups, tiles, bytes, cells) = Default::default();
        Ok(Self {
            hides_infinity: frame.ignores_a_feature(),
            frame,
            units,
            features,
            tolerances,
            groups,
            tiles,
            bytes,
            cells,
        })
    }

    /// The fold and its error bounds, for rows that are complete or not.
    #[inline(always)]
    pub fn tolerance(&self, complete: bool) -> &Tolerance {
        &self.tolerances[usize::from(!complete)]
    }

    /// Raises a score from either fold to cover what the other would have measured. On a row of
    /// `size` 0, which has no angle, they do not agree at all.
    #[inline(always)]
    pub fn widen<S: Simd>(&self, score: S::f32s, size: S::f32s) -> S::f32s {
        let [complete, incomplete] = &self.tolerances;
        if complete.fold == incomplete.fold {
            return score;
        }
        size.simd_gt(0.0).select(
            score * complete.slack + incomplete.floor,
            size + f32::INFINITY,
        )
    }

    /// A unit's padded row.
    #[inline(always)]
    pub fn unit(&self, id: u32) -> &[f32] {
        &self.units[id as usize * self.frame.padded()..][..self.frame.padded()]
    }

    /// Makes the layouts that the plan starts with, so that no thread falls asleep waiting for it.
    pub fn prepare(&self, plan: Plan, runner: &Runner) -> Result<()> {
        if plan.margin.is_some() {
            return Ok(());
        }
        if plan.prune {
            self.tiles(runner)?;
        }
        // With many features pruning seldom pays, and screening follows.
        if plan.screen && (!plan.prune || self.features >= FEATURES_TO_SCREEN) {
            self.bytes(runner)?;
        }
        if !plan.prune && !plan.screen {
            self.groups()?;
        }
        Ok(())
    }

    pub fn groups(&self) -> Result<&Groups> {
        shared(&self.groups, || {
            Groups::numbered(&self.units, self.frame.padded(), self.features)
        })
    }

    pub fn tiles(&self, runner: &Runner) -> Result<&Tiles> {
        let (width, fold) = (self.frame.padded(), self.tolerances[0].fold);
        shared(&self.tiles, || {
            Tiles::new(&self.units, width, self.features, fold, runner)
        })
    }

    /// The cells. The first call decides whether similar units are `sorted` into the same cell.
    pub fn cells(&self, sorted: bool, runner: &Runner) -> Result<&Cells> {
        let (values, width) = (&self.units[..], self.frame.padded());
        shared(&self.cells, || {
            Cells::new(Points { values, width }, sorted, runner)
        })
    }

    pub fn bytes(&self, runner: &Runner) -> Result<&ByteUnits> {
        shared(&self.bytes, || {
            ByteUnits::new(&self.units, self.frame.padded(), self.features, runner)
        })
    }
}

/// Writes some units in the frame. For cosine, it returns whether one of them has no length.
#[inline(always)]
fn place_units<S: Simd>(
    simd: S,
    frame: &SearchFrame,
    space: &Space,
    (codebook, units): (&[f64], &mut [f32]),
    buffer: &mut Vec<f64>,
) -> Result<bool> {
    let rows = space.embed(Rows::new(codebook, space.features()), buffer)?;
    for (row, unit) in units.chunks_exact_mut(frame.padded()).enumerate() {
        frame.place_row(simd, &rows, row, unit);
    }
    let mut has_zero_unit = false;
    if space.metric() == Metric::Cosine {
        let factors = space.factors();
        for (unit, exact) in units
            .chunks_exact_mut(frame.padded())
            .zip(buffer.chunks_exact(space.features()))
        {
            for ((value, exact), factor) in unit.iter_mut().zip(exact).zip(&factors) {
                if value.abs() < LEAST_VALUE && *exact != 0.0 && *factor != 0.0 {
                    *value = LEAST_VALUE;
                }
            }
            has_zero_unit |= unit.iter().all(|&value| value == 0.0);
        }
    }
    Ok(has_zero_unit)
}

/// The value in `cell`, made by the first thread that asks.
pub fn shared<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Clone::clone)
}
