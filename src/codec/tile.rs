//! One tile. It depends on the header and on no other tile.
//!
//! ```text
//! 1 byte   the method of the color channels: 0 lossless, 1 pyramid, 2 blocks
//! sized    the alpha channel, lossless; only if the image has one
//! rest     the color channels
//! ```

use std::ops::Range;
use std::sync::Arc;

use super::blocks::Table;
use super::bytes::{Cursor, damaged, put_sized};
use super::container::{Encoded, Header};
use super::image::Layout;
use super::lossless;
use super::pyramid::{self, Settings};
use super::rect::Rect;
use super::samples::{self, Samples, Shape};
use crate::error::Result;
use crate::parallel::Runner;
use crate::search::Searcher;
use crate::simd::Level;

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
    Blocks(&'a Arc<Table>, &'a Searcher),
}

impl Recipe<'_> {
    /// A bound on the memory that coding a tile takes.
    pub fn scratch_bytes(&self, area: Rect) -> usize {
        let per_pixel = match self {
            Self::Pyramid(_) => 96,
            _ => 32,
        };
        lossless::MODEL_BYTES + per_pixel * area.pixels()
    }
}

pub fn encode(
    runner: &Runner,
    layout: &Layout,
    area: Rect,
    pixels: &[u8],
    recipe: Recipe,
) -> Result<Vec<u8>> {
    let (level, colors) = (runner.level(), layout.colors());
    let color = Samples::new(layout, pixels, area.width, 0..colors);
    let (method, bytes) = match recipe {
        Recipe::Lossless => (LOSSLESS, lossless::encode(level, color)?),
        Recipe::Pyramid(settings) => smaller_of_two(runner, color, &settings)?,
        Recipe::Rounded(step) => (LOSSLESS, lossless::encode(level, color.rounded(step))?),
        Recipe::Coarsened(side) => (LOSSLESS, lossless::encode(level, color.coarsened(side))?),
        Recipe::Blocks(table, searcher) => (BLOCKS, table.encode(runner, searcher, &color)?),
    };
    let mut alpha = Vec::new();
    if layout.has_alpha() {
        let samples = Samples::new(layout, pixels, area.width, colors..colors + 1);
        put_sized(&mut alpha, &lossless::encode(level, samples)?);
    }
    let mut tile = Encoded::tile_with_room(method, alpha.len() + bytes.len())?;
    tile.extend(alpha.iter().chain(&bytes));
    Ok(tile)
}

/// The pyramid's stream or the lossless one. The likelier goes first, and its size tells the other
/// when to give up.
fn smaller_of_two(runner: &Runner, color: Samples, settings: &Settings) -> Result<(u8, Vec<u8>)> {
    let (level, Shape { height, width, .. }) = (runner.level(), color.shape);
    // A drawing takes up to about two bits a pixel.
    let tried = lossless::is_drawing(&color).then_some(height * width / 4);
    let exact = match tried {
        Some(budget) => lossless::encode_within(level, color.clone(), budget)?,
        None => None,
    };
    let pixels: Vec<u8> = color.values.iter().map(|&sample| sample as u8).collect();
    let budget = exact.as_ref().map_or(usize::MAX, Vec::len);
    let lossy = pyramid::encode(runner, &pixels, (width, height), settings, budget)?;
    Ok(match (lossy, exact) {
        (Some(lossy), None) if Some(lossy.len()) > tried => {
            let exact = lossless::encode_within(level, color, lossy.len())?;
            exact.map_or((PYRAMID, lossy), |exact| (LOSSLESS, exact))
        }
        (Some(lossy), _) if lossy.len() < budget => (PYRAMID, lossy),
        (_, exact) => (
            LOSSLESS,
            exact.expect("only a budget makes the pyramid give up"),
        ),
    })
}

/// Decodes a tile into its rows.
pub fn decode(level: Level, header: &Header, tile: &[u8], rows: &mut [&mut [u8]]) -> Result<()> {
    let (layout, mut cursor) = (&header.layout, Cursor::new(tile));
    let method = cursor.byte()?;
    let alpha = layout.has_alpha().then(|| cursor.sized()).transpose()?;
    let (bytes, colors) = (cursor.rest(), layout.colors());
    let shape = Shape {
        height: rows.len(),
        width: rows[0].len() / layout.pixel_bytes(),
        channels: colors,
        bits: layout.bits,
    };
    match (method, &header.table) {
        (LOSSLESS, _) => {
            lossless::decode(level, bytes, shape, &mut filler(layout, rows, 0..colors))?
        }
        (BLOCKS, Some(table)) => {
            table.decode(bytes, shape, &mut filler(layout, rows, 0..colors))?
        }
        (PYRAMID, _) if layout.bits == 8 => {
            let (syntax, size) = (pyramid::Syntax::Plain, (shape.width, shape.height));
            pyramid::decode(level, syntax, bytes, colors, size, 0, rows)?;
            match layout.channels {
                2 => rows
                    .iter_mut()
                    .for_each(|row| make_room_for_alpha::<2>(row)),
                _ => {}
            }
        }
        _ => return Err(damaged("a tile has an unknown method")),
    }
    if let Some(alpha) = alpha {
        let shape = Shape {
            channels: 1,
            ..shape
        };
        lossless::decode(
            level,
            alpha,
            shape,
            &mut filler(layout, rows, colors..colors + 1),
        )?;
    }
    Ok(())
}

/// A function that stores its values in some channels of the next row.
fn filler(layout: &Layout, rows: &mut [&mut [u8]], channels: Range<usize>) -> impl FnMut(&[u16]) {
    let mut rows = rows.iter_mut();
    move |values| {
        let row = rows.next().expect("a row for each that is decoded");
        samples::store(layout, values, channels.clone(), row);
    }
}

/// Spreads out the pixels of `N` − 1 bytes that stand at the start of `row`. Alpha gets junk.
fn make_room_for_alpha<const N: usize>(row: &mut [u8]) {
    for x in (0..row.len() / N).rev() {
        row.copy_within((N - 1) * x..(N - 1) * x + N, N * x);
    }
}
