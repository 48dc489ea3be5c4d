//! A labelling kept as a short list of pieces per 8×8 tile, each a connected set of pixels.
//!
//! Most tiles hold one piece. So relabelling, connected components and the graph of which units
//! touch cost a few bit operations per tile, where a label image would cost some per pixel.

use std::ops::Range;

use fearless_simd::dispatch;

use super::bits::{self, Piece, TILE};
use super::fuse::Link;
use super::plane::Moments;
use super::sets::Sets;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::memory::{collected, filled, push, reserved};
use crate::parallel::Runner;

/// The unit of a piece that belongs to none yet.
pub const NO_UNIT: u32 = u32::MAX;
/// The tiles in one job.
const JOB: usize = 128;

/// What is known about a piece's pixels, or a unit's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    pub moments: Moments,
    /// By how much χ² would rise if the pixels went to their runners-up.
    pub gain: f64,
}

/// The pieces of a run of tiles, as one job finds them.
pub struct Batch {
    pub pieces: Vec<Piece>,
    pub evidence: Vec<Evidence>,
}

impl Batch {
    /// Adds a piece.
    #[inline(always)]
    pub fn push(&mut self, tile: usize, mask: u64, unit: u32, moments: Moments, gain: f32) {
        let (tile, gain) = (tile as u32, gain.into());
        self.pieces.push(Piece { mask, tile, unit });
        self.evidence.push(Evidence { moments, gain });
    }

    /// Runs `find` on every run of tiles.
    pub fn collect(
        frame: &Whitened,
        runner: &Runner,
        find: impl Fn(Range<usize>, &mut Self) + Sync,
    ) -> Result<Vec<Self>> {
        let tiles = frame.tiles[0] * frame.tiles[1];
        let mut batches = reserved(tiles.div_ceil(JOB))?;
        // Each thread has room for the most pieces that a job can find, so `push` never allocates.
        let room = || {
            Ok(Self {
                pieces: reserved(JOB * TILE * TILE)?,
                evidence: reserved(JOB * TILE * TILE)?,
            })
        };
        let job = |found: &mut Self, first: usize| {
            find(first..tiles.min(first + JOB), found);
            Ok(Self {
                pieces: collected(found.pieces.drain(..))?,
                evidence: collected(found.evidence.drain(..))?,
            })
        };
        runner.reduce((0..tiles).step_by(JOB), room, job, |batch| {
            push(&mut batches, batch)
        })?;
        Ok(batches)
    }

    /// The pieces of all batches.
    pub fn pieces(batches: &[Self]) -> Result<Vec<Piece>> {
        let mut pieces = reserved(batches.iter().map(|batch| batch.pieces.len()).sum())?;
        batches
            .iter()
            .for_each(|batch| pieces.extend_from_slice(&batch.pieces));
        Ok(pieces)
    }

    /// The moments of the labels 1 to `count`, from the pieces of a label image.
    pub fn moments_by_label(batches: &[Self], count: usize) -> Result<Vec<Moments>> {
        let mut sums = filled(Moments::default(), count)?;
        for (piece, evidence) in batches
            .iter()
            .flat_map(|batch| batch.pieces.iter().zip(&batch.evidence))
        {
            let sum = sums.get_mut(piece.unit as usize);
            *sum.ok_or_else(|| Error::invalid("a label is above the number of regions"))? +=
                &evidence.moments;
        }
        Ok(sums)
    }

    /// The pieces of a label image. Label 0 and holes are left out.
    pub fn of_labels(frame: &Whitened, labels: &[i32], runner: &Runner) -> Result<Vec<Self>> {
        if labels.len() != frame.pixels() {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        Self::collect(frame, runner, |tiles, batch| {
            dispatch!(runner.level(), simd => for tile in tiles {
                let ((top, left), mut rest) = (frame.corner(tile), frame.present(tile));
                let mut local = [0; TILE * TILE];
                for (j, i) in bits::pixels(rest) {
                    local[j * TILE + i] = labels[(top + j) * frame.width + left + i];
                }
                while rest != 0 {
                    let label = local[rest.trailing_zeros() as usize];
                    let mut same = 0;
                    for (bit, &other) in local.iter().enumerate() {
                        same |= u64::from(other == label) << bit;
                    }
                    rest &= !same;
                    while label > 0 && same != 0 {
                        let mask = bits::take_component(&mut same);
                        let moments = frame.moments(simd, tile, mask);
                        batch.push(tile, mask, label as u32 - 1, moments, f32::INFINITY);
                    }
                }
            })
        })
    }
}

/// The pieces of all tiles.
#[derive(Default)]
pub struct Mosaic {
    pub pieces: Vec<Piece>,
    /// Where each tile's pieces start, and then their number.
    starts: Vec<u32>,
    across: usize,
}

impl Mosaic {
    /// `pieces` are in the order of their tiles.
    pub fn new(frame: &Whitened, pieces: Vec<Piece>) -> Result<Self> {
        let mut mosaic = Self {
            pieces,
            starts: filled(0, frame.tiles[0] * frame.tiles[1] + 1)?,
            across: frame.tiles[1],
        };
        mosaic.index();
        Ok(mosaic)
    }

    fn index(&mut self) {
        self.starts.fill(0);
        for piece in &self.pieces {
            self.starts[piece.tile as usize + 1] += 1;
        }
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
    }

    #[inline(always)]
    fn range(&self, tile: usize) -> Range<usize> {
        self.starts[tile] as usize..self.starts[tile + 1] as usize
    }

    /// The pieces of one tile.
    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Piece] {
        &self.pieces[self.range(tile)]
    }

    /// Calls `visit` with the indices of each two pieces that touch, and the length of their border.
    #[inline(always)]
    pub fn for_each_contact(
        &self,
        runner: &Runner,
        mut visit: impl FnMut(usize, usize, u32) -> Result<()>,
    ) -> Result<()> {
        macro_rules! touch {
            ($a:expr, $b:expr, $length:expr) => {
                if let length @ 1.. = $length {
                    visit($a, $b, length)?;
                }
            };
        }
        for first in (0..self.starts.len() - 1).step_by(self.across) {
            if first / self.across % 64 == 63 {
                runner.check()?;
            }
            for tile in first..first + self.across {
                let own = self.range(tile);
                let left = if tile > first {
                    self.range(tile - 1)
                } else {
                    0..0
                };
                let above = if first > 0 {
                    self.range(tile - self.across)
                } else {
                    0..0
                };
                for b in own.clone() {
                    let mask = self.pieces[b].mask;
                    for a in above.clone() {
                        touch!(a, b, bits::contact_down(self.pieces[a].mask, mask));
                    }
                    for a in left.clone() {
                        touch!(a, b, bits::contact_across(self.pieces[a].mask, mask));
                    }
                    for a in own.start..b {
                        touch!(a, b, bits::contact_within(self.pieces[a].mask, mask));
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives each connected part of a unit its own number, and each piece without a unit too.
    /// Returns how many there are, and their borders; two units may be listed more than once.
    pub fn connect(&mut self, runner: &Runner) -> Result<(usize, Vec<Link>)> {
        let mut sets = Sets::new(self.pieces.len())?;
        let mut links = reserved(self.pieces.len())?;
        dispatch!(runner.level(), _simd => {
            self.for_each_contact(runner, #[inline(always)] |a, b, length| {
                let unit = self.pieces[a].unit;
                if unit != self.pieces[b].unit || unit == NO_UNIT {
                    return push(&mut links, Link::new(a as u32, b as u32, length));
                }
                sets.join(a as u32, b as u32);
                Ok(())
            })
        })?;
        let (numbers, count) = sets.numbered();
        for (piece, &number) in self.pieces.iter_mut().zip(&numbers) {
            piece.unit = number;
        }
        for link in &mut links {
            link.ends = link.ends.map(|piece| numbers[piece as usize]);
        }
        Ok((count, links))
    }

    /// Renumbers the units. Those that become [`NO_UNIT`] are removed.
    pub fn renumber(&mut self, numbers: &[u32]) {
        let before = self.pieces.len();
        self.pieces.retain_mut(|piece| {
            piece.unit = numbers[piece.unit as usize];
            piece.unit != NO_UNIT
        });
        if self.pieces.len() < before {
            self.index();
        }
    }

    /// Writes `label` of each piece's index to its pixels, and 0 elsewhere.
    pub fn paint(
        &self,
        frame: &Whitened,
        label: impl Fn(usize) -> i32 + Sync,
        labels: &mut [i32],
        runner: &Runner,
    ) -> Result<()> {
        let (width, bands) = (frame.width, (4 * JOB).div_ceil(self.across));
        runner.for_each(labels.chunks_mut(bands * TILE * width).enumerate(), |(job, rows)| {
            dispatch!(runner.level(), _simd => {
                for (band, rows) in (job * bands..).zip(rows.chunks_mut(TILE * width)) {
                    for (tile, left) in (band * self.across..).zip((0..width).step_by(TILE)) {
                        let mut local = [0; TILE * TILE];
                        for index in self.range(tile) {
                            let (mask, label) = (self.pieces[index].mask, label(index));
                            for (bit, value) in local.iter_mut().enumerate() {
                                *value = if mask & (1 << bit) != 0 { label } else { *value };
                            }
                        }
                        for (row, local) in rows.chunks_mut(width).zip(local.as_chunks::<TILE>().0) {
                            match row[left..].first_chunk_mut() {
                                Some(whole) => *whole = *local,
                                None => row[left..].copy_from_slice(&local[..width - left]),
                            }
                        }
                    }
                }
            });
            Ok(())
        })
    }
}
