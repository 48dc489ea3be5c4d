//! The abstraction tree: a binary tree over a patchwork's pieces, in which every plane, surface
//! and object is a node.

use super::fuse::{Fusion, Link, Model};
use super::mosaic::Batch;
use super::patchwork::Patchwork;
use super::plane::Moments;
use super::sets::Sets;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::memory::{collected, filled, push, reserved};
use crate::parallel::Runner;
use crate::surface::{Noise, RangeImage};

/// The leaves come first, and then the other nodes in the order of fusing.
#[derive(Debug, Default)]
pub struct Tree {
    /// −1 for the root.
    pub parent: Vec<i32>,
    /// In pixels.
    pub size: Vec<i64>,
    /// 0 for a leaf, 1 within a plane, then one more for each level of grouping and for the scene.
    pub layer: Vec<u8>,
}

/// Adds a little of its squared size to a unit's χ². Where all fits are equally good, that fuses
/// small units first and keeps the tree balanced.
#[derive(Clone, Copy)]
struct Node(Moments);

impl Model for Node {
    fn absorb(&mut self, other: &Self) {
        self.0.absorb(&other.0);
    }

    fn misfit(&self) -> f64 {
        self.0.misfit() + 1e-4 * self.0.count * self.0.count
    }

    fn size(&self) -> f64 {
        self.0.count
    }
}

impl Patchwork {
    /// The tree, with each pixel's leaf written to `leaves`, counted from 1. `levels` gives each
    /// pixel's group at each level above the units, finest first.
    pub fn tree(&self, levels: &[&[i32]], leaves: &mut [i32], runner: &Runner) -> Result<Tree> {
        let (frame, pieces) = (&self.frame, &self.mosaic.pieces);
        if levels.iter().any(|level| level.len() != frame.pixels())
            || leaves.len() != frame.pixels()
        {
            return Err(Error::invalid("the labels must have the image's shape"));
        }
        self.mosaic
            .paint(frame, |piece| piece as i32 + 1, leaves, runner)?;
        let mut nodes = filled(Node(Moments::default()), pieces.len())?;
        runner.for_each(nodes.chunks_mut(512).zip(pieces.chunks(512)), |(nodes, pieces)| {
            fearless_simd::dispatch!(runner.level(), simd => for (node, piece) in nodes.iter_mut().zip(pieces) {
                node.0 = frame.moments(simd, piece.tile as usize, piece.mask);
            });
            Ok(())
        })?;

        let mut tree = Tree {
            parent: reserved(2 * pieces.len())?,
            size: reserved(2 * pieces.len())?,
            layer: reserved(2 * pieces.len())?,
        };
        let mut node_of = collected(nodes.iter().map(|node| tree.add(node.size(), 0)))?;
        let mut fusion = Fusion::new(nodes, self.piece_links(runner)?)?;
        for layer in 1..levels.len() + 3 {
            let group = collected(pieces.iter().map(|piece| {
                match layer {
                    1 => piece.unit as i32,
                    _ => levels
                        .get(layer - 2)
                        .map_or(0, |level| level[frame.first_pixel(piece)]),
                }
            }))?;
            let allowance = |[a, b]: [usize; 2], _: [&Node; 2], _| f64::from(group[a] == group[b]);
            let record = |[kept, gone]: [usize; 2], [a, b]: [&Node; 2]| {
                let node = tree.add(a.size() + b.size(), layer as u8);
                tree.parent[node_of[kept] as usize] = node;
                tree.parent[node_of[gone] as usize] = node;
                node_of[kept] = node;
            };
            fusion.run([0.5, f32::MAX], allowance, record, runner)?;
        }
        Ok(tree)
    }

    /// The borders between pieces. Each island among holes also gets one to a piece nearby, so that
    /// the tree has a single root and a small island goes before a large surface does.
    fn piece_links(&self, runner: &Runner) -> Result<Vec<Link>> {
        let count = self.mosaic.pieces.len();
        let (mut links, mut islands) = (reserved(3 * count)?, Sets::new(count)?);
        self.mosaic.for_each_contact(runner, |a, b, length| {
            islands.join(a as u32, b as u32);
            push(&mut links, Link::new(a as u32, b as u32, length))
        })?;
        for piece in 1..count as u32 {
            if islands.find(piece - 1) != islands.find(piece) {
                push(&mut links, Link::new(piece - 1, piece, 0))?;
                islands.join(piece - 1, piece);
            }
        }
        Ok(links)
    }
}

impl Tree {
    fn add(&mut self, size: f64, layer: u8) -> i32 {
        self.parent.push(-1);
        self.size.push(size as i64);
        self.layer.push(layer);
        self.parent.len() as i32 - 1
    }
}

/// For each node of another tree, the RMS distance of its pixels from their plane, in standard
/// deviations. `leaves` gives each pixel's leaf, counted from 1, and parents follow their children.
pub fn plane_misfits(
    image: RangeImage,
    noise: &Noise,
    leaves: &[i32],
    parent: &[i32],
    runner: &Runner,
) -> Result<Vec<f64>> {
    let frame = Whitened::new(image, noise, runner)?;
    let mut moments =
        Batch::moments_by_label(&Batch::of_labels(&frame, leaves, runner)?, parent.len())?;
    for (node, &parent) in parent.iter().enumerate() {
        let child = moments[node];
        if let Some(parent) = usize::try_from(parent)
            .ok()
            .and_then(|parent| moments.get_mut(parent))
        {
            *parent += &child;
        }
    }
    collected(
        moments
            .iter()
            .map(|moments| (moments.misfit() / moments.count).sqrt()),
    )
}
