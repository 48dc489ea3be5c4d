//! Exact winner search.
//!
//! [`Space`] defines the answer. Rows and units are moved to a well-scaled `f32` frame, where one
//! of three strategies (`scan`, `prune`, `screen`) settles nearly every row with a proof from its
//! error bounds. The rest are decided by the definition, among the units still in doubt. So every
//! strategy, SIMD level and thread count gives the same answer. A few rows take the `direct` way.
//!
//! Training may ask for a *rough* search instead, which prunes boldly or uses `probe`.

mod block;
mod bulk;
mod direct;
mod fold;
mod frame;
mod index;
mod plan;
mod probe;
mod prune;
mod scan;
mod screen;
mod settle;
mod sink;
mod space;
mod sparse;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use fearless_simd::dispatch;

use self::block::Block;
pub use self::bulk::Bulk;
pub(crate) use self::fold::{CHAINS, Fold, with_constant_fold};
pub(crate) use self::frame::{Packet, SearchFrame, power_of_two};
use self::index::{Index, shared};
use self::plan::Plan;
pub use self::plan::Strategy;
pub(crate) use self::scan::Groups;
pub use self::settle::NO_UNIT;
use self::settle::{Found, Judge};
pub(crate) use self::sink::GROUP;
pub use self::space::{Distance, Metric, Space};
pub use self::sparse::{Certainty, SparseRows, SparseSearcher, SparseWinners};
use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer, Rows, all_finite};
use crate::memory::{filled, resize};
use crate::parallel::Runner;
use crate::rng::stratified;

/// The most units in a codebook.
pub const MAX_UNITS: usize = 1 << 24;
/// For a larger k, sorting each row's scores beats ranking in lanes.
const MAX_RANKED: usize = 128;
/// The rows on which probing is tried. About one in ten misses its winner, so fewer say too little.
const TRIAL_ROWS: std::ops::RangeInclusive<usize> = 96..=384;
/// A trial scores every unit, so it takes no more than one row in this many.
const ROWS_PER_TRIAL_ROW: usize = 16;
/// With fewer units, probing visits every cell, and gains only by trusting the bytes.
const UNITS_TO_SELECT: usize = 256;
/// The margin for that.
const EVERY_CELL: f32 = f32::INFINITY;

/// A codebook, ready to be searched.
pub struct Searcher {
    codebook: Vec<f64>,
    space: Space,
    strategy: Strategy,
    index: OnceLock<Result<Index>>,
}

/// One search of a table, to be run block by block on any threads.
pub struct Search<'a> {
    searcher: &'a Searcher,
    /// None for a [direct] search.
    index: Option<&'a Index>,
    plan: Plan,
    k: usize,
    runner: &'a Runner<'a>,
    /// How many rows a block should have. It does not depend on the number of threads.
    pub block_rows: usize,
}

/// A thread's working space for [`Search::block`].
#[derive(Default)]
pub struct Scratch {
    embedded: Vec<f64>,
    found: Found,
    probes: probe::Probes,
}

/// The winners of a block.
pub struct Winners<'a> {
    /// The rows, [embedded](Space::embed).
    pub rows: Rows<'a>,
    /// Each row's k nearest units, or [`NO_UNIT`].
    pub units: &'a [u32],
    scores: &'a [f32],
    metric: Metric,
    unit_length: f64,
}

impl Winners<'_> {
    /// Σ weight × distance to the winner, to about `f32` precision.
    #[inline(always)]
    pub fn distance_sum(&self, weights: Option<&[f64]>) -> f64 {
        let distance = |score: f32| Fold::distance(self.metric, score.clamp(0.0, f32::MAX).into());
        let sum: f64 = match weights {
            Some(weights) => self
                .scores
                .iter()
                .zip(weights)
                .map(|(&score, weight)| weight * distance(score))
                .sum(),
            None => {
                // Separate sums let the compiler vectorize.
                let ((eights, rest), mut sums) = (self.scores.as_chunks::<8>(), [0.0; 8]);
                for scores in eights {
                    sums = std::array::from_fn(|i| sums[i] + distance(scores[i]));
                }
                sums.into_iter()
                    .chain(rest.iter().map(|&score| distance(score)))
                    .sum()
            }
        };
        sum * self.unit_length
    }
}

impl Searcher {
    /// Takes a row-major codebook.
    pub fn new(codebook: Vec<f64>, space: Space) -> Result<Self> {
        check_units(codebook.len() / space.features())?;
        if !all_finite(&codebook) {
            return Err(not_finite());
        }
        Ok(Self {
            codebook,
            space,
            strategy: Strategy::Auto,
            index: OnceLock::new(),
        })
    }

    /// The same searcher held to one strategy, for tests and benchmarks.
    pub fn with_strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// The row-major codebook.
    pub fn codebook(&self) -> &[f64] {
        &self.codebook
    }

    /// The space that is searched.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The number of units.
    pub fn units(&self) -> usize {
        self.codebook.len() / self.space.features()
    }

    /// Each row's winner, or [`NO_UNIT`].
    pub fn winners(&self, data: &Matrix, runner: &Runner) -> Result<Vec<u32>> {
        let mut units = filled(0, data.rows())?;
        self.nearest(data, 1, &mut units, None, |unit| unit, runner)?;
        Ok(units)
    }

    /// Writes each row's `k` nearest units, through `convert`, and their exact distances.
    pub fn nearest<T: Send>(
        &self,
        data: &Matrix,
        k: usize,
        units: &mut [T],
        distances: Option<&mut [f64]>,
        convert: impl Fn(u32) -> T + Sync,
        runner: &Runner,
    ) -> Result<()> {
        data.expect_cols(self.space.features())?;
        check_k(k, self.units())?;
        let few = direct::most_rows(self.space.metric());
        let directly = k > MAX_RANKED || (data.rows() <= few && self.strategy == Strategy::Auto);
        let search = self.start(
            self.plan(data.rows(), k, runner).exact_on(runner.threads()),
            data.rows(),
            k,
            directly,
            runner,
        )?;
        let size = search.block_rows * k;
        let mut distances = distances.map(|distances| distances.chunks_mut(size));
        let jobs = (data.blocks(search.block_rows).zip(units.chunks_mut(size)))
            .map(|(range, units)| (range, units, distances.as_mut().and_then(Iterator::next)));
        let scratch = || Ok((RowBuffer::default(), Scratch::default()));
        runner.for_each_with(
            jobs,
            scratch,
            |(buffer, scratch), (range, units, distances)| {
                let rows = data.slice(range, buffer)?;
                let found = search.block(rows, scratch)?.units;
                units
                    .iter_mut()
                    .zip(found)
                    .for_each(|(out, &unit)| *out = convert(unit));
                if let Some(distances) = distances {
                    let mut judge = Judge::new(&self.space, &self.codebook, rows);
                    for (row, (units, distances)) in
                        found.chunks(k).zip(distances.chunks_mut(k)).enumerate()
                    {
                        judge.measure(row, units, distances);
                    }
                }
                Ok(())
            },
        )
    }

    /// Plans the search for the winners of this many rows.
    pub fn search<'a>(&'a self, rows: usize, runner: &'a Runner) -> Result<Search<'a>> {
        self.start(self.plan(rows, 1, runner), rows, 1, false, runner)
    }

    /// Plans a search of `data` that may give a row a unit which is only near. With many features,
    /// a trial holds the mean share of a squared distance that this wastes to about `slack`.
    pub fn rough_search<'a>(
        &'a self,
        data: &Matrix,
        slack: f64,
        runner: &'a Runner,
    ) -> Result<Search<'a>> {
        let (rows, mut margin) = (data.rows(), None);
        let tried = (rows / ROWS_PER_TRIAL_ROW).min(*TRIAL_ROWS.end());
        if Plan::suits_probing(self.space.metric(), self.shape()) {
            let index = self.index(runner)?;
            if index.tolerance(true).fold == Fold::Squares {
                let selective = TRIAL_ROWS.contains(&tried) && self.units() >= UNITS_TO_SELECT;
                let cells = index.cells(selective, runner)?;
                margin = Some(EVERY_CELL);
                if selective {
                    let chosen = stratified(0, (rows / tried) as u64, 0..rows as u64);
                    let chosen: Vec<u32> = chosen.map(|row| row as u32).collect();
                    let (mut buffer, mut embedded) = (RowBuffer::default(), Vec::new());
                    let trial = self
                        .space
                        .embed(data.select(&chosen, &mut buffer)?, &mut embedded)?;
                    margin = cells.margin(&index.frame, &trial, slack, runner)?;
                }
            }
        }
        self.start(
            self.plan(rows, 1, runner).rough(margin, slack),
            rows,
            1,
            false,
            runner,
        )
    }

    fn shape(&self) -> [usize; 2] {
        [self.units(), self.space.features()]
    }

    fn index(&self, runner: &Runner) -> Result<&Index> {
        shared(&self.index, || {
            Index::new(&self.codebook, &self.space, runner)
        })
    }

    fn plan(&self, rows: usize, k: usize, runner: &Runner) -> Plan {
        let metric = self.space.metric();
        Plan::new(
            self.strategy,
            metric,
            rows,
            self.shape(),
            k,
            runner.byte_dot(),
        )
    }

    fn start<'a>(
        &'a self,
        plan: Plan,
        rows: usize,
        k: usize,
        directly: bool,
        runner: &'a Runner,
    ) -> Result<Search<'a>> {
        let index = (!directly).then(|| self.index(runner)).transpose()?;
        if let Some(index) = index {
            index.prepare(plan, runner)?;
        }
        let block_rows = plan.block_rows(rows, self.shape(), k);
        Ok(Search {
            searcher: self,
            index,
            plan,
            k,
            runner,
            block_rows,
        })
    }
}

impl Search<'_> {
    /// Searches one block.
    pub fn block<'b>(&self, rows: Rows<'b>, scratch: &'b mut Scratch) -> Result<Winners<'b>> {
        let Searcher {
            codebook, space, ..
        } = self.searcher;
        let (
            Scratch {
                embedded,
                found,
                probes,
            },
            runner,
        ) = (scratch, self.runner);
        found.k = self.k;
        resize(&mut found.units, rows.count() * self.k, 0)?;
        resize(&mut found.scores, rows.count(), 0.0)?;
        let mut judge = Judge::new(space, codebook, rows);
        let rows = dispatch!(runner.level(), _ => space.embed(rows, embedded))?;
        match self.index {
            Some(index) => Block {
                index,
                judge,
                rows,
                found,
                runner,
                plan: self.plan,
            }
            .search(probes)?,
            None => {
                let units = Rows::new(&codebook[..], rows.cols());
                direct::search(&mut judge, space, [rows, units], found, runner)?;
            }
        }
        let unit_length = self.index.map_or(f64::NAN, |index| index.frame.unit);
        Ok(Winners {
            rows,
            units: &found.units,
            scores: &found.scores,
            metric: space.metric(),
            unit_length,
        })
    }
}

fn check_units(units: usize) -> Result<()> {
    if (1..=MAX_UNITS).contains(&units) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the codebook must have 1 to {MAX_UNITS} units; it has {units}"
    )))
}

fn check_k(k: usize, units: usize) -> Result<()> {
    if (1..=units).contains(&k) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "k must be from 1 to the number of units, {units}; got {k}"
    )))
}

fn not_finite() -> Error {
    Error::invalid("the codebook contains NaN or infinity")
}
