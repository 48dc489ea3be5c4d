//! One tile. It depends on the header and on no other tile.
//!
//! ```text
//! 1 byte   the method of the color channels: 0 lossless, 1 pyramid, 2 blocks
//! sized    the alpha channel, lossless; only if the image has one
//! rest     the color channels
//! ```

use std::ops::Range;

use super::blocks::Table;
use super::bytes::{Cursor, damaged, put_sized};
use super::container::{Encoded, Header};
use super::image::{Layout, Rect};
use super::lossless::{self, Samples};
use super::pyramid::{self, Settings};
use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;
use crate::search::Searcher;

pub const LOSSLESS: u8 = 0;
pub const PYRAMID: u8 = 1;
pub const BLOCKS: u8 = 2;

/// How the color channels are coded.
#[derive(Clone, Copy)]
pub enum Recipe<'a> {
    Lossless,
    /// For 8 bits. A tile that is smaller without loss is coded so.
    Pyramid(Settings),
    /// For 16 bits: rounded to multiples of this step, then lossless.
    Rounded(f32),
    /// For 1 bit: each square with this side takes the value of its majority, then lossless.
    Coarsened(usize),
    Blocks(&'a Table, &'a Searcher),
}

pub fn encode(
    runner: &Runner,
    layout: &Layout,
    area: Rect,
    pixels: &[u8],
    recipe: Recipe,
) -> Result<Vec<u8>> {
    // Scratch space is bounded but allocated piecemeal. Asking for all of it first turns a lack of
    // memory into an error.
    std::hint::black_box(memory::reserved::<u8>(
        (64 * area.pixels()).min(1 << 26) + (1 << 22),
    )?);

    let colors = layout.colors();
    let samples = |channels: Range<usize>| Samples {
        channels: channels.len(),
        values: layout.samples(pixels, channels),
        width: area.width,
        bits: layout.bits,
    };
    let exactly = |samples| Ok(lossless::encode(samples, usize::MAX)?.unwrap_or_default());
    let mut color = samples(0..colors);
    let (method, bytes) = match recipe {
        Recipe::Lossless => (LOSSLESS, exactly(color)?),
        Recipe::Pyramid(settings) => {
            let bytes: Vec<u8> = color.values.iter().map(|&sample| sample as u8).collect();
            let lossy = pyramid::encode(runner, &bytes, (area.width, area.height), &settings)?;
            lossless::encode(color, lossy.len())?
                .map_or((PYRAMID, lossy), |exact| (LOSSLESS, exact))
        }
        Recipe::Rounded(step) => {
            color
                .values
                .iter_mut()
                .for_each(|v| *v = ((f32::from(*v) / step).round() * step).round() as u16);
            (LOSSLESS, exactly(color)?)
        }
        Recipe::Coarsened(side) => {
            coarsen(&mut color, side);
            (LOSSLESS, exactly(color)?)
        }
        Recipe::Blocks(table, searcher) => (BLOCKS, table.encode(runner, searcher, &color)?),
    };
    let mut alpha = Vec::new();
    if layout.has_alpha() {
        put_sized(&mut alpha, &exactly(samples(colors..colors + 1))?);
    }
    let mut tile = Encoded::tile_with_room(method, alpha.len() + bytes.len())?;
    tile.extend(alpha.iter().chain(&bytes));
    Ok(tile)
}

fn coarsen(samples: &mut Samples, side: usize) {
    let (channels, row_len) = (samples.channels, samples.width * samples.channels);
    for band in samples.values.chunks_mut(side * row_len) {
        let height = band.len() / row_len;
        for (left, channel) in (0..samples.width)
            .step_by(side)
            .flat_map(|x| (0..channels).map(move |c| (x, c)))
        {
            let columns = left..(left + side).min(samples.width);
            let square = (0..height).flat_map(|y| {
                columns
                    .clone()
                    .map(move |x| y * row_len + x * channels + channel)
            });
            let ones = square.clone().filter(|&i| band[i] == 1).count();
            square.for_each(|i| band[i] = u16::from(2 * ones > height * columns.len()));
        }
    }
}

/// Decodes a tile into its rows.
pub fn decode(runner: &Runner, header: &Header, tile: &[u8], rows: &mut [&mut [u8]]) -> Result<()> {
    let (layout, mut cursor) = (&header.layout, Cursor::new(tile));
    let (colors, width, height) = (
        layout.colors(),
        rows[0].len() / layout.pixel_bytes(),
        rows.len(),
    );
    let method = cursor.byte()?;
    let alpha = layout.has_alpha().then(|| cursor.sized()).transpose()?;
    let bytes = cursor.rest();

    let fill = |rows: &mut [&mut [u8]],
                channels: Range<usize>,
                decode: &dyn Fn(&mut Samples) -> Result<()>| {
        let values = memory::filled(0, width * height * channels.len())?;
        let mut samples = Samples {
            values,
            width,
            channels: channels.len(),
            bits: layout.bits,
        };
        decode(&mut samples)?;
        for (row, values) in rows
            .iter_mut()
            .zip(samples.values.chunks(width * channels.len()))
        {
            layout.set_samples(row, channels.clone(), values);
        }
        Ok(())
    };
    match (method, &header.table) {
        (LOSSLESS, _) => fill(rows, 0..colors, &|samples| lossless::decode(bytes, samples))?,
        (BLOCKS, Some(table)) => fill(rows, 0..colors, &|samples| table.decode(bytes, samples))?,
        (PYRAMID, _) if layout.bits == 8 => {
            pyramid::decode(runner, bytes, colors, width, rows)?;
            if layout.has_alpha() {
                rows.iter_mut()
                    .for_each(|row| make_room_for_alpha(row, colors));
            }
        }
        _ => return Err(damaged("a tile has an unknown method")),
    }
    alpha.map_or(Ok(()), |alpha| {
        fill(rows, colors..colors + 1, &|samples| {
            lossless::decode(alpha, samples)
        })
    })
}

/// Spreads out the pixels that stand close together at the start of `row`.
fn make_room_for_alpha(row: &mut [u8], colors: usize) {
    for x in (0..row.len() / (colors + 1)).rev() {
        match colors {
            1 => row[2 * x] = row[x],
            _ => row.copy_within(3 * x..3 * x + 3, 4 * x),
        }
    }
}
