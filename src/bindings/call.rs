//! What every binding does: take arrays in, make arrays for the result, run without the GIL and
//! raise errors.

use std::sync::Mutex;

use numpy::ndarray::Dimension;
use numpy::prelude::*;
use numpy::{Element, PyArray, PyReadonlyArray, PyReadwriteArray};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use crate::error::{Error, Result};
use crate::parallel::{Runner, lock};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        }
    }
}

/// Runs `work` with the GIL released. An exception from a signal handler stops it and is raised.
pub fn run<T: Send>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    work: impl FnOnce(&Runner) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Mutex::new(None);
    let signalled = || {
        let outcome = Python::attach(|py| py.check_signals());
        outcome
            .map_err(|error| *lock(&raised) = Some(error))
            .is_err()
    };
    // This reads the environment, which another Python thread may change once the GIL is released.
    let runner = Runner::for_jobs(n_jobs)?.with_interrupt(&signalled);
    let outcome = py.detach(|| work(&runner));
    lock(&raised).take().map_or_else(|| Ok(outcome?), Err)
}

/// The values of a C-ordered array. `as_slice` alone would also accept Fortran order.
pub fn values<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
    name: &str,
) -> PyResult<&'a [T]> {
    let ordered = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    ordered.ok_or_else(|| not_contiguous(name))
}

/// The values of a C-ordered array, to be written.
pub fn values_mut<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<'_, T, D>,
    name: &str,
) -> PyResult<&'a mut [T]> {
    let c_order = array.is_c_contiguous();
    let ordered = array.as_slice_mut().ok().filter(|_| c_order);
    ordered.ok_or_else(|| not_contiguous(name))
}

fn not_contiguous(name: &str) -> PyErr {
    PyValueError::new_err(format!("{name} must be an aligned, C-contiguous array"))
}

/// A new array from `numpy.empty`, which asks for huge pages and raises `MemoryError`.
/// The caller writes every element.
pub fn new_array<'py, T: Element, D: Dimension>(
    py: Python<'py>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyArray<T, D>>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = (PyTuple::new(py, shape)?, T::get_dtype(py));
    let array = EMPTY.import(py, "numpy", "empty")?.call1(arguments)?;
    Ok(array.cast_into()?)
}

/// The names of some choices, for Python to check its arguments against.
pub fn names<'py, T>(py: Python<'py>, choices: &[(&str, T)]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, choices.iter().map(|choice| choice.0))
}
