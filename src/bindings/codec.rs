//! `_core.codec`. Images cross as bytes, of the shape (height, width, channels, bytes a sample).

use std::io::Write;

use numpy::ndarray::{ArrayView4, ArrayViewMut4, Axis, s};
use numpy::{
    PyReadonlyArray1, PyReadonlyArray3, PyReadonlyArray4, PyReadwriteArray1, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::{run, values, values_mut};
use crate::codec::{self, File, Goal, Layout, Metadata, Options, Photo, Rect, Source, Tune};
use crate::error::choose;

/// An array in any memory order. It is read a tile at a time, and never copied whole.
struct Strided<'a> {
    bytes: ArrayView4<'a, u8>,
    bits: u32,
}

impl Source for Strided<'_> {
    fn layout(&self) -> Layout {
        let (height, width, channels, _) = self.bytes.dim();
        Layout {
            height,
            width,
            channels,
            bits: self.bits,
        }
    }

    fn read(&self, area: Rect, pixels: &mut [u8]) {
        let from = self.bytes.slice(s![area.rows(), area.columns(), .., ..]);
        if let Some(all) = from.as_slice() {
            return pixels.copy_from_slice(all);
        }
        if area.width > 16 && from.index_axis(Axis(0), 0).is_standard_layout() {
            for (to, row) in pixels
                .chunks_exact_mut(from.len() / area.height)
                .zip(from.outer_iter())
            {
                to.copy_from_slice(row.as_slice().expect("rows are contiguous"));
            }
            return;
        }
        let mut to = ArrayViewMut4::from_shape(from.dim(), pixels).expect("pixels fill the area");
        for (channel, byte) in numpy::ndarray::indices((from.dim().2, from.dim().3)) {
            to.slice_mut(s![.., .., channel, byte])
                .assign(&from.slice(s![.., .., channel, byte]));
        }
    }
}

impl<'a> Strided<'a> {
    fn new(image: &'a PyReadonlyArray4<u8>, bits: u32) -> PyResult<Self> {
        if image.shape()[3] == bits.div_ceil(8) as usize {
            Ok(Self {
                bytes: image.as_array(),
                bits,
            })
        } else {
            Err(PyValueError::new_err(
                "the last axis must hold one sample's bytes",
            ))
        }
    }
}

/// What `kohonen_rs.codec.encode` has made of its arguments.
#[derive(FromPyObject)]
struct Request {
    goal: String,
    amount: f64,
    block: usize,
    units: usize,
    tune: String,
    effort: u8,
}

impl Request {
    fn options(&self) -> PyResult<Options> {
        let (amount, side, units) = (self.amount, self.block, self.units);
        let goals = [
            ("quality", Goal::Quality(amount as f32)),
            ("lossy", Goal::Lossy(amount as f32)),
            ("psnr", Goal::Psnr(amount)),
            ("max_bytes", Goal::MaxBytes(amount as usize)),
            ("lossless", Goal::Lossless),
            ("blocks", Goal::Blocks { side, units }),
        ];
        let goal = choose("goal", &self.goal, &goals)?;
        let tune = choose(
            "tune",
            &self.tune,
            &[("psnr", Tune::Psnr), ("ssim", Tune::Ssim)],
        )?;
        Ok(Options {
            goal,
            tune,
            effort: self.effort,
        })
    }
}

type Entries<'py> = Vec<(String, Bound<'py, PyBytes>)>;

#[pyfunction]
fn encode<'py>(
    py: Python<'py>,
    image: PyReadonlyArray4<u8>,
    bits: u32,
    request: Request,
    channel_axis: bool,
    entries: Entries,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (image, options) = (Strided::new(&image, bits)?, request.options()?);
    let metadata = Metadata {
        channel_axis,
        entries: entries
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes()))
            .collect(),
    };
    let encoded = run(py, n_jobs, |runner| {
        codec::encode(runner, &image, &options, &metadata)
    })?;
    joined(py, &encoded.pieces().collect::<Vec<_>>())
}

/// The pieces as one `bytes`. Unlike `PyBytes::new`, it raises `MemoryError` where it must.
fn joined<'py>(py: Python<'py>, pieces: &[&[u8]]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(
        py,
        pieces.iter().map(|piece| piece.len()).sum(),
        |mut bytes| Ok(pieces.iter().try_for_each(|piece| bytes.write_all(piece))?),
    )
}

/// The shape, the bits of a sample and the metadata.
#[pyfunction]
fn describe<'py>(
    py: Python<'py>,
    data: PyReadonlyArray1<u8>,
    max_pixels: usize,
) -> PyResult<(Vec<usize>, u32, Entries<'py>)> {
    let file = File::open(values(&data, "data")?, max_pixels)?;
    let (layout, metadata) = (file.layout(), file.metadata());
    let mut shape = vec![layout.height, layout.width];
    shape.extend((layout.channels > 1 || metadata.channel_axis).then_some(layout.channels));
    let entries = metadata
        .entries
        .iter()
        .map(|&(name, value)| Ok((name.to_owned(), joined(py, &[value])?)));
    Ok((shape, layout.bits, entries.collect::<PyResult<_>>()?))
}

#[pyfunction]
fn decode_into(
    py: Python<'_>,
    data: PyReadonlyArray1<u8>,
    region: (usize, usize, usize, usize),
    mut out: PyReadwriteArray1<u8>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let (data, out) = (values(&data, "data")?, values_mut(&mut out, "out")?);
    let (top, left, height, width) = region;
    let area = Rect {
        top,
        left,
        height,
        width,
    };
    run(py, n_jobs, |runner| {
        File::open(data, usize::MAX)?.decode_into(runner, area, out)
    })
}

/// Fills `indices`, and returns the samples of the palette.
#[pyfunction]
fn palette(
    py: Python<'_>,
    image: PyReadonlyArray4<u8>,
    bits: u32,
    n_colors: usize,
    seed: u64,
    mut indices: PyReadwriteArray2<u8>,
    n_jobs: Option<isize>,
) -> PyResult<Vec<u16>> {
    let image = Strided::new(&image, bits)?;
    let indices = values_mut(&mut indices, "indices")?;
    run(py, n_jobs, |runner| {
        codec::palette(runner, &image, n_colors, seed, indices)
    })
}

#[pyfunction]
fn train_tables(
    py: Python<'_>,
    photos: Vec<PyReadonlyArray3<u8>>,
    rounds: usize,
    seed: u64,
    perceptual: bool,
) -> PyResult<Vec<u8>> {
    let syntax = if perceptual {
        codec::Syntax::Perceptual
    } else {
        codec::Syntax::Plain
    };
    let mut borrowed = Vec::new();
    for photo in &photos {
        let &[_, width, 3] = photo.shape() else {
            return Err(PyValueError::new_err("photos must be RGB"));
        };
        borrowed.push(Photo {
            pixels: values(photo, "photos")?,
            width,
        });
    }
    run(py, None, |runner| {
        codec::train_tables(runner, syntax, &borrowed, rounds, seed)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAGIC", PyBytes::new(module.py(), &codec::MAGIC))?;
    module.add("MAX_PIXELS", codec::MAX_PIXELS)?;
    module.add_function(wrap_pyfunction!(encode, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(decode_into, module)?)?;
    module.add_function(wrap_pyfunction!(palette, module)?)?;
    module.add_function(wrap_pyfunction!(train_tables, module)?)
}
