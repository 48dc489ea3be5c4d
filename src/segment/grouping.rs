//! The top layers: curved patches join into smooth surfaces, and surfaces into convex objects.
//!
//! The borders decide: a continuous normal makes one surface, and a convex crease one object. But a
//! sensor rounds creases and steps, so that a chain of small, plausible joins can lead from a floor
//! up a wall. A group that is mostly one plane therefore also has a veto.

use std::collections::BTreeMap;

use super::agglomerate::{Additive, agglomerate};
use super::fitted::FittedPlane;
use super::patchwork::Patchwork;
use super::plane::{Moments, residual};
use super::sets::Sets;
use super::shell::Shell;
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::{collected, filled};
use crate::parallel::Runner;

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// The width of the strip that a sensor with independent noise makes of a sharp crease, in pixels.
const THIN: f64 = 5.0;
/// A shorter border says too little about smoothness, in pixel sides.
const SHORTEST_SEAM: f64 = 8.0;
/// Two groups are one surface if this share of their whole border is smooth.
const SMOOTH_SHARE: f64 = 0.4;
/// A group is flat if this share of its pixels lies in one plane.
const FLAT_SHARE: f64 = 0.6;
/// A flat surface takes in nothing that is turned from it by more than this many degrees.
const FLAT_TURN: f64 = 25.0;
/// A flat object takes in nothing whose middle is more than this many σ in front of it.
const IN_FRONT: f64 = 3.0;
/// Where a curved surface turns out of sight, its last pixels fit no quadric. They belong to it if
/// they are narrower than this share of a thin strip, and turn by less than this many degrees.
const SILHOUETTE_WIDTH: f64 = 0.8;
const SILHOUETTE_ANGLE: f64 = 60.0;
/// A strip joins the neighbor with the highest length / (angle + this), in degrees. The addition keeps
/// a short border from winning only because its angle is near zero.
const STRIP_ANGLE: f64 = 10.0;
/// The weight of a jump in the vote against one object. A concave border has the weight 1.
const JUMP_VOTE: f64 = 0.5;
/// Two groups are one object if convex border outweighs the rest by this many pixel sides.
const LEAST_MAJORITY: f64 = 3.5;
/// Two small groups that meet are parts of one object. Small is below this many pixels, divided by
/// the blur, because a camera that smears edges makes things that are merely close seem to meet.
const PART_SIZE: f64 = 2000.0;
/// Small is also below this share of the image, which keeps the ground of a tiny image out.
const PART_SHARE: f64 = 0.04;
/// Such parts must meet along this many times the square root of the smaller one's size.
const PART_CONTACT: f64 = 0.5;
/// The smallest object, in pixels for each pixel of blur.
const LEFTOVER: f64 = 65.0;
/// What meets its neighbor only across a jump must be below this share of that size to join it.
const ACROSS_JUMP: f64 = 0.5;
/// A group narrower than this share of a thin strip is the rim of a neighbor,
const RIM_WIDTH: f64 = 0.7;
/// if it meets that neighbor along this share of its outline. A pole meets the ground along less.
const RIM_CONTACT: f64 = 0.15;
/// A leftover touches a neighbor if this share of their border is no jump.
const TOUCHING: f64 = 0.3;
/// A leftover joins the neighbor with the highest length / (angle + `LEFTOVER_ANGLE`), in degrees.
/// The length of a jump counts with the weight `LEFTOVER_JUMP`.
const LEFTOVER_ANGLE: f64 = 30.0;
const LEFTOVER_JUMP: f64 = 0.02;

/// Some planes that have been joined.
#[derive(Clone, Copy)]
struct Group {
    moments: Moments,
    largest: FittedPlane,
}

impl Group {
    fn union([a, b]: [&Self; 2]) -> Self {
        let (mut union, other) = if a.largest.size() < b.largest.size() {
            (*b, a)
        } else {
            (*a, b)
        };
        union.moments += &other.moments;
        union
    }

    /// If the larger of two groups is flat: its plane, and the smaller one's pixels.
    fn flat_and_other([a, b]: [&Self; 2]) -> Option<(&FittedPlane, &Moments)> {
        let (small, large) = if a.moments.count < b.moments.count {
            (a, b)
        } else {
            (b, a)
        };
        let flat = large.largest.size() >= FLAT_SHARE * large.moments.count;
        flat.then_some((&large.largest, &small.moments))
    }
}

/// How much of a border is in favor of joining, and how much against, in pixel sides.
#[derive(Clone, Copy)]
struct Votes {
    pro: f64,
    contra: f64,
}

impl Additive for Votes {
    fn add(&mut self, other: &Self) {
        self.pro += other.pro;
        self.contra += other.contra;
    }
}

impl Patchwork {
    /// Each plane's smooth surface, and each plane's object, numbered from 0.
    pub fn group(&self, frame: &Whitened, runner: &Runner) -> Result<[Vec<u32>; 2]> {
        let mut shell = Shell::new(frame, self, runner)?;
        let mut sets = Sets::new(shell.patches.len())?;
        let widths = shell.outlines(&mut sets)?;
        let widths = collected(widths.iter().map(Outline::width))?;
        shell.join_smooth(&mut sets, &widths, runner)?;
        let hosts = shell.lean_strips(&mut sets, &widths)?;
        // From here on a strip stands for its host. Else a rounded concave crease, whose normals
        // agree with both its sides, would tie them together.
        for patch in &mut shell.patch_of {
            *patch = hosts[*patch as usize];
        }
        shell.sample_borders(runner)?;
        let level = |sets: &Sets| {
            let (numbers, _) = sets.clone().numbered();
            collected(shell.patch_of.iter().map(|&patch| numbers[patch as usize]))
        };
        let surfaces = level(&sets)?;
        shell.join_convex(&mut sets, runner)?;
        shell.join_parts(&mut sets, runner)?;
        let small = LEFTOVER * frame.blur();
        for size in [0.5 * small, small] {
            shell.join_leftovers(&mut sets, size)?;
        }
        Ok([surfaces, level(&sets)?])
    }
}

/// A group's pixels, and the length of its borders with others.
#[derive(Clone, Copy, Default)]
struct Outline {
    size: f64,
    perimeter: f64,
}

impl Outline {
    /// The mean width of a strip. Counting pixel sides overstates a slanted border's length by 4/π.
    fn width(&self) -> f64 {
        8.0 / std::f64::consts::PI * self.size / self.perimeter
    }
}

impl Shell<'_> {
    /// The width of the strip that this sensor makes of a sharp crease.
    fn thin(&self) -> f64 {
        THIN * self.frame.blur().sqrt()
    }

    /// Each set's outline, under its name.
    fn outlines(&self, sets: &mut Sets) -> Result<Vec<Outline>> {
        let mut outlines = filled(Outline::default(), self.patches.len())?;
        for (number, patch) in (0..).zip(&self.patches) {
            outlines[sets.find(number) as usize].size += patch.size;
        }
        for (ends, border) in &self.borders {
            let [a, b] = ends.map(|end| sets.find(end) as usize);
            if a != b {
                outlines[a].perimeter += border.length;
                outlines[b].perimeter += border.length;
            }
        }
        Ok(outlines)
    }

    /// Each set's group, under its name.
    fn groups(&self, sets: &mut Sets) -> Result<Vec<Group>> {
        let group = |moments| Group {
            moments,
            largest: FittedPlane::new(self.frame, moments),
        };
        let mut groups = filled(group(Moments::default()), self.patches.len())?;
        for (unit, &patch) in self.patchwork.units.iter().zip(&self.patch_of) {
            let known = &mut groups[sets.find(patch) as usize];
            *known = Group::union([known, &group(unit.moments)]);
        }
        Ok(groups)
    }

    /// Joins the wide patches across smooth borders, the longest first.
    fn join_smooth(&self, sets: &mut Sets, widths: &[f64], runner: &Runner) -> Result<()> {
        let wide = |ends: &[u32; 2]| ends.iter().all(|&end| widths[end as usize] >= self.thin());
        let votes = self
            .borders
            .iter()
            .filter(|(ends, _)| wide(ends))
            .map(|between| {
                let (ends, length) = (between.0, between.1.length);
                let pro = if self.is_smooth(between) { length } else { 0.0 };
                (
                    ends,
                    Votes {
                        pro,
                        contra: length - pro,
                    },
                )
            });
        let merit = |groups: [&Group; 2], &Votes { pro, contra }: &Votes| {
            let smooth = pro >= SHORTEST_SEAM && pro >= SMOOTH_SHARE * (pro + contra);
            let turns_away = |(flat, other): (&FittedPlane, &Moments)| {
                flat.turn_to(&FittedPlane::new(self.frame, *other)) > FLAT_TURN.to_radians()
            };
            if smooth && !Group::flat_and_other(groups).is_some_and(turns_away) {
                pro
            } else {
                0.0
            }
        };
        let mut groups = self.groups(sets)?;
        agglomerate(sets, &mut groups, votes, merit, Group::union, runner)
    }

    /// Joins each thin strip, such as a rounded crease, to one smooth neighbor, so that it never
    /// bridges two. Returns each patch's host: itself, or the wide patch that it leans on.
    fn lean_strips(&self, sets: &mut Sets, widths: &[f64]) -> Result<Vec<u32>> {
        let width = |patch: u32| widths[patch as usize];
        let mut choices = collected((0..self.patches.len() as u32).map(|patch| (0.0, patch)))?;
        for between @ ([a, b], border) in &self.borders {
            let (strip, other) = if width(*a) < width(*b) {
                (*a, *b)
            } else {
                (*b, *a)
            };
            if border.length < SHORTEST_SEAM || width(strip) >= self.thin() {
                continue;
            }
            let silhouette = width(strip) < SILHOUETTE_WIDTH * self.thin()
                && self.patches[other as usize].is_curved()
                && 2.0 * (border.convex + border.level) > border.length
                && border.angle() < SILHOUETTE_ANGLE;
            let appeal = border.length / (border.angle() + STRIP_ANGLE);
            if (silhouette || self.is_smooth(between)) && appeal > choices[strip as usize].0 {
                choices[strip as usize] = (appeal, other);
            }
        }
        let mut order = collected(0..self.patches.len() as u32)?;
        order.sort_unstable_by(|&a, &b| width(b).total_cmp(&width(a)));
        let mut hosts = collected(choices.into_iter().map(|(_, host)| host))?;
        for strip in order {
            let host = hosts[strip as usize];
            sets.join(strip, host);
            hosts[strip as usize] = hosts[host as usize];
        }
        Ok(hosts)
    }

    /// Joins groups while some pair's border is more convex than not, the longest first. The whole
    /// border votes, so one stray patch cannot tie a box to the table that it stands on.
    fn join_convex(&self, sets: &mut Sets, runner: &Runner) -> Result<()> {
        let votes = self.borders.iter().map(|(ends, border)| {
            let pro = border.convex + border.level;
            let contra = border.closed - pro + JUMP_VOTE * (border.length - border.closed);
            (*ends, Votes { pro, contra })
        });
        let perspective = self.frame.chart.is_perspective();
        let merit = |groups: [&Group; 2], votes: &Votes| {
            // No part of a convex body lies in front of one of its faces.
            let stands_on = |(flat, other): (&FittedPlane, &Moments)| {
                residual(other.mean(perspective), flat.coefficients) > IN_FRONT
            };
            let vetoed = Group::flat_and_other(groups).is_some_and(stands_on);
            if vetoed {
                0.0
            } else {
                votes.pro - votes.contra - LEAST_MAJORITY
            }
        };
        let mut groups = self.groups(sets)?;
        agglomerate(sets, &mut groups, votes, merit, Group::union, runner)
    }

    /// Joins small groups that meet without a jump, however they bend. A car or a building that covers
    /// so few pixels is more use whole than as its convex parts.
    fn join_parts(&self, sets: &mut Sets, runner: &Runner) -> Result<()> {
        let votes = self.borders.iter().map(|(ends, border)| {
            let (pro, contra) = (border.closed, border.length - border.closed);
            (*ends, Votes { pro, contra })
        });
        let merit = |groups: [&Group; 2], votes: &Votes| {
            let [a, b] = groups.map(|group| group.moments.count);
            let small = a.max(b)
                < (PART_SIZE / self.frame.blur()).min(PART_SHARE * self.frame.pixels() as f64);
            if small && votes.pro > votes.contra {
                votes.pro / a.min(b).sqrt() - PART_CONTACT
            } else {
                0.0
            }
        };
        let mut groups = self.groups(sets)?;
        agglomerate(sets, &mut groups, votes, merit, Group::union, runner)
    }

    /// Joins each thin rim, and each group of fewer than `small` pixels, to the larger neighbor that
    /// it meets best.
    fn join_leftovers(&self, sets: &mut Sets, small: f64) -> Result<()> {
        let outlines = self.outlines(sets)?;
        let mut appeals = BTreeMap::<[u32; 2], f64>::new();
        for (ends, border) in &self.borders {
            let [a, b] = ends.map(|end| sets.find(end));
            let smaller = outlines[a as usize].size < outlines[b as usize].size;
            let pair = if smaller { [a, b] } else { [b, a] };
            let outline = outlines[pair[0] as usize];
            let rim = outline.width() < RIM_WIDTH * self.thin()
                && border.closed >= RIM_CONTACT * outline.perimeter;
            let leftover = if border.closed > TOUCHING * border.length {
                outline.size < small || rim
            } else {
                outline.size < ACROSS_JUMP * small
            };
            if a != b && leftover {
                *appeals.entry(pair).or_default() += (border.closed
                    + LEFTOVER_JUMP * border.length)
                    / (border.angle() + LEFTOVER_ANGLE);
            }
        }
        let appeals = collected(appeals.into_iter())?;
        for options in appeals.chunk_by(|a, b| a.0[0] == b.0[0]) {
            if let Some(&([leftover, host], _)) = options.iter().max_by(|a, b| a.1.total_cmp(&b.1))
            {
                sets.join(leftover, host);
            }
        }
        Ok(())
    }
}
