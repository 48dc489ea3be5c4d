//! The base image of a plane, in sixteenths of a gray level.
//!
//! sample = (6 left + 5 up − 4 upleft + upright + 4) >> 3 + k · step
//!
//! k is one symbol and, unless it is 0, raw bits that start with its sign. The table depends on
//! the symbols of the same four neighbors. Samples take lanes 0 and 1 in turn.
//!
//! The step may grow where the rows above are busy, since detail there hides the error.

use super::syntax::{BASE_TABLES, FINEST_BASE, FIRST_BASE_TABLE, PlaneHeader};
use crate::codec::entropy::ans::{DecodeTable, Reader, SYMBOLS, Writer};
use crate::codec::entropy::ranks;

const STARTS: [u32; SYMBOLS] = [0, 1, 2, 3, 4, 5, 6, 8, 10, 14, 18, 26, 34, 50, 82, 146];
const RAW_BITS: [u8; SYMBOLS] = [0, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 14];
const LARGEST: u32 = 8191;
const SYMBOL_OF: [u8; 147] = ranks(STARTS.split_at(1).1);
const CONTEXT_OF: [u8; 128] = ranks(&[1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 47, 58]);
/// Indexed by the weighted sum of the three symbols above: the context for each of the 16 possible
/// left symbols, four bits each. The word can be fetched before the left symbol is decoded, which
/// then costs only a shift.
const CONTEXTS: [u64; 64] = {
    let (mut contexts, mut i) = ([0; 64], 0);
    while i < 64 * SYMBOLS {
        let (above, left) = (i / SYMBOLS, i % SYMBOLS);
        contexts[above] |= (CONTEXT_OF[above + 2 * left] as u64) << (4 * left);
        i += 1;
    }
    contexts
};

/// The activity at which the step stops growing: a slope of about 16 gray levels a sample.
const MOST_ACTIVITY: i32 = 1023;

/// How a small image is coded sample by sample.
#[derive(Clone, Copy)]
pub struct BaseCode {
    pub size: (usize, usize),
    pub first_table: usize,
    pub step: i32,
    /// Each unit of activity adds this many 4096ths to the step.
    pub growth: i32,
}

impl BaseCode {
    /// The code of a plane's base image, which has this size.
    pub fn of(header: &PlaneHeader, chroma: bool, size: (usize, usize)) -> Self {
        let set = usize::from(chroma) * 3 + (header.base_level - FINEST_BASE).min(2);
        Self {
            size,
            first_table: FIRST_BASE_TABLE + set * BASE_TABLES,
            step: header.base_step,
            growth: header.step_growth,
        }
    }
}

/// What is known of a sample before it is coded.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub x: usize,
    pub y: usize,
    pub prediction: i32,
    pub step: i32,
    context: usize,
}

/// Walks the image row by row. `code_sample` returns the symbol and k.
#[inline(always)]
fn walk(
    code: &BaseCode,
    mut code_sample: impl FnMut(Forecast) -> (usize, i32),
    mut keep_row: impl FnMut(usize, &[i16]),
) {
    let (width, height) = code.size;
    let (mut samples, mut symbols) = (vec![0i16; width + 2], vec![0u8; width + 2]);
    // The share of the row above in each prediction and context.
    let (mut from_above, mut busy_above) = (vec![0i32; width], vec![0u8; width]);
    let (mut steps, mut activities) = (vec![code.step; width], vec![0i32; width]);
    let mut row_before = vec![0i16; width];
    for y in 0..height {
        let left_weight = if y == 0 { 8 } else { 6 };
        let (mut left, mut left_symbol) = (i32::from(samples[1]), usize::from(symbols[1]));
        let above = from_above.iter().zip(&busy_above).zip(&steps);
        let row = samples[1..].iter_mut().zip(&mut symbols[1..]);
        for (x, (((&share, &busy), &step), (sample, symbol))) in above.zip(row).enumerate() {
            let context = (CONTEXTS[usize::from(busy) % 64] >> (4 * left_symbol) & 15) as usize;
            let prediction = (left_weight * left + share + 4) >> 3;
            let k;
            (left_symbol, k) = code_sample(Forecast {
                x,
                y,
                prediction,
                step,
                context,
            });
            (*sample, *symbol) = ((prediction + k * step) as i16, left_symbol as u8);
            left = i32::from(*sample);
        }
        keep_row(y, &samples[1..=width]);
        (samples[0], samples[width + 1]) = (samples[1], samples[width]);
        (symbols[0], symbols[width + 1]) = (symbols[1], symbols[width]);
        for (share, s) in from_above.iter_mut().zip(samples.windows(3)) {
            *share = 5 * i32::from(s[1]) - 4 * i32::from(s[0]) + i32::from(s[2]);
        }
        for (busy, s) in busy_above.iter_mut().zip(symbols.windows(3)) {
            *busy = s[0] + 2 * s[1] + s[2];
        }
        if code.growth > 0 {
            if y == 0 {
                row_before.copy_from_slice(&samples[1..=width]);
            }
            let columns = steps.iter_mut().zip(&mut activities).zip(&mut row_before);
            for (((step, activity), before), s) in columns.zip(samples.windows(3)) {
                let gap = |other: i16| i32::from(s[1].abs_diff(other));
                let change = gap(s[0]) + gap(s[2]) + 2 * gap(*before);
                *activity = ((3 * *activity + change) >> 2).min(MOST_ACTIVITY);
                *step = code.step + ((code.step * code.growth * *activity) >> 12);
                *before = s[1];
            }
        }
    }
}

#[inline(always)]
pub fn read(
    code: &BaseCode,
    stream: &mut Reader,
    tables: &[DecodeTable],
    keep_row: impl FnMut(usize, &[i16]),
) {
    let mut reader = *stream;
    let tables = &tables[code.first_table..][..BASE_TABLES];
    walk(
        code,
        #[inline(always)]
        |Forecast { x, context, .. }| {
            if x.is_multiple_of(2) {
                reader.refill();
            }
            let symbol = reader.symbol(0, &tables[context]);
            reader.swap_lanes();
            let rest = reader.bits(RAW_BITS[symbol].into());
            let (magnitude, sign) = ((STARTS[symbol] + rest / 2) as i32, -((rest % 2) as i32));
            (symbol, (magnitude ^ sign) - sign)
        },
        keep_row,
    );
    if code.size.0 * code.size.1 % 2 == 1 {
        reader.swap_lanes();
    }
    *stream = reader;
}

#[inline(always)]
fn symbol_of(magnitude: u32) -> usize {
    SYMBOL_OF[magnitude.min(146) as usize].into()
}

/// Chooses each k to minimize worth · (error / step)² + bits, where `wanted` gives the sample and
/// its worth. Returns every k.
#[inline(always)]
pub fn quantize(
    code: &BaseCode,
    lengths: &[[f32; SYMBOLS]],
    wanted: impl Fn(Forecast) -> (f32, f32),
    keep_row: impl FnMut(usize, &[i16]),
) -> Vec<i16> {
    let mut multiples = Vec::with_capacity(code.size.0 * code.size.1);
    let lengths = &lengths[code.first_table..][..BASE_TABLES];
    walk(
        code,
        #[inline(always)]
        |forecast| {
            let (sample, worth) = wanted(forecast);
            let exact = (sample - forecast.prediction as f32) * (1.0 / forecast.step as f32);
            let cost = |magnitude: u32| {
                let symbol = symbol_of(magnitude);
                let error = exact.abs() - magnitude as f32;
                worth * error * error
                    + lengths[forecast.context][symbol]
                    + f32::from(RAW_BITS[symbol])
            };
            let below = (exact.abs() as u32).min(LARGEST - 1);
            let magnitude = below + u32::from(cost(below + 1) < cost(below));
            let k = magnitude as i32 * (1 - 2 * i32::from(exact < 0.0));
            multiples.push(k as i16);
            (symbol_of(magnitude), k)
        },
        keep_row,
    );
    multiples
}

pub fn write(code: &BaseCode, multiples: &[i16], writer: &mut Writer) {
    let write_sample = |Forecast { x, y, context, .. }| {
        let index = y * code.size.0 + x;
        let k = i32::from(multiples[index]);
        let symbol = symbol_of(k.unsigned_abs());
        let rest = 2 * (k.unsigned_abs() - STARTS[symbol]) + u32::from(k < 0);
        writer.symbol(index % 2, code.first_table + context, symbol);
        writer.bits(rest, RAW_BITS[symbol].into());
        (symbol, k)
    };
    walk(code, write_sample, |_, _| {});
}
