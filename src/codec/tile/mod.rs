//! One tile. It depends on the header and on no other tile.
//!
//! ```text
//! 1 byte   the method
//! sized    the alpha channel, lossless; only if the image has one, and the method is not INDEXED
//! sized    the holes; only for the methods DEEP and MEASURED
//! rest     the other channels
//! ```

mod decode;
mod encode;

pub use decode::decode;
pub use encode::{Recipe, Tile};

const LOSSLESS: u8 = 0;
const PYRAMID: u8 = 1;
const BLOCKS: u8 = 2;
const PERCEPTUAL: u8 = 3;
const DEEP: u8 = 4;
const MEASURED: u8 = 5;
const INDEXED: u8 = 6;

/// Whether a tile is coded by the pyramid for 8-bit pictures, whose seams are smoothed.
pub fn is_pyramid(tile: &[u8]) -> bool {
    matches!(tile, [PYRAMID | PERCEPTUAL, ..])
}
