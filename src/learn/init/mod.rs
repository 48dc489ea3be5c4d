//! Starting points for training, from a sample small enough to copy.

mod axes;
mod seeds;

use fearless_simd::{dispatch, prelude::*};

pub use self::axes::{PrincipalAxes, principal_axes};
pub use self::seeds::kmeans_plus_plus;
use super::moments::Moments;
use crate::error::Result;
use crate::matrix::{Matrix, RowBuffer, Rows};
use crate::memory::filled;
use crate::parallel::Runner;
use crate::search::{Bulk, SearchFrame, Space};

/// The rows that are measured to find where the bulk of a sample lies.
const ROW_PROBES: usize = 256;

/// A row of next to no weight can lie any number of deviations out. Held to this many, its
/// squares stay finite in `f32`.
const FARTHEST_ROW: f32 = 1e12;

/// What becomes of rows that are [wild](Bulk::fence).
#[derive(Clone, Copy, PartialEq)]
enum WildRows {
    /// They get no weight.
    Ignored,
    /// They keep their weight and stay the farthest rows, but not by so much.
    DrawnIn,
}

/// An embedded sample, and the frame around its mean.
struct Sample<'a> {
    rows: Rows<'a>,
    /// Each row's share of the weight.
    shares: Vec<f32>,
    mean: Vec<f64>,
    frame: SearchFrame,
}

impl Sample<'_> {
    fn with<T>(
        sample: &Matrix,
        weights: Option<&[f64]>,
        space: &Space,
        wild_rows: WildRows,
        runner: &Runner,
        work: impl FnOnce(&Sample) -> Result<T>,
    ) -> Result<T> {
        sample.expect_cols(space.features())?;
        let (mut copy, mut embedded) = (RowBuffer::default(), Vec::new());
        let rows = space.embed(sample.slice(0..sample.rows(), &mut copy)?, &mut embedded)?;
        let (tamed, wild) = dispatch!(runner.level(), _ => draw_in(&rows, space))?;
        let rows = if wild.is_empty() {
            rows
        } else {
            Rows::new(&tamed[..], rows.cols())
        };
        let mut weights = weights.map(<[f64]>::to_vec);
        if wild_rows == WildRows::Ignored && !wild.is_empty() {
            let mut rest = weights.clone().unwrap_or_else(|| vec![1.0; rows.count()]);
            wild.iter().for_each(|&row| rest[row] = 0.0);
            // Rows that hold most of the weight are the bulk, however few they are.
            let total = weights
                .as_ref()
                .map_or(rows.count() as f64, |all| all.iter().sum());
            if 2.0 * rest.iter().sum::<f64>() > total {
                weights = Some(rest);
            }
        }
        let moments = Moments::of(&rows.into(), weights.as_deref(), runner)?;
        let mean: Vec<f64> = moments.iter().map(|column| column.mean).collect();
        let extents: Vec<f64> = moments.iter().map(|column| column.deviation).collect();
        let weights = weights.unwrap_or_else(|| vec![1.0; rows.count()]);
        let total: f64 = weights.iter().sum();
        let shares = weights
            .iter()
            .map(|weight| (weight / total) as f32)
            .collect();
        work(&Sample {
            rows,
            shares,
            frame: SearchFrame::new(&mean, &extents, space),
            mean,
        })
    }

    /// Writes a row in the frame, with the mean for its missing values.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, row: usize, out: &mut [f32]) {
        self.frame.place_row(simd, &self.rows, row, out);
        out.iter_mut().for_each(|value| {
            *value = if value.is_nan() {
                0.0
            } else {
                value.clamp(-FARTHEST_ROW, FARTHEST_ROW)
            }
        });
    }
}

/// A copy of the rows in which distances beyond the fence grow only by their logarithm, and the
/// rows that this moved. Both are empty if no row is wild.
#[inline(always)]
fn draw_in(rows: &Rows, space: &Space) -> Result<(Vec<f64>, Vec<usize>)> {
    let bulk = Bulk::of(rows, space.factors(), ROW_PROBES);
    let (mut tamed, mut wild, mut point) = (Vec::new(), Vec::new(), filled(0.0, rows.cols())?);
    for row in 0..rows.count() {
        rows.copy_from(row, &mut point);
        let excess = bulk.distance(&point) / bulk.fence();
        // An infinity stays, to be refused.
        if excess > 1.0 && excess.is_finite() {
            if wild.is_empty() {
                tamed = Matrix::from(*rows).to_f64()?;
            }
            wild.push(row);
            let shrink = (1.0 + excess.ln()) / excess;
            let values = tamed[row * rows.cols()..].iter_mut().zip(&bulk.center);
            for (x, center) in values.filter(|(_, center)| !center.is_nan()) {
                *x = center + (*x - center) * shrink;
            }
        }
    }
    Ok((tamed, wild))
}
