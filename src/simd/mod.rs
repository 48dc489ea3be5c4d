//! The choice of instruction set, and the pieces that kernels share.
//!
//! A kernel is one function, generic over [`fearless_simd::Simd`] and entered through
//! [`fearless_simd::dispatch`]. Every function and closure that it calls must be
//! `#[inline(always)]`, or that part is silently compiled for the baseline processor.

mod products;

use std::sync::LazyLock;

pub use fearless_simd::Level;
use fearless_simd::prelude::*;

pub use self::products::{ByteDot, dot_byte_pairs, dot_bytes, rounded_product};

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
    ACTIVE.0
}

/// The way of byte dot products in use. A level that `KOHONEN_SIMD` names is held to what all its
/// processors have, unless `+dot` follows the name.
pub fn active_byte_dot() -> ByteDot {
    ACTIVE.1
}

static ACTIVE: LazyLock<((&str, Level), ByteDot)> = LazyLock::new(|| {
    let (wanted, levels) = (
        std::env::var("KOHONEN_SIMD").unwrap_or_default(),
        available_levels(),
    );
    let named = levels
        .iter()
        .find(|(name, _)| *name == wanted.trim_end_matches("+dot"));
    let (name, level) = *named.unwrap_or(&levels[0]);
    let way = if name == wanted {
        ByteDot::at
    } else {
        ByteDot::best
    };
    ((name, level), way(level))
});
