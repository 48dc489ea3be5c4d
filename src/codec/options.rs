//! What the caller may ask of the encoder.

use super::blocks::BlockBook;
use super::image::{Layout, SampleType};
use super::pyramid::Tune;
use crate::error::{Error, Result};

/// How faithful or how small a file is to be. Alpha is always exact.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    /// From 1 to 100, on the scale of JPEG. Only 8-bit gray and RGB pictures lose anything, and
    /// they too stay exact if they are labels, or drawings of which loss would save less than a
    /// quarter.
    Quality(f32),
    /// A quality that every image is held to.
    Lossy(f32),
    /// At least this PSNR over the color channels, in decibels.
    Psnr(f64),
    /// The best file of at most this many bytes.
    MaxBytes(usize),
    /// No sample further off than this, and holes exact.
    MaxError(f64),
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
    /// What counts as error in an 8-bit picture. By default squared error if the goal is a PSNR,
    /// and otherwise what the eye sees.
    pub tune: Option<Tune>,
    /// A value that stands for "no value". Samples keep it, and no others get it.
    pub hole: Option<f64>,
    /// From 1, the fastest, to 9, the smallest.
    pub effort: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            goal: Goal::Quality(75.0),
            tune: None,
            hole: None,
            effort: 5,
        }
    }
}

impl Options {
    /// Whether the caller asks for every sample as it is.
    pub(super) fn is_exact(&self) -> bool {
        matches!(self.goal, Goal::Lossless | Goal::MaxError(..1.0))
    }

    pub(super) fn tune(&self) -> Tune {
        self.tune.unwrap_or(match self.goal {
            Goal::Psnr(_) => Tune::Psnr,
            _ => Tune::Perceptual,
        })
    }

    pub(super) fn validate(&self, layout: &Layout) -> Result<()> {
        Err(Error::invalid(match self.goal {
            Goal::Lossy(_) | Goal::Psnr(_) | Goal::MaxBytes(_) | Goal::Blocks { .. }
                if layout.sample == SampleType::F32 =>
            {
                "float32 samples are kept exact or within max_error, and take no other goal".into()
            }
            Goal::Blocks { .. } if layout.channels > 4 || self.hole.is_some() => {
                "method=\"blocks\" takes at most 4 channels, and cannot keep a hole".into()
            }
            Goal::MaxError(bound) if !(0.0..f64::INFINITY).contains(&bound) => {
                format!("max_error must be finite and at least 0, not {bound}")
            }
            _ if !(1..=9).contains(&self.effort) => {
                format!("effort must be from 1 to 9, not {}", self.effort)
            }
            Goal::Quality(quality) | Goal::Lossy(quality) if !(1.0..=100.0).contains(&quality) => {
                format!("quality must be from 1 to 100, not {quality}")
            }
            Goal::Psnr(psnr) if psnr.is_nan() || psnr <= 0.0 => {
                format!("psnr must be above 0, not {psnr}")
            }
            Goal::Blocks { side, .. } if !(1..=BlockBook::LONGEST_SIDE).contains(&side) => {
                format!(
                    "block must be from 1 to {}, not {side}",
                    BlockBook::LONGEST_SIDE
                )
            }
            Goal::Blocks { units, .. } if !(1..=BlockBook::MOST_UNITS).contains(&units) => {
                format!(
                    "units must be from 1 to {}, not {units}",
                    BlockBook::MOST_UNITS
                )
            }
            _ => return Ok(()),
        }))
    }
}
