//! The sensor's noise, measured on the frame: σ(r) = sigma · (r / reference)^exponent.
//!
//! Planes are fitted to a few hundred blocks, and what they leave is noise unless it is the scene;
//! [`super::spread`] tells them apart.
//!
//! How much of the residuals survives in the cells' means tells how many pixels share one error.

use fearless_simd::{dispatch, prelude::*};

use super::block::{BLOCK, Block, LARGEST_ROUNDING, Sampler};
use super::image::{Projection, RangeImage};
use super::reader::Reader;
pub(crate) use super::spread::quantile;
use super::spread::{drop_plateau, spreads_of};
use super::vector::angle;
use crate::error::{Error, Result};
use crate::parallel::Runner;

// The limits below were read off frames of stereo, structured-light and time-of-flight cameras,
// spinning lidars and city models; docs/segmentation.md lists them.

/// How many places are sampled at first, and how many must be usable before more are tried.
const SAMPLES: usize = 192;
const ENOUGH: usize = 32;
/// One distance that this share of the pixels has is a plateau, and not the scene's typical one.
const PLATEAU: f64 = 0.2;
/// The blocks alone give the noise if this share of them is clean, and the cells alone
/// if only that share is.
const MOSTLY_CLEAN: f64 = 0.5;
const CLUTTERED: f64 = 0.2;
/// Below this correlation, in pixels, larger blocks would find no more noise.
const CORRELATED: f64 = 2.5;
/// When a block's side doubles, noise grows by less than this factor, and a curve's residuals by 4.
const NOISE_GROWTH: f64 = 2.8;
/// Growth up to the first factor is the slow warp that every camera has, which the segmenter allows
/// for anyway. From the second on, the wider blocks' noise counts in full.
const WARP_GROWTH: f64 = 1.15;
const RIPPLING: f64 = 1.35;
/// Ripples are at most this many footprints high.
const HIGHEST_RIPPLE: f64 = 8.0;
/// Ripples show on the smallest blocks too, at most this many times lower. Creases do not.
const RIPPLE_GROWTH: f64 = 50.0;
/// Fewer different depths than this may be a few steps, and not a rounded scene.
const FEWEST_LEVELS: usize = 12;
/// Rounding to steps below this many footprints is lost in a depth map's least σ.
const FINEST_ROUNDING: f64 = 0.5;
/// Rounded depths lie within this share of a step from its multiples.
const OFF_GRID: f64 = 0.05;
/// Noise below this multiple of what rounding gives is nothing but rounding,
const ONLY_ROUNDING: f64 = 1.2;
/// and below this one the blocks have missed it.
const HIDDEN_ROUNDING: f64 = 0.7;
/// A stored height is a whole number if it is this near to one.
const WHOLE: f64 = 1e-3;
/// Terraces differ in height by less than this share, and show in one of this many blocks or more.
const ALIKE: f64 = 0.15;
const BLOCKS_PER_TERRACE: usize = 25;
/// In footprints. Lower terraces are lost in the least σ.
const LOWEST_TERRACE: f64 = 0.2;
/// In footprints. A higher step that leaves most blocks silent is taken for a real one.
const HIGHEST_TERRACE: f64 = 2.5;
/// The pixels that share one error of rounding: about the width of a terrace.
const TERRACE_CORRELATION: f64 = 8.0;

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
        let point = |(): &mut (), row, col| Some((row, col, image.point(row, col)?));
        let points = sample(image, [1, 1], runner, || (), point)?;
        let mut distances: Vec<f64> = points.iter().map(|p| image.distance(p.2)).collect();
        distances.sort_unstable_by(f64::total_cmp);
        let reference = median_off_plateau(&distances).unwrap_or(1.0);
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
        Ok(noise.with_rounding(image, distances))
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
            to.sigma <= NOISE_GROWTH * from.sigma && to.correlation >= from.correlation
        };
        let double = self.measured(image, 2, runner)?;
        let gradual = self.sigma >= floor && levels_off(&self, &double);
        let rippling = |from: &Self, to: &Self| ramp(to.sigma / from.sigma, WARP_GROWTH, RIPPLING);
        let share = rippling(&self, &double);
        let noise = if gradual {
            self.towards(&double, share)
        } else {
            self
        };
        if share > 0.0 {
            let quadruple = self.measured(image, 4, runner)?;
            let ripples = image.is_perspective()
                && quadruple.sigma
                    <= (HIGHEST_RIPPLE * self.footprint).min(RIPPLE_GROWTH * self.sigma);
            if levels_off(&double, &quadruple) && (gradual || ripples) {
                let further = if gradual {
                    rippling(&double, &quadruple)
                } else {
                    1.0
                };
                return Ok(noise.towards(&quadruple, share * further));
            }
        }
        Ok(noise)
    }

    /// This noise moved a `share` of the way to another of the same frame.
    fn towards(self, other: &Self, share: f64) -> Self {
        let mix = |from: f64, to: f64| from + share * (to - from);
        Self {
            sigma: mix(self.sigma, other.sigma),
            exponent: mix(self.exponent, other.exponent),
            correlation: mix(self.correlation, other.correlation),
            ..self
        }
    }

    /// This noise with `sigma`, `exponent` and `correlation` taken from every `stride`-th pixel.
    fn measured(self, image: RangeImage, stride: usize, runner: &Runner) -> Result<Self> {
        let reader = Reader::new(image, self.reference, runner.level());
        let scale = KeyNoise::new(&self, &reader);
        let side = match image.pixels() / (stride * stride) {
            // A small image gets smaller blocks, so that it still holds about a hundred.
            ..1600 => 4,
            1600..9000 => 8,
            _ => BLOCK,
        };
        let shape = [image.height, image.width].map(|n| side.min(n.div_ceil(stride)));
        let extent = shape.map(|n| (n - 1) * stride + 1);
        let mut blocks = sample(
            image,
            extent,
            runner,
            || Sampler::new(reader, scale.footprint, shape, stride),
            |sampler, top, left| dispatch!(runner.level(), simd => sampler.fit(simd, top, left)),
        )?;
        drop_plateau(&mut blocks);
        if blocks.is_empty() {
            return Ok(self);
        }
        blocks.sort_unstable_by(|a, b| a.key.total_cmp(&b.key));
        let perspective = image.is_perspective();
        let typical_key = reader.chart.unit / self.reference;
        let per_key = if perspective {
            self.reference / typical_key
        } else {
            reader.chart.unit
        };
        let (in_cells, in_blocks, clean) = spreads_of(
            &blocks,
            perspective.then_some(typical_key),
            scale.footprint.0.into(),
        );
        let [in_cells, in_blocks] = [in_cells, in_blocks].map(|spread| {
            let correlation = if side == BLOCK {
                spread.correlation
            } else {
                1.0
            };
            Self {
                sigma: spread.sigma * per_key,
                exponent: if perspective { 2.0 - spread.power } else { 0.0 },
                correlation: correlation.clamp(1.0, 16.0) * (stride * stride) as f64,
                ..self
            }
        });
        // Wider blocks are only asked for once the first have proved clean.
        let trust = if stride > 1 && clean > 0.0 {
            1.0
        } else {
            ramp(clean, CLUTTERED, MOSTLY_CLEAN)
        };
        let noise = in_cells.towards(&in_blocks, trust);
        blocks.retain(|block| block.spread.is_finite());
        Ok(noise.with_terraces(image, &blocks))
    }

    /// A depth map in whole centimeters, say, may have no noise but its rounding. That is the same
    /// at any distance, and on a wall that nearly faces the camera many pixels share it.
    fn with_rounding(self, image: RangeImage, mut depths: Vec<f64>) -> Self {
        let plausible = match image.projection {
            Projection::Pinhole { .. } => FINEST_ROUNDING..LARGEST_ROUNDING.into(),
            Projection::Heights { .. } => 0.0..HIGHEST_TERRACE,
            Projection::Cloud => return self,
        };
        depths.dedup();
        let gaps = depths.windows(2).map(|pair| pair[1] - pair[0]);
        let step = gaps.clone().fold(f64::INFINITY, f64::min);
        let sigma = step / 12f64.sqrt();
        let rounded = depths.len() >= FEWEST_LEVELS
            && gaps
                .map(|gap| gap / step)
                .all(|steps| (steps - steps.round()).abs() < OFF_GRID);
        let coarse = plausible.contains(&(step / self.footprint));
        if !(rounded && coarse && self.sigma < ONLY_ROUNDING * sigma) {
            return self;
        }
        Self {
            sigma,
            exponent: 0.0,
            correlation: self.correlation.max(TERRACE_CORRELATION),
            ..self
        }
    }

    /// Rounding turns a gentle slope into terraces, on which most blocks show no noise at all.
    /// They are told from real steps by being small and all alike, and in a height map by being 1.
    fn with_terraces(self, image: RangeImage, blocks: &[Block]) -> Self {
        let steps = blocks.iter().map(|block| block.step);
        let step = match image.projection {
            Projection::Heights { scale, .. } => {
                let places = (0..image.pixels()).step_by((image.pixels() / SAMPLES) | 1);
                let mut stored = places.filter_map(|at| {
                    Some(image.point(at / image.width, at % image.width)?[2] * scale)
                });
                if stored.any(|value| (value - value.round()).abs() > WHOLE) {
                    return self;
                }
                1.0 / (scale * self.footprint)
            }
            _ => quantile(steps.clone().filter(|&step| step > LOWEST_TERRACE), 0.5).unwrap_or(0.0),
        };
        let alike = steps
            .filter(|other| (other - step).abs() < ALIKE * step)
            .count();
        let sigma = step * self.footprint / 12f64.sqrt();
        if step < HIGHEST_TERRACE
            && alike > 1 + blocks.len() / BLOCKS_PER_TERRACE
            && self.sigma < HIDDEN_ROUNDING * sigma
        {
            Self {
                sigma,
                correlation: TERRACE_CORRELATION,
                ..self
            }
        } else {
            self
        }
    }
}

/// The median of sorted distances, without a plateau if there is anything else.
fn median_off_plateau(sorted: &[f64]) -> Option<f64> {
    let runs = sorted.chunk_by(|a, b| a == b);
    let longest = runs.max_by_key(|run| run.len())?;
    let is_plateau = longest.len() as f64 > PLATEAU * sorted.len() as f64;
    let others = sorted.iter().filter(|&&d| !is_plateau || d != longest[0]);
    quantile(others.copied(), 0.5).or(Some(longest[0]))
}

/// 0 up to `from` and for NaN, 1 from `to` on, and linear between them.
pub(crate) fn ramp(value: f64, from: f64, to: f64) -> f64 {
    if value > from {
        ((value - from) / (to - from)).min(1.0)
    } else {
        0.0
    }
}

/// What `measure` finds at the corners of evenly spread boxes. The grid tightens until it has found
/// enough or covers the image.
fn sample<T: Send, Scratch>(
    image: RangeImage,
    extent: [usize; 2],
    runner: &Runner,
    make_scratch: impl Fn() -> Scratch + Sync,
    measure: impl Fn(&mut Scratch, usize, usize) -> Option<T> + Sync,
) -> Result<Vec<T>> {
    let room = [image.height - extent[0], image.width - extent[1]];
    let most = [0, 1].map(|i| room[i] / extent[i] + 1);
    let mut wanted = SAMPLES;
    loop {
        let rows = (wanted as f64 * most[0] as f64 / most[1] as f64).sqrt() as usize;
        let rows = rows.clamp(1, most[0].min(wanted));
        let cols = (wanted / rows).clamp(1, most[1]);
        let mut found = Vec::new();
        let along_row = |scratch: &mut Scratch, j: usize| {
            let row = (2 * j + 1) * (room[0] + 1) / (2 * rows);
            let places = (0..cols).map(|i| (2 * i + 1) * (room[1] + 1) / (2 * cols));
            let usable = places.filter_map(|col| measure(scratch, row, col));
            Ok(usable.take(4 * SAMPLES).collect::<Vec<T>>())
        };
        runner.reduce(
            0..rows,
            || Ok(make_scratch()),
            along_row,
            |row| {
                found.extend(row);
                Ok(())
            },
        )?;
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
