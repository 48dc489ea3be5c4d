//! Entropy coders: [`ans`] with fixed tables for speed, [`range`] with adaptive models for size.

pub mod ans;
pub mod numbers;
pub mod range;

/// For each value, how many of the rising `limits` it reaches.
pub const fn ranks<const N: usize>(limits: &[u32]) -> [u8; N] {
    let mut ranks = [0; N];
    let (mut value, mut rank) = (0, 0);
    while value < N {
        if rank < limits.len() && value as u32 == limits[rank] {
            rank += 1;
        }
        ranks[value] = rank as u8;
        value += 1;
    }
    ranks
}
