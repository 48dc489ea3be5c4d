//! `_core.search`: winner search.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::call::{names, new_array, run, values_mut};
use super::intake::{SpaceSpec, Table};
use crate::matrix::RowBuffer;
use crate::search::{self, NO_UNIT};

type Nearest<'py> = (
    Bound<'py, PyArray2<isize>>,
    Option<Bound<'py, PyArray2<f64>>>,
);

/// A codebook, ready to be searched.
#[pyclass(frozen)]
struct Searcher(search::Searcher);

#[pymethods]
impl Searcher {
    #[new]
    fn new(codebook: Table, space: SpaceSpec) -> PyResult<Self> {
        let (codebook, space) = space.with_codebook(&codebook)?;
        Ok(Self(search::Searcher::new(codebook, space)?))
    }

    /// Each row's `k` nearest units, −1 for a row without values, and their distances if asked.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        data: Table,
        k: usize,
        measure: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Nearest<'py>> {
        let data = data.matrix()?;
        let shape = [data.rows(), k];
        let found: Nearest = (
            new_array(py, &shape)?,
            measure.then(|| new_array(py, &shape)).transpose()?,
        );
        let mut units = found.0.readwrite();
        let mut distances = found.1.as_ref().map(|array| array.readwrite());
        let units = values_mut(&mut units, "units")?;
        let distances = distances
            .as_mut()
            .map(|array| values_mut(array, "distances"))
            .transpose()?;
        let index = |unit| if unit == NO_UNIT { -1 } else { unit as isize };
        run(py, n_jobs, |runner| {
            self.0.nearest(&data, k, units, distances, index, runner)
        })?;
        Ok(found)
    }
}

/// The rows as units would lie on them: in the data's units, but of unit length for cosine.
#[pyfunction]
fn as_units<'py>(
    py: Python<'py>,
    data: Table,
    space: SpaceSpec,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let data = data.matrix()?;
    let space = space.space(data.cols())?;
    let mut buffer = RowBuffer::default();
    let mut embedded = Vec::new();
    let rows = space.embed(data.slice(0..data.rows(), &mut buffer)?, &mut embedded)?;
    let mut units = crate::matrix::Matrix::from(rows).to_f64()?;
    units
        .chunks_exact_mut(data.cols())
        .for_each(|unit| space.restore_unit(unit));
    Ok(units.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_UNITS", search::MAX_UNITS)?;
    module.add("METRICS", names(module.py(), &search::Metric::NAMED)?)?;
    module.add_class::<Searcher>()?;
    module.add_function(wrap_pyfunction!(as_units, module)?)
}
