//! Conscience: units that win too often are handicapped, so dead ones come to life.
//!
//! Each of M units tracks its share of the wins, p_j ← p_j + B (won_j − p_j) with B = 1 / (50 M),
//! and the training winner has the least score_j (M p_j)^strength. That has no physical units.
//!
//! Every share shrinks by the same factor each step, which cannot change the winner. So that factor
//! is kept apart, and a step touches only the winner's share.

use fearless_simd::prelude::*;

use super::layer::{Lanes, Layer, Scored};
use crate::error::Result;
use crate::simd::Real;

/// How many wins a unit remembers, on average.
const MEMORY: f64 = 50.0;
/// The common factor is multiplied back in once it is this small.
const LEAST_DECAY: f64 = 0.5;

pub struct Conscience<'a, S: Simd, T: Real> {
    strength: f64,
    /// M p_j / decay.
    shares: &'a mut [f64],
    decay: f64,
    handicaps: Vec<Lanes<S, T>>,
}

impl<'a, S: Simd, T: Real> Conscience<'a, S, T> {
    /// `shares` holds M p_j, and does again once this is dropped.
    #[inline(always)]
    pub fn new(strength: f64, shares: &'a mut [f64], layer: &Layer<S, T>) -> Result<Self> {
        let handicaps = layer.spread(1.0, |unit| handicap(shares[unit], strength))?;
        Ok(Self {
            strength,
            shares,
            decay: 1.0,
            handicaps,
        })
    }

    /// Picks the winner of the layer's current row, and counts its win.
    #[inline(always)]
    pub fn choose(&mut self, layer: &Layer<S, T>) -> Option<Scored> {
        let winner = layer.best(
            #[inline(always)]
            |tile, scores| scores * self.handicaps[tile],
        )?;
        self.decay *= 1.0 - 1.0 / (MEMORY * self.shares.len() as f64);
        self.shares[winner.unit] += 1.0 / (MEMORY * self.decay);
        let mut changed = winner.unit..winner.unit + 1;
        if self.decay < LEAST_DECAY {
            self.apply_decay();
            changed = 0..self.shares.len();
        }
        for unit in changed {
            let lanes = Layer::<S, T>::LANES;
            self.handicaps[unit / lanes][unit % lanes] =
                T::of(handicap(self.shares[unit], self.strength));
        }
        Some(winner)
    }

    fn apply_decay(&mut self) {
        let decay = std::mem::replace(&mut self.decay, 1.0);
        self.shares.iter_mut().for_each(|share| *share *= decay);
    }
}

impl<S: Simd, T: Real> Drop for Conscience<'_, S, T> {
    fn drop(&mut self) {
        self.apply_decay();
    }
}

/// The factor on a unit's score. It is clamped so that the product is never NaN or infinite.
#[inline(always)]
fn handicap(share: f64, strength: f64) -> f64 {
    (if strength == 1.0 {
        share
    } else {
        share.powf(strength)
    })
    .clamp(1e-30, 1e20)
}
