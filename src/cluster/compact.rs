//! Compact clusters: finding them by k-means, and measuring how compact any clusters are.

use fearless_simd::dispatch;

use super::{Group, Nodes, count_labels, shift, squared_distance};
use crate::error::{Error, Result};
use crate::learn::init::kmeans_plus_plus;
use crate::matrix::Matrix;
use crate::memory::filled;
use crate::parallel::Runner;
use crate::search::{Metric, Space};

/// A sweep moves fewer nodes than the one before; few starts need this many.
const MAX_SWEEPS: usize = 50;

/// The labels with the least weighted sum of squares that `starts` runs of k-means find.
pub fn k_means(nodes: &Nodes, count: usize, starts: u32, runner: &Runner) -> Result<Vec<u32>> {
    if !(1..=nodes.count()).contains(&count) {
        return Err(Error::invalid("there are more segments than nodes"));
    }
    let points = Matrix::new(nodes.points, nodes.features);
    let space = Space::new(Metric::Euclidean, nodes.features);
    let runs = runner.map(0..starts, |start| {
        let alone = Runner::new(1).with_level(runner.level());
        let seeds = kmeans_plus_plus(
            &points,
            Some(nodes.hits),
            &space,
            count,
            start.into(),
            &alone,
        )?;
        dispatch!(runner.level(), _ => descend(nodes, &seeds))
    })?;
    let best = runs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|run| run.1)
        .ok_or_else(|| Error::invalid("k-means needs a start"))
}

/// Hartigan's method: a node moves whenever that lowers the sum of squares, counting the shift of
/// both means. Moving it only to a nearer mean gets stuck much sooner when nodes are heavy.
///
/// Returns the sum of squares and the labels. No cluster is empty.
#[inline(always)]
fn descend(nodes: &Nodes, seeds: &[usize]) -> Result<(f64, Vec<u32>)> {
    let mut labels = filled(0, nodes.count())?;
    for (node, label) in labels.iter_mut().enumerate() {
        let mut least = f64::INFINITY;
        for (cluster, &seed) in (0..).zip(seeds) {
            let squared = squared_distance(nodes.point(node), nodes.point(seed));
            if squared < least {
                (least, *label) = (squared, cluster);
            }
        }
    }
    // Each cluster starts with a node of its own, even if the seeds repeat or coincide.
    let mut taken = filled(false, nodes.count())?;
    for (cluster, &seed) in (0..).zip(seeds) {
        let node = ((seed..nodes.count()).chain(0..seed)).find(|&node| !taken[node]);
        let node = node.expect("there are no more seeds than nodes");
        (labels[node], taken[node]) = (cluster, true);
    }
    let mut groups = summarize(nodes, &labels, seeds.len());
    let mut members = vec![0; seeds.len()];
    labels
        .iter()
        .for_each(|&label| members[label as usize] += 1);

    for _ in 0..MAX_SWEEPS {
        let mut settled = true;
        for (node, label) in labels.iter_mut().enumerate() {
            let (point, weight, from) = (nodes.point(node), nodes.hits[node], *label as usize);
            let remaining = groups[from].weight - weight;
            if members[from] == 1 || remaining <= 0.0 {
                continue;
            }
            let (mut least, mut to) = (f64::INFINITY, from);
            for (cluster, group) in groups.iter().enumerate() {
                let after = if cluster == from {
                    remaining
                } else {
                    group.weight + weight
                };
                let cost = squared_distance(point, &group.mean) * (group.weight / after);
                if cost < least || (cost == least && cluster == from) {
                    (least, to) = (cost, cluster);
                }
            }
            if to != from {
                for (group, change) in [(from, -weight), (to, weight)] {
                    let group = &mut groups[group];
                    group.weight += change;
                    shift(&mut group.mean, point, change / group.weight);
                }
                members[from] -= 1;
                members[to] += 1;
                (*label, settled) = (to as u32, false);
            }
        }
        if settled {
            break;
        }
    }
    let groups = summarize(nodes, &labels, seeds.len());
    let squares = groups.iter().map(|group| group.weight * group.variance);
    Ok((squares.sum(), labels))
}

fn summarize(nodes: &Nodes, labels: &[u32], count: usize) -> Vec<Group> {
    let mut groups = vec![Group::default(); count];
    for (node, &label) in nodes.groups().zip(labels) {
        groups[label as usize].absorb(&node);
    }
    groups
}

/// The weighted mean of (b − a) / max(a, b), where a is the root mean square distance from a node's
/// rows to those of its cluster, and b that to the rows of the nearest other cluster.
///
/// Unlike a mean distance, these follow from each cluster's mean and variance.
pub fn silhouette(nodes: &Nodes, labels: &[u32], runner: &Runner) -> Result<f64> {
    let groups = summarize(nodes, labels, count_labels(labels, nodes.count())?);
    let mut sum = 0.0;
    dispatch!(runner.level(), _ => for (node, &label) in labels.iter().enumerate() {
        let (mut own, mut other) = (0.0, f64::INFINITY);
        for (cluster, group) in (0..).zip(&groups).filter(|(_, group)| group.weight > 0.0) {
            let gap = squared_distance(nodes.point(node), &group.mean);
            let squared = gap + group.variance + nodes.errors[node];
            if cluster == label {
                own = squared;
            } else {
                other = other.min(squared);
            }
        }
        let score = (other.sqrt() - own.sqrt()) / own.max(other).sqrt();
        sum += if score.is_nan() { 0.0 } else { nodes.hits[node] * score };
    });
    Ok(sum / nodes.hits.iter().sum::<f64>())
}
