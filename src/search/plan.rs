//! The choice between the strategies, and what each is expected to cost.

use super::screen;
use super::space::Metric;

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
#[derive(Debug, Clone, Copy, Default)]
pub struct Plan {
    pub prune: bool,
    pub screen: bool,
    /// Whether to keep to a strategy that turns out not to pay.
    pub forced: bool,
}

impl Plan {
    /// The thresholds are where the strategies break even in `benches/search.rs`.
    pub fn new(
        strategy: Strategy,
        metric: Metric,
        rows: usize,
        units: usize,
        features: usize,
    ) -> Self {
        let screenable = matches!(metric, Metric::Euclidean | Metric::Cosine)
            && features <= screen::MAX_FEATURES;
        match strategy {
            Strategy::Scan => Self::default(),
            Strategy::Prune => Self {
                prune: true,
                screen: false,
                forced: true,
            },
            Strategy::Screen => Self {
                prune: false,
                screen: screenable,
                forced: true,
            },
            Strategy::Auto => {
                let screen = screenable
                    && rows >= 64
                    && features >= 32
                    && units >= 32
                    && units * features >= 16_000;
                let rows_to_repay_tiles = if units >= 2048 && features < 128 {
                    8192
                } else {
                    32_768
                };
                let many_units =
                    units >= if screen { 1024 } else { 256 } && units * (features + 3) >= 8000;
                Self {
                    prune: many_units && rows >= rows_to_repay_tiles,
                    screen,
                    forced: false,
                }
            }
        }
    }

    /// Pruning pays if it scores at most this share of the units.
    pub fn pruning_break_even(&self, features: usize) -> f64 {
        0.7 * if self.screen {
            screening_share(features)
        } else {
            1.0
        }
    }

    /// Screening pays while a row's shortlist is on average no longer than this.
    pub fn longest_shortlist(&self, units: usize, features: usize) -> f64 {
        let cost_in_units = 4.0 + 1000.0 / features as f64;
        match self.forced {
            true => f64::INFINITY,
            false => 2.0 + (1.0 - screening_share(features)) * units as f64 / cost_in_units,
        }
    }

    /// Rows in a block: enough to be worth a job, few enough to share out and to stay in cache.
    pub fn block_rows(&self, rows: usize, units: usize, features: usize, k: usize) -> usize {
        let cycles = 20 + units * (features + 3) / if self.screen { 128 } else { 32 };
        let wanted = match self.prune {
            true => (rows / 8).clamp(2048, 8192),
            false => (rows / 8)
                .max(100_000 / cycles)
                .min(2_000_000 / cycles)
                .min(4096),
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
            .max(if self.screen { 32 } else { 16 })
    }
}

/// The time that screening takes, as a share of the scan's.
fn screening_share(features: usize) -> f64 {
    (0.28 + 15.0 / features as f64).min(1.0)
}
