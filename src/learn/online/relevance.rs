//! Generalised matrix LVQ: GLVQ under the distance |Ω (x − w)|², where the matrix Ω is learned too.
//!
//! ```text
//! for each batch of rows:
//!     project the rows and the prototypes by Ω
//!     for each row: take a GLVQ step, and note the gradient of its loss with respect to Ω
//!     move Ω a set distance against the summed gradient, and scale it back to length 1
//! ```
//!
//! 1. A pull is linear, so it moves a prototype and its projection alike. Nothing has to be
//!    projected again before Ω changes.
//! 2. Ω changes once a batch, so all the work on it is two matrix products.
//! 3. Only the gradient's direction counts, so one rate suits any number and unit of features.

use fearless_simd::dispatch;

use super::rules::glvq_pulls;
use super::{Examples, Network, Rule, SupervisedRule, Tally, repeated};
use crate::error::{Error, Result};
use crate::learn::moments::Moments;
use crate::learn::schedule::Schedule;
use crate::learn::squared_distance;
use crate::matrix::RowBuffer;
use crate::memory::filled;
use crate::parallel::Runner;
use crate::search::{Metric, power_of_two};

/// The fewest rows between two changes of Ω. A batch also has a row for each prototype, so that
/// projecting the prototypes never outweighs projecting the rows.
const LEAST_BATCH: usize = 32;
/// The rows and columns of a product that are summed in registers at a time.
const TILE: (usize, usize) = (4, 16);
/// Multiplications in one job of a product: enough to repay waking a thread.
const WORK_PER_JOB: usize = 1 << 21;

/// The learned part of GMLVQ's distance.
#[derive(Debug, Clone)]
pub struct Relevance {
    /// Ω transposed, a row for each feature. Its squares sum to 1. It acts on the scaled features.
    pub projection: Vec<f64>,
    /// How far a whole batch moves Ω.
    pub rate: Schedule,
}

impl Relevance {
    /// The plain Euclidean distance.
    pub fn new(features: usize, rate: Schedule) -> Result<Self> {
        let mut projection = filled(0.0, features * features)?;
        let diagonal = projection.iter_mut().step_by(features + 1);
        diagonal.for_each(|value| *value = (features as f64).sqrt().recip());
        Ok(Self { projection, rate })
    }
}

/// A row-major matrix, padded with zeros to whole [`TILE`]s.
struct Padded {
    values: Vec<f64>,
    width: usize,
}

impl Padded {
    fn zeros(rows: usize, cols: usize) -> Result<Self> {
        let width = cols.next_multiple_of(TILE.1);
        let values = filled(0.0, rows.next_multiple_of(TILE.0) * width)?;
        Ok(Self { values, width })
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.width..][..self.width]
    }

    fn length(&self) -> f64 {
        self.values.iter().map(|v| v * v).sum::<f64>().sqrt()
    }

    /// Becomes `left` times `right`. Each sum runs in one order, whatever the threads.
    fn set_product(&mut self, left: &Self, right: &Self, runner: &Runner) -> Result<()> {
        let rows = (WORK_PER_JOB / right.values.len() + 1).next_multiple_of(TILE.0);
        let jobs =
            (self.values.chunks_mut(rows * self.width)).zip(left.values.chunks(rows * left.width));
        runner.for_each(jobs, |(out, part)| {
            dispatch!(runner.level(), _ => multiply(out, part, left.width, right));
            Ok(())
        })
    }
}

#[inline(always)]
fn multiply(out: &mut [f64], left: &[f64], left_width: usize, right: &Padded) {
    let width = right.width;
    for start in (0..width).step_by(TILE.1) {
        let bands = out.chunks_mut(TILE.0 * width);
        for (out, left) in bands.zip(left.chunks(TILE.0 * left_width)) {
            let mut sums = [[0.0; TILE.1]; TILE.0];
            for (inner, right) in right.values.chunks_exact(width).enumerate() {
                let right = &right[start..start + TILE.1];
                for (row, sums) in sums.iter_mut().enumerate() {
                    let factor = left[row * left_width + inner];
                    for (sum, value) in sums.iter_mut().zip(right) {
                        *sum += factor * value;
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                out[row * width + start..][..TILE.1].copy_from_slice(sums);
            }
        }
    }
}

/// Points, and their images under Ω.
struct Projected {
    points: Padded,
    images: Padded,
}

impl Projected {
    fn zeros(count: usize, features: usize) -> Result<Self> {
        Ok(Self {
            points: Padded::zeros(count, features)?,
            images: Padded::zeros(count, features)?,
        })
    }

    fn project(&mut self, projection: &Padded, runner: &Runner) -> Result<()> {
        self.images.set_product(&self.points, projection, runner)
    }
}

/// One batch at work. All coordinates are scaled, and centered to keep their digits.
struct Batch {
    features: usize,
    projection: Padded,
    rows: Projected,
    prototypes: Projected,
    /// A column for each pull of the batch: x − w.
    differences: Padded,
    /// A row for each pull: Ω (x − w) times the loss's derivative by that squared distance.
    slopes: Padded,
    gradient: Padded,
}

impl Batch {
    /// Gives a row's missing values those of the prototype that is nearest in its other values.
    /// Returns whether the row has any value.
    fn complete(&mut self, row: usize, prototypes: usize) -> bool {
        let row = &mut self.rows.points.row_mut(row)[..self.features];
        let missing = row.iter().filter(|value| value.is_nan()).count();
        if missing > 0 {
            // `max` drops the NaN of a missing value.
            let distance = |prototype: &[f64]| -> f64 {
                let terms = row.iter().zip(prototype);
                terms.map(|(x, w)| ((x - w) * (x - w)).max(0.0)).sum()
            };
            let nearest = (0..prototypes)
                .map(|unit| self.prototypes.points.row(unit))
                .map(|prototype| (distance(prototype), prototype))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            for (x, &w) in row.iter_mut().zip(nearest.map_or(&[][..], |found| found.1)) {
                *x = if x.is_nan() { w } else { *x };
            }
        }
        missing < self.features
    }

    /// The nearest prototype of the row's class and of any other, with their squared distances.
    #[inline(always)]
    fn rivals(&self, row: usize, class: u32, classes: &[u32]) -> [(usize, f64); 2] {
        let mut found = [(0, f64::INFINITY); 2];
        for (unit, &owner) in classes.iter().enumerate() {
            let squared =
                squared_distance(self.rows.images.row(row), self.prototypes.images.row(unit));
            let best = &mut found[usize::from(owner != class)];
            if squared < best.1 {
                *best = (unit, squared);
            }
        }
        found
    }

    /// Notes the gradient's term in `slot`, and moves `unit` by `pull` of the way to `row`.
    #[inline(always)]
    fn pull(&mut self, row: usize, unit: usize, pull: f64, slope: f64, slot: usize) {
        let points =
            (self.prototypes.points.row_mut(unit).iter_mut()).zip(self.rows.points.row(row));
        for (feature, (w, x)) in points.take(self.features).enumerate() {
            self.differences.row_mut(feature)[slot] = x - *w;
            *w += pull * (x - *w);
        }
        let images =
            (self.prototypes.images.row_mut(unit).iter_mut()).zip(self.rows.images.row(row));
        for ((w, x), noted) in images.zip(self.slopes.row_mut(slot)) {
            *noted = slope * (x - *w);
            *w += pull * (x - *w);
        }
    }

    /// Moves Ω by `distance` against the noted gradient, and forgets that.
    fn descend(&mut self, distance: f64, runner: &Runner) -> Result<()> {
        (self.gradient).set_product(&self.differences, &self.slopes, runner)?;
        self.slopes.values.fill(0.0);
        let factor = distance / self.gradient.length();
        if factor.is_finite() {
            let pairs = self.projection.values.iter_mut().zip(&self.gradient.values);
            pairs.for_each(|(value, slope)| *value -= factor * slope);
            let length = self.projection.length();
            self.projection.values.iter_mut().for_each(|v| *v /= length);
        }
        Ok(())
    }
}

/// [`Network::train`] for a network with a [`Relevance`]. `columns` spans the rows and the weights.
pub(super) fn train(
    network: &mut Network,
    examples: &Examples,
    columns: &[Moments],
    runner: &Runner,
) -> Result<Tally> {
    let (
        Some(relevance),
        Rule::Supervised {
            rule: SupervisedRule::Glvq { sharpness },
            classes,
        },
        Some(labels),
        Metric::Euclidean,
    ) = (
        &mut network.relevance,
        &network.rule,
        examples.classes,
        network.space.metric(),
    )
    else {
        return Err(Error::invalid(
            "relevances are learned by GLVQ with the Euclidean metric only",
        ));
    };
    let (features, units) = (columns.len(), classes.len());
    let size = LEAST_BATCH.max(units);
    let factors = network.space.factors();
    let extents = (columns.iter().zip(&factors)).map(|(c, factor)| (c.high - c.low) * factor);
    let unit_length = power_of_two(extents.fold(0.0, f64::max));
    let place = |i: usize, value: f64| (value - columns[i].origin()) * (factors[i] / unit_length);
    let place_all = |row: &mut [f64]| (0..features).for_each(|i| row[i] = place(i, row[i]));

    let mut batch = Batch {
        features,
        projection: Padded::zeros(features, features)?,
        rows: Projected::zeros(size, features)?,
        prototypes: Projected::zeros(units, features)?,
        differences: Padded::zeros(features, 2 * size)?,
        slopes: Padded::zeros(2 * size, features)?,
        gradient: Padded::zeros(features, features)?,
    };
    for (feature, row) in relevance.projection.chunks(features).enumerate() {
        batch.projection.row_mut(feature)[..features].copy_from_slice(row);
    }
    for (unit, weights) in network.weights.chunks(features).enumerate() {
        let prototype = &mut batch.prototypes.points.row_mut(unit)[..features];
        prototype.copy_from_slice(weights);
        place_all(prototype);
    }

    let mut tally = Tally {
        wins: vec![0.0; units],
        distance_sum: 0.0,
    };
    let (mut buffer, mut weights) = (RowBuffer::default(), vec![0.0; size]);
    for block in examples.data.blocks(size) {
        runner.check()?;
        let rows = examples.data.slice(block.clone(), &mut buffer)?;
        for (row, index) in block.clone().enumerate() {
            let values = &mut batch.rows.points.row_mut(row)[..features];
            rows.copy_from(row, values);
            place_all(values);
            let weight = examples.weights.map_or(1.0, |all| all[index]);
            let has_values = batch.complete(row, units);
            weights[row] = if has_values { weight } else { 0.0 };
        }
        batch.rows.project(&batch.projection, runner)?;
        batch.prototypes.project(&batch.projection, runner)?;
        let rate = network.rate.at(network.step, network.steps);
        dispatch!(runner.level(), _ => for (row, &class) in labels[block.clone()].iter().enumerate() {
            let [(right, a), (wrong, b)] = batch.rivals(row, class, classes);
            let (weight, total) = (weights[row], a + b);
            tally.wins[if a <= b { right } else { wrong }] += weight;
            tally.distance_sum += weight * a.min(b).sqrt() * unit_length;
            if weight > 0.0 && total.is_normal() {
                // Over `total`, GLVQ's pulls are the loss's derivatives by a and b.
                let [pull, push] = glvq_pulls(a, b, *sharpness);
                let rate = repeated(rate, weight);
                batch.pull(row, right, rate * pull, weight * pull / total, 2 * row);
                batch.pull(row, wrong, rate * push, weight * push / total, 2 * row + 1);
            }
        });
        let distance = relevance.rate.at(network.step, network.steps);
        batch.descend(distance * block.len() as f64 / size as f64, runner)?;
        network.step += block.len() as u64;
        // As under the other rules, a push stops at the box around the rows and the start.
        for unit in 0..units {
            let prototype = batch.prototypes.points.row_mut(unit);
            for (i, (w, column)) in prototype.iter_mut().zip(columns).enumerate() {
                *w = w.max(place(i, column.low)).min(place(i, column.high));
            }
        }
    }

    for (feature, row) in relevance.projection.chunks_mut(features).enumerate() {
        row.copy_from_slice(&batch.projection.row(feature)[..features]);
    }
    for (unit, weights) in network.weights.chunks_mut(features).enumerate() {
        let prototype = batch.prototypes.points.row(unit);
        for i in (0..features).filter(|&i| factors[i] > 0.0) {
            weights[i] = prototype[i] * (unit_length / factors[i]) + columns[i].origin();
        }
    }
    Ok(tally)
}
