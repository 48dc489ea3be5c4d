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
//! That serves 8 bits. Deeper samples have a pyramid of their own, in [`deep`].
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

/// Copies pixels of 1, 3 or 4 bytes from the rows of `from` to the columns of `to`.
fn transpose(from: &[&[u8]], to: &mut [&mut [u8]], pixel_bytes: usize) {
    fn copy<const N: usize>(from: &[&[u8]], to: &mut [&mut [u8]]) {
        for (x, to) in to.iter_mut().enumerate() {
            for (pixel, from) in to.as_chunks_mut::<N>().0.iter_mut().zip(from) {
                *pixel = from.as_chunks().0[x];
            }
        }
    }
    match pixel_bytes {
        1 => copy::<1>(from, to),
        3 => copy::<3>(from, to),
        _ => copy::<4>(from, to),
    }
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
    if !is_transposed(size) {
        return encode::encode(runner, pixels, size, settings, budget);
    }
    let (width, height) = size;
    let channels = pixels.len() / (width * height);
    let mut turned = memory::filled(0, pixels.len())?;
    let rows: Vec<_> = pixels.chunks(width * channels).collect();
    let mut columns: Vec<_> = turned.chunks_mut(height * channels).collect();
    transpose(&rows, &mut columns, channels);
    encode::encode(runner, &turned, (height, width), settings, budget)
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
    let mut decoding = Decoding {
        simd,
        syntax,
        size,
        halvings,
    };
    if !is_transposed(size) {
        return decoding.pixels(bytes, channels, rows);
    }
    decoding.size = (size.1, size.0);
    let (width, height) = level_size(size, halvings);
    let pixel_bytes = decode::pixel_bytes(channels, width, rows[0]);
    let mut turned = memory::filled(0, width * height * pixel_bytes)?;
    let mut columns: Vec<_> = turned.chunks_mut(height * pixel_bytes).collect();
    decoding.pixels(bytes, channels, &mut columns)?;
    let columns: Vec<_> = turned.chunks(height * pixel_bytes).collect();
    transpose(&columns, rows, pixel_bytes);
    Ok(())
}
