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

impl Bulk {
    /// Measures up to `probes` evenly spaced points.
    #[inline(always)]
    pub fn of(points: &Rows, factors: Vec<f64>, probes: usize) -> Self {
        let spaced = |count: usize| {
            let count = count.min(points.count());
            (0..count).map(move |probe| (2 * probe + 1) * points.count() / (2 * count))
        };
        let median = |col: usize| {
            let (mut values, mut count) = ([f64::NAN; CENTER_PROBES], 0);
            let rows = spaced(CENTER_PROBES).chain(spaced(probes));
            let present = rows.map(|row| points.get(row, col)).filter(|x| !x.is_nan());
            for (slot, value) in values.iter_mut().zip(present) {
                (*slot, count) = (value, count + 1);
            }
            values[..count].sort_unstable_by(f64::total_cmp);
            values[count / 2]
        };
        let mut bulk = Self {
            center: (0..points.cols()).map(median).collect(),
            radius: 0.0,
            factors,
        };
        let (mut point, mut distances) = (vec![0.0; points.cols()], Vec::new());
        for row in spaced(probes) {
            points.copy_from(row, &mut point);
            distances.push(bulk.distance(&point));
        }
        // Two points say nothing about which of them is the odd one.
        if distances.len() > 2 {
            let rank = distances.len() - 2 - distances.len() / PROBES_PER_OUTLIER;
            bulk.radius = *distances.select_nth_unstable_by(rank, f64::total_cmp).1;
        }
        bulk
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
