//! The tiles of an image.

use std::ops::Range;

use super::rect::Rect;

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
    /// Their height and width are multiples of `multiples`.
    pub fn balanced(image: Rect, pixels: usize, fewest: usize, multiples: (usize, usize)) -> Self {
        let side = |len: usize, parts: usize, multiple: usize| {
            len.div_ceil(parts).next_multiple_of(multiple).min(len)
        };
        let widest = (pixels / image.height).clamp(2 * pixels.isqrt(), Self::LONGEST_SIDE / 2);
        let columns = image.width.div_ceil(widest);
        let tile_width = side(image.width, columns, multiples.1);
        let tallest = (pixels / tile_width.next_multiple_of(64)).min(Self::LONGEST_SIDE / 2);
        let mut rows = image.height.div_ceil(tallest).max(fewest.div_ceil(columns));
        // An even number of tiles keeps two threads busy to the end.
        rows += usize::from(rows * columns > 1 && rows * columns % 2 == 1);
        Self {
            image,
            tile_height: side(image.height, rows, multiples.0),
            tile_width,
        }
    }

    /// Pieces of at most `pixels` each that follow each other in row order.
    pub fn bands(image: Rect, pixels: usize) -> Self {
        Self {
            image,
            tile_height: (pixels / image.width).max(1),
            tile_width: image.width.min(pixels),
        }
    }

    /// Whether a file may have these tiles.
    pub fn is_valid(&self) -> bool {
        let fits = |side: usize, image: usize| (1..=image.min(Self::LONGEST_SIDE)).contains(&side);
        fits(self.tile_height, self.image.height)
            && fits(self.tile_width, self.image.width)
            && self.tile_width >= self.image.width.min(16)
            && self.tile_height.next_multiple_of(16) * self.tile_width.next_multiple_of(64)
                <= Self::LARGEST_TILE
    }

    /// The same tiles in an image whose sides are halved `halvings` times, unless a pixel of that
    /// image would straddle two of them.
    pub fn halved(&self, halvings: u32) -> Option<Self> {
        let fits = |side: usize, image: usize| side == image || side.is_multiple_of(1 << halvings);
        let tile = self.tile(0).halved(halvings);
        (fits(self.tile_height, self.image.height) && fits(self.tile_width, self.image.width))
            .then_some(Self {
                image: self.image.halved(halvings),
                tile_height: tile.height,
                tile_width: tile.width,
            })
    }

    pub fn columns(&self) -> usize {
        self.image.width.div_ceil(self.tile_width)
    }

    pub fn count(&self) -> usize {
        self.image.height.div_ceil(self.tile_height) * self.columns()
    }

    /// The tile with this number, counted row by row.
    pub fn tile(&self, number: usize) -> Rect {
        let top = number / self.columns() * self.tile_height;
        let left = number % self.columns() * self.tile_width;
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
    use super::super::image::Layout;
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
            for (pixels, multiple) in [
                (1 << 12, (16, 64)),
                (1 << 18, (16, 64)),
                (1 << 21, (16, 64)),
                (1 << 20, (1, 1)),
                (1 << 20, (31, 31)),
            ] {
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
