//! Competitive learning: maps, vector quantizers and what they are built from.
//!
//! Weights come and go as row-major `f64` in the data's own units. Training is either
//! [`batch`] (accumulate, merge, finish) or [`online`] (one loop, many rules).

pub mod encode;
pub mod lattice;
pub mod moments;
pub mod neighborhood;
pub mod schedule;

pub mod init;
pub mod quality;

pub mod batch;
pub mod online;
