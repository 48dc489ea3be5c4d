//! Where few of the possible values are in use, as from a depth sensor, samples become their ranks.

use fearless_simd::dispatch;

use crate::codec::entropy::numbers::Numbers;
use crate::codec::entropy::range::Coder;
use crate::simd::Level;

/// If the values in use are sparse, replaces each sample by its rank and returns those values.
pub fn rank_if_sparse(samples: &mut [u16], bits: u32) -> Option<Vec<u16>> {
    let mut ranks = vec![0u16; 1 << bits];
    samples
        .iter()
        .for_each(|&sample| ranks[usize::from(sample)] = 1);
    let used = (0..ranks.len()).filter(|&value| ranks[value] == 1);
    let used: Vec<_> = used.map(|value| value as u16).collect();
    let span = usize::from(used[used.len() - 1] - used[0]) + 1;
    // Ranks pay if a third of the span is unused, and if each listed value serves six samples.
    if 3 * used.len() >= 2 * span || 6 * used.len() >= samples.len() {
        return None;
    }
    for (rank, &value) in used.iter().enumerate() {
        ranks[usize::from(value)] = rank as u16;
    }
    samples
        .iter_mut()
        .for_each(|sample| *sample = ranks[usize::from(*sample)]);
    Some(used)
}

/// Codes whether samples are ranks, and if so the value of each.
pub fn code(
    level: Level,
    coder: &mut impl Coder,
    values: Option<Vec<u16>>,
    bits: u32,
) -> Option<Vec<u16>> {
    if coder.bits(1, values.is_some().into()) == 0 {
        return None;
    }
    let mut values = values.unwrap_or_default();
    let count = coder.bits(bits, (values.len() as u32).saturating_sub(1)) + 1;
    values.resize(count as usize, 0);
    let (mut gaps, mut next, largest) = (Numbers::default(), 0, (1 << bits) - 1);
    dispatch!(level, simd => for value in &mut values {
        let gap = gaps.code(simd, coder, u32::from(*value).saturating_sub(next));
        *value = (next + gap).min(largest) as u16;
        next = u32::from(*value) + 1;
    });
    Some(values)
}
