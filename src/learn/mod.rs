//! Competitive learning: maps, vector quantizers and what they are built from.
//!
//! Weights come and go as row-major `f64` in the data's own units. Training is either
//! [`batch`] (accumulate, merge, finish) or [`online`] (one loop, many rules).

pub mod encode;
pub mod lattice;
pub mod moments;
pub mod neighborhood;
pub mod schedule;

pub mod init;
pub mod quality;
pub mod resample;

pub mod batch;
pub mod online;

/// The squared Euclidean distance.
///
/// It is summed in eight lanes, so that it vectorizes and still has the same digits on every processor.
#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let ((a_eights, a_rest), (b_eights, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b));
    let mut sums = [0.0; 8];
    for (a, b) in a_eights.iter().zip(b_eights) {
        sums = std::array::from_fn(|i| sums[i] + (a[i] - b[i]) * (a[i] - b[i]));
    }
    let [a, b, c, d] = std::array::from_fn(|i| sums[i] + sums[i + 4]);
    (a + c) + (b + d) + rest.sum::<f64>()
}
