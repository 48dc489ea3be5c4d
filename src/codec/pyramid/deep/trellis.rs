//! Trellis-coded quantization, which has about 0.8 dB less error than rounding at the same rate.
//!
//! An index k stands for 2k steps in states 0 and 1, and for 2k − sign(k) steps in states 2 and 3.
//! Its parity leads to the next state, so the encoder searches for the best path (Viterbi's method).

use super::wavelet::Subband;

const STATES: usize = 4;
/// The state after an even and after an odd index.
const NEXT: [[u8; 2]; STATES] = [[0, 2], [2, 0], [1, 3], [3, 1]];
/// The greatest index. Eight bands that span 16 bits stay below it at the finest scale.
pub const LARGEST_INDEX: i32 = (1 << 24) - 1;

/// The squared error, in steps, that one bit is worth: 2 ln 2 times the error that is left at
/// high rates, which is about 0.3.
pub const BIT_PRICE: f32 = 0.42;
/// Coefficients of fewer steps than this nearly all become 0.
const DEAD_ZONE: f32 = 1.0;
/// The mean size that is expected among zeros. A lone index then costs about 7 bits.
const LEAST_SIZE: f32 = 0.02;

/// Which of two quantizers holds for the next index.
#[derive(Clone, Copy, Default)]
pub struct TrellisState(u8);

impl TrellisState {
    #[inline(always)]
    pub fn quantizer(self) -> usize {
        usize::from(self.0 / 2 % 2)
    }

    /// How many steps an index stands for. The state moves on.
    #[inline(always)]
    pub fn follow(&mut self, index: i32) -> i32 {
        let steps = 2 * index - self.quantizer() as i32 * index.signum();
        self.0 = NEXT[usize::from(self.0) % STATES][(index & 1) as usize];
        steps
    }
}

/// Replaces each index by its value.
pub fn dequantize(band: &mut Subband, step: i32) {
    let mut state = TrellisState::default();
    for value in &mut band.values {
        *value = state.follow(*value).wrapping_mul(step);
    }
}

/// For each coefficient, the mean size of the 5×5 around it, in steps. That is about what the
/// entropy coder will expect there.
fn local_sizes(band: &Subband, step: f32) -> Vec<f32> {
    let near = |at: usize, len: usize| at.saturating_sub(2)..(at + 3).min(len);
    let (mut sizes, mut columns) = (Vec::with_capacity(band.values.len()), vec![0.0; band.width]);
    for y in 0..band.height {
        columns.fill(0.0);
        for y in near(y, band.height) {
            for (sum, value) in columns.iter_mut().zip(band.row(y)) {
                *sum += ((*value as f32).abs() / step - DEAD_ZONE).max(0.0);
            }
        }
        sizes.extend((0..band.width).map(|x| {
            let square = &columns[near(x, band.width)];
            square.iter().sum::<f32>() / (square.len() * near(y, band.height).len()) as f32
        }));
    }
    sizes
}

/// Replaces each value by its index, for the least squared error plus price of the bits.
pub fn quantize(band: &mut Subband, step: i32) {
    let step = step as f32;
    let mut costs = [0.0, f32::INFINITY, f32::INFINITY, f32::INFINITY];
    // For each coefficient and the state after it: the index's size · 4 + the state before.
    let mut choices = Vec::with_capacity(band.values.len());
    for (&value, size) in band.values.iter().zip(local_sizes(band, step)) {
        let wanted = (value as f32).abs() / step;
        // Sizes are taken to be geometric, so each step away from 0 costs the same.
        let per_step = BIT_PRICE * 0.5 * (1.0 + 2.0 / (size + LEAST_SIZE)).log2();
        let (mut next_costs, mut choice) = ([f32::INFINITY; STATES], [0u32; STATES]);
        for (state, before) in costs.into_iter().enumerate() {
            let odd = (state / 2) as f32;
            let below = (((wanted + odd) / 2.0) as u32).min(LARGEST_INDEX as u32 - 1);
            for index in [below, below + 1] {
                let steps = (2.0 * index as f32 - odd).max(0.0);
                let cost = before + (wanted - steps).powi(2) + per_step * steps;
                let next = usize::from(NEXT[state][index as usize % 2]);
                let better = cost < next_costs[next];
                next_costs[next] = next_costs[next].min(cost);
                choice[next] = if better {
                    4 * index + state as u32
                } else {
                    choice[next]
                };
            }
        }
        // Only differences matter, and small sums keep their precision.
        let least = next_costs.into_iter().fold(f32::INFINITY, f32::min);
        costs = next_costs.map(|cost| cost - least);
        choices.push(choice);
    }
    let mut state = costs.iter().position(|&cost| cost == 0.0).unwrap_or(0);
    for (value, choice) in band.values.iter_mut().zip(choices).rev() {
        let size = (choice[state] / 4) as i32;
        (*value, state) = (
            if *value < 0 { -size } else { size },
            choice[state] as usize % STATES,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn the_path_has_less_error_than_either_quantizer() {
        let (mut rng, mut band) = (Rng::new(1), Subband::zeros((50, 50)));
        band.values.fill_with(|| (5000.0 * rng.normal()) as i32);
        let mut coded = band.clone();
        quantize(&mut coded, 100);
        dequantize(&mut coded, 100);
        let errors = band
            .values
            .iter()
            .zip(&coded.values)
            .map(|(a, b)| (a - b).pow(2));
        let mean = f64::from(errors.sum::<i32>()) / 2500.0;
        assert!(mean < 0.85 * 200.0 * 200.0 / 12.0, "{mean}");
    }
}
