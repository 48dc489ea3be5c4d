//! The layers of the multilayer map, on each pixel's position, normal, H and K.
//!
//! After each group is scaled, the distance is a‖p − wₚ‖ + b‖n − wₙ‖ + c|H − w_H| + d|K − w_K|.
//! The weights a to d are multiplied into the vectors.

use crate::error::{Error, Result};
use crate::learn::batch::{self, Pass};
use crate::learn::lattice::Lattice;
use crate::learn::neighborhood::Neighborhood;
use crate::learn::schedule::{Decay, Schedule};
use crate::matrix::Matrix;
use crate::memory::{collected, filled};
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::search::{Metric, Searcher, Space};
use crate::surface::vector::{minus, norm};
use crate::surface::{FeatureSlices, Noise, RangeImage, quantile};

/// x, y, z, the normal, H and K.
pub type Vector = [f32; 8];

/// The groups end after the position, the normal, H and K.
const METRIC: Metric = Metric::GroupNorms { ends: 0b1110_0100 };
const EPOCHS: u64 = 12;
/// All epochs but the last see a sample of this many inputs for each unit.
const SAMPLE_PER_UNIT: usize = 32;
/// Curvature is scaled to 1 at a radius of this many footprints, unless the frame's is mostly more.
const RADIUS: f64 = 25.0;
/// The quantiles of the distance from the frame's middle, and of |H|, that are scaled to 1.
const REACH_QUANTILE: f64 = 0.7;
const BEND_QUANTILE: f64 = 0.9;
/// Creases and jumps give curvatures of any size, so scaled ones are held within this.
const SHARPEST: f64 = 2.0;
/// The neighborhood shrinks from this share of the map's side to this many units.
const FIRST_SIGMA: f64 = 0.3;
const LAST_SIGMA: f64 = 0.25;
/// The pixels in one job.
const JOB: usize = 1 << 14;

/// Writes the scaled and weighted vector of each pixel that has a normal, in their order.
pub fn feature_vectors(
    image: RangeImage,
    noise: &Noise,
    features: FeatureSlices,
    [a, b, c, d]: [f64; 4],
    vectors: &mut [Vector],
    runner: &Runner,
) -> Result<()> {
    features.check(&image)?;
    let FeatureSlices {
        normals,
        mean,
        gaussian,
    } = features;
    let valid = |at: &usize| !mean[*at].is_nan();
    let counts = collected(
        mean.chunks(JOB)
            .map(|part| part.iter().filter(|h| !h.is_nan()).count()),
    )?;
    if counts.iter().sum::<usize>() != vectors.len() {
        return Err(Error::invalid(
            "there must be a vector for each valid pixel",
        ));
    }
    let point = |at: usize| {
        image
            .point(at / image.width, at % image.width)
            .unwrap_or_default()
    };
    let sample: Vec<usize> = (0..mean.len())
        .filter(valid)
        .step_by((vectors.len() / 4096) | 1)
        .collect();
    let typical = |value: &dyn Fn(usize) -> f64, share| {
        quantile(sample.iter().map(|&at| value(at)), share).unwrap_or(0.0)
    };
    let middle = [0, 1, 2].map(|axis| typical(&|at| point(at)[axis], 0.5));
    let reach = typical(&|at| norm(minus(point(at), middle)), REACH_QUANTILE).max(noise.footprint);
    let bend =
        typical(&|at| mean[at].abs().into(), BEND_QUANTILE).max(1.0 / (RADIUS * noise.footprint));

    let mut rest = vectors;
    let parts = counts
        .iter()
        .map(|&count| rest.split_off_mut(..count).unwrap_or_default());
    runner.for_each(parts.enumerate(), |(job, part)| {
        for (vector, at) in part.iter_mut().zip((job * JOB..mean.len()).filter(valid)) {
            let [x, y, z] =
                minus(point(at), middle).map(|offset| a * (offset / reach).clamp(-1e3, 1e3));
            let [nx, ny, nz] = normals[at].map(|component| b * f64::from(component));
            let h = c * (f64::from(mean[at]) / bend).clamp(-SHARPEST, SHARPEST);
            let k = d * (f64::from(gaussian[at]) / bend / bend).clamp(-SHARPEST, SHARPEST);
            *vector = [x, y, z, nx, ny, nz, h, k].map(|value| value as f32);
        }
        Ok(())
    })
}

/// Trains a map of `side`×`side` units by the batch rule. Returns the weights of the units that win
/// an input, and for each input its winner among those.
pub fn train_layer(
    inputs: &[Vector],
    side: usize,
    runner: &Runner,
) -> Result<(Vec<Vector>, Vec<u32>)> {
    if inputs.is_empty() {
        return Ok(Default::default());
    }
    let (lattice, space) = (Lattice::rectangular(&[side, side])?, Space::new(METRIC, 8));
    let sigma = Schedule::new(
        "sigma",
        (FIRST_SIGMA * side as f64, LAST_SIGMA),
        Decay::Exponential,
    )?;
    let mut rng = Rng::new(0);
    let mut draw = |count: usize| collected((0..count).map(|_| inputs[rng.below(inputs.len())]));
    let start = collected(
        draw(lattice.units())?
            .as_flattened()
            .iter()
            .map(|&w| w.into()),
    )?;
    let wanted = SAMPLE_PER_UNIT * lattice.units();
    let sampled = if wanted < inputs.len() { EPOCHS - 1 } else { 0 };
    let samples = draw(sampled as usize * wanted)?;
    let mut samples = samples.chunks(wanted);
    let passes = (0..EPOCHS).map(|index| Pass {
        rows: matrix(samples.next().unwrap_or(inputs)),
        row_weights: None,
        map: Some((&lattice, Neighborhood::Gaussian, sigma.at(index, EPOCHS))),
    });
    let weights = batch::train(start, &space, passes, runner)?;

    let searcher = Searcher::new(weights, space)?;
    let mut winners = searcher.winners(&matrix(inputs), runner)?;
    let (mut numbers, mut won) = (filled(None, lattice.units())?, Vec::new());
    for winner in &mut winners {
        *winner = *numbers[*winner as usize].get_or_insert_with(|| {
            won.push(searcher.codebook().as_chunks::<8>().0[*winner as usize].map(|w| w as f32));
            won.len() as u32 - 1
        });
    }
    Ok((won, winners))
}

fn matrix(vectors: &[Vector]) -> Matrix<'_> {
    Matrix::new(vectors.as_flattened(), 8)
}

/// For each node of a tree, the RMS spread of the normals and curvatures under it. `leaves` gives
/// each vector's leaf, and parents follow their children.
pub fn spreads(vectors: &[Vector], leaves: &[u32], parent: &[i32]) -> Result<Vec<f64>> {
    // The five sums, the sum of squares and the count.
    let mut nodes = filled([0.0; 7], parent.len())?;
    let add = |nodes: &mut [[f64; 7]], node: usize, terms: [f64; 7]| {
        if let Some(sums) = nodes.get_mut(node) {
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term);
        }
    };
    for (vector, &leaf) in vectors.iter().zip(leaves) {
        let [_, _, _, x, y, z, h, k] = vector.map(f64::from);
        let squares = x * x + y * y + z * z + h * h + k * k;
        add(&mut nodes, leaf as usize, [x, y, z, h, k, squares, 1.0]);
    }
    for (node, &parent) in parent
        .iter()
        .enumerate()
        .filter(|(_, parent)| **parent >= 0)
    {
        let child = nodes[node];
        add(&mut nodes, parent as usize, child);
    }
    collected(nodes.iter().map(|[sums @ .., squares, count]| {
        let explained = sums.iter().map(|sum| sum * sum).sum::<f64>() / count;
        ((squares - explained).max(0.0) / count).sqrt()
    }))
}
