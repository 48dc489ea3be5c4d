//! The shape of the built-in network: a few books of units, each an 8×8 block of weights.

/// Levels 0 and 1 have a book each, and the coarser levels share the third.
pub const BOOKS: usize = 3;
/// Units of one class have a like orientation and frequency. Unit u is of class u mod 16.
pub const CLASSES: usize = 16;
/// The bits that name a unit within its class.
pub const MEMBER_BITS: u32 = 5;
/// The units of one book.
pub const UNITS: usize = CLASSES << MEMBER_BITS;
/// Stored weights are those of a block of length 1, times this, so that nearly all fit a byte.
pub const WEIGHT_SCALE: f32 = 160.0;

/// The book of units that a level uses.
pub fn book(level: usize) -> usize {
    level.min(BOOKS - 1)
}

/// One unit's weights, on a cache line of their own.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct UnitWeights(pub [i8; 64]);
