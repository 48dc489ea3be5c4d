//! Coding a tile: its planes, the scale of each, and their streams.

use fearless_simd::{Level, dispatch};

use super::fit::{Analysis, Fit, Job, fit_plane};
use super::masking;
use super::plane::FloatPlane;
use super::settings::{Settings, Tune};
use super::syntax::PlaneHeader;
use super::tables::EncoderTables;
use crate::codec::bytes::put_sized;
use crate::error::Result;
use crate::parallel::Runner;

/// Tuned for SSIM, chroma has this many times the scale of luma in a cell of importance 1.
const CHROMA_COARSENESS: f32 = 1.6;
/// Winners take about 14 bits on average, and few are deleted once they are chosen.
const SURE_BITS_A_WINNER: usize = 12;
/// A plane's lanes and header take this much.
const LEAST_PLANE_BYTES: usize = 7;

/// The plane Σ factor · (channel − 128).
fn mixed<const N: usize>(
    level: Level,
    pixels: &[u8],
    size: (usize, usize),
    factors: [f32; N],
) -> FloatPlane {
    let mut plane = FloatPlane::zeros(size);
    dispatch!(level, _ => for (y, row) in pixels.as_chunks::<N>().0.chunks(size.0).enumerate() {
        for (value, pixel) in plane.row_mut(y).iter_mut().zip(row) {
            *value = (0..N).map(|c| factors[c] * (f32::from(pixel[c]) - 128.0)).sum();
        }
    });
    plane
}

/// Fits the one or three planes of a tile, and hands each to `done` with its place in the stream.
/// Gives up, and returns false, once they have more than `most_winners`.
pub fn fit_tile(
    runner: &Runner,
    tables: &EncoderTables,
    (pixels, size): (&[u8], (usize, usize)),
    settings: &Settings,
    mut most_winners: usize,
    mut done: impl FnMut(usize, Fit),
) -> Result<bool> {
    let (level, color) = (runner.level(), pixels.len() > size.0 * size.1);
    let mut luma = if color {
        mixed(level, pixels, size, [1.0 / 3.0; 3])
    } else {
        mixed(level, pixels, size, [1.0])
    };
    let job = |chroma, scale, importances, most_winners| Job {
        runner,
        tables,
        chroma,
        scale,
        importances,
        most_winners,
    };
    let mut importances = Vec::new();
    if settings.tune == Tune::Ssim {
        importances.push(dispatch!(level, _ => masking::importances(&luma)));
        for l in 1..*PlaneHeader::BASE_LEVELS.end() {
            importances.push(masking::coarser(&importances[l - 1]));
        }
    }
    // An error e in Y, U or V is a squared error of 3e², 2e² or 6e² in red, green and blue.
    // The last figure is the plane's share in the brightness that the eye sees.
    let chroma = [
        ([0.5, 0.0, -0.5], 1.5f32, 0.185),
        ([-1.0 / 6.0, 1.0 / 3.0, -1.0 / 6.0], 0.5, 0.761),
    ];
    for (place, (factors, variance, brightness)) in (1..).zip(chroma).filter(|_| color) {
        let coarseness = if settings.tune == Tune::Ssim {
            CHROMA_COARSENESS
        } else {
            1.0
        };
        let job = job(
            true,
            settings.scale * coarseness * variance.sqrt(),
            Vec::new(),
            most_winners,
        );
        let analysis = Analysis::new(level, true, mixed(level, pixels, size, factors));
        let fit = fit_plane(&job, &analysis, settings)?;
        let Some(left) = most_winners.checked_sub(fit.winner_count()) else {
            return Ok(false);
        };
        most_winners = left;
        if settings.tune == Tune::Ssim {
            // Y makes up for the brightness that chroma gets wrong.
            let error = fit.full_size_error(level, analysis);
            dispatch!(level, _ => luma.merge(&error, |luma, error| luma + brightness * error));
        }
        done(place, fit);
    }
    let job = job(false, settings.scale, importances, most_winners);
    let fit = fit_plane(&job, &Analysis::new(level, false, luma), settings)?;
    let finished = fit.winner_count() <= most_winners;
    if finished {
        done(0, fit);
    }
    Ok(finished)
}

/// Codes a tile of one or three channels, unless it is found to need more than `budget` bytes.
pub fn encode(
    runner: &Runner,
    pixels: &[u8],
    size: (usize, usize),
    settings: &Settings,
    budget: usize,
) -> Result<Option<Vec<u8>>> {
    let tables = EncoderTables::built_in();
    let mut streams = vec![Vec::new(); pixels.len() / (size.0 * size.1)];
    let Some(spare) = budget.checked_sub(LEAST_PLANE_BYTES * streams.len()) else {
        return Ok(None);
    };
    let most_winners = spare.saturating_mul(8) / SURE_BITS_A_WINNER;
    let keep = |place: usize, fit: Fit| streams[place] = fit.stream().finish(&tables.symbols);
    if !fit_tile(runner, tables, (pixels, size), settings, most_winners, keep)? {
        return Ok(None);
    }
    let (mut bytes, last) = (Vec::new(), streams.pop().unwrap_or_default());
    for stream in streams {
        put_sized(&mut bytes, &stream);
    }
    bytes.extend(last);
    Ok(Some(bytes))
}
