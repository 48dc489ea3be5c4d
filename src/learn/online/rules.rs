//! The learning rules. Each answers one row by pulling units: w ← w + pull · (x − w).

use fearless_simd::prelude::*;

use super::layer::{Lanes, Layer, Scored};
use crate::error::Result;
use crate::learn::lattice::Lattice;
use crate::learn::neighborhood::{Kernel, Neighborhood};
use crate::learn::schedule::Schedule;
use crate::memory::filled;
use crate::simd::{MAX_LANES, Real, exp};

/// A learning rule. c is the learning rate, j the winner and l the runner-up.
#[derive(Debug, Clone)]
pub enum Rule {
    /// The self-organising map: pull_i = c Φ(j, i).
    Som {
        /// Where the units lie.
        lattice: Lattice,
        /// The shape of Φ.
        neighborhood: Neighborhood,
        /// Its width.
        sigma: Schedule,
    },
    /// Unsupervised competitive learning: pull_j = c.
    Ucl,
    /// Differential competitive learning: pull_j = c times the sign of the change in j's output.
    Dcl {
        /// Whether every unit inhibits the others and the sign is that of ΔS(y), not of Δy.
        full: bool,
        /// The root mean square of the features' deviations: the activations' unit of length.
        spread: f64,
    },
    /// A rule for units that each stand for a class.
    Supervised {
        /// Which one.
        rule: SupervisedRule,
        /// Each unit's class.
        classes: Vec<u32>,
    },
}

/// The rules of learning vector quantization.
#[derive(Debug, Clone, Copy)]
pub enum SupervisedRule {
    /// LVQ1: pull_j = c if j has the row's class, else −c.
    Scl1,
    /// LVQ2: if j is wrong and l right, pull_j = −c and pull_l = c.
    Scl2 {
        /// Only rows this close to the border between j and l count; 1 admits all.
        window: f64,
    },
    /// LVQ2 whichever of j and l is the right one; if both are, both get `epsilon` c.
    Lvq3 {
        /// As for [`Self::Scl2`].
        window: f64,
        /// The share of the rate that keeps units near their class.
        epsilon: f64,
    },
    /// Generalised LVQ. With squared distances a and b to the nearest right and wrong unit,
    /// μ = (a − b) / (a + b) and g = 4 S(βμ) (1 − S(βμ)), they get c g b / (a + b) and −c g a / (a + b).
    Glvq {
        /// β: the larger, the more learning keeps to the class borders.
        sharpness: f64,
    },
}

/// What a rule knows of one step.
pub struct Step {
    pub winner: Scored,
    pub rate: f64,
    /// The row's class, if the rule is supervised.
    pub class: u32,
    /// Whether the row lies so far out that it may pull its winner only.
    pub wild: bool,
    /// The step's place in the schedule, and the schedule's length.
    pub place: (u64, u64),
}

/// A rule with the per-unit values that it needs in lanes.
pub struct Teacher<'a, S: Simd, T: Real> {
    rule: &'a Rule,
    /// The map's coordinates by axis, or the units' classes.
    lanes: Vec<Vec<Lanes<S, T>>>,
    /// Each unit's squared lattice distance from the winner.
    squared: Vec<Lanes<S, T>>,
    /// DCL's y.
    activations: &'a mut [f64],
    /// Its S(y), padded to whole vectors; or 0 for a unit that inhibits no other.
    signals: Vec<f64>,
}

impl<'a, S: Simd, T: Real> Teacher<'a, S, T> {
    #[inline(always)]
    pub fn new(rule: &'a Rule, layer: &Layer<S, T>, activations: &'a mut [f64]) -> Result<Self> {
        let mut teacher = Self {
            rule,
            lanes: Vec::new(),
            squared: layer.spread(0.0, |_| 0.0)?,
            activations,
            signals: Vec::new(),
        };
        match rule {
            Rule::Som { lattice, .. } => {
                for axis in 0..lattice.axes().len() {
                    teacher
                        .lanes
                        .push(layer.spread(0.0, |unit| lattice.coordinates(unit)[axis])?);
                }
            }
            Rule::Ucl => {}
            Rule::Dcl { .. } => {
                teacher.signals =
                    filled(0.0, teacher.activations.len().next_multiple_of(MAX_LANES))?;
            }
            Rule::Supervised { classes, .. } => teacher
                .lanes
                .push(layer.spread(-1.0, |unit| classes[unit].into())?),
        }
        Ok(teacher)
    }

    /// Applies the rule. Returns the sign of the winner's pull.
    #[inline(always)]
    pub fn respond(&mut self, layer: &mut Layer<S, T>, step: &Step) -> f64 {
        let sign = match self.rule {
            Rule::Som { .. } if step.wild => 1.0,
            Rule::Som {
                lattice,
                neighborhood,
                sigma,
            } => {
                self.som(
                    layer,
                    step,
                    lattice,
                    *neighborhood,
                    sigma.at(step.place.0, step.place.1),
                );
                return 1.0;
            }
            Rule::Ucl => 1.0,
            Rule::Dcl { full, spread } => {
                self.output_change(layer, step.winner.unit, *full, *spread)
            }
            Rule::Supervised { rule, classes } => match *rule {
                SupervisedRule::Scl1 if classes[step.winner.unit] == step.class => 1.0,
                SupervisedRule::Scl1 => -1.0,
                SupervisedRule::Scl2 { window } => {
                    return Self::border(layer, step, classes, window, None);
                }
                SupervisedRule::Lvq3 { window, epsilon } => {
                    return Self::border(layer, step, classes, window, Some(epsilon));
                }
                SupervisedRule::Glvq { sharpness } => return self.glvq(layer, step, sharpness),
            },
        };
        layer.pull(step.winner.unit, sign * step.rate);
        sign
    }

    #[inline(always)]
    fn som(
        &mut self,
        layer: &mut Layer<S, T>,
        step: &Step,
        lattice: &Lattice,
        neighborhood: Neighborhood,
        sigma: f64,
    ) {
        // Φ is cut where it falls below the precision of the weights.
        let kernel = neighborhood.kernel(
            sigma,
            f64::from(T::MANTISSA_BITS - 3) * std::f64::consts::LN_2,
        );
        let winner = lattice.coordinates(step.winner.unit);
        for (rank, ((axis, coordinates), &winner)) in lattice
            .axes()
            .iter()
            .zip(&self.lanes)
            .zip(winner)
            .enumerate()
        {
            let (axis, winner) = (*axis, layer.splat(winner));
            for (squared, &coordinates) in self.squared.iter_mut().zip(coordinates) {
                let term = axis.squared_lanes(coordinates - winner);
                *squared = if rank == 0 { term } else { *squared + term };
            }
        }
        let rate = layer.splat(step.rate);
        // The Gaussian gets a loop of its own, free of the other shapes' branches.
        if neighborhood == Neighborhood::Gaussian {
            layer.pull_within(
                &self.squared,
                &Kernel {
                    neighborhood: Neighborhood::Gaussian,
                    ..kernel
                },
                rate,
            );
        } else {
            layer.pull_within(&self.squared, &kernel, rate);
        }
    }

    /// Advances y_i ← y_i + x·w_i + Σ_k S(y_k) W_ki, where W is 2 on the diagonal and −1 elsewhere,
    /// and returns the sign of the winner's change. Unless `full`, only the winner counts in the sum.
    ///
    /// The rule is meant for patterns of one length R, for which x·w = R² − |x − w|² / 2. That form
    /// is used for all data, with R² the mean squared distance from the data's mean. It needs no
    /// origin, whereas a plain product is only noise for a cluster that lies at the origin.
    #[inline(always)]
    fn output_change(
        &mut self,
        layer: &Layer<S, T>,
        winner: usize,
        full: bool,
        spread: f64,
    ) -> f64 {
        let before = self.activations[winner];
        let gain = (layer.unit_length / spread).powi(2) / 2.0;
        let squared_radius = layer.features() as f64;
        let inhibition = if full {
            write_sigmoids(layer.simd, self.activations, &mut self.signals)
        } else {
            self.signals[winner] = sigmoid(before);
            self.signals[winner]
        };
        let lanes = Layer::<S, T>::LANES;
        let mut winners_change = 0.0;
        let tiles = self
            .activations
            .chunks_mut(lanes)
            .zip(self.signals.chunks(lanes));
        for (tile, (activations, signals)) in tiles.enumerate() {
            let mut changes = [0.0; MAX_LANES];
            for ((change, &squared), signal) in changes
                .iter_mut()
                .zip(layer.scores[tile].as_slice())
                .zip(&signals[..lanes])
            {
                *change = squared_radius - squared.into() * gain + 3.0 * signal - inhibition;
            }
            // A constant length makes one vector operation of the loop.
            match activations.get_mut(..lanes) {
                Some(whole) => add(whole, &changes),
                None => add(activations, &changes),
            }
            if tile == winner / lanes {
                winners_change = changes[winner % lanes];
            }
        }
        self.signals[winner] = 0.0;
        let change = if full {
            sigmoid(self.activations[winner]) - sigmoid(before)
        } else {
            winners_change
        };
        f64::from(change > 0.0) - f64::from(change < 0.0)
    }

    /// LVQ2, or LVQ3 if it has an `epsilon`.
    #[inline(always)]
    fn border(
        layer: &mut Layer<S, T>,
        step: &Step,
        classes: &[u32],
        window: f64,
        epsilon: Option<f64>,
    ) -> f64 {
        let (first, never) = (step.winner, layer.splat(f64::INFINITY));
        let first_right = classes[first.unit] == step.class;
        if first_right && epsilon.is_none() {
            return 0.0;
        }
        let second = layer.best(
            #[inline(always)]
            |tile, scores| {
                layer
                    .indices(tile)
                    .simd_eq(T::of(first.unit as f64))
                    .select(never, scores)
            },
        );
        let Some(second) = second else { return 0.0 };
        let in_window = layer.distance(first.score) * (1.0 + window)
            >= layer.distance(second.score) * (1.0 - window);
        let pulls = match (first_right, classes[second.unit] == step.class, epsilon) {
            (false, true, _) if in_window => [-1.0, 1.0],
            (true, false, _) if in_window => [1.0, -1.0],
            (true, true, Some(epsilon)) => [epsilon; 2],
            _ => return 0.0,
        };
        layer.pull(first.unit, pulls[0] * step.rate);
        layer.pull(second.unit, pulls[1] * step.rate);
        pulls[0].signum()
    }

    #[inline(always)]
    fn glvq(&self, layer: &mut Layer<S, T>, step: &Step, sharpness: f64) -> f64 {
        let classes = &self.lanes[0];
        let class = T::of(step.class.into());
        let never = layer.splat(f64::INFINITY);
        let right = layer.best(
            #[inline(always)]
            |tile, scores| classes[tile].simd_eq(class).select(scores, never),
        );
        let wrong = layer.best(
            #[inline(always)]
            |tile, scores| classes[tile].simd_eq(class).select(never, scores),
        );
        let (Some(right), Some(wrong)) = (right, wrong) else {
            return 0.0;
        };
        let [pull, push] = glvq_pulls(right.score, wrong.score, sharpness);
        layer.pull(right.unit, step.rate * pull);
        layer.pull(wrong.unit, step.rate * push);
        if right.unit == step.winner.unit {
            1.0
        } else {
            -1.0
        }
    }
}

/// GLVQ's pulls at a rate of 1, on the nearest right and wrong unit, from their squared distances.
#[inline(always)]
pub(super) fn glvq_pulls(right: f64, wrong: f64, sharpness: f64) -> [f64; 2] {
    let total = (right + wrong).max(f64::MIN_POSITIVE);
    let loss = sigmoid(sharpness * (right - wrong) / total);
    let slope = 4.0 * loss * (1.0 - loss);
    [slope * (wrong / total), -slope * (right / total)]
}

#[inline(always)]
fn sigmoid(y: f64) -> f64 {
    1.0 / (1.0 + (-y).exp())
}

/// Writes the [`sigmoid`] of each value to the padded `signals`, and returns their sum.
#[inline(always)]
fn write_sigmoids<S: Simd>(simd: S, values: &[f64], signals: &mut [f64]) -> f64 {
    signals[..values.len()].copy_from_slice(values);
    signals[values.len()..].fill(f64::NEG_INFINITY);
    let mut sum = S::f64s::splat(simd, 0.0);
    for signals in signals.chunks_exact_mut(S::f64s::LEN) {
        let y = S::f64s::from_slice(simd, signals);
        let small = exp(-y.abs());
        let signal = y.simd_lt(0.0).select(small, S::f64s::splat(simd, 1.0)) / (small + 1.0);
        signal.store_slice(signals);
        sum += signal;
    }
    sum.reduce_sum()
}

#[inline(always)]
fn add(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}
