//! The choice between the strategies, and what each is expected to cost.

use super::screen;
use super::space::Metric;
use crate::simd::{ByteDot, Level};

/// Screening is tried if it promises this share of the scan's time, since it does not always succeed.
const SURE_GAIN: f64 = 0.9;

/// How to search. All give the same answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Strategy {
    /// Choose by the sizes, and by a trial on each block of rows.
    #[default]
    Auto,
    /// Score every unit.
    Scan,
    /// Skip tiles of units that are too far away.
    Prune,
    /// Shortlist units by byte dot products, where the metric allows it.
    Screen,
}

/// The strategies that a search tries, in this order, before the scan.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub prune: bool,
    pub screen: bool,
    /// Whether to keep to a strategy that turns out not to pay.
    pub forced: bool,
    /// Pruning pays if it scores at most this share of the units.
    pub pruning_break_even: f64,
    /// Screening pays while a row's shortlist is on average no longer than this.
    pub longest_shortlist: usize,
    /// Whether blocks are to have enough rows for pruning. Sums are taken block by block, so unlike
    /// the strategies this is the same on every processor.
    large_blocks: bool,
}

/// The time of one row's search, in that of scanning one feature of one unit. The constants are
/// fitted to `benches/search.rs`.
struct Costs {
    scan: f64,
    screen: f64,
    /// Of each unit on a shortlist.
    candidate: f64,
    /// Of sorting the rows for pruning.
    route: f64,
}

impl Costs {
    fn new([units, features]: [usize; 2], k: usize, dot: ByteDot) -> Self {
        let (units, features, further) = (units as f64, features as f64, (k - 1) as f64);
        let screen = match dot {
            ByteDot::Single => units * (0.27 * features + 2.5) + 20.0 * features + 2300.0,
            ByteDot::Paired => units * (0.42 * features + 3.0) + 12.0 * features + 1200.0,
            ByteDot::Portable => f64::INFINITY,
        };
        Self {
            scan: units * (features + 1.5) + further * 2.5 * units.min(1000.0),
            screen: screen + further * (3.0 * units.min(2000.0) + 2000.0),
            candidate: 3.0 * features + 600.0,
            route: (units / 16.0).min(128.0) * (features + 1.5) + 25.0 * features + 1300.0,
        }
    }
}

impl Plan {
    /// The plan for the k nearest to each of `rows` rows, in a codebook of `[units, features]`.
    pub fn new(
        strategy: Strategy,
        metric: Metric,
        rows: usize,
        [units, features]: [usize; 2],
        k: usize,
        level: Level,
    ) -> Self {
        let costs = Costs::new([units, features], k, ByteDot::at(level));
        let screenable = matches!(metric, Metric::Euclidean | Metric::Cosine)
            && features <= screen::MAX_FEATURES;
        if strategy != Strategy::Auto {
            let prune = strategy == Strategy::Prune;
            return Self {
                prune,
                screen: screenable && strategy == Strategy::Screen,
                forced: true,
                pruning_break_even: 1.0,
                longest_shortlist: units,
                large_blocks: prune,
            };
        }
        let screen = screenable && rows >= 64 && costs.screen < SURE_GAIN * costs.scan;
        let rival = if screen { costs.screen } else { costs.scan };
        let pruning_break_even = 0.8 * (rival - costs.route) / costs.scan;
        let rows_to_repay_tiles = if units >= 64 * features.max(32) {
            8192
        } else {
            32_768
        };
        let many_units =
            units >= 256 && units * (features + 3) >= 8000 && rows >= rows_to_repay_tiles;
        Self {
            prune: many_units && (!screen || units >= 1024),
            screen,
            forced: false,
            pruning_break_even,
            longest_shortlist: 2 * k + ((costs.scan - costs.screen) / costs.candidate) as usize,
            large_blocks: many_units && (features < 64 || units >= 1024),
        }
    }

    /// Rows in a block: enough to be worth a job, few enough to share out and to stay in cache.
    pub fn block_rows(&self, rows: usize, [units, features]: [usize; 2], k: usize) -> usize {
        let costs = Costs::new([units, features], 1, ByteDot::Single);
        let cycles = 20 + (costs.scan.min(costs.screen) / 30.0) as usize;
        let wanted = if self.large_blocks {
            (rows / 8).clamp(2048, 8192)
        } else {
            (rows / 8)
                .max(100_000 / cycles)
                .min(2_000_000 / cycles)
                .min(((1 << 16) / features).clamp(4096, 16_384))
        };
        let fitting = (1 << 20) / (features + k);
        // An even number of equal blocks keeps two threads busy to the end.
        let blocks = if rows > wanted {
            (rows / wanted.max(1)).next_multiple_of(2)
        } else {
            1
        };
        rows.div_ceil(blocks)
            .next_multiple_of(32)
            .min(fitting / 32 * 32)
            .max(if features <= screen::MAX_FEATURES {
                32
            } else {
                16
            })
    }
}
