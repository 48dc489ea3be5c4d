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
use crate::codec::{
    self, File, Goal, Layout, Metadata, Options, Photo, Rect, SampleType, Source, Tune,
};
use crate::error::choose;

/// An array in any memory order. It is read a tile at a time, and never copied whole.
struct Strided<'a> {
    bytes: ArrayView4<'a, u8>,
    layout: Layout,
}

impl Source for Strided<'_> {
    fn layout(&self) -> Layout {
        self.layout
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
    fn new(image: &'a PyReadonlyArray4<u8>, dtype: &str, alpha: Option<bool>) -> PyResult<Self> {
        let (bytes, sample) = (
            image.as_array(),
            choose("dtype", dtype, &SampleType::NAMED)?,
        );
        let (height, width, channels, sample_bytes) = bytes.dim();
        if sample_bytes != sample.bytes() {
            return Err(PyValueError::new_err(
                "the last axis must hold one sample's bytes",
            ));
        }
        let mut layout = Layout::new(height, width, channels, sample);
        layout.alpha = alpha.unwrap_or(layout.alpha);
        Ok(Self { bytes, layout })
    }
}

/// What `kohonen_rs.codec.encode` has made of its arguments.
#[derive(FromPyObject)]
struct Request {
    goal: String,
    amount: f64,
    block: usize,
    units: usize,
    tune: Option<String>,
    effort: usize,
    alpha: Option<bool>,
    hole: Option<f64>,
}

impl Request {
    fn options(&self) -> PyResult<Options> {
        let (amount, side, units) = (self.amount, self.block, self.units);
        let goals = [
            ("quality", Goal::Quality(amount as f32)),
            ("lossy", Goal::Lossy(amount as f32)),
            ("psnr", Goal::Psnr(amount)),
            ("max_bytes", Goal::MaxBytes(amount as usize)),
            ("max_error", Goal::MaxError(amount)),
            ("lossless", Goal::Lossless),
            ("blocks", Goal::Blocks { side, units }),
        ];
        let goal = choose("goal", &self.goal, &goals)?;
        let tunes = [
            ("perceptual", Tune::Perceptual),
            ("ssim", Tune::Ssim),
            ("psnr", Tune::Psnr),
        ];
        let tune = self.tune.as_ref().map(|name| choose("tune", name, &tunes));
        Ok(Options {
            goal,
            tune: tune.transpose()?,
            hole: self.hole,
            effort: self.effort,
        })
    }
}

type Entries<'py> = Vec<(String, Bound<'py, PyBytes>)>;

#[pyfunction]
fn encode<'py>(
    py: Python<'py>,
    image: PyReadonlyArray4<u8>,
    dtype: &str,
    request: Request,
    channel_axis: bool,
    entries: Entries,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (image, options) = (
        Strided::new(&image, dtype, request.alpha)?,
        request.options()?,
    );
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

/// How many bytes come before the tiles of a file that starts with `prefix`.
#[pyfunction]
fn header_size(prefix: PyReadonlyArray1<u8>) -> PyResult<usize> {
    Ok(File::header_size(values(&prefix, "prefix")?)?)
}

/// The first bytes of a file, up to its tiles at least; its size; and the most pixels to accept.
#[derive(FromPyObject)]
struct Start<'py>(PyReadonlyArray1<'py, u8>, usize, usize);

impl Start<'_> {
    fn open(&self) -> PyResult<File<'_>> {
        Ok(File::without_tiles(
            values(&self.0, "data")?,
            self.1,
            self.2,
        )?)
    }
}

/// The region to decode, if not the whole image, and how often its sides are halved.
#[derive(FromPyObject)]
struct Wanted(Option<(usize, usize, usize, usize)>, u32);

impl Wanted {
    fn area(&self, file: &File) -> Rect {
        self.0
            .map_or(file.layout().area(), |(top, left, height, width)| Rect {
                top,
                left,
                height,
                width,
            })
    }
}

/// The shape of the array that holds `area`, and the name of its dtype.
fn array_of(file: &File, area: Rect) -> (Vec<usize>, &'static str) {
    let (layout, mut shape) = (file.layout(), vec![area.height, area.width]);
    shape.extend((layout.channels > 1 || file.metadata().channel_axis).then_some(layout.channels));
    let named = SampleType::NAMED
        .iter()
        .find(|named| named.1 == layout.sample);
    (shape, named.expect("every type has a name").0)
}

/// The shape and dtype, whether there is alpha, and the metadata.
#[pyfunction]
fn describe<'py>(
    py: Python<'py>,
    start: Start,
) -> PyResult<(Vec<usize>, &'static str, bool, Entries<'py>)> {
    let file = start.open()?;
    let (shape, dtype) = array_of(&file, file.layout().area());
    let entries = file.metadata().entries.iter();
    let entries = entries.map(|&(name, value)| Ok((name.to_owned(), joined(py, &[value])?)));
    Ok((
        shape,
        dtype,
        file.layout().alpha,
        entries.collect::<PyResult<_>>()?,
    ))
}

/// The offset and the size of each part of a file.
type Spans = Vec<(usize, usize)>;

/// The shape and dtype of what is wanted, and the parts of the file that it needs.
#[pyfunction]
fn plan(start: Start, wanted: Wanted) -> PyResult<(Vec<usize>, &'static str, Spans)> {
    let file = start.open()?;
    let (area, halvings) = (wanted.area(&file), wanted.1);
    let spans = file.spans(area, halvings)?.into_iter();
    let (shape, dtype) = array_of(&file, area.halved(halvings));
    Ok((
        shape,
        dtype,
        spans.map(|span| (span.start, span.len())).collect(),
    ))
}

/// Decodes from the `parts` that [`plan`] asked for, each with its offset.
#[pyfunction]
fn decode_into(
    py: Python<'_>,
    start: Start,
    wanted: Wanted,
    parts: Vec<(usize, PyReadonlyArray1<u8>)>,
    mut out: PyReadwriteArray1<u8>,
    padded: bool,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let (mut file, out) = (start.open()?, values_mut(&mut out, "out")?);
    for (offset, part) in &parts {
        file.supply(*offset, values(part, "data")?);
    }
    if padded {
        file.pad_pixels()?;
    }
    run(py, n_jobs, |runner| {
        file.decode_into(runner, wanted.area(&file), wanted.1, out)
    })
}

/// Fills `indices`, and returns the samples of the palette.
#[pyfunction]
fn palette(
    py: Python<'_>,
    image: PyReadonlyArray4<u8>,
    dtype: &str,
    n_colors: usize,
    seed: u64,
    mut indices: PyReadwriteArray2<u8>,
    n_jobs: Option<isize>,
) -> PyResult<Vec<u16>> {
    let image = Strided::new(&image, dtype, None)?;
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
    module.add("PREFIX_BYTES", codec::PREFIX_BYTES)?;
    module.add("MOST_HALVINGS", codec::MOST_HALVINGS)?;
    module.add("DTYPES", SampleType::NAMED.map(|named| named.0))?;
    module.add("MAX_PIXELS", codec::MAX_PIXELS)?;
    module.add_function(wrap_pyfunction!(encode, module)?)?;
    module.add_function(wrap_pyfunction!(header_size, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(decode_into, module)?)?;
    module.add_function(wrap_pyfunction!(palette, module)?)?;
    module.add_function(wrap_pyfunction!(train_tables, module)?)
}
