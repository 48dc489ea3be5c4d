//! The planes fused into curved patches that one quadric fits, and how those meet.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::agglomerate::Between;
use super::borders::{Border, Patch};
use super::fuse::{Fusion, Model};
use super::patchwork::Patchwork;
use super::quadric::Quadric;
use super::touches::Touches;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::memory::{collected, filled};
use crate::parallel::Runner;
use crate::surface::Edge;

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// The rise in χ² that chance may give when two quadrics fuse, for independent noise.
const QUADRIC_CHANCE: f64 = 12.0;
/// The squared offset that two parts of one quadric may have, in σ²: for independent noise, and for
/// each further pixel of grain.
const QUADRIC_OFFSET: f64 = 0.036;
const QUADRIC_OFFSET_PER_GRAIN: f64 = 0.12;
/// A border is smooth if this share of it is,
const MOSTLY_SMOOTH: f64 = 0.6;
/// and its mean angle is below this many degrees. A quadric's normal is least sure at its rim, so a
/// curved patch gets more leeway than a plane, which gets one more degree for each pixel of grain.
const CURVED_ANGLE: f64 = 30.0;
const FLAT_ANGLE: f64 = 4.0;
/// Parallel planes that are this many σ apart make a step, even if their quadrics bend to meet.
const STEP: f64 = 1.8;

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

/// The curved patches of a patchwork.
pub struct Shell<'a> {
    pub frame: &'a Whitened,
    pub patchwork: &'a Patchwork,
    touches: Cow<'a, Touches>,
    /// Each plane's patch.
    pub patch_of: Vec<u32>,
    pub patches: Vec<Patch>,
    /// Ordered by their ends.
    pub borders: Vec<Between<Border>>,
}

impl<'a> Shell<'a> {
    pub fn new(frame: &'a Whitened, patchwork: &'a Patchwork, runner: &Runner) -> Result<Self> {
        patchwork.check(frame)?;
        let planes = patchwork.units.iter().map(|unit| unit.moments);
        let quadrics = Quadric::of_units(frame, &patchwork.mosaic.pieces()?, planes, runner)?;
        let mut fusion = Fusion::new(quadrics, collected(patchwork.links.iter().copied())?)?;
        let chance = QUADRIC_CHANCE * frame.noise.correlation;
        let offset = QUADRIC_OFFSET + QUADRIC_OFFSET_PER_GRAIN * (frame.grain() - 1.0);
        let allowance = |_, [a, b]: [&Quadric; 2], _| chance + offset * a.size().min(b.size());
        fusion.run([0.1, 1.0], allowance, |_, _| (), runner)?;
        let (patch_of, quadrics, _) = fusion.finish();
        let mut shell = Self {
            frame,
            patchwork,
            touches: match &patchwork.touches {
                Some(touches) => Cow::Borrowed(touches),
                None => Cow::Owned(Touches::new(
                    frame,
                    &patchwork.mosaic,
                    &patchwork.units,
                    runner,
                )?),
            },
            patch_of,
            patches: collected(quadrics.iter().map(|quadric| Patch::new(frame, quadric)))?,
            borders: Vec::new(),
        };
        shell.sample_borders(runner)?;
        Ok(shell)
    }

    /// Brings `borders` up to date with `patch_of`.
    pub fn sample_borders(&mut self, runner: &Runner) -> Result<()> {
        self.borders = self.touches.borders(
            |unit| self.patch_of[unit as usize],
            |touch, ends| {
                Border::sample(
                    self.frame,
                    touch,
                    ends.map(|end| &self.patches[end as usize]),
                )
            },
            runner,
        )?;
        Ok(())
    }

    /// Whether the two sides of a border lie at different levels.
    pub fn is_step(&self, border: &Border) -> bool {
        border.offset() > STEP
    }

    /// Whether the normal is continuous across a border.
    pub fn is_smooth(&self, (ends, border): &Between<Border>) -> bool {
        let curved = ends
            .iter()
            .any(|&end| self.patches[end as usize].is_curved());
        let widest = if curved {
            CURVED_ANGLE
        } else {
            FLAT_ANGLE + self.frame.grain()
        };
        border.smooth > MOSTLY_SMOOTH * border.length
            && border.angle() < widest
            && !self.is_step(border)
    }

    /// The kind of edge between two patches that touch.
    fn edge(&self, [a, b]: [u32; 2]) -> Edge {
        let found = self
            .borders
            .binary_search_by_key(&[a.min(b), a.max(b)], |border| border.0);
        match found.map(|index| &self.borders[index]) {
            Ok(between) if self.is_smooth(between) => Edge::Smooth,
            Ok((_, border)) if 2.0 * border.closed < border.length => Edge::Jump,
            Ok((_, border)) if 2.0 * border.level > border.length && self.is_step(border) => {
                Edge::Jump
            }
            Ok(_) => Edge::Crease,
            Err(_) => Edge::Smooth,
        }
    }
}

impl Patchwork {
    /// The borders between the regions of a label image in which no piece is divided.
    pub fn contacts(
        &self,
        frame: &Whitened,
        labels: &[i32],
        runner: &Runner,
    ) -> Result<Vec<Contact>> {
        if labels.len() != frame.pixels() {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        let shell = Shell::new(frame, self, runner)?;
        let pieces = self.mosaic.pieces()?;
        let mut label_of = filled(0, pieces.len())?;
        for (label, piece) in label_of.iter_mut().zip(&pieces) {
            *label = labels[frame.first_pixel(piece)];
        }
        let mut lengths = BTreeMap::<[i32; 2], [u64; 3]>::new();
        for district in 0..frame.grid.districts() {
            runner.check()?;
            self.mosaic.contacts::<true>(district, |at| {
                let [a, b] = at.indices.map(|piece| label_of[piece as usize]);
                if a != b {
                    let kind =
                        shell.edge(at.pieces.map(|piece| shell.patch_of[piece.unit as usize]));
                    lengths.entry([a.min(b), a.max(b)]).or_default()[kind as usize - 1] +=
                        u64::from(at.length);
                }
                Ok(())
            })?;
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
}
