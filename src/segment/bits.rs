//! Sets of pixels in an 8×8 tile, as one `u64`: pixel (row, col) is bit 8·row + col.

/// The side of a tile.
pub const TILE: usize = 8;
const FIRST_COLUMN: u64 = 0x0101_0101_0101_0101;
const FIRST_ROW: u64 = 0xff;
const LAST_COLUMN: u64 = FIRST_COLUMN << 7;
/// The four columns on the left.
pub const LEFT_HALF: u64 = 0x0f0f_0f0f_0f0f_0f0f;
/// The four rows at the top.
pub const TOP_HALF: u64 = 0xffff_ffff;

/// The widest hole that a region spans, in pixels. That keeps a frame whole with up to about 70% of
/// its pixels missing at random, and is narrower than the shadow beside most jumps.
pub const THIN_HOLE: usize = 3;

/// Where the second of two sets lies from the first.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    /// In the same tile.
    Within,
    /// In the tile that follows this column of the first one's tile.
    Across(usize),
    /// In the tile that follows this row of the first one's tile.
    Down(usize),
}

/// Connected pixels of one tile that belong to one unit.
#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub mask: u64,
    pub tile: u32,
    pub unit: u32,
}

/// The pixels that share a side with one of `mask`.
#[inline(always)]
pub fn around(mask: u64) -> u64 {
    (mask & !LAST_COLUMN) << 1 | (mask & !FIRST_COLUMN) >> 1 | mask << 8 | mask >> 8
}

/// Removes one 4-connected component from `mask` and returns it.
#[inline(always)]
pub fn take_component(mask: &mut u64) -> u64 {
    let mut part = if *mask == u64::MAX {
        *mask
    } else {
        *mask & mask.wrapping_neg()
    };
    loop {
        let grown = (part | around(part)) & *mask;
        if grown == part {
            *mask &= !part;
            return part;
        }
        part = grown;
    }
}

/// Whether `mask` is one 4-connected component.
#[inline(always)]
pub fn is_connected(mut mask: u64) -> bool {
    take_component(&mut mask);
    mask == 0
}

/// The number of sides that two sets share.
#[inline(always)]
pub fn contact(a: u64, b: u64, side: Side) -> u32 {
    match side {
        Side::Within => {
            let across = ((a & !LAST_COLUMN) << 1 & b) | ((b & !LAST_COLUMN) << 1 & a);
            across.count_ones() + ((a << 8 & b) | (b << 8 & a)).count_ones()
        }
        Side::Across(col) => (a >> col & b & FIRST_COLUMN).count_ones(),
        Side::Down(row) => (a >> (TILE * row) & b & FIRST_ROW).count_ones(),
    }
}

/// `own` with the thin holes filled that have a pixel on both sides, in their row or their column.
/// The other sets are those of the tiles around it.
pub fn bridged(own: u64, [left, right, above, below]: [u64; 4]) -> u64 {
    let first_columns = |count: usize| FIRST_COLUMN * ((1 << count) - 1);
    let mut filled = own;
    for back in 1..=THIN_HOLE {
        let start = first_columns(back);
        let on_left = (own << back & !start) | (left >> (TILE - back) & start);
        let on_top = own << (TILE * back) | above >> (TILE * (TILE - back));
        for ahead in 1..=THIN_HOLE + 1 - back {
            let rest = first_columns(TILE - ahead);
            let on_right = (own >> ahead & rest) | (right << (TILE - ahead) & !rest);
            let underneath = own >> (TILE * ahead) | below << (TILE * (TILE - ahead));
            filled |= (on_left & on_right) | (on_top & underneath);
        }
    }
    filled
}

/// The (row, col) of each pixel.
#[inline(always)]
pub fn pixels(mut mask: u64) -> impl Iterator<Item = (usize, usize)> {
    std::iter::from_fn(move || {
        let bit = mask.trailing_zeros() as usize;
        (mask != 0).then(|| {
            mask &= mask - 1;
            (bit / TILE, bit % TILE)
        })
    })
}

/// A pixel of `a`, near the middle of its border with `b`, and that pixel's neighbor in `b`. Each is
/// given as a set within its own tile.
pub fn border_pixels(a: u64, b: u64, side: Side) -> [u64; 2] {
    // The pixels of `a` along the border, and how many bits further on their neighbors are.
    let (border, shift) = match side {
        Side::Within => [
            (a & (b & !FIRST_COLUMN) >> 1, 1),
            (a & (b & !LAST_COLUMN) << 1, -1),
            (a & b >> 8, 8),
            (a & b << 8, -8),
        ]
        .into_iter()
        .max_by_key(|(border, _)| border.count_ones())
        .unwrap_or_default(),
        Side::Across(col) => (a & (b & FIRST_COLUMN) << col, -(col as isize)),
        Side::Down(row) => (
            a & (b & FIRST_ROW) << (TILE * row),
            -((TILE * row) as isize),
        ),
    };
    let middle = pixels(border).nth(border.count_ones() as usize / 2);
    let bit = middle.map_or(0, |(row, col)| row * TILE + col);
    [1 << bit, 1 << bit.wrapping_add_signed(shift)]
}

/// The (row, col) of a pixel of `mask` that is nearest to `from`, and the steps to it. Neither set
/// may be empty.
pub fn nearest(mask: u64, mut from: u64) -> ((usize, usize), usize) {
    let mut steps = 0;
    while from & mask == 0 && steps < 2 * TILE {
        (from, steps) = (from | around(from), steps + 1);
    }
    (pixels(from & mask).next().unwrap_or_default(), steps)
}
