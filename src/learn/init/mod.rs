//! Starting points for training, from a sample small enough to copy.

mod axes;
mod seeds;

use fearless_simd::prelude::*;

pub use self::axes::{PrincipalAxes, principal_axes};
pub use self::seeds::kmeans_plus_plus;
use super::moments::Moments;
use crate::error::Result;
use crate::matrix::{Matrix, RowBuffer, Rows};
use crate::parallel::Runner;
use crate::search::{Frame, Space};

/// An embedded sample, and the frame around its mean.
struct Sample<'a> {
    rows: Rows<'a>,
    /// Each row's share of the weight.
    shares: Vec<f32>,
    mean: Vec<f64>,
    frame: Frame,
}

impl Sample<'_> {
    fn with<T>(
        sample: &Matrix,
        weights: Option<&[f64]>,
        space: &Space,
        runner: &Runner,
        work: impl FnOnce(&Sample) -> Result<T>,
    ) -> Result<T> {
        sample.expect_cols(space.features())?;
        let (mut copy, mut embedded) = (RowBuffer::default(), Vec::new());
        let rows = space.embed(sample.slice(0..sample.rows(), &mut copy)?, &mut embedded)?;
        let moments = Moments::of(&rows.into(), weights, runner)?;
        let mean: Vec<f64> = moments.iter().map(|column| column.mean).collect();
        let extents: Vec<f64> = moments.iter().map(|column| column.deviation).collect();
        let weights = weights.map_or_else(|| vec![1.0; rows.count()], <[f64]>::to_vec);
        let total: f64 = weights.iter().sum();
        let shares = weights
            .iter()
            .map(|weight| (weight / total) as f32)
            .collect();
        work(&Sample {
            rows,
            shares,
            frame: Frame::new(&mean, &extents, space),
            mean,
        })
    }

    /// Writes a row in the frame, with the mean for its missing values.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, row: usize, out: &mut [f32]) {
        self.frame.place_row(simd, &self.rows, row, out);
        out.iter_mut()
            .for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
    }
}
