//! What a plane leaves of one block of pixels: the raw material of the noise model.

use fearless_simd::{f32x16, prelude::*};

use super::image::Projection;
use super::reader::Reader;
use super::vector::{axes_around, dot};

/// The side of the largest block.
pub const BLOCK: usize = 16;
/// A lone step of more footprints than this is an edge, and not a coarse sensor's rounding.
pub const LARGEST_ROUNDING: f32 = 12.0;
/// A block is curved if a quadric leaves less than this share of what a plane leaves.
const CURVED: f32 = 0.2;
/// The side of a cell, the smallest part of a block that a plane is fitted to.
const CELL: usize = 4;
/// A cell with fewer pixels leaves too few residuals to measure.
const FEWEST_IN_CELL: f32 = 10.0;
/// Residuals are scattered if the typical cell keeps this share of their variance.
const SCATTERED: f64 = 0.02;
/// A second difference below this share of the block's largest counts as none.
const NO_BEND: f32 = 0.08;

/// The residuals of one block.
pub struct Block {
    pub key: f64,
    /// Their standard deviation; infinite if a jump crosses the block.
    pub spread: f64,
    /// The same within its calmer cells, each under its own plane. Edges hardly raise it.
    pub fine_spread: f64,
    /// Whether the residuals are scattered all over it, unlike those of an edge or a curve.
    pub scattered: bool,
    /// The variance of their sums over 4×4 cells, over what independent residuals would give.
    pub correlation: f64,
    /// The height of a clean step in the block, in footprints, or 0.
    pub step: f64,
}

type Rows<S> = [f32x16<S>; BLOCK];

/// Reads and fits blocks of one shape.
pub struct Sampler<'a> {
    reader: Reader<'a>,
    /// A step of one footprint along the ray changes a key by `footprint.0 · key + footprint.1`.
    footprint: (f32, f32),
    shape: [usize; 2],
    stride: usize,
    /// A row's keys, x, y and z, before every `stride`-th is taken.
    lines: [Vec<f32>; 4],
}

impl<'a> Sampler<'a> {
    pub fn new(
        reader: Reader<'a>,
        footprint: (f32, f32),
        shape: [usize; 2],
        stride: usize,
    ) -> Self {
        Self {
            reader,
            footprint,
            shape,
            stride,
            lines: std::array::from_fn(|_| vec![f32::NAN; BLOCK * stride]),
        }
    }

    /// None for a block that is nearly empty, or holds only a jump between level surfaces.
    #[inline(always)]
    pub fn fit<S: Simd>(&mut self, simd: S, top: usize, left: usize) -> Option<Block> {
        let cloud = self.reader.image.projection == Projection::Cloud;
        let len = (self.shape[1] - 1) * self.stride + 1;
        let mut channels = [[f32x16::splat(simd, f32::NAN); BLOCK]; 4];
        for j in 0..self.shape[0] {
            let ([keys, x, y, z], row) = (&mut self.lines, top + j * self.stride);
            self.reader.keys(row, left, &mut keys[..len]);
            if cloud {
                self.reader.points(row, left, &keys[..len], [x, y, z]);
            }
            for (rows, line) in channels
                .iter_mut()
                .zip(&self.lines)
                .take(if cloud { 4 } else { 1 })
            {
                rows[j] = match self.stride {
                    1 => f32x16::from_slice(simd, &line[..BLOCK]),
                    stride => f32x16::from_fn(simd, |i| line[i * stride]),
                };
            }
        }
        let [keys, x, y, z] = &mut channels;
        let j = keys.iter().position(
            #[inline(always)]
            |row| row.is_nan().any_false(),
        )?;
        let i = keys[j].is_nan().to_bitmask().trailing_ones() as usize;
        let first = keys[j][i];
        if cloud {
            // A plane is linear in the inverse depth of a camera that looks at the block.
            let [across, down, ahead] = axes_around([x[j][i], y[j][i], z[j][i]].map(f64::from));
            for j in 0..BLOCK {
                let point = [x[j], y[j], z[j]];
                let inverse = component(point, ahead).recip();
                let in_view = (keys[j] / inverse).simd_gt(0.5);
                keys[j] = in_view.select(inverse, f32x16::splat(simd, f32::NAN));
                (x[j], y[j]) = (
                    component(point, across) * inverse,
                    component(point, down) * inverse,
                );
            }
        } else {
            for j in 0..BLOCK {
                (x[j], y[j]) = (
                    f32x16::from_fn(simd, |i| i as f32),
                    f32x16::splat(simd, j as f32),
                );
            }
        }
        let [bend, step] = lone_bend(keys);
        let footprint = first * self.footprint.0 + self.footprint.1;
        let (block, has_level_cell) = fit_plane([x, y, keys], first)?;
        let jump = bend > LARGEST_ROUNDING * footprint;
        // Between level cells, the only cells that count would be those across the jump.
        if jump && has_level_cell {
            return None;
        }
        Some(Block {
            spread: if jump { f64::INFINITY } else { block.spread },
            step: (step / footprint).into(),
            ..block
        })
    }
}

#[inline(always)]
fn component<S: Simd>(point: [f32x16<S>; 3], [x, y, z]: [f64; 3]) -> f32x16<S> {
    point[0] * x as f32 + point[1] * y as f32 + point[2] * z as f32
}

/// Fits the keys, of which `first` is one, as a linear function of x and y. Also tells whether
/// the keys of some cell are all equal.
#[inline(always)]
fn fit_plane<S: Simd>([x, y, keys]: [&Rows<S>; 3], first: f32) -> Option<(Block, bool)> {
    let zero = f32x16::splat(keys[0].simd, 0.0);
    let mut sums = [zero; 4];
    for j in 0..BLOCK {
        for (sum, value) in sums
            .iter_mut()
            .zip([x[j], y[j], keys[j] - first, zero + 1.0])
        {
            *sum += keys[j].is_nan().select(zero, value);
        }
    }
    let count = sums[3].reduce_sum();
    let means = [
        sums[0].reduce_sum() / count,
        sums[1].reduce_sum() / count,
        sums[2].reduce_sum() / count,
    ];
    let mut centered = [[zero; 3]; BLOCK];
    let [mut xx, mut xy, mut yy, mut xk, mut yk] = [zero; 5];
    for (j, row) in centered.iter_mut().enumerate() {
        for (c, value) in [x[j], y[j], keys[j] - first].into_iter().enumerate() {
            row[c] = keys[j].is_nan().select(zero, value - means[c]);
        }
        let [x, y, k] = *row;
        (xx, xy, yy, xk, yk) = (xx + x * x, xy + x * y, yy + y * y, xk + x * k, yk + y * k);
    }
    let (xx, xy, yy) = (xx.reduce_sum(), xy.reduce_sum(), yy.reduce_sum());
    let (xk, yk, ridge) = (xk.reduce_sum(), yk.reduce_sum(), 1e-6 * (xx + yy));
    let determinant = (xx + ridge) * (yy + ridge) - xy * xy;
    let a = (xk * (yy + ridge) - yk * xy) / determinant;
    let b = (yk * (xx + ridge) - xk * xy) / determinant;

    let (mut residuals, mut squares) = ([zero; BLOCK], zero);
    for (residual, &row) in residuals.iter_mut().zip(&centered) {
        *residual = dot(row, [zero - a, zero - b, zero + 1.0]);
        squares += *residual * *residual;
    }
    // Curvature is not noise. Its terms are orthogonal in a block without holes, and nearly so in others.
    let (mut rest, mut left) = (residuals, squares.reduce_sum());
    for (first, second, mean) in [(0, 0, xx / count), (0, 1, xy / count), (1, 1, yy / count)] {
        let (mut terms, mut norm, mut product) = ([zero; BLOCK], zero, zero);
        for (j, term) in terms.iter_mut().enumerate() {
            *term = keys[j]
                .is_nan()
                .select(zero, centered[j][first] * centered[j][second] - mean);
            (norm, product) = (norm + *term * *term, product + *term * rest[j]);
        }
        let product = product.reduce_sum();
        let factor = product / (norm.reduce_sum() + f32::MIN_POSITIVE);
        left -= factor * product;
        for (rest, term) in rest.iter_mut().zip(terms) {
            *rest -= term * factor;
        }
    }
    let curved = left < CURVED * squares.reduce_sum() && count > 24.0;

    let (mut squares, mut between) = (zero, 0.0);
    for band in (if curved { &rest } else { &residuals }).as_chunks::<4>().0 {
        let mut sums = zero;
        for &residual in band {
            (sums, squares) = (sums + residual, squares + residual * residual);
        }
        for cell in sums.to_array().as_chunks::<4>().0 {
            between += (cell[0] + cell[1] + cell[2] + cell[3]).powi(2);
        }
    }
    let variance = f64::from(squares.reduce_sum() / (count - 3.0));
    // The plane takes 3 of the cells' 16 degrees of freedom.
    let independent = variance * f64::from(count) * 13.0 / 16.0;
    let cells = fit_cells(keys, &centered, &residuals);
    let block = Block {
        key: f64::from(first + means[2]),
        spread: variance.sqrt(),
        fine_spread: cells.calm.map_or(variance, f64::from).sqrt(),
        scattered: !curved && f64::from(cells.typical) > SCATTERED * variance,
        step: 0.0,
        correlation: f64::from(between) / (independent + f64::MIN_POSITIVE),
    };
    (count >= 8.0 && variance.is_finite()).then_some((block, cells.any_level))
}

/// What their own planes leave of a block's cells.
struct Cells {
    /// The lower quartile of the variances. A level cell, whose keys are all equal, does not count,
    /// since rounding may have hidden its noise.
    calm: Option<f32>,
    /// The median, with the level cells.
    typical: f32,
    any_level: bool,
}

#[inline(always)]
fn fit_cells<S: Simd>(
    keys: &Rows<S>,
    centered: &[[f32x16<S>; 3]; BLOCK],
    residuals: &Rows<S>,
) -> Cells {
    let zero = f32x16::splat(keys[0].simd, 0.0);
    let (mut variances, mut cells) = ([0.0f32; BLOCK], 0);
    let mut level = 0;
    for top in (0..BLOCK).step_by(CELL) {
        let (mut sums, mut least, mut most) = ([zero; 10], keys[top], keys[top]);
        for j in top..top + CELL {
            let ([x, y, _], r) = (centered[j], residuals[j]);
            let one = keys[j].is_nan().select(zero, zero + 1.0);
            let terms = [one, x, y, r, x * x, x * y, y * y, x * r, y * r, r * r];
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += term;
            }
            (least, most) = (least.min_precise(keys[j]), most.max_precise(keys[j]));
        }
        for left in (0..BLOCK).step_by(CELL) {
            let mut cell = [0.0; 10];
            let (mut low, mut high) = (f32::NAN, f32::NAN);
            for i in left..left + CELL {
                for (total, sum) in cell.iter_mut().zip(&sums) {
                    *total += sum[i];
                }
                (low, high) = (low.min(least[i]), high.max(most[i]));
            }
            let [n, x, y, r, xx, xy, yy, xr, yr, rr] = cell;
            let [mean_x, mean_y, mean_r] = [x / n, y / n, r / n];
            let (xx, xy, xr) = (xx - x * mean_x, xy - x * mean_y, xr - x * mean_r);
            let (yy, yr) = (
                yy - y * mean_y - xy * xy / xx,
                yr - y * mean_r - xy * xr / xx,
            );
            let variance = (rr - r * mean_r - xr * xr / xx - yr * yr / yy) / (n - 3.0);
            level += usize::from(n >= FEWEST_IN_CELL && low == high);
            if n >= FEWEST_IN_CELL && low < high && variance.is_finite() {
                variances[cells] = variance.max(0.0);
                cells += 1;
            }
        }
    }
    let variances = &mut variances[..cells];
    variances.sort_unstable_by(f32::total_cmp);
    let median = ((cells + level) / 2)
        .checked_sub(level)
        .and_then(|rank| variances.get(rank));
    Cells {
        calm: variances.get(cells.saturating_sub(1) / 4).copied(),
        typical: median.copied().unwrap_or(0.0),
        any_level: level > 0,
    }
}

/// If half of the second differences are far smaller than noise would leave them: the largest, and
/// the height of the step, which unlike a crease bends both ways. Else zeros.
#[inline(always)]
fn lone_bend<S: Simd>(rows: &Rows<S>) -> [f32; 2] {
    let nan = f32x16::splat(rows[0].simd, f32::NAN);
    let mut bends = [[nan; 2]; BLOCK];
    let [mut up, mut down] = [f32x16::splat(nan.simd, 0.0); 2];
    for (j, (&row, bends)) in rows.iter().zip(&mut bends).enumerate() {
        let beside =
            row.shift_elements_left::<1>(f32::NAN) + row.shift_elements_right::<1>(f32::NAN);
        let over = if (1..BLOCK - 1).contains(&j) {
            rows[j - 1] + rows[j + 1]
        } else {
            nan
        };
        *bends = [beside - row - row, over - row - row];
        up = up.max_precise(bends[0].max_precise(bends[1]));
        down = down.min_precise(bends[0].min_precise(bends[1]));
    }
    let (up, down) = (up.reduce_max(), -down.reduce_min());
    let (small, mut balance) = (NO_BEND * up.max(down), 0);
    for bend in bends.as_flattened() {
        balance += bend.abs().simd_lt(small).to_bitmask().count_ones() as i32;
        balance -= bend.abs().simd_ge(small).to_bitmask().count_ones() as i32;
    }
    if balance >= 0 {
        [up.max(down), up.min(down)]
    } else {
        [0.0; 2]
    }
}
