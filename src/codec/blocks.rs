//! The method "blocks": a counter-propagation network that is trained on the image itself.
//!
//! Each square block is both the input and the wanted output. The file holds the Grossberg weights
//! once and the winner of each block, and decoding is a table look-up.
//!
//! ```text
//! table    numbers: side, units; then each unit's samples, row by row, packed from the lowest bit
//! tile     1 byte, then the winners: 0, packed in ⌈log₂ units⌉ bits each; 1, range-coded
//! ```

use super::bytes::{Cursor, LONGEST_NUMBER, damaged, put_number, put_packed, unpack};
use super::entropy::range::{BitModel, Coder, Decoder, Encoder};
use super::grid::Grid;
use super::image::{Layout, Source};
use super::raster::{Raster, Shape};
use crate::error::Result;
use crate::learn::init::kmeans_plus_plus;
use crate::learn::online::{Examples, Grossberg, Network, Rule};
use crate::learn::schedule::{Decay, Schedule};
use crate::matrix::Matrix;
use crate::memory;
use crate::parallel::Runner;
use crate::rng;
use crate::search::{Metric, Searcher, Space};

/// Passes over the sampled blocks.
const EPOCHS: usize = 4;
/// The learning rate at the first step and at the last.
const RATES: (f64, f64) = (0.1, 0.002);
/// The start is chosen among this many blocks, and some more for each unit.
const START_BLOCKS: usize = 4096;
/// Training takes at least this many blocks for each unit.
const FEWEST_BLOCKS_A_UNIT: usize = 4;
/// It takes at most this many blocks, and the second number more for each unit.
const MOST_BLOCKS: (usize, usize) = (16_384, 32);
/// Between those limits, it takes blocks of this many samples in all: 32 MB as floats.
const TRAINING_SAMPLES: usize = 1 << 23;
/// Winners are searched for about this many samples at a time, which stay in the cache.
const SEARCHED_SAMPLES: usize = 1 << 15;

/// The Grossberg layer: the block that each unit puts out.
pub struct BlockBook {
    side: usize,
    units: usize,
    samples: Vec<u16>,
}

impl BlockBook {
    pub const LONGEST_SIDE: usize = 32;
    pub const MOST_UNITS: usize = 4096;

    pub fn train(runner: &Runner, image: &dyn Source, side: usize, units: usize) -> Result<Self> {
        let layout = image.layout();
        let features = side * side * layout.colors();
        let blocks = sample_blocks(runner, image, side, units)?;
        let space = Space::new(Metric::Euclidean, features);
        let data = Matrix::new(&blocks[..], features);
        let few = Matrix::new(
            &blocks[..data.rows().min(START_BLOCKS + FEWEST_BLOCKS_A_UNIT * units) * features],
            features,
        );
        let starts = kmeans_plus_plus(&few, None, &space, units.min(few.rows()), 0, runner)?;
        let start = |row: usize| {
            blocks[row * features..][..features]
                .iter()
                .map(|&sample| f64::from(sample))
        };
        let weights: Vec<_> = starts.into_iter().flat_map(start).collect();

        let rate = Schedule::new("the learning rate", RATES, Decay::Exponential)?;
        let mut network = Network::new(
            weights.clone(),
            space,
            Rule::Ucl,
            rate,
            (EPOCHS * data.rows()) as u64,
        );
        network.grossberg = Some(Grossberg { weights, rate });
        for _ in 0..EPOCHS {
            network.train(
                &Examples {
                    outputs: Some(data),
                    ..Examples::new(data)
                },
                runner,
            )?;
        }
        let outputs = network.grossberg.map_or(Vec::new(), |layer| layer.weights);
        let rounded = |unit: &[f64]| unit.iter().map(|weight| weight.round() as u16).collect();
        let mut outputs: Vec<Vec<u16>> = outputs.chunks(features).map(rounded).collect();
        outputs.sort_by_cached_key(|unit| {
            (
                unit.iter().map(|&sample| u32::from(sample)).sum::<u32>(),
                unit.clone(),
            )
        });
        outputs.dedup();
        Ok(Self {
            side,
            units: outputs.len(),
            samples: outputs.concat(),
        })
    }

    /// The Kohonen layer, with the weights as they are stored.
    pub fn searcher(&self) -> Result<Searcher> {
        let weights = memory::collected(self.samples.iter().map(|&sample| sample.into()))?;
        Searcher::new(
            weights,
            Space::new(Metric::Euclidean, self.samples.len() / self.units),
        )
    }

    fn winners(&self, runner: &Runner, searcher: &Searcher, tile: &Raster) -> Result<Vec<u16>> {
        let alone = Runner::new(1).with_level(runner.level());
        let mut winners = Vec::new();
        let mut blocks = Vec::new();
        let bands = tile.values.chunks(self.side * tile.shape.row_len());
        for (bands_left, band) in (0..bands.len()).rev().zip(bands) {
            for left in (0..tile.shape.width).step_by(self.side) {
                push_block(&mut blocks, band, &tile.shape, left, self.side);
            }
            if blocks.len() >= SEARCHED_SAMPLES || bands_left == 0 {
                runner.check()?;
                let found = searcher.winners(
                    &Matrix::new(&blocks[..], searcher.space().features()),
                    &alone,
                )?;
                winners.extend(found.into_iter().map(|unit| unit as u16));
                blocks.clear();
            }
        }
        Ok(winners)
    }

    pub fn to_bytes(&self, bits: u32) -> Result<Vec<u8>> {
        let mut bytes = memory::reserved(2 * LONGEST_NUMBER + size_of_val(&self.samples[..]))?;
        put_number(&mut bytes, self.side);
        put_number(&mut bytes, self.units);
        put_packed(&mut bytes, &self.samples, bits);
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8], layout: &Layout) -> Result<Self> {
        let mut cursor = Cursor::new(bytes);
        let (side @ 1..=Self::LONGEST_SIDE, units @ 1..=Self::MOST_UNITS) =
            (cursor.number()?, cursor.number()?)
        else {
            return Err(damaged("the size of its table is out of range"));
        };
        let samples = unpack(
            cursor.rest(),
            units * side * side * layout.colors(),
            layout.sample.bits(),
        )?;
        Ok(Self {
            side,
            units,
            samples,
        })
    }

    fn index_bits(&self) -> u32 {
        self.units.next_power_of_two().ilog2()
    }

    pub fn encode(&self, runner: &Runner, searcher: &Searcher, tile: &Raster) -> Result<Vec<u8>> {
        let mut winners = self.winners(runner, searcher, tile)?;
        let mut packed = vec![0];
        put_packed(&mut packed, &winners, self.index_bits());
        let mut encoder = Encoder::default();
        self.code(
            &mut encoder,
            &mut winners,
            tile.shape.width.div_ceil(self.side),
        );
        Ok(std::cmp::min_by_key(
            packed,
            [vec![1], encoder.finish()].concat(),
            Vec::len,
        ))
    }

    /// Hands the rows of a tile to `keep_row`, in order.
    pub fn decode(
        &self,
        bytes: &[u8],
        tile: Shape,
        keep_row: &mut dyn FnMut(&[u16]),
    ) -> Result<()> {
        let (columns, block_len) = (tile.width.div_ceil(self.side), self.side * tile.channels);
        let count = columns * tile.height.div_ceil(self.side);
        let winners = match bytes {
            [0, packed @ ..] => unpack(packed, count, self.index_bits())?,
            [1, coded @ ..] => {
                let mut winners = memory::filled(0, count)?;
                self.code(&mut Decoder::new(coded), &mut winners, columns);
                winners
            }
            _ => return Err(damaged("a tile's winners have an unknown coding")),
        };
        if winners
            .iter()
            .any(|&winner| usize::from(winner) >= self.units)
        {
            return Err(damaged("a winner is not in the table"));
        }
        let mut row = memory::filled(0, tile.row_len())?;
        for y in 0..tile.height {
            for (out, &winner) in row
                .chunks_mut(block_len)
                .zip(&winners[y / self.side * columns..])
            {
                let start = (usize::from(winner) * self.side + y % self.side) * block_len;
                out.copy_from_slice(&self.samples[start..][..out.len()]);
            }
            keep_row(&row);
        }
        Ok(())
    }

    /// Each winner is the left one, or else the upper one, or else spelled out from its highest bit.
    /// Units are in order of brightness, so the neighbors' highest bits are the context.
    fn code(&self, coder: &mut impl Coder, winners: &mut [u16], columns: usize) {
        let bits = self.index_bits();
        let known = bits.min(if bits > 6 { 2 } else { 3 });
        let mut repeats = vec![[BitModel::default(); 2]; 8 << (2 * known)];
        let mut trees = vec![BitModel::default(); 1 << (2 * known + bits)];
        for (i, x) in (0..winners.len()).zip((0..columns).cycle()) {
            let at = |back: usize| i.checked_sub(back).map_or(0, |j| usize::from(winners[j]));
            let up = at(columns);
            let (left, up_left) = if x > 0 {
                (at(1), at(columns + 1))
            } else {
                (up, up)
            };
            let up_right = if x + 1 < columns { at(columns - 1) } else { up };
            let context = (left >> (bits - known)) << known | up >> (bits - known);
            let likeness = 4 * usize::from(left == up_left)
                + 2 * usize::from(up == up_left)
                + usize::from(up == up_right);
            let ([is_left, is_up], winner) = (
                &mut repeats[8 * context + likeness],
                usize::from(winners[i]),
            );
            winners[i] = if coder.bit(is_left, winner == left) {
                left
            } else if up != left && coder.bit(is_up, winner == up) {
                up
            } else {
                let tree = &mut trees[context << bits..];
                let descend = |node: usize, bit| {
                    2 * node + usize::from(coder.bit(&mut tree[node], winner >> bit & 1 == 1))
                };
                (0..bits).rev().fold(1, descend) - (1 << bits)
            } as u16;
        }
    }
}

/// Blocks from all over the image, in a random order: enough to train `units` units.
fn sample_blocks(
    runner: &Runner,
    image: &dyn Source,
    side: usize,
    units: usize,
) -> Result<Vec<f32>> {
    let layout = image.layout();
    let squares = Grid {
        image: layout.area(),
        tile_height: side,
        tile_width: side,
    };
    let (all, features) = (squares.count(), side * side * layout.colors());
    let most = MOST_BLOCKS.0 + MOST_BLOCKS.1 * units;
    let count = all.min((TRAINING_SAMPLES / features).clamp(FEWEST_BLOCKS_A_UNIT * units, most));
    let mut blocks = memory::reserved(count * features)?;
    for position in 0..count {
        runner.check()?;
        let area = squares.tile(rng::shuffled(0, all as u64, position as u64) as usize);
        let block = Raster::new(
            &layout,
            &image.pixels(area)?,
            area.width,
            0..layout.colors(),
        );
        push_block(&mut blocks, &block.values, &block.shape, 0, side);
    }
    Ok(blocks)
}

/// Appends the block of `band` that starts at column `left`. The last row and column repeat.
fn push_block(
    blocks: &mut Vec<f32>,
    band: &[u16],
    &Shape {
        width, channels, ..
    }: &Shape,
    left: usize,
    side: usize,
) {
    let (rows, inside) = (band.chunks_exact(width * channels), side.min(width - left));
    let last = &band[band.len() - width * channels..];
    for row in rows.chain(std::iter::repeat(last)).take(side) {
        blocks.extend(
            row[left * channels..][..inside * channels]
                .iter()
                .map(|&sample| f32::from(sample)),
        );
        for _ in inside..side {
            blocks.extend_from_within(blocks.len() - channels..);
        }
    }
}
