//! Some channels of a rectangle as [words](SampleType), whatever the type of the image's samples.

use std::ops::Range;

use super::image::{Layout, SampleType};
use crate::error::Result;
use crate::memory;

/// Pixels of integer samples, row by row.
#[derive(Clone)]
pub struct Raster {
    pub values: Vec<u16>,
    pub shape: Shape,
}

/// The size and kind of [`Raster`].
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

impl Raster {
    /// Some channels of `pixels`, which stand in rows of this width.
    pub fn new(layout: &Layout, pixels: &[u8], width: usize, channels: Range<usize>) -> Self {
        let shape = Shape {
            height: pixels.len() / (width * layout.pixel_bytes()),
            width,
            channels: channels.len(),
            bits: layout.sample.bits(),
        };
        let all = layout.channels;
        let values = match layout.sample {
            SampleType::Bool => gather(pixels, all, channels, |byte| u16::from(byte != 0)),
            SampleType::U8 => gather(pixels, all, channels, u16::from),
            sample => gather(pixels.as_chunks().0, all, channels, |bytes| {
                u16::from_ne_bytes(bytes) ^ sign_flip(sample)
            }),
        };
        Self { values, shape }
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

/// The inverse of [`Raster::new`], for one row.
pub fn store(layout: &Layout, values: &[u16], channels: Range<usize>, row: &mut [u8]) {
    let all = layout.channels;
    match layout.sample {
        SampleType::Bool | SampleType::U8 => scatter(values, row, all, channels, |word| word as u8),
        sample => scatter(values, row.as_chunks_mut().0, all, channels, |word| {
            (word ^ sign_flip(sample)).to_ne_bytes()
        }),
    }
}

/// The bit in which a 16-bit sample differs from its word.
fn sign_flip(sample: SampleType) -> u16 {
    u16::from(sample == SampleType::I16) * SampleType::SIGNED_OFFSET
}

/// The words of one channel of `pixels`, of any type.
pub fn band(layout: &Layout, pixels: &[u8], channel: usize) -> Result<Vec<u32>> {
    if layout.sample == SampleType::F32 {
        let samples = pixels.as_chunks().0.chunks_exact(layout.channels);
        return memory::collected(samples.map(|pixel| u32::from_ne_bytes(pixel[channel])));
    }
    let raster = Raster::new(layout, pixels, layout.width, channel..channel + 1);
    memory::collected(raster.values.into_iter().map(u32::from))
}

/// The inverse of [`band`], for the places that are `chosen`.
pub fn store_band(
    layout: &Layout,
    words: &[u32],
    channel: usize,
    rows: &mut [&mut [u8]],
    chosen: impl Fn(usize) -> bool,
) {
    let (sample, width) = (layout.sample, layout.width);
    for (y, (row, words)) in rows.iter_mut().zip(words.chunks(width)).enumerate() {
        for (x, &word) in words.iter().enumerate().filter(|w| chosen(y * width + w.0)) {
            let at = x * layout.channels + channel;
            match sample {
                SampleType::Bool => row[at] = word as u8 & 1,
                SampleType::U8 => row[at] = word as u8,
                SampleType::F32 => row.as_chunks_mut().0[at] = word.to_ne_bytes(),
                _ => row.as_chunks_mut().0[at] = (word as u16 ^ sign_flip(sample)).to_ne_bytes(),
            }
        }
    }
}

/// Up to four samples as one number.
pub fn packed(pixel: &[u16]) -> u64 {
    let samples = pixel.iter().rev();
    samples.fold(0, |color, &sample| color << 16 | u64::from(sample))
}

/// The inverse of [`packed`].
pub fn unpacked(color: u64, channels: usize) -> impl Iterator<Item = u16> {
    (0..channels).map(move |channel| (color >> (16 * channel)) as u16)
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
