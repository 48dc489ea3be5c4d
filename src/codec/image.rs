//! Images as bytes: rows of pixels, whose 16-bit samples are in the processor's byte order.

use std::ops::Range;

use crate::error::{Error, Result};

/// The size and kind of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// In pixels.
    pub height: usize,
    /// In pixels.
    pub width: usize,
    /// 1: gray, 2: gray and alpha, 3: RGB, 4: RGBA.
    pub channels: usize,
    /// Bits a sample: 1, 8 or 16. A sample of 1 bit takes a byte, which is 0 or not.
    pub bits: u32,
}

impl Layout {
    /// The most pixels along a side.
    pub const LONGEST_SIDE: usize = (1 << 31) - 1;

    /// Bytes a sample.
    pub fn sample_bytes(&self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    /// Bytes a pixel.
    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample_bytes()
    }

    /// The whole image.
    pub fn area(&self) -> Rect {
        Rect {
            top: 0,
            left: 0,
            height: self.height,
            width: self.width,
        }
    }

    /// The channels that are not alpha: 1 or 3.
    pub(super) fn colors(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    pub(super) fn has_alpha(&self) -> bool {
        self.channels > self.colors()
    }

    pub(super) fn largest_sample(&self) -> u16 {
        ((1u32 << self.bits) - 1) as u16
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Self {
            height,
            width,
            channels,
            bits,
        } = *self;
        let sides = 1..=Self::LONGEST_SIDE;
        let cause = if !sides.contains(&height) || !sides.contains(&width) {
            format!(
                "is {height}×{width} pixels, but each side must be from 1 to {}",
                sides.end()
            )
        } else if !(1..=4).contains(&channels) {
            format!("has {channels} channels, but must have 1 to 4")
        } else if ![1, 8, 16].contains(&bits) {
            format!("has {bits} bits a sample, but must have 1, 8 or 16")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the image {cause}")))
    }

    /// The samples of some channels of these pixels.
    pub(super) fn samples(&self, pixels: &[u8], channels: Range<usize>) -> Vec<u16> {
        let mut samples: Vec<u16> = match self.bits {
            1 => pixels.iter().map(|&byte| u16::from(byte != 0)).collect(),
            8 => pixels.iter().map(|&byte| u16::from(byte)).collect(),
            _ => pixels
                .as_chunks()
                .0
                .iter()
                .map(|&pair| u16::from_ne_bytes(pair))
                .collect(),
        };
        if channels.len() < self.channels {
            let mut channel = (0..self.channels).cycle();
            samples.retain(|_| channel.next().is_some_and(|c| channels.contains(&c)));
        }
        samples
    }

    /// The inverse of [`Self::samples`], for one row.
    pub(super) fn set_samples(&self, row: &mut [u8], channels: Range<usize>, samples: &[u16]) {
        fn scatter<T>(
            row: &mut [T],
            all: usize,
            some: Range<usize>,
            samples: &[u16],
            convert: impl Fn(u16) -> T,
        ) {
            let copy = |to: &mut [T], from: &[u16]| {
                to.iter_mut()
                    .zip(from)
                    .for_each(|(to, &from)| *to = convert(from))
            };
            if some.len() == all {
                return copy(row, samples);
            }
            for (pixel, samples) in row
                .chunks_exact_mut(all)
                .zip(samples.chunks_exact(some.len()))
            {
                copy(&mut pixel[some.clone()], samples);
            }
        }
        match self.bits {
            16 => scatter(
                row.as_chunks_mut().0,
                self.channels,
                channels,
                samples,
                u16::to_ne_bytes,
            ),
            _ => scatter(row, self.channels, channels, samples, |sample| sample as u8),
        }
    }
}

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

/// An image that can be read a rectangle at a time, so that it need not fit in memory.
pub trait Source: Sync {
    /// Its size and kind.
    fn layout(&self) -> Layout;

    /// Fills `pixels` with those of `area`.
    fn read(&self, area: Rect, pixels: &mut [u8]);

    /// The pixels of `area`.
    fn pixels(&self, area: Rect) -> Result<Vec<u8>> {
        let mut pixels = crate::memory::filled(0, area.pixels() * self.layout().pixel_bytes())?;
        self.read(area, &mut pixels);
        Ok(pixels)
    }
}

/// An image in one slice.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    layout: Layout,
    pixels: &'a [u8],
}

impl<'a> Image<'a> {
    /// The image whose rows stand one after another in `pixels`.
    pub fn new(layout: Layout, pixels: &'a [u8]) -> Result<Self> {
        layout.validate()?;
        match layout.area().pixels().checked_mul(layout.pixel_bytes()) == Some(pixels.len()) {
            true => Ok(Self { layout, pixels }),
            false => Err(Error::invalid("the pixels do not fill the image exactly")),
        }
    }
}

impl Source for Image<'_> {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn read(&self, area: Rect, pixels: &mut [u8]) {
        let rows = pixels.chunks_exact_mut(area.width * self.layout.pixel_bytes());
        for (to, from) in rows.zip(self.layout.area().crop(self.pixels, area)) {
            to.copy_from_slice(from);
        }
    }
}

/// How an image is cut into tiles. The last in each direction may be smaller.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub image: Rect,
    pub tile_height: usize,
    pub tile_width: usize,
}

impl Grid {
    pub const LONGEST_SIDE: usize = 1 << 14;
    /// The most pixels in a tile, with its width rounded up to 64 and its height to 16.
    pub const LARGEST_TILE: usize = 1 << 22;

    /// Tiles of about equal size, of at most about `pixels` each, and at least `fewest` of them.
    /// Their sides are multiples of `multiple`.
    pub fn balanced(image: Rect, pixels: usize, fewest: usize, multiple: usize) -> Self {
        let side = |len: usize, parts: usize, multiple: usize| {
            len.div_ceil(parts).next_multiple_of(multiple).min(len)
        };
        let widest = (pixels / image.height).clamp(2 * pixels.isqrt(), Self::LONGEST_SIDE / 2);
        let columns = image.width.div_ceil(widest);
        let tile_width = side(
            image.width,
            columns,
            if multiple == 16 { 64 } else { multiple },
        );
        let tallest = (pixels / tile_width.next_multiple_of(64)).min(Self::LONGEST_SIDE / 2);
        let mut rows = image.height.div_ceil(tallest).max(fewest.div_ceil(columns));
        // An even number of tiles keeps two threads busy to the end.
        rows += usize::from(rows * columns > 1 && rows * columns % 2 == 1);
        Self {
            image,
            tile_height: side(image.height, rows, multiple),
            tile_width,
        }
    }

    pub fn is_valid(&self) -> bool {
        let fits = |side: usize, image: usize| (1..=image.min(Self::LONGEST_SIDE)).contains(&side);
        fits(self.tile_height, self.image.height)
            && fits(self.tile_width, self.image.width)
            && self.tile_width >= self.image.width.min(16)
            && self.tile_height.next_multiple_of(16) * self.tile_width.next_multiple_of(64)
                <= Self::LARGEST_TILE
    }

    pub fn columns(&self) -> usize {
        self.image.width.div_ceil(self.tile_width)
    }

    pub fn count(&self) -> usize {
        self.image.height.div_ceil(self.tile_height) * self.columns()
    }

    /// The tile with this number, counted row by row.
    pub fn tile(&self, number: usize) -> Rect {
        let (top, left) = (
            number / self.columns() * self.tile_height,
            number % self.columns() * self.tile_width,
        );
        self.image.overlap(&Rect {
            top,
            left,
            height: self.tile_height,
            width: self.tile_width,
        })
    }

    pub fn tiles(&self) -> impl ExactSizeIterator<Item = Rect> + Send + '_ {
        (0..self.count()).map(|number| self.tile(number))
    }

    /// The rows of `area` that lie in one row of tiles.
    pub fn rows_in(&self, area: Rect, row: usize) -> Range<usize> {
        area.overlap(&self.tile(row * self.columns())).rows()
    }

    /// The rows and columns of tiles that `area` touches.
    pub fn touched(&self, area: Rect) -> Rect {
        let span =
            |pixels: Range<usize>, side: usize| pixels.start / side..pixels.end.div_ceil(side);
        Rect::spanning(
            span(area.rows(), self.tile_height),
            span(area.columns(), self.tile_width),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balanced_grids_are_within_the_limits() {
        let sides = [
            1,
            2,
            15,
            17,
            63,
            65,
            255,
            1000,
            1025,
            4097,
            8193,
            70_000,
            Layout::LONGEST_SIDE,
        ];
        for (height, width) in sides
            .iter()
            .flat_map(|&height| sides.map(|width| (height, width)))
        {
            for (pixels, multiple) in [(1 << 18, 16), (1 << 21, 16), (1 << 20, 1), (1 << 20, 31)] {
                let grid = Grid::balanced(
                    Rect {
                        top: 0,
                        left: 0,
                        height,
                        width,
                    },
                    pixels,
                    2,
                    multiple,
                );
                assert!(grid.is_valid(), "{grid:?}");
            }
        }
    }
}
