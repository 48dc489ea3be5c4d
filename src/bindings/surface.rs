//! `_core.surface`.

use numpy::prelude::*;
use numpy::{
    PyArray2, PyArray3, PyReadonlyArray2, PyReadonlyArray3, PyReadonlyArrayDyn, PyReadwriteArray2,
    PyReadwriteArray3,
};
use pyo3::prelude::*;

use super::call::{new_array, run, values, values_mut};
use crate::error::{Result, choose};
use crate::parallel::Runner;
use crate::surface::{
    self, Estimator, FeatureSlices, Features, Maps, Noise, Projection, RangeImage, StoredValues,
};

#[derive(FromPyObject)]
enum Values<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    U16(PyReadonlyArrayDyn<'py, u16>),
    F64(PyReadonlyArrayDyn<'py, f64>),
    I16(PyReadonlyArrayDyn<'py, i16>),
}

/// A `kohonen_rs.RangeImage`.
#[derive(FromPyObject)]
pub struct Image<'py> {
    values: Values<'py>,
    shape: [usize; 2],
    scale: f64,
    intrinsics: Option<[f64; 4]>,
    spacing: Option<[f64; 2]>,
    measured: [f64; 2],
}

impl Image<'_> {
    pub fn borrow(&self) -> PyResult<RangeImage<'_>> {
        let samples = match &self.values {
            Values::F32(array) => StoredValues::F32(values(array, "image")?),
            Values::U16(array) => StoredValues::U16(values(array, "image")?),
            Values::F64(array) => StoredValues::F64(values(array, "image")?),
            Values::I16(array) => StoredValues::I16(values(array, "image")?),
        };
        let scale = self.scale;
        let projection = match (self.intrinsics, self.spacing) {
            (Some([fx, fy, cx, cy]), _) => Projection::Pinhole {
                focal: [fx, fy],
                center: [cx, cy],
                scale,
            },
            (None, Some(spacing)) => Projection::Heights { spacing, scale },
            (None, None) => Projection::Cloud,
        };
        Ok(RangeImage::new(samples, self.shape, projection)?.measuring(self.measured))
    }
}

/// The fields of a `kohonen_rs.Noise`.
pub type NoiseFields = [f64; 5];

pub fn noise_from([sigma, reference, exponent, correlation, footprint]: NoiseFields) -> Noise {
    Noise {
        sigma,
        reference,
        exponent,
        correlation,
        footprint,
    }
}

#[pyfunction]
fn estimate_noise(py: Python<'_>, image: Image<'_>) -> PyResult<NoiseFields> {
    let image = image.borrow()?;
    let n = run(py, Some(1), |runner| Noise::estimate(image, runner))?;
    Ok([n.sigma, n.reference, n.exponent, n.correlation, n.footprint])
}

#[pyfunction]
fn points<'py>(py: Python<'py>, image: Image<'py>) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let [height, width] = image.shape;
    let result = new_array(py, &[height, width, 3])?;
    let mut writable = result.readwrite();
    let (image, points) = (image.borrow()?, values_mut(&mut writable, "points")?);
    run(py, None, |runner| {
        image.points(points.as_chunks_mut().0, runner)
    })?;
    Ok(result)
}

type Outputs<'py> = (
    PyReadwriteArray3<'py, f32>,
    PyReadwriteArray2<'py, f32>,
    PyReadwriteArray2<'py, f32>,
    PyReadwriteArray2<'py, bool>,
);

#[pyfunction]
fn features(
    py: Python<'_>,
    image: Image<'_>,
    noise: NoiseFields,
    window: usize,
    curvature: &str,
    mut out: Outputs<'_>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let choices = [("forms", Estimator::Forms), ("normals", Estimator::Normals)];
    let estimator = choose("curvature", curvature, &choices)?;
    let out = Features {
        normals: values_mut(&mut out.0, "out")?.as_chunks_mut().0,
        mean: values_mut(&mut out.1, "out")?,
        gaussian: values_mut(&mut out.2, "out")?,
        valid: values_mut(&mut out.3, "out")?,
    };
    let (image, noise) = (image.borrow()?, noise_from(noise));
    run(py, n_jobs, |runner| {
        surface::features(image, &noise, window, estimator, out, runner)
    })
}

/// A `kohonen_rs.SurfaceFeatures`.
#[derive(FromPyObject)]
pub struct Computed<'py> {
    pub image: Image<'py>,
    pub noise: NoiseFields,
    window: usize,
    normals: PyReadonlyArray3<'py, f32>,
    mean_curvature: PyReadonlyArray2<'py, f32>,
    gaussian_curvature: PyReadonlyArray2<'py, f32>,
}

impl<'py> Computed<'py> {
    pub fn arrays(&self) -> PyResult<FeatureSlices<'_>> {
        Ok(FeatureSlices {
            normals: values(&self.normals, "normals")?.as_chunks().0,
            mean: values(&self.mean_curvature, "mean_curvature")?,
            gaussian: values(&self.gaussian_curvature, "gaussian_curvature")?,
        })
    }

    fn derive(
        &self,
        n_jobs: Option<isize>,
        write: impl FnOnce(&Maps, &mut [u8], &Runner) -> Result<()> + Send,
    ) -> PyResult<Bound<'py, PyArray2<u8>>> {
        let py = self.normals.py();
        let (image, noise, window) = (self.image.borrow()?, noise_from(self.noise), self.window);
        let arrays = self.arrays()?;
        let result = new_array(py, &self.image.shape)?;
        let mut writable = result.readwrite();
        let codes = values_mut(&mut writable, "codes")?;
        run(py, n_jobs, |runner| {
            write(
                &Maps::new(image, &noise, window, arrays, runner)?,
                codes,
                runner,
            )
        })?;
        Ok(result)
    }
}

#[pyfunction]
fn edges(features: Computed<'_>, n_jobs: Option<isize>) -> PyResult<Bound<'_, PyArray2<u8>>> {
    features.derive(n_jobs, |maps, codes, runner| maps.edges(codes, runner))
}

#[pyfunction]
fn surface_types(
    features: Computed<'_>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'_, PyArray2<u8>>> {
    features.derive(n_jobs, |maps, codes, runner| {
        maps.surface_types(codes, runner)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NO_DATA_FROM", surface::NO_DATA_FROM)?;
    module.add("MIN_WINDOW", surface::MIN_WINDOW)?;
    module.add("MAX_WINDOW", surface::MAX_WINDOW)?;
    module.add_function(wrap_pyfunction!(estimate_noise, module)?)?;
    module.add_function(wrap_pyfunction!(points, module)?)?;
    module.add_function(wrap_pyfunction!(features, module)?)?;
    module.add_function(wrap_pyfunction!(edges, module)?)?;
    module.add_function(wrap_pyfunction!(surface_types, module)?)
}
