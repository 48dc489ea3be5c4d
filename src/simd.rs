//! The choice of instruction set.
//!
//! A kernel is one function, generic over [`fearless_simd::Simd`] and entered through
//! [`fearless_simd::dispatch`]. Every function and closure that it calls must be
//! `#[inline(always)]`, or that part is silently compiled for the baseline processor.

use std::sync::LazyLock;

pub use fearless_simd::Level;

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
