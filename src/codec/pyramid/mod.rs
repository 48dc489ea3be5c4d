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

mod base;
mod decode;
mod encode;
mod kernels;
mod masking;
mod plane;
mod pursuit;
mod search;
mod settings;
mod syntax;
mod tables;
mod train;

pub use settings::{Settings, Tune};
pub use train::{Photo, train_tables};

use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;

/// The kernels need long rows, so a narrow upright tile is coded with rows and columns exchanged.
fn is_transposed((width, height): (usize, usize)) -> bool {
    width < 32 && height > width
}

/// Codes a tile of one or three channels, and of this width and height.
pub fn encode(
    runner: &Runner,
    pixels: &[u8],
    size: (usize, usize),
    settings: &Settings,
) -> Result<Vec<u8>> {
    if !is_transposed(size) {
        return encode::encode(runner, pixels, size, settings);
    }
    let channels = pixels.len() / (size.0 * size.1);
    let column = |x: usize| {
        pixels
            .chunks_exact(channels)
            .skip(x)
            .step_by(size.0)
            .flatten()
    };
    let columns: Vec<u8> = (0..size.0).flat_map(column).copied().collect();
    encode::encode(runner, &columns, (size.1, size.0), settings)
}

/// Decodes a tile of one or three channels into the start of its rows.
pub fn decode(
    runner: &Runner,
    bytes: &[u8],
    channels: usize,
    width: usize,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let height = rows.len();
    if !is_transposed((width, height)) {
        return decode::decode(runner.level(), bytes, channels, width, rows);
    }
    let mut pixels = memory::filled(0, width * height * channels)?;
    let mut columns: Vec<_> = pixels.chunks_mut(height * channels).collect();
    decode::decode(runner.level(), bytes, channels, height, &mut columns)?;
    for (x, column) in columns.iter().enumerate() {
        for channel in 0..channels {
            for (row, pixel) in rows.iter_mut().zip(column.chunks_exact(channels)) {
                row[x * channels + channel] = pixel[channel];
            }
        }
    }
    Ok(())
}
