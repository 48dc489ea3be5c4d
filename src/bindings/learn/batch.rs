//! Batch training.

use numpy::prelude::*;
use pyo3::prelude::*;

use super::Flat;
use crate::bindings::call::{run, values};
use crate::bindings::intake::{Array, Column, LatticeSpec, SpaceSpec, Table, column};
use crate::learn::batch;
use crate::memory::collected;

/// One pass of batch training: accumulate, merge, finish.
#[pyclass]
pub struct Epoch(batch::Epoch);

#[pymethods]
impl Epoch {
    #[new]
    fn new(py: Python, weights: Table, space: SpaceSpec) -> PyResult<Self> {
        let (weights, space) = space.with_codebook(&weights)?;
        run(py, Some(1), |runner| {
            batch::Epoch::new(weights, space, runner)
        })
        .map(Self)
    }

    fn add(
        &mut self,
        py: Python,
        data: Table,
        weights: Column,
        n_jobs: Option<isize>,
    ) -> PyResult<()> {
        let data = data.matrix()?;
        let weights = column(&weights, data.rows(), "sample_weight")?;
        run(py, n_jobs, |runner| {
            self.0.accumulate(&data, weights, runner)
        })
    }

    fn totals<'py>(&self, py: Python<'py>) -> PyResult<(Flat<'py>, f64)> {
        let (totals, distance_sum) = self.0.totals();
        Ok((
            collected(totals.iter().copied())?.into_pyarray(py),
            distance_sum,
        ))
    }

    fn merge(&mut self, totals: (Array<f64>, f64)) -> PyResult<()> {
        Ok(self.0.merge(values(&totals.0, "totals")?, totals.1)?)
    }

    /// The weight that each unit won, and the weighted sum of the distances.
    fn tally<'py>(&self, py: Python<'py>) -> (Flat<'py>, f64) {
        (self.0.wins().into_pyarray(py), self.0.totals().1)
    }

    fn finish<'py>(
        &self,
        py: Python<'py>,
        lattice: LatticeSpec,
        neighborhood: &str,
        sigma: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<Flat<'py>> {
        let (lattice, neighborhood) = (lattice.lattice()?, neighborhood.parse()?);
        Ok(run(py, n_jobs, |runner| {
            self.0.finish(&lattice, neighborhood, sigma, runner)
        })?
        .into_pyarray(py))
    }
}
