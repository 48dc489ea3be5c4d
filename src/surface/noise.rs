//! The sensor's noise, measured on the frame: σ(r) = sigma · (r / reference)^exponent.
//!
//! Planes are fitted to a few hundred blocks, and what they leave is noise unless it is the scene:
//!
//! 1. Blocks of a plateau that has no noise at all, such as a clipped background, are left out.
//! 2. So are blocks that are far rougher than the frame's calm 4×4 cells: they hold edges or foliage.
//! 3. A low quantile of the rest is σ. If too few are left, the cells give it.
//!
//! How much of the residuals survives in the cells' means tells how many pixels share one error.

use fearless_simd::{dispatch, prelude::*};

use super::block::{BLOCK, Block, LARGEST_ROUNDING, Sampler};
use super::image::{Projection, RangeImage};
use super::reader::Reader;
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
/// A block is silent if its spread is below this share of its key: a few roundings of an `f32`.
const SILENT: f64 = 3e-7;
/// The quantile of the blocks' fine spreads that stands for the frame's calm cells.
const CALM_CELLS: f64 = 0.1;
/// Noise is at most this many times larger in a block than in those cells. Stereo cameras reach 5,
/// and the edges and foliage in a lidar's blocks 50.
const NOISE_OVER_CELLS: f64 = 14.0;
/// In perspective, a block within this many footprints is clean in any case. Rounding or smoothing
/// may have hidden its cells' noise, and clutter is deeper than that.
const SHALLOW: f64 = 2.0;
/// The blocks alone give the noise if this share of them is within that limit, and the cells alone
/// if only that share is.
const MOSTLY_CLEAN: f64 = 0.5;
const CLUTTERED: f64 = 0.2;
/// The typical cell is this many times rougher than the calm ones.
const TYPICAL_OVER_CALM: f64 = 2.0;
/// Noise varies by up to this factor over a frame, from the calmest tenth of the blocks upwards.
const VARIATION: f64 = 5.0;
/// The quantile of the remaining spreads that is σ. It is below the median since some hold creases.
const TYPICAL_BLOCK: f64 = 0.4;
/// The correlation is read from the blocks up to this quantile.
const SMOOTH_BLOCKS: f64 = 0.7;
/// The quantile that stands for a band of distance when the power is fitted.
const BAND_QUANTILE: f64 = 0.35;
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
                .all(|steps| (steps - steps.round()).abs() < 0.05);
        let coarse = plausible.contains(&(step / self.footprint));
        if !(rounded && coarse && self.sigma < 1.2 * sigma) {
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

/// Leaves out the silent blocks if the others show noise. If those show only edges and curves, the
/// frame is free of noise, and the silent blocks are the ones that tell.
fn drop_plateau(blocks: &mut Vec<Block>) {
    let heard = |block: &Block| block.spread > SILENT * block.key.abs();
    let others = blocks.iter().filter(|b| heard(b) && b.spread.is_finite());
    if 2 * others.clone().filter(|block| block.scattered).count() > others.count() {
        blocks.retain(heard);
    }
}

/// A standard deviation of keys: `sigma` at the typical key, growing with a `power` of the key.
struct Spread {
    sigma: f64,
    power: f64,
    correlation: f64,
}

/// The noise by the cells, the noise by the blocks, and the share of the blocks that hold nothing but
/// noise. The blocks are sorted by their keys. A height map has no `typical_key`, since its noise does
/// not follow the height, and its `pixel_angle` is 0.
fn spreads_of(
    blocks: &[Block],
    typical_key: Option<f64>,
    pixel_angle: f64,
) -> (Spread, Spread, f64) {
    // The power that a measure follows, and its values as they would be at the typical key.
    let leveled = |blocks: &[&Block], measure: fn(&Block) -> f64| {
        let power = typical_key.map_or(0.0, |_| key_power(blocks, measure));
        let factor = move |block: &Block| typical_key.map_or(1.0, |k| (k / block.key).powf(power));
        let values: Vec<f64> = blocks.iter().map(|b| measure(b) * factor(b)).collect();
        (power, factor, values)
    };
    let at = |values: &[f64], share| quantile(values.iter().copied(), share).unwrap_or(0.0);

    let mut clean: Vec<&Block> = blocks.iter().collect();
    let (power, factor, fine) = leveled(&clean, |block| block.fine_spread);
    let calm = at(&fine, CALM_CELLS);
    clean.retain(|block| {
        block.spread * factor(block) <= NOISE_OVER_CELLS * calm
            || block.spread <= SHALLOW * pixel_angle * block.key
    });
    let in_cells = Spread {
        sigma: TYPICAL_OVER_CALM * calm,
        power,
        correlation: 1.0,
    };

    let (power, _, spreads) = leveled(&clean, |block| block.spread);
    let limit = VARIATION * at(&spreads, 0.1);
    let usual: Vec<f64> = spreads.iter().copied().filter(|&s| s <= limit).collect();
    let (sigma, smooth) = (at(&usual, TYPICAL_BLOCK), at(&usual, SMOOTH_BLOCKS));
    let smooth = clean.iter().zip(&spreads).filter(|(_, s)| **s <= smooth);
    let correlation = quantile(smooth.map(|(block, _)| block.correlation), 0.5);
    let in_blocks = Spread {
        sigma,
        power,
        correlation: correlation.unwrap_or(1.0),
    };
    (
        in_cells,
        in_blocks,
        usual.len() as f64 / blocks.len() as f64,
    )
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

/// The power of the key that a measure follows: the median slope between eight bands of the blocks,
/// which are sorted by their keys.
fn key_power(blocks: &[&Block], measure: fn(&Block) -> f64) -> f64 {
    let bands: Vec<[f64; 2]> = blocks
        .chunks_exact((blocks.len() / 8).max(4))
        .filter_map(|band| {
            let spread = quantile(band.iter().map(|block| measure(block)), BAND_QUANTILE)?;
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
