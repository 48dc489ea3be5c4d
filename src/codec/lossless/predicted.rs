//! Any pixels: each sample is coded as its difference from the median of W, N and W + N − NW.
//! Color is first turned into G, R − G and B − (R + G) / 2.

use fearless_simd::Simd;

use super::repeats::{Repeats, SPAN};
use crate::codec::entropy::numbers::{Numbers, half_octaves};
use crate::codec::entropy::range::Coder;
use crate::error::Result;
use crate::memory;

/// Pixels kept on each side of a row. They repeat the nearest pixel of the row above.
const MARGIN: usize = 2;
const LEVELS: usize = 20;
const HINTS: usize = 6;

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
    values.map(|value| value.min(largest).max(0) as u16)
}

pub struct Predicted<const N: usize> {
    largest: i32,
    models: Vec<[[Numbers; LEVELS]; HINTS]>,
    repeats: Option<Repeats<N>>,
    /// The last three rows, with their margins.
    rows: [Vec<[i32; N]>; 3],
    /// The size of each sample's difference.
    misses: Vec<[u32; N]>,
    /// The share of the row above in each sample's activity.
    busy_above: Vec<[u32; N]>,
}

impl<const N: usize> Predicted<N> {
    pub fn new(width: usize, largest: i32, with_repeats: bool) -> Result<Self> {
        let len = width + 2 * MARGIN;
        let row = || memory::filled([0; N], len);
        Ok(Self {
            largest,
            models: memory::filled([[Numbers::default(); LEVELS]; HINTS], N)?,
            repeats: with_repeats.then(Repeats::new).transpose()?,
            rows: [row()?, row()?, row()?],
            misses: memory::filled([0; N], len)?,
            busy_above: memory::filled([0; N], len)?,
        })
    }

    #[inline(always)]
    pub fn code_row<S: Simd, C: Coder>(&mut self, simd: S, coder: &mut C, pixels: &mut [[u16; N]]) {
        let (end, largest) = (MARGIN + pixels.len(), self.largest);
        let [higher, above, row] = &mut self.rows;
        std::mem::swap(higher, above);
        std::mem::swap(above, row);
        // With slices of one length, the compiler can drop most checks of their bounds.
        let len = end + MARGIN;
        let (higher, above, row) = (&higher[..len], &mut above[..len], &mut row[..len]);
        let (misses, models) = (&mut self.misses[..len], &mut self.models[..N]);
        let (first, last) = (above[MARGIN], above[end - 1]);
        above[end..].fill(last);
        above[..MARGIN].fill(first);
        row[..MARGIN].fill(first);
        let busy_above = &mut self.busy_above[..len];
        let (values, missed) = (above.as_flattened(), misses.as_flattened());
        let (nw, n, ne) = (values, &values[N..], &values[2 * N..]);
        let (missed_n, missed_ne) = (&missed[N..], &missed[2 * N..]);
        for (i, busy) in busy_above.as_flattened_mut()[N..][..ne.len()]
            .iter_mut()
            .enumerate()
        {
            *busy = n[i].abs_diff(nw[i]) + n[i].abs_diff(ne[i]) + missed_n[i] + missed_ne[i];
        }
        if C::ENCODES {
            for (value, &pixel) in row[MARGIN..].iter_mut().zip(&*pixels) {
                *value = decorrelated(pixel);
            }
        }
        for start in (MARGIN..end).step_by(SPAN) {
            let span = start..(start + SPAN).min(end);
            if let Some(repeats) = &mut self.repeats
                && repeats.code_span(coder, above, row, span.clone())
            {
                misses[span].fill([0; N]);
                continue;
            }
            for x in span {
                if let Some(repeats) = &mut self.repeats
                    && repeats.code_pixel(coder, [higher, above], row, x)
                {
                    misses[x] = [0; N];
                    continue;
                }
                let (w, n, nw, ne) = (row[x - 1], above[x], above[x - 1], above[x + 1][0]);
                let mut hint = (1 + (ne - n[0]).signum()) as usize + 3 * usize::from(w[0] > n[0]);
                for c in 0..N {
                    let (w, n, nw) = (w[c], n[c], nw[c]);
                    let prediction = (w + n - nw).max(w.min(n)).min(w.max(n));
                    let activity = busy_above[x][c] + w.abs_diff(nw) + 2 * misses[x - 1][c];
                    let model = &mut models[c][hint][half_octaves(activity.into()).min(LEVELS - 1)];
                    let difference = row[x][c] - prediction;
                    let folded =
                        model.code(simd, coder, ((difference << 1) ^ (difference >> 31)) as u32);
                    if !C::ENCODES {
                        let difference = (folded >> 1) as i32 ^ -((folded & 1) as i32);
                        row[x][c] = (prediction + difference).max(-largest).min(largest);
                    }
                    misses[x][c] = folded.div_ceil(2);
                    hint = ((folded + 1).ilog2() as usize).min(HINTS - 1);
                }
                if let Some(repeats) = &mut self.repeats {
                    repeats.remember(row[x]);
                }
            }
        }
        if !C::ENCODES {
            for (pixel, &value) in pixels.iter_mut().zip(&row[MARGIN..]) {
                *pixel = restored(value, largest);
            }
        }
    }
}
