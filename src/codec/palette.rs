//! Color quantization by competitive learning.
//!
//! The distinct colors, weighted by their counts, are the training rows. The units start from
//! k-means++ and follow the batch rule: first on a small share of the rows, then on all.
//!
//! Clear pixels share one entry, and opaque ones choose only among opaque entries. Otherwise a
//! cut-out would get a faint box around it, and its inside would let the background through.

use rustc_hash::FxHashMap;

use super::grid::Grid;
use super::image::{Layout, SampleType, Source};
use super::raster::{Raster, packed, unpacked};
use super::rect::Rect;
use crate::error::{Error, Result};
use crate::learn::batch::{self, Pass};
use crate::learn::init::kmeans_plus_plus;
use crate::matrix::Matrix;
use crate::parallel::Runner;
use crate::rng;
use crate::search::{Metric, Searcher, Space};

/// About this many pixels are counted, at most.
const COUNTED: usize = 1 << 17;
/// Pixels are read so many at a time, which stay in the cache.
const BAND_PIXELS: usize = 1 << 15;
/// The small share has this many rows, and some more for each unit.
const FEW_ROWS: usize = 2048;
const FEW_ROWS_A_UNIT: usize = 16;
/// The epochs on the small share, and on all rows.
const EPOCHS: [usize; 2] = [20, 7];

/// The samples of one pixel, 16 bits each.
type Color = u64;
type Counts = FxHashMap<Color, u32>;

fn bands(layout: &Layout) -> Grid {
    Grid::bands(layout.area(), BAND_PIXELS)
}

fn samples(image: &dyn Source, band: Rect) -> Result<Vec<u16>> {
    let layout = image.layout();
    Ok(Raster::new(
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
    if layout.channels > 4 || !layout.sample.is_unsigned() {
        return Err(Error::invalid(
            "a palette needs an image of 1 to 4 channels of bool, uint8 or uint16",
        ));
    }
    if !(1..=256).contains(&colors) {
        let message = format!("n_colors must be from 1 to 256, not {colors}");
        return Err(Error::invalid(message));
    }
    if indices.len() != layout.area().pixels() {
        return Err(Error::invalid("a palette needs an index for each pixel"));
    }
    let space = Space::new(Metric::Euclidean, layout.channels);
    let mut palette = first_colors(runner, image, colors + 1)?;
    let is_exact = palette.len() <= colors;
    // One color cannot be both clear and opaque.
    let keeps_alpha = layout.alpha && !is_exact && colors > 1;
    if !is_exact {
        let rows = Rows::count(runner, image, palette, seed)?;
        palette = if keeps_alpha {
            learn_with_alpha(runner, rows, &space, (colors, layout.sample), seed)?
        } else {
            learn(runner, &rows, &space, colors, seed)?
        };
    }
    // Alpha is the highest part of a color, so a clear entry comes first and opaque ones last.
    palette.sort_unstable();
    palette.dedup();
    let (channels, opaque) = (layout.channels, layout.sample.largest_word());
    let first_opaque =
        palette.partition_point(|&color| color >> (16 * (channels - 1)) < opaque.into());
    let palette: Vec<_> = palette
        .into_iter()
        .flat_map(|color| unpacked(color, channels))
        .collect();

    let searcher_from = |first: usize| {
        let samples = palette[first * channels..].iter();
        Searcher::new(
            samples.map(|&sample| sample.into()).collect(),
            space.clone(),
        )
    };
    let searcher = searcher_from(0)?;
    let has_opaque = keeps_alpha && first_opaque * channels < palette.len();
    let opaque_searcher = has_opaque
        .then(|| searcher_from(first_opaque))
        .transpose()?;
    let grid = bands(&layout);
    let jobs = grid.tiles().map(|band| {
        (
            band,
            indices.split_off_mut(..band.pixels()).unwrap_or_default(),
        )
    });
    let alone = Runner::new(1).with_level(runner.level());
    runner.for_each(jobs, |(band, indices)| {
        let samples: Vec<f32> = samples(image, band)?.into_iter().map(f32::from).collect();
        let pixels = Matrix::new(&samples[..], channels);
        searcher.nearest(&pixels, 1, indices, None, |unit| unit as u8, &alone)?;
        if !keeps_alpha {
            return Ok(());
        }
        let among_opaque = opaque_searcher.as_ref().map(|s| s.winners(&pixels, &alone));
        let among_opaque = among_opaque.transpose()?.unwrap_or_default();
        for (i, index) in indices.iter_mut().enumerate() {
            match samples[(i + 1) * channels - 1] as u16 {
                0 => *index = 0,
                alpha if alpha == opaque => {
                    *index = (first_opaque + among_opaque[i] as usize) as u8
                }
                _ => {}
            }
        }
        Ok(())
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
    /// Counts pixels from all over the image. The `known` colors are added, so that there are more
    /// rows than units even if the count misses rare colors.
    fn count(runner: &Runner, image: &dyn Source, known: Vec<Color>, seed: u64) -> Result<Self> {
        let layout = image.layout();
        let (stride, channels) = (layout.area().pixels().div_ceil(COUNTED), layout.channels);
        let chosen = runner.map(bands(&layout).tiles(), |band| {
            let samples = samples(image, band)?;
            let first = (band.top * layout.width + band.left) as u64;
            let positions =
                rng::stratified(seed, stride as u64, first..first + band.pixels() as u64);
            let pixels =
                positions.map(|at| &samples[(at - first) as usize * channels..][..channels]);
            // Even a single clear or opaque pixel needs an entry of its kind.
            let ends = [0, layout.sample.largest_word()].into_iter();
            let ends = ends.filter(|_| layout.alpha).filter_map(|alpha| {
                let mut pixels = samples.chunks_exact(channels);
                pixels.find(|pixel| pixel[channels - 1] == alpha)
            });
            Ok(pixels.chain(ends).map(packed).collect::<Vec<_>>())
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

/// A palette with a clear entry if any row is clear, and opaque entries if any is opaque.
fn learn_with_alpha(
    runner: &Runner,
    mut rows: Rows,
    space: &Space,
    (units, sample): (usize, SampleType),
    seed: u64,
) -> Result<Vec<Color>> {
    let (channels, opaque) = (rows.channels, sample.largest_word());
    // The rows are in the order of their alpha, so the clear ones come first.
    let alphas = rows.colors.iter().skip(channels - 1).step_by(channels);
    let clear = alphas.take_while(|&&alpha| alpha == 0.0).count();
    rows.colors.drain(..clear * channels);
    rows.weights.drain(..clear);
    let units = (units - usize::from(clear > 0)).min(rows.weights.len());
    if units == 0 {
        return Ok(vec![0]);
    }
    let mut palette = learn(runner, &rows, space, units, seed)?;

    let samples = palette.iter().flat_map(|&color| unpacked(color, channels));
    let searcher = Searcher::new(samples.map(f64::from).collect(), space.clone())?;
    // For each unit, the weight of the opaque rows that it wins, and of all.
    let mut won = vec![(0.0, 0.0); palette.len()];
    for (row, unit) in searcher.winners(&rows.matrix(), runner)?.iter().enumerate() {
        let is_opaque = rows.colors[(row + 1) * channels - 1] == f32::from(opaque);
        won[*unit as usize].0 += f64::from(is_opaque) * rows.weights[row];
        won[*unit as usize].1 += rows.weights[row];
    }
    let most = won.iter().map(|unit| unit.0).fold(0.0, f64::max);
    for (color, (opaque_weight, weight)) in palette.iter_mut().zip(won) {
        if opaque_weight > 0.0 && (2.0 * opaque_weight >= weight || opaque_weight == most) {
            *color |= Color::from(opaque) << (16 * (channels - 1));
        }
    }
    palette.extend((clear > 0).then_some(0));
    Ok(palette)
}

fn learn(
    runner: &Runner,
    rows: &Rows,
    space: &Space,
    units: usize,
    seed: u64,
) -> Result<Vec<Color>> {
    let few = rows.thinned(FEW_ROWS + FEW_ROWS_A_UNIT * units);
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
    let weights: Vec<f64> = starts.into_iter().flat_map(start).collect();
    let stages = [&few, rows].into_iter().zip(EPOCHS);
    let passes = stages.flat_map(|(rows, epochs)| {
        let pass = Pass {
            rows: rows.matrix(),
            row_weights: Some(&rows.weights),
            map: None,
        };
        std::iter::repeat_n(pass, epochs)
    });
    let weights = batch::train(weights, space, passes, runner)?;
    let samples: Vec<_> = weights.iter().map(|weight| weight.round() as u16).collect();
    Ok(samples.chunks_exact(rows.channels).map(packed).collect())
}
