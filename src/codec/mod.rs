//! The `.koh` image codec.
//!
//! An image is cut into tiles that are coded independently and in parallel, each by one of three
//! methods: `pyramid` for photos, `blocks` and `lossless`. Decoding uses integers only, so every
//! processor gives the same pixels. A module may use only those declared above it.

mod bytes;
mod entropy;
mod rect;

mod grid;
mod image;

mod samples;

mod lossless;

mod blocks;
mod palette;
mod pyramid;

mod container;
mod options;

mod tile;

mod seams;

mod decode;

mod target;

mod encode;

#[cfg(test)]
mod tests;

pub use container::{Encoded, File, MAGIC, Metadata};
pub use decode::MAX_PIXELS;
pub use encode::encode;
pub use image::{Image, Layout, Source};
pub use options::{Goal, Options};
pub use palette::palette;
pub use pyramid::{Photo, Syntax, Tune, train_tables};
pub use rect::Rect;
