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
    /// In one instruction that not every processor of the level has: AVX-VNNI beside AVX2, or
    /// `sdot` beside NEON. Only [`ByteDot::add`] uses it.
    Extension(Detected),
}

/// Proof that this processor has the instruction of [`ByteDot::Extension`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Detected(());

impl ByteDot {
    /// The way that every processor of this level has.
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

    /// The fastest way at this level on this processor.
    pub fn best(level: Level) -> Self {
        let extended = match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => is_x86_feature_detected!("avxvnni"),
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => std::arch::is_aarch64_feature_detected!("dotprod"),
            _ => false,
        };
        if extended {
            Self::Extension(Detected(()))
        } else {
            Self::at(level)
        }
    }

    /// What [`Self::add`] wants added to the signed values of its first operand. The instructions of
    /// x86 take one side unsigned, and ARM's takes both signed.
    #[inline(always)]
    pub fn bias(self) -> i32 {
        let signed = cfg!(target_arch = "aarch64") && matches!(self, Self::Extension(_));
        if signed { 0 } else { 128 }
    }

    /// Runs a loop that calls [`Self::add`], in a copy for each way, so that it has no branch.
    #[inline(always)]
    pub fn hoisted<S: Simd, R>(self, simd: S, kernel: impl FnOnce(Self) -> R) -> R {
        let plain = Self::at(simd.level());
        let extendable = plain == Self::Paired || cfg!(target_arch = "aarch64");
        match self {
            Self::Extension(proof) if extendable => kernel(Self::Extension(proof)),
            _ => kernel(plain),
        }
    }

    /// [`dot_bytes`] in this way, on bytes that hold a value plus [`Self::bias`].
    #[inline(always)]
    pub fn add<S: Simd>(self, simd: S, sum: S::i32s, biased: S::u8s, signed: S::i8s) -> S::i32s {
        match self {
            Self::Extension(proof) => dot_bytes_extended(simd, proof, sum, biased, signed),
            _ => dot_bytes(simd, sum, biased, signed),
        }
    }

    /// The largest magnitude of the signed operand. Pairs of products are added in 16 bits.
    #[inline(always)]
    pub fn limit(self) -> i8 {
        if self == Self::Paired { 64 } else { i8::MAX }
    }
}

/// Calls an instruction on generic vectors, by way of the named types that they are at its level.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! on_native {
    ($instruction:ident($token:ident, $sum:ident, $a:ident, $b:ident), $simd:ident, $ints:ident, $unsigned:ident, $signed:ident) => {{
        let sum = fearless_simd::$ints::from_slice($token, $sum.as_slice());
        let a = fearless_simd::$unsigned::from_slice($token, $a.as_slice());
        let b = fearless_simd::$signed::from_slice($token, $b.as_slice());
        let sum = $instruction($token, sum.into(), a.into(), b.into());
        S::i32s::from_slice(
            $simd,
            fearless_simd::$ints::simd_from($token, sum).as_slice(),
        )
    }};
}

/// The instruction of [`ByteDot::Extension`]. It is written in assembly because an intrinsic is
/// inlined only into functions that are compiled for its feature, and a level's kernels are not.
#[inline(always)]
#[allow(unsafe_code)]
fn dot_bytes_extended<S: Simd>(
    simd: S,
    _: Detected,
    sum: S::i32s,
    biased: S::u8s,
    signed: S::i8s,
) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(token) = simd.level() {
        use std::arch::x86_64::__m256i;
        fearless_simd::kernel!(
            #[inline(always)]
            fn vnni(token: Avx2, start: __m256i, a: __m256i, b: __m256i) -> __m256i {
                let mut sum = start;
                // SAFETY: the caller holds a `Detected`, and the instruction touches only these registers.
                unsafe {
                    std::arch::asm!(
                        "{{vex}} vpdpbusd {0}, {1}, {2}",
                        inout(ymm_reg) sum, in(ymm_reg) a, in(ymm_reg) b,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                sum
            }
        );
        return on_native!(vnni(token, sum, biased, signed), simd, i32x8, u8x32, i8x32);
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(token) = simd.level().as_neon() {
        use std::arch::aarch64::{int8x16_t, int32x4_t, uint8x16_t};
        fearless_simd::kernel!(
            #[inline(always)]
            fn sdot(token: Neon, start: int32x4_t, a: uint8x16_t, b: int8x16_t) -> int32x4_t {
                let mut sum = start;
                // SAFETY: the caller holds a `Detected`, and the instruction touches only these registers.
                unsafe {
                    std::arch::asm!(
                        ".arch_extension dotprod",
                        "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                        inout(vreg) sum, in(vreg) a, in(vreg) b,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                sum
            }
        );
        return on_native!(sdot(token, sum, biased, signed), simd, i32x4, u8x16, i8x16);
    }
    dot_bytes(simd, sum, biased, signed)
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
        match simd.level() {
            Level::Avx512(token) => {
                return on_native!(
                    vnni(token, sum, unsigned, signed),
                    simd,
                    i32x16,
                    u8x64,
                    i8x64
                );
            }
            Level::Avx2(token) => {
                return on_native!(
                    paired(token, sum, unsigned, signed),
                    simd,
                    i32x8,
                    u8x32,
                    i8x32
                );
            }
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

    #[inline(always)]
    fn check_best_way<S: Simd>(simd: S, rng: &mut Rng) {
        let dot = ByteDot::best(simd.level());
        let values = S::i8s::from_fn(simd, |_| [127, -127, rng.bits() as i8][rng.below(3)]);
        let limit = dot.limit();
        let signed = S::i8s::from_fn(simd, |_| {
            [limit, -limit, rng.bits() as i8 / 2][rng.below(3)]
        });
        let biased = S::u8s::from_fn(simd, |i| (i32::from(values[i]) + dot.bias()) as u8);
        let product = |i: usize| (i32::from(values[i]) + dot.bias()) * i32::from(signed[i]);
        let naive = S::i32s::from_fn(simd, |lane| (4 * lane..4 * lane + 4).map(product).sum());
        let found = dot.add(simd, S::i32s::splat(simd, 0), biased, signed);
        assert_eq!(found.as_slice(), naive.as_slice(), "{dot:?}");
    }

    #[test]
    fn the_best_way_is_exact_too() {
        let mut rng = Rng::new(2);
        for (_, level) in available_levels().repeat(100) {
            dispatch!(level, simd => check_best_way(simd, &mut rng));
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
