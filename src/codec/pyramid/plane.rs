//! The encoder's planes of floats, and the two filters that lead from level to level.
//!
//! [`Plane::double_into`] is the decoder's filter without rounding. [`Plane::halve_into`] is its
//! transpose over 4, so it carries the error's gradient to the coarser level.

/// Room on every side, for the blocks of the outermost cells.
const MARGIN: usize = 8;

/// The weights of the second sample before, the one before, the nearest and the one after.
#[derive(Clone, Copy)]
pub struct Taps([f32; 4]);

impl Taps {
    /// The filter that makes a level. Level 0 of chroma has a short one.
    pub fn of(chroma: bool, level: usize) -> Self {
        Self(
            match (chroma, level) {
                (true, 0) => [0.0, 4.0, 32.0, -4.0],
                _ => [-1.0, 8.0, 28.0, -3.0],
            }
            .map(|tap| tap / 32.0),
        )
    }

    #[inline(always)]
    fn filter(self, far: f32, near: f32, nearest: f32, opposite: f32) -> f32 {
        self.0[0] * far + self.0[1] * near + self.0[2] * nearest + self.0[3] * opposite
    }

    /// The transposed filter, on sums of two samples from the outermost pair inwards.
    #[inline(always)]
    fn gather(self, fourth: f32, third: f32, second: f32, first: f32) -> f32 {
        0.5 * self.filter(fourth, second, first, third)
    }
}

#[derive(Clone)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    stride: usize,
    values: Vec<f32>,
}

/// The width and height of a level.
pub fn level_size((width, height): (usize, usize), level: usize) -> (usize, usize) {
    (width.div_ceil(1 << level), height.div_ceil(1 << level))
}

impl Plane {
    pub fn zeros((width, height): (usize, usize)) -> Self {
        let stride = width + MARGIN;
        Self {
            width,
            height,
            stride,
            values: vec![0.0; stride * (height + MARGIN) + MARGIN],
        }
    }

    pub fn size(&self) -> (usize, usize) {
        (self.width, self.height)
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.values[(y + 2) * self.stride + 2..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [f32] {
        &mut self.values[(y + 2) * self.stride + 2..][..self.width]
    }

    /// The 8×8 values centered on a cell.
    #[inline(always)]
    pub fn window(&self, column: usize, row: usize) -> [f32; 64] {
        let values = &self.values[4 * (row * self.stride + column)..][..7 * self.stride + 8];
        let mut window = [0.0; 64];
        for y in 0..8 {
            window[8 * y..][..8].copy_from_slice(&values[y * self.stride..][..8]);
        }
        window
    }

    #[inline(always)]
    pub fn set_window(&mut self, column: usize, row: usize, window: &[f32; 64]) {
        let values = &mut self.values[4 * (row * self.stride + column)..][..7 * self.stride + 8];
        for y in 0..8 {
            values[y * self.stride..][..8].copy_from_slice(&window[8 * y..][..8]);
        }
    }

    /// Forgets what blocks left outside the plane, where errors do not count.
    pub fn clear_margins(&mut self) {
        let (above, rest) = self.values.split_at_mut(2 * self.stride + 2);
        let (rows, below) = rest.split_at_mut(self.height * self.stride);
        above.fill(0.0);
        below.fill(0.0);
        for row in rows.chunks_exact_mut(self.stride) {
            row[self.width..][..MARGIN].fill(0.0);
        }
    }

    /// Replaces each value by `combine(value, other's value)`.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self, combine: impl Fn(f32, f32) -> f32) {
        for (value, &other) in self.values.iter_mut().zip(&other.values) {
            *value = combine(*value, other);
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, value: f32) {
        self.values.fill(value);
    }

    /// The sum of `measure` over the plane.
    #[inline(always)]
    pub fn sum(&self, measure: impl Fn(f32) -> f32) -> f32 {
        let mut sums = [0.0; 16];
        for y in 0..self.height {
            let (groups, rest) = self.row(y).as_chunks::<16>();
            for group in groups {
                for lane in 0..16 {
                    sums[lane] += measure(group[lane]);
                }
            }
            sums[0] += rest.iter().map(|&value| measure(value)).sum::<f32>();
        }
        sums.iter().sum()
    }

    #[inline(always)]
    pub fn double_into(&self, taps: Taps, larger: &mut Self) {
        let width = self.width;
        let (mut line, mut pairs) = (vec![0.0; width + 4], vec![[0.0; 2]; width]);
        for y in 0..larger.height {
            let [a, b, c, d] = source_rows(y, self.height).map(|y| self.row(y));
            let inner = &mut line[2..][..width];
            for x in 0..width {
                inner[x] = taps.filter(a[x], b[x], c[x], d[x]);
            }
            let (first, last) = (line[2], line[width + 1]);
            line[..2].fill(first);
            line[width + 2..].fill(last);
            for (pair, s) in pairs.iter_mut().zip(line.windows(5)) {
                *pair = [
                    taps.filter(s[0], s[1], s[2], s[3]),
                    taps.filter(s[4], s[3], s[2], s[1]),
                ];
            }
            let row = larger.row_mut(y);
            row.copy_from_slice(&pairs.as_flattened()[..row.len()]);
        }
    }

    #[inline(always)]
    pub fn halve_into(&self, taps: Taps, smaller: &mut Self) {
        let width = self.width;
        let mut line = vec![0.0; 2 * smaller.width + 6];
        let (mut even, mut odd) = (vec![0.0; line.len() / 2], vec![0.0; line.len() / 2]);
        for y in 0..smaller.height {
            let [a, b, c, d, e, f, g, h] =
                std::array::from_fn(|i| &self.row(mirror(2 * y + i, self.height))[..width]);
            let inner = &mut line[3..][..width];
            for x in 0..width {
                inner[x] = taps.gather(a[x] + h[x], b[x] + g[x], c[x] + f[x], d[x] + e[x]);
            }
            for x in (0..3).chain(width + 3..line.len()) {
                line[x] = line[3 + mirror(x, width)];
            }
            for ((even, odd), pair) in even.iter_mut().zip(&mut odd).zip(line.as_chunks::<2>().0) {
                [*even, *odd] = *pair;
            }
            let pairs = even.windows(4).zip(odd.windows(4));
            for (value, (e, o)) in smaller.row_mut(y).iter_mut().zip(pairs) {
                *value = taps.gather(e[0] + o[3], o[0] + e[3], e[1] + o[2], o[1] + e[2]);
            }
        }
    }
}

/// The rows of the coarser level that the four taps read for row `y`.
#[inline(always)]
pub fn source_rows(y: usize, coarse_height: usize) -> [usize; 4] {
    let (nearest, last) = (y / 2, coarse_height - 1);
    let (above, below) = (nearest.saturating_sub(1), (nearest + 1).min(last));
    match y % 2 {
        0 => [nearest.saturating_sub(2), above, nearest, below],
        _ => [(nearest + 2).min(last), below, nearest, above],
    }
}

/// The index `shifted` − 3, reflected into `0..len`.
#[inline(always)]
fn mirror(shifted: usize, len: usize) -> usize {
    let index = shifted.checked_sub(3).unwrap_or_else(|| 2 - shifted);
    index.min((2 * len - 1).saturating_sub(index))
}
