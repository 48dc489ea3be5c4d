//! The metrics in SIMD lanes, and how far their rounding can mislead.
//!
//! A fold runs over the features and ends in a *score*, which grows with the distance.

use fearless_simd::{f32x16, prelude::*};

use super::space::Metric;
use crate::simd::Real;

/// Independent sums that hide the latency of a multiply-add along one row.
pub const CHAINS: usize = 4;

/// The arithmetic of a metric. Its methods branch on `self`, so enter a loop through
/// [`with_constant_fold`], which lets the compiler drop the branches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fold {
    /// Σ e².
    Squares,
    /// Σ |e|.
    Absolute,
    /// max |e|.
    Largest,
    /// Σ √Σ e², with a group ending at each set bit.
    Norms(u64),
    /// 2 − 2 cos, for a row of unit length. It is −∞ if the unit's squared length is positive but
    /// below this value, too small to be trusted.
    Angle(f64),
}

/// Evaluates `$body` with `$name` bound to `$fold`, in a copy for each kind of fold.
macro_rules! with_constant_fold {
    ($fold:expr, $name:ident => $body:expr) => {{
        use $crate::search::Fold::*;
        match $fold {
            Squares => {
                let $name = Squares;
                $body
            }
            Absolute => {
                let $name = Absolute;
                $body
            }
            Largest => {
                let $name = Largest;
                $body
            }
            Norms(ends) => {
                let $name = Norms(ends);
                $body
            }
            Angle(least) => {
                let $name = Angle(least);
                $body
            }
        }
    }};
}
pub(crate) use with_constant_fold;

impl Fold {
    /// The fold for any embedded rows and units.
    pub fn of(metric: Metric) -> Self {
        match metric {
            Metric::Euclidean => Self::Squares,
            Metric::Manhattan => Self::Absolute,
            Metric::Chebyshev => Self::Largest,
            Metric::GroupNorms { ends } => Self::Norms(ends),
            Metric::Cosine => Self::Angle(0.0),
        }
    }

    /// Adds one feature to two running sums that start at 0. A `factor` of 0 leaves it out.
    #[inline(always)]
    pub fn step<S: Simd, V: SimdFloat<S>>(
        self,
        [a, b]: [V; 2],
        x: V,
        w: V,
        factor: Option<V>,
    ) -> [V; 2] {
        let (e, x, w) = match factor {
            Some(factor) => ((x - w) * factor, x * factor, w * factor),
            None => (x - w, x, w),
        };
        match self {
            Self::Squares | Self::Norms(_) => [e.mul_add(e, a), b],
            Self::Absolute => [a + e.abs(), b],
            Self::Largest => [a.max(e.abs()), b],
            Self::Angle(_) => [x.mul_add(w, a), w.mul_add(w, b)],
        }
    }

    /// [`Self::step`] on sixteen features of two rows. With `MISSING`, a NaN in `a` adds nothing.
    #[inline(always)]
    fn step_between<S: Simd, const MISSING: bool>(
        self,
        sums: [f32x16<S>; 2],
        a: &[f32; 16],
        b: &[f32; 16],
    ) -> [f32x16<S>; 2] {
        let simd = sums[0].simd;
        let (a, b) = (f32x16::from_slice(simd, a), f32x16::from_slice(simd, b));
        self.step(
            sums,
            if MISSING { a.is_nan().select(b, a) } else { a },
            b,
            None,
        )
    }

    /// Whether a group of [`Fold::Norms`] ends with this feature.
    #[inline(always)]
    pub fn ends_group(self, feature: usize) -> bool {
        matches!(self, Self::Norms(ends) if ends >> feature & 1 == 1)
    }

    /// Closes a group of [`Fold::Norms`].
    #[inline(always)]
    pub fn end_group<S: Simd, V: SimdFloat<S>>([a, b]: [V; 2]) -> [V; 2] {
        [V::splat(a.token(), 0u8.into()), b + a.sqrt()]
    }

    /// Joins the sums over separate sets of features.
    #[inline(always)]
    pub fn join<S: Simd, V: SimdFloat<S>>(self, [a, b, c, d]: [[V; 2]; CHAINS]) -> [V; 2] {
        let second = (a[1] + b[1]) + (c[1] + d[1]);
        match self {
            Self::Largest => [a[0].max(b[0]).max(c[0].max(d[0])), second],
            _ => [(a[0] + b[0]) + (c[0] + d[0]), second],
        }
    }

    /// The score from the finished sums.
    #[inline(always)]
    pub fn score<S: Simd, V: SimdFloat<S, Element: Real>>(self, [a, b]: [V; 2]) -> V {
        match self {
            Self::Norms(_) => b,
            Self::Angle(least) => {
                let (zero, two) = (V::Element::of(0.0), V::splat(a.token(), Real::of(2.0)));
                let doubt = V::splat(a.token(), Real::of(f64::NEG_INFINITY));
                let score = (two - two * a / b.sqrt()).max(zero);
                let score = b.simd_lt(V::Element::of(least)).select(doubt, score);
                b.simd_gt(zero).select(score, two)
            }
            _ => a,
        }
    }

    /// The metric's distance for a score, in the same coordinates.
    #[inline(always)]
    pub fn distance(metric: Metric, score: f64) -> f64 {
        match metric {
            Metric::Euclidean => score.sqrt(),
            Metric::Cosine => score.max(0.0) / 2.0,
            _ => score,
        }
    }
}

/// A fold's first sum between two padded rows, with features across the lanes.
#[inline(always)]
fn fold_between<S: Simd, const MISSING: bool>(
    simd: S,
    fold: Fold,
    a: &[f32],
    b: &[f32],
) -> f32x16<S> {
    let (a, b) = (a.as_chunks::<16>().0, b.as_chunks::<16>().0);
    let mut sums = [[f32x16::splat(simd, 0.0); 2]; CHAINS];
    let (b, mut at) = (&b[..a.len()], 0);
    while at + CHAINS <= a.len() {
        for sums in &mut sums {
            *sums = fold.step_between::<S, MISSING>(*sums, &a[at], &b[at]);
            at += 1;
        }
    }
    let mut total = if at > 0 { fold.join(sums) } else { sums[0] };
    for at in at..a.len() {
        total = fold.step_between::<S, MISSING>(total, &a[at], &b[at]);
    }
    total[0]
}

/// Σ (a − b)² over two rows that are padded to whole vectors.
#[inline(always)]
pub fn squares_between<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    fold_between::<S, false>(simd, Fold::Squares, a, b).reduce_sum()
}

/// [`squares_between`] over the features that `row` has.
#[inline(always)]
pub fn squares_where_present<S: Simd>(simd: S, row: &[f32], unit: &[f32]) -> f32 {
    fold_between::<S, true>(simd, Fold::Squares, row, unit).reduce_sum()
}

/// The length between two padded rows, or an upper bound on it.
#[inline(always)]
pub fn length_between<S: Simd>(simd: S, fold: Fold, a: &[f32], b: &[f32]) -> f32 {
    match fold {
        Fold::Squares | Fold::Angle(_) => squares_between(simd, a, b).sqrt(),
        Fold::Absolute => fold_between::<S, false>(simd, Fold::Absolute, a, b).reduce_sum(),
        Fold::Largest => fold_between::<S, false>(simd, Fold::Largest, a, b).reduce_max(),
        Fold::Norms(ends) => (squares_between(simd, a, b) * ends.count_ones() as f32).sqrt(),
    }
}

/// The unit roundoff of `f32`.
const ROUNDOFF: f32 = f32::EPSILON / 2.0;

/// Bounds on the error of `f32` scores, in terms of *lengths*: scores, or their roots for
/// [`Fold::Squares`].
///
/// With u the roundoff, rounding x and w to `f32` moves a length D by at most u (|x| + |w|), and
/// |w| ≤ |x| + D. Folding d features adds a relative error of (d + 4) u. So a unit that is truly no
/// farther than one measured at D measures at most (D + 5u |x|) (1 + 3 (d + 8) u).
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    /// The fold that the bounds are for.
    pub fold: Fold,
    /// The relative term.
    pub slack: f32,
    /// Covers underflow, and the rounding of the exact distance itself.
    pub floor: f32,
}

impl Tolerance {
    pub fn new(fold: Fold, metric: Metric, features: usize) -> Self {
        let error = (features + 8) as f32 * ROUNDOFF;
        let floor = match (fold, metric) {
            (Fold::Angle(_), _) => 10.0 * error,
            (_, Metric::Cosine) => (error * ROUNDOFF).sqrt(),
            _ => 1e-18,
        };
        let slack = if error < 0.1 {
            1.0 + 3.0 * error
        } else {
            f32::INFINITY
        };
        Self { fold, slack, floor }
    }

    /// The tighter bounds for [`squares_between`], whose sums are short.
    #[inline(always)]
    pub fn across_lanes(self, features: usize) -> Self {
        let additions = features / (CHAINS * 16) + 2 * CHAINS + 4;
        Self {
            slack: 1.0 + 3.0 * (additions + 8) as f32 * ROUNDOFF,
            ..self
        }
    }

    /// The greatest length of any unit that may truly be as near as one with this score.
    /// `size` is at least the row's length from the origin.
    #[inline(always)]
    pub fn reach<S: Simd>(&self, score: S::f32s, size: S::f32s) -> S::f32s {
        let length = if self.fold == Fold::Squares {
            score.sqrt()
        } else {
            score
        };
        (length + size.mul_add(5.0 * ROUNDOFF, self.floor)) * self.slack
    }

    /// The score at a length.
    #[inline(always)]
    pub fn score_at<S: Simd>(&self, length: S::f32s) -> S::f32s {
        if self.fold == Fold::Squares {
            length * length
        } else {
            length
        }
    }

    /// [`Self::reach`] as a score.
    #[inline(always)]
    pub fn limit<S: Simd>(&self, score: S::f32s, size: S::f32s) -> S::f32s {
        self.score_at::<S>(self.reach::<S>(score, size))
    }
}
