//! Range images and their surface features.
//!
//! [`RangeImage`] hides the kind of sensor, [`Noise`] is measured on the frame itself and sets
//! every threshold, [`features`] gives normals and curvature, and [`Maps`] derives edges and
//! surface types from those.

mod block;
mod differences;
mod edges;
mod features;
mod image;
mod maps;
mod noise;
mod outputs;
mod reader;
mod spread;
#[cfg(test)]
mod tests;
mod tile;
pub(crate) mod vector;
mod window;

pub use edges::Edge;
pub use features::{Estimator, MAX_WINDOW, MIN_WINDOW, features};
pub use image::{NO_DATA_FROM, Projection, RangeImage, StoredValues};
pub use maps::{Maps, SurfaceType};
pub use noise::Noise;
pub use outputs::{FeatureSlices, Features};

pub(crate) use noise::{KeyNoise, quantile, ramp};
pub(crate) use reader::{Chart, Reader};
pub(crate) use tile::Tile;
pub(crate) use window::{load, store};
