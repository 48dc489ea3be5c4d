//! Seeded random numbers. Sampling is done here, so a seed means the same in every release.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

/// A repeatable stream of random numbers.
#[derive(Debug, Clone)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    /// The stream that `seed` names.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// An integer in `0..n`.
    #[inline]
    pub fn below(&mut self, n: usize) -> usize {
        ((u128::from(self.bits()) * n as u128) >> 64) as usize
    }

    /// A number in `[0, 1)`.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A standard normal number.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// 64 random bits for each pair of numbers: SplitMix64's output at `position`.
#[inline]
pub fn hash(seed: u64, position: u64) -> u64 {
    let mut bits = seed.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The number at `position` in a random order of `0..len`, found without storing that order.
#[inline]
pub fn shuffled(seed: u64, len: u64, position: u64) -> u64 {
    // A Feistel network shuffles the numbers of enough bits; repeating it comes back into range.
    let bits = len.next_power_of_two().ilog2().max(2);
    let (low_bits, mut value) = (bits / 2, position);
    let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << (bits - low_bits)) - 1);
    loop {
        let (mut low, mut high) = (value & low_mask, value >> low_bits);
        for round in 0..2 {
            high ^= hash(seed, 4 * low + 2 * round) & high_mask;
            low ^= hash(seed, 4 * high + 2 * round + 1) & low_mask;
        }
        value = high << low_bits | low;
        if value < len {
            return value;
        }
    }
}

/// One number at random from each run of `stride`, of those in `range`. The choice does not depend
/// on how the numbers are cut into ranges.
pub fn stratified(
    seed: u64,
    stride: u64,
    range: std::ops::Range<u64>,
) -> impl Iterator<Item = u64> {
    let runs = range.start / stride..range.end.div_ceil(stride);
    let offset = move |run| ((u128::from(hash(seed, run)) * u128::from(stride)) >> 64) as u64;
    runs.map(move |run| run * stride + offset(run))
        .filter(move |chosen| range.contains(chosen))
}

/// Settings for a property test that tries the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_keeps_its_stream() {
        assert_eq!(Rng::new(0).bits(), 5_987_356_902_031_041_503);
        assert_eq!(hash(0, 0), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn a_stratified_sample_does_not_depend_on_the_cuts() {
        assert!(
            stratified(3, 7, 0..45)
                .chain(stratified(3, 7, 45..70))
                .eq(stratified(3, 7, 0..70))
        );
        assert!(stratified(3, 7, 0..70).map(|chosen| chosen / 7).eq(0..10));
    }

    #[test]
    fn a_shuffled_order_has_every_number_once() {
        for len in [1, 2, 5, 64, 1000] {
            let mut order: Vec<u64> = (0..len)
                .map(|position| shuffled(7, len, position))
                .collect();
            assert!(len < 64 || !order.is_sorted());
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len));
        }
    }
}
