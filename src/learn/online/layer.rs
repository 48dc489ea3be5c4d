//! The Kohonen layer during online training: one unit per lane.
//!
//! A rule does not move units itself. It asks for pulls, w ← w + pull · (x − w), and those are
//! carried out while the next row is scored, so each step reads the weights once.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::learn::moments::Moments;
use crate::learn::neighborhood::{Kernel, Neighborhood};
use crate::memory::filled;
use crate::search::{CHAINS, Fold, Metric, Space, power_of_two, with_constant_fold};
use crate::simd::Real;

/// A layer of up to this many vectors pulls all its units at every step. Testing which are in the
/// neighborhood would cost more, in mispredicted branches, than it saves.
const SMALL_LAYER: usize = 128;

/// A vector of `T` with as many lanes as the processor has.
pub type Lanes<S, T> = <T as SimdFloatElement>::Native<S>;

/// Values by feature, padded with zeros to a whole number of [`CHAINS`].
type Chained<T> = [[T; CHAINS]];

/// A unit with its score.
#[derive(Debug, Clone, Copy)]
pub struct Scored {
    pub unit: usize,
    pub score: f64,
}

/// One row in the layer's coordinates.
#[derive(Clone)]
struct Input<T> {
    values: Vec<T>,
    /// The metric's factor for each feature, or 0 where the value is missing.
    factors: Vec<T>,
    /// 1 where the value is present, else 0. Set only if the row is not `complete`.
    present: Vec<T>,
    complete: bool,
}

/// The weights, as (w − origin) / unit for each feature. Units are powers of two, so ordinary
/// data keeps its very digits while extreme data cannot overflow.
pub struct Layer<S: Simd, T: Real> {
    pub simd: S,
    /// By tile of one vector's worth of units, then by feature.
    weights: Vec<Lanes<S, T>>,
    /// The scores of the current row, by tile; infinite in spare lanes.
    pub scores: Vec<Lanes<S, T>>,
    pulls: Vec<Lanes<S, T>>,
    pulled: Vec<bool>,
    /// Whether a pending pull is negative.
    repelled: bool,
    current: Input<T>,
    previous: Input<T>,
    origin: Vec<f64>,
    inverse_unit: Vec<f64>,
    factors: Vec<T>,
    uniform: bool,
    /// Repulsion stops at the edge of this box.
    bounds: Vec<(T, T)>,
    metric: Metric,
    /// A length of 1 in the layer, in the space's measure.
    pub unit_length: f64,
    units: usize,
}

impl<S: Simd, T: Real> Layer<S, T> {
    pub const LANES: usize = Lanes::<S, T>::LEN;

    /// `columns` summarizes the embedded `weights` together with the rows to come.
    #[inline(always)]
    pub fn new(simd: S, weights: &[f64], space: &Space, columns: &[Moments]) -> Result<Self> {
        let features = space.features();
        let metric = space.metric();
        let zero = Lanes::<S, T>::splat(simd, T::of(0.0));
        let units = weights.len() / features;
        let width = features.next_multiple_of(CHAINS);
        let factors = space.factors();
        let centered = metric != Metric::Cosine;
        let origin: Vec<f64> = columns
            .iter()
            .map(|column| if centered { column.origin() } else { 0.0 })
            .collect();
        let extent = |i: usize| {
            if centered {
                (columns[i].high - origin[i]).max(origin[i] - columns[i].low)
            } else {
                0.0
            }
        };
        let unit_length = power_of_two(
            (0..features)
                .map(|i| extent(i) * factors[i])
                .fold(0.0, f64::max),
        );
        let uniform = factors.iter().all(|&factor| factor == 1.0);
        let unit = |i: usize| {
            if uniform {
                unit_length
            } else {
                power_of_two(extent(i))
            }
        };
        let place = |i: usize, value: f64| T::of((value - origin[i]) / unit(i));

        let mut bounds = vec![(T::of(0.0), T::of(0.0)); width];
        let mut input = Input {
            values: vec![T::of(0.0); width],
            factors: vec![T::of(0.0); width],
            present: vec![T::of(0.0); width],
            complete: true,
        };
        for i in 0..features {
            bounds[i] = (place(i, columns[i].low), place(i, columns[i].high));
            input.factors[i] = T::of((factors[i] * unit(i) / unit_length).min(1e30));
        }
        let tiles = units.div_ceil(Self::LANES);
        let mut layer = Self {
            simd,
            weights: filled(zero, tiles * width)?,
            scores: filled(zero, tiles)?,
            pulls: filled(zero, tiles)?,
            pulled: filled(false, tiles)?,
            repelled: false,
            factors: input.factors.clone(),
            current: input.clone(),
            previous: input,
            inverse_unit: (0..features).map(|i| unit(i).recip()).collect(),
            origin,
            uniform,
            bounds,
            metric,
            unit_length,
            units,
        };
        for (unit, weights) in weights.chunks_exact(features).enumerate() {
            let tile = &mut layer.weights[unit / Self::LANES * width..][..features];
            for (i, (lanes, weight)) in tile.iter_mut().zip(weights).enumerate() {
                lanes[unit % Self::LANES] =
                    T::of((weight - layer.origin[i]) * layer.inverse_unit[i]);
            }
        }
        Ok(layer)
    }

    /// Carries out the pending pulls and writes the embedded weights.
    #[inline(always)]
    pub fn store(mut self, weights: &mut [f64]) {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.move_units();
        let (features, width) = (self.origin.len(), self.bounds.len());
        for (unit, weights) in weights.chunks_exact_mut(features).enumerate() {
            let tile = &self.weights[unit / Self::LANES * width..][..features];
            for (i, (lanes, weight)) in tile.iter().zip(weights).enumerate() {
                *weight = lanes[unit % Self::LANES].into() / self.inverse_unit[i] + self.origin[i];
            }
        }
    }

    /// One value for each unit, laid out like the scores.
    #[inline(always)]
    pub fn spread(&self, spare: f64, value: impl Fn(usize) -> f64) -> Result<Vec<Lanes<S, T>>> {
        let mut tiles = filled(
            Lanes::<S, T>::splat(self.simd, T::of(spare)),
            self.scores.len(),
        )?;
        for unit in 0..self.units {
            tiles[unit / Self::LANES][unit % Self::LANES] = T::of(value(unit));
        }
        Ok(tiles)
    }

    /// Scores every unit against an embedded row that has at least one value.
    #[inline(always)]
    pub fn present(&mut self, row: &[f64], complete: bool) {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.take_input(row, complete);
        if self.repelled || !self.previous.complete {
            self.move_units();
        }
        let (plain, width) = (complete && self.uniform, self.bounds.len());
        match Fold::of(self.metric) {
            // A constant width unrolls the loop, whose upkeep would otherwise outweigh its work.
            Fold::Squares if plain && width == CHAINS => self.sweep(Fold::Squares, false, CHAINS),
            Fold::Squares if plain => self.sweep(Fold::Squares, false, width),
            fold => with_constant_fold!(fold, fold => self.sweep(fold, true, width)),
        }
        let last = self.scores.len() - 1;
        let spare = self.indices(last).simd_ge(T::of(self.units as f64));
        self.scores[last] = spare.select(self.splat(f64::INFINITY), self.scores[last]);
    }

    #[inline(always)]
    fn take_input(&mut self, row: &[f64], complete: bool) {
        let input = &mut self.current;
        let scaling = self.origin.iter().zip(&self.inverse_unit);
        for ((value, x), (origin, inverse)) in input.values.iter_mut().zip(row).zip(scaling) {
            *value = T::of(if x.is_nan() {
                0.0
            } else {
                (x - origin) * inverse
            });
        }
        if !(complete && input.complete) {
            let masks = input.present.iter_mut().zip(&mut input.factors);
            for (((present, factor), x), &full) in masks.zip(row).zip(&self.factors) {
                (*present, *factor) = if x.is_nan() {
                    (T::of(0.0), T::of(0.0))
                } else {
                    (T::of(1.0), full)
                };
            }
        }
        input.complete = complete;
    }

    /// Carries out the pending pulls on their own, for the cases that the sweep leaves out.
    #[inline(always)]
    fn move_units(&mut self) {
        let (input, width) = (&self.previous, self.bounds.len());
        for (tile, weights) in self.weights.chunks_exact_mut(width).enumerate() {
            if !std::mem::take(&mut self.pulled[tile]) {
                continue;
            }
            for (i, (w, &(low, high))) in weights.iter_mut().zip(&self.bounds).enumerate() {
                let pull = if input.complete {
                    self.pulls[tile]
                } else {
                    self.pulls[tile] * input.present[i]
                };
                let x = Lanes::<S, T>::splat(self.simd, input.values[i]);
                *w = (x - *w).mul_add(pull, *w).max(low).min(high);
            }
        }
        self.repelled = false;
    }

    #[inline(always)]
    fn sweep(&mut self, fold: Fold, weighted: bool, width: usize) {
        let [values, factors, targets] = [
            &self.current.values,
            &self.current.factors,
            &self.previous.values,
        ]
        .map(|row| row[..width].as_chunks().0);
        let (simd, tiles) = (self.simd, self.scores.len());
        let all = &mut self.weights[..];
        let pulled = &mut self.pulled[..tiles];
        let pulls = &self.pulls[..tiles];
        for (tile, score) in self.scores.iter_mut().enumerate() {
            let weights = all[tile * width..][..width].as_chunks_mut().0;
            let factors = weighted.then_some(factors);
            *score = if std::mem::take(&mut pulled[tile]) {
                Self::score_tile(
                    simd,
                    fold,
                    weights,
                    values,
                    factors,
                    Some((pulls[tile], targets)),
                )
            } else {
                Self::score_tile(simd, fold, weights, values, factors, None)
            };
        }
    }

    /// Scores a tile against `values`, after moving it by the `pending` pull towards its targets.
    #[inline(always)]
    fn score_tile(
        simd: S,
        fold: Fold,
        weights: &mut Chained<Lanes<S, T>>,
        values: &Chained<T>,
        factors: Option<&Chained<T>>,
        pending: Option<(Lanes<S, T>, &Chained<T>)>,
    ) -> Lanes<S, T> {
        let splat = Lanes::<S, T>::splat;
        let mut sums = [[splat(simd, T::of(0.0)); 2]; CHAINS];
        for (at, (weights, values)) in weights.iter_mut().zip(values).enumerate() {
            for i in 0..CHAINS {
                if let Some((pull, targets)) = pending {
                    weights[i] =
                        (splat(simd, targets[at][i]) - weights[i]).mul_add(pull, weights[i]);
                }
                let factor = factors.map(
                    #[inline(always)]
                    |factors| splat(simd, factors[at][i]),
                );
                sums[i] = fold.step(sums[i], splat(simd, values[i]), weights[i], factor);
            }
        }
        fold.score(fold.join(sums))
    }

    /// The number of features.
    #[inline(always)]
    pub fn features(&self) -> usize {
        self.origin.len()
    }

    /// The same number in every lane.
    #[inline(always)]
    pub fn splat(&self, value: f64) -> Lanes<S, T> {
        Lanes::<S, T>::splat(self.simd, T::of(value))
    }

    /// The indices of a tile's units. `f32` holds any of them exactly.
    #[inline(always)]
    pub fn indices(&self, tile: usize) -> Lanes<S, T> {
        Lanes::<S, T>::from_fn(self.simd, |lane| T::of(lane as f64))
            + T::of((tile * Self::LANES) as f64)
    }

    /// The lowest unit with the least `adjust(tile, scores)`; none if all are infinite.
    #[inline(always)]
    pub fn best(&self, adjust: impl Fn(usize, Lanes<S, T>) -> Lanes<S, T>) -> Option<Scored> {
        let never = self.splat(f64::INFINITY);
        let (mut least, mut best, mut indices) = (never, never, self.indices(0));
        for (tile, &scores) in self.scores.iter().enumerate() {
            let adjusted = adjust(tile, scores);
            (best, least) = (
                adjusted.simd_lt(least).select(indices, best),
                least.min(adjusted),
            );
            indices += T::of(Self::LANES as f64);
        }
        let unit = least
            .simd_eq(least.reduce_min())
            .select(best, never)
            .reduce_min()
            .into() as usize;
        let score = self.scores.get(unit / Self::LANES)?[unit % Self::LANES].into();
        Some(Scored { unit, score })
    }

    /// The distance that a score stands for, in the space's measure.
    #[inline(always)]
    pub fn distance(&self, score: f64) -> f64 {
        Fold::distance(self.metric, score) * self.unit_length
    }

    /// Moves one unit by `pull` of the way to the current row; away from it if negative.
    #[inline(always)]
    pub fn pull(&mut self, unit: usize, pull: f64) {
        let tile = unit / Self::LANES;
        let others = if self.pulled[tile] {
            self.pulls[tile]
        } else {
            self.splat(0.0)
        };
        let pulls = self
            .indices(tile)
            .simd_eq(T::of(unit as f64))
            .select(self.splat(pull), others);
        (self.pulls[tile], self.pulled[tile]) = (pulls, true);
        self.repelled |= pull < 0.0;
    }

    /// Pulls every unit by `rate` times Φ at its `squared` lattice distance.
    #[inline(always)]
    pub fn pull_within(&mut self, squared: &[Lanes<S, T>], kernel: &Kernel, rate: Lanes<S, T>) {
        let (kernel, small) = (*kernel, self.weights.len() <= SMALL_LAYER);
        for ((pull, pulled), &squared) in self.pulls.iter_mut().zip(&mut self.pulled).zip(squared) {
            if small || squared.simd_le(T::of(kernel.reach_squared)).any_true() {
                (*pull, *pulled) = (kernel.at(squared) * rate, true);
            }
        }
        self.repelled |= kernel.neighborhood == Neighborhood::MexicanHat;
    }
}
