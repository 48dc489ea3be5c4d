//! Straightening the borders between clusters, which the tree draws one greedy merge at a time.

use super::{Graph, count_labels};
use crate::error::Result;
use crate::memory::{collected, filled};
use crate::parallel::Runner;

/// The length of a walk along the links. A longer one would wash out small clusters.
const WALK_STEPS: usize = 3;
/// A border moves by about one node a round.
const MAX_ROUNDS: usize = 4;
/// Past this many clusters each has few nodes, and the work, which grows with their number, is
/// not worth it.
const MAX_STRAIGHTENED: usize = 128;
/// The least sum of a node's links, as a share of its hits; about 0.5 is usual. A node with less,
/// such as one that holds a whole group, is linked to itself to make up the rest. Without that,
/// every walk would leave it by its few weak links.
const LEAST_DEGREE: f64 = 0.25;

/// Moves each node to the cluster in which a short random walk from it most likely ends.
///
/// That chance counts relative to how well the cluster holds the walks of its own nodes. Otherwise
/// large clusters would eat small ones. No cluster is lost.
pub fn straighten(labels: &mut [u32], hits: &[f64], graph: &Graph, runner: &Runner) -> Result<()> {
    let nodes = hits.len();
    let count = count_labels(labels, nodes)?;
    graph.check(nodes)?;
    if count > MAX_STRAIGHTENED {
        return Ok(());
    }
    let mut degrees = filled(0.0, nodes)?;
    for (a, b, link) in graph.edges() {
        degrees[a] += link;
        degrees[b] += link;
    }
    let mut stays = filled(0.0, nodes)?;
    for ((stay, degree), hits) in stays.iter_mut().zip(&mut degrees).zip(hits) {
        let linked = std::mem::replace(degree, degree.max(LEAST_DEGREE * hits));
        *stay = 1.0 - linked / *degree;
    }
    for _ in 0..MAX_ROUNDS {
        runner.check()?;
        let chances = walk(labels, count, graph, &degrees, &stays)?;
        let (mut held, mut all) = (vec![0.0; count], vec![0.0; count]);
        for ((&label, chances), degree) in labels.iter().zip(chances.chunks(count)).zip(&degrees) {
            held[label as usize] += degree * chances[label as usize];
            all[label as usize] += degree;
        }
        let mut moved = labels.to_vec();
        let mut occupied = vec![false; count];
        for (label, chances) in moved.iter_mut().zip(chances.chunks(count)) {
            let appeal = |cluster: usize| chances[cluster] * (all[cluster] / held[cluster]);
            let better = |best, other| {
                if appeal(other) > appeal(best) {
                    other
                } else {
                    best
                }
            };
            *label = (0..count).fold(*label as usize, better) as u32;
            occupied[*label as usize] = true;
        }
        if occupied.contains(&false) || moved == labels {
            break;
        }
        labels.copy_from_slice(&moved);
    }
    Ok(())
}

/// For each node and cluster, the chance that a walk from the node ends in the cluster.
fn walk(
    labels: &[u32],
    count: usize,
    graph: &Graph,
    degrees: &[f64],
    stays: &[f64],
) -> Result<Vec<f64>> {
    let mut chances = filled(0.0, labels.len() * count)?;
    for (row, &label) in chances.chunks_mut(count).zip(labels) {
        row[label as usize] = 1.0;
    }
    for _ in 0..WALK_STEPS {
        let mut next = collected(chances.iter().copied())?;
        for (row, stay) in next.chunks_mut(count).zip(stays) {
            row.iter_mut().for_each(|chance| *chance *= stay);
        }
        for (a, b, link) in graph.edges() {
            for (from, to) in [(a, b), (b, a)] {
                let (step, ahead) = (link / degrees[from], &chances[to * count..][..count]);
                let sums = next[from * count..][..count].iter_mut();
                sums.zip(ahead)
                    .for_each(|(sum, ahead)| *sum += step * ahead);
            }
        }
        chances = next;
    }
    Ok(chances)
}
