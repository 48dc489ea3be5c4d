//! Batch training.

use numpy::prelude::*;
use pyo3::prelude::*;

use super::Flat;
use crate::bindings::call::{run, values};
use crate::bindings::intake::{Array, Column, LatticeSpec, SpaceSpec, Table, column};
use crate::learn::batch;
use crate::learn::lattice::Lattice;
use crate::learn::neighborhood::Neighborhood;
use crate::memory::collected;

/// `kohonen_rs.learning.batch.Spread`: a lattice, the name of a neighborhood and σ.
#[derive(FromPyObject)]
pub struct SpreadSpec(LatticeSpec, String, f64);

impl SpreadSpec {
    pub fn parse(self) -> PyResult<(Lattice, Neighborhood, f64)> {
        Ok((self.0.lattice()?, self.1.parse()?, self.2))
    }
}

/// One pass of batch training: accumulate, merge, finish.
#[pyclass]
pub struct Epoch(batch::Epoch);

#[pymethods]
impl Epoch {
    #[new]
    fn new(
        py: Python,
        weights: Table,
        space: SpaceSpec,
        slack: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let weights = weights.matrix()?;
        let space = space.space(weights.cols())?;
        run(py, n_jobs, |runner| {
            batch::Epoch::new(weights.copied(runner)?, space, runner)
        })
        .map(|epoch| Self(epoch.with_slack(slack)))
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
        spread: Option<SpreadSpec>,
        n_jobs: Option<isize>,
    ) -> PyResult<Flat<'py>> {
        let spread = spread.map(SpreadSpec::parse).transpose()?;
        let spread = spread
            .as_ref()
            .map(|(lattice, shape, sigma)| (lattice, *shape, *sigma));
        Ok(run(py, n_jobs, |runner| self.0.finish(spread, runner))?.into_pyarray(py))
    }
}
