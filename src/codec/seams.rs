//! Smoothing the faint step where two pyramid tiles meet. Upright seams come first.
//!
//! On a line across the seam, p0..p7 lead away from it on one side and q0..q7 on the other. Where
//! both sides are nearly straight, a small step is spread over all sixteen samples. What is left
//! of it, up to a bound, is spread over the nearest four.

use std::ops::Range;

use fearless_simd::dispatch;

use super::container::File;
use super::rect::Rect;
use super::tile::is_pyramid;
use crate::error::Result;
use crate::parallel::Runner;
use crate::simd::Level;

const REACH: usize = 8;
/// In 32nds, by distance from the seam.
const NARROW_SHARES: [i16; REACH] = [8, 2, 0, 0, 0, 0, 0, 0];
/// Where p6, p3, p1, p0, q0, q1, q3 and q6 lie on a line.
const PROBES: [usize; 8] = [1, 4, 6, 7, 8, 9, 11, 14];

/// The pixels that must be decoded to give those of `area`.
pub fn needed_for(file: &File, area: Rect) -> Rect {
    let grid = &file.header.grid;
    let widened = |pixels: Range<usize>, side: usize| {
        let near = |cut: usize| {
            let seam = (cut + REACH) / side * side;
            (seam > 0 && seam.abs_diff(cut) < REACH).then_some(seam)
        };
        let start = near(pixels.start).map_or(pixels.start, |seam| seam - REACH);
        start..near(pixels.end).map_or(pixels.end, |seam| seam + REACH)
    };
    if !is_smoothed(file) {
        return area;
    }
    let rows = widened(area.rows(), seam_spacing(grid.tile_height));
    grid.image.overlap(&Rect::spanning(
        rows,
        widened(area.columns(), seam_spacing(grid.tile_width)),
    ))
}

fn is_smoothed(file: &File) -> bool {
    file.header.seam_limit > 0 && file.header.layout.is_8_bit_picture()
}

/// Tiles too thin for their seams to be apart have none.
fn seam_spacing(side: usize) -> usize {
    if side < 2 * REACH { usize::MAX } else { side }
}

/// The seams whose whole reach lies within `pixels`.
fn seams(pixels: Range<usize>, side: usize) -> impl Iterator<Item = usize> + Clone {
    let spacing = seam_spacing(side);
    let first = (pixels.start + REACH).div_ceil(spacing);
    (first..=pixels.end.saturating_sub(REACH) / spacing).map(move |number| number * spacing)
}

/// The steps to spread widely and narrowly, from the samples at [`PROBES`].
#[inline(always)]
fn steps(samples: [u8; 8], limit: i16) -> (i16, i16) {
    let [p6, p3, p1, p0, q0, q1, q3, q6] = samples.map(i16::from);
    let bend = (p0 - 2 * p3 + p6).abs().max((q0 - 2 * q3 + q6).abs());
    let step = q0 - p0 - ((5 * (p0 - p6 + q6 - q0) + 32) >> 6);
    let wide = step * i16::from(step.abs().max(bend) <= limit);
    let rest = ((3 * (q0 - p0) - (q1 - p1)) >> 1) - wide;
    (wide, rest.max(-limit).min(limit))
}

/// Smooths the seams in `pixels`, which fill `area`.
pub fn smooth(runner: &Runner, file: &File, area: Rect, pixels: &mut [u8]) -> Result<()> {
    if !is_smoothed(file) {
        return Ok(());
    }
    let (grid, channels) = (&file.header.grid, file.header.pixel_bytes());
    let (limit, row_len) = (i16::from(file.header.seam_limit), area.width * channels);
    let is_lossy = |y: usize, x: usize| {
        let number = y / grid.tile_height * grid.columns() + x / grid.tile_width;
        is_pyramid(file.unchecked_tile(number))
    };

    let upright = seams(area.columns(), grid.tile_width);
    if upright.clone().next().is_some() {
        let mut rest = &mut *pixels;
        let bands = grid.touched(area).rows().map(|row| {
            let rows = grid.rows_in(area, row);
            (
                rows.start,
                rest.split_off_mut(..rows.len() * row_len)
                    .unwrap_or_default(),
            )
        });
        runner.for_each(bands, |(y, band)| {
            for x in upright
                .clone()
                .filter(|&x| is_lossy(y, x - 1) && is_lossy(y, x))
            {
                let smooth = [
                    smooth_columns::<1>,
                    smooth_columns::<2>,
                    smooth_columns::<3>,
                    smooth_columns::<4>,
                ];
                smooth[channels - 1](
                    runner.level(),
                    band,
                    area.width,
                    x - REACH - area.left,
                    limit,
                );
            }
            Ok(())
        })?;
    }

    let (mut rest, mut passed, mut bands) = (pixels, area.top, Vec::new());
    for y in seams(area.rows(), grid.tile_height) {
        let band;
        (band, rest) = rest[(y - REACH - passed) * row_len..].split_at_mut(2 * REACH * row_len);
        passed = y + REACH;
        bands.push((y, band));
    }
    let smooth_band = |(y, band): (usize, &mut [u8])| {
        for column in grid.touched(area).columns() {
            let columns = grid.tile(column).columns();
            let samples = (columns.start.max(area.left) - area.left) * channels
                ..(columns.end - area.left).min(area.width) * channels;
            if is_lossy(y - 1, columns.start) && is_lossy(y, columns.start) {
                dispatch!(runner.level(), _ => smooth_rows(band, samples, channels, limit));
            }
        }
        Ok(())
    };
    // Waking a thread takes longer than a few short seams.
    if bands.len() * row_len < 1 << 15 {
        bands.into_iter().try_for_each(smooth_band)
    } else {
        runner.for_each(bands.into_iter(), smooth_band)
    }
}

/// Smooths the 16 columns from `left` by turning them into rows and back.
fn smooth_columns<const N: usize>(
    level: Level,
    band: &mut [u8],
    width: usize,
    left: usize,
    limit: i16,
) {
    const LINES: usize = 64;
    for rows in band.as_chunks_mut::<N>().0.chunks_mut(LINES * width) {
        let mut turned = [[[0; N]; LINES]; 2 * REACH];
        for (y, row) in (0..LINES).zip(rows.chunks_exact(width)) {
            for (line, pixel) in turned.iter_mut().zip(&row[left..][..2 * REACH]) {
                line[y] = *pixel;
            }
        }
        let samples = turned.as_flattened_mut().as_flattened_mut();
        dispatch!(level, _ => smooth_rows(samples, 0..LINES * N, N, limit));
        for (y, row) in (0..LINES).zip(rows.chunks_exact_mut(width)) {
            for (line, pixel) in turned.iter().zip(&mut row[left..][..2 * REACH]) {
                *pixel = line[y];
            }
        }
    }
}

/// Smooths `samples` of 16 rows, leaving alpha alone.
#[inline(always)]
fn smooth_rows(band: &mut [u8], samples: Range<usize>, channels: usize, limit: i16) {
    let (row_len, len) = (band.len() / (2 * REACH), samples.len());
    let [a, b, c, d, e, f, g, h] = PROBES.map(|y| &band[y * row_len + samples.start..][..len]);
    let (mut wide, mut narrow) = (vec![0; len], vec![0; len]);
    for x in 0..len {
        (wide[x], narrow[x]) = steps([a[x], b[x], c[x], d[x], e[x], f[x], g[x], h[x]], limit);
    }
    if channels.is_multiple_of(2) {
        (channels - 1..len)
            .step_by(channels)
            .for_each(|x| (wide[x], narrow[x]) = (0, 0));
    }
    for (position, row) in band.chunks_exact_mut(row_len).enumerate() {
        let (sign, distance) = if position < REACH {
            (1, REACH - 1 - position)
        } else {
            (-1, position - REACH)
        };
        let (wide_share, narrow_share) = (15 - 2 * distance as i16, NARROW_SHARES[distance]);
        for (sample, (wide, narrow)) in row[samples.clone()]
            .iter_mut()
            .zip(wide.iter().zip(&narrow))
        {
            let change = (wide * wide_share + narrow * narrow_share + 16) >> 5;
            *sample = (i16::from(*sample) + sign * change).clamp(0, 255) as u8;
        }
    }
}
