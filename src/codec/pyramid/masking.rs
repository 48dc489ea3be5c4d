//! How much an error counts in each cell, given that detail hides it.
//!
//! Where the picture has variance σ², an error e lowers SSIM by about e² / (2σ² + C). A cell's
//! importance follows the mean of a power of C / (2σ² + C) over the 8×8 windows on its four corners.
//! The power is below 1, since otherwise strong edges blur and SSIM itself falls.

use super::plane::{FloatPlane, level_size};

/// How a cell's importance falls with the variance around it.
#[derive(Clone, Copy)]
pub struct Masking {
    /// C, in squared gray levels.
    pub knee: f32,
    /// The importance of a plain cell. It brings a typical one near 1, which the gains are made for.
    pub plain: f32,
    pub least: f32,
    pub power: f32,
    pub erosion: f32,
    pub dark: f32,
}

impl Masking {
    /// With the C of SSIM itself, (0.03 · 255)².
    pub const SSIM: Self = Self {
        knee: 58.5,
        plain: 1.7,
        least: 0.12,
        power: 0.5,
        erosion: 0.0,
        dark: 0.0,
    };

    /// The importance of each cell of a level.
    #[inline(always)]
    pub fn importances(&self, luma: &FloatPlane) -> FloatPlane {
        let size = level_size(luma.size(), 2);
        let means = cell_means(luma, |value| value);
        let squares = cell_means(luma, |value| value * value);
        let mut corners = FloatPlane::zeros((size.0 + 1, size.1 + 1));
        for y in 0..=size.1 {
            let rows = [y.saturating_sub(1), y.min(size.1 - 1)];
            for (x, corner) in corners.row_mut(y).iter_mut().enumerate() {
                let columns = [x.saturating_sub(1), x.min(size.0 - 1)];
                let mean = mean_of_four(&means, columns, rows);
                let variance = (mean_of_four(&squares, columns, rows) - mean * mean).max(0.0);
                let ratio = self.knee / (2.0 * variance + self.knee);
                *corner = self.plain
                    * if self.power == 0.5 {
                        ratio.sqrt()
                    } else {
                        ratio.powf(self.power)
                    };
                if self.dark != 0.0 {
                    *corner *= 1.0 - self.dark * (1.0 - (mean + 128.0) / 90.0).clamp(0.0, 1.0);
                }
            }
        }
        let mut importances = FloatPlane::zeros(size);
        for y in 0..size.1 {
            for (x, importance) in importances.row_mut(y).iter_mut().enumerate() {
                let mean = mean_of_four(&corners, [x, x + 1], [y, y + 1]);
                let most = corners.row(y)[x]
                    .max(corners.row(y)[x + 1])
                    .max(corners.row(y + 1)[x].max(corners.row(y + 1)[x + 1]));
                *importance = (mean + self.erosion * (most - mean)).max(self.least);
            }
        }
        importances
    }
}

/// The importances of the next coarser level.
pub fn coarser(importances: &FloatPlane) -> FloatPlane {
    let mut means = FloatPlane::zeros(level_size(importances.size(), 1));
    let pair = |i: usize, len: usize| [2 * i, (2 * i + 1).min(len - 1)];
    for y in 0..means.height {
        for (x, mean) in means.row_mut(y).iter_mut().enumerate() {
            *mean = mean_of_four(
                importances,
                pair(x, importances.width),
                pair(y, importances.height),
            );
        }
    }
    means
}

#[inline(always)]
fn mean_of_four(plane: &FloatPlane, [left, right]: [usize; 2], [top, bottom]: [usize; 2]) -> f32 {
    let (top, bottom) = (plane.row(top), plane.row(bottom));
    (top[left] + top[right] + bottom[left] + bottom[right]) / 4.0
}

#[inline(always)]
fn cell_means(plane: &FloatPlane, measure: impl Fn(f32) -> f32) -> FloatPlane {
    let mut means = FloatPlane::zeros(level_size(plane.size(), 2));
    let mut columns = vec![0.0; 4 * means.width];
    for row in 0..means.height {
        columns.fill(0.0);
        for y in 4 * row..4 * row + 4 {
            for (sum, &value) in columns.iter_mut().zip(plane.row(y.min(plane.height - 1))) {
                *sum += measure(value);
            }
        }
        let last = columns[plane.width - 1];
        columns[plane.width..].fill(last);
        for (mean, [a, b, c, d]) in means.row_mut(row).iter_mut().zip(columns.as_chunks().0) {
            *mean = (a + b + c + d) / 16.0;
        }
    }
    means
}
