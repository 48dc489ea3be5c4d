//! Borrowed tables of `f32` or `f64`. NaN marks a missing value.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use crate::error::{Error, Result};
use crate::memory::{resize, zeros};
use crate::parallel::{JOB_VALUES, Runner};
use crate::simd::{active_level, prefetch};

/// A slice at either precision. Kernels branch on it instead of being compiled twice.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values)
    }
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values)
    }
}

/// A table in row-major or column-major order, as the user gave it.
#[derive(Debug, Clone, Copy)]
pub struct Matrix<'a> {
    values: Values<'a>,
    rows: usize,
    cols: usize,
    column_major: bool,
}

/// A row-major part of a [`Matrix`], as kernels read it.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a>(Matrix<'a>);

/// Space for rows that cannot be borrowed where they lie.
#[derive(Debug, Default)]
pub struct RowBuffer {
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl<'a> Matrix<'a> {
    /// A row-major table with `cols` values a row. Panics if `cols` is 0.
    pub fn new(values: impl Into<Values<'a>>, cols: usize) -> Self {
        let values = values.into();
        let len = match values {
            Values::F32(values) => values.len(),
            Values::F64(values) => values.len(),
        };
        Self {
            values,
            rows: len / cols,
            cols,
            column_major: false,
        }
    }

    /// A column-major table, as data frames hold theirs.
    pub fn column_major(values: impl Into<Values<'a>>, cols: usize) -> Self {
        Self {
            column_major: true,
            ..Self::new(values, cols)
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Fails unless the table has this many columns.
    pub fn expect_cols(&self, cols: usize) -> Result<()> {
        expect_features(self.cols, cols)
    }

    /// The table where it lies. Fails if it is column-major.
    pub fn row_major(self, name: &str) -> Result<Rows<'a>> {
        let rows = self.is_row_major().then_some(Rows(self));
        rows.ok_or_else(|| Error::invalid(format!("{name} must be C-contiguous")))
    }

    /// Whether the values are `f32`.
    pub fn is_single(&self) -> bool {
        matches!(self.values, Values::F32(_))
    }

    /// Consecutive ranges of at most `size` rows that cover the table.
    pub fn blocks(&self, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let rows = self.rows;
        (0..rows)
            .step_by(size)
            .map(move |start| start..rows.min(start + size))
    }

    /// The rows in `range`, copied only if the table is column-major.
    pub fn slice<'b>(&self, range: Range<usize>, buffer: &'b mut RowBuffer) -> Result<Rows<'b>>
    where
        'a: 'b,
    {
        Ok(match self.values {
            Values::F32(all) => Rows::new(self.part(all, range, &mut buffer.singles)?, self.cols),
            Values::F64(all) => Rows::new(self.part(all, range, &mut buffer.doubles)?, self.cols),
        })
    }

    /// Whether each row's values lie together.
    pub fn is_row_major(&self) -> bool {
        !self.column_major
    }

    /// A copy of the `chosen` rows.
    pub fn select<'b>(&self, chosen: &[u32], buffer: &'b mut RowBuffer) -> Result<Rows<'b>> {
        Ok(match self.values {
            Values::F32(all) => {
                Rows::new(self.copies(all, chosen, &mut buffer.singles)?, self.cols)
            }
            Values::F64(all) => {
                Rows::new(self.copies(all, chosen, &mut buffer.doubles)?, self.cols)
            }
        })
    }

    fn copies<'b, T: Copy + Default>(
        &self,
        values: &[T],
        chosen: &[u32],
        out: &'b mut Vec<T>,
    ) -> Result<&'b [T]> {
        resize(out, chosen.len() * self.cols, T::default())?;
        let rows = chosen.iter().map(|&row| row as usize);
        copy_rows(values, self.cols, self.column_major, rows, out);
        Ok(out)
    }

    fn part<'b, T: Copy + Default>(
        &self,
        values: &'b [T],
        range: Range<usize>,
        out: &'b mut Vec<T>,
    ) -> Result<&'b [T]> {
        /// Rows transposed at a time, so that the output stays in the first cache.
        const BAND: usize = 64;
        let cols = self.cols;
        if !self.column_major {
            return Ok(&values[range.start * cols..range.end * cols]);
        }
        resize(out, range.len() * cols, T::default())?;
        for (band, first) in out.chunks_mut(BAND * cols).zip(range.step_by(BAND)) {
            for (col, column) in values.chunks_exact(self.rows).enumerate() {
                for (row, &value) in band.chunks_exact_mut(cols).zip(&column[first..]) {
                    row[col] = value;
                }
            }
        }
        Ok(out)
    }

    /// A row-major copy in double precision.
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        self.copied(&Runner::new(1))
    }

    /// [`Self::to_f64`] on several threads.
    pub fn copied(&self, runner: &Runner) -> Result<Vec<f64>> {
        let (mut copy, job_rows) = (
            zeros(self.rows * self.cols)?,
            JOB_VALUES.div_ceil(self.cols),
        );
        let jobs = self
            .blocks(job_rows)
            .zip(copy.chunks_mut(job_rows * self.cols));
        runner.for_each_with(
            jobs,
            || Ok(RowBuffer::default()),
            |buffer, (range, out)| {
                let rows = self.slice(range, buffer)?;
                dispatch!(runner.level(), _ => rows.copy_from(0, out));
                Ok(())
            },
        )?;
        Ok(copy)
    }
}

impl<'a> Rows<'a> {
    /// Rows of `cols` values each.
    pub fn new(values: impl Into<Values<'a>>, cols: usize) -> Self {
        Self(Matrix::new(values, cols))
    }

    /// The number of rows.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.rows
    }

    /// The number of values in a row.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.0.cols
    }

    /// One value.
    #[inline(always)]
    pub fn get(&self, row: usize, col: usize) -> f64 {
        match self.0.values {
            Values::F32(values) => values[row * self.cols() + col].into(),
            Values::F64(values) => values[row * self.cols() + col],
        }
    }

    /// Fills `out` with the values from the start of `row` on.
    #[inline(always)]
    pub fn copy_from(&self, row: usize, out: &mut [f64]) {
        self.copy_flat(row * self.cols(), out);
    }

    #[inline(always)]
    fn copy_flat(&self, start: usize, out: &mut [f64]) {
        match self.0.values {
            Values::F32(values) => {
                for (out, &value) in out.iter_mut().zip(&values[start..]) {
                    *out = value.into();
                }
            }
            Values::F64(values) => {
                let len = out.len().min(values.len() - start);
                out[..len].copy_from_slice(&values[start..][..len]);
            }
        }
    }

    /// One vector of values from `[row][col]` on. Lanes past the end of the row hold anything.
    #[inline(always)]
    pub fn load_f64<S: Simd>(&self, simd: S, row: usize, col: usize) -> S::f64s {
        let (start, lanes) = (row * self.cols() + col, S::f64s::LEN);
        match self.0.values {
            Values::F32(values) => {
                if let Some(values) = values.get(start..start + 2 * lanes) {
                    return S::f32s::from_slice(simd, values).widen().0;
                }
            }
            Values::F64(values) => {
                if let Some(values) = values.get(start..start + lanes) {
                    return S::f64s::from_slice(simd, values);
                }
            }
        }
        S::f64s::from_slice(simd, &self.last_values(start)[..lanes])
    }

    /// Two vectors, like [`Self::load_f64`]: as many lanes as one vector of `f32`.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, row: usize, col: usize) -> [S::f64s; 2] {
        let start = row * self.cols() + col;
        let span = start..start + S::f32s::LEN;
        match self.0.values {
            Values::F32(values) => {
                if let Some(values) = values.get(span) {
                    return S::f32s::from_slice(simd, values).widen().into();
                }
            }
            Values::F64(values) => {
                if let Some(values) = values.get(span) {
                    return load_pair(simd, values);
                }
            }
        }
        load_pair(simd, &self.last_values(start))
    }

    /// Asks the cache for what [`Self::load`] would read.
    #[inline(always)]
    pub fn prefetch<S: Simd>(&self, simd: S, row: usize, col: usize) {
        let start = row * self.cols() + col;
        match self.0.values {
            Values::F32(values) => prefetch(simd, values.as_ptr().wrapping_add(start)),
            Values::F64(values) => {
                prefetch(simd, values.as_ptr().wrapping_add(start));
                prefetch(simd, values.as_ptr().wrapping_add(start + S::f64s::LEN));
            }
        }
    }

    #[cold]
    fn last_values(self, start: usize) -> [f64; crate::simd::MAX_LANES] {
        let mut padded = [0.0; _];
        if start < self.count() * self.cols() {
            self.copy_flat(start, &mut padded);
        }
        padded
    }
}

impl<'a> From<Rows<'a>> for Matrix<'a> {
    fn from(rows: Rows<'a>) -> Self {
        rows.0
    }
}

/// Fails unless rows have as many features as the codebook.
pub fn expect_features(found: usize, wanted: usize) -> Result<()> {
    if found == wanted {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "X has {found} features, but the codebook has {wanted}"
    )))
}

/// Copies the rows at `indices` of a table with `cols` columns to the row-major `out`.
pub fn gather<T: Copy + Send + Sync>(
    values: &[T],
    cols: usize,
    column_major: bool,
    indices: &[isize],
    out: &mut [T],
    runner: &Runner,
) -> Result<()> {
    let (rows, job_rows) = (values.len() / cols, JOB_VALUES.div_ceil(cols));
    if indices.iter().any(|&index| index as usize >= rows) {
        return Err(Error::invalid("a row index is out of range"));
    }
    runner.for_each(
        out.chunks_mut(job_rows * cols)
            .zip(indices.chunks(job_rows)),
        |(out, indices)| {
            let rows = indices.iter().map(|&index| index as usize);
            copy_rows(values, cols, column_major, rows, out);
            Ok(())
        },
    )
}

fn copy_rows<T: Copy>(
    values: &[T],
    cols: usize,
    column_major: bool,
    chosen: impl Iterator<Item = usize> + Clone,
    out: &mut [T],
) {
    // Short loops without a call keep many cache misses in flight.
    if column_major || cols < 8 {
        let (row_step, col_step) = if column_major {
            (1, values.len() / cols)
        } else {
            (cols, 1)
        };
        for col in 0..cols {
            for (row, index) in out.chunks_exact_mut(cols).zip(chosen.clone()) {
                row[col] = values[index * row_step + col * col_step];
            }
        }
    } else {
        for (row, index) in out.chunks_exact_mut(cols).zip(chosen) {
            row.copy_from_slice(&values[index * cols..][..cols]);
        }
    }
}

/// The first two vectors of `values`.
#[inline(always)]
pub fn load_pair<S: Simd>(simd: S, values: &[f64]) -> [S::f64s; 2] {
    let (low, high) = values[..S::f32s::LEN].split_at(S::f64s::LEN);
    [
        S::f64s::from_slice(simd, low),
        S::f64s::from_slice(simd, high),
    ]
}

/// Whether no value is NaN or infinite.
pub fn all_finite(values: &[f64]) -> bool {
    // Without a branch, and on whole numbers, the loop vectorizes.
    dispatch!(active_level().1, _simd => {
        let greatest = values.iter().fold(0, |greatest, value| value.abs().to_bits().max(greatest));
        f64::from_bits(greatest).is_finite()
    })
}

/// Fails if the row holds an infinity.
#[inline(always)]
pub fn refuse_infinity(row: &[f64]) -> Result<()> {
    if row
        .iter()
        .fold(false, |found, value| found | value.is_infinite())
    {
        Err(Error::invalid(
            "X contains infinity; use NaN for a missing value",
        ))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_orders_give_the_same_rows() {
        let by_rows: Vec<f32> = (0..900).map(|i| i as f32).collect();
        let by_cols: Vec<f32> = (0..900).map(|i| by_rows[i % 300 * 3 + i / 300]).collect();
        let expected = Matrix::new(&by_rows[..], 3).to_f64().unwrap();
        assert_eq!(expected[899], 899.0);
        assert_eq!(
            Matrix::column_major(&by_cols[..], 3).to_f64().unwrap(),
            expected
        );
    }
}
