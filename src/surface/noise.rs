//! The sensor's noise, measured on the frame: σ(r) = sigma · (r / reference)^exponent.
//!
//! Planes are fitted to a few hundred blocks. Most blocks of a scene lie on one smooth surface, so
//! a low quantile of their residuals is noise. How much of it survives in the means of 4×4
//! sub-blocks tells how many neighboring pixels share one error.

use fearless_simd::{dispatch, prelude::*};

use super::block::{BLOCK, Block, LARGEST_ROUNDING, Sampler};
use super::image::{Projection, RangeImage};
use super::reader::Reader;
use super::vector::angle;
use crate::error::{Error, Result};
use crate::parallel::Runner;

/// How many places are sampled at first, and how many must be usable before more are tried.
const SAMPLES: usize = 192;
const ENOUGH: usize = 32;
/// A block measures a correlation of 16 at most, and one above this only in part.
const SATURATED: f64 = 9.0;
/// Below this correlation, larger blocks would find no more noise.
const CORRELATED: f64 = 2.5;
/// Fewer different depths than this may be a few steps, and not a rounded scene.
const FEWEST_LEVELS: usize = 16;
/// In footprints.
const HIGHEST_TERRACE: f64 = 2.5;
const HIGHEST_RIPPLE: f64 = 8.0;
/// Ripples show on the smallest blocks too, at most this many times lower. Creases do not.
const RIPPLE_GROWTH: f64 = 50.0;

/// The noise of one frame, in its own length unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Noise {
    /// The standard deviation along the ray at the distance `reference`.
    pub sigma: f64,
    /// The median depth, range or height.
    pub reference: f64,
    /// 0 for a laser scanner, 2 for a sensor that triangulates.
    pub exponent: f64,
    /// How many pixels share one error: 1 for independent noise.
    pub correlation: f64,
    /// The distance between neighboring rays at `reference`.
    pub footprint: f64,
}

impl Noise {
    /// Measures the noise. A frame too small or too empty to tell has none.
    pub fn estimate(image: RangeImage, runner: &Runner) -> Result<Self> {
        let points = sample(image, [1, 1], runner, |row, col| {
            Some((row, col, image.point(row, col)?))
        })?;
        let distances = points.iter().map(|&(.., point)| image.distance(point));
        let reference = quantile(distances.clone(), 0.5).unwrap_or(1.0);
        if reference.abs() > 1e15 || image.is_perspective() && reference < 1e-15 {
            let message = format!(
                "the image's median distance is {reference:e}: use a unit that brings it within 1e-15 to 1e15"
            );
            return Err(Error::invalid(message));
        }
        let footprint = match image.projection {
            Projection::Pinhole { focal: [x, y], .. } => reference / (x * y).abs().sqrt(),
            Projection::Heights {
                spacing: [x, y], ..
            } => (x * y).sqrt(),
            Projection::Cloud => reference * angular_step(image, &points),
        };
        let silent = Self {
            sigma: 0.0,
            reference,
            exponent: 0.0,
            correlation: 1.0,
            footprint,
        };
        if points.is_empty() {
            return Ok(silent);
        }
        let noise = silent.measured(image, 1, runner)?;
        Ok(match image.projection {
            Projection::Pinhole { .. } => noise.with_rounding(distances.collect()),
            _ => noise,
        })
    }

    /// The noise over whole regions, where errors below `floor` footprints do not matter.
    pub(crate) fn widened(self, image: RangeImage, floor: f64, runner: &Runner) -> Result<Self> {
        let floor = floor * self.footprint;
        let noise = if self.sigma * RIPPLE_GROWTH >= floor && self.correlation >= CORRELATED {
            self.on_larger_blocks(image, floor, runner)?
        } else {
            self
        };
        let share = (noise.sigma / floor).min(1.0).powi(2);
        Ok(Self {
            correlation: 1.0 + share * (noise.correlation - 1.0),
            ..noise
        })
    }

    /// Noise may be so smooth that a block sees only part of it. So it is measured again on blocks
    /// two and four times as wide, and told from a surface's shape by growing more slowly.
    ///
    /// A stereo camera's ripples can be wider than the first blocks, and grow as fast as a shape
    /// until the last. Those count as noise if they stay low.
    fn on_larger_blocks(self, image: RangeImage, floor: f64, runner: &Runner) -> Result<Self> {
        let levels_off = |from: &Self, to: &Self| {
            to.sigma <= 2.8 * from.sigma && to.correlation >= from.correlation
        };
        let double = self.measured(image, 2, runner)?;
        let gradual =
            self.sigma >= floor && self.correlation >= SATURATED && levels_off(&self, &double);
        if double.correlation >= 4.0 * (SATURATED - 1.0) {
            let quadruple = self.measured(image, 4, runner)?;
            let ripples = image.is_perspective()
                && quadruple.sigma
                    <= (HIGHEST_RIPPLE * self.footprint).min(RIPPLE_GROWTH * self.sigma);
            if levels_off(&double, &quadruple) && (gradual || ripples) {
                return Ok(quadruple);
            }
        }
        Ok(if gradual { double } else { self })
    }

    /// This noise with `sigma`, `exponent` and `correlation` taken from every `stride`-th pixel.
    fn measured(self, image: RangeImage, stride: usize, runner: &Runner) -> Result<Self> {
        let reader = Reader::new(image, self.reference, runner.level());
        let scale = KeyNoise::new(&self, &reader);
        let side = match image.pixels() / (stride * stride) {
            ..1600 => 4,
            1600..9000 => 8,
            _ => BLOCK,
        };
        let shape = [image.height, image.width].map(|n| side.min(n.div_ceil(stride)));
        let extent = shape.map(|n| (n - 1) * stride + 1);
        let mut sampler = Sampler::new(reader, scale.footprint, shape, stride);
        let mut blocks = sample(
            image,
            extent,
            runner,
            |top, left| dispatch!(runner.level(), simd => sampler.fit(simd, top, left)),
        )?;
        if blocks.is_empty() {
            return Ok(self);
        }
        let perspective = image.is_perspective();
        let power = if perspective {
            key_power(&mut blocks)
        } else {
            0.0
        };
        let typical_key = reader.chart.unit / self.reference;
        let spread = |block: &Block| block.spread * (typical_key / block.key).powf(power);
        let spreads: Vec<f64> = blocks.iter().map(spread).collect();
        let at = |share| quantile(spreads.iter().copied(), share).unwrap_or(0.0);
        let (sigma, smooth) = (at(0.4), at(0.7));
        let calm = blocks.iter().zip(&spreads).filter(|(_, s)| **s <= smooth);
        let correlation = quantile(calm.map(|(block, _)| block.correlation), 0.5);
        let correlation = correlation.filter(|_| side == BLOCK).unwrap_or(1.0);
        let per_key = if perspective {
            self.reference / typical_key
        } else {
            reader.chart.unit
        };
        let noise = Self {
            sigma: sigma * per_key,
            exponent: if perspective { 2.0 - power } else { 0.0 },
            correlation: correlation.clamp(1.0, 16.0) * (stride * stride) as f64,
            ..self
        };
        Ok(noise.with_terraces(image, &blocks))
    }

    /// A depth map in whole centimeters, say, may have no noise but its rounding. That is the same
    /// at any distance, and on a wall that nearly faces the camera many pixels share it.
    fn with_rounding(self, mut depths: Vec<f64>) -> Self {
        depths.sort_unstable_by(f64::total_cmp);
        depths.dedup();
        let gaps = depths.windows(2).map(|pair| pair[1] - pair[0]);
        let step = gaps.clone().fold(f64::INFINITY, f64::min);
        let sigma = step / 12f64.sqrt();
        let rounded = depths.len() >= FEWEST_LEVELS
            && gaps
                .map(|gap| gap / step)
                .all(|steps| (steps - steps.round()).abs() < 0.05);
        let coarse = (0.5..f64::from(LARGEST_ROUNDING)).contains(&(step / self.footprint));
        if !(rounded && coarse && self.sigma < 1.2 * sigma) {
            return self;
        }
        Self {
            sigma,
            exponent: 0.0,
            correlation: self.correlation.max(SATURATED - 1.0),
            ..self
        }
    }

    /// Rounding turns a gentle slope into terraces, on which most blocks show no noise at all.
    /// They are told from real steps by being small and all alike, and in a height map by being 1.
    fn with_terraces(self, image: RangeImage, blocks: &[Block]) -> Self {
        let steps = blocks.iter().map(|block| block.step);
        let step = match image.projection {
            Projection::Heights { scale, .. } => 1.0 / (scale * self.footprint),
            _ => quantile(steps.clone().filter(|&step| step > 0.2), 0.5).unwrap_or(0.0),
        };
        let alike = steps
            .filter(|other| (other - step).abs() < 0.15 * step)
            .count();
        let sigma = step * self.footprint / 12f64.sqrt();
        if step < HIGHEST_TERRACE && alike > 1 + blocks.len() / 25 && self.sigma < 0.7 * sigma {
            Self {
                sigma,
                correlation: SATURATED - 1.0,
                ..self
            }
        } else {
            self
        }
    }
}

/// What `measure` finds at the corners of evenly spread boxes. The grid tightens until it has found
/// enough or covers the image.
fn sample<T>(
    image: RangeImage,
    extent: [usize; 2],
    runner: &Runner,
    mut measure: impl FnMut(usize, usize) -> Option<T>,
) -> Result<Vec<T>> {
    let room = [image.height - extent[0], image.width - extent[1]];
    let most = [0, 1].map(|i| room[i] / extent[i] + 1);
    let mut wanted = SAMPLES;
    loop {
        let rows = (wanted as f64 * most[0] as f64 / most[1] as f64).sqrt() as usize;
        let rows = rows.clamp(1, most[0].min(wanted));
        let cols = (wanted / rows).clamp(1, most[1]);
        let mut found = Vec::new();
        for j in 0..rows {
            runner.check()?;
            let row = (2 * j + 1) * (room[0] + 1) / (2 * rows);
            let places = (0..cols).map(|i| (2 * i + 1) * (room[1] + 1) / (2 * cols));
            found.extend(places.filter_map(|col| measure(row, col)).take(4 * SAMPLES));
        }
        if found.len() >= ENOUGH || [rows, cols] == most {
            return Ok(found);
        }
        wanted *= 8;
    }
}

/// The typical angle between neighboring rays of a cloud.
fn angular_step(image: RangeImage, points: &[(usize, usize, [f64; 3])]) -> f64 {
    let along = |down: usize, right: usize| {
        let angles = points.iter().filter_map(|&(row, col, p)| {
            (1..=4).find_map(|lag| {
                let (row, col) = (row + lag * down, col + lag * right);
                let q =
                    (row < image.height && col < image.width).then(|| image.point(row, col))??;
                Some(angle(p, q) / lag as f64)
            })
        });
        quantile(angles, 0.5).filter(|&angle| angle > 0.0)
    };
    match (along(0, 1), along(1, 0)) {
        (Some(a), Some(b)) => (a * b).sqrt(),
        (a, b) => a
            .or(b)
            .unwrap_or(1.0 / image.width.max(image.height) as f64),
    }
}

/// The power of the key that the spread follows: the median slope between eight bands of distance.
fn key_power(blocks: &mut [Block]) -> f64 {
    blocks.sort_unstable_by(|a, b| a.key.total_cmp(&b.key));
    let bands: Vec<[f64; 2]> = blocks
        .chunks_exact((blocks.len() / 8).max(4))
        .filter_map(|band| {
            let spread = quantile(band.iter().map(|block| block.spread), 0.35)?;
            (spread > 0.0).then(|| [band[band.len() / 2].key.ln(), spread.ln()])
        })
        .collect();
    let pairs = (0..bands.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
    let slopes = pairs.filter_map(|(i, j)| {
        let run = bands[i][0] - bands[j][0];
        (run > 0.05).then(|| (bands[i][1] - bands[j][1]) / run)
    });
    quantile(slopes, 0.5).map_or(1.0, |power| power.clamp(0.0, 2.0))
}

/// The value below which `share` of `values` lie.
pub(crate) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let rank = (values.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The bits of 1.0, as a number.
const ONE: f32 = 1f32.to_bits() as f32;

/// The noise in the units of a [`Reader`]'s keys.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KeyNoise {
    /// The standard deviation at the typical key.
    pub sigma: f32,
    /// The reciprocal of the typical key.
    per_key: f32,
    /// σ grows with this power of the key.
    power: f32,
    /// A step of one footprint along the ray changes the key by `footprint.0 · key + footprint.1`.
    footprint: (f32, f32),
}

impl KeyNoise {
    pub fn new(noise: &Noise, reader: &Reader) -> Self {
        if reader.image.is_perspective() {
            Self {
                sigma: (noise.sigma / noise.reference * reader.chart.unit / noise.reference) as f32,
                per_key: (noise.reference / reader.chart.unit) as f32,
                power: (2.0 - noise.exponent) as f32,
                footprint: ((noise.footprint / noise.reference) as f32, 0.0),
            }
        } else {
            Self {
                sigma: (noise.sigma / reader.chart.unit) as f32,
                per_key: 0.0,
                power: 0.0,
                footprint: (0.0, (noise.footprint / reader.chart.unit) as f32),
            }
        }
    }

    /// (key / typical key)^power, within a tenth: a float's bits are nearly its logarithm.
    #[inline(always)]
    pub fn growth_at(&self, key: f32) -> f32 {
        let bits = (key * self.per_key).to_bits() as i32 as f32;
        f32::from_bits(((bits - ONE) * self.power + ONE) as u32)
    }

    /// The standard deviation of `key`.
    #[inline(always)]
    pub fn sigma_at(&self, key: f32) -> f32 {
        self.sigma * self.growth_at(key)
    }

    /// [`Self::sigma_at`] for each lane.
    #[inline(always)]
    pub fn sigma<S: Simd>(&self, key: S::f32s) -> S::f32s {
        let bits: S::f32s = (key * self.per_key).bitcast::<S::i32s>().to_float();
        let bits: S::i32s = ((bits - ONE) * self.power + ONE).to_int();
        bits.bitcast::<S::f32s>() * self.sigma
    }

    /// By how much a step of one footprint along the ray changes `key`, a number or SIMD lanes.
    #[inline(always)]
    pub fn footprint_at<T>(&self, key: T) -> T
    where
        T: std::ops::Mul<f32, Output = T> + std::ops::Add<f32, Output = T>,
    {
        key * self.footprint.0 + self.footprint.1
    }
}
