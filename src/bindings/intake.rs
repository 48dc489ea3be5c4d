//! Tables, spaces and lattices as the Python layer passes them.

use std::ops::Deref;

use numpy::prelude::*;
use numpy::{Element, Ix1, Ix2, PyReadonlyArray, ndarray::Dimension};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::values;
use crate::learn::lattice::{Lattice, Topology};
use crate::matrix::{Matrix, Values};
use crate::search::Space;

/// A contiguous array, copied if need be: one that was sent to a Dask worker may not be aligned.
pub struct Array<'py, T: Element, D: Dimension = Ix1>(PyReadonlyArray<'py, T, D>);

impl<'a, 'py, T: Element + 'a, D: Dimension + 'a> FromPyObject<'a, 'py> for Array<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray<T, D> = object.extract()?;
        let readable = array.as_slice().is_ok();
        Ok(Self(if readable {
            array
        } else {
            object.call_method0("copy")?.extract()?
        }))
    }
}

impl<'py, T: Element, D: Dimension> Deref for Array<'py, T, D> {
    type Target = PyReadonlyArray<'py, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A 2-D array of either precision and either order.
pub enum Table<'py> {
    Single(Array<'py, f32, Ix2>),
    Double(Array<'py, f64, Ix2>),
}

/// Optional values, one for each row or feature.
pub type Column<'py> = Option<Array<'py, f64>>;

/// `kohonen_rs.learning.geometry.Space`: the metric, feature weights, offset and scale.
#[derive(FromPyObject)]
pub struct SpaceSpec<'py>(String, Column<'py>, Column<'py>, Column<'py>);

/// `kohonen_rs.learning.geometry.Lattice`: the shape, topology, connectivity and wrap flags.
#[derive(FromPyObject)]
pub struct LatticeSpec(Vec<usize>, String, u8, Vec<bool>);

impl<'a, 'py> FromPyObject<'a, 'py> for Table<'py> {
    type Error = PyErr;

    // A derived version would build an exception for every `f64` array, which costs microseconds.
    fn extract(array: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        Ok(if array.is_instance_of::<numpy::PyArray2<f32>>() {
            Self::Single(array.extract()?)
        } else {
            Self::Double(array.extract()?)
        })
    }
}

impl Table<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        let (values, array): (Values, _) = match self {
            Self::Single(array) => (array.as_slice()?.into(), array.as_untyped()),
            Self::Double(array) => (array.as_slice()?.into(), array.as_untyped()),
        };
        match (array.shape()[1], array.is_c_contiguous()) {
            (0, _) => Err(PyValueError::new_err("a table needs at least one column")),
            (cols, true) => Ok(Matrix::new(values, cols)),
            (cols, false) => Ok(Matrix::column_major(values, cols)),
        }
    }
}

/// The values of a column that must have `len` of them.
pub fn column<'a>(column: &'a Column, len: usize, name: &str) -> PyResult<Option<&'a [f64]>> {
    match column
        .as_ref()
        .map(|array| values(array, name))
        .transpose()?
    {
        Some(found) if found.len() != len => Err(PyValueError::new_err(format!(
            "{name} has {} values; expected {len}",
            found.len()
        ))),
        found => Ok(found),
    }
}

impl SpaceSpec<'_> {
    pub fn space(&self, features: usize) -> PyResult<Space> {
        let mut space = Space::new(self.0.parse()?, features);
        if let Some(weights) = column(&self.1, features, "feature_weights")? {
            space = space.with_weights(weights);
        }
        let scaling = column(&self.2, features, "offset")?.zip(column(&self.3, features, "scale")?);
        Ok(match scaling {
            Some((offset, scale)) => space.with_scaling(offset, scale),
            None => space,
        })
    }

    /// A codebook in `f64`, with the space for its features.
    pub fn with_codebook(&self, codebook: &Table) -> PyResult<(Vec<f64>, Space)> {
        let codebook = codebook.matrix()?;
        Ok((codebook.to_f64()?, self.space(codebook.cols())?))
    }
}

impl LatticeSpec {
    pub fn lattice(&self) -> PyResult<Lattice> {
        let grid = if self.2 == 4 {
            Topology::Sides
        } else {
            Topology::Corners
        };
        let choices = [("rectangular", grid), ("hexagonal", Topology::Hexagonal)];
        Ok(Lattice::new(
            &self.0,
            crate::error::choose("topology", &self.1, &choices)?,
            &self.3,
        )?)
    }
}
