//! The choice between the strategies, and what each is expected to cost.
//!
//! A cost is counted in *steps*: the time that the scan takes for one feature of one unit and one
//! row. The costs are fitted to `benches/search.rs`.

use super::screen;
use super::space::Metric;
use crate::simd::ByteDot;

/// Steps in one cycle of a processor with AVX-512.
const STEPS_PER_CYCLE: f64 = 30.0;
/// The scan's steps for a unit beyond its features: keeping the least score.
const SCAN_UPKEEP: f64 = 1.5;
/// What each rank after the first adds to the scan.
const SCAN_RANK: RankCost = RankCost {
    unit: 2.5,
    busy_units: 1000.0,
    row: 0.0,
};
/// What each rank after the first adds to screening.
const SCREEN_RANK: RankCost = RankCost {
    unit: 3.0,
    busy_units: 2000.0,
    row: 2000.0,
};
/// Screening with one instruction for a dot product of bytes.
const SCREEN_SINGLE: Cost = Cost {
    value: 0.27,
    unit: 2.5,
    feature: 20.0,
    row: 2300.0,
};
/// Screening with three instructions for it.
const SCREEN_PAIRED: Cost = Cost {
    value: 0.42,
    unit: 3.0,
    feature: 12.0,
    row: 1200.0,
};
/// Screening with one instruction on narrower vectors, beside which the scan is slower too.
const SCREEN_EXTENDED: Cost = Cost {
    value: SCREEN_SINGLE.value,
    ..SCREEN_PAIRED
};
/// Scoring one unit of a shortlist.
const CANDIDATE: Cost = Cost {
    value: 0.0,
    unit: 0.0,
    feature: 3.0,
    row: 600.0,
};
/// Sorting a row for pruning, where the units are the landmarks.
const ROUTE: Cost = Cost {
    value: 1.0,
    unit: SCAN_UPKEEP,
    feature: 25.0,
    row: 1300.0,
};
/// Cycles for loading a row and writing down its winner.
const ROW_CYCLES: usize = 20;

/// Screening can fail, so it is tried only if it should take at most this share of the scan's time.
const SCREEN_MARGIN: f64 = 0.9;
/// A unit that pruning leaves is scored at this share of the plain scan's speed.
const PRUNED_SPEED: f64 = 0.8;
/// Fewer rows than this do not repay rounding the codebook to bytes.
const ROWS_TO_SCREEN: usize = 64;
/// Pruning needs this many units, and this many steps for scanning them.
const LEAST_TO_PRUNE: (usize, usize) = (256, 8000);
/// Pruning is tried before screening from this many units on.
const UNITS_TO_RIVAL_SCREENING: usize = 1024;
/// With fewer features than this, screening gains too little to replace pruning on any processor.
pub const FEATURES_TO_SCREEN: usize = 64;
/// The rows that repay building the tiles: of a dense codebook, where pruning skips nearly
/// everything, and of any other.
const ROWS_TO_PRUNE: (usize, usize) = (8192, 32_768);
/// A codebook is dense with this many units for each feature, and this many in all.
const DENSE_CODEBOOK: (usize, usize) = (64, 2048);

/// Probing needs this many units: half of a cell.
const UNITS_TO_PROBE: usize = 16;
/// A rough search shortens pruning's reach by this times the root of its slack. Both the chance of
/// a miss and its cost grow with what is cut off.
const REACH_PER_SLACK: f64 = 8.0;

/// A table is cut into at least this many blocks, if that leaves each enough work.
const LEAST_BLOCKS: usize = 8;
/// The blocks of a pruned epoch. Its sums must not depend on the threads, so it is cut for many.
const MANY_JOBS: usize = 64;
/// The blocks of any other pruned search, for each thread.
const JOBS_PER_THREAD: usize = 4;
/// The cycles of one block: enough to be worth a job, few enough to share out.
const BLOCK_CYCLES: (usize, usize) = (100_000, 2_000_000);
/// The rows of a block that is pruned. Sorted, more rows make tighter packets.
const PRUNED_BLOCK_ROWS: (usize, usize) = (1024, 8192);
/// An epoch reads a block twice, so it should stay in the second cache: this many values, within
/// this range of rows.
const CACHED_BLOCK: (usize, [usize; 2]) = (1 << 16, [4096, 16_384]);
/// The most values in a block and its results, which bounds each thread's copies.
const MAX_BLOCK_VALUES: usize = 1 << 20;
/// Blocks are made of whole pairs of the widest packets, as screening takes them.
const BLOCK_STEP: usize = screen::PACKETS * crate::simd::MAX_LANES;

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
    /// If a near unit will do and probing is to find it: the margin of the cells to visit.
    pub margin: Option<f32>,
    /// Pruning looks this share of the way to the best unit so far. Below 1 it may miss the winner.
    pub reach_share: f32,
    /// Whether blocks are to have enough rows for pruning. Sums are taken block by block, so unlike
    /// the strategies this is the same on every processor.
    large_blocks: bool,
    /// How many such blocks the table is to be cut into.
    large_jobs: usize,
}

/// The steps that one row takes: for each value of the codebook, each unit, each feature, and once.
struct Cost {
    value: f64,
    unit: f64,
    feature: f64,
    row: f64,
}

impl Cost {
    fn of(&self, units: f64, features: f64) -> f64 {
        units * (self.value * features + self.unit) + self.feature * features + self.row
    }
}

/// The steps for keeping one more rank. After the first `busy_units`, few units enter the ranks.
struct RankCost {
    unit: f64,
    busy_units: f64,
    row: f64,
}

impl RankCost {
    fn of(&self, units: f64) -> f64 {
        self.unit * units.min(self.busy_units) + self.row
    }
}

/// The steps of one row's search.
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
        let landmarks = super::prune::landmarks(units);
        let (units, features, further) = (units as f64, features as f64, (k - 1) as f64);
        let screen = match dot {
            ByteDot::Single => SCREEN_SINGLE.of(units, features),
            ByteDot::Paired => SCREEN_PAIRED.of(units, features),
            ByteDot::Extension(_) => SCREEN_EXTENDED.of(units, features),
            ByteDot::Portable => f64::INFINITY,
        };
        Self {
            scan: units * (features + SCAN_UPKEEP) + further * SCAN_RANK.of(units),
            screen: screen + further * SCREEN_RANK.of(units),
            candidate: CANDIDATE.of(0.0, features),
            route: ROUTE.of(landmarks as f64, features),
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
        dot: ByteDot,
    ) -> Self {
        let costs = Costs::new([units, features], k, dot);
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
                large_jobs: MANY_JOBS,
                margin: None,
                reach_share: 1.0,
            };
        }
        let screen =
            screenable && rows >= ROWS_TO_SCREEN && costs.screen < SCREEN_MARGIN * costs.scan;
        let rival = if screen { costs.screen } else { costs.scan };
        let dense = units >= (DENSE_CODEBOOK.0 * features).max(DENSE_CODEBOOK.1);
        let prunable = units >= LEAST_TO_PRUNE.0
            && units * (features + 3) >= LEAST_TO_PRUNE.1
            && rows
                >= if dense {
                    ROWS_TO_PRUNE.0
                } else {
                    ROWS_TO_PRUNE.1
                };
        let rivals_screening = units >= UNITS_TO_RIVAL_SCREENING;
        Self {
            prune: prunable && (!screen || rivals_screening),
            screen,
            forced: false,
            large_jobs: MANY_JOBS,
            margin: None,
            reach_share: 1.0,
            pruning_break_even: PRUNED_SPEED * (rival - costs.route) / costs.scan,
            longest_shortlist: 2 * k + ((costs.scan - costs.screen) / costs.candidate) as usize,
            large_blocks: prunable && (features < FEATURES_TO_SCREEN || rivals_screening),
        }
    }

    /// This plan for a search whose result does not depend on its blocks, on this many threads.
    pub fn exact_on(self, threads: usize) -> Self {
        Self {
            large_jobs: LEAST_BLOCKS.max(JOBS_PER_THREAD * threads),
            ..self
        }
    }

    /// Whether a rough search should try probing.
    pub fn suits_probing(metric: Metric, [units, features]: [usize; 2]) -> bool {
        matches!(metric, Metric::Euclidean | Metric::Cosine)
            && (FEATURES_TO_SCREEN..=screen::MAX_FEATURES).contains(&features)
            && units >= UNITS_TO_PROBE
    }

    /// This plan for a search in which a near unit will do, with probing if there is a `margin`.
    pub fn rough(self, margin: Option<f32>, slack: f64) -> Self {
        Self {
            margin,
            reach_share: (1.0 - REACH_PER_SLACK * slack.sqrt()).max(0.0) as f32,
            prune: self.prune && margin.is_none(),
            large_blocks: self.large_blocks || margin.is_some(),
            ..self
        }
    }

    /// Rows in a block: enough to be worth a job, few enough to share out and to stay in cache.
    pub fn block_rows(&self, rows: usize, [units, features]: [usize; 2], k: usize) -> usize {
        let costs = Costs::new([units, features], 1, ByteDot::Single);
        let cycles = ROW_CYCLES + (costs.scan.min(costs.screen) / STEPS_PER_CYCLE) as usize;
        let share = rows / LEAST_BLOCKS;
        let wanted = if self.large_blocks {
            (rows / self.large_jobs).clamp(PRUNED_BLOCK_ROWS.0, PRUNED_BLOCK_ROWS.1)
        } else {
            let (values, [fewest, most]) = CACHED_BLOCK;
            share
                .clamp(BLOCK_CYCLES.0 / cycles, BLOCK_CYCLES.1 / cycles)
                .min((values / features).clamp(fewest, most))
        };
        let fitting = MAX_BLOCK_VALUES / (features + k);
        // An even number of equal blocks keeps two threads busy to the end.
        let blocks = if rows > wanted {
            (rows / wanted.max(1)).next_multiple_of(2)
        } else {
            1
        };
        // Rows too wide to be screened need only one packet.
        let fewest = BLOCK_STEP
            / if features <= screen::MAX_FEATURES {
                1
            } else {
                screen::PACKETS
            };
        rows.div_ceil(blocks)
            .next_multiple_of(BLOCK_STEP)
            .min(fitting / BLOCK_STEP * BLOCK_STEP)
            .max(fewest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether pruning and screening are tried.
    fn tried(metric: Metric, rows: usize, shape: [usize; 2], dot: ByteDot) -> (bool, bool) {
        let plan = Plan::new(Strategy::Auto, metric, rows, shape, 1, dot);
        (plan.prune, plan.screen)
    }

    #[test]
    fn each_kind_of_work_gets_its_strategy() {
        for dot in [ByteDot::Single, ByteDot::Paired] {
            let euclidean = |rows, shape| tried(Metric::Euclidean, rows, shape, dot);
            assert_eq!(euclidean(1_000_000, [100, 3]), (false, false), "a palette");
            assert!(euclidean(1_000_000, [4096, 3]).0, "a large map of pixels");
            assert_eq!(
                euclidean(60_000, [400, 784]),
                (false, true),
                "small pictures"
            );
            assert_eq!(euclidean(250_000, [9216, 384]), (true, true), "embeddings");
            assert_eq!(euclidean(10, [9216, 384]), (false, false), "a few rows");
        }
    }

    #[test]
    fn a_large_map_has_work_for_64_threads() {
        for shape in [[10_000, 3], [10_000, 384], [400, 784]] {
            let plan = Plan::new(
                Strategy::Auto,
                Metric::Euclidean,
                100_000,
                shape,
                1,
                ByteDot::Single,
            );
            for plan in [plan, plan.exact_on(64), plan.rough(Some(0.1), 0.004)] {
                assert!(
                    100_000usize.div_ceil(plan.block_rows(100_000, shape, 1)) >= 64,
                    "{shape:?}"
                );
            }
        }
    }

    #[test]
    fn screening_needs_dot_products() {
        let shape = [400, 784];
        assert!(tried(Metric::Cosine, 1000, shape, ByteDot::Single).1);
        assert!(!tried(Metric::Manhattan, 1000, shape, ByteDot::Single).1);
        assert!(!tried(Metric::Euclidean, 1000, shape, ByteDot::Portable).1);
    }
}
