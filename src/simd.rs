//! The choice of instruction set, and the special instructions that kernels share.
//!
//! A kernel is one function, generic over [`fearless_simd::Simd`] and entered through
//! [`fearless_simd::dispatch`]. Every function and closure that it calls must be
//! `#[inline(always)]`, or that part is silently compiled for the baseline processor.

use std::sync::LazyLock;

pub use fearless_simd::Level;
use fearless_simd::i16x32;
use fearless_simd::prelude::*;

/// The most `f32` lanes in a vector at any level.
pub const MAX_LANES: usize = 16;

/// `f32` or `f64`, for kernels that run at either precision.
pub trait Real: SimdFloatElement + Copy + PartialOrd + Into<f64> + Send + Sync {
    /// The bits of precision after the leading one.
    const MANTISSA_BITS: u32;

    /// The nearest value.
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    const MANTISSA_BITS: u32 = 23;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const MANTISSA_BITS: u32 = 52;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

/// eˣ for x ≤ 0, to a few roundoffs. It stops at the least normal number instead of reaching 0.
#[inline(always)]
pub fn exp<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let mantissa = V::Element::MANTISSA_BITS;
    let (bias, degree) = if mantissa == 23 {
        (127.0, 6)
    } else {
        (1023.0, 12)
    };
    let of = V::Element::of;
    let x = (x * of(std::f64::consts::LOG2_E)).max(of(2.0 - bias));
    let whole = x.round_ties_even();
    let rest = (x - whole) * of(std::f64::consts::LN_2);
    let mut series = V::splat(x.token(), of(INVERSE_FACTORIALS[degree]));
    for &coefficient in INVERSE_FACTORIALS[..degree].iter().rev() {
        series = series.mul_add(rest, of(coefficient));
    }
    // Adding 2^mantissa leaves the integer in the low bits, from where it shifts into the exponent.
    let exponent = (whole + of((1u64 << mantissa) as f64 + bias)).to_bits() << mantissa;
    series * V::from_bits(exponent)
}

const INVERSE_FACTORIALS: [f64; 13] = {
    let (mut terms, mut n) = ([1.0; 13], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

/// Transposes the square that is made of as many of the first vectors as one has lanes.
#[inline(always)]
pub fn transpose<S: Simd, V: SimdBase<S>>(mut square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    for _ in 0..V::LEN.ilog2() {
        let before = square;
        for i in 0..V::LEN / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + V::LEN / 2]);
        }
    }
    square
}

/// Adds `factor` × `values` to `sums`. The length must be a multiple of [`MAX_LANES`].
#[inline(always)]
pub fn add_multiple(sums: &mut [f32], factor: f32, values: &[f32]) {
    let sums = sums.as_chunks_mut::<MAX_LANES>().0;
    let values = values.as_chunks::<MAX_LANES>().0;
    for (sums, values) in sums.iter_mut().zip(values) {
        *sums = std::array::from_fn(|i| sums[i] + factor * values[i]);
    }
}

/// Hints that `address`, which need not be valid, will soon be read. Elsewhere than on x86 it
/// does nothing.
#[inline(always)]
pub fn prefetch<S: Simd, T>(simd: S, address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(token: Sse2, address: *const i8) {
                _mm_prefetch::<_MM_HINT_T0>(address);
            }
        );
        if let Some(token) = simd.level().as_sse2() {
            hint(token, address.cast());
        }
    }
    let _ = (simd, address);
}

/// Runs `kernel` as a function of its own. Inside a large one, a loop's values may be kept in memory
/// for the sake of calls that are made elsewhere.
#[inline(never)]
pub fn apart<S: Simd, R>(simd: S, kernel: impl FnOnce() -> R) -> R {
    simd.vectorize(kernel)
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// The levels that this processor can run, best first, with their names.
pub fn available_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(target_arch = "aarch64")]
    let levels = [("neon", Some(best))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let levels = [("portable", Some(best))];
    levels
        .into_iter()
        .filter_map(|(name, level)| Some((name, level?)))
        .collect()
}

/// The level in use, with its name: the best, unless `KOHONEN_SIMD` names another available one.
pub fn active_level() -> (&'static str, Level) {
    static ACTIVE: LazyLock<(&str, Level)> = LazyLock::new(|| {
        let wanted = std::env::var("KOHONEN_SIMD").unwrap_or_default();
        let levels = available_levels();
        let named = levels.iter().find(|(name, _)| *name == wanted);
        *named.unwrap_or(&levels[0])
    });
    *ACTIVE
}

/// Whether [`dot_bytes`] has instructions at this level that make it faster than `f32` arithmetic.
pub fn has_dot_bytes(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    if level.as_avx2().is_some() {
        return true;
    }
    let _ = level;
    false
}

/// The largest magnitude that [`dot_bytes`] allows in its signed operand at this level.
/// AVX2 adds pairs of products in 16 bits, which is exact only up to 64.
pub fn dot_bytes_limit(level: Level) -> i8 {
    #[cfg(target_arch = "x86_64")]
    if matches!(level, Level::Avx2(_)) {
        return 64;
    }
    let _ = level;
    i8::MAX
}

/// Adds to each lane of `sum` the dot product of that lane's four bytes in `unsigned` and `signed`.
/// Exact while `signed` is within [`dot_bytes_limit`].
#[inline(always)]
pub fn dot_bytes<S: Simd>(simd: S, sum: S::i32s, unsigned: S::u8s, signed: S::i8s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        fearless_simd::kernel!(
            #[inline(always)]
            fn vnni(token: Avx512, sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
                _mm512_dpbusd_epi32(sum, a, b)
            }
        );
        fearless_simd::kernel!(
            #[inline(always)]
            fn paired(token: Avx2, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
                let pairs = _mm256_maddubs_epi16(a, b);
                _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            }
        );
        macro_rules! call {
            ($instruction:ident, $token:ident, $ints:ident, $unsigned:ident, $signed:ident) => {{
                let sum = fearless_simd::$ints::from_slice($token, sum.as_slice());
                let a = fearless_simd::$unsigned::from_slice($token, unsigned.as_slice());
                let b = fearless_simd::$signed::from_slice($token, signed.as_slice());
                let sum = $instruction($token, sum.into(), a.into(), b.into());
                let sum = fearless_simd::$ints::simd_from($token, sum);
                return S::i32s::from_slice(simd, sum.as_slice());
            }};
        }
        match simd.level() {
            Level::Avx512(token) => call!(vnni, token, i32x16, u8x64, i8x64),
            Level::Avx2(token) => call!(paired, token, i32x8, u8x32, i8x32),
            _ => {}
        }
    }
    let _ = simd;
    dot_bytes_portable::<S>(sum, unsigned, signed)
}

#[inline(always)]
fn dot_bytes_portable<S: Simd>(sum: S::i32s, unsigned: S::u8s, signed: S::i8s) -> S::i32s {
    let (a, b): (S::u16s, S::i16s) = (unsigned.bitcast(), signed.bitcast());
    let even = (a & 0xff).cast_signed().pairwise_dot_product((b << 8) >> 8);
    let odd = (a >> 8).cast_signed().pairwise_dot_product(b >> 8);
    sum + even + odd
}

/// Whether [`dot_bytes`] is one instruction. Where it is not, [`dot_byte_pairs`] is faster.
#[inline(always)]
pub fn dot_bytes_is_native(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    if matches!(level, Level::Avx512(_)) {
        return true;
    }
    let _ = level;
    false
}

/// The dot product of each lane's two bytes in `unsigned` and `signed`. Exact while `signed` is
/// within ±64.
#[inline(always)]
pub fn dot_byte_pairs<S: Simd>(simd: S, unsigned: S::u8s, signed: S::i8s) -> S::i16s {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(token) = simd.level() {
        use std::arch::x86_64::{__m256i, _mm256_maddubs_epi16};

        use fearless_simd::{i8x32, i16x16, u8x32};
        fearless_simd::kernel!(
            #[inline(always)]
            fn pairs(token: Avx2, a: __m256i, b: __m256i) -> __m256i {
                _mm256_maddubs_epi16(a, b)
            }
        );
        let a = u8x32::from_slice(token, unsigned.as_slice());
        let b = i8x32::from_slice(token, signed.as_slice());
        let dots = i16x16::simd_from(token, pairs(token, a.into(), b.into()));
        return S::i16s::from_slice(simd, dots.as_slice());
    }
    let _ = simd;
    let (a, b): (S::u16s, S::i16s) = (unsigned.bitcast(), signed.bitcast());
    (a & 0xff).cast_signed() * ((b << 8) >> 8) + (a >> 8).cast_signed() * (b >> 8)
}

/// (a·b + 2¹⁴) >> 15 in each lane.
#[inline(always)]
pub fn rounded_product<S: Simd>(simd: S, a: i16x32<S>, b: i16x32<S>) -> i16x32<S> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m256i, __m512i, _mm256_mulhrs_epi16, _mm512_mulhrs_epi16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn whole(token: Avx512, a: __m512i, b: __m512i) -> __m512i {
                _mm512_mulhrs_epi16(a, b)
            }
        );
        fearless_simd::kernel!(
            #[inline(always)]
            fn half(token: Avx2, a: __m256i, b: __m256i) -> __m256i {
                _mm256_mulhrs_epi16(a, b)
            }
        );
        if let Some(token) = simd.level().as_avx512() {
            return whole(token, a.into(), b.into()).simd_into(simd);
        }
        if let Some(token) = simd.level().as_avx2() {
            let ((a_low, a_high), (b_low, b_high)) = (a.split(), b.split());
            let low: fearless_simd::i16x16<S> =
                half(token, a_low.into(), b_low.into()).simd_into(simd);
            return low.combine(half(token, a_high.into(), b_high.into()));
        }
    }
    let (low, high) = a.widening_mul(b);
    let half = fearless_simd::i32x16::splat(simd, 1 << 14);
    ((low + half) >> 15).narrow((high + half) >> 15)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::rng::Rng;

    #[inline(always)]
    fn check_dot_bytes<S: Simd>(simd: S, limit: i8, rng: &mut Rng) {
        let unsigned = S::u8s::from_fn(simd, |_| [255, rng.bits() as u8][rng.below(2)]);
        let signed = S::i8s::from_fn(simd, |_| {
            [limit, -limit, rng.bits() as i8 / 2][rng.below(3)]
        });
        let start = S::i32s::splat(simd, 7);
        let naive: Vec<i32> = (0..S::i32s::LEN)
            .map(|lane| {
                let bytes = 4 * lane..4 * lane + 4;
                bytes.fold(7, |sum, i| {
                    sum + i32::from(unsigned[i]) * i32::from(signed[i])
                })
            })
            .collect();
        assert_eq!(dot_bytes(simd, start, unsigned, signed).as_slice(), naive);
        assert_eq!(
            dot_bytes_portable::<S>(start, unsigned, signed).as_slice(),
            naive
        );
        if limit <= 64 {
            let product = |i: usize| i16::from(unsigned[i]) * i16::from(signed[i]);
            let pairs = S::i16s::from_fn(simd, |lane| product(2 * lane) + product(2 * lane + 1));
            let found = dot_byte_pairs(simd, unsigned, signed);
            assert_eq!(found.as_slice(), pairs.as_slice());
        }
    }

    #[test]
    fn byte_dot_products_are_exact_up_to_the_limit() {
        let mut rng = Rng::new(1);
        for (_, level) in available_levels() {
            for limit in [64, dot_bytes_limit(level)].repeat(100) {
                dispatch!(level, simd => check_dot_bytes(simd, limit, &mut rng));
            }
        }
    }
}
