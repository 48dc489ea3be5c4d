//! Links between nodes that share rows.
//!
//! Each row spreads its weight over its few nearest nodes, in shares z that fall with the distance.
//! The link between nodes a and b is Σ z_a z_b over all rows. It is strong inside a cloud of rows
//! and weak across a gap, whatever the cloud's shape or density.

use rustc_hash::FxHashMap;

use super::{Nodes, squared_distance};
use crate::error::{Error, Result};
use crate::memory::{collected, filled};

/// The farthest of a row's nodes gets e⁻³, a twentieth, of the share of the nearest.
const FALLOFF: f64 = 3.0;
/// The most that one row adds to [`Links::flatness`]. Data along a line gives about 1.
const MAX_FLATNESS: f64 = 3.0;

/// A link this many times longer than the grain of the data at its ends is halved, and a longer one
/// soon vanishes. Along a line of nodes, the longest links are 4.
const GAP: f64 = 4.5;
/// The least share of a link that is left.
const FAINTEST: f64 = 1e-12;

/// Pairs of different nodes, each with the strength of its link.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Graph {
    /// The lower node comes first.
    pub pairs: Vec<[u32; 2]>,
    /// One for each pair; positive.
    pub strengths: Vec<f64>,
}

impl Graph {
    /// Fails unless this is a graph on so many nodes. It may come from a file.
    pub(super) fn check(&self, nodes: usize) -> Result<()> {
        let fits = self.pairs.len() == self.strengths.len()
            && (self.pairs.iter()).all(|&[a, b]| a < b && (b as usize) < nodes)
            && (self.strengths.iter()).all(|&value| value > 0.0 && value.is_finite());
        (fits.then_some(())).ok_or_else(|| Error::invalid("the links do not fit the nodes"))
    }

    /// Weakens the links that span a gap.
    ///
    /// A tight group may have fewer nodes than a row links, so its rows reach out to other groups,
    /// however far. The grain at a link's ends is the spacing of the nodes at the finer end, or the
    /// scatter of the rows if that is larger. A node that holds a `crowd` of rows may be a whole
    /// group, whose spacing is the gap itself, so it counts as finely spaced.
    pub fn cut_gaps(&mut self, nodes: &Nodes, crowd: f64) -> Result<()> {
        self.check(nodes.count())?;
        let lengths = collected(
            (self.edges()).map(|(a, b, _)| squared_distance(nodes.point(a), nodes.point(b))),
        )?;
        let mut spacings = filled(f64::INFINITY, nodes.count())?;
        for (pair, &length) in self.pairs.iter().zip(&lengths) {
            for &end in pair {
                spacings[end as usize] = spacings[end as usize].min(length);
            }
        }
        let mut sorted = spacings.clone();
        let fine = *sorted
            .select_nth_unstable_by(nodes.count() / 4, f64::total_cmp)
            .1;
        let spacing = |node: usize| match nodes.hits[node] >= crowd {
            true => spacings[node].min(fine),
            false => spacings[node],
        };
        for ((pair, strength), length) in self.pairs.iter().zip(&mut self.strengths).zip(lengths) {
            let [a, b] = pair.map(|end| end as usize);
            let [(a_hits, a_error), (b_hits, b_error)] =
                [a, b].map(|n| (nodes.hits[n], nodes.errors[n]));
            let scatter = (a_hits * a_error + b_hits * b_error) / (a_hits + b_hits);
            let grain = (spacing(a).min(spacing(b))).max(scatter);
            let excess = length / (GAP * GAP * grain).max(f64::MIN_POSITIVE);
            *strength =
                (*strength * (1.0 + excess.powi(4)).recip().max(FAINTEST)).max(f64::MIN_POSITIVE);
        }
        Ok(())
    }

    pub(super) fn edges(&self) -> impl ExactSizeIterator<Item = (usize, usize, f64)> {
        let edges = self.pairs.iter().zip(&self.strengths);
        edges.map(|(&[a, b], &strength)| (a as usize, b as usize, strength))
    }
}

/// What some rows say about the nodes.
#[derive(Debug, Clone)]
pub struct Links {
    /// The weight of the rows that each node is nearest to.
    pub hits: Vec<f64>,
    /// The weighted sum of those rows' squared distances from it.
    pub squares: Vec<f64>,
    /// The links, in the order of their pairs.
    pub graph: Graph,
    /// The mean of ln(distance to a row's farthest node / distance to its second). In a cloud of
    /// D dimensions that is about 1 / D.
    pub flatness: f64,
}

impl Links {
    /// Takes each row's `k` nearest nodes and its squared distances to them, nearest first. A row
    /// whose nodes are negative has no value, and is skipped.
    pub fn gather(
        nodes: usize,
        k: usize,
        nearest: &[isize],
        squared: &[f64],
        weights: &[f64],
    ) -> Result<Self> {
        let sizes_fit = k > 0 && [nearest.len(), squared.len()] == [k * weights.len(); 2];
        if !sizes_fit || nearest.iter().any(|&node| node >= nodes as isize) {
            return Err(Error::invalid("the rows' nearest nodes do not fit"));
        }
        let (mut hits, mut squares) = (filled(0.0, nodes)?, filled(0.0, nodes)?);
        let mut sums = FxHashMap::<u64, f64>::default();
        let (mut shares, mut flatness, mut measured) = (vec![0.0; k], 0.0, 0.0);
        for ((near, squared), &weight) in nearest.chunks(k).zip(squared.chunks(k)).zip(weights) {
            if weight == 0.0 || near.iter().any(|&node| node < 0) {
                continue;
            }
            let (first, last) = (squared[0], squared[k - 1]);
            hits[near[0] as usize] += weight;
            squares[near[0] as usize] += weight * first;
            if k > 2 && squared[1] > 0.0 {
                flatness += weight * ((last / squared[1]).ln() / 2.0).min(MAX_FLATNESS);
                measured += weight;
            }
            let range = (last - first).max(f64::MIN_POSITIVE);
            for (share, squared) in shares.iter_mut().zip(squared) {
                *share = (-FALLOFF * (squared - first) / range).exp();
            }
            let factor = weight / shares.iter().sum::<f64>().powi(2);
            for (i, &a) in near.iter().enumerate() {
                for (j, &b) in near[..i].iter().enumerate() {
                    let pair = (a.min(b) as u64) << 32 | a.max(b) as u64;
                    *sums.entry(pair).or_default() += factor * shares[i] * shares[j];
                }
            }
        }
        sums.retain(|_, strength| *strength > 0.0);
        let mut links = collected(sums.into_iter())?;
        links.sort_unstable_by_key(|&(pair, _)| pair);
        let graph = Graph {
            pairs: collected((links.iter()).map(|&(pair, _)| [(pair >> 32) as u32, pair as u32]))?,
            strengths: collected(links.iter().map(|&(_, strength)| strength))?,
        };
        Ok(Self {
            hits,
            squares,
            graph,
            flatness: if measured > 0.0 {
                flatness / measured
            } else {
                0.0
            },
        })
    }
}
