//! Search and batch training on sparse rows.

use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::Flat;
use super::batch::SpreadSpec;
use crate::bindings::call::{new_array, run, values, values_mut};
use crate::bindings::intake::{Array, Column, SpaceSpec, Table, column};
use crate::learn::batch;
use crate::memory::collected;
use crate::search::{Certainty, SparseRows, SparseSearcher};

#[derive(FromPyObject)]
enum Stored<'py> {
    Single(Array<'py, f32>),
    Double(Array<'py, f64>),
}

/// `kohonen_rs.data.sparse.SparseRows`: the rows' starts, the columns, the values and the width.
#[derive(FromPyObject)]
struct SparseSpec<'py>(Array<'py, i64>, Array<'py, i32>, Stored<'py>, usize);

impl SparseSpec<'_> {
    fn rows(&self) -> PyResult<SparseRows<'_>> {
        let stored = match &self.2 {
            Stored::Single(array) => values(array, "data")?.into(),
            Stored::Double(array) => values(array, "data")?.into(),
        };
        let (starts, columns) = (values(&self.0, "indptr")?, values(&self.1, "indices")?);
        Ok(SparseRows::new(starts, columns, stored, self.3)?)
    }
}

/// Each row's `k` nearest units and their distances, which are rough unless `measure` is set.
#[pyfunction]
fn sparse_nearest<'py>(
    py: Python<'py>,
    data: SparseSpec,
    codebook: Table,
    space: SpaceSpec,
    k: usize,
    measure: bool,
    n_jobs: Option<isize>,
) -> PyResult<(Flat<'py, isize>, Flat<'py>)> {
    let (rows, codebook) = (data.rows()?, codebook.matrix()?.row_major("codebook")?);
    let space = space.space(codebook.cols())?;
    let certainty = if measure {
        Certainty::Distances
    } else {
        Certainty::Winners
    };
    let found = run(py, n_jobs, |runner| {
        let all = collected(0..rows.rows() as u32)?;
        SparseSearcher::new(codebook, &space)?.nearest(&rows, &all, k, certainty, runner)
    })?;
    let units = collected(found.units.iter().map(|&unit| unit as isize))?;
    Ok((units.into_pyarray(py), found.distances.into_pyarray(py)))
}

/// One batch epoch on the `chosen` rows: the new weights, the weight that each unit won, and the
/// weighted sum of the distances.
#[pyfunction]
fn sparse_epoch<'py>(
    py: Python<'py>,
    rows: (SparseSpec, Array<u32>, Column),
    weights: Table,
    space: SpaceSpec,
    spread: Option<SpreadSpec>,
    n_jobs: Option<isize>,
) -> PyResult<(Flat<'py>, Flat<'py>, f64)> {
    let (data, chosen, row_weights) = rows;
    let (rows, chosen) = (data.rows()?, values(&chosen, "rows")?);
    if chosen.iter().any(|&row| row as usize >= rows.rows()) {
        return Err(PyValueError::new_err("a row index is out of range"));
    }
    let row_weights = column(&row_weights, rows.rows(), "sample_weight")?;
    let old = weights.matrix()?.row_major("weights")?;
    let (space, spread) = (
        space.space(old.cols())?,
        spread.map(SpreadSpec::parse).transpose()?,
    );
    let spread = spread
        .as_ref()
        .map(|(lattice, shape, sigma)| (lattice, *shape, *sigma));
    let new: Flat = new_array(py, &[old.count() * old.cols()])?;
    let mut writable = new.readwrite();
    let out = values_mut(&mut writable, "weights")?;
    let (wins, distance_sum) = run(py, n_jobs, |runner| {
        batch::sparse_epoch(
            (&rows, chosen, row_weights),
            (old, &space),
            spread,
            out,
            runner,
        )
    })?;
    Ok((new, wins.into_pyarray(py), distance_sum))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sparse_nearest, module)?)?;
    module.add_function(wrap_pyfunction!(sparse_epoch, module)?)
}
