//! Color quantization by competitive learning.
//!
//! The distinct colors, weighted by their counts, are the training rows. The units start from
//! k-means++ and follow the batch rule: first on a small share of the rows, then on all.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::grid::Grid;
use super::image::{Layout, Source};
use super::rect::Rect;
use super::samples::Samples;
use crate::error::{Error, Result};
use crate::learn::batch::Epoch;
use crate::learn::init::kmeans_plus_plus;
use crate::matrix::Matrix;
use crate::memory;
use crate::parallel::Runner;
use crate::rng;
use crate::search::{Metric, Searcher, Space};

/// About this many pixels are counted, at most.
const COUNTED: usize = 1 << 17;
const BAND_PIXELS: usize = 1 << 15;

/// The samples of one pixel, 16 bits each.
type Color = u64;
type Counts = HashMap<Color, u32, BuildHasherDefault<ColorHasher>>;

/// The standard hasher would take most of the time.
#[derive(Default)]
struct ColorHasher(u64);

impl Hasher for ColorHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, value: u64) {
        self.0 = rng::hash(self.0, value);
    }
}

fn packed(pixel: &[u16]) -> Color {
    pixel
        .iter()
        .rev()
        .fold(0, |color, &sample| color << 16 | u64::from(sample))
}

fn unpacked(color: Color, channels: usize) -> impl Iterator<Item = u16> {
    (0..channels).map(move |channel| (color >> (16 * channel)) as u16)
}

fn bands(layout: &Layout) -> Grid {
    Grid::bands(layout.area(), BAND_PIXELS)
}

fn samples(image: &dyn Source, band: Rect) -> Result<Vec<u16>> {
    let layout = image.layout();
    Ok(Samples::new(
        &layout,
        &image.pixels(band)?,
        band.width,
        0..layout.channels,
    )
    .values)
}

/// Reduces an image to at most `colors` colors. Fills `indices`, one for each pixel, and returns
/// the samples of the palette. An image that has no more colors keeps them exactly.
pub fn palette(
    runner: &Runner,
    image: &dyn Source,
    colors: usize,
    seed: u64,
    mut indices: &mut [u8],
) -> Result<Vec<u16>> {
    let layout = image.layout();
    layout.validate()?;
    if !(1..=256).contains(&colors) || indices.len() != layout.area().pixels() {
        return Err(Error::invalid(
            "a palette needs 1 to 256 colors, and an index for each pixel",
        ));
    }
    // The counts, and each thread's stack and band.
    memory::ensure_room(runner.threads() + 3, 4 << 20)?;
    let space = Space::new(Metric::Euclidean, layout.channels);
    let mut palette = first_colors(runner, image, colors + 1)?;
    if palette.len() > colors {
        let rows = Rows::count(runner, image, palette, seed)?;
        palette = learn(runner, &rows, &space, colors, seed)?;
    }
    palette.sort_unstable();
    palette.dedup();
    let palette: Vec<_> = palette
        .into_iter()
        .flat_map(|color| unpacked(color, layout.channels))
        .collect();

    let searcher = Searcher::new(palette.iter().map(|&sample| sample.into()).collect(), space)?;
    let grid = bands(&layout);
    let jobs = grid.tiles().map(|band| {
        (
            band,
            indices.split_off_mut(..band.pixels()).unwrap_or_default(),
        )
    });
    let alone = Runner::new(1).with_level(runner.level());
    runner.for_each(jobs, |(band, indices)| {
        let pixels: Vec<f32> = samples(image, band)?.into_iter().map(f32::from).collect();
        let pixels = Matrix::new(&pixels[..], layout.channels);
        searcher.nearest(&pixels, 1, indices, None, |unit| unit as u8, &alone)
    })?;
    Ok(palette)
}

/// The image's first distinct colors, up to `limit` of them.
fn first_colors(runner: &Runner, image: &dyn Source, limit: usize) -> Result<Vec<Color>> {
    let (layout, mut seen, mut last) = (image.layout(), Counts::default(), None);
    for band in bands(&layout).tiles() {
        runner.check()?;
        for color in samples(image, band)?
            .chunks_exact(layout.channels)
            .map(packed)
        {
            if last.replace(color) != Some(color)
                && seen.insert(color, 1).is_none()
                && seen.len() == limit
            {
                return Ok(seen.into_keys().collect());
            }
        }
    }
    Ok(seen.into_keys().collect())
}

/// Colors and their weights.
struct Rows {
    colors: Vec<f32>,
    weights: Vec<f64>,
    channels: usize,
}

impl Rows {
    /// Counts pixels from all over the image. With `known`, there are more rows than units.
    fn count(runner: &Runner, image: &dyn Source, known: Vec<Color>, seed: u64) -> Result<Self> {
        let layout = image.layout();
        let (stride, channels) = (layout.area().pixels().div_ceil(COUNTED), layout.channels);
        let chosen = runner.map(bands(&layout).tiles(), |band| {
            let samples = samples(image, band)?;
            let first = (band.top * layout.width + band.left) as u64;
            let positions =
                rng::stratified(seed, stride as u64, first..first + band.pixels() as u64);
            Ok(positions
                .map(|at| packed(&samples[(at - first) as usize * channels..][..channels]))
                .collect::<Vec<_>>())
        })?;
        let mut counts = Counts::with_capacity_and_hasher(
            COUNTED.min(layout.area().pixels()) / 4,
            Default::default(),
        );
        chosen
            .iter()
            .flatten()
            .for_each(|&color| *counts.entry(color).or_default() += 1);
        known
            .into_iter()
            .for_each(|color| _ = counts.entry(color).or_insert(1));
        // The order of a hash map differs between processors.
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by_key(|&(color, _)| color);
        let colors = counts
            .iter()
            .flat_map(|&(color, _)| unpacked(color, channels))
            .map(f32::from);
        Ok(Self {
            colors: colors.collect(),
            weights: counts.iter().map(|&(_, count)| count.into()).collect(),
            channels,
        })
    }

    /// About `size` rows that stand for all, each drawn by the root of its weight.
    fn thinned(&self, size: usize) -> Self {
        let spacing = self.weights.iter().map(|weight| weight.sqrt()).sum::<f64>() / size as f64;
        let mut rows = Self {
            colors: Vec::new(),
            weights: Vec::new(),
            ..*self
        };
        let mut passed = 0.5;
        for (color, &weight) in self.colors.chunks_exact(self.channels).zip(&self.weights) {
            let chance = if self.weights.len() <= size {
                1.0
            } else {
                (weight.sqrt() / spacing).min(1.0)
            };
            passed += chance;
            if passed >= 1.0 {
                passed -= 1.0;
                rows.colors.extend(color);
                rows.weights.push(weight / chance);
            }
        }
        rows
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(&self.colors[..], self.channels)
    }
}

fn learn(
    runner: &Runner,
    rows: &Rows,
    space: &Space,
    units: usize,
    seed: u64,
) -> Result<Vec<Color>> {
    let few = rows.thinned(2048 + 16 * units);
    let starts = kmeans_plus_plus(
        &few.matrix(),
        Some(&few.weights),
        space,
        units,
        seed,
        runner,
    )?;
    let start = |row: usize| {
        few.colors[row * few.channels..][..few.channels]
            .iter()
            .map(|&sample| sample.into())
    };
    let mut weights: Vec<f64> = starts.into_iter().flat_map(start).collect();
    for (rows, epochs) in [(&few, 20), (rows, 7)] {
        for _ in 0..epochs {
            let mut epoch = Epoch::new(weights, space.clone(), runner)?;
            epoch.accumulate(&rows.matrix(), Some(&rows.weights), runner)?;
            weights = epoch.means()?;
        }
    }
    let samples: Vec<_> = weights.iter().map(|weight| weight.round() as u16).collect();
    Ok(samples.chunks_exact(rows.channels).map(packed).collect())
}
