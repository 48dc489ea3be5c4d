//! The decoder's arithmetic on rows of wrapping 16-bit samples.

use fearless_simd::prelude::*;
use fearless_simd::{i8x32, i16x8, i16x32, mask8x64, u8x16, u8x64};

use super::syntax::Syntax;
use crate::simd::rounded_product;

/// Kernels read and write whole groups of this many samples, so rows are padded to it.
pub const GROUP: usize = 64;
const LANES: usize = 32;

#[inline(always)]
fn load<S: Simd>(simd: S, samples: &[i16], at: usize) -> i16x32<S> {
    i16x32::from_slice(simd, &samples[at..at + LANES])
}

/// (−far + 8 near + 28 nearest − 3 opposite) / 32, in an order that stays within 16 bits.
/// The short filter is nearest + (near − opposite) / 8.
#[inline(always)]
fn filter<S: Simd, const SHORT: bool>(
    simd: S,
    [far, near, nearest, opposite]: [i16x32<S>; 4],
) -> i16x32<S> {
    let eighth = i16x32::splat(simd, 1 << 12);
    if SHORT {
        return nearest + rounded_product(simd, near - opposite, eighth);
    }
    let outer = nearest - opposite + ((opposite - far) >> 2);
    let rise = near - nearest;
    nearest + rounded_product(simd, rise + rise + outer, eighth)
}

/// The first half of doubling: filters four rows of `width` samples into `line`, which is a group
/// longer than they are.
#[inline(always)]
pub fn blend_rows<S: Simd, const SHORT: bool>(
    simd: S,
    [a, b, c, d]: [&[i16]; 4],
    width: usize,
    line: &mut [i16],
) {
    let vectors = width.div_ceil(LANES);
    let line = &mut line[..(vectors + 2) * LANES];
    let rows = a
        .as_chunks::<LANES>()
        .0
        .iter()
        .zip(b.as_chunks::<LANES>().0)
        .zip(c.as_chunks::<LANES>().0)
        .zip(d.as_chunks::<LANES>().0);
    for (out, (((a, b), c), d)) in line.as_chunks_mut().0[1..=vectors].iter_mut().zip(rows) {
        let taps = [
            load(simd, a, 0),
            load(simd, b, 0),
            load(simd, c, 0),
            load(simd, d, 0),
        ];
        filter::<S, SHORT>(simd, taps).store_array(out);
    }
    let (first, last) = (line[LANES], line[LANES + width - 1]);
    line[LANES - 2..LANES].fill(first);
    line[LANES + width..][..2].fill(last);
}

/// The second half: doubles the width of a line from [`blend_rows`].
#[inline(always)]
pub fn widen_line<S: Simd, const SHORT: bool>(
    simd: S,
    line: &[i16],
    width: usize,
    out: &mut [i16],
) {
    let mut rest = &line[LANES - 2..];
    for out in &mut out.as_chunks_mut::<GROUP>().0[..width.div_ceil(LANES)] {
        let Some(s) = rest.first_chunk::<{ LANES + 4 }>() else {
            break;
        };
        let (before, nearest, after) = (load(simd, s, 1), load(simd, s, 2), load(simd, s, 3));
        let even = filter::<S, SHORT>(simd, [load(simd, s, 0), before, nearest, after]);
        let odd = filter::<S, SHORT>(simd, [load(simd, s, 4), after, nearest, before]);
        let (low, high) = even.interleave(odd);
        low.store_slice(&mut out[..LANES]);
        high.store_slice(&mut out[LANES..]);
        rest = &rest[LANES..];
    }
}

/// Adds (weight · multiplier + 64) >> 7 to the 8×8 samples that start `samples`.
#[inline(always)]
#[expect(
    unsafe_code,
    reason = "the crate's one unchecked access; see its safety comment"
)]
pub fn add_block<S: Simd>(
    simd: S,
    weights: &[i8; 64],
    multiplier: i16,
    samples: &mut [i16],
    stride: usize,
) {
    let multiplier = i16x32::splat(simd, multiplier);
    assert!(stride < 1 << 16 && samples.len() >= 7 * stride + 8);
    for half in 0..2 {
        let (low, high) = i8x32::from_slice(simd, &weights[32 * half..][..32]).widen();
        let (upper, lower) = rounded_product(simd, low.combine(high) << 8, multiplier).split();
        let ((a, b), (c, d)) = (upper.split(), lower.split());
        for (y, values) in [a, b, c, d].into_iter().enumerate() {
            let start = (4 * half + y) * stride;
            // SAFETY: start is at most 7 strides, and 8 samples from there were asserted above.
            // Checking each row makes decoding a tenth slower.
            let row = unsafe { samples.get_unchecked_mut(start..start + 8) };
            (i16x8::from_slice(simd, row) + values).store_slice(row);
        }
    }
}

/// clamp((sample >> 4) + 128, 0, 255) of 64 samples.
#[inline(always)]
fn to_bytes<S: Simd>(low: i16x32<S>, high: i16x32<S>) -> u8x64<S> {
    (low >> 4)
        .saturating_narrow(high >> 4)
        .bitcast::<u8x64<S>>()
        ^ 128
}

#[inline(always)]
pub fn gray_row<S: Simd>(simd: S, luma: &[i16], out: &mut [u8]) {
    for (luma, out) in luma
        .as_chunks::<GROUP>()
        .0
        .iter()
        .zip(out.chunks_mut(GROUP))
    {
        let bytes = to_bytes(load(simd, luma, 0) + 8, load(simd, luma, LANES) + 8);
        match out.len() {
            GROUP => bytes.store_slice(out),
            len => out.copy_from_slice(&bytes.to_array()[..len]),
        }
    }
}

/// For each channel, the pixel whose sample belongs at each byte offset modulo 16. Sixteen RGB pixels
/// fill three blocks of 16 bytes, and a channel's samples all have different offsets within their
/// blocks. So one shuffle for each channel serves all three blocks, and masks pick among channels.
const PLACES: [[u8; 16]; 3] = {
    let mut places = [[0; 16]; 3];
    let mut byte = 0;
    while byte < 48 {
        places[byte % 3][byte % 16] = (byte / 3) as u8;
        byte += 1;
    }
    places
};
const EVERY_THIRD: u64 = 0x9249_9249_9249_9249;

/// (values · count + 16) >> 5
#[inline(always)]
fn in_32nds<S: Simd>(simd: S, values: i16x32<S>, count: i16) -> i16x32<S> {
    rounded_product(simd, values, i16x32::splat(simd, count << 10))
}

/// The red, green and blue of 64 pixels.
#[inline(always)]
fn colors<S: Simd>(simd: S, syntax: Syntax, [y, u, v]: [&[i16; GROUP]; 3]) -> [u8x64<S>; 3] {
    let mut halves = [[i16x32::splat(simd, 0); 2]; 3];
    for (half, x) in [0, LANES].into_iter().enumerate() {
        let (y, u, v) = (load(simd, y, x) + 8, load(simd, u, x), load(simd, v, x));
        [halves[0][half], halves[1][half], halves[2][half]] = match syntax {
            Syntax::Plain => [y - v + u, y + v + v, y - v - u],
            Syntax::Perceptual => {
                let yellow = y - in_32nds(simd, u, 3);
                [
                    yellow + v,
                    yellow - in_32nds(simd, v, 12),
                    y + u - in_32nds(simd, v, 10),
                ]
            }
        };
    }
    let [red, green, blue] = halves;
    [
        to_bytes(red[0], red[1]),
        to_bytes(green[0], green[1]),
        to_bytes(blue[0], blue[1]),
    ]
}

#[inline(always)]
fn store_rgb<S: Simd>(simd: S, mut placed: [u8x64<S>; 3], out: &mut [u8]) {
    for (channel, places) in placed.iter_mut().zip(PLACES) {
        let places = u8x64::block_splat(u8x16::load_array(simd, places));
        *channel = channel.swizzle_dyn_within_blocks(places);
    }
    let first = mask8x64::from_bitmask(simd, EVERY_THIRD);
    let second = mask8x64::from_bitmask(simd, (EVERY_THIRD & 0x7fff_7fff_7fff_7fff) << 1);
    for block in 0..3 {
        let rest = second.select(placed[(block + 1) % 3], placed[(block + 2) % 3]);
        let (low, high) = first.select(placed[block], rest).split();
        let ((a, b), (c, d)) = (low.split(), high.split());
        for (quarter, bytes) in [a, b, c, d].into_iter().enumerate() {
            bytes.store_slice(&mut out[48 * quarter + 16 * block..][..16]);
        }
    }
}

#[inline(always)]
fn store_rgba<S: Simd>(simd: S, [red, green, blue]: [u8x64<S>; 3], out: &mut [u8]) {
    let (red_blue, green_alpha) = (
        red.interleave(blue),
        green.interleave(u8x64::splat(simd, 255)),
    );
    let ((a, b), (c, d)) = (
        red_blue.0.interleave(green_alpha.0),
        red_blue.1.interleave(green_alpha.1),
    );
    for (quarter, bytes) in [a, b, c, d].into_iter().enumerate() {
        bytes.store_slice(&mut out[GROUP * quarter..][..GROUP]);
    }
}

/// Pixels of `N` bytes: RGB, or RGB and 255.
#[inline(always)]
fn pixel_row<S: Simd, const N: usize>(
    simd: S,
    syntax: Syntax,
    [y, u, v]: [&[i16]; 3],
    out: &mut [u8],
) {
    let (y, u, v) = (y.as_chunks().0, u.as_chunks().0, v.as_chunks().0);
    let mut last = [[0; N]; GROUP];
    for (i, out) in out.chunks_mut(N * GROUP).enumerate() {
        let (colors, whole) = (
            colors(simd, syntax, [&y[i], &u[i], &v[i]]),
            out.len() == N * GROUP,
        );
        let group = if whole {
            &mut *out
        } else {
            last.as_flattened_mut()
        };
        match N {
            3 => store_rgb(simd, colors, &mut group[..N * GROUP]),
            _ => store_rgba(simd, colors, &mut group[..N * GROUP]),
        }
        if !whole {
            out.copy_from_slice(&last.as_flattened()[..out.len()]);
        }
    }
}

/// Turns rows of Y, U and V into pixels, which are `padded` to four bytes or not.
#[inline(always)]
pub fn color_row<S: Simd>(
    simd: S,
    syntax: Syntax,
    planes: [&[i16]; 3],
    padded: bool,
    out: &mut [u8],
) {
    if padded {
        pixel_row::<S, 4>(simd, syntax, planes, out);
    } else {
        pixel_row::<S, 3>(simd, syntax, planes, out);
    }
}

/// Adds (luma − mean) · slope / 4096 to a row of chroma.
#[inline(always)]
pub fn add_prediction<S: Simd>(simd: S, [luma, mean, slopes]: [&[i16]; 3], chroma: &mut [i16]) {
    for (i, out) in chroma.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let detail = load(simd, luma, LANES * i) - load(simd, mean, LANES * i);
        let half = rounded_product(simd, detail << 2, load(simd, slopes, LANES * i));
        (load(simd, out, 0) + half + half).store_array(out);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;

    fn noise(rng: &mut Rng, len: usize) -> Vec<i16> {
        (0..len)
            .map(|_| rng.bits() as i16 >> rng.below(6))
            .collect()
    }

    fn naive_filter(short: bool, taps: [i16; 4]) -> i16 {
        let [far, near, nearest, opposite] = taps.map(i32::from);
        let eighths = if short {
            near - opposite
        } else {
            2 * near - nearest - opposite + i32::from((opposite - far) as i16 >> 2)
        };
        (nearest + ((i32::from(eighths as i16) + 4) >> 3)) as i16
    }

    #[test]
    fn doubling_matches_its_definition() {
        let mut rng = Rng::new(1);
        for (width, (_, level)) in (1..100).zip(available_levels().into_iter().cycle()) {
            let rows = [(); 4].map(|()| noise(&mut rng, 128));
            let rows = rows.each_ref().map(Vec::as_slice);
            let (mut line, mut long, mut short) = (vec![0; 256], vec![0; 256], vec![0; 256]);
            dispatch!(level, simd => {
                blend_rows::<_, false>(simd, rows, width, &mut line);
                widen_line::<_, false>(simd, &line, width, &mut long);
                blend_rows::<_, true>(simd, rows, width, &mut line);
                widen_line::<_, true>(simd, &line, width, &mut short);
            });
            for x in 0..2 * width {
                let column = |short, x: usize| naive_filter(short, rows.map(|row| row[x]));
                let columns = super::super::plane::source_rows(x, width);
                let expected = |short| naive_filter(short, columns.map(|x| column(short, x)));
                assert_eq!([long[x], short[x]], [false, true].map(expected));
            }
        }
    }

    #[test]
    fn blocks_match_their_definition() {
        let mut rng = Rng::new(2);
        for (_, level) in available_levels().into_iter().cycle().take(90) {
            let weights = [(); 64].map(|()| (rng.bits() as i8).max(-127));
            let (multiplier, before) = ((rng.bits() as i16).max(-32767), noise(&mut rng, 80));
            let mut expected = before.clone();
            for (i, &weight) in weights.iter().enumerate() {
                let sample = &mut expected[i / 8 * 10 + i % 8];
                *sample = sample
                    .wrapping_add(((i32::from(weight) * i32::from(multiplier) + 64) >> 7) as i16);
            }
            let mut found = before;
            dispatch!(level, simd => add_block(simd, &weights, multiplier, &mut found, 10));
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn pixels_match_their_definition() {
        let mut rng = Rng::new(3);
        let byte = |sample: i32| (((sample + 8) as i16 >> 4) + 128).clamp(0, 255) as u8;
        let part = |count: i32, value: i32| (count * value + 16) >> 5;
        for (width, (_, level)) in (1..=192).zip(available_levels().into_iter().cycle()) {
            let planes = [(); 3].map(|()| noise(&mut rng, 192));
            let planes = planes.each_ref().map(Vec::as_slice);
            let (syntax, len) = (
                [Syntax::Plain, Syntax::Perceptual][rng.below(2)],
                3 + rng.below(2),
            );
            let (mut gray, mut color) = (vec![0; width], vec![0; len * width]);
            dispatch!(level, simd => gray_row(simd, planes[0], &mut gray));
            dispatch!(level, simd => color_row(simd, syntax, planes, len == 4, &mut color));
            for (x, pixel) in color.chunks(len).enumerate() {
                let [y, u, v] = planes.map(|plane| i32::from(plane[x]));
                let yellow = y - part(3, u);
                let expected = match syntax {
                    Syntax::Plain => [y + u - v, y + 2 * v, y - u - v],
                    Syntax::Perceptual => [yellow + v, yellow - part(12, v), y + u - part(10, v)],
                };
                assert_eq!(gray[x], byte(y));
                assert_eq!(pixel[..3], expected.map(byte));
                assert_eq!(pixel[3..], [255][..len - 3]);
            }
        }
    }

    #[test]
    fn the_prediction_matches_its_definition() {
        let mut rng = Rng::new(4);
        for (_, level) in available_levels().into_iter().cycle().take(30) {
            let [luma, mean, slopes, before] = [(); 4].map(|()| noise(&mut rng, 64));
            let mut found = before.clone();
            dispatch!(level, simd => add_prediction(simd, [&luma, &mean, &slopes], &mut found));
            for x in 0..64 {
                let detail = i32::from(luma[x].wrapping_sub(mean[x]).wrapping_mul(4));
                let half = (detail * i32::from(slopes[x]) + (1 << 14)) >> 15;
                assert_eq!(found[x], before[x].wrapping_add((2 * half) as i16));
            }
        }
    }
}
