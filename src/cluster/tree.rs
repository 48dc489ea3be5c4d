//! The tree of clusters: nodes merge along their links, the most alike first.
//!
//! ```text
//! until one cluster is left:
//!     rate each pair of linked clusters by its affinity
//!     merge all pairs that are each other's best partner
//!     add up the links of the merged clusters
//! ```
//!
//! The affinity of a larger and a smaller cluster is their link, divided by
//! 1. their weights, mostly the smaller one's, since more rows make more links by chance;
//! 2. the mean squared distance between their rows, so that clusters do not creep along a bridge;
//! 3. the mean squared length of their links, which is large where they span a gap.

use fearless_simd::dispatch;

use super::{Graph, Group, Nodes, squared_distance};
use crate::error::Result;
use crate::memory::{collected, filled, push};
use crate::parallel::Runner;

/// The powers of the smaller and the larger weight in the affinity. With 1 and 0 it would be the
/// link for each row of the smaller; a little more makes clusters of like size, and did best on
/// labelled data.
const WEIGHT_POWERS: (f64, f64) = (1.25, 0.25);
/// Stands for the link between clusters that have none. It only has to rank below real ones.
const NO_LINK: f64 = 1e-30;

/// One merge, seen from above: the smaller part leaves the larger. A part is named by a node.
#[derive(Debug, Clone, Copy)]
pub struct Split {
    /// The larger part, whose name the whole has too.
    pub larger: u32,
    /// The smaller part.
    pub smaller: u32,
    /// The weight of the larger part's rows.
    pub larger_weight: f64,
    /// The weight of the smaller part's rows.
    pub smaller_weight: f64,
    /// The number of nodes in the smaller part.
    pub smaller_nodes: u32,
    /// The sum of the links between the parts.
    pub link: f64,
    /// The sum of all links that leave the larger part.
    pub leak: f64,
    /// The hits of the nodes on the border, over those of a usual node in the sparser part. It is
    /// below 1 where the border runs through a valley of density.
    pub border_density: f64,
    /// The affinity, or that of a merge inside the parts if that is lower.
    pub height: f64,
}

/// All merges, from the root down.
#[derive(Debug, Clone)]
pub struct Tree {
    /// One fewer than there are nodes. Each comes after the split that made its whole.
    pub splits: Vec<Split>,
}

struct Cluster {
    rows: Group,
    nodes: u32,
    /// The sum of the squares of its nodes' hits.
    squared_hits: f64,
    height: f64,
}

impl Cluster {
    /// The hits of the node that a random row of the cluster has.
    fn usual_hits(&self) -> f64 {
        self.squared_hits / self.rows.weight
    }
}

/// All links between two clusters.
#[derive(Clone, Copy)]
struct Bundle {
    ends: [usize; 2],
    link: f64,
    /// Σ link × squared length.
    lengths: f64,
    /// Σ link × the mean hits of its two nodes.
    hits: f64,
    /// None until it is computed, and again once either cluster has grown.
    affinity: Option<f64>,
}

impl Bundle {
    fn new(a: usize, b: usize, link: f64, squared_length: f64, hits: f64) -> Self {
        Self {
            ends: [a, b],
            link,
            lengths: link * squared_length,
            hits: link * hits,
            affinity: None,
        }
    }

    fn larger_first(&self, clusters: &[Cluster]) -> [usize; 2] {
        let [a, b] = self.ends;
        let in_order = clusters[a].rows.weight >= clusters[b].rows.weight;
        if in_order { [a, b] } else { [b, a] }
    }

    #[inline(always)]
    fn rate(&self, clusters: &[Cluster]) -> f64 {
        let [larger, smaller] = self.larger_first(clusters).map(|end| &clusters[end].rows);
        let apart =
            larger.variance + smaller.variance + squared_distance(&larger.mean, &smaller.mean);
        let weights = smaller.weight.powf(WEIGHT_POWERS.0) * larger.weight.powf(WEIGHT_POWERS.1);
        self.link / (weights * apart * (self.lengths / self.link)).max(f64::MIN_POSITIVE)
    }
}

impl Tree {
    /// Merges the nodes along the links of `graph`.
    pub fn new(nodes: &Nodes, graph: &Graph, runner: &Runner) -> Result<Self> {
        graph.check(nodes.count())?;
        let mut clusters = collected(nodes.groups().map(|rows| Cluster {
            squared_hits: rows.weight * rows.weight,
            rows,
            nodes: 1,
            height: f64::INFINITY,
        }))?;
        let mut bundles = collected(graph.edges().map(|(a, b, link)| {
            let squared_length = squared_distance(nodes.point(a), nodes.point(b));
            let hits = (nodes.hits[a] + nodes.hits[b]) / 2.0;
            Bundle::new(a, b, link, squared_length, hits)
        }))?;
        let mut splits = Vec::new();
        while splits.len() + 1 < nodes.count() {
            runner.check()?;
            if bundles.is_empty() {
                bundles = between_islands(&clusters)?;
            }
            dispatch!(runner.level(), _ => for bundle in &mut bundles {
                bundle.affinity = Some(bundle.affinity.unwrap_or_else(|| bundle.rate(&clusters)));
            });
            let merged = splits.len();
            merge_best_partners(&mut clusters, &bundles, &mut splits)?;
            reconnect(&mut bundles, &splits[merged..], nodes.count())?;
        }
        // The sort is stable, so among equal heights a later merge stays above an earlier one.
        splits.reverse();
        splits.sort_by(|a, b| a.height.total_cmp(&b.height));
        Ok(Self { splits })
    }

    /// Each node's branch after the `chosen` splits, which are marked in the order of all.
    ///
    /// A part that leaves by a split which is passed over on the way has no branch, and is `None`.
    pub fn branches(&self, chosen: &[bool]) -> Vec<Option<u32>> {
        let mut labels = vec![Some(0); self.splits.len() + 1];
        let (last, mut count) = (chosen.iter().rposition(|&chosen| chosen), 0);
        for (step, (split, &chosen)) in self.splits.iter().zip(chosen).enumerate() {
            count += u32::from(chosen);
            labels[split.smaller as usize] = match chosen {
                true => Some(count),
                false if Some(step) < last => None,
                false => labels[split.larger as usize],
            };
        }
        labels
    }
}

/// Bundles between all clusters that are left, so that they merge by weight and distance alone.
fn between_islands(clusters: &[Cluster]) -> Result<Vec<Bundle>> {
    let left: Vec<_> = (0..clusters.len())
        .filter(|&cluster| clusters[cluster].nodes > 0)
        .collect();
    let mut bundles = Vec::new();
    for (rank, &a) in left.iter().enumerate() {
        for &b in &left[rank + 1..] {
            push(&mut bundles, Bundle::new(a, b, NO_LINK, 1.0, 0.0))?;
        }
    }
    Ok(bundles)
}

/// The first of the best bundles is the best of both its ends, so at least one pair merges.
fn merge_best_partners(
    clusters: &mut [Cluster],
    bundles: &[Bundle],
    splits: &mut Vec<Split>,
) -> Result<()> {
    let affinity = |index: usize| bundles[index].affinity.unwrap_or_default();
    let (mut best, mut leaks) = (filled(None, clusters.len())?, filled(0.0, clusters.len())?);
    for (index, bundle) in bundles.iter().enumerate() {
        for end in bundle.ends {
            leaks[end] += bundle.link;
            if best[end].is_none_or(|other| affinity(index).total_cmp(&affinity(other)).is_gt()) {
                best[end] = Some(index);
            }
        }
    }
    for (index, bundle) in bundles.iter().enumerate() {
        if bundle.ends.iter().any(|&end| best[end] != Some(index)) {
            continue;
        }
        let [a, b] = bundle.larger_first(clusters);
        let [larger, smaller] = (clusters.get_disjoint_mut([a, b])).expect("the ends differ");
        larger.height = affinity(index).min(larger.height).min(smaller.height);
        let usual_hits = larger.usual_hits().min(smaller.usual_hits());
        let split = Split {
            larger: a as u32,
            smaller: b as u32,
            larger_weight: larger.rows.weight,
            smaller_weight: smaller.rows.weight,
            smaller_nodes: smaller.nodes,
            link: bundle.link,
            leak: leaks[a],
            border_density: bundle.hits / bundle.link / usual_hits,
            height: larger.height,
        };
        push(splits, split)?;
        larger.rows.absorb(&std::mem::take(&mut smaller.rows));
        larger.nodes += std::mem::take(&mut smaller.nodes);
        larger.squared_hits += smaller.squared_hits;
    }
    Ok(())
}

/// Moves the bundles of the parts that have just merged to their wholes.
fn reconnect(bundles: &mut Vec<Bundle>, merged: &[Split], nodes: usize) -> Result<()> {
    let mut wholes = filled(None, nodes)?;
    for split in merged {
        for part in [split.larger, split.smaller] {
            wholes[part as usize] = Some(split.larger as usize);
        }
    }
    for bundle in bundles.iter_mut() {
        if bundle.ends.iter().any(|&end| wholes[end].is_some()) {
            let [a, b] = bundle.ends.map(|end| wholes[end].unwrap_or(end));
            (bundle.ends, bundle.affinity) = ([a.min(b), a.max(b)], None);
        }
    }
    bundles.retain(|bundle| bundle.ends[0] != bundle.ends[1]);
    bundles.sort_by_key(|bundle| bundle.ends);
    bundles.dedup_by(|next, kept| {
        let same = next.ends == kept.ends;
        if same {
            kept.link += next.link;
            kept.lengths += next.lengths;
            kept.hits += next.hits;
        }
        same
    });
    Ok(())
}
