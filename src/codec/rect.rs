//! Rectangles of pixels.

use std::ops::Range;

/// A rectangle of pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rect {
    /// Its first row.
    pub top: usize,
    /// Its first column.
    pub left: usize,
    /// Its number of rows.
    pub height: usize,
    /// Its number of columns.
    pub width: usize,
}

impl Rect {
    pub(super) fn spanning(rows: Range<usize>, columns: Range<usize>) -> Self {
        Self {
            top: rows.start,
            left: columns.start,
            height: rows.len(),
            width: columns.len(),
        }
    }

    /// The rows that it covers.
    pub fn rows(&self) -> Range<usize> {
        self.top..self.top + self.height
    }

    /// The columns that it covers.
    pub fn columns(&self) -> Range<usize> {
        self.left..self.left + self.width
    }

    /// How many pixels it has.
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// The rectangle in an image whose sides are halved `halvings` times. Its corner is rounded
    /// down and its size up.
    pub fn halved(&self, halvings: u32) -> Self {
        Self {
            top: self.top >> halvings,
            left: self.left >> halvings,
            height: self.height.div_ceil(1 << halvings),
            width: self.width.div_ceil(1 << halvings),
        }
    }

    pub(super) fn overlap(&self, other: &Self) -> Self {
        let common = |a: Range<usize>, b: Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        Self::spanning(
            common(self.rows(), other.rows()),
            common(self.columns(), other.columns()),
        )
    }

    /// Cuts `pixels`, which fill this rectangle, down to the rows of `part`.
    pub(super) fn crop<'a>(
        &self,
        pixels: &'a [u8],
        part: Rect,
    ) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (pixel_bytes, left) = (pixels.len() / self.pixels(), part.left - self.left);
        let rows = pixels
            .chunks_exact(self.width * pixel_bytes)
            .skip(part.top - self.top);
        rows.take(part.height)
            .map(move |row| &row[left * pixel_bytes..][..part.width * pixel_bytes])
    }
}
