//! Some channels of a rectangle as 16-bit numbers, whatever the image's depth.

use std::ops::Range;

use super::image::Layout;

/// Pixels, row by row.
#[derive(Clone)]
pub struct Samples {
    pub values: Vec<u16>,
    pub shape: Shape,
}

/// The size and kind of [`Samples`].
#[derive(Clone, Copy)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub bits: u32,
}

impl Shape {
    /// The values in a row.
    pub fn row_len(&self) -> usize {
        self.width * self.channels
    }
}

impl Samples {
    /// Some channels of `pixels`, which stand in rows of this width.
    pub fn new(layout: &Layout, pixels: &[u8], width: usize, channels: Range<usize>) -> Self {
        let shape = Shape {
            height: pixels.len() / (width * layout.pixel_bytes()),
            width,
            channels: channels.len(),
            bits: layout.bits,
        };
        let all = layout.channels;
        let values = match layout.bits {
            1 => gather(pixels, all, channels, |byte| u16::from(byte != 0)),
            8 => gather(pixels, all, channels, u16::from),
            _ => gather(pixels.as_chunks().0, all, channels, u16::from_ne_bytes),
        };
        Self { values, shape }
    }

    /// Rounds each value to a multiple of `step`.
    pub fn rounded(mut self, step: f32) -> Self {
        for value in &mut self.values {
            // Adding a half and truncating is quicker than `round`, which may be a library call.
            let multiple = (f64::from(f32::from(*value) / step) + 0.5) as u32;
            *value = (f64::from(multiple as f32 * step) + 0.5) as u16;
        }
        self
    }

    /// Gives each square with this side the value of its majority. Values must be 0 or 1.
    pub fn coarsened(mut self, side: usize) -> Self {
        let (channels, row_len) = (self.shape.channels, self.shape.row_len());
        let mut ones = vec![0u16; row_len];
        for band in self.values.chunks_mut(side * row_len) {
            let height = band.len() / row_len;
            ones.fill(0);
            for row in band.chunks_exact(row_len) {
                ones.iter_mut().zip(row).for_each(|(sum, one)| *sum += one);
            }
            for square in ones.chunks_mut(side * channels) {
                let pixels = height * square.len() / channels;
                for channel in 0..channels {
                    let columns = square[channel..].iter().step_by(channels);
                    let ones: usize = columns.map(|&sum| usize::from(sum)).sum();
                    let columns = square[channel..].iter_mut().step_by(channels);
                    columns.for_each(|value| *value = u16::from(2 * ones > pixels));
                }
            }
            for row in band.chunks_exact_mut(row_len) {
                row.copy_from_slice(&ones);
            }
        }
        self
    }
}

/// The inverse of [`Samples::new`], for one row.
pub fn store(layout: &Layout, values: &[u16], channels: Range<usize>, row: &mut [u8]) {
    let all = layout.channels;
    match layout.bits {
        16 => scatter(
            values,
            row.as_chunks_mut().0,
            all,
            channels,
            u16::to_ne_bytes,
        ),
        _ => scatter(values, row, all, channels, |value| value as u8),
    }
}

fn gather<T: Copy>(
    pixels: &[T],
    all: usize,
    some: Range<usize>,
    convert: impl Fn(T) -> u16,
) -> Vec<u16> {
    if some.len() == all {
        return pixels.iter().map(|&sample| convert(sample)).collect();
    }
    let mut values = vec![0; pixels.len() / all * some.len()];
    for (place, channel) in some.clone().enumerate() {
        for (to, from) in values
            .chunks_exact_mut(some.len())
            .zip(pixels.chunks_exact(all))
        {
            to[place] = convert(from[channel]);
        }
    }
    values
}

fn scatter<T>(
    values: &[u16],
    pixels: &mut [T],
    all: usize,
    some: Range<usize>,
    convert: impl Fn(u16) -> T,
) {
    if some.len() == all {
        return pixels
            .iter_mut()
            .zip(values)
            .for_each(|(to, &from)| *to = convert(from));
    }
    for (place, channel) in some.clone().enumerate() {
        for (to, from) in pixels
            .chunks_exact_mut(all)
            .zip(values.chunks_exact(some.len()))
        {
            to[channel] = convert(from[place]);
        }
    }
}
