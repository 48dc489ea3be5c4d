//! A borrowed table that stores only its non-zero values.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::matrix::Values;

/// Compressed sparse rows. No column may stand twice in one row.
#[derive(Debug, Clone, Copy)]
pub struct SparseRows<'a> {
    starts: &'a [i64],
    columns: &'a [i32],
    values: Values<'a>,
    cols: usize,
}

impl<'a> SparseRows<'a> {
    /// Row `i` has the `columns` and `values` from `starts[i]` up to `starts[i + 1]`.
    pub fn new(
        starts: &'a [i64],
        columns: &'a [i32],
        values: Values<'a>,
        cols: usize,
    ) -> Result<Self> {
        let stored = match values {
            Values::F32(values) => values.len(),
            Values::F64(values) => values.len(),
        };
        let within = |start: &i64| (0..=stored.min(columns.len()) as i64).contains(start);
        let ends_within = starts.first().is_some_and(within) && starts.last().is_some_and(within);
        if !(ends_within && starts.is_sorted()) {
            return Err(Error::invalid(
                "X is a damaged sparse matrix: its indptr is out of order or of range",
            ));
        }
        let used = &columns[starts[0] as usize..starts[starts.len() - 1] as usize];
        // A negative index becomes a huge one.
        if used
            .iter()
            .fold(0, |greatest, &col| greatest.max(col as u32)) as usize
            >= cols
        {
            return Err(Error::invalid(
                "X is a damaged sparse matrix: a column index is out of range",
            ));
        }
        Ok(Self {
            starts,
            columns,
            values,
            cols,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// The number of values that a row stores.
    #[inline(always)]
    pub fn stored(&self, row: usize) -> usize {
        self.span(row).len()
    }

    /// How many rows store about this many values, counting one more for each row.
    pub fn rows_holding(&self, values: usize) -> usize {
        let stored = (self.starts[self.rows()] - self.starts[0]) as usize;
        values.div_ceil(stored / self.rows().max(1) + 1)
    }

    /// Folds a row's columns and values.
    #[inline(always)]
    pub fn fold<T>(&self, row: usize, mut state: T, mut step: impl FnMut(T, usize, f64) -> T) -> T {
        let (span, columns) = (self.span(row), &self.columns[self.span(row)]);
        match self.values {
            Values::F32(values) => {
                for (&col, &value) in columns.iter().zip(&values[span]) {
                    state = step(state, col as usize, value.into());
                }
            }
            Values::F64(values) => {
                for (&col, &value) in columns.iter().zip(&values[span]) {
                    state = step(state, col as usize, value);
                }
            }
        }
        state
    }
}
