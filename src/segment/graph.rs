//! Units as a graph: what is known of each, and which of them touch.

use super::fuse::Link;
use super::plane::Moments;
use super::sets::Sets;
use crate::error::{Error, Result};
use crate::memory::filled;

/// The unit of a piece that belongs to none yet.
pub const NO_UNIT: u32 = u32::MAX;

/// What is known about a piece's pixels, or a unit's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    pub moments: Moments,
    /// By how much χ² would rise if the pixels went to their runners-up.
    pub gain: f64,
}

impl Evidence {
    #[inline(always)]
    fn add(&mut self, other: &Self) {
        self.moments += &other.moments;
        self.gain += other.gain;
    }
}

/// Connected sets of pixels, and their borders.
#[derive(Default)]
pub struct Graph {
    pub units: Vec<Evidence>,
    /// Two units may be listed more than once.
    pub links: Vec<Link>,
    /// The unit that each one's pieces were drafted with.
    pub origins: Vec<u32>,
}

impl Graph {
    /// Makes one unit of each set. Returns the former units, after each one's new number.
    pub fn contract(&mut self, sets: Sets) -> Result<(Vec<u32>, Vec<Evidence>)> {
        let (numbers, count) = sets.numbered();
        let mut units = filled(Evidence::default(), count)?;
        let mut origins = filled(NO_UNIT, count)?;
        for ((unit, &origin), &number) in self.units.iter().zip(&self.origins).zip(&numbers) {
            units[number as usize].add(unit);
            origins[number as usize] = origin;
        }
        for link in &mut self.links {
            link.ends = link.ends.map(|end| numbers[end as usize]);
        }
        self.origins = origins;
        Ok((numbers, std::mem::replace(&mut self.units, units)))
    }

    /// The moments of the labels 1 to `count`, for the graph of a label image.
    pub fn moments_by_label(&self, count: usize) -> Result<Vec<Moments>> {
        let mut sums = filled(Moments::default(), count)?;
        for (unit, &origin) in self.units.iter().zip(&self.origins) {
            let sum = sums.get_mut(origin as usize);
            *sum.ok_or_else(|| Error::invalid("a label is above the number of regions"))? +=
                &unit.moments;
        }
        Ok(sums)
    }
}
