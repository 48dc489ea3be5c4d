//! A curved unit: the key as a quadratic of the ray.
//!
//! Around the unit's own axis e, with (u, v) = (d·e₀, d·e₁)/(d·e), the model is
//! k/(d·e) = c₀ + c₁u + c₂v + c₃u² + c₄uv + c₅v². Multiplied by (d·e)², every term is a combination
//! of the nine products dᵢdⱼ and k·dᵢ. Their moments do not depend on e, so they add up when units
//! fuse, at any field of view.

use std::array::from_fn;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::bits::{Piece, TILE};
use super::fuse::Model;
use super::least_squares::Eliminated;
use super::plane::Moments;
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::{collected, push};
use crate::parallel::Runner;
use crate::surface::vector::{axes_around, dot};

/// The factors of each product, as indices into h.
const PRODUCTS: [[usize; 2]; 9] = [
    [0, 0],
    [0, 1],
    [0, 2],
    [1, 1],
    [1, 2],
    [2, 2],
    [0, 3],
    [1, 3],
    [2, 3],
];
/// The entries in the upper triangle of their Gram matrix.
const SUMS: usize = 45;
/// Three more terms save this much χ² by chance once in a hundred times.
const PENALTY: f64 = 12.0;
/// The pieces in one job.
const JOB: usize = 64;

/// The moments of a curved unit.
#[derive(Debug, Clone, Copy)]
pub struct Quadric {
    pub plane: Moments,
    sums: [f64; SUMS],
    /// The χ² that the three curvature terms must save to be used.
    penalty: f64,
    perspective: bool,
}

/// A fitted surface.
#[derive(Debug, Clone, Copy)]
pub struct Surface {
    axes: [[f64; 3]; 3],
    coefficients: [f64; 6],
    plane: [f64; 3],
    /// χ², with the penalty if it is curved.
    pub misfit: f64,
    /// How much χ² its curvature saves beyond the penalty; zero for a plane.
    pub saving: f64,
}

impl Quadric {
    /// The quadrics of the units whose planes' moments are given.
    pub fn of_units(
        frame: &Whitened,
        pieces: &[Piece],
        planes: impl ExactSizeIterator<Item = Moments>,
        runner: &Runner,
    ) -> Result<Vec<Self>> {
        let penalty = PENALTY * frame.noise.correlation;
        let mut quadrics = collected(planes.map(|plane| Self {
            plane,
            sums: [0.0; SUMS],
            penalty,
            perspective: frame.chart.is_perspective(),
        }))?;
        let job = |_: &mut (), pieces: &[Piece]| {
            let mut pieces = collected(pieces.iter().copied())?;
            pieces.sort_unstable_by_key(|piece| (piece.unit, piece.tile, piece.mask));
            let mut shares = Vec::new();
            for own in pieces.chunk_by(|a, b| a.unit == b.unit) {
                let sums = dispatch!(runner.level(), simd => sum(simd, frame, own));
                push(&mut shares, (own[0].unit, sums))?;
            }
            Ok(shares)
        };
        runner.reduce(
            pieces.chunks(JOB),
            || Ok(()),
            job,
            |shares| {
                for (unit, sums) in &shares {
                    add(&mut quadrics[*unit as usize].sums, sums);
                }
                Ok(())
            },
        )?;
        Ok(quadrics)
    }

    /// The best quadric, or the best plane if curvature does not pay.
    pub fn fit(&self) -> Surface {
        let (plane, plane_misfit) = self.plane.fit();
        let axis = if self.perspective {
            self.plane.mean_ray(true)
        } else {
            [0.0, 0.0, 1.0]
        };
        let axes @ [x, y, e] = axes_around(axis);
        // Each term as a combination of the six dᵢdⱼ. The target is e·(k d).
        let product = |a: [f64; 3], b: [f64; 3]| -> [f64; 6] {
            from_fn(|k| match PRODUCTS[k] {
                [i, j] if i == j => a[i] * b[i],
                [i, j] => a[i] * b[j] + a[j] * b[i],
            })
        };
        let terms = [
            product(e, e),
            product(x, e),
            product(y, e),
            product(x, x),
            product(x, y),
            product(y, y),
        ];
        let sum = |i: usize, j: usize| self.sums[i.min(j) * (17 - i.min(j)) / 2 + i.max(j)];
        let with_target = |i: usize| dot(e, [sum(i, 6), sum(i, 7), sum(i, 8)]);
        let inner = |a: &[f64; 6], b: &[f64; 6]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let products: [[f64; 6]; 6] = from_fn(|i| from_fn(|j| sum(i, j)));
        let (targets, mut gram) = (from_fn(with_target), [[0.0; 7]; 7]);
        for (i, term) in terms.iter().enumerate() {
            let weighted = from_fn(|k| inner(&products[k], term));
            (i..6).for_each(|j| gram[i][j] = inner(&weighted, &terms[j]));
            gram[i][6] = inner(&targets, term);
        }
        gram[6][6] = dot(e, [with_target(6), with_target(7), with_target(8)]);
        let fits = Eliminated::new(gram, 1e-13 * gram[0][0]);
        // Here each residual carries a factor d·e, so only the ratio of the two fits is used.
        let curved_misfit = plane_misfit * fits.misfits[6] / fits.misfits[3] + self.penalty;
        let saving = (plane_misfit - curved_misfit).max(0.0);
        let [coefficients @ .., _] = fits.solve(6, [0.0; 7]);
        Surface {
            axes,
            coefficients,
            plane,
            misfit: plane_misfit - saving,
            saving,
        }
    }
}

impl Surface {
    /// The plane that touches the surface along `ray`.
    pub fn tangent(&self, ray: [f64; 3]) -> [f64; 3] {
        let [x, y, e] = self.axes;
        if self.saving == 0.0 {
            return self.plane;
        }
        let [c, cu, cv, cuu, cuv, cvv] = self.coefficients;
        let (u, v) = (dot(ray, x) / dot(ray, e), dot(ray, y) / dot(ray, e));
        let (du, dv) = (cu + 2.0 * cuu * u + cuv * v, cv + cuv * u + 2.0 * cvv * v);
        let level = c - cuu * u * u - cuv * u * v - cvv * v * v;
        [0, 1, 2].map(|i| du * x[i] + dv * y[i] + level * e[i])
    }
}

impl Model for Quadric {
    fn absorb(&mut self, other: &Self) {
        self.plane += &other.plane;
        add(&mut self.sums, &other.sums);
    }

    fn misfit(&self) -> f64 {
        self.fit().misfit
    }

    fn size(&self) -> f64 {
        self.plane.count
    }
}

fn add(sums: &mut [f64; SUMS], terms: &[f64; SUMS]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}

/// The Gram matrix of the products over some pieces.
#[inline(always)]
fn sum<S: Simd>(simd: S, frame: &Whitened, pieces: &[Piece]) -> [f64; SUMS] {
    let zero = f64x8::splat(simd, 0.0);
    let mut lanes = [zero; SUMS];
    for piece in pieces {
        let corner = frame.corner(piece.tile as usize);
        let mut rows = [[zero; 9]; TILE];
        for (j, row) in rows.iter_mut().enumerate() {
            let h @ [x, y, z, _] = frame.row(simd, corner, j, piece.mask);
            // hᵢhⱼ holds 1/σ twice.
            let sigma = (dot([x, y, z], [x, y, z]) + f64::MIN_POSITIVE)
                .sqrt()
                .recip();
            for (product, [a, b]) in row.iter_mut().zip(PRODUCTS) {
                *product = h[a] * sigma * h[b];
            }
        }
        let mut entry = 0;
        for a in 0..9 {
            for b in a..9 {
                let mut sum = lanes[entry];
                for row in &rows {
                    sum = row[a].mul_add(row[b], sum);
                }
                lanes[entry] = sum;
                entry += 1;
            }
        }
    }
    let mut sums = [0.0; SUMS];
    for (sum, lanes) in sums.iter_mut().zip(&lanes) {
        *sum = lanes.reduce_sum();
    }
    sums
}
