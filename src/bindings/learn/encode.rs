//! A table's columns as a model's features.

use numpy::prelude::*;
use numpy::{Element, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::call::{new_array, run, values, values_mut};
use crate::bindings::intake::{Array, Table};
use crate::learn::encode::{self, Coding, Tail};
use crate::matrix::Matrix;

/// `kohonen_rs.data.encoding.Tails`: each feature's low knee, high knee and width.
type TailsSpec<'py> = (Array<'py, f64>, Array<'py, f64>, Array<'py, f64>);

/// `value_counts` has each category's number of values, and 0 for a column of numbers.
#[pyfunction(name = "encode")]
pub fn encode_table<'py>(
    py: Python<'py>,
    data: Table,
    value_counts: Array<u32>,
    tails: Option<TailsSpec>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let codings = codings(values(&value_counts, "value_counts")?, tails.as_ref())?;
    let data = data.matrix()?;
    if data.is_single() {
        encoded(py, &data, &codings, |x| x as f32, n_jobs)
    } else {
        encoded(py, &data, &codings, |x| x, n_jobs)
    }
}

fn codings(value_counts: &[u32], tails: Option<&TailsSpec>) -> PyResult<Vec<Coding>> {
    let mut feature = 0;
    let coding = |&count: &u32| {
        let at = feature;
        feature += count.max(1) as usize;
        match (count, tails) {
            (1.., _) => Some(Coding::Category(count as usize)),
            (0, None) => Some(Coding::Number),
            (0, Some((low, high, width))) => Some(Coding::Compressed(Tail {
                low: *low.get(at)?,
                high: *high.get(at)?,
                width: *width.get(at)?,
            })),
        }
    };
    let codings: Option<_> = value_counts.iter().map(coding).collect();
    codings.ok_or_else(|| PyValueError::new_err("there are fewer tails than features"))
}

fn encoded<'py, T: Element + Copy>(
    py: Python<'py>,
    data: &Matrix,
    codings: &[Coding],
    narrow: impl Fn(f64) -> T + Send + Sync,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let features: Bound<PyArray2<T>> = new_array(py, &[data.rows(), encode::features(codings)])?;
    let mut writable = features.readwrite();
    let out = values_mut(&mut writable, "features")?;
    run(py, n_jobs, |runner| {
        encode::encode(data, codings, out, narrow, runner)
    })?;
    Ok(features.into_any())
}
