//! Joining groups across their borders, best first, where the whole border between two has a say.
//!
//! The upper layers all work this way, each with its own evidence. They have few groups, so they can
//! afford a priority queue, which [`super::fuse`] cannot.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::sets::Sets;
use crate::error::Result;
use crate::memory::filled;
use crate::parallel::Runner;

/// A pair waits for another turn if its merit has fallen below this share of what it was queued with.
const STALE: f32 = 0.9;
/// A group that has grown may now suit a neighbor that it refused. All pairs are judged this often.
const PASSES: usize = 3;

/// Evidence about a border, which adds up along it.
pub trait Additive: Copy {
    fn add(&mut self, other: &Self);

    /// The same as seen from the other side.
    fn reversed(self) -> Self {
        self
    }
}

/// A border's two groups, and its evidence as seen from the first.
pub type Between<B> = ([u32; 2], B);

/// Orders borders by their ends, the lesser first, and adds up those with the same ends.
pub fn add_up<B: Additive>(borders: &mut Vec<Between<B>>) {
    for ([a, b], border) in borders.iter_mut().filter(|([a, b], _)| a > b) {
        (*a, *b, *border) = (*b, *a, border.reversed());
    }
    borders.sort_by_key(|(ends, _)| *ends);
    borders.dedup_by(|later, first| {
        let same = later.0 == first.0;
        if same {
            first.1.add(&later.1);
        }
        same
    });
}

/// Joins the `sets` of adjacent groups while some pair has a positive `merit`, the highest first.
/// `groups` describes each set under its name, and is out of date afterwards.
pub fn agglomerate<G, B: Additive>(
    sets: &mut Sets,
    groups: &mut [G],
    borders: impl Iterator<Item = Between<B>>,
    merit: impl Fn([&G; 2], &B) -> f64,
    unite: impl Fn([&G; 2]) -> G,
    runner: &Runner,
) -> Result<()> {
    let mut around = filled(FxHashMap::<u32, B>::default(), groups.len())?;
    let record = |around: &mut [FxHashMap<u32, B>], [a, b]: [u32; 2], mut border: B| {
        if let Some(known) = around[a as usize].get(&b) {
            border.add(known);
        }
        around[a as usize].insert(b, border);
        around[b as usize].insert(a, border.reversed());
        border
    };
    for (ends, border) in borders {
        let [a, b] = ends.map(|end| sets.find(end));
        if a != b {
            record(&mut around, [a, b], border);
        }
    }
    let judge = |groups: &[G], [a, b]: [u32; 2], border: &B| {
        let merit = merit([&groups[a as usize], &groups[b as usize]], border) as f32;
        // Positive floats are ordered as their bits are.
        (merit > 0.0).then_some((merit.to_bits(), [a, b]))
    };

    let mut queue = BinaryHeap::new();
    for _ in 0..PASSES {
        for (a, borders) in (0..).zip(&around) {
            let ahead = borders.iter().filter(|&(&b, _)| a < b);
            queue.extend(ahead.filter_map(|(&b, border)| judge(groups, [a, b], border)));
        }
        if queue.is_empty() {
            break;
        }
        while let Some((queued, [a, b])) = queue.pop() {
            let border = around[a as usize].get(&b);
            let Some(entry) = border.and_then(|border| judge(groups, [a, b], border)) else {
                continue;
            };
            if f32::from_bits(entry.0) < STALE * f32::from_bits(queued) {
                queue.push(entry);
                continue;
            }
            runner.check()?;
            sets.join(a, b);
            let fewer = around[a as usize].len() < around[b as usize].len();
            let (kept, gone) = if fewer { (b, a) } else { (a, b) };
            groups[kept as usize] = unite([&groups[a as usize], &groups[b as usize]]);
            for (other, border) in std::mem::take(&mut around[gone as usize]) {
                around[other as usize].remove(&gone);
                if other != kept {
                    let border = record(&mut around, [kept, other], border);
                    queue.extend(judge(groups, [kept, other], &border));
                }
            }
        }
    }
    Ok(())
}
