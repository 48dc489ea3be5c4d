//! `_core.segment`.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::call::{new_array, run, values, values_mut};
use super::surface::{Computed, Image, NoiseFields, noise_from};
use crate::error::Result;
use crate::memory::collected;
use crate::parallel::Runner;
use crate::segment;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type TreeFields<'py> = (
    Bound<'py, PyArray2<i32>>,
    Vector<'py, i32>,
    Vector<'py, i64>,
    Vector<'py, u8>,
);

/// A frame weighted by its noise. Every step that is given it runs on its `n_jobs` threads.
#[pyclass(module = "kohonen_rs._core.segment", frozen)]
struct Whitened {
    inner: segment::Whitened,
    n_jobs: Option<isize>,
}

#[pymethods]
impl Whitened {
    #[new]
    fn new(
        py: Python<'_>,
        image: Image<'_>,
        noise: NoiseFields,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let (image, noise) = (image.borrow()?, noise_from(noise));
        let inner = run(py, n_jobs, |runner| {
            segment::Whitened::new(image, &noise, runner)
        })?;
        Ok(Self { inner, n_jobs })
    }
}

impl Whitened {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&segment::Whitened, &Runner) -> Result<T> + Send,
    ) -> PyResult<T> {
        run(py, self.n_jobs, |runner| work(&self.inner, runner))
    }
}

/// A frame shared out among plane units.
#[pyclass(module = "kohonen_rs._core.segment")]
struct Patchwork(segment::Patchwork);

#[pymethods]
impl Patchwork {
    #[new]
    fn new(py: Python<'_>, frame: &Whitened, labels: Option<Labels<'_>>) -> PyResult<Self> {
        let labels = labels
            .as_ref()
            .map(|labels| values(labels, "labels"))
            .transpose()?;
        frame
            .run(py, |frame, runner| {
                segment::Patchwork::new(frame, labels, runner)
            })
            .map(Self)
    }

    fn fuse(&mut self, py: Python<'_>, frame: &Whitened, share: f64) -> PyResult<()> {
        frame.run(py, |frame, runner| self.0.fuse(frame, share, runner))
    }

    fn compete(&mut self, py: Python<'_>, frame: &Whitened, share: f64) -> PyResult<()> {
        frame.run(py, |frame, runner| self.0.compete(frame, share, runner))
    }

    fn settle(
        &mut self,
        py: Python<'_>,
        frame: &Whitened,
        min_size: Option<usize>,
    ) -> PyResult<()> {
        frame.run(py, |frame, runner| self.0.settle(frame, min_size, runner))
    }

    fn group<'py>(&self, py: Python<'py>, frame: &Whitened) -> PyResult<[Vector<'py, u32>; 2]> {
        let levels = frame.run(py, |frame, runner| self.0.group(frame, runner))?;
        Ok(levels.map(|level| level.into_pyarray(py)))
    }

    fn contacts(&self, frame: &Whitened, labels: Labels<'_>) -> PyResult<Vec<(i32, i32, u8, u64)>> {
        let (py, labels) = (labels.py(), values(&labels, "labels")?);
        let contacts = frame.run(py, |frame, runner| self.0.contacts(frame, labels, runner))?;
        Ok(collected(contacts.iter().map(|c| {
            (c.labels[0], c.labels[1], c.kind as u8, c.length)
        }))?)
    }

    fn tree<'py>(
        &self,
        py: Python<'py>,
        frame: &Whitened,
        levels: Vec<PyReadonlyArray1<'py, u32>>,
    ) -> PyResult<TreeFields<'py>> {
        let levels = levels
            .iter()
            .map(|level| values(level, "levels"))
            .collect::<PyResult<Vec<_>>>()?;
        let result = new_array(py, &frame.inner.shape())?;
        let mut writable = result.readwrite();
        let leaves = values_mut(&mut writable, "leaves")?;
        let tree = frame.run(py, |frame, runner| {
            self.0.tree(frame, &levels, leaves, runner)
        })?;
        Ok((
            result,
            tree.parent.into_pyarray(py),
            tree.size.into_pyarray(py),
            tree.layer.into_pyarray(py),
        ))
    }

    fn sizes<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i64>> {
        Ok(collected(self.0.sizes())?.into_pyarray(py))
    }

    fn paint<'py>(
        &self,
        frame: &Whitened,
        table: PyReadonlyArray1<'py, i32>,
    ) -> PyResult<Bound<'py, PyArray2<i32>>> {
        let py = table.py();
        let result = new_array(py, &frame.inner.shape())?;
        let mut writable = result.readwrite();
        let table = values(&table, "table")?;
        let labels = values_mut(&mut writable, "labels")?;
        frame.run(py, |frame, runner| {
            self.0.paint(frame, table, labels, runner)
        })?;
        Ok(result)
    }
}

type Labels<'py> = PyReadonlyArray2<'py, i32>;
type RegionFields = (usize, [f64; 3], [f64; 3], [f64; 2], u8, f64, [usize; 4]);

#[pyfunction]
fn regions(
    image: Image<'_>,
    frame: &Whitened,
    labels: Labels<'_>,
    count: usize,
) -> PyResult<Vec<RegionFields>> {
    let (py, image, labels) = (labels.py(), image.borrow()?, values(&labels, "labels")?);
    let regions = frame.run(py, |frame, runner| {
        segment::regions(image, frame, labels, count, runner)
    })?;
    let fields = |r: segment::Region| {
        (
            r.size,
            r.center,
            r.normal,
            r.curvature,
            r.kind as u8,
            r.fit_error,
            r.bounds,
        )
    };
    Ok(collected(regions.into_iter().map(fields))?)
}

#[pyfunction]
fn coplanar_groups<'py>(
    frame: &Whitened,
    labels: Labels<'py>,
    count: usize,
) -> PyResult<Vector<'py, u32>> {
    let (py, labels) = (labels.py(), values(&labels, "labels")?);
    let groups = frame.run(py, |frame, runner| {
        segment::coplanar_groups(frame, labels, count, runner)
    })?;
    Ok(groups.into_pyarray(py))
}

#[pyfunction]
fn plane_misfits<'py>(
    frame: &Whitened,
    leaves: Labels<'py>,
    parent: PyReadonlyArray1<'py, i32>,
) -> PyResult<Vector<'py, f64>> {
    let py = leaves.py();
    let (leaves, parent) = (values(&leaves, "leaves")?, values(&parent, "parent")?);
    let misfits = frame.run(py, |frame, runner| {
        segment::plane_misfits(frame, leaves, parent, runner)
    })?;
    Ok(misfits.into_pyarray(py))
}

#[pyfunction]
fn feature_vectors<'py>(
    py: Python<'py>,
    features: Computed<'py>,
    weights: [f64; 4],
    count: usize,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let image = features.image.borrow()?;
    let noise = noise_from(features.noise);
    let arrays = features.arrays()?;
    let result = new_array(py, &[count, 8])?;
    let mut writable = result.readwrite();
    let vectors = values_mut(&mut writable, "vectors")?.as_chunks_mut().0;
    run(py, n_jobs, |runner| {
        segment::feature_vectors(image, &noise, arrays, weights, vectors, runner)
    })?;
    Ok(result)
}

#[pyfunction]
fn train_layer<'py>(
    inputs: PyReadonlyArray2<'py, f32>,
    side: usize,
    n_jobs: Option<isize>,
) -> PyResult<(Bound<'py, PyArray2<f32>>, Vector<'py, u32>)> {
    let (py, inputs) = (inputs.py(), values(&inputs, "inputs")?.as_chunks().0);
    let (weights, winners) = run(py, n_jobs, |runner| {
        segment::train_layer(inputs, side, runner)
    })?;
    let shape = [weights.len(), 8];
    Ok((
        weights.into_flattened().into_pyarray(py).reshape(shape)?,
        winners.into_pyarray(py),
    ))
}

#[pyfunction]
fn spreads<'py>(
    vectors: PyReadonlyArray2<'py, f32>,
    leaves: PyReadonlyArray1<'py, u32>,
    parent: PyReadonlyArray1<'py, i32>,
) -> PyResult<Vector<'py, f64>> {
    let (py, vectors) = (vectors.py(), values(&vectors, "vectors")?.as_chunks().0);
    let (leaves, parent) = (values(&leaves, "leaves")?, values(&parent, "parent")?);
    Ok(run(py, Some(1), |_| segment::spreads(vectors, leaves, parent))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(regions, module)?)?;
    module.add_function(wrap_pyfunction!(coplanar_groups, module)?)?;
    module.add_function(wrap_pyfunction!(plane_misfits, module)?)?;
    module.add_function(wrap_pyfunction!(feature_vectors, module)?)?;
    module.add_function(wrap_pyfunction!(train_layer, module)?)?;
    module.add_function(wrap_pyfunction!(spreads, module)?)?;
    module.add_class::<Whitened>()?;
    module.add_class::<Patchwork>()
}
