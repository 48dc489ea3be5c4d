//! The `.koh` image codec.
//!
//! An image is cut into tiles that are coded independently and in parallel, each by one of
//! four kinds of method: `pyramid` for photos, `blocks`, `lossless`, and `measured` for bands of
//! measurements. Every processor decodes to the same pixels.
//! A module may use only those declared above it.

mod bytes;
mod entropy;
mod rect;

mod grid;
mod image;

mod content;
mod raster;

mod lossless;

mod holes;

mod blocks;
mod measured;
mod palette;
mod pyramid;
mod shrink;

mod container;
mod options;

mod tile;

mod seams;

mod decode;

mod target;

mod encode;

#[cfg(test)]
mod tests;

pub use container::{Encoded, File, MAGIC, Metadata, PREFIX_BYTES};
pub use decode::{MAX_PIXELS, MOST_HALVINGS};
pub use encode::encode;
pub use image::{Image, Layout, SampleType, Source};
pub use options::{Goal, Options};
pub use palette::palette;
pub use pyramid::{Photo, Syntax, Tune, train_tables};
pub use rect::Rect;
