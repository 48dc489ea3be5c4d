//! The top layers: planes join into smooth surfaces, and surfaces into convex objects.
//!
//! Planes first fuse into curved patches that one quadric fits. The borders between those then
//! decide: a continuous normal makes one surface, and a convex crease one object.

use std::collections::{BTreeMap, BinaryHeap};

use super::borders::{Border, Patch};
use super::fuse::{Fusion, Model};
use super::patchwork::Patchwork;
use super::quadric::Quadric;
use super::sets::Sets;
use crate::error::{Error, Result};
use crate::memory::{collected, filled};
use crate::parallel::Runner;
use crate::surface::Edge;

/// The rise in χ² that chance may give when two quadrics fuse, for independent noise.
const CHANCE: f64 = 12.0;
/// The width of a thin strip and the size of the smallest object, in pixels, for independent noise.
const THIN: f64 = 5.0;
const LEFTOVER: f64 = 65.0;
/// A shorter border says too little about smoothness, and a smaller majority about convexity.
const SHORTEST_SEAM: f64 = 8.0;
const LEAST_MAJORITY: i64 = 3;

/// The border between two regions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Contact {
    /// Their labels, the lesser first.
    pub labels: [i32; 2],
    /// What most of the border is.
    pub kind: Edge,
    /// In pixel sides.
    pub length: u64,
}

/// The plane units fused into curved patches, and how those meet.
struct Shell {
    patch_of: Vec<u32>,
    patches: Vec<Patch>,
    borders: Vec<Border>,
    /// See [`super::whitened::Whitened::grain`].
    grain: f64,
}

impl Patchwork {
    /// Each unit's smooth surface, and each unit's object, numbered from 0.
    pub fn group(&self, runner: &Runner) -> Result<[Vec<u32>; 2]> {
        let mut shell = self.shell(runner)?;
        let mut sets = Sets::new(shell.patches.len())?;
        let hosts = shell.join_smooth(&mut sets)?;
        // From here on a strip stands for its host. Else a rounded concave crease, whose normals
        // agree with both its sides, would tie them together.
        shell
            .patch_of
            .iter_mut()
            .for_each(|patch| *patch = hosts[*patch as usize]);
        shell.borders = self.borders(&shell.patch_of, &shell.patches, runner)?;
        let level = |sets: &Sets| {
            let (numbers, _) = sets.clone().numbered();
            collected(shell.patch_of.iter().map(|&patch| numbers[patch as usize]))
        };
        let surfaces = level(&sets)?;
        shell.join_convex(&mut sets, runner)?;
        let small = LEFTOVER * self.frame.grain();
        for size in [0.5 * small, small] {
            shell.join_leftovers(&mut sets, size)?;
        }
        Ok([surfaces, level(&sets)?])
    }

    /// The borders between the regions of a label image in which no unit is divided.
    pub fn contacts(&self, labels: &[i32], runner: &Runner) -> Result<Vec<Contact>> {
        if labels.len() != self.frame.pixels() {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        let shell = self.shell(runner)?;
        let mut label_of = filled(0, self.units.len())?;
        for piece in &self.mosaic.pieces {
            label_of[piece.unit as usize] = labels[self.frame.first_pixel(piece)];
        }
        let mut lengths = BTreeMap::<[i32; 2], [u64; 3]>::new();
        for link in &self.links {
            let [a, b] = link.ends.map(|unit| label_of[unit as usize]);
            if a != b {
                let kind = shell.edge(link.ends.map(|unit| shell.patch_of[unit as usize]));
                lengths.entry([a.min(b), a.max(b)]).or_default()[kind as usize - 1] +=
                    link.length as u64;
            }
        }
        collected(lengths.into_iter().map(|(labels, lengths)| {
            let kinds = [Edge::Jump, Edge::Crease, Edge::Smooth].into_iter();
            Contact {
                labels,
                kind: kinds
                    .max_by_key(|&kind| lengths[kind as usize - 1])
                    .unwrap_or(Edge::None),
                length: lengths.iter().sum(),
            }
        }))
    }

    fn shell(&self, runner: &Runner) -> Result<Shell> {
        let planes = self.units.iter().map(|unit| unit.moments);
        let quadrics = Quadric::of_units(&self.frame, &self.mosaic.pieces, planes, runner)?;
        let mut fusion = Fusion::new(quadrics, collected(self.links.iter().copied())?)?;
        let base = CHANCE * self.frame.noise.correlation;
        let warp = 0.12 * (self.frame.grain() - 0.7);
        let allowance = |_, [a, b]: [&Quadric; 2], _| base + warp * a.size().min(b.size());
        fusion.run([0.1, 1.0], allowance, |_, _| (), runner)?;
        let (patch_of, quadrics, _) = fusion.finish();
        let patches = collected(
            quadrics
                .iter()
                .map(|quadric| Patch::new(&self.frame, quadric)),
        )?;
        Ok(Shell {
            borders: self.borders(&patch_of, &patches, runner)?,
            patch_of,
            patches,
            grain: self.frame.grain(),
        })
    }
}

impl Shell {
    /// The width of the strip that this sensor makes of a sharp crease.
    fn thin(&self) -> f64 {
        THIN * self.grain.sqrt()
    }

    /// The kind of edge between two patches that touch.
    fn edge(&self, [a, b]: [u32; 2]) -> Edge {
        let found = self
            .borders
            .binary_search_by_key(&[a.min(b), a.max(b)], |border| border.ends);
        match found.map(|index| &self.borders[index]) {
            Ok(border) if border.closed < 0.5 => Edge::Jump,
            Ok(border) if !self.is_smooth(border) => Edge::Crease,
            _ => Edge::Smooth,
        }
    }

    /// Whether the normal is continuous across a border. A quadric's normal is least sure at its rim,
    /// so a curved patch is given more leeway than a plane.
    fn is_smooth(&self, border: &Border) -> bool {
        let curved = border
            .ends
            .iter()
            .any(|&end| self.patches[end as usize].is_curved());
        border.smooth > 0.6 && border.angle < if curved { 30.0 } else { 4.0 + self.grain }
    }

    /// Joins the patches across smooth borders. A thin strip, such as a rounded
    /// crease, may join one neighbor but never bridge two. Returns each patch's host: itself, or
    /// the wide patch that it leans on.
    fn join_smooth(&self, sets: &mut Sets) -> Result<Vec<u32>> {
        let thin = self.thin();
        let mut perimeters = filled(0.0, self.patches.len())?;
        for border in &self.borders {
            border
                .ends
                .iter()
                .for_each(|&end| perimeters[end as usize] += border.length);
        }
        let width = |patch: u32| {
            width(
                self.patches[patch as usize].size,
                perimeters[patch as usize],
            )
        };
        let mut choices = collected((0..self.patches.len() as u32).map(|patch| (0.0, patch)))?;
        for border in self
            .borders
            .iter()
            .filter(|border| border.length >= SHORTEST_SEAM)
        {
            let [a, b] = border.ends;
            let (strip, other) = if width(a) < width(b) { (a, b) } else { (b, a) };
            // Where a curved surface turns out of sight, its last few pixels fit no quadric.
            let outline = width(strip) < 0.8 * thin
                && self.patches[other as usize].is_curved()
                && border.convex > 0.5
                && border.angle < 60.0;
            if !(outline || self.is_smooth(border)) {
                continue;
            }
            let appeal = border.length / (border.angle + 10.0);
            if width(strip) >= thin {
                sets.join(a, b);
            } else if appeal > choices[strip as usize].0 {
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
        let mut votes = filled(BTreeMap::<u32, i64>::new(), self.patches.len())?;
        for border in &self.borders {
            let (concave, jump) = (border.closed - border.convex, 1.0 - border.closed);
            let vote = (border.length * (border.convex - concave - 0.5 * jump)).round() as i64;
            let [a, b] = border.ends.map(|end| sets.find(end));
            for (from, to) in [(a, b), (b, a)].into_iter().filter(|_| a != b) {
                *votes[from as usize].entry(to).or_default() += vote;
            }
        }
        let pairs = (0..)
            .zip(&votes)
            .flat_map(|(a, votes)| votes.range(a..).map(move |(&b, &sum)| (sum, a, b)));
        let mut queue: BinaryHeap<(i64, u32, u32)> = pairs.collect();
        while let Some((sum, a, b)) = queue.pop().filter(|&(sum, ..)| sum > LEAST_MAJORITY) {
            if votes[a as usize].get(&b) != Some(&sum) {
                continue;
            }
            runner.check()?;
            sets.join(a, b);
            let (kept, gone) = if votes[a as usize].len() < votes[b as usize].len() {
                (b, a)
            } else {
                (a, b)
            };
            for (other, share) in std::mem::take(&mut votes[gone as usize]) {
                votes[other as usize].remove(&gone);
                if other != kept {
                    let sum = *votes[kept as usize]
                        .entry(other)
                        .and_modify(|sum| *sum += share)
                        .or_insert(share);
                    votes[other as usize].insert(kept, sum);
                    queue.push((sum, kept, other));
                }
            }
        }
        Ok(())
    }

    /// Joins each thin rim, and each group of fewer than `small` pixels, to the larger neighbor that
    /// it meets best. Across a jump it must be half that size.
    fn join_leftovers(&self, sets: &mut Sets, small: f64) -> Result<()> {
        let mut sizes = filled(0.0, self.patches.len())?;
        for (number, patch) in (0..).zip(&self.patches) {
            sizes[sets.find(number) as usize] += patch.size;
        }
        let mut perimeters = filled(0.0, self.patches.len())?;
        for border in &self.borders {
            let [a, b] = border.ends.map(|end| sets.find(end) as usize);
            if a != b {
                perimeters[a] += border.length;
                perimeters[b] += border.length;
            }
        }
        let mut appeals = BTreeMap::<[u32; 2], f64>::new();
        for border in &self.borders {
            let [a, b] = border.ends.map(|end| sets.find(end));
            let pair = if sizes[a as usize] < sizes[b as usize] {
                [a, b]
            } else {
                [b, a]
            };
            let size = sizes[pair[0] as usize];
            let rim = width(size, perimeters[pair[0] as usize]) < 0.7 * self.thin();
            let leftover = if border.closed > 0.3 {
                size < small || rim
            } else {
                size < 0.5 * small
            };
            if a != b && leftover {
                *appeals.entry(pair).or_default() +=
                    border.length * (border.closed + 0.02) / (border.angle + 30.0);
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

/// The mean width of a strip. Counting pixel sides overstates a slanted border's length by 4/π.
fn width(size: f64, perimeter: f64) -> f64 {
    8.0 / std::f64::consts::PI * size / perimeter
}
