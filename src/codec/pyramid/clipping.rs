//! Keeping pure white and pure black pure.
//!
//! The decoder clamps its pixels, so overshooting white is no error at all. Luma aims a little
//! beyond white in areas that are all white, and whatever goes further still is forgiven. That also
//! makes text on white cheaper. The same goes for black.

use fearless_simd::{Level, dispatch};

use super::plane::FloatPlane;

/// The pixels of a tile that are at either end of the range.
pub struct Clipping {
    /// 1 for a white pixel, −1 for a black one and otherwise 0.
    pub directions: FloatPlane,
    /// How far each such pixel is beyond its aim, as of the last call of [`Self::forgive`].
    overshoots: FloatPlane,
}

impl Clipping {
    /// `None` if there is no such pixel.
    pub fn find<const N: usize>(simd: Level, pixels: &[u8], size: (usize, usize)) -> Option<Self> {
        let direction = |pixel: &[u8; N]| {
            let sum: u32 = pixel.iter().map(|&sample| u32::from(sample)).sum();
            f32::from(sum == 255 * N as u32) - f32::from(sum == 0)
        };
        let directions =
            dispatch!(simd, _ => FloatPlane::from_pixels(pixels.as_chunks().0, size, direction));
        (dispatch!(simd, _ => directions.sum(f32::abs)) > 0.0).then(|| Self {
            directions,
            overshoots: FloatPlane::zeros(size),
        })
    }

    /// Moves luma outwards by `margin` gray levels at each clipped pixel whose neighbors on the left
    /// and above are clipped too. Scattered ones are left alone, since moving them would add noise.
    pub fn widen(&self, luma: &mut FloatPlane, margin: f32) {
        for y in 0..luma.height {
            let (row, above) = (
                self.directions.row(y),
                self.directions.row(y.saturating_sub(1)),
            );
            for (x, value) in luma.row_mut(y).iter_mut().enumerate() {
                let alike = row[x] == above[x] && row[x] == row[x.saturating_sub(1)];
                *value += margin * row[x] * f32::from(alike);
            }
        }
    }

    /// Takes overshoot out of luma's `error`, and gives it back where the pixel has fallen again.
    #[inline(always)]
    pub fn forgive(&mut self, error: &mut FloatPlane) {
        for y in 0..error.height {
            let clipped = self
                .directions
                .row(y)
                .iter()
                .zip(self.overshoots.row_mut(y));
            for (error, (direction, overshoot)) in error.row_mut(y).iter_mut().zip(clipped) {
                let now = (*overshoot - direction * *error).max(0.0);
                *error += direction * (now - *overshoot);
                *overshoot = now;
            }
        }
    }
}
