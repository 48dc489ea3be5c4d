//! The lateral interaction Φ between a winner and a unit at lattice distance d.

use fearless_simd::prelude::*;

use crate::error::{Error, Result, choose};
use crate::simd::{Real, exp};

/// The Mexican hat's negative lobe is scaled by this. At full strength it cancels the positive one
/// in the plane, and the map flies apart.
pub const LOBE: f64 = 0.25;
/// A smaller σ acts like this one: only the winner learns.
const LEAST_SIGMA: f64 = 1e-3;

/// The shape of Φ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Neighborhood {
    /// exp(−q), with q = d² / 2σ².
    Gaussian,
    /// 1 if d ≤ σ, else 0.
    Bubble,
    /// (1 − q) exp(−q), times [`LOBE`] where negative.
    MexicanHat,
    /// max(0, 1 − d / σ).
    Triangle,
}

/// Φ at one width, cut off where it is negligible.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// The shape.
    pub neighborhood: Neighborhood,
    /// σ.
    pub sigma: f64,
    /// Φ is 0 beyond this squared distance.
    pub reach_squared: f64,
}

impl Neighborhood {
    /// Each with the name that users know it by.
    pub const NAMED: [(&str, Self); 4] = [
        ("gaussian", Self::Gaussian),
        ("bubble", Self::Bubble),
        ("mexican_hat", Self::MexicanHat),
        ("triangle", Self::Triangle),
    ];

    /// Φ for this σ. The endless shapes are cut where exp(−q) falls below exp(−`depth`).
    #[inline(always)]
    pub fn kernel(self, sigma: f64, depth: f64) -> Kernel {
        let sigma = sigma.clamp(LEAST_SIGMA, 1e12);
        let reach = match self {
            Self::Gaussian | Self::MexicanHat => 2.0 * depth,
            // A radius such as √2 reaches the units that it is meant to, whichever way it rounds.
            Self::Bubble | Self::Triangle => 1.0 + 1e-12,
        };
        Kernel {
            neighborhood: self,
            sigma,
            reach_squared: reach * sigma * sigma,
        }
    }
}

impl Kernel {
    /// Φ at these squared distances.
    #[inline(always)]
    pub fn at<S: Simd, V: SimdFloat<S, Element: Real>>(&self, squared: V) -> V {
        let (of, simd) = (V::Element::of, squared.token());
        let (zero, one) = (V::splat(simd, of(0.0)), V::splat(simd, of(1.0)));
        let within = squared.simd_le(of(self.reach_squared));
        let minus_q = within.select(squared, zero) * of(-0.5 / (self.sigma * self.sigma));
        let strength = match self.neighborhood {
            Neighborhood::Gaussian => exp(minus_q),
            Neighborhood::Bubble => one,
            Neighborhood::MexicanHat => {
                let hat = (one + minus_q) * exp(minus_q);
                hat.max(hat * of(LOBE))
            }
            Neighborhood::Triangle => (one - squared.sqrt() * of(1.0 / self.sigma)).max(zero),
        };
        within.select(strength, zero)
    }

    /// Replaces each squared distance by Φ.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, values: &mut Vec<f64>) {
        let (len, lanes) = (values.len(), S::f64s::LEN);
        values.resize(len.next_multiple_of(lanes), 0.0);
        for values in values.chunks_exact_mut(lanes) {
            self.at(S::f64s::from_slice(simd, values))
                .store_slice(values);
        }
        values.truncate(len);
    }
}

impl std::str::FromStr for Neighborhood {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("neighborhood", name, &Self::NAMED)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const ALL: [Neighborhood; 4] = [
        Neighborhood::Gaussian,
        Neighborhood::Bubble,
        Neighborhood::MexicanHat,
        Neighborhood::Triangle,
    ];

    /// Φ as the textbook writes it.
    pub fn naive(neighborhood: Neighborhood, sigma: f64, squared: f64) -> f64 {
        let q = squared / (2.0 * sigma * sigma);
        match neighborhood {
            Neighborhood::Gaussian => (-q).exp(),
            Neighborhood::Bubble => f64::from(squared.sqrt() <= sigma),
            Neighborhood::MexicanHat => (1.0 - q) * (-q).exp() * if q > 1.0 { LOBE } else { 1.0 },
            Neighborhood::Triangle => (1.0 - squared.sqrt() / sigma).max(0.0),
        }
    }
}
