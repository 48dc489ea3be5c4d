//! Sets of pixels in an 8×8 tile, as one `u64`: pixel (row, col) is bit 8·row + col.

/// The side of a tile.
pub const TILE: usize = 8;
const FIRST_COLUMN: u64 = 0x0101_0101_0101_0101;
const LAST_COLUMN: u64 = FIRST_COLUMN << 7;
/// The four columns on the left.
pub const LEFT_HALF: u64 = 0x0f0f_0f0f_0f0f_0f0f;
/// The four rows at the top.
pub const TOP_HALF: u64 = 0xffff_ffff;

/// Connected pixels of one tile that belong to one unit.
#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub mask: u64,
    pub tile: u32,
    pub unit: u32,
}

/// The pixels that share a side with one of `mask`.
#[inline(always)]
fn around(mask: u64) -> u64 {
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

/// The number of sides that two sets in one tile share.
#[inline(always)]
pub fn contact_within(a: u64, b: u64) -> u32 {
    let across = ((a & !LAST_COLUMN) << 1 & b) | ((b & !LAST_COLUMN) << 1 & a);
    across.count_ones() + ((a << 8 & b) | (b << 8 & a)).count_ones()
}

/// The number of sides that `left` shares with `right`, in the next tile of its row.
#[inline(always)]
pub fn contact_across(left: u64, right: u64) -> u32 {
    ((left & LAST_COLUMN) >> 7 & right).count_ones()
}

/// The number of sides that `above` shares with `below`, in the next tile of its column.
#[inline(always)]
pub fn contact_down(above: u64, below: u64) -> u32 {
    (above >> 56 & below).count_ones()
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

/// One pixel of `a`, near the middle of its border with `b`, and that pixel's neighbor in `b`.
/// `offset` is the corner of `b`'s tile from that of `a`'s, and the pixels count from the latter.
pub fn border_pixels(a: u64, b: u64, offset: (usize, usize)) -> [(usize, usize); 2] {
    let sides = match offset {
        (0, 0) => [
            (a & (b & !FIRST_COLUMN) >> 1, (0, 1)),
            (a & (b & !LAST_COLUMN) << 1, (0, -1)),
            (a & b >> 8, (1, 0)),
            (a & b << 8, (-1, 0)),
        ],
        (0, _) => [(a & (b & FIRST_COLUMN) << 7, (0, 1)); 4],
        _ => [(a & b << 56, (1, 0)); 4],
    };
    let longest = sides.into_iter().max_by_key(|(side, _)| side.count_ones());
    let (side, (down, right)) = longest.unwrap_or_default();
    let (row, col) = pixels(side)
        .nth(side.count_ones() as usize / 2)
        .unwrap_or_default();
    [
        (row, col),
        (
            row.wrapping_add_signed(down),
            col.wrapping_add_signed(right),
        ),
    ]
}
