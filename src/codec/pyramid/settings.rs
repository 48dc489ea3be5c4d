//! The encoder's settings. None of this is part of the format.

use super::pursuit::Pass;
use super::syntax::Syntax;

/// The measure of error that the pyramid method minimizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tune {
    /// Squared error.
    Psnr,
    /// Squared error, counted for more where the picture is plain. It keeps faint texture.
    Ssim,
    /// Error as people see it: mostly at middle and coarse scales, and in plain areas.
    Perceptual,
}

/// How a tile is coded.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The square root of the squared error, in gray levels, that one bit is worth.
    pub scale: f32,
    pub tune: Tune,
    /// From 1 to 9. More counts as 9.
    pub effort: u8,
}

impl Settings {
    /// The useful scales. Below them lossless coding is smaller; above them nothing is left.
    pub const SCALES: [f32; 2] = [0.4, 800.0];

    /// The scale that gives photos about the PSNR that JPEG gives at this quality. Tuned for the
    /// eye, it is the scale at which neither SSIMULACRA2 nor butteraugli is worse than JPEG's.
    pub fn scale_for(quality: f32, tune: Tune, channels: usize) -> f32 {
        const QUALITIES: [f32; 10] = [1.0, 5.0, 10.0, 20.0, 50.0, 75.0, 85.0, 90.0, 95.0, 100.0];
        let scales: [f32; 10] = match (tune, channels) {
            (Tune::Psnr, 1) => [85.0, 45.0, 25.0, 15.5, 8.7, 5.6, 3.8, 2.7, 1.6, 0.44],
            (Tune::Psnr, _) => [110.0, 60.0, 30.5, 17.6, 9.7, 6.4, 4.6, 3.5, 2.25, 1.0],
            (Tune::Ssim, 1) => [66.0, 31.0, 16.5, 10.6, 6.2, 4.0, 2.8, 2.05, 1.25, 0.42],
            (Tune::Ssim, _) => [90.0, 42.0, 19.5, 11.8, 6.6, 4.4, 3.2, 2.45, 1.6, 0.7],
            (Tune::Perceptual, 1) => [124.0, 62.0, 25.0, 14.0, 7.3, 4.5, 3.1, 2.25, 1.35, 0.42],
            (Tune::Perceptual, _) => [118.0, 70.0, 29.0, 16.0, 8.4, 5.2, 3.75, 2.85, 1.9, 0.9],
        };
        let i = QUALITIES[1..9]
            .iter()
            .filter(|&&known| known < quality)
            .count();
        let share = (quality - QUALITIES[i]) / (QUALITIES[i + 1] - QUALITIES[i]);
        scales[i] * (scales[i + 1] / scales[i]).powf(share)
    }

    /// The syntax that an 8-bit tile is written in.
    pub fn syntax(&self) -> Syntax {
        match self.tune {
            Tune::Perceptual => Syntax::Perceptual,
            Tune::Psnr | Tune::Ssim => Syntax::Plain,
        }
    }

    /// The largest step between two tiles that coding is likely to have made.
    pub fn seam_limit(&self) -> u8 {
        let per_scale = match self.tune {
            Tune::Psnr => 1.3,
            Tune::Ssim => 1.7,
            Tune::Perceptual => 0.8,
        };
        (1.0 + per_scale * self.scale) as u8
    }

    /// The same settings at another effort.
    pub(super) fn with_effort(&self, effort: u8) -> Self {
        Self { effort, ..*self }
    }

    /// The passes over a plane. They are listed by threshold, which is negated for one that revisits.
    pub(super) fn passes(&self) -> Vec<Pass> {
        let thresholds: &[f32] = match self.effort {
            1 => &[8.0, 1.0],
            2 => &[12.0, 6.0, -1.0],
            3 => &[16.0, 7.0, -4.5, -1.0],
            4 => &[24.0, 12.0, 7.0, -5.0, -1.0],
            5 => &[30.0, 16.0, 10.0, -7.0, 5.0, -1.0, -1.0],
            6 => &[30.0, 16.0, -10.0, 7.0, -5.0, -4.0, -1.0, -1.0],
            7 => &[40.0, 20.0, -12.0, -8.0, -6.0, -4.8, -4.0, -1.0, -1.0, -1.0],
            8 => &[
                50.0, 30.0, -20.0, 14.0, -10.0, -7.5, -6.0, -5.0, -4.0, -1.0, -1.0, -1.0,
            ],
            _ => &[
                80.0, -50.0, -32.0, -22.0, -16.0, -12.0, -9.5, -7.5, -6.5, -5.6, -5.0, -4.5, -4.0,
                -1.0, -1.0, -1.0, -1.0, -1.0,
            ],
        };
        let pass = |&threshold: &f32| Pass {
            revisit: threshold < 0.0,
            threshold: threshold.abs(),
            patience: if self.effort < 8 { 0.9 } else { 0.7 },
        };
        thresholds.iter().map(pass).collect()
    }
}
