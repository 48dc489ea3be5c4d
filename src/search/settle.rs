//! Exact decisions between a row's candidate units.

use fearless_simd::dispatch;

use super::space::{Distance, Metric, Space, greatest_rival};
use crate::error::Result;
use crate::matrix::{Rows, refuse_infinity};
use crate::parallel::Runner;

/// The unit of a row that has no value.
pub const NO_UNIT: u32 = u32::MAX;
/// From this many values on, comparing a row with the codebook takes long enough to look for an
/// interrupt each time.
const SLOW_CODEBOOK: usize = 1 << 18;

/// The error bounds of `f32` grow with the features. From this many on they leave many units in doubt.
const WIDE_ROW: usize = 256;

/// The result for a block of rows.
#[derive(Default)]
pub struct Found {
    /// The number of units a row.
    pub k: usize,
    /// Each row's nearest units in order, or [`NO_UNIT`].
    pub units: Vec<u32>,
    /// Each row's least score, as the fast arithmetic measured it.
    pub scores: Vec<f32>,
}

/// Measures the rows of one block exactly.
pub struct Judge<'a> {
    space: &'a Space,
    codebook: &'a [f64],
    rows: Rows<'a>,
    row: Vec<f64>,
    other_row: Vec<f64>,
    /// Units, each with a rough squared distance.
    candidates: Vec<(f64, u32)>,
    measured: Vec<(Distance, u32)>,
}

impl<'a> Judge<'a> {
    pub fn new(space: &'a Space, codebook: &'a [f64], rows: Rows<'a>) -> Self {
        let (row, other_row) = (vec![0.0; rows.cols()], vec![0.0; rows.cols()]);
        Self {
            space,
            codebook,
            rows,
            row,
            other_row,
            candidates: Vec::new(),
            measured: Vec::new(),
        }
    }

    /// The number of units.
    pub fn units(&self) -> usize {
        self.codebook.len() / self.row.len()
    }

    #[inline(always)]
    pub fn is_slow(&self) -> bool {
        self.codebook.len() >= SLOW_CODEBOOK
    }

    /// Fails if one of the rows holds an infinity.
    #[inline(always)]
    pub fn refuse_infinities(&mut self, members: &[u32]) -> Result<()> {
        for &row in members {
            self.rows.copy_from(row as usize, &mut self.row);
            refuse_infinity(&self.row)?;
        }
        Ok(())
    }

    pub fn same_rows(&mut self, a: u32, b: u32) -> bool {
        self.rows.copy_from(a as usize, &mut self.row);
        self.rows.copy_from(b as usize, &mut self.other_row);
        self.row
            .iter()
            .zip(&self.other_row)
            .all(|(a, b)| a.to_bits() == b.to_bits())
    }

    /// Records the k nearest of `candidates`, the lowest index first among equals.
    pub fn decide(
        &mut self,
        row: u32,
        candidates: impl Iterator<Item = u32>,
        found: &mut Found,
        runner: &Runner,
    ) -> Result<()> {
        let nearest = &mut found.units[row as usize * found.k..][..found.k];
        self.rows.copy_from(row as usize, &mut self.row);
        refuse_infinity(&self.row)?;
        if self.row.iter().all(|value| value.is_nan()) {
            nearest.fill(NO_UNIT);
            found.scores[row as usize] = 0.0;
            return Ok(());
        }
        self.measured.clear();
        self.candidates.clear();
        self.candidates.extend(candidates.map(|unit| (0.0, unit)));
        if self.row.len() >= WIDE_ROW && self.space.metric() == Metric::Euclidean {
            self.narrow_down(found.k, runner)?;
        }
        for &(_, unit) in &self.candidates {
            self.measured.push((self.distance_to(unit), unit));
        }
        // Exact arithmetic is some fifty times slower than the scan.
        if self.measured.len() * self.row.len() >= SLOW_CODEBOOK / 64 {
            runner.check()?;
        }
        let order = |a: &(Distance, u32), b: &(Distance, u32)| a.0.order(&b.0).then(a.1.cmp(&b.1));
        self.measured.select_nth_unstable_by(found.k - 1, order);
        self.measured[..found.k].sort_unstable_by(order);
        nearest
            .iter_mut()
            .zip(&self.measured)
            .for_each(|(unit, measured)| *unit = measured.1);
        Ok(())
    }

    /// Drops the candidates that a faster sum in `f64` shows not to be among the k nearest.
    fn narrow_down(&mut self, k: usize, runner: &Runner) -> Result<()> {
        let features = self.row.len();
        if self.candidates.len() <= k {
            return Ok(());
        }
        runner.check()?;
        for (squares, unit) in &mut self.candidates {
            let unit = &self.codebook[*unit as usize * features..][..features];
            *squares =
                dispatch!(runner.level(), _ => self.space.squares_in_any_order(&self.row, unit));
        }
        let kth = self
            .candidates
            .select_nth_unstable_by(k - 1, |a, b| a.0.total_cmp(&b.0))
            .1
            .0;
        let limit = greatest_rival(kth, features);
        self.candidates.retain(|(squares, _)| *squares <= limit);
        Ok(())
    }

    /// Writes the distances from a row to `units`: NaN for [`NO_UNIT`].
    pub fn measure(&mut self, row: usize, units: &[u32], distances: &mut [f64]) {
        self.rows.copy_from(row, &mut self.row);
        for (distance, &unit) in distances.iter_mut().zip(units) {
            *distance = if unit == NO_UNIT {
                f64::NAN
            } else {
                self.distance_to(unit).value
            };
        }
    }

    fn distance_to(&self, unit: u32) -> Distance {
        let features = self.row.len();
        self.space.distance(
            &self.row,
            &self.codebook[unit as usize * features..][..features],
        )
    }
}
