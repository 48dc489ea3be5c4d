//! Making pixels smaller by taking the mean of each square.

use super::holes;
use super::image::{Layout, SampleType};
use super::raster;
use crate::error::Result;
use crate::memory;

/// The usual high codes for "no value".
const HIGH_CODES: [f64; 4] = [9999.0, 32767.0, 65535.0, f32::MAX as f64];

/// Halves the sides of `pixels` `halvings` times, into the start of `rows`. `hole` is the word of
/// the holes that the file names.
///
/// Colors count by their alpha, and holes not at all, so that neither leaks into its neighbors. A
/// square of nothing else keeps its first sample.
pub fn shrink(
    layout: &Layout,
    pixels: &[u8],
    hole: Option<u32>,
    halvings: u32,
    rows: &mut [&mut [u8]],
) -> Result<()> {
    let (sample, small) = (layout.sample, layout.of(layout.area().halved(halvings)));
    let alpha = layout
        .alpha
        .then(|| raster::band(layout, pixels, layout.colors()));
    let alpha = alpha.transpose()?.unwrap_or_default();
    for channel in 0..layout.channels {
        let (words, is_color) = (
            raster::band(layout, pixels, channel)?,
            channel < layout.colors(),
        );
        let [low, high] = match sample {
            SampleType::Bool | SampleType::U8 => [None; 2],
            _ => holes::codes(sample, &words),
        };
        // Any other high value that lies apart is a bright spot, which belongs in the mean.
        let high = high.filter(|value| HIGH_CODES.contains(value));
        let named = hole.map(|word| sample.value(word));
        let left_out = [low, high, named].map(|value| value.filter(|_| is_color));
        let mut sums = memory::filled((0.0, 0.0), small.area().pixels())?;
        for (y, row) in words.chunks(layout.width).enumerate() {
            let sums = &mut sums[(y >> halvings) * small.width..];
            for (x, &word) in row.iter().enumerate() {
                let value = sample.value(word);
                if !value.is_nan() && !left_out.contains(&Some(value)) {
                    let opacity = alpha.get(y * layout.width + x).filter(|_| is_color);
                    let weight = opacity.map_or(1.0, |&opacity| f64::from(opacity));
                    sums[x >> halvings].0 += weight * value;
                    sums[x >> halvings].1 += weight;
                }
            }
        }
        let means = sums.iter().enumerate().map(|(i, &(sum, weight))| {
            if weight > 0.0 {
                sample.word(sum / weight)
            } else {
                words[(i / small.width * layout.width + i % small.width) << halvings]
            }
        });
        raster::store_band(&small, &memory::collected(means)?, channel, rows, |_| true);
    }
    Ok(())
}
