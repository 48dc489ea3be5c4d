//! How an image is cut into tiles, and those into districts, each of which is one thread's job.

use super::bits::{Side, THIN_HOLE, TILE};
use crate::surface::vector::angle;
use crate::surface::{Projection, RangeImage, quantile};

/// A district's tiles, down and across. That gives a 500×500 image 64 jobs.
const DISTRICT: [usize; 2] = [4, 16];
/// The number of tiles in a whole district.
pub const DISTRICT_TILES: usize = DISTRICT[0] * DISTRICT[1];
/// The ends of a scan meet if their rays are at most this many of its steps apart. That allows a
/// thin hole between them.
const FULL_TURN_GAP: f64 = THIN_HOLE as f64 + 1.5;
/// The lines of a scan that are looked at to tell.
const SAMPLED_LINES: usize = 64;

/// A tile's row and column among the tiles.
pub type Place = [usize; 2];

/// The tiles and districts of one image. Both are numbered row by row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Grid {
    /// The number of tiles down and across.
    pub tiles: [usize; 2],
    districts_across: usize,
    /// Where the image is a full turn, down or across: its last row or column, within its tile.
    seams: [Option<usize>; 2],
}

impl Grid {
    pub fn new(image: RangeImage) -> Self {
        let shape = [image.height, image.width];
        let tiles = shape.map(|n| n.div_ceil(TILE));
        Self {
            tiles,
            districts_across: tiles[1].div_ceil(DISTRICT[1]),
            seams: [0, 1].map(|axis| is_full_turn(image, axis).then(|| (shape[axis] - 1) % TILE)),
        }
    }

    /// The number of districts.
    pub fn districts(&self) -> usize {
        self.tiles[0].div_ceil(DISTRICT[0]) * self.districts_across
    }

    /// The district that a tile lies in, and its slot there. Slots follow the order of the tiles.
    #[inline(always)]
    pub fn locate(&self, [row, col]: Place) -> (usize, usize) {
        (
            row / DISTRICT[0] * self.districts_across + col / DISTRICT[1],
            row % DISTRICT[0] * DISTRICT[1] + col % DISTRICT[1],
        )
    }

    /// The number of a tile.
    #[inline(always)]
    pub fn tile(&self, [row, col]: Place) -> usize {
        row * self.tiles[1] + col
    }

    /// The tiles of a district.
    #[inline(always)]
    pub fn places(&self, district: usize) -> impl Iterator<Item = Place> + use<> {
        let top = district / self.districts_across * DISTRICT[0];
        let left = district % self.districts_across * DISTRICT[1];
        let [down, across] = self.tiles;
        (0..DISTRICT_TILES)
            .map(move |slot| [top + slot / DISTRICT[1], left + slot % DISTRICT[1]])
            .filter(move |&[row, col]| row < down && col < across)
    }

    /// The tile above a tile, the one to its left and itself, and where it lies from each. In a full turn the last
    /// tile comes before the first.
    #[inline(always)]
    pub fn before(&self, [row, col]: Place) -> [Option<(Place, Side)>; 3] {
        let back = |at: usize, axis: usize| match at {
            0 => self.seams[axis].map(|last| (self.tiles[axis] - 1, last)),
            _ => Some((at - 1, TILE - 1)),
        };
        [
            back(row, 0).map(|(row, last)| ([row, col], Side::Down(last))),
            back(col, 1).map(|(col, last)| ([row, col], Side::Across(last))),
            Some(([row, col], Side::Within)),
        ]
    }
}

/// Whether a cloud's last row (axis 0) or column (axis 1) is the neighbor of its first.
fn is_full_turn(image: RangeImage, axis: usize) -> bool {
    let shape = [image.height, image.width];
    let (steps, lines) = (shape[axis], shape[1 - axis]);
    if image.projection != Projection::Cloud || steps <= 2 * TILE {
        return false;
    }
    let point = |line: usize, step: usize| match axis {
        0 => image.point(step, line),
        _ => image.point(line, step),
    };
    let gaps = (0..lines)
        .step_by(lines.div_ceil(SAMPLED_LINES))
        .filter_map(|line| {
            let first = point(line, 0)?;
            // The step is measured over several, since a real ray misses its direction.
            let step = (2..TILE)
                .rev()
                .find_map(|n| Some(angle(first, point(line, n)?) / n as f64))?;
            Some(angle(first, point(line, steps - 1)?) / step)
        });
    quantile(gaps, 0.5).is_some_and(|gap| gap <= FULL_TURN_GAP)
}
