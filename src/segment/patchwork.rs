//! Plane units over one frame, and the steps that improve them.

use fearless_simd::dispatch;

use super::compete::{Competition, Contender, Scores, seed};
use super::fuse::{Fusion, Link, Model, merge_parallel};
use super::graph::{Evidence, Graph, NO_UNIT};
use super::mosaic::{Draft, Mosaic};
use super::plane::{CHANCE, POOR_FIT};
use super::touches::Touches;
use super::unwarp::unwarp;
use super::whitened::{MARGIN, Whitened};
use crate::error::{Error, Result};
use crate::memory::{collected, filled};
use crate::parallel::Runner;

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// A smaller unit's plane is too unsure to compete with, in pixels.
const FEWEST_PIXELS: f64 = 9.0;
/// The smallest plane, in pixels, for independent noise. It grows with this power of the blur,
const MIN_SIZE: f64 = 40.0;
const MIN_SIZE_POWER: f64 = 0.45;
/// but not beyond this share of the image, since all faces in a small image are small.
const GROWN_SHARE: f64 = 0.002;
/// In a tiny image it shrinks to this share.
const MIN_SIZE_SHARE: f64 = 0.0625;
/// The first units fuse within their districts, in parallel, up to this share of the allowance.
const DISTRICT_SHARE: f64 = 0.15;
/// Fusing starts with the borders that cost this share of what is allowed.
const FIRST_TOLERANCE: f32 = 0.2;
/// The window's radius is this many times the root of the distance, in pixels, at which the noise
/// hides a crease.
const WINDOW: f64 = 0.9;
/// The χ² that a unit gains by chance from each pixel side of its border, for independent noise.
const GAIN_PER_SIDE: f64 = 0.3;

/// A frame shared out among connected plane units. It is small, since it holds no pixels: each step
/// is given the frame again.
pub struct Patchwork {
    pub(super) mosaic: Mosaic,
    pub(super) units: Vec<Evidence>,
    pub(super) links: Vec<Link>,
    /// Where the units touch, once they have settled.
    pub(super) touches: Option<Touches>,
    shape: [usize; 2],
}

impl Patchwork {
    /// The first layer: a unit on each connected part of each of the `labels` above 0; or without
    /// them, on every 8×8 tile, with two across a jump.
    pub fn new(frame: &Whitened, labels: Option<&[i32]>, runner: &Runner) -> Result<Self> {
        let seeds = |tiles: &[usize], draft: &mut Draft| {
            dispatch!(runner.level(), simd => for &tile in tiles {
                seed(simd, frame, tile, frame.present(tile), draft);
            })
        };
        let allowance = frame.allowance();
        let fuse_parts = |parts: &mut Graph| {
            let strict = |smaller, border| DISTRICT_SHARE * allowance(smaller, border);
            let numbers = fuse_units(&mut parts.units, &mut parts.links, strict, runner)?;
            parts.origins.truncate(parts.units.len());
            Ok(Some(numbers))
        };
        let (mosaic, Graph { units, links, .. }) = match labels {
            Some(labels) => Mosaic::of_labels(frame, labels, runner)?,
            None => Mosaic::new(frame, runner, seeds, fuse_parts)?,
        };
        Ok(Self {
            mosaic,
            units,
            links,
            touches: None,
            shape: frame.shape(),
        })
    }

    /// Refuses a frame that cannot be this patchwork's.
    pub(super) fn check(&self, frame: &Whitened) -> Result<()> {
        if frame.shape() == self.shape {
            Ok(())
        } else {
            Err(Error::invalid(
                "the frame must be the one that was segmented",
            ))
        }
    }

    /// Each unit's number of pixels.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = i64> {
        self.units.iter().map(|unit| unit.moments.count as i64)
    }

    /// Fuses adjacent units that one plane fits, within `share` of the usual allowance.
    pub fn fuse(&mut self, frame: &Whitened, share: f64, runner: &Runner) -> Result<()> {
        let allowance = frame.allowance();
        self.fuse_within(|smaller, border| share * allowance(smaller, border), runner)
    }

    fn fuse_within(
        &mut self,
        allowance: impl Fn(f64, f64) -> f64 + Sync,
        runner: &Runner,
    ) -> Result<()> {
        let numbers = fuse_units(&mut self.units, &mut self.links, allowance, runner)?;
        self.mosaic.renumber(&numbers);
        self.touches = None;
        Ok(())
    }

    /// Makes the final planes. A unit of fewer than `min_size` pixels joins the neighbor that fits it
    /// best, or is dropped if none comes near. By default that size follows from the noise.
    pub fn settle(
        &mut self,
        frame: &Whitened,
        min_size: Option<usize>,
        runner: &Runner,
    ) -> Result<()> {
        self.check(frame)?;
        let usual = MIN_SIZE * frame.blur().powf(MIN_SIZE_POWER);
        let usual = usual.min(MIN_SIZE.max(GROWN_SHARE * frame.pixels() as f64));
        let usual = usual.min(MIN_SIZE_SHARE * frame.pixels() as f64);
        let min_size = min_size.map_or(usual, |pixels| pixels as f64);
        let allowance = frame.allowance();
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
        let count = kept
            .zip(0..)
            .map(|(unit, number)| numbers[unit] = number)
            .count();
        self.renumber(&numbers, count)?;
        self.mosaic.remove_unowned();

        let mut touches = Touches::new(frame, &self.mosaic, &self.units, runner)?;
        let (plane_of, count) = unwarp(frame, &self.units, &touches, runner)?.numbered();
        self.renumber(&plane_of, count)?;
        touches.renumber(&plane_of);
        self.touches = Some(touches);
        Ok(())
    }

    /// Turns each unit into one of `count` new ones, or into [`NO_UNIT`].
    fn renumber(&mut self, numbers: &[u32], count: usize) -> Result<()> {
        let mut units = filled(Evidence::default(), count)?;
        for (unit, &number) in self
            .units
            .iter()
            .zip(numbers)
            .filter(|(_, n)| **n != NO_UNIT)
        {
            units[number as usize].moments += &unit.moments;
        }
        self.units = units;
        self.mosaic.renumber(numbers);
        self.links.retain_mut(|link| {
            link.ends = link.ends.map(|unit| numbers[unit as usize]);
            !link.ends.contains(&NO_UNIT)
        });
        merge_parallel(&mut self.links);
        Ok(())
    }

    /// Lets every pixel choose among the units near it. A unit stays in only if it gained `share`
    /// of what chance gives in the last round.
    pub fn compete(&mut self, frame: &Whitened, share: f64, runner: &Runner) -> Result<()> {
        self.check(frame)?;
        let noise = &frame.noise;
        let blur = noise.sigma / noise.footprint * noise.correlation.sqrt();
        let competition = Competition {
            frame,
            mosaic: &self.mosaic,
            contenders: &self.contenders(frame, share)?,
            radius: ((WINDOW * blur.sqrt()).round() as usize).clamp(1, MARGIN),
        };
        let decide = |tiles: &[usize], draft: &mut Draft| {
            dispatch!(runner.level(), simd => {
                let mut scores = Scores::new(simd);
                for &tile in tiles {
                    competition.decide(simd, tile, &mut scores, draft);
                }
            })
        };
        let (mosaic, graph) = Mosaic::new(frame, runner, decide, |_| Ok(None))?;
        (self.mosaic, self.units, self.links) = (mosaic, graph.units, graph.links);
        self.touches = None;
        Ok(())
    }

    /// The units that take part in a competition: those that are large enough, fit their pixels, and
    /// gained more in the last one than chance gives. Of two idle neighbors only the weaker is left
    /// out, since each may have been the other's runner-up.
    fn contenders(&self, frame: &Whitened, share: f64) -> Result<Vec<Option<Contender>>> {
        let kappa = frame.noise.correlation;
        let mut needed = filled(CHANCE * kappa * share, self.units.len())?;
        let per_side = GAIN_PER_SIDE * kappa.sqrt() * share;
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
                ray: unit.moments.mean_ray(frame.chart.is_perspective()),
                size,
            })
        }))
    }

    /// Writes `table[unit]` to each unit's pixels, and 0 elsewhere.
    pub fn paint(
        &self,
        frame: &Whitened,
        table: &[i32],
        labels: &mut [i32],
        runner: &Runner,
    ) -> Result<()> {
        self.check(frame)?;
        if table.len() != self.units.len() {
            return Err(Error::invalid("the table must hold a label for each unit"));
        }
        self.mosaic
            .paint(frame, |_, unit| table[unit as usize], labels, runner)
    }
}

/// Fuses adjacent units while χ² rises by less than the `allowance` for the smaller one's size and
/// their border's length. Returns each former unit's new number.
fn fuse_units(
    units: &mut Vec<Evidence>,
    links: &mut Vec<Link>,
    allowance: impl Fn(f64, f64) -> f64 + Sync,
    runner: &Runner,
) -> Result<Vec<u32>> {
    let mut fusion = Fusion::new(std::mem::take(units), std::mem::take(links))?;
    let allowance = |_, [a, b]: [&Evidence; 2], border| allowance(a.size().min(b.size()), border);
    dispatch!(runner.level(), _simd => fusion.run([FIRST_TOLERANCE, 1.0], allowance, |_, _| (), runner))?;
    let numbers;
    (numbers, *units, *links) = fusion.finish();
    Ok(numbers)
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
