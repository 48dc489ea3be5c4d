//! Measures of a trained map.

use super::lattice::Lattice;
use crate::error::Result;
use crate::memory::filled;
use crate::parallel::Runner;
use crate::search::Space;

/// Each unit's mean distance to its lattice neighbors; 0 if it has none.
pub fn umatrix(
    weights: &[f64],
    space: &Space,
    lattice: &Lattice,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let features = space.features();
    let weights_of = |unit: usize| &weights[unit * features..][..features];
    let mut heights = filled(0.0, lattice.units())?;
    let size = (1usize << 14).div_ceil(features);
    let jobs = heights.chunks_mut(size).enumerate();
    runner.for_each_with(
        jobs,
        || Ok(Vec::new()),
        |neighbors, (job, heights)| {
            for (unit, height) in (job * size..).zip(heights) {
                lattice.neighbors(unit, neighbors);
                let distance =
                    |&other: &usize| space.distance(weights_of(unit), weights_of(other)).value;
                *height +=
                    neighbors.iter().map(distance).sum::<f64>() / neighbors.len().max(1) as f64;
            }
            Ok(())
        },
    )?;
    Ok(heights)
}
