//! Which blocks hold nothing but noise, and how much.
//!
//! 1. Blocks of a plateau that has no noise at all, such as a clipped background, are left out.
//! 2. So are blocks that are far rougher than the frame's calm 4×4 cells: they hold edges or foliage.
//! 3. A low quantile of the rest is σ. If too few are left, the cells give it.

use super::block::Block;

// The limits below were read off the real frames that docs/segmentation.md lists.

/// A block is silent if its spread is below this share of its key: a few roundings of an `f32`.
const SILENT: f64 = 3e-7;
/// The quantile of the blocks' fine spreads that stands for the frame's calm cells.
const CALM_CELLS: f64 = 0.1;
/// Noise is at most this many times larger in a block than in those cells. Stereo cameras reach 5,
/// and the edges and foliage in a lidar's blocks 50.
const NOISE_OVER_CELLS: f64 = 14.0;
/// In perspective, a block within this many footprints is clean in any case. Rounding or smoothing
/// may have hidden its cells' noise, and clutter is deeper than that.
const SHALLOW: f64 = 2.0;
/// The typical cell is this many times rougher than the calm ones.
const TYPICAL_OVER_CALM: f64 = 2.0;
/// Noise varies by up to this factor over a frame, from this quantile of the blocks upwards.
const VARIATION: f64 = 5.0;
const CALM_BLOCKS: f64 = 0.1;
/// The quantile of the remaining spreads that is σ. It is below the median since some hold creases.
const TYPICAL_BLOCK: f64 = 0.4;
/// The correlation is read from the blocks up to this quantile.
const SMOOTH_BLOCKS: f64 = 0.7;
/// The quantile that stands for a band of distance when the power is fitted.
const BAND_QUANTILE: f64 = 0.35;
/// Two bands give a slope only if the logarithms of their distances differ by this much.
const SHORTEST_RUN: f64 = 0.05;

/// Leaves out the silent blocks if the others show noise. If those show only edges and curves, the
/// frame is free of noise, and the silent blocks are the ones that tell.
pub fn drop_plateau(blocks: &mut Vec<Block>) {
    let heard = |block: &Block| block.spread > SILENT * block.key.abs();
    let others = blocks.iter().filter(|b| heard(b) && b.spread.is_finite());
    if 2 * others.clone().filter(|block| block.scattered).count() > others.count() {
        blocks.retain(heard);
    }
}

/// A standard deviation of keys: `sigma` at the typical key, growing with a `power` of the key.
pub struct Spread {
    pub sigma: f64,
    pub power: f64,
    pub correlation: f64,
}

/// The noise by the cells, the noise by the blocks, and the share of the blocks that hold nothing but
/// noise. The blocks are sorted by their keys. A height map has no `typical_key`, since its noise does
/// not follow the height, and its `pixel_angle` is 0.
pub fn spreads_of(
    blocks: &[Block],
    typical_key: Option<f64>,
    pixel_angle: f64,
) -> (Spread, Spread, f64) {
    // The power that a measure follows, and its values as they would be at the typical key.
    let leveled = |blocks: &[&Block], measure: fn(&Block) -> f64| {
        let power = typical_key.map_or(0.0, |_| key_power(blocks, measure));
        let factor = move |block: &Block| typical_key.map_or(1.0, |k| (k / block.key).powf(power));
        let values: Vec<f64> = blocks.iter().map(|b| measure(b) * factor(b)).collect();
        (power, factor, values)
    };
    let at = |values: &[f64], share| quantile(values.iter().copied(), share).unwrap_or(0.0);

    let mut clean: Vec<&Block> = blocks.iter().collect();
    let (power, factor, fine) = leveled(&clean, |block| block.fine_spread);
    let calm = at(&fine, CALM_CELLS);
    clean.retain(|block| {
        block.spread * factor(block) <= NOISE_OVER_CELLS * calm
            || block.spread <= SHALLOW * pixel_angle * block.key
    });
    let in_cells = Spread {
        sigma: TYPICAL_OVER_CALM * calm,
        power,
        correlation: 1.0,
    };

    let (power, _, spreads) = leveled(&clean, |block| block.spread);
    let limit = VARIATION * at(&spreads, CALM_BLOCKS);
    let usual: Vec<f64> = spreads.iter().copied().filter(|&s| s <= limit).collect();
    let (sigma, smooth) = (at(&usual, TYPICAL_BLOCK), at(&usual, SMOOTH_BLOCKS));
    let smooth = clean.iter().zip(&spreads).filter(|(_, s)| **s <= smooth);
    let correlation = quantile(smooth.map(|(block, _)| block.correlation), 0.5);
    let in_blocks = Spread {
        sigma,
        power,
        correlation: correlation.unwrap_or(1.0),
    };
    (
        in_cells,
        in_blocks,
        usual.len() as f64 / blocks.len() as f64,
    )
}

/// The power of the key that a measure follows: the median slope between eight bands of the blocks,
/// which are sorted by their keys.
fn key_power(blocks: &[&Block], measure: fn(&Block) -> f64) -> f64 {
    let bands: Vec<[f64; 2]> = blocks
        .chunks_exact((blocks.len() / 8).max(4))
        .filter_map(|band| {
            let spread = quantile(band.iter().map(|block| measure(block)), BAND_QUANTILE)?;
            (spread > 0.0).then(|| [band[band.len() / 2].key.ln(), spread.ln()])
        })
        .collect();
    let pairs = (0..bands.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
    let slopes = pairs.filter_map(|(i, j)| {
        let run = bands[i][0] - bands[j][0];
        (run > SHORTEST_RUN).then(|| (bands[i][1] - bands[j][1]) / run)
    });
    quantile(slopes, 0.5).map_or(1.0, |power| power.clamp(0.0, 2.0))
}

/// The value below which `share` of `values` lie.
pub(crate) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let rank = (values.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
