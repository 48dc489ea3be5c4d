//! The pixels as h = (ray, key)/σ, ready for plane fits. A hole is all zeros.
//!
//! σ² adds three things: the sensor's noise; a floor, since nothing real is exactly flat; and the
//! local slope times the uncertainty of the ray's direction. Where a whole neighborhood of tiles is
//! rougher than that, as on a dark floor or in a bush, its σ is raised to match.

use fearless_simd::{dispatch, f32x8, f32x16, f64x8, mask32x8, prelude::*};

use super::bits::{self, Piece, TILE};
use super::grid::Grid;
use super::plane::{CHANCE, Moments};
use crate::error::{Error, Result};
use crate::memory::{filled, reserved};
use crate::parallel::Runner;
use crate::surface::{
    Chart, KeyNoise, Noise, Projection, RangeImage, Reader, Tile, load, quantile, store,
};

/// The zeros around the image. A tile with this margin is one vector wide.
pub const MARGIN: usize = 4;
/// Labels are `i32`.
const MOST_PIXELS: usize = 1 << 30;

// These were tuned on the simulated scans and real frames that docs/segmentation.md lists.

/// The least σ, in footprints.
const FLOOR: f64 = 0.15;
/// In a height map the least σ is also at most this share of the heights' range.
const RELIEF_FLOOR: f64 = 0.004;
/// By how many pixels a ray misses its direction. A sensor that blurs its noise misses by more: by
/// this power of its blur.
const AIM: f64 = 0.33;
const AIM_POWER: f64 = 0.35;
/// Noise is measured on slanted surfaces too. From about this many footprints on, independent noise
/// already includes much of what the aim adds.
const AIM_IN_NOISE: f64 = 1.8;
/// A correlation above this many pixels says no more about how far a sensor warps or blurs.
const COARSEST_GRAIN: f64 = 12.0;
/// The angle by which a sensor bends a plane, in degrees. It grows from nothing to this between
/// the two correlations, in pixels.
const WARP: f64 = 3.0;
const UNWARPED: f64 = 2.0;
const FULLY_WARPED: f64 = 6.0;
/// The squared offset that two parts of one plane may have, in σ²: for independent noise, and for
/// each further pixel of grain.
const OFFSET: f64 = 0.2;
const OFFSET_PER_GRAIN: f64 = 0.4;
/// The mean r² that a tile's own plane usually leaves. Tiles are rough above it.
const USUAL_ROUGHNESS: f64 = 1.0;
/// The quantile of the 3×3 tiles that counts. An edge crosses up to two thirds of them.
const ROUGH_QUANTILE: f64 = 0.3;
/// Roughness raises σ by at most this factor.
const ROUGHEST: f64 = 3.0;
/// Tiles whose mean r² is above this hold jumps, and say nothing of roughness.
const BROKEN: f64 = 1000.0;
/// A tile with fewer pixels says nothing of it either.
const FEWEST_IN_TILE: f64 = 16.0;

/// What is known of a whole tile.
#[derive(Debug, Clone, Copy, Default)]
struct Summary {
    /// The pixels that are not holes.
    measured: u64,
    /// Those and the thin holes among them.
    present: u64,
    moments: Moments,
}

/// One image, whitened by its noise.
pub struct Whitened {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) grid: Grid,
    pub(super) chart: Chart,
    /// The noise that the weights come from.
    pub(super) noise: Noise,
    /// Each row holds four lines of `stride` values: h₀, h₁, h₂ and h₃. One more row of zeros
    /// stands for all those above and below the image.
    values: Vec<f32>,
    stride: usize,
    summaries: Vec<Summary>,
}

impl Whitened {
    /// Weighs each pixel by `noise`, as far as the image bears that out.
    pub fn new(image: RangeImage, noise: &Noise, runner: &Runner) -> Result<Self> {
        if image.pixels() > MOST_PIXELS {
            let message = format!("cannot segment more than {MOST_PIXELS} pixels at once");
            return Err(Error::invalid(message));
        }
        let reader = Reader::new(image, noise.reference, runner.level());
        let floor = floor(&reader, noise);
        let grid = Grid::new(image);
        let stride = (grid.tiles[1] * TILE + 2 * MARGIN).next_multiple_of(16) | 16;
        let mut frame = Self {
            height: image.height,
            width: image.width,
            grid,
            chart: reader.chart,
            noise: noise.widened(image, floor.into(), runner)?,
            values: zeros((image.height + 1) * 4 * stride, runner)?,
            stride,
            summaries: Vec::new(),
        };
        frame.whiten(reader, floor, runner)?;
        frame.summarize(runner)?;
        Ok(frame)
    }

    /// Sums up each tile, and then looks at its neighbors for thin holes and for roughness.
    fn summarize(&mut self, runner: &Runner) -> Result<()> {
        let [down, across] = self.grid.tiles;
        let mut summaries = filled(Summary::default(), down * across)?;
        // Each tile's measured pixels, and the mean r² under its own plane or NaN.
        let mut looks = filled((0, f64::NAN), down * across)?;
        let rows = summaries.chunks_mut(across).zip(looks.chunks_mut(across));
        runner.for_each(rows.enumerate(), |(row, (summaries, looks))| {
            let tiles = (row * across..).zip(summaries.iter_mut().zip(looks));
            dispatch!(runner.level(), simd => for (tile, (summary, look)) in tiles {
                let measured = self.find_measured(simd, tile);
                let moments = self.sum(simd, tile, measured);
                let roughness = moments.fit().1 / (moments.count - 3.0);
                let telling = moments.count >= FEWEST_IN_TILE && roughness < BROKEN;
                *summary = Summary { measured, present: measured, moments };
                *look = (measured, if telling { roughness } else { f64::NAN });
            });
            Ok(())
        })?;

        let (stride, bands) = (self.stride, self.values.chunks_mut(TILE * 4 * self.stride));
        let rows = summaries.chunks_mut(across).zip(bands);
        runner.for_each(rows.enumerate(), |(row, (summaries, band))| {
            for (col, summary) in summaries.iter_mut().enumerate() {
                let look = |place: usize| {
                    let (row, col) = (
                        (row + place / 3).wrapping_sub(1),
                        (col + place % 3).wrapping_sub(1),
                    );
                    if row < down && col < across {
                        looks[row * across + col]
                    } else {
                        (0, f64::NAN)
                    }
                };
                if summary.measured != 0 && summary.measured != u64::MAX {
                    summary.present =
                        bits::bridged(summary.measured, [3, 5, 1, 7].map(|place| look(place).0));
                }
                if let Some(factor) = damping(std::array::from_fn(|place| look(place).1)) {
                    summary.moments = summary.moments.scaled(factor.into());
                    for line in band.chunks_mut(stride) {
                        line[MARGIN + col * TILE..][..TILE]
                            .iter_mut()
                            .for_each(|h| *h *= factor);
                    }
                }
            }
            Ok(())
        })?;
        self.summaries = summaries;
        Ok(())
    }

    fn whiten(&mut self, reader: Reader, floor: f32, runner: &Runner) -> Result<()> {
        let image = reader.image;
        let included = self.relative_sigma() / (AIM_IN_NOISE * self.noise.correlation.sqrt());
        let weights = Weights {
            noise: KeyNoise::new(&self.noise, &reader),
            floor,
            aim: (AIM * self.blur().powf(AIM_POWER) / included.hypot(1.0)) as f32,
        };
        let largest = Tile::largest(&image, 2);
        let (stride, row) = (self.stride, 4 * self.stride);
        let rows = &mut self.values[..image.height * row];
        runner.for_each_with(
            rows.chunks_mut(largest.rows.len() * row).enumerate(),
            || largest.planes::<2>(),
            |[keys, scales], (index, band)| {
                for tile in largest.band(&image, index) {
                    runner.check()?;
                    dispatch!(runner.level(), simd => {
                        tile.read_keys(&reader, keys);
                        weights.write(simd, &tile, keys, scales);
                        for (number, lines) in tile.rows.clone().zip(band.chunks_mut(row)) {
                            let (at, n) = (tile.at(number, tile.cols.start), tile.cols.len());
                            let (keys, scales) = (&keys[at..at + n], &scales[at..at + n]);
                            let (x, rest) = lines[MARGIN + tile.cols.start..].split_at_mut(stride);
                            let (y, rest) = rest.split_at_mut(stride);
                            let (z, k) = rest.split_at_mut(stride);
                            reader.rays(number, tile.cols.start, keys, [x, y, z]);
                            k[..n].copy_from_slice(keys);
                            for line in [x, y, z, k] {
                                for (value, &scale) in line.iter_mut().zip(scales) {
                                    *value = if scale > 0.0 { *value * scale } else { 0.0 };
                                }
                            }
                        }
                    });
                }
                Ok(())
            },
        )
    }

    /// The image's height and width.
    pub fn shape(&self) -> [usize; 2] {
        [self.height, self.width]
    }

    pub(super) fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// The noise's correlation κ, up to where it stops telling how far a sensor warps or blurs.
    pub(super) fn grain(&self) -> f64 {
        self.noise.correlation.min(COARSEST_GRAIN)
    }

    /// The area over which this sensor smears an edge, in pixels. A camera does that as far as it
    /// smears its noise. A height map's edges are sharp, though rounding makes its errors correlated.
    pub(super) fn blur(&self) -> f64 {
        if self.chart.is_perspective() {
            self.grain()
        } else {
            1.0
        }
    }

    /// How far this sensor warps planes: from 0, for independent noise, to 1.
    pub(super) fn warping(&self) -> f64 {
        let share = (self.noise.correlation - UNWARPED) / (FULLY_WARPED - UNWARPED);
        share.clamp(0.0, 1.0).sqrt()
    }

    /// The angle by which this sensor may bend a plane, in radians.
    pub(super) fn warp(&self) -> f64 {
        WARP.to_radians() * self.warping()
    }

    /// The typical σ, in footprints.
    pub(super) fn relative_sigma(&self) -> f64 {
        (self.noise.sigma / self.noise.footprint).hypot(FLOOR)
    }

    /// The χ² that one plane leaves of two squares of n pixels that meet at `angle` radians, over n².
    pub(super) fn misfit_of_bend(&self, angle: f64) -> f64 {
        (angle / self.relative_sigma()).powi(2) / 24.0
    }

    /// By how much χ² may rise when two planes fuse, given the smaller one's size n and the length of
    /// their border.
    ///
    /// It is the sum of what chance gives, what a border that is free to wander gains from the noise,
    /// and two terms for the slow warp of sensors with correlated noise: an offset of a few σ, and
    /// a bend by [`Self::warp`].
    pub(super) fn allowance(&self) -> impl Fn(f64, f64) -> f64 + use<> {
        let kappa = self.noise.correlation;
        let (chance, per_side) = (CHANCE * kappa, kappa.sqrt());
        let offset = OFFSET + OFFSET_PER_GRAIN * (self.grain() - 1.0);
        let bend = self.misfit_of_bend(self.warp());
        move |n, border| chance + per_side * border + (offset + bend * n) * n
    }

    /// The index in the image of a piece's first pixel that is not a hole.
    pub(super) fn first_pixel(&self, piece: &Piece) -> usize {
        let (top, left) = self.corner(piece.tile as usize);
        let bit = (piece.mask & self.measured(piece.tile as usize)).trailing_zeros() as usize;
        (top + bit / TILE) * self.width + left + bit % TILE
    }

    /// The first row and column of a tile.
    #[inline(always)]
    pub(super) fn corner(&self, tile: usize) -> (usize, usize) {
        let (tile, across) = (tile as u32, self.grid.tiles[1] as u32);
        (
            (tile / across) as usize * TILE,
            (tile % across) as usize * TILE,
        )
    }

    /// The pixels of a tile that are not holes.
    #[inline(always)]
    pub(super) fn measured(&self, tile: usize) -> u64 {
        self.summaries[tile].measured
    }

    /// The pixels of a tile that units share out: the measured ones and the thin holes among them.
    /// Such a hole connects its neighbors, but adds nothing to a unit and gets no label.
    #[inline(always)]
    pub(super) fn present(&self, tile: usize) -> u64 {
        self.summaries[tile].present
    }

    /// The values of a row, from `start` in its first line on.
    #[inline(always)]
    fn lines(&self, row: usize, start: usize) -> &[f32] {
        &self.values[row.min(self.height) * 4 * self.stride + start..]
    }

    /// A pixel's ray over its σ.
    #[inline(always)]
    pub(super) fn ray(&self, row: usize, col: usize) -> [f64; 3] {
        let lines = self.lines(row, col + MARGIN);
        [0, 1, 2].map(|c| lines[c * self.stride].into())
    }

    /// h in the `j`-th of the 16 rows of the tile at `corner` with its margin.
    #[inline(always)]
    pub(super) fn wide_row<S: Simd>(
        &self,
        simd: S,
        corner: (usize, usize),
        j: usize,
    ) -> [f32x16<S>; 4] {
        let lines = self.lines((corner.0 + j).wrapping_sub(MARGIN), corner.1);
        let mut h = [f32x16::splat(simd, 0.0); 4];
        for (c, h) in h.iter_mut().enumerate() {
            *h = f32x16::from_slice(simd, &lines[c * self.stride..][..16]);
        }
        h
    }

    /// h in the `j`-th row of the tile at `corner`, and zero outside `mask`.
    #[inline(always)]
    pub(super) fn row<S: Simd>(
        &self,
        simd: S,
        corner: (usize, usize),
        j: usize,
        mask: u64,
    ) -> [f64x8<S>; 4] {
        let lines = self.lines(corner.0 + j, corner.1 + MARGIN);
        let keep = mask32x8::from_bitmask(simd, mask >> (TILE * j) & 0xff);
        let mut h = [f64x8::splat(simd, 0.0); 4];
        for (c, h) in h.iter_mut().enumerate() {
            let values = f32x8::from_slice(simd, &lines[c * self.stride..][..TILE]);
            let (low, high) = keep.select(values, f32x8::splat(simd, 0.0)).widen();
            *h = low.combine(high);
        }
        h
    }

    /// The moments of some pixels of a tile.
    #[inline(always)]
    pub(super) fn moments<S: Simd>(&self, simd: S, tile: usize, mask: u64) -> Moments {
        let summary = &self.summaries[tile];
        if summary.measured & !mask == 0 {
            summary.moments
        } else {
            self.sum(simd, tile, mask & summary.measured)
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, tile: usize, mask: u64) -> Moments {
        let corner = self.corner(tile);
        let mut sums = [f64x8::splat(simd, 0.0); 10];
        for j in mask.trailing_zeros() as usize / TILE..TILE - mask.leading_zeros() as usize / TILE
        {
            Moments::accumulate(&mut sums, self.row(simd, corner, j, mask));
        }
        Moments::from_lanes(&sums, mask.count_ones())
    }

    #[inline(always)]
    fn find_measured<S: Simd>(&self, simd: S, tile: usize) -> u64 {
        let (corner, mut present) = (self.corner(tile), 0);
        for j in 0..TILE {
            let [x, y, z, _] = self.wide_row(simd, corner, MARGIN + j);
            let bits = (x.abs() + y.abs() + z.abs()).simd_gt(0.0).to_bitmask();
            present |= (bits >> MARGIN & 0xff) << (TILE * j);
        }
        present
    }
}

/// The factor on 1/σ for the middle one of 3×3 tiles with these mean r², if they are rough.
fn damping(mut roughness: [f64; 9]) -> Option<f32> {
    let known = roughness.iter().filter(|r| !r.is_nan()).count();
    let rank = (known as f64 * ROUGH_QUANTILE) as usize;
    let calm = roughness.iter().filter(|&&r| r <= USUAL_ROUGHNESS).count();
    if known < 3 || calm > rank {
        return None;
    }
    // `total_cmp` puts `f64::NAN` last.
    let (_, typical, _) = roughness.select_nth_unstable_by(rank, f64::total_cmp);
    Some((USUAL_ROUGHNESS / *typical).sqrt().max(1.0 / ROUGHEST) as f32)
}

/// A vector of zeros. Most of the time for a large one goes into the first touch of each page, so all
/// threads share that.
fn zeros(len: usize, runner: &Runner) -> Result<Vec<f32>> {
    const PAGE: usize = 1024;
    const CHUNK: usize = 1 << 19;
    // glibc keeps as much freed memory as twice its largest block under 32 MB. Untouched room makes
    // that cover a whole call, which saves a third of the time on the next frame of a video.
    const RECYCLED: usize = 7 << 20;
    let mut values = reserved(len.max((3 * len).min(RECYCLED)))?;
    if len > RECYCLED {
        runner.for_each(values.spare_capacity_mut().chunks_mut(CHUNK), |chunk| {
            for value in chunk.iter_mut().step_by(PAGE) {
                value.write(0.0);
            }
            Ok(())
        })?;
    }
    while values.len() < len {
        runner.check()?;
        values.resize(len.min(values.len() + CHUNK), 0.0);
    }
    Ok(values)
}

/// The least σ, in footprints. A shallow relief has detail far smaller than its pixels, so for a
/// height map it is also kept to a small share of the heights' range.
fn floor(reader: &Reader, noise: &Noise) -> f32 {
    let image = reader.image;
    let Projection::Heights { .. } = image.projection else {
        return FLOOR as f32;
    };
    let places = (0..image.pixels()).step_by((image.pixels() / 1024) | 1);
    let heights = places.filter_map(|at| Some(image.point(at / image.width, at % image.width)?[2]));
    let relief = quantile(heights.map(|z| (z - noise.reference).abs()), 0.99).unwrap_or(0.0);
    if relief > 0.0 {
        (RELIEF_FLOOR * relief / noise.footprint).clamp(1e-6, FLOOR) as f32
    } else {
        FLOOR as f32
    }
}

struct Weights {
    noise: KeyNoise,
    floor: f32,
    /// By how many pixels a ray may miss its nominal direction.
    aim: f32,
}

impl Weights {
    /// Writes 1/σ, which is NaN at holes.
    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, tile: &Tile, keys: &[f32], scales: &mut [f32]) {
        let zero = S::f32s::splat(simd, 0.0);
        for at in tile.span().step_by(S::f32s::LEN) {
            let key = load(simd, keys, at);
            let sigma = self.noise.sigma::<S>(key);
            let floor = self.noise.footprint_at(key) * self.floor;
            // The last term is the rounding of f32.
            let mut variance = sigma * sigma + floor * floor + key * key * 1e-13;
            for step in [2, 2 * tile.stride()] {
                // The mean of both sides, unless the steeper crosses a jump. Beside a hole there is
                // no telling which it is.
                let back = (key - load(simd, keys, at - step)).abs();
                let ahead = (key - load(simd, keys, at + step)).abs();
                let slope = (back + ahead)
                    .is_nan()
                    .select(zero, (back.min(ahead) * 2.0).min((back + ahead) * 0.5))
                    * (0.5 * self.aim);
                variance = slope.mul_add(slope, variance);
            }
            store::<S>(variance.sqrt().recip(), scales, at);
        }
    }
}
