//! The geometry of a map.

use numpy::PyReadonlyArray2;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::Flat;
use crate::bindings::call::{run, values};
use crate::bindings::intake::{LatticeSpec, SpaceSpec, Table};
use crate::learn::quality;
use crate::memory::{collected, push, reserved};

/// Fails if the lattice is impossible.
#[pyfunction]
fn check_lattice(lattice: LatticeSpec) -> PyResult<()> {
    lattice.lattice().map(drop)
}

/// Each unit's position, with neighbors along an axis 1 apart.
#[pyfunction]
fn positions(py: Python<'_>, lattice: LatticeSpec) -> PyResult<Flat<'_>> {
    let lattice = lattice.lattice()?;
    let mut positions = reserved(lattice.units() * lattice.axes().len())?;
    for unit in 0..lattice.units() {
        let steps = lattice.coordinates(unit).iter().zip(lattice.axes());
        positions.extend(steps.map(|(steps, axis)| steps * axis.step_squared.sqrt()));
    }
    Ok(positions.into_pyarray(py))
}

/// Every pair of neighbors, the lower unit first.
#[pyfunction]
fn neighbor_pairs(py: Python<'_>, lattice: LatticeSpec) -> PyResult<Flat<'_, isize>> {
    let (lattice, mut neighbors, mut pairs) = (lattice.lattice()?, Vec::new(), Vec::new());
    for unit in 0..lattice.units() {
        lattice.neighbors(unit, &mut neighbors);
        for &other in neighbors.iter().filter(|&&other| other > unit) {
            push(&mut pairs, [unit as isize, other as isize])?;
        }
    }
    Ok(pairs.into_flattened().into_pyarray(py))
}

/// For each pair of units, 1 if they are not neighbors, else 0; NaN for a pair of −1.
#[pyfunction]
fn apart<'py>(
    py: Python<'py>,
    lattice: LatticeSpec,
    pairs: PyReadonlyArray2<isize>,
) -> PyResult<Flat<'py>> {
    let lattice = lattice.lattice()?;
    let judge = |pair: &[isize; 2]| match pair.map(|unit| unit as usize) {
        [a, b] if a.max(b) < lattice.units() => f64::from(!lattice.touch(a, b)),
        _ => f64::NAN,
    };
    Ok(collected(values(&pairs, "pairs")?.as_chunks().0.iter().map(judge))?.into_pyarray(py))
}

#[pyfunction]
fn umatrix<'py>(
    py: Python<'py>,
    weights: Table,
    space: SpaceSpec,
    lattice: LatticeSpec,
    n_jobs: Option<isize>,
) -> PyResult<Flat<'py>> {
    let ((weights, space), lattice) = (space.with_codebook(&weights)?, lattice.lattice()?);
    if weights.len() != lattice.units() * space.features() {
        return Err(PyValueError::new_err(
            "the lattice and the weights differ in their units",
        ));
    }
    Ok(run(py, n_jobs, |runner| {
        quality::umatrix(&weights, &space, &lattice, runner)
    })?
    .into_pyarray(py))
}

/// A map's weights on another lattice over the same area.
#[pyfunction]
fn resample<'py>(
    py: Python<'py>,
    weights: PyReadonlyArray2<f64>,
    old: LatticeSpec,
    new: LatticeSpec,
    n_jobs: Option<isize>,
) -> PyResult<Flat<'py>> {
    let weights = values(&weights, "weights")?;
    let (old, new) = (old.lattice()?, new.lattice()?);
    let resampled = run(py, n_jobs, |runner| {
        crate::learn::resample::resample(weights, &old, &new, runner)
    })?;
    Ok(resampled.into_pyarray(py))
}

/// The distance from each row of `a` to the same row of `b`.
#[pyfunction]
fn paired_distances<'py>(
    py: Python<'py>,
    a: Table,
    b: Table,
    space: SpaceSpec,
) -> PyResult<Flat<'py>> {
    let ((a, space), b) = (space.with_codebook(&a)?, b.matrix()?.to_f64()?);
    let pairs = a
        .chunks_exact(space.features())
        .zip(b.chunks_exact(space.features()));
    Ok(collected(pairs.map(|(a, b)| space.distance(a, b).value))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_lattice, module)?)?;
    module.add_function(wrap_pyfunction!(positions, module)?)?;
    module.add_function(wrap_pyfunction!(neighbor_pairs, module)?)?;
    module.add_function(wrap_pyfunction!(resample, module)?)?;
    module.add_function(wrap_pyfunction!(apart, module)?)?;
    module.add_function(wrap_pyfunction!(paired_distances, module)?)?;
    module.add_function(wrap_pyfunction!(umatrix, module)?)
}
