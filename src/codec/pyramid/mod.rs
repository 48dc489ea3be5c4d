//! The lossy method: a counter-propagation network at every scale.
//!
//! A tile is one plane for each channel: luma and two of chroma, if it is in color. A plane starts
//! as a small base image and is doubled level by level:
//!
//! ```text
//! level l = double(level l + 1) + Σ ± gain · unit
//! ```
//!
//! Each 4×4 cell of a level has any number of winners. A winner names a unit of the built-in
//! network, whose 8×8 block of weights is centered on the cell. The encoder is the Kohonen layer,
//! which picks winners; the decoder is the Grossberg layer, which adds their blocks up.
//!
//! A module may use only those declared above it.

mod plane;
mod units;

mod clipping;
mod masking;
mod matching;
mod syntax;

mod analysis;
mod base;
mod kernels;
mod tables;

mod canvas;
mod measure;
mod pursuit;
mod slopes;

mod decode;
mod settings;

mod fit;

mod perceptual;
mod plain;

mod encode;

mod deep;
mod train;

pub use deep::{decode_deep, encode_deep};
pub use settings::{Settings, Tune};
pub use syntax::Syntax;
pub use train::{Photo, train_tables};

use std::borrow::Cow;

use self::decode::Decoding;
use self::plane::level_size;
use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;
use crate::simd::Level;

/// The kernels need long rows, so a narrow upright tile is coded with rows and columns exchanged.
fn is_transposed((width, height): (usize, usize)) -> bool {
    width < 32 && height > width
}

/// The width and height with which a tile is coded.
fn coded_size(size: (usize, usize)) -> (usize, usize) {
    if is_transposed(size) {
        (size.1, size.0)
    } else {
        size
    }
}

/// Interleaved samples of this width and height, with rows and columns exchanged.
fn transposed<T: Copy>(samples: &[T], (width, height): (usize, usize)) -> Result<Vec<T>> {
    let (channels, mut turned) = (
        samples.len() / (width * height),
        memory::filled(samples[0], samples.len())?,
    );
    for (x, column) in turned.chunks_exact_mut(height * channels).enumerate() {
        for channel in 0..channels {
            let from = samples[x * channels + channel..]
                .iter()
                .step_by(width * channels);
            column[channel..]
                .iter_mut()
                .step_by(channels)
                .zip(from)
                .for_each(|(to, from)| *to = *from);
        }
    }
    Ok(turned)
}

/// The samples of a tile in the order in which they are coded.
fn in_coded_order<T: Copy>(samples: &[T], size: (usize, usize)) -> Result<Cow<'_, [T]>> {
    Ok(if is_transposed(size) {
        transposed(samples, size)?.into()
    } else {
        samples.into()
    })
}

/// Codes an 8-bit tile of one or three channels and of this width and height, in
/// [`Settings::syntax`], unless it is found to need more than `budget` bytes.
pub fn encode(
    runner: &Runner,
    pixels: &[u8],
    size: (usize, usize),
    settings: &Settings,
    budget: usize,
) -> Result<Option<Vec<u8>>> {
    encode::encode(
        runner,
        &in_coded_order(pixels, size)?,
        coded_size(size),
        settings,
        budget,
    )
}

/// Decodes an 8-bit tile of one or three channels into the start of `rows`, at its `size` halved up
/// to three times. Rows of exactly four bytes a pixel get three channels and then 255.
pub fn decode(
    simd: Level,
    syntax: Syntax,
    bytes: &[u8],
    channels: usize,
    size: (usize, usize),
    halvings: usize,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let decoding = Decoding {
        simd,
        syntax,
        size: coded_size(size),
        halvings,
    };
    if !is_transposed(size) {
        return decoding.pixels(bytes, channels, rows);
    }
    let (width, height) = level_size(size, halvings);
    let pixel_bytes = decode::pixel_bytes(channels, width, rows[0]);
    let mut turned = memory::filled(0, width * height * pixel_bytes)?;
    let mut columns: Vec<_> = turned.chunks_mut(height * pixel_bytes).collect();
    decoding.pixels(bytes, channels, &mut columns)?;
    let upright = transposed(&turned, (height, width))?;
    for (row, pixels) in rows.iter_mut().zip(upright.chunks(width * pixel_bytes)) {
        row[..pixels.len()].copy_from_slice(pixels);
    }
    Ok(())
}
