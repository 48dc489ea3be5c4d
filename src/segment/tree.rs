//! The abstraction tree: a binary tree over a patchwork's pieces, in which every plane, surface
//! and object is a node.

use super::fuse::{Fusion, Link, Model};
use super::mosaic::Mosaic;
use super::patchwork::Patchwork;
use super::plane::Moments;
use super::sets::Sets;
use super::whitened::Whitened;
use crate::error::{Error, Result};
use crate::memory::{collected, filled, push, reserved};
use crate::parallel::Runner;

/// The weight of a node's squared size beside its χ². It only breaks ties.
const BALANCE: f64 = 1e-4;
/// The pieces in one job.
const JOB: usize = 64;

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
        self.0.misfit() + BALANCE * self.0.count * self.0.count
    }

    fn size(&self) -> f64 {
        self.0.count
    }
}

impl Patchwork {
    /// The tree, with each pixel's leaf written to `leaves`, counted from 1. `levels` gives each
    /// unit's group at each level above the units, finest first.
    pub fn tree(
        &self,
        frame: &Whitened,
        levels: &[&[u32]],
        leaves: &mut [i32],
        runner: &Runner,
    ) -> Result<Tree> {
        self.check(frame)?;
        if levels.iter().any(|level| level.len() != self.units.len()) {
            return Err(Error::invalid("a level must hold a group for each unit"));
        }
        let pieces = self.mosaic.pieces()?;
        self.mosaic
            .paint(frame, |piece, _| piece as i32 + 1, leaves, runner)?;
        let mut nodes = filled(Node(Moments::default()), pieces.len())?;
        runner.for_each(nodes.chunks_mut(JOB).zip(pieces.chunks(JOB)), |(nodes, pieces)| {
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
        let mut fusion = Fusion::new(nodes, self.piece_links(frame, pieces.len(), runner)?)?;
        for layer in 1..levels.len() + 3 {
            let group = collected(pieces.iter().map(|piece| {
                match layer {
                    1 => piece.unit,
                    _ => levels
                        .get(layer - 2)
                        .map_or(0, |level| level[piece.unit as usize]),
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
    fn piece_links(&self, frame: &Whitened, count: usize, runner: &Runner) -> Result<Vec<Link>> {
        let (mut links, mut islands) = (reserved(3 * count)?, Sets::new(count)?);
        for district in 0..frame.grid.districts() {
            runner.check()?;
            self.mosaic.contacts::<true>(district, |at| {
                let [a, b] = at.indices;
                islands.join(a, b);
                push(&mut links, Link::new(a, b, at.length))
            })?;
        }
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
    frame: &Whitened,
    leaves: &[i32],
    parent: &[i32],
    runner: &Runner,
) -> Result<Vec<f64>> {
    let mut moments = Mosaic::of_labels(frame, leaves, runner)?
        .1
        .moments_by_label(parent.len())?;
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
