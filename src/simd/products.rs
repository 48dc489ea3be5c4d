//! Integer products for which some processors have special instructions, each with a portable twin.

use fearless_simd::{Level, i16x32, prelude::*};

/// How a level computes [`dot_bytes`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteDot {
    /// In one instruction.
    Single,
    /// In three, by way of [`dot_byte_pairs`].
    Paired,
    /// In about as many as `f32` products would take.
    Portable,
}

impl ByteDot {
    /// The way at this level.
    #[inline(always)]
    pub fn at(level: Level) -> Self {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => Self::Single,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => Self::Paired,
            _ => Self::Portable,
        }
    }

    /// The largest magnitude of the signed operand. Pairs of products are added in 16 bits.
    #[inline(always)]
    pub fn limit(self) -> i8 {
        if self == Self::Paired { 64 } else { i8::MAX }
    }
}

/// Adds to each lane of `sum` the dot product of that lane's four bytes in `unsigned` and `signed`.
/// Exact while `signed` is within [`ByteDot::limit`].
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
    use crate::simd::available_levels;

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
            for limit in [64, ByteDot::at(level).limit()].repeat(100) {
                dispatch!(level, simd => check_dot_bytes(simd, limit, &mut rng));
            }
        }
    }
}
