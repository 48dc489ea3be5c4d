//! A map's weights carried over to a finer or a coarser lattice.

use fearless_simd::dispatch;

use super::lattice::{Lattice, Topology};
use crate::error::{Error, Result};
use crate::memory::zeros;
use crate::parallel::{JOB_VALUES, Runner};

/// The row-major `weights` of a map on `from`, interpolated linearly at the units of `to`.
///
/// Both lattices cover the same area. Past the outermost units the line is continued, since copies of
/// one unit would never part again.
pub fn resample(
    weights: &[f64],
    from: &Lattice,
    to: &Lattice,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let features = weights.len() / from.units();
    if features == 0 || from.axes().len() != to.axes().len() {
        return Err(Error::invalid(
            "the lattices and the weights do not fit together",
        ));
    }
    let (mut resampled, job_units) = (zeros(to.units() * features)?, JOB_VALUES.div_ceil(features));
    let jobs = resampled.chunks_mut(job_units * features).enumerate();
    runner.for_each_with(
        jobs,
        || Ok(Vec::new()),
        |corners, (job, units)| {
            for (unit, new) in (job * job_units..).zip(units.chunks_exact_mut(features)) {
                list_corners(from, to, unit, corners);
                dispatch!(runner.level(), _ => for &(corner, share) in corners.iter() {
                    for (new, old) in new.iter_mut().zip(&weights[corner * features..]) {
                        *new += share * old;
                    }
                });
            }
            Ok(())
        },
    )?;
    Ok(resampled)
}

/// Lists the units of `from` around a unit of `to`, each with its share.
fn list_corners(from: &Lattice, to: &Lattice, unit: usize, corners: &mut Vec<(usize, f64)>) {
    corners.splice(.., [(0, 1.0)]);
    let axes = from.axes().iter().zip(to.axes()).zip(to.coordinates(unit));
    for (number, ((old, new), steps)) in axes.enumerate() {
        let shifted = number == 1 && from.topology() == Topology::Hexagonal;
        for corner in 0..corners.len() {
            let (line, share) = corners[corner];
            let shift = if shifted {
                0.5 * (line % 2) as f64
            } else {
                0.0
            };
            let place = (steps + 0.5) * old.len as f64 / new.len as f64 - 0.5 - shift;
            let last = old.len.saturating_sub(2) as f64;
            let below = if old.wraps() {
                place.floor()
            } else {
                place.floor().clamp(0.0, last)
            };
            let index = |steps: f64| line * old.len + (steps + old.len as f64) as usize % old.len;
            corners[corner] = (index(below), share * (1.0 - (place - below)));
            corners.push((index(below + 1.0), share * (place - below)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_sheet_stays_flat() {
        for topology in [Topology::Corners, Topology::Hexagonal] {
            let lattice = |shape| Lattice::new(shape, topology, &[false; 2]).unwrap();
            let sheet = |lattice: &Lattice| -> Vec<f64> {
                let place = |unit| lattice.coordinates(unit).iter().zip(lattice.axes());
                let places = (0..lattice.units()).flat_map(place);
                places
                    .map(|(steps, axis)| (steps + 0.5) / axis.len as f64)
                    .collect()
            };
            let (coarse, fine) = (lattice(&[4, 5]), lattice(&[9, 10]));
            for (from, to) in [(&coarse, &fine), (&fine, &coarse)] {
                let found = resample(&sheet(from), from, to, &Runner::new(2)).unwrap();
                assert!(
                    found
                        .iter()
                        .zip(sheet(to))
                        .all(|(a, b)| (a - b).abs() < 1e-12)
                );
            }
        }
    }

    #[test]
    fn a_ring_stays_closed() {
        let ring = |len| Lattice::new(&[len], Topology::Corners, &[true]).unwrap();
        let found = resample(&[0.0, 4.0, 8.0], &ring(3), &ring(6), &Runner::new(1)).unwrap();
        assert_eq!(found, [2.0, 1.0, 3.0, 5.0, 7.0, 6.0]);
    }
}
