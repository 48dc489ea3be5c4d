//! Small least-squares problems, given as the Gram matrix of their terms with the target last.

/// A Gram matrix after Gaussian elimination, which holds the fits by its first 1, 2, … terms.
pub struct Eliminated<const N: usize> {
    rows: [[f64; N]; N],
    /// `misfits[n]` is the sum of squares that the first n terms leave.
    pub misfits: [f64; N],
}

impl<const N: usize> Eliminated<N> {
    /// Only the upper triangle is read. A term that adds less than `resolution` to the earlier ones
    /// is left out.
    pub fn new(mut rows: [[f64; N]; N], resolution: f64) -> Self {
        let mut misfits = [rows[N - 1][N - 1]; N];
        for k in 0..N - 1 {
            if rows[k][k] <= resolution {
                rows[k][k] = f64::INFINITY;
            }
            let pivot = rows[k];
            for (i, row) in rows.iter_mut().enumerate().skip(k + 1) {
                let factor = pivot[i] / pivot[k];
                (i..N).for_each(|j| row[j] -= factor * pivot[j]);
            }
            misfits[k + 1] = rows[N - 1][N - 1].max(0.0);
        }
        Self { rows, misfits }
    }

    /// The best coefficients of the first `free` terms, given those of the others.
    pub fn solve(&self, free: usize, mut coefficients: [f64; N]) -> [f64; N] {
        for k in (0..free).rev() {
            let known: f64 = (k + 1..N - 1)
                .map(|j| self.rows[k][j] * coefficients[j])
                .sum();
            coefficients[k] = (self.rows[k][N - 1] - known) / self.rows[k][k];
        }
        coefficients
    }
}
