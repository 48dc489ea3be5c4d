//! What comes before training: column statistics, samples of rows and starting points.

use numpy::prelude::*;
use numpy::{Element, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::Flat;
use crate::bindings::call::{new_array, run, values, values_mut};
use crate::bindings::intake::{Array, Column, SpaceSpec, Table, column};
use crate::learn::{init, moments::Moments};
use crate::matrix::gather;
use crate::memory::reserved;
use crate::rng;

/// Five numbers a column, in the order of [`Moments`]' fields.
fn flatten(py: Python<'_>, columns: impl Iterator<Item = Moments>) -> Flat<'_> {
    let numbers = columns.flat_map(|m| [m.weight, m.mean, m.deviation, m.low, m.high]);
    numbers.collect::<Vec<_>>().into_pyarray(py)
}

#[pyfunction]
fn moments<'py>(
    py: Python<'py>,
    data: Table,
    weights: Column,
    n_jobs: Option<isize>,
) -> PyResult<Flat<'py>> {
    let data = data.matrix()?;
    let weights = column(&weights, data.rows(), "sample_weight")?;
    Ok(flatten(
        py,
        run(py, n_jobs, |runner| Moments::of(&data, weights, runner))?.into_iter(),
    ))
}

#[pyfunction]
fn merge_moments<'py>(py: Python<'py>, a: Array<f64>, b: Array<f64>) -> PyResult<Flat<'py>> {
    let parse = |&[weight, mean, deviation, low, high]: &[f64; 5]| Moments {
        weight,
        mean,
        deviation,
        low,
        high,
    };
    let pairs = values(&a, "a")?
        .as_chunks()
        .0
        .iter()
        .zip(values(&b, "b")?.as_chunks().0);
    let merged = pairs.map(|(a, b)| {
        let mut merged = parse(a);
        merged.merge(&parse(b));
        merged
    });
    Ok(flatten(py, merged))
}

/// Positions `start..stop` of a random order of `0..len`.
#[pyfunction(signature = (seed, len, start, stop, n_jobs = Some(1)))]
fn shuffled(
    py: Python<'_>,
    seed: u64,
    len: usize,
    start: usize,
    stop: usize,
    n_jobs: Option<isize>,
) -> PyResult<Flat<'_, isize>> {
    const JOB: usize = 1 << 14;
    let order: Flat<isize> = new_array(py, &[stop.min(len).saturating_sub(start)])?;
    let mut writable = order.readwrite();
    let jobs = values_mut(&mut writable, "order")?
        .chunks_mut(JOB)
        .enumerate();
    run(py, n_jobs, |runner| {
        runner.for_each(jobs, |(job, order)| {
            for (position, row) in (start + job * JOB..).zip(order) {
                *row = rng::shuffled(seed, len as u64, position as u64) as isize;
            }
            Ok(())
        })
    })?;
    Ok(order)
}

/// A row-major copy of some rows.
#[pyfunction]
fn take<'py>(
    data: Table<'py>,
    rows: Array<isize>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    fn copy<'py, T: Element + Copy>(
        data: &PyReadonlyArray2<'py, T>,
        rows: &[isize],
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = data.py();
        let all = data.as_slice()?;
        let cols = data.shape()[1];
        let by_columns = !data.is_c_contiguous();
        let taken: Bound<PyArray2<T>> = new_array(py, &[rows.len(), cols])?;
        let mut writable = taken.readwrite();
        let out = values_mut(&mut writable, "rows")?;
        run(py, n_jobs, |runner| {
            gather(all, cols, by_columns, rows, out, runner)
        })?;
        Ok(taken.into_any())
    }
    data.matrix()?;
    match &data {
        Table::Single(data) => copy(data, values(&rows, "rows")?, n_jobs),
        Table::Double(data) => copy(data, values(&rows, "rows")?, n_jobs),
    }
}

/// One number at random from each run of `stride`, of those in `start..stop`, less `start`.
#[pyfunction]
fn stratified(
    py: Python<'_>,
    seed: u64,
    stride: std::num::NonZeroU64,
    start: u64,
    stop: u64,
) -> PyResult<Flat<'_, isize>> {
    let mut chosen = reserved((stop.saturating_sub(start) / stride) as usize + 2)?;
    chosen
        .extend(rng::stratified(seed, stride.get(), start..stop).map(|row| (row - start) as isize));
    Ok(chosen.into_pyarray(py))
}

/// The mean, the first `count` principal axes and their relative spreads.
#[pyfunction]
fn principal_axes<'py>(
    py: Python<'py>,
    sample: Table,
    weights: Column,
    space: SpaceSpec,
    count: usize,
) -> PyResult<[Flat<'py>; 3]> {
    let sample = sample.matrix()?;
    let weights = column(&weights, sample.rows(), "sample_weight")?;
    let space = space.space(sample.cols())?;
    let found = run(py, Some(1), |runner| {
        init::principal_axes(&sample, weights, &space, count, runner)
    })?;
    Ok([found.mean, found.axes, found.spreads].map(|values| values.into_pyarray(py)))
}

/// The rows that k-means++ starts `count` units from.
#[pyfunction]
fn kmeans_plus_plus(
    py: Python,
    sample: Table,
    weights: Column,
    space: SpaceSpec,
    count: usize,
    seed: u64,
) -> PyResult<Vec<usize>> {
    let sample = sample.matrix()?;
    let weights = column(&weights, sample.rows(), "sample_weight")?;
    let space = space.space(sample.cols())?;
    run(py, Some(1), |runner| {
        init::kmeans_plus_plus(&sample, weights, &space, count, seed, runner)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(moments, module)?)?;
    module.add_function(wrap_pyfunction!(merge_moments, module)?)?;
    module.add_function(wrap_pyfunction!(shuffled, module)?)?;
    module.add_function(wrap_pyfunction!(take, module)?)?;
    module.add_function(wrap_pyfunction!(stratified, module)?)?;
    module.add_function(wrap_pyfunction!(principal_axes, module)?)?;
    module.add_function(wrap_pyfunction!(kmeans_plus_plus, module)?)
}
