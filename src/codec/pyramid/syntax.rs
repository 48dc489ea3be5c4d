//! The stream of one plane, and the choice of a table for each symbol.
//!
//! ```text
//! 2 bits    base level − 2
//! 16 bits   scale of the gains, in 1/64 of a gray level
//! 12 bits   step of the base image, in 1/16 of a gray level
//! 4 bits    growth of that step where the base image is busy    (perceptual)
//! 5 bits    for each level below the base, its share of the scale    (perceptual)
//! ...       the slopes    (perceptual chroma)
//! ...       the base image
//! then for each level, from base level − 1 down to 0:
//! 5 bits    n
//! n bits    the number of winners
//! winners   run symbol, gain symbol, class symbol, unit within the class, sign, run bits
//! ```
//!
//! Cells are visited in stripes four cells high: down the even columns and up the odd ones. A run
//! counts the cells from the last winner's, so 0 means the same cell. The first run starts one
//! position before the first cell. Within a cell, gains never rise.

use std::hint::select_unpredictable;

use super::units::{BOOKS, CLASSES, MEMBER_BITS, UNITS, book};
use crate::codec::entropy::ans::{DecodeTable, Reader, SYMBOLS, Writer};
use crate::codec::entropy::ranks;

/// The most winners of a level, for each cell of its stripes.
pub const MOST_WINNERS: usize = 15;
pub const GAINS: usize = 14;
/// 12.8 times the length of a winner's block at scale 1.
const GAIN_SIZES: [u32; GAINS] = [
    54, 82, 118, 166, 233, 326, 457, 640, 900, 1300, 1950, 3000, 4800, 8000,
];

const RUNS: usize = 12;
const RUN_STARTS: [u32; SYMBOLS] = [0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 320, 0, 0, 0, 0];
const RUN_BITS: [u8; SYMBOLS] = [0, 0, 0, 0, 1, 1, 2, 2, 4, 5, 8, 19, 0, 0, 0, 0];

/// Where each kind of table starts among those of a level. There are few, so that they stay in
/// the first-level cache.
const SAME_CELL_GAINS: usize = 6 * 2 * 4;
const NEW_CELL_GAINS: usize = SAME_CELL_GAINS + 2 * GAINS;
const CLASS_TABLES: usize = NEW_CELL_GAINS + 2 * 8;
pub const LEVEL_TABLES: usize = CLASS_TABLES + 2 * CLASSES + 1;
pub const BASE_TABLES: usize = 16;
pub const FIRST_BASE_TABLE: usize = BOOKS * LEVEL_TABLES;
pub const FIRST_SLOPE_TABLE: usize = FIRST_BASE_TABLE + 2 * 3 * BASE_TABLES;

/// The two dialects of a plane's stream. Each has built-in tables of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// That of version 1: one scale for all levels, and planes that are independent.
    Plain,
    /// A scale for each level, a base step that varies, and chroma that is predicted from luma.
    Perceptual,
}

impl Syntax {
    pub(super) fn table_count(self) -> usize {
        match self {
            Self::Plain => FIRST_SLOPE_TABLE,
            Self::Perceptual => FIRST_SLOPE_TABLE + BASE_TABLES,
        }
    }
}

/// How many symbols a table can code.
pub fn alphabet(table: usize) -> usize {
    match table % LEVEL_TABLES {
        _ if table >= FIRST_BASE_TABLE => SYMBOLS,
        ..SAME_CELL_GAINS => RUNS,
        table @ SAME_CELL_GAINS..NEW_CELL_GAINS => (table - SAME_CELL_GAINS) / 2 + 1,
        NEW_CELL_GAINS..CLASS_TABLES => GAINS,
        _ => CLASSES,
    }
}

/// The first table of a level.
pub fn first_table(level: usize) -> usize {
    book(level) * LEVEL_TABLES
}

/// The fields that open a plane's stream.
#[derive(Clone, Copy)]
pub struct PlaneHeader {
    pub base_level: usize,
    pub scale: u32,
    pub base_step: i32,
    pub step_growth: i32,
    /// Each level's share of the scale, from 1 to `WHOLE_SHARE`.
    pub shares: [u32; COARSEST_BASE],
}

pub const FINEST_BASE: usize = 2;
pub const COARSEST_BASE: usize = 5;
pub const WHOLE_SHARE: u32 = 32;

impl PlaneHeader {
    pub fn write(&self, syntax: Syntax, writer: &mut Writer) {
        writer.bits((self.base_level - FINEST_BASE) as u32, 2);
        writer.bits(self.scale, 16);
        writer.bits(self.base_step as u32, 12);
        if syntax == Syntax::Perceptual {
            writer.bits(self.step_growth as u32, 4);
            for share in &self.shares[..self.base_level] {
                writer.bits(share - 1, 5);
            }
        }
    }

    pub fn read(syntax: Syntax, reader: &mut Reader) -> Self {
        reader.refill();
        let mut header = Self {
            base_level: reader.bits(2) as usize + FINEST_BASE,
            scale: reader.bits(16),
            base_step: reader.bits(12) as i32,
            step_growth: 0,
            shares: [WHOLE_SHARE; _],
        };
        if syntax == Syntax::Perceptual {
            reader.refill();
            header.step_growth = reader.bits(4) as i32;
            header.shares[..header.base_level].fill_with(|| reader.bits(5) + 1);
        }
        header
    }

    /// The scale of a level's gains, in 1/64 of a gray level at level 0.
    pub fn scale_of(&self, level: usize) -> u32 {
        self.scale * self.shares[level] / WHOLE_SHARE
    }

    /// For each gain, the m with which a weight w adds w·m/128 sixteenths of a gray level.
    pub fn multipliers(&self, level: usize) -> [i16; GAINS] {
        let scale = self.scale_of(level);
        GAIN_SIZES.map(|size| ((size * scale + (32 << level)) >> (6 + level)).min(32767) as i16)
    }
}

pub fn write_count(writer: &mut Writer, count: usize) {
    let bits = usize::BITS - count.leading_zeros();
    writer.bits(bits, 5);
    writer.bits(count as u32, bits);
}

pub fn read_count(reader: &mut Reader) -> usize {
    reader.refill();
    let bits = reader.bits(5);
    reader.bits(bits) as usize
}

/// The column and row of the cell that is visited at `position` of a stripe.
#[inline(always)]
pub fn cell_in_stripe(position: usize) -> (usize, usize) {
    (position / 4, (position ^ ((position / 4 % 2) * 3)) % 4)
}

/// A unit, with the gain and the sign of its block: unit + 512 sign + 1024 gain.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Winner(u16);

impl Winner {
    #[inline(always)]
    pub fn new(unit: usize, gain: usize, negative: bool) -> Self {
        Self((unit + UNITS * (2 * gain + usize::from(negative))) as u16)
    }

    #[inline(always)]
    pub fn unit(self) -> usize {
        usize::from(self.0) % UNITS
    }

    #[inline(always)]
    pub fn class(self) -> usize {
        self.unit() % CLASSES
    }

    #[inline(always)]
    pub fn gain(self) -> usize {
        self.signed_gain() / 2
    }

    /// Twice the gain, plus one if the block is subtracted.
    #[inline(always)]
    pub fn signed_gain(self) -> usize {
        usize::from(self.0) / UNITS % 32
    }
}

const SPARSITY_RANKS: [u8; 256] = ranks(&[7, 12, 20, 32, 52]);
const RUN_SYMBOLS: [u8; 321] = ranks(&[1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 320]);

/// What the winners so far say about the next one.
#[derive(Clone, Copy)]
pub struct Context {
    /// Running means of the run symbols and of the gains before the last, times 16.
    sparsity: u8,
    strength: u8,
    /// The last winner, and the first of its cell.
    gain: usize,
    class: usize,
    lead_gain: usize,
    lead_class: usize,
}

impl Context {
    pub const START: Self = Self {
        sparsity: 64,
        strength: 16,
        gain: 0,
        class: 0,
        lead_gain: 0,
        lead_class: 0,
    };

    /// The table of the run, and those of the gain in the same cell and in a new one. None waits
    /// for the run, so a decoder can fetch all three at once.
    #[inline(always)]
    fn tables(&self) -> [usize; 3] {
        let sparsity = usize::from(SPARSITY_RANKS[usize::from(self.sparsity)]);
        let strong = usize::from(self.strength >= 18);
        [
            8 * sparsity + 4 * strong + self.gain.min(3),
            SAME_CELL_GAINS + 2 * self.gain + strong,
            NEW_CELL_GAINS + 2 * self.lead_gain.min(7) + strong,
        ]
    }

    #[inline(always)]
    pub fn class_table(&self, run: usize) -> usize {
        let near = select_unpredictable(run == 0, self.class, CLASSES + self.lead_class);
        CLASS_TABLES + select_unpredictable(run > 7, 2 * CLASSES, near)
    }

    #[inline(always)]
    fn advance(&mut self, run: usize, gain: usize, class: usize) {
        self.sparsity = self.sparsity - self.sparsity / 4 + 4 * run as u8;
        self.strength = self.strength - self.strength / 4 + 4 * self.gain as u8;
        (self.gain, self.class) = (gain, class);
        self.lead_gain = select_unpredictable(run == 0, self.lead_gain, gain);
        self.lead_class = select_unpredictable(run == 0, self.lead_class, class);
    }

    /// The context after a winner in the same cell.
    #[inline(always)]
    pub fn after(mut self, winner: Winner) -> Self {
        self.advance(0, winner.gain(), winner.class());
        self
    }

    /// The (table, symbol) of the run, the gain and the class of the next winner.
    #[inline(always)]
    pub fn symbols(&mut self, run: usize, winner: Winner) -> [(usize, usize); 3] {
        let (run, gain, class) = (run_symbol(run), winner.gain(), winner.class());
        let [run_table, same_cell, new_cell] = self.tables();
        let gain_table = select_unpredictable(run == 0, same_cell, new_cell);
        let symbols = [
            (run_table, run),
            (gain_table, gain),
            (self.class_table(run), class),
        ];
        self.advance(run, gain, class);
        symbols
    }

    /// The length in bits of the next winner, given the length of each symbol.
    #[inline(always)]
    pub fn cost(&mut self, lengths: &[[f32; SYMBOLS]], run: usize, winner: Winner) -> f32 {
        let [run, gain, class] = self.symbols(run, winner);
        let length = |(table, symbol): (usize, usize)| lengths[table][symbol % SYMBOLS];
        let raw = u32::from(RUN_BITS[run.1 % SYMBOLS]) + MEMBER_BITS + 1;
        length(run) + length(gain) + length(class) + raw as f32
    }

    pub fn write(&mut self, writer: &mut Writer, level: usize, run: usize, winner: Winner) {
        for (lane, (table, symbol)) in self.symbols(run, winner).into_iter().enumerate() {
            writer.symbol(lane, first_table(level) + table, symbol);
        }
        let symbol = run_symbol(run);
        writer.bits((winner.0 / 16 % (2 << MEMBER_BITS)).into(), MEMBER_BITS + 1);
        writer.bits(run as u32 - RUN_STARTS[symbol], RUN_BITS[symbol].into());
    }

    /// The next run and winner. `tables` start with the level's.
    #[inline(always)]
    pub fn read(&mut self, reader: &mut Reader, tables: &[DecodeTable; 128]) -> (usize, Winner) {
        reader.refill();
        let [run_table, same_cell, new_cell] = self.tables();
        let same_cell = reader.entry(1, &tables[same_cell]);
        let new_cell = reader.entry(1, &tables[new_cell]);
        let run = reader.symbol(0, &tables[run_table]);
        // This picks `same_cell` if the run is 0. Written with `if`, the compiler would fetch only
        // the entry that is needed, after waiting for the run.
        let gain = reader.follow(
            1,
            new_cell ^ ((same_cell ^ new_cell) & u32::from(run > 0).wrapping_sub(1)),
        );
        let class = reader.symbol(2, &tables[self.class_table(run) % 128]);
        self.advance(run, gain, class);
        let member = reader.bits(MEMBER_BITS + 1) as usize;
        let cells = RUN_STARTS[run] + reader.bits(RUN_BITS[run].into());
        (
            cells as usize,
            Winner((gain << 10 | member << 4 | class) as u16),
        )
    }
}

#[inline(always)]
pub fn run_symbol(run: usize) -> usize {
    RUN_SYMBOLS[run.min(320)].into()
}
