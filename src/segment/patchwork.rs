//! Plane units over one frame, and the steps that improve them.

use fearless_simd::dispatch;

use super::bits::{Piece, take_component};
use super::compete::{Competition, Contender, Scores, seed};
use super::fuse::{Fusion, Link, Model};
use super::mosaic::{Batch, Evidence, Mosaic, NO_UNIT};
use super::plane::{CHANCE, POOR_FIT};
use super::whitened::{MARGIN, Whitened};
use crate::error::{Error, Result};
use crate::memory::{collected, filled, push, reserved};
use crate::parallel::Runner;
use crate::surface::{Noise, RangeImage};

/// A smaller unit's plane is too unsure to compete with.
const FEWEST_PIXELS: f64 = 12.0;
/// The smallest region, for independent noise.
const MIN_SIZE: f64 = 40.0;

/// A frame shared out among connected plane units.
pub struct Patchwork {
    pub(super) frame: Whitened,
    pub(super) mosaic: Mosaic,
    pub(super) units: Vec<Evidence>,
    pub(super) links: Vec<Link>,
    min_size: f64,
}

impl Patchwork {
    /// The first layer: a unit on each connected part of each of the `labels` above 0; or without
    /// them, on every 8×8 tile, with two across a jump.
    ///
    /// No plane will have fewer than `min_size` pixels. By default that follows from the noise.
    pub fn new(
        image: RangeImage,
        noise: &Noise,
        labels: Option<&[i32]>,
        min_size: Option<usize>,
        runner: &Runner,
    ) -> Result<Self> {
        let mut frame = Whitened::new(image, noise, runner)?;
        let usual = (MIN_SIZE * frame.grain().powf(0.45)).min(frame.pixels() as f64 / 16.0);
        let min_size = min_size.map_or(usual, |pixels| pixels as f64);
        drop_islands(&mut frame, min_size, runner)?;
        let batches = match labels {
            Some(labels) => Batch::of_labels(&frame, labels, runner)?,
            None => Batch::collect(&frame, runner, |tiles, batch| {
                dispatch!(runner.level(), simd => for tile in tiles {
                    seed(simd, &frame, tile, frame.present(tile), batch);
                })
            })?,
        };
        let mut patchwork = Self {
            frame,
            mosaic: Mosaic::default(),
            units: Vec::new(),
            links: Vec::new(),
            min_size,
        };
        patchwork.adopt(&batches, runner)?;
        Ok(patchwork)
    }

    fn adopt(&mut self, batches: &[Batch], runner: &Runner) -> Result<()> {
        let mut mosaic = Mosaic::new(&self.frame, Batch::pieces(batches)?)?;
        let (count, links) = mosaic.connect(runner)?;
        let mut units = filled(Evidence::default(), count)?;
        let evidence = batches.iter().flat_map(|batch| &batch.evidence);
        for (evidence, piece) in evidence.zip(&mosaic.pieces) {
            let unit = &mut units[piece.unit as usize];
            unit.moments += &evidence.moments;
            unit.gain += evidence.gain;
        }
        (self.mosaic, self.units, self.links) = (mosaic, units, links);
        Ok(())
    }

    /// The image's height and width.
    pub fn shape(&self) -> [usize; 2] {
        [self.frame.height, self.frame.width]
    }

    /// Each unit's number of pixels.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = i64> {
        self.units.iter().map(|unit| unit.moments.count as i64)
    }

    /// Fuses adjacent units that one plane fits, within `share` of the usual allowance.
    pub fn fuse(&mut self, share: f64, runner: &Runner) -> Result<()> {
        let allowance = self.frame.allowance();
        self.fuse_within(|smaller, border| share * allowance(smaller, border), runner)
    }

    /// Fuses for the last time. A unit that is too small joins the neighbor that fits it best, or
    /// is dropped if none comes near.
    pub fn settle(&mut self, runner: &Runner) -> Result<()> {
        let (allowance, min_size) = (self.frame.allowance(), self.min_size);
        let pardon = |size: f64| {
            if size < min_size {
                POOR_FIT * size
            } else {
                0.0
            }
        };
        self.fuse_within(
            |smaller, border| allowance(smaller, border) + pardon(smaller),
            runner,
        )?;
        let mut numbers = filled(NO_UNIT, self.units.len())?;
        let kept = (0..self.units.len()).filter(|&unit| self.units[unit].size() >= min_size);
        kept.zip(0..)
            .for_each(|(unit, number)| numbers[unit] = number);
        self.units.retain(|unit| unit.moments.count >= min_size);
        self.mosaic.renumber(&numbers);
        self.links.retain_mut(|link| {
            link.ends = link.ends.map(|unit| numbers[unit as usize]);
            !link.ends.contains(&NO_UNIT)
        });
        Ok(())
    }

    fn fuse_within(&mut self, allowance: impl Fn(f64, f64) -> f64, runner: &Runner) -> Result<()> {
        let mut fusion = Fusion::new(
            std::mem::take(&mut self.units),
            std::mem::take(&mut self.links),
        )?;
        let allowance =
            |_, [a, b]: [&Evidence; 2], border| allowance(a.size().min(b.size()), border);
        dispatch!(runner.level(), _simd => fusion.run([0.2, 1.0], allowance, |_, _| (), runner))?;
        let numbers;
        (numbers, self.units, self.links) = fusion.finish();
        self.mosaic.renumber(&numbers);
        Ok(())
    }

    /// Lets every pixel choose among the units near it. A unit stays in only if it gained `share`
    /// of what chance gives in the last round.
    pub fn compete(&mut self, share: f64, runner: &Runner) -> Result<()> {
        let noise = &self.frame.noise;
        // The window grows with the distance at which the noise hides a crease.
        let blur = (noise.sigma / noise.footprint * noise.correlation.sqrt()).sqrt();
        let competition = Competition {
            frame: &self.frame,
            mosaic: &self.mosaic,
            contenders: &self.contenders(share)?,
            radius: ((0.9 * blur).round() as usize).clamp(1, MARGIN),
        };
        let batches = Batch::collect(&self.frame, runner, |tiles, batch| {
            dispatch!(runner.level(), simd => {
                let mut scores = Scores::new(simd);
                for tile in tiles {
                    competition.decide(simd, tile, &mut scores, batch);
                }
            })
        })?;
        self.adopt(&batches, runner)
    }

    /// The units that take part in a competition: those that are large enough, fit their pixels, and
    /// gained more in the last one than chance gives. Of two idle neighbors only the weaker is left
    /// out, since each may have been the other's runner-up.
    fn contenders(&self, share: f64) -> Result<Vec<Option<Contender>>> {
        let kappa = self.frame.noise.correlation;
        let mut needed = filled(CHANCE * kappa * share, self.units.len())?;
        let per_side = 0.5 * kappa.sqrt() * share;
        for link in &self.links {
            for end in link.ends {
                needed[end as usize] += per_side * f64::from(link.length);
            }
        }
        let worth = |unit: usize| self.units[unit].gain / needed[unit];
        let mut idle = collected((0..self.units.len()).map(|unit| worth(unit) < 1.0))?;
        for link in &self.links {
            let [a, b] = link.ends.map(|unit| unit as usize);
            if worth(a).max(worth(b)) < 1.0
                && self.units[a].size().min(self.units[b].size()) >= FEWEST_PIXELS
            {
                idle[if worth(a) > worth(b) { a } else { b }] = false;
            }
        }
        collected(self.units.iter().zip(idle).map(|(unit, idle)| {
            let (size, (plane, misfit)) = (unit.moments.count, unit.moments.fit());
            (!idle && size >= FEWEST_PIXELS && misfit < POOR_FIT * size).then(|| Contender {
                plane,
                ray: unit.moments.mean_ray(self.frame.chart.is_perspective()),
                size,
            })
        }))
    }

    /// Writes `table[unit]` to each unit's pixels, and 0 elsewhere.
    pub fn paint(&self, table: &[i32], labels: &mut [i32], runner: &Runner) -> Result<()> {
        if table.len() != self.units.len() || labels.len() != self.frame.pixels() {
            return Err(Error::invalid("the table must hold a label for each unit"));
        }
        let label = |piece: usize| table[self.mosaic.pieces[piece].unit as usize];
        self.mosaic.paint(&self.frame, label, labels, runner)
    }
}

/// Turns into holes the pixels that holes cut off in islands of fewer than `min_size`. They could
/// never make a region, and in a frame riddled with holes they would be most of the work.
fn drop_islands(frame: &mut Whitened, min_size: f64, runner: &Runner) -> Result<()> {
    let mut pieces = reserved(frame.tiles[0] * frame.tiles[1])?;
    for tile in 0..(frame.tiles[0] * frame.tiles[1]) as u32 {
        if tile % 4096 == 4095 {
            runner.check()?;
        }
        let mut rest = frame.present(tile as usize);
        while rest != 0 {
            let mask = take_component(&mut rest);
            push(
                &mut pieces,
                Piece {
                    mask,
                    tile,
                    unit: 0,
                },
            )?;
        }
    }
    let mut islands = Mosaic::new(frame, pieces)?;
    let mut sizes = filled(0, islands.connect(runner)?.0)?;
    for piece in &islands.pieces {
        sizes[piece.unit as usize] += piece.mask.count_ones();
    }
    islands
        .pieces
        .retain(|piece| f64::from(sizes[piece.unit as usize]) < min_size);
    for pieces in islands.pieces.chunk_by(|a, b| a.tile == b.tile) {
        let mask = pieces.iter().fold(0, |mask, piece| mask | piece.mask);
        frame.remove(pieces[0].tile as usize, mask, runner.level());
    }
    Ok(())
}

impl Model for Evidence {
    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        // Two contenders were each other's runners-up, so what they gain together is not known yet.
        let rivals = self.size().min(other.size()) >= FEWEST_PIXELS;
        self.gain = match (rivals, self.size() >= other.size()) {
            (true, _) => f64::INFINITY,
            (false, true) => self.gain,
            (false, false) => other.gain,
        };
        self.moments += &other.moments;
    }

    #[inline(always)]
    fn misfit(&self) -> f64 {
        self.moments.misfit()
    }

    #[inline(always)]
    fn size(&self) -> f64 {
        self.moments.count
    }
}
