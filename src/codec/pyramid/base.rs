//! The base image of a plane, in sixteenths of a gray level.
//!
//! sample = (6 left + 5 up − 4 upleft + upright + 4) >> 3 + k · step
//!
//! k is one symbol and, unless it is 0, raw bits that start with its sign. The table depends on
//! the symbols of the same four neighbors. Samples take lanes 0 and 1 in turn.

use super::syntax::{BASE_TABLES, FIRST_BASE_TABLE, PlaneHeader, TABLES};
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

fn first_table(header: &PlaneHeader, chroma: bool) -> usize {
    FIRST_BASE_TABLE + (usize::from(chroma) * 3 + (header.base_level - 2).min(2)) * BASE_TABLES
}

/// Walks the base image row by row. `code(x, y, table, prediction)` returns the symbol and k.
#[inline(always)]
fn walk(
    header: &PlaneHeader,
    (width, height): (usize, usize),
    mut code: impl FnMut(usize, usize, usize, i32) -> (usize, i32),
    mut keep_row: impl FnMut(usize, &[i16]),
) {
    let (mut samples, mut symbols) = (vec![0i16; width + 2], vec![0u8; width + 2]);
    // The share of the row above in each prediction and context.
    let (mut from_above, mut busy_above) = (vec![0i32; width], vec![0u8; width]);
    for y in 0..height {
        let left_weight = if y == 0 { 8 } else { 6 };
        let (mut left, mut left_symbol) = (i32::from(samples[1]), usize::from(symbols[1]));
        let above = from_above.iter().zip(&busy_above);
        let row = samples[1..].iter_mut().zip(&mut symbols[1..]);
        for (x, ((&share, &busy), (sample, symbol))) in above.zip(row).enumerate() {
            let context = CONTEXTS[usize::from(busy) % 64] >> (4 * left_symbol) & 15;
            let prediction = (left_weight * left + share + 4) >> 3;
            let k;
            (left_symbol, k) = code(x, y, context as usize, prediction);
            (*sample, *symbol) = (
                (prediction + k * header.base_step) as i16,
                left_symbol as u8,
            );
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
    }
}

#[inline(always)]
pub fn read(
    header: &PlaneHeader,
    chroma: bool,
    size: (usize, usize),
    stream: &mut Reader,
    tables: &[DecodeTable; TABLES],
    keep_row: impl FnMut(usize, &[i16]),
) {
    let mut reader = *stream;
    let tables = &tables[first_table(header, chroma)..][..BASE_TABLES];
    walk(
        header,
        size,
        #[inline(always)]
        |x, _, table, _| {
            if x.is_multiple_of(2) {
                reader.refill();
            }
            let symbol = reader.symbol(0, &tables[table]);
            reader.swap_lanes();
            let rest = reader.bits(RAW_BITS[symbol].into());
            let (magnitude, sign) = ((STARTS[symbol] + rest / 2) as i32, -((rest % 2) as i32));
            (symbol, (magnitude ^ sign) - sign)
        },
        keep_row,
    );
    if size.0 * size.1 % 2 == 1 {
        reader.swap_lanes();
    }
    *stream = reader;
}

#[inline(always)]
fn symbol_of(magnitude: u32) -> usize {
    SYMBOL_OF[magnitude.min(146) as usize].into()
}

/// Chooses each k to minimize weight · (error / step)² + bits, where `wanted(x, y)` gives the
/// sample and its weight. Returns the steps k.
#[inline(always)]
pub fn quantize(
    header: &PlaneHeader,
    chroma: bool,
    size: (usize, usize),
    lengths: &[[f32; SYMBOLS]],
    wanted: impl Fn(usize, usize) -> (f32, f32),
    keep_row: impl FnMut(usize, &[i16]),
) -> Vec<i16> {
    let mut steps = Vec::with_capacity(size.0 * size.1);
    let lengths = &lengths[first_table(header, chroma)..][..BASE_TABLES];
    let per_step = 1.0 / header.base_step as f32;
    walk(
        header,
        size,
        #[inline(always)]
        |x, y, table, prediction| {
            let (sample, weight) = wanted(x, y);
            let exact = (sample - prediction as f32) * per_step;
            let cost = |magnitude: u32| {
                let symbol = symbol_of(magnitude);
                let error = exact.abs() - magnitude as f32;
                weight * error * error + lengths[table][symbol] + f32::from(RAW_BITS[symbol])
            };
            let below = (exact.abs() as u32).min(LARGEST - 1);
            let magnitude = below + u32::from(cost(below + 1) < cost(below));
            let k = magnitude as i32 * (1 - 2 * i32::from(exact < 0.0));
            steps.push(k as i16);
            (symbol_of(magnitude), k)
        },
        keep_row,
    );
    steps
}

pub fn write(
    header: &PlaneHeader,
    chroma: bool,
    size: (usize, usize),
    steps: &[i16],
    writer: &mut Writer,
) {
    let code = |x, y, table: usize, _| {
        let k = i32::from(steps[y * size.0 + x]);
        let symbol = symbol_of(k.unsigned_abs());
        let rest = 2 * (k.unsigned_abs() - STARTS[symbol]) + u32::from(k < 0);
        writer.symbol(
            (y * size.0 + x) % 2,
            first_table(header, chroma) + table,
            symbol,
        );
        writer.bits(rest, RAW_BITS[symbol].into());
        (symbol, k)
    };
    walk(header, size, code, |_, _| {});
}
