//! Making pixels smaller by taking the mean of each square.

use super::holes;
use super::image::{Layout, SampleType};
use super::raster;
use crate::error::Result;
use crate::memory;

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
        // A high code may be a saturated pixel, which belongs in the mean.
        let code = match sample {
            SampleType::Bool | SampleType::U8 => None,
            _ => holes::codes(sample, &words)[0],
        };
        let left_out = [code, hole.map(|word| sample.value(word))].map(|v| v.filter(|_| is_color));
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
