//! From the units that a sparse row kept to its k nearest.

use super::{Certainty, Kept, Line, SparseRows, SparseSearcher, rounding};
use crate::error::Result;
use crate::matrix::refuse_infinity;
use crate::memory::{push, resize};
use crate::parallel::Runner;
use crate::search::space::{Distance, Metric};

/// A distance from a dot product is reported if the terms that cancel in it are at most this many
/// times as large. It then has about ten digits.
const MOST_CANCELLATION: f64 = 1e4;

/// The share of a distance by which training may miss the winner among many nearly equal units.
const NEGLIGIBLE: f64 = 1e-4;

/// A unit's score in `f64`.
#[derive(Clone, Copy)]
struct Scored {
    score: f64,
    /// Covers the rounding of the score and of the definition. It is infinite if nothing is known.
    error: f64,
    /// Whether the row and the unit have a non-zero value in the same feature.
    overlaps: bool,
    unit: u32,
}

/// One thread's working space for settling rows.
pub struct Settler<'a> {
    searcher: &'a SparseSearcher<'a>,
    rows: &'a SparseRows<'a>,
    lines: &'a [Line],
    certainty: Certainty,
    runner: &'a Runner<'a>,
    scored: Vec<Scored>,
    dense_row: Vec<f64>,
    dense_unit: Vec<f64>,
}

impl<'a> Settler<'a> {
    pub(super) fn new(
        searcher: &'a SparseSearcher,
        rows: &'a SparseRows,
        lines: &'a [Line],
        certainty: Certainty,
        runner: &'a Runner,
    ) -> Self {
        let (scored, dense_row, dense_unit) = Default::default();
        Self {
            searcher,
            rows,
            lines,
            certainty,
            runner,
            scored,
            dense_row,
            dense_unit,
        }
    }

    /// Writes the nearest units of a row whose |x|² is `squares`, and their distances.
    pub(super) fn settle(
        &mut self,
        row: usize,
        squares: f64,
        kept: &[Kept],
        (units, distances): (&mut [u32], &mut [f64]),
    ) -> Result<()> {
        let (k, share) = (units.len(), f64::from(rounding(self.rows.stored(row))));
        let error = |kept: &Kept| {
            let line = &self.lines[kept.unit as usize];
            share * (line.swing() * squares.sqrt() + line.base)
        };
        let upper = |kept: &Kept| or_infinity(f64::from(kept.lower) + 2.0 * error(kept));
        let bar = kept[..k]
            .iter()
            .map(upper)
            .fold(f64::NEG_INFINITY, f64::max);
        let rivals = kept.partition_point(|kept| f64::from(kept.lower) <= bar);
        // The units of a young map can be all but equal, and telling them apart would teach nothing.
        let rough_will_do = match self.certainty {
            Certainty::Winners => rivals == 1,
            Certainty::Distances => false,
            Certainty::Training => {
                (rivals == 1 || rivals == kept.len())
                    && self.is_negligible(error(&kept[0]), f64::from(kept[0].lower), squares)
            }
        };
        if rough_will_do {
            let score = f64::from(kept[0].lower) + error(&kept[0]);
            (units[0], distances[0]) = (kept[0].unit, self.distance_at(score, squares));
            return Ok(());
        }
        self.scored.clear();
        let all = rivals == kept.len();
        if all {
            self.runner.check()?;
        }
        let (every, listed) = if all {
            (self.lines.len(), 0)
        } else {
            (0, rivals)
        };
        for unit in (0..every as u32).chain(kept[..listed].iter().map(|kept| kept.unit)) {
            let scored = self.score(row, squares, unit);
            push(&mut self.scored, scored)?;
        }
        self.scored
            .sort_unstable_by(|a, b| a.score.total_cmp(&b.score).then(a.unit.cmp(&b.unit)));
        let ends = self.scored[..k].iter().map(|unit| unit.score + unit.error);
        let bar = ends.fold(f64::NEG_INFINITY, f64::max);
        self.scored.retain(|unit| unit.score - unit.error <= bar);
        if self.needs_definition(squares, k) {
            return self.judge(row, units, distances);
        }
        for ((unit, distance), scored) in units.iter_mut().zip(distances).zip(&self.scored) {
            (*unit, *distance) = (scored.unit, self.distance_at(scored.score, squares));
        }
        Ok(())
    }

    fn is_cosine(&self) -> bool {
        self.searcher.space.metric() == Metric::Cosine
    }

    /// Whether the distance at a score is as good as the same with this error.
    fn is_negligible(&self, error: f64, score: f64, squares: f64) -> bool {
        error.is_finite()
            && self.distance_at(score + 2.0 * error, squares)
                <= (1.0 + NEGLIGIBLE) * self.distance_at(score, squares)
    }

    fn distance_at(&self, score: f64, squares: f64) -> f64 {
        match self.is_cosine() {
            true if squares == 0.0 => 1.0,
            true => (1.0 + score / squares.sqrt()).clamp(0.0, 2.0),
            false => (score + squares).max(0.0).sqrt(),
        }
    }

    fn score(&self, row: usize, squares: f64, unit: u32) -> Scored {
        let (SparseSearcher { units, gains, .. }, line) =
            (self.searcher, self.lines[unit as usize]);
        let (dot, overlaps) = self
            .rows
            .fold(row, (0.0, false), |(dot, overlaps), col, x| {
                let weight = units.get(unit as usize, col);
                (
                    dot + x * gains[col] * weight,
                    overlaps | (x != 0.0 && weight != 0.0),
                )
            });
        let size = if self.is_cosine() {
            squares.sqrt()
        } else {
            squares + line.squares
        };
        let (score, error) = (
            line.base + line.slope * dot,
            4.0 * (gains.len() + 16) as f64 * f64::EPSILON * size,
        );
        let (score, error) = if (score + error).is_nan() {
            (0.0, f64::INFINITY)
        } else {
            (score, error)
        };
        Scored {
            score,
            error,
            overlaps,
            unit,
        }
    }

    /// Whether the units that are left cannot be ranked or measured by their scores.
    fn needs_definition(&self, squares: f64, k: usize) -> bool {
        let unknown = self.scored.iter().any(|unit| unit.error.is_infinite());
        let close =
            |pair: &[Scored]| pair[1].score - pair[1].error <= pair[0].score + pair[0].error;
        let tied = self.scored.len() > k || self.scored.windows(2).any(close);
        let cancels = |unit: &Scored| {
            let distance = self.distance_at(unit.score, squares);
            let (left, terms) = if self.is_cosine() {
                (distance, 1.0)
            } else {
                (distance * distance, squares)
            };
            left * MOST_CANCELLATION < terms
        };
        match self.certainty {
            // Far from the origin, even `f64` dot products say little about a distance.
            Certainty::Training => {
                let Scored { score, error, .. } = self.scored[0];
                unknown || !self.is_negligible(error, score - error, squares)
            }
            Certainty::Winners => unknown || tied,
            Certainty::Distances => unknown || tied || self.scored.iter().any(cancels),
        }
    }

    /// Ranks the units that are left by the definition.
    fn judge(&mut self, row: usize, units: &mut [u32], distances: &mut [f64]) -> Result<()> {
        self.runner.check()?;
        self.dense_row.clear();
        resize(&mut self.dense_row, self.rows.cols(), 0.0)?;
        resize(&mut self.dense_unit, self.rows.cols(), 0.0)?;
        self.rows
            .fold(row, (), |(), col, x| self.dense_row[col] = x);
        refuse_infinity(&self.dense_row)?;
        let mut measured = Vec::new();
        for scored in &self.scored {
            // Texts without a common word are at a right angle, and many units may tie there.
            let distance = if self.is_cosine() && !scored.overlaps {
                Distance::of(1.0)
            } else {
                self.searcher
                    .units
                    .copy_from(scored.unit as usize, &mut self.dense_unit);
                self.searcher
                    .space
                    .distance(&self.dense_row, &self.dense_unit)
            };
            push(&mut measured, (distance, scored.unit))?;
        }
        measured.sort_unstable_by(|a, b| a.0.order(&b.0).then(a.1.cmp(&b.1)));
        for ((unit, distance), measured) in units.iter_mut().zip(distances).zip(measured) {
            (*unit, *distance) = (measured.1, measured.0.value);
        }
        Ok(())
    }
}

fn or_infinity(bound: f64) -> f64 {
    if bound.is_nan() { f64::INFINITY } else { bound }
}
