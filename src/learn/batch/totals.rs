//! Per-unit totals, and weighted sums of their rows.

use fearless_simd::{dispatch, prelude::*};

use crate::error::Result;
use crate::memory::Aligned;
use crate::parallel::Runner;

/// Rows are padded to a multiple of this many values: the widest vector.
pub const ALIGNMENT: usize = 8;
/// Output rows that are summed together, so that what they read is fetched once.
const BAND: usize = 16;
/// The multiplications in one job: some tens of microseconds.
const JOB_PRODUCTS: usize = 1 << 18;

/// A row for each unit: sums that are smoothed alike. A row whose count is 0 is all zeros.
#[derive(Debug)]
pub struct Totals {
    /// Row-major.
    pub values: Aligned<f64>,
    /// A multiple of [`ALIGNMENT`].
    pub width: usize,
    /// The column of the count.
    pub count_column: usize,
}

/// The rows that make one output row, each with its factor.
#[derive(Default)]
pub struct Sources {
    pub rows: Vec<usize>,
    pub factors: Vec<f64>,
}

impl Totals {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    /// A row's count.
    #[inline(always)]
    pub fn count(&self, row: usize) -> f64 {
        self.values[row * self.width + self.count_column]
    }

    /// A table whose every row is the sum that `list` describes, of about `terms` terms.
    /// Here a row, of the input too, is `joined` of the table's own.
    pub fn combine(
        &self,
        rows: usize,
        joined: usize,
        terms: usize,
        runner: &Runner,
        list: impl Fn(usize, &mut Sources) + Sync,
    ) -> Result<Self> {
        let width = joined * self.width;
        let mut values = Aligned::zeros(rows * width)?;
        let job_rows = JOB_PRODUCTS
            .div_ceil((terms + 1) * (width + 16))
            .max(BAND.min(rows / 4));
        let jobs = values.chunks_mut(job_rows * width).enumerate();
        runner.for_each_with(
            jobs,
            || Ok(<[Sources; BAND]>::default()),
            |sources, (job, values)| {
                for (band, out) in values.chunks_mut(BAND * width).enumerate() {
                    let sources = &mut sources[..out.len() / width];
                    for (row, sources) in (job * job_rows + band * BAND..).zip(&mut *sources) {
                        sources.rows.clear();
                        sources.factors.clear();
                        list(row, sources);
                    }
                    self.weighted_sums(sources, out, runner);
                }
                Ok(())
            },
        )?;
        Ok(Self { values, ..*self })
    }

    /// Fills one row of `out` for each list of sources, a few columns of all at a time.
    fn weighted_sums(&self, sources: &[Sources], out: &mut [f64], runner: &Runner) {
        dispatch!(runner.level(), simd => self.weighted_sums_at(simd, sources, out));
    }

    #[inline(always)]
    fn weighted_sums_at<S: Simd>(&self, simd: S, sources: &[Sources], out: &mut [f64]) {
        let (width, mut first) = (out.len() / sources.len(), 0);
        while first < width {
            let (vectors, mut done) = ((width - first) / S::f64s::LEN, 0);
            for (row, sources) in sources.iter().enumerate() {
                let out = &mut out[row * width..][..width];
                done = match vectors {
                    8.. => self.sum_columns::<S, 8>(simd, sources, first, out),
                    4.. => self.sum_columns::<S, 4>(simd, sources, first, out),
                    3 => self.sum_columns::<S, 3>(simd, sources, first, out),
                    2 => self.sum_columns::<S, 2>(simd, sources, first, out),
                    _ => self.sum_columns::<S, 1>(simd, sources, first, out),
                };
            }
            first += done;
        }
    }

    /// Sums `N` vectors of columns from `first` on, and returns how many columns that is.
    #[inline(always)]
    fn sum_columns<S: Simd, const N: usize>(
        &self,
        simd: S,
        sources: &Sources,
        first: usize,
        out: &mut [f64],
    ) -> usize {
        let lanes = S::f64s::LEN;
        let (mut sums, table) = ([S::f64s::splat(simd, 0.0); N], &*self.values);
        for (&row, &factor) in sources.rows.iter().zip(&sources.factors) {
            let values = &table[row * out.len() + first..][..N * lanes];
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum =
                    S::f64s::from_slice(simd, &values[i * lanes..][..lanes]).mul_add(factor, *sum);
            }
        }
        for (i, sum) in sums.iter().enumerate() {
            sum.store_slice(&mut out[first + i * lanes..][..lanes]);
        }
        N * lanes
    }
}
