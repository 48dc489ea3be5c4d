//! What an 8-bit picture shows, which decides how readily the default takes a loss.

use rustc_hash::FxHashSet;

use super::image::Source;
use super::rect::Rect;
use crate::error::Result;

/// Few photos are so dim or hazy that they have no more shades than this.
const MOST_COLORS: usize = 64;
/// Of the pixels at the edges of labeled regions, fewer than this share start a new region. In
/// photos, and in smoothed text, more than a fifth differ from all their earlier neighbors.
const MOST_NEW_SHARE: f64 = 0.1;
/// If more than this share of those pixels are within one level of all their earlier neighbors,
/// the regions are the steps of a smooth slope.
const MOST_GENTLE_SHARE: f64 = 0.75;
/// In a drawing, fewer than this share of the pixels are at an edge. Screenshots have under a
/// tenth, and photos more than half, even in gray and with a plain sky.
const MOST_EDGE_SHARE: f64 = 0.5;
/// At most this many strips of two rows are looked at, spread over the image.
const STRIPS: usize = 32;
/// And at most this many pixels of each row.
const STRIP_WIDTH: usize = 1 << 14;
/// In a narrow image a strip has more rows, so that the colors of this many pixels are counted.
const STRIP_PIXELS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Few colors, or regions of one color each. Any error may change what a pixel means.
    Labels,
    /// Mostly plain, as a screenshot is. Errors show, and often save little.
    Drawing,
    Photo,
}

/// Judges an image by a sample of its rows. What a sample misses makes the image look plainer,
/// which only costs bytes.
pub fn content_of(image: &dyn Source) -> Result<Content> {
    let layout = image.layout();
    let rows = STRIP_PIXELS.div_ceil(layout.width).max(2);
    let (height, width) = (rows.min(layout.height), layout.width.min(STRIP_WIDTH));
    let mut colors = FxHashSet::default();
    let (mut seen, mut edges, mut new, mut gentle) = (0u32, 0u32, 0u32, 0u32);
    let spacing = layout.height.div_ceil(STRIPS);
    for top in (0..=layout.height - height).step_by(spacing) {
        let strip = image.pixels(Rect {
            top,
            left: (layout.width - width) / STRIPS * (top / spacing),
            height,
            width,
        })?;
        let color = |pixel: &[u8]| {
            let samples = pixel[..layout.colors()].iter();
            samples.fold(0u32, |color, &sample| color << 8 | u32::from(sample))
        };
        let strip: Vec<_> = strip.chunks_exact(layout.channels).map(color).collect();
        for &color in &strip {
            if colors.len() > MOST_COLORS {
                break;
            }
            colors.insert(color);
        }
        let second = &strip[width * usize::from(height > 1)..];
        for (above, row) in strip[..width].windows(3).zip(second.windows(2)) {
            // An image of one row is its own row above, where N is the pixel itself.
            let neighbors = [row[0], above[0], above[usize::from(height > 1)], above[2]];
            let same = neighbors.iter().filter(|&&other| other == row[1]).count();
            let is_near = |other: &u32| {
                let mut pairs = other.to_le_bytes().into_iter().zip(row[1].to_le_bytes());
                pairs.all(|(a, b)| a.abs_diff(b) <= 1)
            };
            seen += 1;
            if same < neighbors.len() {
                edges += 1;
                new += u32::from(same == 0);
                gentle += u32::from(neighbors.iter().all(is_near));
            }
        }
    }
    let is_rare = |count: u32, share: f64| f64::from(count) < share * f64::from(edges);
    let are_regions = is_rare(new, MOST_NEW_SHARE) && is_rare(gentle, MOST_GENTLE_SHARE);
    Ok(if colors.len() <= MOST_COLORS || are_regions {
        Content::Labels
    } else if f64::from(edges) < MOST_EDGE_SHARE * f64::from(seen) {
        Content::Drawing
    } else {
        Content::Photo
    })
}
