//! `_core.cluster`: links, the tree and segments.

use numpy::prelude::*;
use numpy::{Ix2, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::{run, values};
use super::intake::Array;
use crate::cluster::{self, Graph, Links, Nodes, Split};

type Flat<'py, T = f64> = Bound<'py, PyArray1<T>>;

/// `kohonen_rs.clusters.nodes.Nodes`: the points, hits and errors.
#[derive(FromPyObject)]
struct NodesSpec<'py>(Array<'py, f64, Ix2>, Array<'py, f64>, Array<'py, f64>);

impl NodesSpec<'_> {
    fn nodes(&self) -> PyResult<Nodes<'_>> {
        let (points, hits) = (values(&self.0, "points")?, values(&self.1, "hits")?);
        Ok(Nodes::new(points, hits, values(&self.2, "errors")?)?)
    }
}

/// The hits, the sums of squares, the flat pairs, their strengths and the flatness.
type Gathered<'py> = (Flat<'py>, Flat<'py>, Flat<'py, u32>, Flat<'py>, f64);

/// The links of rows, given their nearest nodes and the squared distances to those.
#[pyfunction]
fn links<'py>(
    py: Python<'py>,
    nodes: usize,
    nearest: Array<isize, Ix2>,
    squared: Array<f64, Ix2>,
    weights: Array<f64>,
) -> PyResult<Gathered<'py>> {
    let (k, weights) = (nearest.shape()[1], values(&weights, "weights")?);
    let (nearest, squared) = (values(&nearest, "nearest")?, values(&squared, "squared")?);
    let links = run(py, Some(1), |_| {
        Links::gather(nodes, k, nearest, squared, weights)
    })?;
    Ok((
        links.hits.into_pyarray(py),
        links.squares.into_pyarray(py),
        links.graph.pairs.into_flattened().into_pyarray(py),
        links.graph.strengths.into_pyarray(py),
        links.flatness,
    ))
}

/// The tree of clusters, with the links and the hits that it was made from.
#[pyclass(frozen)]
struct Tree(cluster::Tree, Graph, Vec<f64>);

#[pymethods]
impl Tree {
    #[new]
    fn new(
        py: Python,
        nodes: NodesSpec,
        pairs: Array<u32, Ix2>,
        strengths: Array<f64>,
        crowd: f64,
    ) -> PyResult<Self> {
        let hits = nodes.1.to_vec()?;
        let nodes = nodes.nodes()?;
        let mut graph = Graph {
            pairs: values(&pairs, "pairs")?.as_chunks().0.to_vec(),
            strengths: strengths.to_vec()?,
        };
        let tree = run(py, Some(1), |runner| {
            graph.cut_gaps(&nodes, crowd)?;
            cluster::Tree::new(&nodes, &graph, runner)
        })?;
        Ok(Self(tree, graph, hits))
    }

    /// For each split from the root down, the fields of `kohonen_rs.clusters.tree.Splits`.
    fn splits<'py>(&self, py: Python<'py>) -> Flat<'py> {
        let fields = |split: &Split| {
            [
                split.larger.into(),
                split.smaller.into(),
                split.larger_weight,
                split.smaller_weight,
                split.smaller_nodes.into(),
                split.link,
                split.leak,
                split.border_density,
            ]
        };
        PyArray1::from_iter(py, self.0.splits.iter().flat_map(fields))
    }

    /// Each node's branch after the chosen splits, or −1.
    fn branches<'py>(&self, py: Python<'py>, chosen: Array<bool>) -> PyResult<Flat<'py, isize>> {
        if chosen.len() != self.0.splits.len() {
            return Err(PyValueError::new_err("there must be a mark for each split"));
        }
        let labels = self.0.branches(values(&chosen, "chosen")?).into_iter();
        let labels = labels.map(|label| label.map_or(-1, |label| label as isize));
        Ok(PyArray1::from_iter(py, labels))
    }

    fn straighten<'py>(&self, py: Python<'py>, labels: Array<u32>) -> PyResult<Flat<'py, u32>> {
        let mut labels = labels.to_vec()?;
        run(py, Some(1), |runner| {
            cluster::straighten(&mut labels, &self.2, &self.1, runner)
        })?;
        Ok(labels.into_pyarray(py))
    }
}

#[pyfunction]
fn k_means<'py>(
    py: Python<'py>,
    nodes: NodesSpec,
    count: usize,
    starts: u32,
    n_jobs: Option<isize>,
) -> PyResult<Flat<'py, u32>> {
    let nodes = nodes.nodes()?;
    let labels = run(py, n_jobs, |runner| {
        cluster::k_means(&nodes, count, starts, runner)
    })?;
    Ok(labels.into_pyarray(py))
}

#[pyfunction]
fn silhouette(py: Python, nodes: NodesSpec, labels: Array<u32>) -> PyResult<f64> {
    let (nodes, labels) = (nodes.nodes()?, values(&labels, "labels")?);
    run(py, Some(1), |runner| {
        cluster::silhouette(&nodes, labels, runner)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tree>()?;
    module.add_function(wrap_pyfunction!(links, module)?)?;
    module.add_function(wrap_pyfunction!(k_means, module)?)?;
    module.add_function(wrap_pyfunction!(silhouette, module)?)
}
