//! Coding an 8-bit tile: fitting its planes, and joining their streams.

use super::fit::{Fitted, Fitter};
use super::settings::Settings;
use super::syntax::Syntax;
use super::tables::EncoderTables;
use super::{perceptual, plain};
use crate::codec::bytes::put_sized;
use crate::error::Result;
use crate::parallel::Runner;

/// Winners take about 14 bits on average, and few are deleted once they are chosen.
const SURE_BITS_A_WINNER: usize = 12;
/// A plane's lanes and header take this much.
const LEAST_PLANE_BYTES: usize = 7;

/// Fits the one or three planes of a tile, and hands each to `done`. False if it gave up.
pub fn fit_tile(
    fitter: Fitter,
    pixels: &[u8],
    size: (usize, usize),
    done: &mut Fitted,
) -> Result<bool> {
    match fitter.settings.syntax() {
        Syntax::Plain => plain::fit_tile(fitter, pixels, size, done),
        Syntax::Perceptual => perceptual::fit_tile(fitter, pixels, size, done),
    }
}

/// The streams of some planes, all but the last of them sized.
pub fn joined(mut streams: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut bytes, last) = (Vec::new(), streams.pop().unwrap_or_default());
    for stream in streams {
        put_sized(&mut bytes, &stream);
    }
    bytes.extend(last);
    bytes
}

/// Codes a tile of one or three channels, unless it is found to need more than `budget` bytes.
pub fn encode(
    runner: &Runner,
    pixels: &[u8],
    size: (usize, usize),
    settings: &Settings,
    budget: usize,
) -> Result<Option<Vec<u8>>> {
    let tables = EncoderTables::built_in(settings.syntax());
    let mut streams = vec![Vec::new(); pixels.len() / (size.0 * size.1)];
    let Some(spare) = budget.checked_sub(LEAST_PLANE_BYTES * streams.len()) else {
        return Ok(None);
    };
    let most_winners = spare.saturating_mul(8) / SURE_BITS_A_WINNER;
    let fitter = Fitter {
        runner,
        tables,
        settings,
        most_winners,
    };
    let finished = fit_tile(fitter, pixels, size, &mut |index, stream, _| {
        streams[index] = stream.finish(&tables.symbols);
    })?;
    Ok(finished.then(|| joined(streams)))
}
