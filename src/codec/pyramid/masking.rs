//! How much an error counts in each cell, given that detail hides it.
//!
//! Where the picture has variance σ², an error e lowers SSIM by about e² / (2σ² + C). A cell's
//! importance follows the mean of √(C / (2σ² + C)) over the 8×8 windows on its four corners. Without
//! the root, strong edges blur and SSIM itself falls.

use fearless_simd::{Level, dispatch};

use super::plane::{FloatPlane, level_size};

/// SSIM's own constant, (0.03 · 255)² squared gray levels.
const C: f32 = 58.5;
/// The importance of the busiest cells. Any less, and their edges break up.
const LEAST: f32 = 0.12;

/// The importance of each cell of this many levels. That of a cell without detail is `plain`, which
/// should bring a typical one near 1, since the gains are made for that.
pub fn importances(simd: Level, luma: &FloatPlane, plain: f32, levels: usize) -> Vec<FloatPlane> {
    let finest = dispatch!(simd, _ => of_level_0(luma, plain));
    std::iter::successors(Some(finest), |finer| Some(coarser(finer)))
        .take(levels)
        .collect()
}

#[inline(always)]
fn of_level_0(luma: &FloatPlane, plain: f32) -> FloatPlane {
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
            *corner = plain * (C / (2.0 * variance + C)).sqrt();
        }
    }
    let mut importances = FloatPlane::zeros(size);
    for y in 0..size.1 {
        for (x, importance) in importances.row_mut(y).iter_mut().enumerate() {
            *importance = mean_of_four(&corners, [x, x + 1], [y, y + 1]).max(LEAST);
        }
    }
    importances
}

/// The importances of the next coarser level.
fn coarser(importances: &FloatPlane) -> FloatPlane {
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
