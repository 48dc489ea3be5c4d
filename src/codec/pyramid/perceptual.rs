//! Fitting a tile for the eye.
//!
//! Errors count more at coarser levels and in plain areas, and less in color than in brightness.
//! Luma is fitted first, since chroma is predicted from it. Its last passes come after chroma's, to
//! make up for the brightness that chroma gets wrong.
//!
//! The constants minimize the size at equal SSIMULACRA2 and at equal butteraugli, on ten photos.
//! Where the two measures disagree, they lie in between.

use fearless_simd::{Level, dispatch};

use super::analysis::Analysis;
use super::clipping::Clipping;
use super::fit::{Fit, Fitted, Fitter};
use super::masking;
use super::measure::Measure;
use super::plane::FloatPlane;
use super::slopes::{Slopes, luma_detail};
use super::syntax::COARSEST_BASE;
use crate::error::Result;

/// What U and what V add to red, green and blue. U runs from yellow to blue, and V from green to
/// red. Neither changes the brightness of a gray pixel.
const CHROMA_COLORS: [[f32; 3]; 2] = [
    [-3.0 / 32.0, -3.0 / 32.0, 1.0],
    [1.0, -12.0 / 32.0, -10.0 / 32.0],
];
/// The inverse: the shares of red, green and blue in Y, U and V.
const PLANE_FACTORS: [[f32; 3]; 3] = [
    [0.268_831, 0.645_455, 0.085_714],
    [-0.041_558, -0.872_727, 0.914_286],
    [0.727_273, -0.727_273, 0.0],
];
/// For Y, U and V, the scale that holds at each level, over the tile's.
const COARSENESS: [[f32; COARSEST_BASE + 1]; 3] = [
    [1.0, 0.84, 0.5, 0.5, 0.5, 0.5],
    [4.0, 4.0, 3.0, 2.2, 2.0, 2.0],
    [3.2, 3.2, 2.4, 2.1, 1.6, 1.6],
];
/// The importance of a cell of luma without detail.
const PLAIN_IMPORTANCE: f32 = 1.9;
/// The step of luma's base image over the scale, where the image is plain, and its growth elsewhere.
/// The step is 1.75 times as large in the busiest places.
const BASE_STEP: f32 = 2.4;
const STEP_GROWTH: i32 = 3;
/// See [`Measure::boxiness`]. SSIMULACRA2 is best at 1 and butteraugli at 0.
const BOXINESS: f32 = 0.5;
/// The light that one more gray level adds is taken to be in proportion to the sample plus this.
const LIGHT_OFFSET: f32 = 40.0;
/// How far luma aims beyond white and black, in scales. It exceeds nearly all errors in plain areas.
const CLIPPING_MARGIN: f32 = 0.5;
/// In gray levels. At coarse scales a wider margin would make an edge of its own.
const WIDEST_MARGIN: f32 = 30.0;
/// How many of luma's passes follow chroma's, if it has twice as many.
const LATE_PASSES: usize = 2;

/// What counts as error in the plane with this index, apart from masking.
fn measure(index: usize, scale: f32) -> Measure {
    let coarsest = COARSENESS[index][0];
    Measure {
        shares: COARSENESS[index].map(|coarseness| coarseness / coarsest),
        boxiness: BOXINESS,
        ..Measure::squared_error(coarsest * scale)
    }
}

fn luma_measure(simd: Level, luma: &FloatPlane, scale: f32) -> Measure {
    let mut measure = Measure {
        importances: masking::importances(simd, luma, PLAIN_IMPORTANCE, COARSEST_BASE),
        base_step: BASE_STEP,
        step_growth: STEP_GROWTH,
        ..measure(0, scale)
    };
    let mut light = luma.clone();
    dispatch!(simd, _ => light.apply(|value| value + 128.0 + LIGHT_OFFSET));
    for level in 0..=COARSEST_BASE {
        let coarser = light.halved(simd, measure.halving(false, level));
        measure.light.push(std::mem::replace(&mut light, coarser));
    }
    measure
}

/// What luma must add to a pixel to hide these errors of U and V. A white or black pixel, which has a
/// `direction`, needs all three channels at their end, but moves by `most` gray levels at most.
#[inline(always)]
fn compensation(pixel: [u8; 3], [u, v]: [f32; 2], direction: f32, most: f32) -> f32 {
    let (mut light, mut weighted, mut shortfall) = (0.0, 0.0, 0.0f32);
    for channel in 0..3 {
        let error = u * CHROMA_COLORS[0][channel] + v * CHROMA_COLORS[1][channel];
        let share = PLANE_FACTORS[0][channel] * (f32::from(pixel[channel]) + LIGHT_OFFSET);
        (light, weighted) = (light + share, weighted + share * error);
        shortfall = shortfall.max(direction * error);
    }
    if direction == 0.0 {
        weighted / light
    } else {
        direction * shortfall.min(most)
    }
}

/// Adds to luma's error what it must make up for, given the errors of U and V.
fn compensate(simd: Level, luma: &mut Fit, pixels: &[u8], chroma_errors: &[FloatPlane], most: f32) {
    let error = &mut luma.errors[0];
    let no_clipping = vec![0.0; error.width];
    dispatch!(simd, _ => for (y, pixels) in pixels.as_chunks().0.chunks(error.width).enumerate() {
        let clipping = luma.clipping.as_ref();
        let directions = clipping.map_or(&no_clipping[..], |clipping| clipping.directions.row(y));
        let chroma = chroma_errors[0].row(y).iter().zip(chroma_errors[1].row(y));
        let columns = error.row_mut(y).iter_mut().zip(chroma).zip(pixels).zip(directions);
        for (((error, (&u, &v)), &pixel), &direction) in columns {
            *error += compensation(pixel, [u, v], direction, most);
        }
    });
}

/// Fits the one or three planes of a tile, and hands each to `done`. False if it gave up.
pub fn fit_tile(
    mut fitter: Fitter,
    pixels: &[u8],
    size: (usize, usize),
    done: &mut Fitted,
) -> Result<bool> {
    let (simd, settings) = (fitter.runner.level(), fitter.settings);
    let (scale, color) = (settings.scale, pixels.len() > size.0 * size.1);
    let (mut luma, clipping) = if color {
        (
            FloatPlane::mixed(simd, pixels, size, PLANE_FACTORS[0]),
            Clipping::find::<3>(simd, pixels, size),
        )
    } else {
        (
            FloatPlane::mixed(simd, pixels, size, [1.0]),
            Clipping::find::<1>(simd, pixels, size),
        )
    };
    if let Some(clipping) = &clipping {
        clipping.widen(&mut luma, (CLIPPING_MARGIN * scale).min(WIDEST_MARGIN));
    }
    let luma_measure = luma_measure(simd, &luma, scale);
    let luma = Analysis::new(simd, false, luma);
    let mut luma_fit = fitter.start(&luma, &luma_measure)?;
    luma_fit.clipping = clipping;
    // Luma has nine tenths of the bits, so it gets the passes of the next effort.
    let passes = settings.with_effort(settings.effort + 1).passes();
    let (early, late) = passes.split_at(passes.len() - LATE_PASSES.min(passes.len() / 2));
    luma_fit.run(early)?;
    if !fitter.admit(&luma_fit) {
        return Ok(false);
    }
    if color {
        let base = (&luma_fit.base, luma_fit.base_level());
        let detail = luma_detail(simd, &luma_fit.coded_half, base, size);
        let mut errors = Vec::new();
        for (index, factors) in PLANE_FACTORS.into_iter().enumerate().skip(1) {
            let measure = measure(index, scale);
            let mut analysis =
                Analysis::new(simd, true, FloatPlane::mixed(simd, pixels, size, factors));
            let scales = COARSENESS[index].map(|coarseness| coarseness * scale);
            let slopes = Slopes::fit(simd, &fitter.tables.lengths, &luma, &analysis, &scales);
            analysis.subtract_prediction(simd, &slopes.prediction(simd, &detail, size));
            let mut fit = fitter.start(&analysis, &measure)?;
            fit.run(&settings.passes())?;
            if !fitter.admit(&fit) {
                return Ok(false);
            }
            errors.push(fit.full_size_error(analysis));
            done(index, fit.stream(Some(&slopes)), fit);
        }
        compensate(simd, &mut luma_fit, pixels, &errors, scale);
    }
    luma_fit.run(late)?;
    luma_fit.settle_base();
    done(0, luma_fit.stream(None), luma_fit);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_planes_factors_invert_their_colors() {
        let colors = [[1.0; 3], CHROMA_COLORS[0], CHROMA_COLORS[1]];
        for (plane, factors) in PLANE_FACTORS.iter().enumerate() {
            for (other, color) in colors.iter().enumerate() {
                let product: f32 = factors.iter().zip(color).map(|(a, b)| a * b).sum();
                assert!((product - f32::from(plane == other)).abs() < 1e-5);
            }
        }
    }
}
