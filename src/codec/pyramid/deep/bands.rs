//! Turning a group of bands onto its principal axes, so that what they share is coded once.

use super::wavelet::Subband;
use crate::codec::bytes::{Cursor, damaged, put_number};
use crate::error::Result;

/// The most bands in a group.
pub const GROUP_BANDS: usize = 8;
/// Planes are in samples times 2 to this power.
pub const FRACTION_BITS: u32 = 8;
/// Factors are in units of 2 to the minus this. Their rounding moves no sample by more than a few.
const FACTOR_BITS: u32 = 19;
/// Jacobi's method doubles its correct digits with each sweep.
const SWEEPS: usize = 6;

type Square = [[f64; GROUP_BANDS]; GROUP_BANDS];

/// The eigenvectors of a symmetric matrix of side `n`, by falling eigenvalue (Jacobi's method).
fn principal_axes(mut matrix: Square, n: usize) -> Vec<[f64; GROUP_BANDS]> {
    let mut axes: Square = std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
    let pairs = (0..n).flat_map(|p| (p + 1..n).map(move |q| (p, q)));
    for (p, q) in std::iter::repeat_n(pairs, SWEEPS).flatten() {
        if matrix[p][q] == 0.0 {
            continue;
        }
        let cotangent = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
        let tangent = cotangent.signum() / (cotangent.abs() + (cotangent * cotangent + 1.0).sqrt());
        let cos = 1.0 / (tangent * tangent + 1.0).sqrt();
        let turn = |a: f64, b: f64| (cos * (a - tangent * b), cos * (b + tangent * a));
        for i in 0..n {
            (matrix[p][i], matrix[q][i]) = turn(matrix[p][i], matrix[q][i]);
            (axes[p][i], axes[q][i]) = turn(axes[p][i], axes[q][i]);
        }
        for row in &mut matrix {
            (row[p], row[q]) = turn(row[p], row[q]);
        }
    }
    let mut order: Vec<_> = (0..n).collect();
    order.sort_by(|&a, &b| matrix[b][b].total_cmp(&matrix[a][a]));
    order.into_iter().map(|i| axes[i]).collect()
}

/// The sums of products of the bands' changes from pixel to pixel. Bits go to detail, so its axes
/// serve better than those of the samples.
fn detail_covariance(pixels: &[&[u16]]) -> Square {
    let mut sums = Square::default();
    for pair in pixels.windows(2) {
        let changes = || {
            pair[0]
                .iter()
                .zip(pair[1])
                .map(|(&a, &b)| f64::from(a) - f64::from(b))
        };
        for (row, a) in sums.iter_mut().zip(changes()) {
            row.iter_mut()
                .zip(changes())
                .for_each(|(sum, b)| *sum += a * b);
        }
    }
    sums
}

/// How one band is made from the planes of its group.
pub struct Band {
    least: u16,
    greatest: u16,
    factors: Vec<i32>,
}

impl Band {
    fn middle(&self) -> i32 {
        (i32::from(self.least) + i32::from(self.greatest)) / 2
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        put_number(bytes, self.least.into());
        put_number(bytes, self.greatest.into());
        for factor in &self.factors {
            put_number(
                bytes,
                ((factor << 1) ^ (factor >> 31)).cast_unsigned() as usize,
            );
        }
    }

    /// Reads a band of a group with this many planes.
    pub fn read(cursor: &mut Cursor, planes: usize) -> Result<Self> {
        let (least, greatest) = (cursor.number()?, cursor.number()?);
        let numbers: Vec<_> = (0..planes)
            .map(|_| cursor.number())
            .collect::<Result<_>>()?;
        if least > greatest
            || greatest > u16::MAX.into()
            || numbers.iter().any(|&n| n > 2 << FACTOR_BITS)
        {
            return Err(damaged("a band has an impossible range or factor"));
        }
        let factors = numbers
            .into_iter()
            .map(|n| (n / 2) as i32 ^ -((n % 2) as i32))
            .collect();
        Ok(Self {
            least: least as u16,
            greatest: greatest as u16,
            factors,
        })
    }

    /// The band's samples in one row of its group's planes.
    pub fn row(&self, planes: &[Subband], y: usize) -> impl Iterator<Item = u16> {
        let bits = FACTOR_BITS + FRACTION_BITS;
        let mut sums =
            vec![(i64::from(self.middle()) << bits) + (1 << (bits - 1)); planes[0].width];
        for (plane, &factor) in planes.iter().zip(&self.factors) {
            for (sum, &value) in sums.iter_mut().zip(plane.row(y)) {
                *sum += i64::from(factor) * i64::from(value);
            }
        }
        sums.into_iter()
            .map(move |sum| (sum >> bits).clamp(self.least.into(), self.greatest.into()) as u16)
    }
}

/// The bands and the planes of one group, given its samples of each pixel.
pub fn decorrelate(pixels: &[&[u16]], size: (usize, usize)) -> (Vec<Band>, Vec<Subband>) {
    let count = pixels[0].len();
    let axes = principal_axes(detail_covariance(pixels), count);
    let band = |index: usize| {
        let widen = |(low, high): (u16, u16), pixel: &&[u16]| {
            (low.min(pixel[index]), high.max(pixel[index]))
        };
        let (least, greatest) = pixels.iter().fold((u16::MAX, 0), widen);
        let factor =
            |axis: &[f64; GROUP_BANDS]| (axis[index] * f64::from(1 << FACTOR_BITS)).round() as i32;
        Band {
            least,
            greatest,
            factors: axes.iter().map(factor).collect(),
        }
    };
    let bands: Vec<_> = (0..count).map(band).collect();
    let plane = |index: usize| {
        let mut plane = Subband::zeros(size);
        for (value, pixel) in plane.values.iter_mut().zip(pixels) {
            let share = |(band, &sample): (&Band, &u16)| {
                i64::from(band.factors[index]) * i64::from(i32::from(sample) - band.middle())
            };
            *value = (bands.iter().zip(*pixel).map(share).sum::<i64>()
                >> (FACTOR_BITS - FRACTION_BITS)) as i32;
        }
        plane
    };
    let planes = (0..count).map(plane).collect();
    (bands, planes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn principal_axes_are_orthonormal_and_leave_no_covariance() {
        let mut rng = Rng::new(1);
        for n in 1..=GROUP_BANDS {
            let samples: Vec<_> = (0..20 * n)
                .map(|i| (100 * (i / n % 3) + rng.below(50)) as u16)
                .collect();
            let matrix = detail_covariance(&samples.chunks(n).collect::<Vec<_>>());
            let axes = principal_axes(matrix, n);
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            let covariance =
                |p: usize, q: usize| dot(&matrix.map(|row| dot(&row, &axes[p])), &axes[q]);
            for (p, q) in (0..n).flat_map(|p| (0..=p).map(move |q| (p, q))) {
                assert!((dot(&axes[p], &axes[q]) - f64::from(p == q)).abs() < 1e-9);
                assert!(
                    p == q || covariance(p, q).abs() < 1e-3 && covariance(p, p) <= covariance(q, q)
                );
            }
        }
    }
}
