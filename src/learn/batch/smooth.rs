//! Spreads per-unit totals over the lattice: out_j = Σ_c Φ(c, j) in_c.
//!
//! The Gaussian is a product over axes, so it takes one short pass along each. Other shapes sum
//! over a box around each unit, or over the units that won anything if those are fewer.

use fearless_simd::{dispatch, prelude::*};

use crate::error::Result;
use crate::learn::lattice::{Axis, Lattice, Topology};
use crate::learn::neighborhood::{Kernel, LOBE, Neighborhood};
use crate::memory::Aligned;
use crate::parallel::Runner;

/// Rows are padded to a multiple of this many values: the widest vector.
pub const ALIGNMENT: usize = 8;
/// Even a tiny Φ decides where a unit far from all winners goes, so cut it only near underflow.
const GAUSSIAN_DEPTH: f64 = 230.0;
/// The hat's tail is negative, and matters only beside a positive sum.
const HAT_DEPTH: f64 = 12.0;
/// Along a longer axis, most of a pass would be spent on units that won nothing.
const LONGEST_SEPARABLE: usize = 4096;

/// Output rows that are summed together, so that what they read is fetched once.
const BAND: usize = 16;

/// A row for each unit: sums that are smoothed alike. A row whose count is 0 is all zeros.
#[derive(Debug)]
pub struct Table {
    /// Row-major.
    pub values: Aligned<f64>,
    /// A multiple of [`ALIGNMENT`].
    pub width: usize,
    /// The column of the count.
    pub count_column: usize,
}

/// The rows that make one output row, each with its factor.
#[derive(Default)]
struct Sources {
    rows: Vec<usize>,
    factors: Vec<f64>,
}

impl Table {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    /// A row's count.
    #[inline(always)]
    pub fn count(&self, row: usize) -> f64 {
        self.values[row * self.width + self.count_column]
    }

    /// The table smoothed by Φ of width `sigma`.
    pub fn smooth(
        &self,
        lattice: &Lattice,
        neighborhood: Neighborhood,
        sigma: f64,
        runner: &Runner,
    ) -> Result<Self> {
        let gaussian = neighborhood == Neighborhood::Gaussian;
        let kernel = neighborhood.kernel(sigma, if gaussian { GAUSSIAN_DEPTH } else { HAT_DEPTH });
        if !gaussian
            || lattice
                .axes()
                .iter()
                .any(|axis| axis.len > LONGEST_SEPARABLE)
        {
            return self.smooth_directly(lattice, &kernel, runner);
        }
        if lattice.topology() == Topology::Hexagonal {
            return self.smooth_hexagons(lattice.axes(), &kernel, runner);
        }
        let (mut smoothed, mut stride) = (None::<Self>, lattice.units());
        for axis in lattice.axes() {
            stride /= axis.len;
            let profile = profile(axis, 1, &kernel, runner);
            // The units along later axes lie side by side, and are summed as one long row.
            let input = smoothed.as_ref().unwrap_or(self);
            smoothed = Some(input.combine(
                self.rows() / stride,
                stride,
                axis.len,
                runner,
                |row, sources| {
                    let index = row % axis.len;
                    for others in axis.around(index, kernel.reach_squared.sqrt() as usize) {
                        sources
                            .rows
                            .extend(others.clone().map(|other| row - index + other));
                        sources
                            .factors
                            .extend(&profile[axis.len - 1 - index..][others]);
                    }
                },
            )?);
        }
        Ok(smoothed.expect("a lattice has an axis"))
    }

    /// Hexagons are every other point of a rectangular grid with half columns.
    fn smooth_hexagons(&self, axes: &[Axis], kernel: &Kernel, runner: &Runner) -> Result<Self> {
        let (rows, cols) = (axes[0].len, axes[1].len);
        let (down, across) = (
            profile(&axes[0], 1, kernel, runner),
            profile(&axes[1], 2, kernel, runner),
        );
        let halves = self.combine(2 * rows * cols, 1, rows / 2, runner, |point, sources| {
            let (row, half) = (point / (2 * cols), point % (2 * cols));
            for other in (half % 2..rows).step_by(2) {
                sources.rows.push(other * cols + half / 2);
                sources.factors.push(down[rows - 1 - row + other]);
            }
        })?;
        halves.combine(rows * cols, 1, 2 * cols, runner, |unit, sources| {
            let (row, half) = (unit / cols, 2 * (unit % cols) + unit / cols % 2);
            sources.rows.extend(row * 2 * cols..(row + 1) * 2 * cols);
            sources
                .factors
                .extend(&across[2 * cols - 1 - half..][..2 * cols]);
        })
    }

    fn smooth_directly(&self, lattice: &Lattice, kernel: &Kernel, runner: &Runner) -> Result<Self> {
        let winners: Vec<usize> = (0..self.rows())
            .filter(|&unit| self.count(unit) > 0.0)
            .collect();
        let radius = kernel.reach_squared.sqrt();
        let box_size = lattice.box_size(radius);
        self.combine(
            self.rows(),
            1,
            8 * box_size.min(winners.len()),
            runner,
            |unit, sources| {
                let Sources { rows, factors } = sources;
                match box_size < winners.len() {
                    true => lattice.box_around(unit, radius, rows),
                    false => rows.extend(&winners),
                }
                factors.extend(
                    rows.iter()
                        .map(|&other| lattice.squared_distance(unit, other)),
                );
                dispatch!(runner.level(), simd => kernel.apply(simd, factors));
                if kernel.neighborhood == Neighborhood::MexicanHat {
                    self.limit_repulsion(sources);
                }
            },
        )
    }

    /// Weakens the negative factors until they weigh at most [`LOBE`] of the positive ones, which
    /// keeps the batch rule's denominator away from zero.
    fn limit_repulsion(&self, sources: &mut Sources) {
        let (mut positive, mut negative) = (0.0, 0.0);
        for (&row, factor) in sources.rows.iter().zip(&sources.factors) {
            positive += factor.max(0.0) * self.count(row);
            negative -= factor.min(0.0) * self.count(row);
        }
        if negative > LOBE * positive {
            let weakened = LOBE * positive / negative;
            sources
                .factors
                .iter_mut()
                .for_each(|factor| *factor = factor.max(*factor * weakened));
        }
    }

    /// A table whose every row is the sum that `list` describes, of about `terms` terms.
    /// Here a row, of the input too, is `joined` of the table's own.
    fn combine(
        &self,
        rows: usize,
        joined: usize,
        terms: usize,
        runner: &Runner,
        list: impl Fn(usize, &mut Sources) + Sync,
    ) -> Result<Self> {
        let width = joined * self.width;
        let mut values = Aligned::zeros(rows * width)?;
        let job_rows = (1usize << 18)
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

/// Φ for every difference along an axis that has `parts` points a step, from the most negative up.
fn profile(axis: &Axis, parts: usize, kernel: &Kernel, runner: &Runner) -> Vec<f64> {
    let last = (axis.len * parts - 1) as isize;
    let mut values = (-last..=last)
        .map(|points| axis.squared(points as f64 / parts as f64))
        .collect();
    dispatch!(runner.level(), simd => kernel.apply(simd, &mut values));
    values
}
