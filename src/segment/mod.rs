//! Segmentation of range images: plane units under an abstraction tree.
//!
//! The caller runs the layers. A [`Patchwork`] starts from tiles or from a map's closed nodes, takes
//! turns at [`Patchwork::fuse`] and [`Patchwork::compete`], settles into planes, and then groups them
//! into surfaces and objects. All distances are in standard deviations of the frame's own noise.

mod bits;
mod borders;
mod compete;
mod coplanar;
mod fuse;
mod grouping;
mod least_squares;
mod mosaic;
mod multilayer;
mod patchwork;
mod plane;
mod quadric;
mod regions;
mod sets;
#[cfg(test)]
mod tests;
mod tree;
mod whitened;

pub use coplanar::coplanar_groups;
pub use grouping::Contact;
pub use multilayer::{Vector, feature_vectors, spreads, train_layer};
pub use patchwork::Patchwork;
pub use regions::{Region, regions};
pub use tree::{Tree, plane_misfits};
