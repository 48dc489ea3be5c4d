//! Predicting chroma from luma.
//!
//! Along an edge or in a shaded surface, color changes in step with brightness. So level 1 of each
//! chroma plane gets slope · (luma − its local mean) for free. The slopes are a small image that is
//! coded like a base image and doubled up to level 1, which keeps the prediction free of block edges.

use fearless_simd::{Level, dispatch};

use super::analysis::Analysis;
use super::base::{self, BaseCode, Forecast};
use super::plane::{FloatPlane, Taps, level_size};
use super::syntax::{FINEST_BASE, FIRST_SLOPE_TABLE};
use crate::codec::entropy::ans::{Reader, SYMBOLS, Writer};

/// There is a slope for each 32×32 pixels. Denser ones cost more than they save.
pub const SLOPE_LEVEL: usize = 5;
/// The sample that stands for a slope of 1.
const UNIT_SLOPE: f32 = 4096.0;
/// Steeper slopes could overflow the doubling filter.
const STEEPEST: f32 = 2.0;
const STEP_BITS: u32 = 12;
/// Slopes are coded in multiples of about this.
const STEP: f32 = 0.05;
/// A slope is drawn towards its prediction and towards 0 as if by this much of luma's squared detail,
/// in bits' worth of chroma error. Where luma is plain, that keeps the slopes cheap.
const INERTIA: f32 = 300.0;
const SHRINKAGE: f32 = 400.0;
/// The share of a wrong slope's error that counts, since neighbors and winners mend the rest.
const ERROR_SHARE: f32 = 0.4;

/// The level at which luma's local mean is taken, given that of its base image.
pub fn mean_level(base_level: usize) -> usize {
    (base_level + 1).max(4)
}

fn code(tile_size: (usize, usize), step: i32) -> BaseCode {
    BaseCode {
        size: level_size(tile_size, SLOPE_LEVEL),
        first_table: FIRST_SLOPE_TABLE,
        step,
        growth: 0,
    }
}

/// Reads the step of a plane's slopes. A step of 0 says that it has none.
pub fn read_code(reader: &mut Reader, tile_size: (usize, usize)) -> Option<BaseCode> {
    reader.refill();
    let step = reader.bits(STEP_BITS) as i32;
    (step > 0).then(|| code(tile_size, step))
}

/// Doubles an image from level `from` to level 1 of a tile.
fn enlarged(
    simd: Level,
    mut image: FloatPlane,
    from: usize,
    tile_size: (usize, usize),
) -> FloatPlane {
    for level in (1..from).rev() {
        image = image.doubled(simd, Taps::SHORT, level_size(tile_size, level));
    }
    image
}

/// Level 1 of the coded luma, less the local mean that the decoder takes from its base image.
pub fn luma_detail(
    simd: Level,
    half: &FloatPlane,
    (base, base_level): (&FloatPlane, usize),
    tile_size: (usize, usize),
) -> FloatPlane {
    let (mut mean, level) = (base.halved(simd, Taps::BOX), mean_level(base_level));
    for _ in base_level + 1..level {
        mean = mean.halved(simd, Taps::BOX);
    }
    let mut detail = enlarged(simd, mean, level, tile_size);
    dispatch!(simd, _ => detail.merge(half, |mean, luma| luma - mean));
    detail
}

/// The slopes of one chroma plane.
pub struct Slopes {
    code: BaseCode,
    /// The k of each sample.
    multiples: Vec<i16>,
    values: FloatPlane,
}

impl Slopes {
    /// Fits the details of chroma to those of luma by least squares, around each sample of the slopes.
    /// `scales` are the chroma plane's, level by level.
    pub fn fit(
        simd: Level,
        lengths: &[[f32; SYMBOLS]],
        luma: &Analysis,
        chroma: &Analysis,
        scales: &[f32],
    ) -> Self {
        // The sum over levels of luma's detail times another's, in units of what one bit is worth.
        let pooled = |other: &Analysis| {
            let mut sums = FloatPlane::zeros(luma.levels[1].size());
            for (level, scale) in scales.iter().enumerate().take(SLOPE_LEVEL).skip(1) {
                if level < mean_level(FINEST_BASE) {
                    let factor = ((1 << SLOPE_LEVEL) as f32 / scale).powi(2);
                    let mut products = luma.details[level].clone();
                    dispatch!(simd, _ => {
                        products.merge(&other.details[level], |a, b| factor * a * b);
                        sums.merge(&products, |sum, product| sum + product);
                    });
                }
                sums = sums.halved(simd, Taps::LINEAR);
            }
            sums
        };
        let (energies, products) = (pooled(luma), pooled(chroma));
        let code = code(luma.levels[0].size(), (STEP * UNIT_SLOPE) as i32);
        let mut values = FloatPlane::zeros(code.size);
        let wanted = |Forecast {
                          x, y, prediction, ..
                      }| {
            let energy = energies.row(y)[x] + INERTIA + SHRINKAGE;
            let slope = (products.row(y)[x] + INERTIA * prediction as f32 / UNIT_SLOPE) / energy;
            (
                UNIT_SLOPE * slope.clamp(-STEEPEST, STEEPEST),
                ERROR_SHARE * energy * STEP * STEP,
            )
        };
        let keep_row = |y: usize, row: &[i16]| {
            for (value, &sample) in values.row_mut(y).iter_mut().zip(row) {
                *value = f32::from(sample) / UNIT_SLOPE;
            }
        };
        let multiples = base::quantize(&code, lengths, wanted, keep_row);
        Self {
            code,
            multiples,
            values,
        }
    }

    fn are_flat(&self) -> bool {
        self.multiples.iter().all(|&k| k == 0)
    }

    /// What the decoder adds to level 1, given the result of [`luma_detail`].
    pub fn prediction(
        &self,
        simd: Level,
        detail: &FloatPlane,
        tile_size: (usize, usize),
    ) -> FloatPlane {
        let mut prediction = enlarged(simd, self.values.clone(), SLOPE_LEVEL, tile_size);
        dispatch!(simd, _ => prediction.merge(detail, |slope, detail| slope * detail));
        prediction
    }

    pub fn write(&self, writer: &mut Writer) {
        if self.are_flat() {
            return writer.bits(0, STEP_BITS);
        }
        writer.bits(self.code.step as u32, STEP_BITS);
        base::write(&self.code, &self.multiples, writer);
    }
}
