//! Any pixels: each sample is coded as its difference from the median of W, N and W + N − NW.
//! Color is first turned into G, R − G and B − (R + G) / 2.

use super::over_budget;
use super::repeats::{Repeats, SPAN};
use crate::codec::entropy::range::{Coder, SymbolModel};

/// Pixels kept on each side of a row. They repeat the nearest pixel of the row above.
pub const MARGIN: usize = 2;
const LEVELS: usize = 20;

/// A model of whole numbers that are mostly small: a symbol, then raw bits.
#[derive(Clone, Copy, Default)]
pub struct Numbers {
    small: SymbolModel,
    large: SymbolModel,
}

impl Numbers {
    const STARTS: [u32; 16] = [0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 35, 51, 67, 99, 131, 195];
    const SYMBOLS: [u8; 196] = crate::codec::entropy::ranks(Self::STARTS.split_at(1).1);

    #[inline(always)]
    pub fn code<C: Coder>(&mut self, coder: &mut C, number: u32) -> u32 {
        let symbol = coder.symbol(
            &mut self.small,
            Self::SYMBOLS[number.min(195) as usize].into(),
        );
        let (start, bits) = match symbol {
            0..3 => return symbol as u32,
            3..15 => (
                Self::STARTS[symbol],
                (Self::STARTS[symbol + 1] - Self::STARTS[symbol]).ilog2(),
            ),
            _ => {
                let size = (number.max(195) - 131).ilog2() - 6;
                let bits = coder.symbol(&mut self.large, size as usize) as u32 + 6;
                (131 + (1 << bits), bits)
            }
        };
        start + coder.bits(bits, number.wrapping_sub(start))
    }
}

/// 0, 1, 2, 3, then two levels for each doubling.
#[inline(always)]
fn level(size: u32) -> usize {
    let shift = (size | 2).ilog2() - 1;
    ((2 * shift + (size >> shift)) as usize).min(LEVELS - 1)
}

#[inline(always)]
fn decorrelated<const N: usize>(pixel: [u16; N]) -> [i32; N] {
    let mut values = pixel.map(i32::from);
    if let [r, g, b] = &mut values[..] {
        (*r, *g, *b) = (*g, *r - *g, *b - ((*r + *g) >> 1));
    }
    values
}

#[inline(always)]
fn restored<const N: usize>(mut values: [i32; N], largest: i32) -> [u16; N] {
    if let [g, r, b] = &mut values[..] {
        (*g, *r, *b) = (*r + *g, *g, *b + ((*r + 2 * *g) >> 1));
    }
    values.map(|value| value.clamp(0, largest) as u16)
}

pub fn code<C: Coder, const N: usize>(
    coder: &mut C,
    pixels: &mut [[u16; N]],
    width: usize,
    largest: i32,
    with_repeats: bool,
    budget: usize,
) {
    let mut models = vec![[[Numbers::default(); LEVELS]; 6]; N];
    let mut repeats = with_repeats.then(Repeats::new);
    let mut rows = [(); 3].map(|()| vec![[0i32; N]; width + 2 * MARGIN]);
    // The size of each sample's difference: in this row up to x, and in the last row from there.
    let mut misses = vec![[0u32; N]; width + 2 * MARGIN];
    for pixels in pixels.chunks_mut(width) {
        rows.rotate_left(1);
        let [higher, above, row] = &mut rows;
        let (first, last) = (above[MARGIN], above[MARGIN + width - 1]);
        above[MARGIN + width..].fill(last);
        above[..MARGIN].fill(first);
        row[..MARGIN].fill(first);
        if C::ENCODES {
            row[MARGIN..]
                .iter_mut()
                .zip(&*pixels)
                .for_each(|(value, &pixel)| *value = decorrelated(pixel));
        }
        for start in (MARGIN..MARGIN + width).step_by(SPAN) {
            let span = start..(start + SPAN).min(MARGIN + width);
            if repeats
                .as_mut()
                .is_some_and(|r| r.code_span(coder, above, row, span.clone()))
            {
                misses[span].fill([0; N]);
                continue;
            }
            for x in span {
                if repeats
                    .as_mut()
                    .is_some_and(|r| r.code_pixel(coder, [higher, above], row, x))
                {
                    misses[x] = [0; N];
                    continue;
                }
                let mut hint = 0;
                for c in 0..N {
                    let (w, n, nw, ne) =
                        (row[x - 1][c], above[x][c], above[x - 1][c], above[x + 1][c]);
                    let prediction = (w + n - nw).clamp(w.min(n), w.max(n));
                    let slopes = w.abs_diff(nw) + n.abs_diff(nw) + n.abs_diff(ne);
                    let missed = 2 * misses[x - 1][c] + misses[x][c] + misses[x + 1][c];
                    if c == 0 {
                        hint = (1 + (ne - n).signum()) as usize + 3 * usize::from(w > n);
                    }
                    let model = &mut models[c][hint][level(slopes + missed)];
                    let difference = row[x][c] - prediction;
                    let folded = model.code(coder, ((difference << 1) ^ (difference >> 31)) as u32);
                    let difference = (folded >> 1) as i32 ^ -((folded & 1) as i32);
                    row[x][c] = (prediction + difference).clamp(-largest, largest);
                    misses[x][c] = difference.unsigned_abs();
                    hint = ((2 * misses[x][c] + 1).ilog2() as usize).min(5);
                }
                if let Some(repeats) = &mut repeats {
                    repeats.remember(row[x]);
                }
            }
        }
        if !C::ENCODES {
            pixels
                .iter_mut()
                .zip(&row[MARGIN..])
                .for_each(|(pixel, &value)| *pixel = restored(value, largest));
        }
        if over_budget(coder, budget) {
            return;
        }
    }
}
