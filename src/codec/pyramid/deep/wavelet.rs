//! The 9/7 wavelet of Cohen, Daubechies and Feauveau, by lifting in wrapping 32-bit integers.

/// The factors of the four lifting steps, in units of 2⁻¹⁶. They change odd and even rows in turn.
const LIFTS: [i64; 4] = [-103_949, -3472, 57_862, 29_066];
/// What lifting multiplies a constant image by, and its inverse, in the same units.
const GAIN: i64 = 80_621;
const INVERSE_GAIN: i64 = 53_274;

/// Samples or coefficients, row by row. Either side may be 0.
#[derive(Clone, Default)]
pub struct Subband {
    pub width: usize,
    pub height: usize,
    pub values: Vec<i32>,
}

/// What a level adds to the next coarser: detail across, detail down, and both.
pub type Details = [Subband; 3];

#[inline(always)]
fn times(factor: i64, value: i32) -> i32 {
    ((factor * i64::from(value) + (1 << 15)) >> 16) as i32
}

impl Subband {
    pub fn zeros((width, height): (usize, usize)) -> Self {
        Self {
            width,
            height,
            values: vec![0; width * height],
        }
    }

    /// Details of zero, for a level of this width and height.
    pub fn no_details((width, height): (usize, usize)) -> Details {
        let (even, odd) = (
            (width.div_ceil(2), height.div_ceil(2)),
            (width / 2, height / 2),
        );
        [(odd.0, even.1), (even.0, odd.1), odd].map(Self::zeros)
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[i32] {
        &self.values[y * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [i32] {
        &mut self.values[y * self.width..][..self.width]
    }

    fn transposed(&self) -> Self {
        /// Rows that are turned together, so that each line of the cache is written at once.
        const ROWS: usize = 16;
        let mut turned = Self::zeros((self.height, self.width));
        for top in (0..self.height).step_by(ROWS) {
            for x in 0..self.width {
                let column = self.values[top * self.width + x..]
                    .iter()
                    .step_by(self.width);
                let out = turned.row_mut(x)[top..].iter_mut().take(ROWS);
                out.zip(column).for_each(|(out, value)| *out = *value);
            }
        }
        turned
    }

    /// Adds `sign` · the factor of a lifting step · the two neighboring rows of the other parity.
    fn lift(halves: &mut [Self; 2], step: usize, sign: i32) {
        let [even, odd] = halves;
        let (target, source) = if step.is_multiple_of(2) {
            (odd, even)
        } else {
            (even, odd)
        };
        for y in 0..target.height {
            let [above, below] =
                [y, y + 1].map(|y| y.saturating_sub(step % 2).min(source.height - 1));
            let pairs = source.row(above).iter().zip(source.row(below));
            for (value, (a, b)) in target.row_mut(y).iter_mut().zip(pairs) {
                let change = times(LIFTS[step], a.wrapping_add(*b));
                *value = value.wrapping_add(change.wrapping_mul(sign));
            }
        }
    }

    /// The smooth rows and the detail rows. A single row stays as it is.
    fn split_rows(&self) -> [Self; 2] {
        let mut halves =
            [self.height.div_ceil(2), self.height / 2].map(|rows| Self::zeros((self.width, rows)));
        for y in 0..self.height {
            halves[y % 2].row_mut(y / 2).copy_from_slice(self.row(y));
        }
        if self.height > 1 {
            (0..LIFTS.len()).for_each(|step| Self::lift(&mut halves, step, 1));
            halves[0]
                .values
                .iter_mut()
                .for_each(|value| *value = times(INVERSE_GAIN, *value));
        }
        halves
    }

    fn join_rows(mut halves: [Self; 2]) -> Self {
        let mut whole = Self::zeros((halves[0].width, halves[0].height + halves[1].height));
        if whole.height > 1 {
            halves[0]
                .values
                .iter_mut()
                .for_each(|value| *value = times(GAIN, *value));
            (0..LIFTS.len())
                .rev()
                .for_each(|step| Self::lift(&mut halves, step, -1));
        }
        for y in 0..whole.height {
            whole.row_mut(y).copy_from_slice(halves[y % 2].row(y / 2));
        }
        whole
    }

    /// The next coarser level, and what this one adds to it.
    pub fn split(&self) -> (Self, Details) {
        let columns = self.transposed().split_rows();
        let [[coarse, down], [across, both]] = columns.map(|half| half.transposed().split_rows());
        (coarse, [across, down, both])
    }

    /// The inverse of [`Self::split`].
    pub fn join(self, [across, down, both]: Details) -> Self {
        let columns =
            [[self, down], [across, both]].map(|halves| Self::join_rows(halves).transposed());
        Self::join_rows(columns).transposed()
    }

    /// The means of the pixels under each 2×2 samples of this level.
    ///
    /// The next coarser level would not do, since its samples sit on the first of their pixels and
    /// not in their middle. That is also why three samples have a share in each mean here.
    pub fn pixel_means(&self, level: usize) -> Self {
        let side = 1i64 << level;
        let shares = [side + 1, 2 * side, side - 1];
        let halved_and_turned = |image: &Self| {
            let mut half = Self::zeros((image.width, image.height.div_ceil(2)));
            for y in 0..half.height {
                let rows = [0, 1, 2].map(|i| image.row((2 * y + i).min(image.height - 1)));
                for (x, value) in half.row_mut(y).iter_mut().enumerate() {
                    let sum: i64 = (0..3).map(|i| shares[i] * i64::from(rows[i][x])).sum();
                    *value = (sum >> (level + 2)) as i32;
                }
            }
            half.transposed()
        };
        halved_and_turned(&halved_and_turned(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn joining_undoes_splitting_but_for_rounding() {
        let mut rng = Rng::new(1);
        for _ in 0..200 {
            let mut image = Subband::zeros((1 + rng.below(20), 1 + rng.below(20)));
            image.values.fill_with(|| rng.below(20_000) as i32 - 10_000);
            let (coarse, details) = image.split();
            let back = coarse.join(details);
            assert_eq!((back.width, back.height), (image.width, image.height));
            assert!(
                back.values
                    .iter()
                    .zip(&image.values)
                    .all(|(a, b)| a.abs_diff(*b) < 16)
            );
        }
    }

    #[test]
    fn a_constant_image_keeps_its_value_and_has_no_detail() {
        let mut image = Subband::zeros((7, 4));
        image.values.fill(10_000);
        let (coarse, details) = image.split();
        assert!(coarse.values.iter().all(|value| value.abs_diff(10_000) < 4));
        assert!(
            details
                .iter()
                .flat_map(|band| &band.values)
                .all(|value| value.abs() < 4)
        );
    }
}
