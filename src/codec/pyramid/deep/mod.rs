//! The pyramid for 16-bit samples in any number of bands.
//!
//! Measurements are kept at several bits a sample, much of it noise. There, winners lose 3 dB and
//! more to coding every coefficient of a wavelet, so each level's detail is coded that way.
//!
//! ```text
//! number     the step, in 1/256 of a sample
//! numbers    for each band: its least and greatest sample, and its factor on each plane of its group
//! the rest   range-coded: the top of every plane, then level by level the details of every plane
//! ```

mod wavelet;

mod bands;
mod trellis;

mod indices;

use fearless_simd::{Level, dispatch};

use self::bands::{Band, FRACTION_BITS, GROUP_BANDS};
use self::indices::IndexModels;
use self::wavelet::{Details, Subband};
use super::plane::level_size;
use crate::codec::bytes::{Cursor, put_number};
use crate::codec::entropy::range::{Coder, Decoder, Encoder};
use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;

/// The level of a plane's top, which has no details.
const TOP: usize = 6;
/// The step of each orientation at level 0, in 1024ths of the tile's. An error of one step then
/// adds about the same squared error in every subband.
const STEP_SHARES: [u64; 3] = [832, 832, 1353];
const TOP_SHARE: u64 = 1024;

/// The indices of one plane.
struct Indices {
    top: Subband,
    /// From the coarsest level to the finest that is wanted.
    details: Vec<Details>,
}

fn step_of(tile_step: u32, share: u64, level: usize) -> i32 {
    ((u64::from(tile_step) * share) >> (10 + level)).clamp(1, i32::MAX as u64) as i32
}

impl Indices {
    fn of(mut plane: Subband, step: u32) -> Self {
        let mut details = Vec::new();
        for level in 0..TOP {
            let mut subbands;
            (plane, subbands) = plane.split();
            for (subband, share) in subbands.iter_mut().zip(STEP_SHARES) {
                trellis::quantize(subband, step_of(step, share, level));
            }
            details.insert(0, subbands);
        }
        trellis::quantize(&mut plane, step_of(step, TOP_SHARE, TOP));
        Self {
            top: plane,
            details,
        }
    }

    fn zeros(size: (usize, usize), finest: usize) -> Self {
        let details = |level| Subband::no_details(level_size(size, level));
        Self {
            top: Subband::zeros(level_size(size, TOP)),
            details: (finest..TOP).rev().map(details).collect(),
        }
    }

    fn into_plane(self, step: u32) -> Subband {
        let mut plane = self.top;
        trellis::dequantize(&mut plane, step_of(step, TOP_SHARE, TOP));
        for (mut subbands, level) in self.details.into_iter().zip((0..TOP).rev()) {
            for (subband, share) in subbands.iter_mut().zip(STEP_SHARES) {
                trellis::dequantize(subband, step_of(step, share, level));
            }
            plane = plane.join(subbands);
        }
        plane
    }
}

/// Writes or reads the indices of all planes, from the top down to the level `finest`.
fn code_planes(simd: Level, coder: &mut impl Coder, planes: &mut [Indices], finest: usize) {
    let (mut models, none) = (IndexModels::default(), Subband::default());
    let mut code = |subband: &mut Subband, parent: &Subband, orientation| dispatch!(simd, simd => coder.in_registers(#[inline(always)] |coder| models.code(simd, coder, subband, parent, orientation)));
    for plane in planes.iter_mut() {
        code(&mut plane.top, &none, 0);
    }
    for depth in 0..TOP - finest {
        for plane in planes.iter_mut() {
            let (coarser, rest) = plane.details.split_at_mut(depth);
            for (orientation, subband) in rest[0].iter_mut().enumerate() {
                code(
                    subband,
                    coarser
                        .last()
                        .map_or(&none, |parents| &parents[orientation]),
                    orientation,
                );
            }
        }
    }
}

/// Codes a tile of interleaved samples, of this width and height, for the least squared error.
/// One bit is worth the square of `scale`, which is in samples.
pub fn encode_deep(
    runner: &Runner,
    samples: &[u16],
    size: (usize, usize),
    scale: f32,
) -> Result<Vec<u8>> {
    let step = (scale / trellis::BIT_PRICE.sqrt() * (1 << FRACTION_BITS) as f32) as u32;
    let (channels, mut bytes, mut planes) =
        (samples.len() / (size.0 * size.1), Vec::new(), Vec::new());
    put_number(&mut bytes, step as usize);
    for first in (0..channels).step_by(GROUP_BANDS) {
        let group = first..channels.min(first + GROUP_BANDS);
        let pixels =
            memory::collected(samples.chunks(channels).map(|pixel| &pixel[group.clone()]))?;
        let (bands, group) = bands::decorrelate(&pixels, size);
        bands.iter().for_each(|band| band.write(&mut bytes));
        for plane in group {
            runner.check()?;
            planes.push(Indices::of(plane, step));
        }
    }
    let mut encoder = Encoder::default();
    code_planes(runner.level(), &mut encoder, &mut planes, 0);
    bytes.extend(encoder.finish());
    Ok(bytes)
}

/// Decodes a tile of [`encode_deep`] at its `size` halved up to three times, and hands on each row.
pub fn decode_deep(
    simd: Level,
    bytes: &[u8],
    channels: usize,
    size: (usize, usize),
    halvings: usize,
    keep_row: &mut impl FnMut(&[u16]),
) -> Result<()> {
    let mut cursor = Cursor::new(bytes);
    let step = cursor.number()? as u32;
    let group_len =
        |channel: usize| GROUP_BANDS.min(channels - channel / GROUP_BANDS * GROUP_BANDS);
    let bands = (0..channels).map(|channel| Band::read(&mut cursor, group_len(channel)));
    let bands: Vec<_> = bands.collect::<Result<_>>()?;
    // A reduced tile is the means of the level before it. The details of level 0, which are three
    // quarters of the work, add little to those.
    let (finest, last_read) = (
        halvings.saturating_sub(1),
        halvings.saturating_sub(1).max(halvings.min(1)),
    );
    let mut planes: Vec<_> = bands.iter().map(|_| Indices::zeros(size, finest)).collect();
    code_planes(
        simd,
        &mut Decoder::new(cursor.rest()),
        &mut planes,
        last_read,
    );
    let finish = |indices: Indices| match indices.into_plane(step) {
        plane if halvings > 0 => plane.pixel_means(finest),
        plane => plane,
    };
    let planes: Vec<_> = planes.into_iter().map(finish).collect();
    let (width, height) = level_size(size, halvings);
    let mut row = vec![0; width * channels];
    for y in 0..height {
        for (channel, band) in bands.iter().enumerate() {
            let samples = band.row(&planes[channel / GROUP_BANDS * GROUP_BANDS..], y);
            row[channel..]
                .iter_mut()
                .step_by(channels)
                .zip(samples)
                .for_each(|(out, sample)| *out = sample);
        }
        keep_row(&row);
    }
    Ok(())
}
