//! What the caller may ask of the encoder.

use super::blocks::Table;
use super::pyramid::Tune;
use crate::error::{Error, Result};

/// How faithful or how small a file is to be. Alpha is always exact.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    /// From 1 to 100: about JPEG's PSNR at that quality. Black-and-white and 16-bit images stay
    /// exact, and from 75 so do icons of up to 48×48 pixels.
    Quality(f32),
    /// A quality that those images are held to as well.
    Lossy(f32),
    /// At least this PSNR over the color channels, in decibels.
    Psnr(f64),
    /// The best file of at most this many bytes.
    MaxBytes(usize),
    /// Every sample exact.
    Lossless,
    /// One winner for each square block, from a network that is trained on the image.
    Blocks {
        /// The side of a block in pixels.
        side: usize,
        /// The number of units.
        units: usize,
    },
}

/// The settings of [`encode`](super::encode).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Options {
    /// How faithful or how small.
    pub goal: Goal,
    /// What counts as error.
    pub tune: Tune,
    /// From 1, the fastest, to 9, the smallest.
    pub effort: u8,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            goal: Goal::Quality(75.0),
            tune: Tune::Ssim,
            effort: 5,
        }
    }
}

impl Options {
    pub(super) fn validate(&self) -> Result<()> {
        Err(Error::invalid(match self.goal {
            _ if !(1..=9).contains(&self.effort) => {
                format!("effort must be from 1 to 9, not {}", self.effort)
            }
            Goal::Quality(quality) | Goal::Lossy(quality) if !(1.0..=100.0).contains(&quality) => {
                format!("quality must be from 1 to 100, not {quality}")
            }
            Goal::Psnr(psnr) if psnr.is_nan() || psnr <= 0.0 => {
                format!("psnr must be above 0, not {psnr}")
            }
            Goal::Blocks { side, .. } if !(1..=Table::LONGEST_SIDE).contains(&side) => {
                format!(
                    "block must be from 1 to {}, not {side}",
                    Table::LONGEST_SIDE
                )
            }
            Goal::Blocks { units, .. } if !(1..=Table::MOST_UNITS).contains(&units) => {
                format!("units must be from 1 to {}, not {units}", Table::MOST_UNITS)
            }
            _ => return Ok(()),
        }))
    }
}
