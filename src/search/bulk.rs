//! Where most points lie, measured so that a few extreme ones do not count.
//!
//! One fill value such as 1e20 moves a mean so far that all other points round to the same `f32`.

use crate::matrix::Rows;

/// A point is *wild* beyond this many radii. There, squared distances within the bulk are a
/// millionth of its own, which is about all that `f32` resolves.
const WILD_RADII: f64 = 1000.0;
/// The center is the median of this many values of each feature, so two of them may be wild.
const CENTER_PROBES: usize = 5;
/// The radius leaves out the farthest of the probes, and one more for each so many of them.
const PROBES_PER_OUTLIER: usize = 32;

/// A box that holds nearly all points.
#[derive(Debug, Clone)]
pub struct Bulk {
    /// NaN for a feature that no probe has.
    pub center: Vec<f64>,
    /// Half the side of the box. It is 0 if nearly all points are equal, and then none is wild.
    pub radius: f64,
    /// What each feature is multiplied by.
    factors: Vec<f64>,
}

/// The positions of up to `count` evenly spaced points.
#[inline(always)]
fn spaced(points: &Rows, count: usize) -> impl Iterator<Item = usize> + use<> {
    let (all, count) = (points.count(), count.min(points.count()));
    (0..count).map(move |probe| (2 * probe + 1) * all / (2 * count))
}

/// NaN if any value is. Without branches, a loop of these vectorizes.
#[inline(always)]
fn median([a, b, c, d, e]: [f64; CENTER_PROBES]) -> f64 {
    let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    let middle = low.min(high).max(low.max(high).min(e));
    if (a + b + c + d + e).is_nan() {
        f64::NAN
    } else {
        middle
    }
}

impl Bulk {
    /// Measures up to `probes` evenly spaced points.
    #[inline(always)]
    pub fn of(points: &Rows, factors: Vec<f64>, probes: usize) -> Self {
        Self::core(points, factors, probes).widened(points, probes)
    }

    /// The same center, with the median distance of a few points for a radius. That is quicker, and
    /// what this smaller box [holds](Self::holds) is not wild.
    #[inline(always)]
    pub fn core(points: &Rows, factors: Vec<f64>, probes: usize) -> Self {
        let cols = points.cols();
        let mut few = vec![f64::NAN; CENTER_PROBES * cols];
        for (row, values) in spaced(points, CENTER_PROBES).zip(few.chunks_exact_mut(cols)) {
            points.copy_from(row, values);
        }
        let rows: [&[f64]; CENTER_PROBES] = std::array::from_fn(|at| &few[at * cols..][..cols]);
        let mut center = vec![0.0; cols];
        for (col, middle) in center.iter_mut().enumerate() {
            *middle = median(rows.map(|row| row[col]));
        }
        // Where one of those values is missing, the other probes stand in.
        for (col, middle) in center.iter_mut().enumerate().filter(|(_, x)| x.is_nan()) {
            let rows = spaced(points, CENTER_PROBES).chain(spaced(points, probes));
            let present = rows.map(|row| points.get(row, col)).filter(|x| !x.is_nan());
            let mut values: Vec<f64> = present.take(CENTER_PROBES).collect();
            values.sort_unstable_by(f64::total_cmp);
            *middle = values.get(values.len() / 2).copied().unwrap_or(f64::NAN);
        }
        let mut bulk = Self {
            center,
            radius: 0.0,
            factors,
        };
        bulk.radius = median(rows.map(|row| bulk.distance(row)));
        bulk
    }

    /// A [core](Self::core) with the radius that holds nearly all of the probes.
    #[inline(always)]
    pub fn widened(mut self, points: &Rows, probes: usize) -> Self {
        let (mut point, mut distances) = (vec![0.0; points.cols()], Vec::new());
        for row in spaced(points, probes) {
            points.copy_from(row, &mut point);
            distances.push(self.distance(&point));
        }
        self.radius = 0.0;
        // Two points say nothing about which of them is the odd one.
        if distances.len() > 2 {
            let rank = distances.len() - 2 - distances.len() / PROBES_PER_OUTLIER;
            self.radius = *distances.select_nth_unstable_by(rank, f64::total_cmp).1;
        }
        self
    }

    /// Whether a point at this distance is surely not wild.
    #[inline(always)]
    pub fn holds(&self, distance: f64) -> bool {
        distance <= WILD_RADII * self.radius
    }

    /// The greatest difference from the center in any feature that the point has.
    #[inline(always)]
    pub fn distance(&self, point: &[f64]) -> f64 {
        let terms = point.iter().zip(&self.center).zip(&self.factors);
        // Lengths order like their bits, and the loop vectorizes on whole numbers.
        let lengths = terms.map(|((x, center), factor)| ((x - center) * factor).abs().max(0.0));
        f64::from_bits(lengths.fold(0, |greatest, length| length.to_bits().max(greatest)))
    }

    /// The distance beyond which a point is wild.
    #[inline(always)]
    pub fn fence(&self) -> f64 {
        if self.radius > 0.0 {
            WILD_RADII * self.radius
        } else {
            f64::INFINITY
        }
    }
}
