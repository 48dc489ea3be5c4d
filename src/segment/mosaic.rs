//! A labelling kept as a short list of pieces per 8×8 tile, each a connected set of pixels.
//!
//! Most tiles hold one piece. So relabelling, connected components and the graph of which units
//! touch cost a few bit operations per tile, where a label image would cost some per pixel.
//!
//! Each district joins its own pieces into *parts*, in parallel. What is left for one thread is to
//! join the few parts across the districts' borders into units.

use std::ops::Range;

use fearless_simd::dispatch;

use super::bits::{self, Piece, Side, TILE};
use super::fuse::{Link, merge_parallel};
use super::graph::{Evidence, Graph, NO_UNIT};
use super::grid::{DISTRICT_TILES, Grid, Place};
use super::plane::Moments;
use super::sets::Sets;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::memory::{collected, push, reserved};
use crate::parallel::Runner;

/// The pieces of one district as they are found, in the order of their tiles.
pub struct Draft {
    pieces: Vec<Piece>,
    evidence: Vec<Evidence>,
}

impl Draft {
    /// Adds a piece, unless it is all holes. Those of one `unit` that touch will stay together.
    #[inline(always)]
    pub fn push(&mut self, tile: usize, mask: u64, unit: u32, moments: Moments, gain: f32) {
        if moments.count > 0.0 {
            let (tile, gain) = (tile as u32, gain.into());
            self.pieces.push(Piece { mask, tile, unit });
            self.evidence.push(Evidence { moments, gain });
        }
    }
}

/// Two pieces that touch.
pub struct Adjacent {
    /// With the units that they belong to.
    pub pieces: [Piece; 2],
    /// Their places in [`Mosaic::pieces`].
    pub indices: [u32; 2],
    /// Where the second lies from the first.
    pub side: Side,
    /// In pixel sides.
    pub length: u32,
}

struct District {
    /// Their `unit` is the number of their part within the district.
    pieces: Vec<Piece>,
    /// Where each slot's pieces start, and then their number.
    starts: [u16; DISTRICT_TILES + 1],
    /// The number of parts and of pieces in the districts before it.
    first_part: u32,
    first_piece: u32,
}

impl District {
    #[inline(always)]
    fn range(&self, slot: usize) -> Range<usize> {
        self.starts[slot].into()..self.starts[slot + 1].into()
    }

    /// Calls `visit` with the indices of each two pieces that touch, of which the second lies in
    /// this district's `slot` and the first in `other`'s.
    #[inline(always)]
    fn contacts(
        &self,
        slot: usize,
        (other, other_slot): (&Self, usize),
        side: Side,
        mut visit: impl FnMut(usize, usize, u32) -> Result<()>,
    ) -> Result<()> {
        for b in self.range(slot) {
            let mut candidates = other.range(other_slot);
            if let Side::Within = side {
                candidates.end = b;
            }
            for a in candidates {
                let length = bits::contact(other.pieces[a].mask, self.pieces[b].mask, side);
                if length > 0 {
                    visit(a, b, length)?;
                }
            }
        }
        Ok(())
    }

    /// Joins the pieces of a draft into parts.
    #[inline(always)]
    fn new(grid: &Grid, number: usize, draft: &mut Draft) -> Result<(Self, Graph)> {
        let mut district = Self {
            pieces: collected(draft.pieces.drain(..))?,
            starts: [0; DISTRICT_TILES + 1],
            first_part: 0,
            first_piece: 0,
        };
        let mut end = 0;
        for place in grid.places(number) {
            let tile = grid.tile(place) as u32;
            while district
                .pieces
                .get(end)
                .is_some_and(|piece| piece.tile == tile)
            {
                end += 1;
            }
            district.starts[grid.locate(place).1 + 1] = end as u16;
        }
        for slot in 0..DISTRICT_TILES {
            district.starts[slot + 1] = district.starts[slot + 1].max(district.starts[slot]);
        }

        let pieces = &district.pieces;
        let (mut sets, mut links) = (Sets::new(pieces.len())?, reserved(2 * pieces.len())?);
        for place in grid.places(number) {
            let slot = grid.locate(place).1;
            for (other, side) in grid.before(place).into_iter().flatten() {
                let (other, other_slot) = grid.locate(other);
                if other != number {
                    continue;
                }
                district.contacts(
                    slot,
                    (&district, other_slot),
                    side,
                    #[inline(always)]
                    |a, b, length| {
                        if pieces[a].unit != pieces[b].unit || pieces[a].unit == NO_UNIT {
                            return push(&mut links, Link::new(a as u32, b as u32, length));
                        }
                        sets.join(a as u32, b as u32);
                        Ok(())
                    },
                )?;
            }
        }
        let mut parts = Graph {
            units: std::mem::take(&mut draft.evidence),
            links,
            origins: collected(pieces.iter().map(|piece| piece.unit))?,
        };
        let numbers;
        (numbers, draft.evidence) = parts.contract(sets)?;
        draft.evidence.clear();
        district.relabel(&numbers);
        merge_parallel(&mut parts.links);
        Ok((district, parts))
    }

    fn relabel(&mut self, parts: &[u32]) {
        for (piece, &part) in self.pieces.iter_mut().zip(parts) {
            piece.unit = part;
        }
    }
}

/// The pieces of all tiles.
#[derive(Default)]
pub struct Mosaic {
    grid: Grid,
    districts: Vec<District>,
    /// Each part's unit.
    unit_of: Vec<u32>,
}

impl Mosaic {
    /// Runs `find` on each district's tiles, and gives each connected set of pieces that were drafted
    /// with one unit its own number, and each piece without a unit too.
    ///
    /// `simplify` may first fuse some parts of a district, and then returns each one's new number.
    pub fn new(
        frame: &Whitened,
        runner: &Runner,
        find: impl Fn(&[usize], &mut Draft) + Sync,
        simplify: impl Fn(&mut Graph) -> Result<Option<Vec<u32>>> + Sync,
    ) -> Result<(Self, Graph)> {
        let grid = frame.grid;
        let (mut districts, mut found) = (reserved(grid.districts())?, reserved(grid.districts())?);
        // Each thread has room for the most pieces that a district can have, so `push` never allocates.
        let room = || {
            Ok(Draft {
                pieces: reserved(DISTRICT_TILES * TILE * TILE)?,
                evidence: reserved(DISTRICT_TILES * TILE * TILE)?,
            })
        };
        let job = |draft: &mut Draft, number: usize| {
            let (mut tiles, mut count) = ([0; DISTRICT_TILES], 0);
            for place in grid.places(number) {
                (tiles[count], count) = (grid.tile(place), count + 1);
            }
            find(&tiles[..count], draft);
            let (mut district, mut parts) =
                dispatch!(runner.level(), _simd => District::new(&grid, number, draft))?;
            if let Some(numbers) = simplify(&mut parts)? {
                for piece in &mut district.pieces {
                    piece.unit = numbers[piece.unit as usize];
                }
            }
            Ok((district, parts))
        };
        let (mut part_count, mut piece_count) = (0, 0);
        runner.reduce(
            0..grid.districts(),
            room,
            job,
            |(mut district, parts): (District, Graph)| {
                (district.first_part, district.first_piece) = (part_count, piece_count);
                part_count += parts.units.len() as u32;
                piece_count += district.pieces.len() as u32;
                push(&mut districts, district)?;
                push(&mut found, parts)
            },
        )?;
        let mut mosaic = Self {
            grid,
            districts,
            unit_of: collected(0..part_count)?,
        };
        let graph = mosaic.connect(&found, runner)?;
        Ok((mosaic, graph))
    }

    /// Joins the districts' parts, which so far are each a unit.
    fn connect(&mut self, found: &[Graph], runner: &Runner) -> Result<Graph> {
        let count = self.unit_of.len();
        let mut graph = Graph {
            units: reserved(count)?,
            links: reserved(2 * count)?,
            origins: reserved(count)?,
        };
        for parts in found {
            graph.origins.extend_from_slice(&parts.origins);
        }
        let mut sets = Sets::new(count)?;
        let job = |(): &mut (), number: usize| {
            let mut links = reserved(DISTRICT_TILES)?;
            dispatch!(runner.level(), _simd => self.contacts::<false>(number, #[inline(always)] |contact| {
                let [a, b] = contact.pieces;
                push(&mut links, Link::new(a.unit, b.unit, contact.length))
            }))?;
            merge_parallel(&mut links);
            Ok((number, links))
        };
        runner.reduce(
            0..found.len(),
            || Ok(()),
            job,
            |(number, outer): (usize, Vec<Link>)| {
                graph.units.extend_from_slice(&found[number].units);
                for mut link in found[number].links.iter().copied() {
                    link.ends = link
                        .ends
                        .map(|part| part + self.districts[number].first_part);
                    push(&mut graph.links, link)?;
                }
                for link in outer {
                    let [a, b] = link.ends.map(|part| graph.origins[part as usize]);
                    if a == b && a != NO_UNIT {
                        sets.join(link.ends[0], link.ends[1]);
                    } else {
                        push(&mut graph.links, link)?;
                    }
                }
                Ok(())
            },
        )?;
        (self.unit_of, _) = graph.contract(sets)?;
        Ok(graph)
    }

    /// The connected parts of a label image, without the label 0. Their origins count from 0.
    pub fn of_labels(frame: &Whitened, labels: &[i32], runner: &Runner) -> Result<(Self, Graph)> {
        if labels.len() != frame.pixels() {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        let find = |tiles: &[usize], draft: &mut Draft| {
            dispatch!(runner.level(), simd => for &tile in tiles {
                let ((top, left), mut rest) = (frame.corner(tile), frame.measured(tile));
                let mut local = [0; TILE * TILE];
                for (j, i) in bits::pixels(rest) {
                    local[j * TILE + i] = labels[(top + j) * frame.width + left + i];
                }
                let mut holes = frame.present(tile) & !rest;
                while rest != 0 {
                    let label = local[rest.trailing_zeros() as usize];
                    let mut same = 0;
                    for (bit, &other) in local.iter().enumerate() {
                        same |= u64::from(other == label) << bit;
                    }
                    rest &= !same;
                    same |= bits::around(same) & holes;
                    holes &= !same;
                    while label > 0 && same != 0 {
                        let mask = bits::take_component(&mut same);
                        let moments = frame.moments(simd, tile, mask);
                        draft.push(tile, mask, label as u32 - 1, moments, f32::INFINITY);
                    }
                }
            })
        };
        Self::new(frame, runner, find, |_| Ok(None))
    }

    /// A piece of a district, with the unit that it belongs to.
    #[inline(always)]
    fn resolved(&self, district: &District, piece: &Piece) -> Piece {
        let unit = self.unit_of[(district.first_part + piece.unit) as usize];
        Piece { unit, ..*piece }
    }

    /// The pieces of one tile.
    #[inline(always)]
    pub fn pieces_at(&self, place: Place) -> impl Iterator<Item = Piece> {
        let (number, slot) = self.grid.locate(place);
        let district = &self.districts[number];
        let pieces = district.pieces[district.range(slot)].iter();
        pieces.map(
            #[inline(always)]
            move |piece| self.resolved(district, piece),
        )
    }

    /// All pieces, district by district.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        let mut pieces = reserved(self.districts.iter().map(|d| d.pieces.len()).sum())?;
        for district in &self.districts {
            pieces.extend(
                district
                    .pieces
                    .iter()
                    .map(|piece| self.resolved(district, piece)),
            );
        }
        Ok(pieces)
    }

    /// Visits each two pieces that touch, of which the second lies in a district. Without `INNER`,
    /// the first must lie outside it.
    #[inline(always)]
    pub fn contacts<const INNER: bool>(
        &self,
        number: usize,
        mut visit: impl FnMut(Adjacent) -> Result<()>,
    ) -> Result<()> {
        let district = &self.districts[number];
        for place in self.grid.places(number) {
            let slot = self.grid.locate(place).1;
            for (other, side) in self.grid.before(place).into_iter().flatten() {
                let (other_number, other_slot) = self.grid.locate(other);
                if !INNER && other_number == number {
                    continue;
                }
                let other = &self.districts[other_number];
                district.contacts(
                    slot,
                    (other, other_slot),
                    side,
                    #[inline(always)]
                    |a, b, length| {
                        visit(Adjacent {
                            pieces: [
                                self.resolved(other, &other.pieces[a]),
                                self.resolved(district, &district.pieces[b]),
                            ],
                            indices: [
                                other.first_piece + a as u32,
                                district.first_piece + b as u32,
                            ],
                            side,
                            length,
                        })
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Renumbers the units. Those that become [`NO_UNIT`] must be removed next.
    pub fn renumber(&mut self, numbers: &[u32]) {
        for unit in self.unit_of.iter_mut().filter(|unit| **unit != NO_UNIT) {
            *unit = numbers[*unit as usize];
        }
    }

    /// Removes the pieces of [`NO_UNIT`].
    pub fn remove_unowned(&mut self) {
        let mut piece_count = 0;
        for district in &mut self.districts {
            let units = &self.unit_of[district.first_part as usize..];
            let owned = |piece: &Piece| units[piece.unit as usize] != NO_UNIT;
            if !district.pieces.iter().all(owned) {
                let mut starts = [0; DISTRICT_TILES + 1];
                for slot in 0..DISTRICT_TILES {
                    let kept = district.pieces[district.range(slot)]
                        .iter()
                        .filter(|p| owned(p));
                    starts[slot + 1] = starts[slot] + kept.count() as u16;
                }
                district.starts = starts;
                district.pieces.retain(owned);
            }
            district.first_piece = piece_count;
            piece_count += district.pieces.len() as u32;
        }
    }

    /// Writes a label to each piece's pixels, and 0 elsewhere. `label` is given the piece's place in
    /// [`Self::pieces`] and its unit.
    pub fn paint(
        &self,
        frame: &Whitened,
        label: impl Fn(usize, u32) -> i32 + Sync,
        labels: &mut [i32],
        runner: &Runner,
    ) -> Result<()> {
        if labels.len() != frame.pixels() {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        let width = frame.width;
        runner.for_each(labels.chunks_mut(TILE * width).enumerate(), |(band, rows)| {
            dispatch!(runner.level(), _simd => for (col, left) in (0..width).step_by(TILE).enumerate() {
                let (number, slot) = self.grid.locate([band, col]);
                let (district, mut local) = (&self.districts[number], [0; TILE * TILE]);
                for index in district.range(slot) {
                    let piece = self.resolved(district, &district.pieces[index]);
                    let mask = piece.mask & frame.measured(piece.tile as usize);
                    let label = label(district.first_piece as usize + index, piece.unit);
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
            });
            Ok(())
        })
    }
}
