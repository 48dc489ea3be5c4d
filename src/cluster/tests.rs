//! Each part against its definition, on random nodes.

use super::*;
use crate::parallel::Runner;
use crate::rng::Rng;

const FEATURES: usize = 11;

/// Points, hits and errors.
fn random_nodes(count: usize, rng: &mut Rng) -> [Vec<f64>; 3] {
    let points = (0..count * FEATURES).map(|_| rng.normal()).collect();
    let hits = (0..count).map(|_| 1.0 + 9.0 * rng.uniform()).collect();
    [points, hits, (0..count).map(|_| rng.uniform()).collect()]
}

fn random_graph(nodes: u32, share: f64, rng: &mut Rng) -> Graph {
    let all = (0..nodes).flat_map(|a| (a + 1..nodes).map(move |b| [a, b]));
    let pairs: Vec<_> = all.filter(|_| rng.uniform() < share).collect();
    let strengths = pairs.iter().map(|_| 0.1 + rng.uniform()).collect();
    Graph { pairs, strengths }
}

/// The mean squared distance between the rows of one node and those of some `others`.
fn mean_squared(nodes: &Nodes, node: usize, others: impl Iterator<Item = usize> + Clone) -> f64 {
    let squared = |other: usize| {
        let terms = nodes.point(node).iter().zip(nodes.point(other));
        terms.map(|(a, b)| (a - b).powi(2)).sum::<f64>() + nodes.errors[node] + nodes.errors[other]
    };
    let total: f64 = others.clone().map(|other| nodes.hits[other]).sum();
    others.map(|o| nodes.hits[o] * squared(o) / total).sum()
}

fn members(labels: &[u32], cluster: u32) -> impl Iterator<Item = usize> + Clone {
    (0..labels.len()).filter(move |&node| labels[node] == cluster)
}

#[test]
fn a_link_is_the_product_of_two_shares() {
    let nearest = [2, 0, 1, -1, -1, -1, 0, 2, 3];
    let squared = [1.0, 2.0, 4.0, f64::NAN, f64::NAN, f64::NAN, 5.0, 5.0, 5.0];
    let links = Links::gather(4, 3, &nearest, &squared, &[2.0, 1.0, 9.0]).unwrap();
    let z = [0.0, -1.0, -3.0].map(f64::exp);
    let link = |i: usize, j: usize| 2.0 * z[i] * z[j] / z.iter().sum::<f64>().powi(2);
    let expected = [link(1, 2), link(0, 1) + 1.0, 1.0, link(0, 2), 1.0];
    assert_eq!(links.graph.pairs, [[0, 1], [0, 2], [0, 3], [1, 2], [2, 3]]);
    assert!((links.graph.strengths.iter().zip(expected)).all(|(a, b)| (a - b).abs() < 1e-12));
    assert_eq!(links.hits, [9.0, 0.0, 2.0, 0.0]);
    assert_eq!(links.squares, [45.0, 0.0, 2.0, 0.0]);
    assert!((links.flatness - 2f64.ln() / 11.0).abs() < 1e-12);
}

#[test]
fn each_split_describes_its_two_parts() {
    let rng = &mut Rng::new(1);
    for share in [0.0, 0.03, 0.2, 1.0] {
        let [points, hits, errors] = random_nodes(30, rng);
        let nodes = Nodes::new(&points, &hits, &errors).unwrap();
        let graph = random_graph(30, share, rng);
        let tree = Tree::new(&nodes, &graph, &Runner::new(1)).unwrap();
        assert_eq!(tree.splits.len(), 29);
        for (step, split) in tree.splits.iter().enumerate() {
            let chosen: Vec<_> = (0..29).map(|other| other <= step).collect();
            let labels: Vec<u32> = tree.branches(&chosen).into_iter().flatten().collect();
            let parts = [split.larger, split.smaller].map(|node| labels[node as usize]);
            let weight = |part| members(&labels, part).map(|node| hits[node]).sum::<f64>();
            let joins = |a: usize, b: usize| [labels[a], labels[b]] == parts;
            let between = graph
                .edges()
                .filter(|&(a, b, _)| joins(a, b) || joins(b, a));
            assert!((between.map(|edge| edge.2).sum::<f64>() - split.link).abs() < 1e-9);
            assert!((weight(parts[0]) - split.larger_weight).abs() < 1e-9);
            assert!((weight(parts[1]) - split.smaller_weight).abs() < 1e-9);
            assert_eq!(
                members(&labels, parts[1]).count() as u32,
                split.smaller_nodes
            );
        }
    }
}

#[test]
fn the_silhouette_is_that_of_root_mean_square_distances() {
    let rng = &mut Rng::new(2);
    let [points, hits, errors] = random_nodes(40, rng);
    let nodes = Nodes::new(&points, &hits, &errors).unwrap();
    let labels: Vec<u32> = (0..40).map(|node| node % 3).collect();
    let score = |node: usize| {
        let to = |shift| mean_squared(&nodes, node, members(&labels, (labels[node] + shift) % 3));
        let (own, other) = (to(0).sqrt(), to(1).min(to(2)).sqrt());
        hits[node] * (other - own) / own.max(other)
    };
    let expected = (0..40).map(score).sum::<f64>() / hits.iter().sum::<f64>();
    assert!((silhouette(&nodes, &labels, &Runner::new(1)).unwrap() - expected).abs() < 1e-12);
}

#[test]
fn no_single_move_improves_k_means() {
    let [points, hits, errors] = random_nodes(25, &mut Rng::new(3));
    let nodes = Nodes::new(&points, &hits, &errors).unwrap();
    let cost = |labels: &[u32]| -> f64 {
        let own = |node: usize| mean_squared(&nodes, node, members(labels, labels[node]));
        (0..25).map(|node| hits[node] * own(node)).sum()
    };
    let labels = k_means(&nodes, 4, 3, &Runner::new(1)).unwrap();
    assert_eq!(labels, k_means(&nodes, 4, 3, &Runner::new(2)).unwrap());
    for (node, cluster) in (0..25).flat_map(|node| (0..4).map(move |cluster| (node, cluster))) {
        let mut moved = labels.clone();
        moved[node] = cluster;
        assert!(cost(&moved) > cost(&labels) - 1e-9);
    }
}

#[test]
fn equal_nodes_still_fill_every_segment() {
    let nodes = Nodes::new(&[7.0; 5], &[1.0; 5], &[0.0; 5]).unwrap();
    let labels = k_means(&nodes, 4, 2, &Runner::new(1)).unwrap();
    assert!((0..4).all(|cluster| labels.contains(&cluster)));
}

#[test]
fn a_misplaced_node_returns_to_its_clique() {
    let mut graph = random_graph(12, 1.0, &mut Rng::new(4));
    for (&[a, b], strength) in graph.pairs.iter().zip(&mut graph.strengths) {
        *strength *= if a / 6 == b / 6 { 1.0 } else { 0.01 };
    }
    let mut labels = [0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1];
    straighten(&mut labels, &[1.0; 12], &graph, &Runner::new(1)).unwrap();
    assert_eq!(labels, [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]);
}

#[test]
fn only_links_across_a_gap_are_weakened() {
    let nodes = Nodes::new(
        &[0.0, 1.0, 2.0, 30.0, 60.0],
        &[2.0, 2.0, 2.0, 9.0, 9.0],
        &[0.0; 5],
    )
    .unwrap();
    let mut graph = Graph {
        pairs: vec![[0, 1], [0, 2], [1, 2], [2, 3], [3, 4]],
        strengths: vec![1.0; 5],
    };
    graph.cut_gaps(&nodes, 5.0).unwrap();
    assert!(graph.strengths[..3].iter().all(|&link| link > 0.99));
    assert!(graph.strengths[3..].iter().all(|&link| link < 1e-6));
}
