//! Segmentation of range images: plane units under an abstraction tree.
//!
//! The caller runs the layers over a [`Whitened`] frame.
//! A [`Patchwork`] starts from tiles or from a map's closed nodes, takes
//! turns at [`Patchwork::fuse`] and [`Patchwork::compete`], settles into planes, and then groups them
//! into surfaces and objects. All distances are in standard deviations of the frame's own noise.
//!
//! | Word | Meaning |
//! |---|---|
//! | tile, district | 8×8 pixels; 4×16 tiles, which are one thread's job |
//! | piece, part | the connected pixels of one unit within a tile; within a district |
//! | unit | connected pixels with one plane, which fuse and compete |
//! | facet | a unit after the last competition |
//! | plane | facets that only the sensor's warp had split |
//! | patch | planes that one quadric fits |
//! | group | patches on their way to a surface or an object |
//! | footprint | the distance between neighboring rays |
//! | grain | how many pixels share one error, up to a limit |
//! | blur | over how many pixels the sensor smears an edge |
//! | warp | the slow bend that a sensor gives a plane |

mod agglomerate;
mod bits;
mod borders;
mod compete;
mod coplanar;
mod fitted;
mod fuse;
mod graph;
mod grid;
mod grouping;
mod least_squares;
mod mosaic;
mod multilayer;
mod patchwork;
mod plane;
mod quadric;
mod regions;
mod sets;
mod shell;
#[cfg(test)]
mod tests;
mod touches;
mod tree;
mod unwarp;
mod whitened;

pub use coplanar::coplanar_groups;
pub use multilayer::{Vector, feature_vectors, spreads, train_layer};
pub use patchwork::Patchwork;
pub use regions::{Region, regions};
pub use shell::Contact;
pub use tree::{Tree, plane_misfits};
pub use whitened::Whitened;
