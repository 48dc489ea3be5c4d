//! Fitting a tile for PSNR or SSIM: R = Y + U − V, G = Y + 2V, B = Y − U − V.

use fearless_simd::dispatch;

use super::analysis::Analysis;
use super::fit::{Fitted, Fitter};
use super::masking;
use super::measure::Measure;
use super::plane::FloatPlane;
use super::settings::Tune;
use super::syntax::COARSEST_BASE;
use crate::error::Result;

/// Tuned for SSIM, chroma has this many times the scale of luma in a cell of importance 1.
const CHROMA_COARSENESS: f32 = 1.6;
/// The importance of a cell without detail, when tuned for SSIM.
const PLAIN_IMPORTANCE: f32 = 1.7;

/// Fits the one or three planes of a tile, and hands each to `done`. False if it gave up.
pub fn fit_tile(
    mut fitter: Fitter,
    pixels: &[u8],
    size: (usize, usize),
    done: &mut Fitted,
) -> Result<bool> {
    let (simd, color) = (fitter.runner.level(), pixels.len() > size.0 * size.1);
    let (settings, passes) = (fitter.settings, fitter.settings.passes());
    let mut luma = if color {
        FloatPlane::mixed(simd, pixels, size, [1.0 / 3.0; 3])
    } else {
        FloatPlane::mixed(simd, pixels, size, [1.0])
    };
    let (mut luma_measure, masks) = (
        Measure::squared_error(settings.scale),
        settings.tune == Tune::Ssim,
    );
    if masks {
        luma_measure.importances =
            masking::importances(simd, &luma, PLAIN_IMPORTANCE, COARSEST_BASE);
    }
    // An error e in Y, U or V is a squared error of 3e², 2e² or 6e² in red, green and blue.
    // The last figure is the plane's share in the brightness that the eye sees.
    let chroma = [
        ([0.5, 0.0, -0.5], 1.5f32, 0.185),
        ([-1.0 / 6.0, 1.0 / 3.0, -1.0 / 6.0], 0.5, 0.761),
    ];
    for (index, (factors, variance, brightness)) in (1..).zip(chroma).filter(|_| color) {
        let coarseness = if masks { CHROMA_COARSENESS } else { 1.0 };
        let measure = Measure::squared_error(settings.scale * coarseness * variance.sqrt());
        let analysis = Analysis::new(simd, true, FloatPlane::mixed(simd, pixels, size, factors));
        let mut fit = fitter.start(&analysis, &measure)?;
        fit.run(&passes)?;
        if !fitter.admit(&fit) {
            return Ok(false);
        }
        if masks {
            // Y makes up for the brightness that chroma gets wrong.
            let error = fit.full_size_error(analysis);
            dispatch!(simd, _ => luma.merge(&error, |luma, error| luma + brightness * error));
        }
        done(index, fit.stream(None), fit);
    }
    let mut fit = fitter.start(&Analysis::new(simd, false, luma), &luma_measure)?;
    fit.run(&passes)?;
    let admitted = fitter.admit(&fit);
    if admitted {
        done(0, fit.stream(None), fit);
    }
    Ok(admitted)
}
