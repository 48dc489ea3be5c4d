//! Lossless coding of one or three channels, in one range-coded stream.
//!
//! ```text
//! 2 bits     0: one color, 1: two colors, 2: predicted, 3: predicted, with repeats
//! 0 and 1    the colors, as raw samples; for two colors, then a bit for each pixel
//! 2 and 3    1 bit: are samples replaced by their rank among the values in use?
//!            if so, the number of values and the gap before each
//!            the pixels
//! ```

mod bilevel;
pub mod indexed;
mod predicted;
mod ranks;
mod repeats;

use fearless_simd::dispatch;

pub use self::bilevel::Bilevel;
use self::predicted::Predicted;
use super::entropy::range::{Coder, Decoder, Encoder};
use super::raster::{Raster, Shape};
use crate::error::Result;
use crate::simd::Level;

const FLAT: u32 = 0;
const BILEVEL: u32 = 1;
const PREDICTED: u32 = 2;
const WITH_REPEATS: u32 = 3;

/// The stream for `samples`.
pub fn encode(level: Level, samples: Raster) -> Result<Vec<u8>> {
    Ok(encode_within(level, samples, usize::MAX)?.expect("no stream is that long"))
}

/// The stream for `samples`, unless it takes more than `budget` bytes.
pub fn encode_within(level: Level, samples: Raster, budget: usize) -> Result<Option<Vec<u8>>> {
    match samples.shape.channels {
        1 => encode_pixels::<1>(level, samples, budget),
        _ => encode_pixels::<3>(level, samples, budget),
    }
}

/// Hands the rows of a stream to `keep_row`, in order. Every string of bytes means some picture.
pub fn decode(
    level: Level,
    bytes: &[u8],
    shape: Shape,
    keep_row: &mut dyn FnMut(&[u16]),
) -> Result<()> {
    match shape.channels {
        1 => decode_pixels::<1>(level, bytes, shape, keep_row),
        _ => decode_pixels::<3>(level, bytes, shape, keep_row),
    }
}

/// Whether a stream holds one color.
pub fn is_flat(bytes: &[u8]) -> bool {
    Decoder::new(bytes).bits(2, 0) == FLAT
}

/// Whether the pixels repeat themselves as a drawing's do, so that their stream may be very short.
pub fn is_drawing(Raster { values, shape }: &Raster) -> bool {
    PREDICTED
        != match shape.channels {
            1 => classify(values.as_chunks::<1>().0, shape.width).0,
            _ => classify(values.as_chunks::<3>().0, shape.width).0,
        }
}

fn encode_pixels<const N: usize>(
    level: Level,
    samples: Raster,
    budget: usize,
) -> Result<Option<Vec<u8>>> {
    let (Raster { mut values, shape }, mut encoder) = (samples, Encoder::default());
    let (kind, colors) = classify(values.as_chunks::<N>().0, shape.width);
    let ranked = match kind {
        FLAT | BILEVEL => None,
        _ => ranks::rank_if_sparse(&mut values, shape.bits),
    };
    let mut model = Model::open(level, &mut encoder, shape, (kind, colors), ranked)?;
    for row in values.as_chunks_mut().0.chunks_exact_mut(shape.width) {
        model.code_row(level, &mut encoder, row);
        if encoder.written() > budget {
            return Ok(None);
        }
    }
    Ok(Some(encoder.finish()).filter(|bytes| bytes.len() <= budget))
}

fn decode_pixels<const N: usize>(
    level: Level,
    bytes: &[u8],
    shape: Shape,
    keep_row: &mut dyn FnMut(&[u16]),
) -> Result<()> {
    let mut decoder = Decoder::new(bytes);
    let mut model = Model::open(level, &mut decoder, shape, (FLAT, [[0; N]; 2]), None)?;
    let mut row = vec![[0; N]; shape.width];
    for _ in 0..shape.height {
        model.code_row(level, &mut decoder, &mut row);
        keep_row(row.as_flattened());
    }
    Ok(())
}

/// What a stream has learned so far.
enum Model<const N: usize> {
    Flat([u16; N]),
    Bilevel(Bilevel<N>),
    /// With the value of each rank, if samples are ranks.
    Predicted(Box<Predicted<N>>, Option<Vec<u16>>),
}

impl<const N: usize> Model<N> {
    /// Codes all that comes before the pixels. A decoder ignores the last two arguments.
    fn open(
        level: Level,
        coder: &mut impl Coder,
        shape: Shape,
        (kind, colors): (u32, [[u16; N]; 2]),
        ranked: Option<Vec<u16>>,
    ) -> Result<Self> {
        let kind = coder.bits(2, kind);
        let mut color =
            |i: usize| colors[i].map(|value| coder.bits(shape.bits, value.into()) as u16);
        Ok(match kind {
            FLAT => Self::Flat(color(0)),
            BILEVEL => Self::Bilevel(Bilevel::new(shape.width, [color(0), color(1)])?),
            _ => {
                let ranked = ranks::code(level, coder, ranked, shape.bits);
                let values = ranked.as_ref().map_or(1 << shape.bits, Vec::len);
                let model = Predicted::new(shape.width, values as i32 - 1, kind == WITH_REPEATS)?;
                Self::Predicted(Box::new(model), ranked)
            }
        })
    }

    fn code_row<C: Coder>(&mut self, level: Level, coder: &mut C, row: &mut [[u16; N]]) {
        match self {
            Self::Flat(color) => row.fill(*color),
            Self::Bilevel(model) => dispatch!(level, _ => coder.in_registers(
                #[inline(always)]
                |coder| model.code_row(coder, row)
            )),
            Self::Predicted(model, ranked) => {
                dispatch!(level, simd => coder.in_registers(
                    #[inline(always)]
                    |coder| model.code_row(simd, coder, row)
                ));
                if let (Some(values), false) = (ranked, C::ENCODES) {
                    for sample in row.as_flattened_mut() {
                        *sample = values[usize::from(*sample)];
                    }
                }
            }
        }
    }
}

/// The kind of stream that suits the pixels, and their first two colors.
fn classify<const N: usize>(pixels: &[[u16; N]], width: usize) -> (u32, [[u16; N]; 2]) {
    let first = pixels[0];
    let Some(&second) = pixels.iter().find(|&&pixel| pixel != first) else {
        return (FLAT, [first; 2]);
    };
    let is_old = |all, pixel: &[u16; N]| all & ((*pixel == first) | (*pixel == second));
    if pixels
        .chunks(256)
        .all(|chunk| chunk.iter().fold(true, is_old))
    {
        return (BILEVEL, [first, second]);
    }
    // Guessing pays if a third of the pixels equal both W and N. Every seventh is enough to tell.
    let sampled = (width..pixels.len()).step_by(7);
    let repeated = |&i: &usize| pixels[i] == pixels[i - 1] && pixels[i] == pixels[i - width];
    let repeats = 3 * sampled.clone().filter(repeated).count() > sampled.len();
    (
        if repeats { WITH_REPEATS } else { PREDICTED },
        [first, second],
    )
}
