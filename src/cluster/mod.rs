//! From a map's units to clusters.
//!
//! The units that take part are called nodes. Rows tie them together by [`Links`], the [`Tree`]
//! joins them along those links, and [`k_means`] cuts data without natural groups into segments.
//! Only the links depend on the number of rows.

mod borders;
mod compact;
mod links;
#[cfg(test)]
mod tests;
mod tree;

pub use self::borders::straighten;
pub use self::compact::{k_means, silhouette};
pub use self::links::{Graph, Links};
pub use self::tree::{Split, Tree};
use crate::error::{Error, Result};
use crate::learn::squared_distance;

/// Points in Euclidean space, each standing for the rows that are nearest to it.
#[derive(Debug, Clone, Copy)]
pub struct Nodes<'a> {
    points: &'a [f64],
    features: usize,
    hits: &'a [f64],
    errors: &'a [f64],
}

impl<'a> Nodes<'a> {
    /// Takes the row-major points, the weight of each one's rows, and their mean squared distance
    /// from it.
    pub fn new(points: &'a [f64], hits: &'a [f64], errors: &'a [f64]) -> Result<Self> {
        let features = points.len() / hits.len().max(1);
        if features == 0 || points.len() != features * hits.len() || errors.len() != hits.len() {
            return Err(Error::invalid("the nodes' arrays differ in size"));
        }
        if !hits.iter().all(|&hit| hit > 0.0 && hit.is_finite()) {
            return Err(Error::invalid("every node needs a positive weight"));
        }
        Ok(Self {
            points,
            features,
            hits,
            errors,
        })
    }

    fn count(&self) -> usize {
        self.hits.len()
    }

    #[inline(always)]
    fn point(&self, node: usize) -> &'a [f64] {
        &self.points[node * self.features..][..self.features]
    }

    /// Each node as a group of its own.
    fn groups(&self) -> impl ExactSizeIterator<Item = Group> {
        (0..self.count()).map(|node| Group {
            mean: self.point(node).to_vec(),
            weight: self.hits[node],
            variance: self.errors[node],
        })
    }
}

/// The rows of some nodes, in summary.
#[derive(Debug, Clone, Default)]
struct Group {
    mean: Vec<f64>,
    weight: f64,
    /// The rows' mean squared distance from `mean`.
    variance: f64,
}

impl Group {
    /// Takes in the rows of another group. Only differences are squared, so a group that lies far
    /// from the origin keeps its digits.
    fn absorb(&mut self, other: &Self) {
        if self.weight == 0.0 {
            return self.clone_from(other);
        }
        let total = self.weight + other.weight;
        let (own, added) = (self.weight / total, other.weight / total);
        self.variance = own * self.variance
            + added * other.variance
            + own * added * squared_distance(&self.mean, &other.mean);
        shift(&mut self.mean, &other.mean, added);
        self.weight = total;
    }
}

/// Moves `mean` by `share` of the way to `point`.
#[inline(always)]
fn shift(mean: &mut [f64], point: &[f64], share: f64) {
    (mean.iter_mut().zip(point)).for_each(|(mean, x)| *mean += share * (x - *mean));
}

/// The number of clusters in a labelling of `nodes` nodes.
fn count_labels(labels: &[u32], nodes: usize) -> Result<usize> {
    match labels.iter().max() {
        Some(&last) if labels.len() == nodes && (last as usize) < nodes => Ok(last as usize + 1),
        _ => Err(Error::invalid("the labels do not fit the nodes")),
    }
}
