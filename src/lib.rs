//! Self-organising maps and competitive learning: the core of the `kohonen_rs` Python package.
//!
//! Everything that runs per sample, per pixel or per graph edge lives here. A module may use only
//! those declared above it.

pub mod error;

pub mod memory;
pub mod rng;
pub mod simd;

pub mod parallel;

pub mod matrix;

pub mod search;

pub mod learn;
pub mod surface;

pub mod cluster;
pub mod codec;
pub mod segment;

#[cfg(feature = "python")]
mod bindings;
