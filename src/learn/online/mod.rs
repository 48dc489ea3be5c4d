//! Online training: for each row in turn, find the winner and apply a [`Rule`].
//!
//! The map, UCL, DCL, the LVQ rules and counter-propagation all run through this one loop. It
//! computes at the data's precision. Only GMLVQ, whose distance changes as it learns, has a loop
//! of its own.

mod conscience;
mod layer;
mod relevance;
mod rules;
#[cfg(test)]
mod tests;
mod wild;

use fearless_simd::{dispatch, prelude::*};

use self::conscience::Conscience;
use self::layer::Layer;
pub use self::relevance::Relevance;
pub use self::rules::{Rule, SupervisedRule};
use self::rules::{Step, Teacher};
use self::wild::Watch;
use super::moments::Moments;
use super::schedule::Schedule;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer};
use crate::parallel::Runner;
use crate::search::{Metric, Space};
use crate::simd::Real;

/// Weights read between two looks for an interrupt.
const WORK_PER_BLOCK: usize = 1 << 23;

/// The layer is scaled to its largest value. Beside one larger than this, such as a code for
/// "missing", the squares of ordinary differences could underflow in `f32`.
const LARGEST_IN_SINGLE: f64 = 1e12;

/// A Kohonen layer in training, with all that it remembers between calls.
#[derive(Debug, Clone)]
pub struct Network {
    /// Row-major, in the data's units.
    pub weights: Vec<f64>,
    /// Where distances are measured.
    pub space: Space,
    /// The learning rule.
    pub rule: Rule,
    /// The learning rate, unless there are `unit_rates`.
    pub rate: Schedule,
    /// The length of the schedules, in rows.
    pub steps: u64,
    /// The number of rows seen.
    pub step: u64,
    /// The strength of the conscience; 0 for none.
    pub conscience: f64,
    /// The conscience's share of wins for each unit, times the number of units.
    pub shares: Vec<f64>,
    /// DCL's activation of each unit.
    pub activations: Vec<f64>,
    /// A rate for each unit. It becomes c / (1 + c) when the unit is pulled, which is 1 / t, and
    /// c / (1 − c), up to the schedule's first value, when it is pushed away, which is OLVQ1.
    pub unit_rates: Option<Vec<f64>>,
    /// The output layer of a counter-propagation network.
    pub grossberg: Option<Grossberg>,
    /// The distance that GMLVQ learns.
    pub relevance: Option<Relevance>,
}

/// An output layer: for winner k and wanted output y, v_k ← v_k + β (y − v_k).
#[derive(Debug, Clone)]
pub struct Grossberg {
    /// v, a row for each unit.
    pub weights: Vec<f64>,
    /// β.
    pub rate: Schedule,
}

/// Rows to learn from, in order, with one entry a row in each of the rest.
#[derive(Debug, Clone, Copy)]
pub struct Examples<'a> {
    /// The inputs.
    pub data: Matrix<'a>,
    /// A row of weight n moves a unit as far as n showings would.
    pub weights: Option<&'a [f64]>,
    /// For supervised rules.
    pub classes: Option<&'a [u32]>,
    /// For the Grossberg layer.
    pub outputs: Option<Matrix<'a>>,
}

/// What a run of steps saw.
#[derive(Debug, Clone)]
pub struct Tally {
    /// The weight of the rows that each unit won.
    pub wins: Vec<f64>,
    /// Σ weight × distance to the winner, before it moved.
    pub distance_sum: f64,
}

impl<'a> Examples<'a> {
    /// Rows and nothing else.
    pub fn new(data: Matrix<'a>) -> Self {
        Self {
            data,
            weights: None,
            classes: None,
            outputs: None,
        }
    }
}

impl Network {
    /// A network at the start of schedules that are `steps` long.
    pub fn new(weights: Vec<f64>, space: Space, rule: Rule, rate: Schedule, steps: u64) -> Self {
        let units = weights.len() / space.features();
        let (shares, activations) = (vec![1.0; units], vec![0.0; units]);
        Self {
            weights,
            space,
            rule,
            rate,
            steps,
            step: 0,
            conscience: 0.0,
            shares,
            activations,
            unit_rates: None,
            grossberg: None,
            relevance: None,
        }
    }

    /// Takes one step for each row. After an error the network is not to be used.
    pub fn train(&mut self, examples: &Examples, runner: &Runner) -> Result<Tally> {
        self.validate(examples)?;
        let features = self.space.features();
        self.weights
            .chunks_exact_mut(features)
            .for_each(|unit| self.space.embed_unit(unit));
        let mut columns = Moments::of(&Matrix::new(&self.weights[..], features), None, runner)?;
        let data_columns = Moments::of(&examples.data, None, runner)?;
        for (column, data) in columns.iter_mut().zip(data_columns) {
            match self.space.metric() {
                Metric::Cosine => {
                    (column.low, column.high) = (column.low.min(-1.0), column.high.max(1.0))
                }
                _ => column.merge(&data),
            }
        }
        let tally = if self.relevance.is_some() {
            relevance::train(self, examples, &columns, runner)
        } else if examples.data.is_single() && columns.iter().all(suits_single_precision) {
            dispatch!(runner.level(), simd => self.run::<_, f32>(simd, examples, &columns, runner))
        } else {
            dispatch!(runner.level(), simd => self.run::<_, f64>(simd, examples, &columns, runner))
        };
        self.weights
            .chunks_exact_mut(features)
            .for_each(|unit| self.space.restore_unit(unit));
        tally
    }

    fn validate(&self, examples: &Examples) -> Result<()> {
        examples.data.expect_cols(self.space.features())?;
        let units = self.weights.len() / self.space.features();
        let rows = examples.data.rows();
        let rule_fits = match &self.rule {
            Rule::Som { lattice, .. } => lattice.units() == units,
            Rule::Ucl | Rule::Dcl { .. } => true,
            Rule::Supervised { classes, .. } => {
                classes.len() == units && examples.classes.is_some_and(|all| all.len() == rows)
            }
        };
        let outputs_fit = self.grossberg.as_ref().is_none_or(|layer| {
            examples
                .outputs
                .is_some_and(|y| y.rows() == rows && layer.weights.len() == units * y.cols())
        });
        let memory_fits = [&self.shares, &self.activations]
            .into_iter()
            .chain(&self.unit_rates)
            .all(|values| values.len() == units);
        if matches!(self.space.metric(), Metric::GroupNorms { .. }) {
            return Err(Error::invalid("group norms need batch training"));
        }
        if units > 0
            && rule_fits
            && outputs_fit
            && memory_fits
            && examples.weights.is_none_or(|all| all.len() == rows)
        {
            Ok(())
        } else {
            Err(Error::invalid(
                "the network's parts and the examples differ in size",
            ))
        }
    }

    #[inline(always)]
    fn run<S: Simd, T: Real>(
        &mut self,
        simd: S,
        examples: &Examples,
        columns: &[Moments],
        runner: &Runner,
    ) -> Result<Tally> {
        let mut layer = Layer::<S, T>::new(simd, &self.weights, &self.space, columns)?;
        let is_map = matches!(self.rule, Rule::Som { .. });
        let watch = is_map
            .then(|| Watch::over(&self.weights, &self.space, columns))
            .flatten();
        let mut teacher = Teacher::new(&self.rule, &layer, &mut self.activations)?;
        let mut conscience = if self.conscience > 0.0 {
            Some(Conscience::new(self.conscience, &mut self.shares, &layer)?)
        } else {
            None
        };
        let mut buffer = RowBuffer::default();
        let mut output_buffer = RowBuffer::default();
        let mut embedded = Vec::new();
        let mut row = vec![0.0; self.space.features()];
        let mut tally = Tally {
            wins: vec![0.0; self.weights.len() / self.space.features()],
            distance_sum: 0.0,
        };
        let mut output = vec![0.0; examples.outputs.map_or(0, |outputs| outputs.cols())];
        let first_rate = self.rate.at(0, self.steps);
        for block in examples
            .data
            .blocks((WORK_PER_BLOCK / self.weights.len()).clamp(1, 1024))
        {
            runner.check()?;
            let rows = self.space.embed(
                examples.data.slice(block.clone(), &mut buffer)?,
                &mut embedded,
            )?;
            let wild = watch.as_ref().map(|watch| watch.wild_rows(&rows));
            let outputs = examples
                .outputs
                .map(|all| all.slice(block.clone(), &mut output_buffer))
                .transpose()?;
            for (offset, index) in block.enumerate() {
                let place = (self.step, self.steps);
                self.step += 1;
                rows.copy_from(offset, &mut row);
                let missing = row.iter().filter(|value| value.is_nan()).count();
                let weight = examples.weights.map_or(1.0, |weights| weights[index]);
                if missing == row.len() || weight == 0.0 {
                    continue;
                }

                layer.present(&row, missing == 0);
                let winner = match &mut conscience {
                    Some(conscience) => conscience.choose(&layer),
                    None => layer.best(|_, scores| scores),
                };
                let Some(winner) = winner else {
                    return Err(Error::invalid(
                        "the weights are too large to be compared with X",
                    ));
                };
                let own_rate = self
                    .unit_rates
                    .as_mut()
                    .map(|rates| &mut rates[winner.unit]);
                let rate = own_rate
                    .as_deref()
                    .copied()
                    .unwrap_or_else(|| self.rate.at(place.0, place.1));
                let class = examples.classes.map_or(0, |classes| classes[index]);
                let sign = teacher.respond(
                    &mut layer,
                    &Step {
                        winner,
                        rate: repeated(rate, weight),
                        class,
                        wild: wild.as_ref().is_some_and(|wild| wild[offset]),
                        place,
                    },
                );

                if let Some(own_rate) = own_rate {
                    *own_rate = (rate / (1.0 + sign * weight * rate).max(0.0)).min(first_rate);
                }
                if let (Some(grossberg), Some(outputs)) = (&mut self.grossberg, &outputs) {
                    outputs.copy_from(offset, &mut output);
                    grossberg.learn(
                        winner.unit,
                        &output,
                        repeated(grossberg.rate.at(place.0, place.1), weight),
                    );
                }
                tally.wins[winner.unit] += weight;
                tally.distance_sum += weight * layer.distance(winner.score);
            }
        }
        layer.store(&mut self.weights);
        Ok(tally)
    }
}

impl Grossberg {
    #[inline(always)]
    fn learn(&mut self, winner: usize, wanted: &[f64], rate: f64) {
        for (v, y) in self.weights[winner * wanted.len()..].iter_mut().zip(wanted) {
            *v += rate * (y - *v);
        }
    }
}

fn suits_single_precision(column: &Moments) -> bool {
    column.high.max(-column.low) <= LARGEST_IN_SINGLE
}

/// The rate that covers in one step what `times` steps at `rate` would.
#[inline(always)]
fn repeated(rate: f64, times: f64) -> f64 {
    if times == 1.0 {
        rate
    } else {
        1.0 - (1.0 - rate).powf(times)
    }
}
