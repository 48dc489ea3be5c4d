//! The pixels as h = (ray, key)/σ, ready for plane fits. A hole is all zeros.
//!
//! σ² adds three things: the sensor's noise; a floor, since nothing real is exactly flat; and the
//! local slope times the uncertainty of the ray's direction.

use fearless_simd::{Level, dispatch, f32x8, f32x16, f64x8, mask32x8, prelude::*};

use super::bits::{Piece, TILE};
use super::plane::{CHANCE, Moments};
use crate::error::{Error, Result};
use crate::memory::{filled, reserved};
use crate::parallel::Runner;
use crate::surface::{
    Chart, KeyNoise, Noise, Projection, RangeImage, Reader, Tile, load, quantile, store,
};

/// The zeros around the image. A tile with this margin is one vector wide.
pub const MARGIN: usize = 4;
/// The least σ, in footprints.
const FLOOR: f64 = 0.15;
/// By how many pixels a ray misses its direction. A sensor that blurs its noise misses by more.
const AIM: f64 = 0.33;
/// Labels are `i32`.
const MOST_PIXELS: usize = 1 << 30;
/// The tiles in one job.
const JOB: usize = 128;

/// One image, whitened by its noise.
pub struct Whitened {
    pub height: usize,
    pub width: usize,
    /// The number of tiles down and across.
    pub tiles: [usize; 2],
    pub chart: Chart,
    /// The noise that the weights come from.
    pub noise: Noise,
    /// Each row holds four lines of `stride` values: h₀, h₁, h₂ and h₃. One more row of zeros
    /// stands for all those above and below the image.
    values: Vec<f32>,
    stride: usize,
    /// Per tile, the pixels that are not holes, and their moments.
    whole: Vec<(u64, Moments)>,
}

impl Whitened {
    pub fn new(image: RangeImage, noise: &Noise, runner: &Runner) -> Result<Self> {
        if image.pixels() > MOST_PIXELS {
            let message = format!("cannot segment more than {MOST_PIXELS} pixels at once");
            return Err(Error::invalid(message));
        }
        let reader = Reader::new(image, noise.reference, runner.level());
        let floor = floor(&reader, noise);
        let noise = noise.widened(image, floor.into(), runner)?;
        let tiles = [image.height, image.width].map(|n| n.div_ceil(TILE));
        let stride = (tiles[1] * TILE + 2 * MARGIN).next_multiple_of(16) | 16;
        let mut frame = Self {
            height: image.height,
            width: image.width,
            tiles,
            chart: reader.chart,
            noise,
            values: zeros((image.height + 1) * 4 * stride, runner)?,
            stride,
            whole: Vec::new(),
        };
        frame.whiten(reader, floor, runner)?;
        let mut whole = filled((0, Moments::default()), tiles[0] * tiles[1])?;
        runner.for_each(whole.chunks_mut(JOB).enumerate(), |(job, whole)| {
            dispatch!(runner.level(), simd => for (tile, entry) in (job * JOB..).zip(whole) {
                let present = frame.find_present(simd, tile);
                *entry = (present, frame.sum(simd, tile, present));
            });
            Ok(())
        })?;
        Ok(Self { whole, ..frame })
    }

    fn whiten(&mut self, reader: Reader, floor: f32, runner: &Runner) -> Result<()> {
        let image = reader.image;
        let weights = Weights {
            noise: KeyNoise::new(&self.noise, &reader),
            floor,
            aim: (AIM * self.grain().powf(0.35)) as f32,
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

    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// The noise's correlation κ, up to where it stops telling how far a sensor warps or blurs.
    pub fn grain(&self) -> f64 {
        self.noise.correlation.min(12.0)
    }

    /// The angle by which this sensor may bend a plane: up to 3°, and none with independent noise.
    pub fn warp(&self) -> f64 {
        3f64.to_radians()
            * ((self.noise.correlation - 2.0) / 4.0)
                .clamp(0.0, 1.0)
                .sqrt()
    }

    /// By how much χ² may rise when two planes fuse, given the smaller one's size n and the length of
    /// their border.
    ///
    /// It is the sum of what chance gives, what a border that is free to wander gains from the noise,
    /// and two terms for the slow warp of sensors with correlated noise: an offset of a few σ, and
    /// a bend by [`Self::warp`].
    pub fn allowance(&self) -> impl Fn(f64, f64) -> f64 + use<> {
        let (noise, kappa) = (&self.noise, self.noise.correlation);
        let (chance, per_side) = (CHANCE * kappa, kappa.sqrt());
        let offset = 0.2 + 0.4 * (self.grain() - 1.0);
        // Two squares of n pixels that meet at the angle α leave χ² = (α n footprint / σ)² / 24.
        let slope = self.warp() / (noise.sigma / noise.footprint).hypot(FLOOR);
        let bend = slope * slope / 24.0;
        move |n, border| chance + per_side * border + (offset + bend * n) * n
    }

    /// The index of a piece's first pixel in the image.
    pub fn first_pixel(&self, piece: &Piece) -> usize {
        let ((top, left), bit) = (
            self.corner(piece.tile as usize),
            piece.mask.trailing_zeros() as usize,
        );
        (top + bit / TILE) * self.width + left + bit % TILE
    }

    /// The first row and column of a tile.
    #[inline(always)]
    pub fn corner(&self, tile: usize) -> (usize, usize) {
        let (tile, across) = (tile as u32, self.tiles[1] as u32);
        (
            (tile / across) as usize * TILE,
            (tile % across) as usize * TILE,
        )
    }

    /// The pixels of a tile that are not holes.
    #[inline(always)]
    pub fn present(&self, tile: usize) -> u64 {
        self.whole[tile].0
    }

    /// Makes holes of some pixels of a tile.
    pub fn remove(&mut self, tile: usize, mask: u64, level: Level) {
        let present = self.present(tile) & !mask;
        self.whole[tile] = (
            present,
            dispatch!(level, simd => self.sum(simd, tile, present)),
        );
    }

    /// The values of a row, from `start` in its first line on.
    #[inline(always)]
    fn lines(&self, row: usize, start: usize) -> &[f32] {
        &self.values[row.min(self.height) * 4 * self.stride + start..]
    }

    /// A pixel's ray over its σ.
    pub fn ray(&self, row: usize, col: usize) -> [f64; 3] {
        let lines = self.lines(row, col + MARGIN);
        [0, 1, 2].map(|c| lines[c * self.stride].into())
    }

    /// h in the `j`-th of the 16 rows of the tile at `corner` with its margin.
    #[inline(always)]
    pub fn wide_row<S: Simd>(&self, simd: S, corner: (usize, usize), j: usize) -> [f32x16<S>; 4] {
        let lines = self.lines((corner.0 + j).wrapping_sub(MARGIN), corner.1);
        let mut h = [f32x16::splat(simd, 0.0); 4];
        for (c, h) in h.iter_mut().enumerate() {
            *h = f32x16::from_slice(simd, &lines[c * self.stride..][..16]);
        }
        h
    }

    /// h in the `j`-th row of the tile at `corner`, and zero outside `mask`.
    #[inline(always)]
    pub fn row<S: Simd>(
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
    pub fn moments<S: Simd>(&self, simd: S, tile: usize, mask: u64) -> Moments {
        match self.whole[tile] {
            (present, moments) if present == mask => moments,
            _ => self.sum(simd, tile, mask),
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
    fn find_present<S: Simd>(&self, simd: S, tile: usize) -> u64 {
        let (corner, mut present) = (self.corner(tile), 0);
        for j in 0..TILE {
            let [x, y, z, _] = self.wide_row(simd, corner, MARGIN + j);
            let bits = (x.abs() + y.abs() + z.abs()).simd_gt(0.0).to_bitmask();
            present |= (bits >> MARGIN & 0xff) << (TILE * j);
        }
        present
    }
}

/// Touching a gigabyte for the first time takes long enough to look for Ctrl-C meanwhile.
fn zeros(len: usize, runner: &Runner) -> Result<Vec<f32>> {
    // glibc keeps as much freed memory as twice its largest block under 32 MB. Untouched room makes
    // that cover a whole call, which saves a third of the time on the next frame of a video.
    let mut values = reserved(len.max((3 * len).min(7 << 20)))?;
    while values.len() < len {
        runner.check()?;
        values.resize(len.min(values.len() + (1 << 22)), 0.0);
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
        (0.004 * relief / noise.footprint).clamp(1e-6, FLOOR) as f32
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
