//! From a table's columns to a model's features: a category is spread over one feature for each of
//! its values, and the long tails of a number are compressed.

use crate::error::{Error, Result};
use crate::matrix::{Matrix, RowBuffer};
use crate::parallel::Runner;

/// Output values in one job, which then stay in the second-level cache.
const JOB_VALUES: usize = 1 << 15;

/// The knees of a feature, beyond which it counts by the logarithm.
#[derive(Debug, Clone, Copy)]
pub struct Tail {
    /// The lower knee.
    pub low: f64,
    /// The upper knee.
    pub high: f64,
    /// The distance from a knee at which the slope has halved.
    pub width: f64,
}

/// What one column becomes.
#[derive(Debug, Clone, Copy)]
pub enum Coding {
    /// One feature, as it is.
    Number,
    /// One feature, with shorter tails.
    Compressed(Tail),
    /// This many features, of which the cell names the one that is 1. Any other cell is missing.
    Category(usize),
}

impl Tail {
    /// Rises with `x`, and keeps NaN and the infinities.
    #[inline(always)]
    fn compress(&self, x: f64) -> f64 {
        // A quotient inside one logarithm could overflow.
        let beyond = |distance: f64| self.width * ((distance + self.width).ln() - self.width.ln());
        if x > self.high {
            self.high + beyond(x - self.high)
        } else if x < self.low {
            self.low - beyond(self.low - x)
        } else {
            x
        }
    }
}

/// The number of features that these columns become.
pub fn features(codings: &[Coding]) -> usize {
    let count = |coding: &Coding| match coding {
        Coding::Category(values) => *values,
        _ => 1,
    };
    codings.iter().map(count).sum()
}

/// Writes the rows' features to `out`, row-major. `narrow` converts to its precision.
pub fn encode<T: Copy + Send>(
    data: &Matrix,
    codings: &[Coding],
    out: &mut [T],
    narrow: impl Fn(f64) -> T + Sync,
    runner: &Runner,
) -> Result<()> {
    data.expect_cols(codings.len())?;
    let features = features(codings);
    if features == 0 || out.len() != data.rows() * features {
        return Err(Error::invalid("the features do not fit their array"));
    }
    let job_rows = (JOB_VALUES / features).max(1);
    runner.for_each_with(
        data.blocks(job_rows)
            .zip(out.chunks_mut(job_rows * features)),
        || Ok((RowBuffer::default(), vec![0.0; codings.len()])),
        |(buffer, cells), (range, out)| {
            let rows = data.slice(range, buffer)?;
            for (row, out) in out.chunks_exact_mut(features).enumerate() {
                rows.copy_from(row, cells);
                encode_row(cells, codings, out, &narrow);
            }
            Ok(())
        },
    )
}

#[inline(always)]
fn encode_row<T: Copy>(
    cells: &[f64],
    codings: &[Coding],
    out: &mut [T],
    narrow: impl Fn(f64) -> T,
) {
    let mut at = 0;
    for (&cell, coding) in cells.iter().zip(codings) {
        match *coding {
            Coding::Number => out[at] = narrow(cell),
            Coding::Compressed(tail) => out[at] = narrow(tail.compress(cell)),
            Coding::Category(values) => {
                let own = &mut out[at..at + values];
                if (0.0..values as f64).contains(&cell) {
                    own.fill(narrow(0.0));
                    own[cell as usize] = narrow(1.0);
                } else {
                    own.fill(narrow(f64::NAN));
                }
            }
        }
        at += features(&[*coding]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_become_their_features() {
        let tail = Tail {
            low: -1.0,
            high: 1.0,
            width: 2.0,
        };
        let codings = [
            Coding::Compressed(tail),
            Coding::Category(2),
            Coding::Number,
        ];
        let cells = [0.5, 1.0, 7.0, 3.0, f64::NAN, 8.0, -7.0, 2.0, 9.0];
        let mut out = [0.0; 12];
        let data = Matrix::new(&cells[..], 3);
        encode(&data, &codings, &mut out, |x| x as f32, &Runner::new(2)).unwrap();
        let (above, below) = (1.0 + 2.0 * 2f64.ln(), -1.0 - 2.0 * 4f64.ln());
        let nan = f64::NAN;
        let wanted = [
            0.5, 0.0, 1.0, 7.0, above, nan, nan, 8.0, below, nan, nan, 9.0,
        ];
        assert_eq!(out.map(f32::to_bits), wanted.map(|x| (x as f32).to_bits()));
    }
}
