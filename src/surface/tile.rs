//! The working set of one thread: a tile of the image with a margin, stored as flat planes.
//!
//! Kernels walk a plane from the tile's first pixel to its last in whole vectors, straight across
//! the ends of rows. So they have no tail loop, and a narrow image fills its vectors too.

use std::ops::Range;

use super::image::RangeImage;
use super::reader::Reader;
use crate::error::Result;
use crate::memory::filled;

/// A tile has at most this many columns and about this many pixels, so its planes stay in the cache.
const MAX_WIDTH: usize = 1024;
const PIXELS: usize = 8192;
/// With fewer rows than this, reading the margin would cost more than the tile itself.
const FEWEST_ROWS: usize = 8;
/// Threads share out bands of tiles, so a large image has this many, however few its rows.
const FEWEST_BANDS: usize = 4;
/// The last vector of a tile may reach this far beyond it.
const SLACK: usize = 16;

/// The place of one tile in the image, and of its pixels in a plane.
#[derive(Debug, Clone)]
pub struct Tile {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub margin: usize,
    /// The values between two rows in a plane. Where both margins are holes, they share them.
    gap: usize,
}

impl Tile {
    /// The largest tile that `image` is cut into.
    pub fn largest(image: &RangeImage, margin: usize) -> Self {
        let width = image.width.div_ceil(image.width.div_ceil(MAX_WIDTH));
        let gap = if width == image.width {
            margin
        } else {
            2 * margin
        };
        let bands = (image.pixels() / PIXELS).clamp(1, FEWEST_BANDS);
        let height = (PIXELS / (width + gap))
            .max(FEWEST_ROWS)
            .min(image.height.div_ceil(bands));
        Self {
            rows: 0..height,
            cols: 0..width,
            margin,
            gap,
        }
    }

    /// The tiles of this size in the `band`-th row of tiles.
    pub fn band(&self, image: &RangeImage, band: usize) -> impl Iterator<Item = Self> {
        let (height, width) = (self.rows.len(), self.cols.len());
        (0..image.width).step_by(width).map(move |left| Self {
            rows: band * height..image.height.min((band + 1) * height),
            cols: left..image.width.min(left + width),
            ..*self
        })
    }

    /// `N` planes that hold this tile.
    pub fn planes<const N: usize>(&self) -> Result<[Vec<f32>; N]> {
        let len = (self.rows.len() + 2 * self.margin) * self.stride() + self.margin + SLACK;
        let mut planes = [const { Vec::new() }; N];
        for plane in &mut planes {
            *plane = filled(f32::NAN, len)?;
        }
        Ok(planes)
    }

    /// The distance between rows in a plane.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.cols.len() + self.gap
    }

    /// Where a pixel of the tile or of its margin lies in a plane.
    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> usize {
        (row + self.margin - self.rows.start) * self.stride() + col + self.margin - self.cols.start
    }

    /// From the tile's first pixel to its last.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        self.at(self.rows.start, self.cols.start)..self.at(self.rows.end - 1, self.cols.end)
    }

    /// Each row of the tile: its place in a plane, and among the pixels of the tile's band.
    #[inline(always)]
    pub fn lines(&self, width: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.rows.clone().map(move |row| {
            let from = self.at(row, self.cols.start);
            let to = (row - self.rows.start) * width + self.cols.start;
            (from..from + self.cols.len(), to..to + self.cols.len())
        })
    }

    /// Each row of the tile and its margin that the image has: its number, its first column and its
    /// place in a plane.
    #[inline(always)]
    pub fn sources(
        &self,
        image: &RangeImage,
    ) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
        let widen = |range: &Range<usize>, end: usize| {
            range.start.saturating_sub(self.margin)..end.min(range.end + self.margin)
        };
        let cols = widen(&self.cols, image.width);
        widen(&self.rows, image.height).map(move |row| {
            let at = self.at(row, cols.start);
            (row, cols.start, at..at + cols.len())
        })
    }

    /// Reads the keys. What lies outside the image is a hole.
    #[inline(always)]
    pub fn read_keys(&self, reader: &Reader, keys: &mut [f32]) {
        keys.fill(f32::NAN);
        for (row, col, place) in self.sources(&reader.image) {
            reader.keys(row, col, &mut keys[place]);
        }
    }

    /// Reads the points that go with `keys`.
    pub fn read_points(&self, reader: &Reader, keys: &[f32], points: &mut [Vec<f32>; 3]) {
        for (row, col, place) in self.sources(&reader.image) {
            let lines = points.each_mut().map(|axis| &mut axis[place.clone()]);
            reader.points(row, col, &keys[place], lines);
        }
    }
}
