//! How a learning rate or a radius falls from its first value to its last.

use crate::error::{Error, Result, choose};

/// The path between the two values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decay {
    /// The logarithm changes evenly.
    Exponential,
    /// The value changes evenly.
    Linear,
    /// The reciprocal changes evenly, like 1 / t.
    Inverse,
}

/// A value over a number of steps. The first step has the first value and the last step the last.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    first: f64,
    last: f64,
    decay: Decay,
    log_ratio: f64,
}

impl Schedule {
    /// A schedule between two values that are not negative. `name` is for the error message.
    pub fn new(name: &str, (first, last): (f64, f64), decay: Decay) -> Result<Self> {
        let decay = if first == last { Decay::Linear } else { decay };
        if decay != Decay::Linear && first.min(last) == 0.0 {
            return Err(Error::invalid(format!(
                "{name} can start or end at 0 only with decay='linear'"
            )));
        }
        Ok(Self {
            first,
            last,
            decay,
            log_ratio: last.ln() - first.ln(),
        })
    }

    /// The value at `step`, counted from 0, of `steps`. It stays at the last value afterwards.
    #[inline(always)]
    pub fn at(&self, step: u64, steps: u64) -> f64 {
        if step + 1 >= steps {
            return self.last;
        }
        let progress = step as f64 / (steps - 1) as f64;
        match self.decay {
            Decay::Exponential => self.first * (progress * self.log_ratio).exp(),
            Decay::Linear => self.first + progress * (self.last - self.first),
            Decay::Inverse => self.first / (1.0 + progress * (self.first / self.last - 1.0)),
        }
    }
}

impl Decay {
    /// Each with the name that users know it by.
    pub const NAMED: [(&str, Self); 3] = [
        ("exponential", Self::Exponential),
        ("linear", Self::Linear),
        ("inverse", Self::Inverse),
    ];
}

impl std::str::FromStr for Decay {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("decay", name, &Self::NAMED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_decay_reaches_both_ends() {
        for (decay, middle) in [
            (Decay::Exponential, 2.0),
            (Decay::Linear, 2.5),
            (Decay::Inverse, 1.6),
        ] {
            let schedule = Schedule::new("sigma", (4.0, 1.0), decay).unwrap();
            assert_eq!([0, 2, 9].map(|step| schedule.at(step, 3)), [4.0, 1.0, 1.0]);
            assert!((schedule.at(1, 3) - middle).abs() < 1e-12);
            assert_eq!(schedule.at(0, 1), 1.0);
        }
    }
}
