//! The method for 8-bit photos: a counter-propagation network at every scale.
//!
//! A tile is one plane (gray) or three (R = Y + U − V, G = Y + 2V, B = Y − U − V). A plane starts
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

mod kernels;
mod plane;
mod units;

mod masking;
mod matching;
mod syntax;

mod base;
mod tables;

mod decode;
mod pursuit;

mod settings;

mod fit;

mod encode;

mod train;

pub use settings::{Settings, Tune};
pub use train::{Photo, train_tables};

use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;
use crate::simd::Level;

/// The kernels need long rows, so a narrow upright tile is coded with rows and columns exchanged.
fn is_transposed((width, height): (usize, usize)) -> bool {
    width < 32 && height > width
}

/// Copies pixels of `channels` bytes from the rows of `from` to the columns of `to`.
fn transpose(from: &[&[u8]], to: &mut [&mut [u8]], channels: usize) {
    fn copy<const N: usize>(from: &[&[u8]], to: &mut [&mut [u8]]) {
        for (x, to) in to.iter_mut().enumerate() {
            for (pixel, from) in to.as_chunks_mut::<N>().0.iter_mut().zip(from) {
                *pixel = from.as_chunks().0[x];
            }
        }
    }
    match channels {
        1 => copy::<1>(from, to),
        _ => copy::<3>(from, to),
    }
}

/// Codes a tile of one or three channels, and of this width and height, unless it is found to need
/// more than `budget` bytes.
pub fn encode(
    runner: &Runner,
    pixels: &[u8],
    (width, height): (usize, usize),
    settings: &Settings,
    budget: usize,
) -> Result<Option<Vec<u8>>> {
    if !is_transposed((width, height)) {
        return encode::encode(runner, pixels, (width, height), settings, budget);
    }
    let channels = pixels.len() / (width * height);
    let mut turned = memory::filled(0, pixels.len())?;
    let rows: Vec<_> = pixels.chunks(width * channels).collect();
    let mut columns: Vec<_> = turned.chunks_mut(height * channels).collect();
    transpose(&rows, &mut columns, channels);
    encode::encode(runner, &turned, (height, width), settings, budget)
}

/// Decodes a tile of one or three channels into the start of its rows.
pub fn decode(
    level: Level,
    bytes: &[u8],
    channels: usize,
    width: usize,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let height = rows.len();
    if !is_transposed((width, height)) {
        return decode::decode(level, bytes, channels, width, rows);
    }
    let mut turned = memory::filled(0, width * height * channels)?;
    let mut columns: Vec<_> = turned.chunks_mut(height * channels).collect();
    decode::decode(level, bytes, channels, height, &mut columns)?;
    let columns: Vec<_> = turned.chunks(height * channels).collect();
    transpose(&columns, rows, channels);
    Ok(())
}
