//! Where the units of a map lie. Training, topographic error and the U-matrix all ask here.
//!
//! A unit's index is its row-major position. Distances are Euclidean, the short way round a wrapped
//! axis. A hexagonal lattice shifts odd rows right by 0.5 and sets rows √0.75 apart.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::{Error, Result};
use crate::memory::filled;
use crate::search::MAX_UNITS;
use crate::simd::Real;

/// The most axes that a lattice can have.
pub const MAX_AXES: usize = 16;

/// How units are arranged, and which count as neighbors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    /// A grid where neighbors differ along one axis: four in the plane.
    Sides,
    /// A grid where diagonal units are neighbors too: eight in the plane.
    Corners,
    /// Six neighbors.
    Hexagonal,
}

/// One axis of a lattice.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    /// The number of units along it.
    pub len: usize,
    /// `len` if it wraps, else infinity.
    pub period: f64,
    /// The squared length of one step.
    pub step_squared: f64,
}

/// The geometry of a map.
#[derive(Debug, Clone)]
pub struct Lattice {
    axes: Vec<Axis>,
    topology: Topology,
    /// Each unit's coordinates, in steps.
    coordinates: Vec<f64>,
}

impl Axis {
    /// Whether its ends are joined.
    pub fn wraps(&self) -> bool {
        self.period.is_finite()
    }

    /// The squared distance covered by a difference in this coordinate.
    #[inline(always)]
    pub fn squared(&self, difference: f64) -> f64 {
        let gap = difference.abs().min(self.period - difference.abs());
        self.step_squared * gap * gap
    }

    /// [`Self::squared`] in lanes.
    #[inline(always)]
    pub fn squared_lanes<S: Simd, V: SimdFloat<S, Element: Real>>(&self, difference: V) -> V {
        let gap = difference
            .abs()
            .min(-difference.abs() + V::Element::of(self.period));
        gap * gap * V::Element::of(self.step_squared)
    }

    /// The indices within `steps` of `index`, once each. The second range is what wraps round.
    pub fn around(&self, index: usize, steps: usize) -> [Range<usize>; 2] {
        let steps = steps.min(self.len);
        if !self.wraps() {
            return [
                index.saturating_sub(steps)..self.len.min(index + steps + 1),
                0..0,
            ];
        }
        let first = (index + self.len - steps) % self.len;
        let end = first + self.len.min(2 * steps + 1);
        [first..end.min(self.len), 0..end.saturating_sub(self.len)]
    }
}

impl Lattice {
    /// A lattice with one wrap flag for each axis.
    pub fn new(shape: &[usize], topology: Topology, periodic: &[bool]) -> Result<Self> {
        let hexagonal = topology == Topology::Hexagonal;
        let units = shape
            .iter()
            .fold(1usize, |units, &len| units.saturating_mul(len));
        let problem = if !(1..=MAX_AXES).contains(&shape.len()) {
            Some(format!("shape must have 1 to {MAX_AXES} axes"))
        } else if !(1..=MAX_UNITS).contains(&units) {
            Some(format!("shape must give 1 to {MAX_UNITS} units"))
        } else if periodic.len() != shape.len() {
            Some("periodic must be one flag, or one for each axis of the shape".into())
        } else if hexagonal && shape.len() != 2 {
            Some("a hexagonal lattice needs a shape of (rows, cols)".into())
        } else if hexagonal && periodic[0] && shape[0] % 2 == 1 {
            Some("a hexagonal lattice with periodic rows needs an even number of rows".into())
        } else {
            None
        };
        if let Some(problem) = problem {
            return Err(Error::invalid(format!("{problem}; the shape is {shape:?}")));
        }

        let axis = |(position, (&len, &wraps)): (usize, (&usize, &bool))| Axis {
            len,
            period: if wraps { len as f64 } else { f64::INFINITY },
            step_squared: if hexagonal && position == 0 {
                0.75
            } else {
                1.0
            },
        };
        let axes = shape.iter().zip(periodic).enumerate().map(axis).collect();
        let mut coordinates = filled(0.0, units * shape.len())?;
        for (mut rest, point) in coordinates.chunks_exact_mut(shape.len()).enumerate() {
            for (coordinate, len) in point.iter_mut().zip(shape).rev() {
                (*coordinate, rest) = ((rest % len) as f64, rest / len);
            }
            if hexagonal && point[0] as usize % 2 == 1 {
                point[1] += 0.5;
            }
        }
        Ok(Self {
            axes,
            topology,
            coordinates,
        })
    }

    /// An open rectangular lattice with diagonal neighbors.
    pub fn rectangular(shape: &[usize]) -> Result<Self> {
        Self::new(shape, Topology::Corners, &vec![false; shape.len()])
    }

    /// The number of units.
    pub fn units(&self) -> usize {
        self.coordinates.len() / self.axes.len()
    }

    /// The axes, slowest first.
    #[inline(always)]
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The topology.
    pub fn topology(&self) -> Topology {
        self.topology
    }

    /// A unit's coordinates, in steps along each axis.
    #[inline(always)]
    pub fn coordinates(&self, unit: usize) -> &[f64] {
        &self.coordinates[unit * self.axes.len()..][..self.axes.len()]
    }

    #[inline(always)]
    fn squares(&self, a: usize, b: usize) -> impl Iterator<Item = f64> {
        let pairs = self.coordinates(a).iter().zip(self.coordinates(b));
        pairs
            .zip(&self.axes)
            .map(|((a, b), axis)| axis.squared(a - b))
    }

    /// The squared distance between two units.
    #[inline(always)]
    pub fn squared_distance(&self, a: usize, b: usize) -> f64 {
        self.squares(a, b).sum()
    }

    /// Whether two units are the same or neighbors.
    pub fn touch(&self, a: usize, b: usize) -> bool {
        match self.topology {
            Topology::Corners => self.squares(a, b).all(|square| square <= 1.0),
            Topology::Sides | Topology::Hexagonal => self.squared_distance(a, b) <= 1.0,
        }
    }

    fn steps_within(&self, radius: f64) -> usize {
        match self.topology {
            Topology::Hexagonal => (radius / 0.75f64.sqrt() + 0.5) as usize,
            Topology::Sides | Topology::Corners => radius as usize,
        }
    }

    /// The most units that [`Self::box_around`] lists for this radius.
    pub fn box_size(&self, radius: f64) -> usize {
        let side = self.steps_within(radius).min(MAX_UNITS) * 2 + 1;
        self.axes.iter().map(|axis| axis.len.min(side)).product()
    }

    /// Lists, once each, the units of a box that holds all those within `radius` of `unit`.
    pub fn box_around(&self, unit: usize, radius: f64, found: &mut Vec<usize>) {
        found.clear();
        found.push(0);
        for (axis, &coordinate) in self.axes.iter().zip(self.coordinates(unit)) {
            let ranges = axis.around(coordinate as usize, self.steps_within(radius));
            let known = found.len();
            for position in 0..known {
                let base = found[position] * axis.len;
                ranges
                    .iter()
                    .for_each(|range| found.extend(base + range.start..base + range.end));
            }
            found.drain(..known);
        }
    }

    /// Lists the neighbors of `unit`.
    pub fn neighbors(&self, unit: usize, found: &mut Vec<usize>) {
        self.box_around(unit, 1.0, found);
        found.retain(|&other| other != unit && self.touch(unit, other));
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// One lattice of every kind.
    pub fn lattices() -> Vec<Lattice> {
        use Topology::*;
        let kinds: [(&[usize], _, &[bool]); _] = [
            (&[1], Corners, &[true]),
            (&[19], Corners, &[false]),
            (&[7], Sides, &[true]),
            (&[5, 7], Corners, &[false, false]),
            (&[2, 9], Sides, &[true, true]),
            (&[5, 4], Hexagonal, &[false, false]),
            (&[3, 6], Hexagonal, &[false, true]),
            (&[6, 5], Hexagonal, &[true, true]),
            (&[3, 4, 2], Corners, &[false, true, false]),
        ];
        kinds
            .map(|(shape, topology, wraps)| Lattice::new(shape, topology, wraps).unwrap())
            .into()
    }

    fn neighbors(lattice: &Lattice, unit: usize) -> Vec<usize> {
        let mut found = Vec::new();
        lattice.neighbors(unit, &mut found);
        found.sort_unstable();
        found
    }

    #[test]
    fn neighbors_follow_the_geometry() {
        let torus = Lattice::new(&[4, 4], Topology::Hexagonal, &[true; 2]).unwrap();
        assert_eq!(neighbors(&torus, 0), [1, 3, 4, 7, 12, 15]);
        let sides = Lattice::new(&[3, 3], Topology::Sides, &[false; 2]).unwrap();
        assert_eq!(neighbors(&sides, 4), [1, 3, 5, 7]);
        assert_eq!(
            neighbors(&Lattice::rectangular(&[3, 3, 3]).unwrap(), 13).len(),
            26
        );
    }

    #[test]
    fn a_box_holds_every_unit_in_range_once() {
        let mut found = Vec::new();
        for lattice in lattices() {
            for (unit, radius) in
                (0..lattice.units()).flat_map(|u| [0.0, 1.0, 1.8, 2.6, 1e30].map(|r| (u, r)))
            {
                lattice.box_around(unit, radius, &mut found);
                assert!(found.len() <= lattice.box_size(radius));
                let near =
                    |other: &usize| lattice.squared_distance(unit, *other) <= radius * radius;
                found.retain(near);
                found.sort_unstable();
                assert_eq!(found, (0..lattice.units()).filter(near).collect::<Vec<_>>());
            }
        }
    }
}
