//! Spreads per-unit totals over the lattice: out_j = Σ_c Φ(c, j) in_c, up to a common factor.
//!
//! The Gaussian is a product over axes, so it takes one pass along each. Other shapes sum over a
//! box around each unit, or over the units that won anything if those are fewer.

use fearless_simd::dispatch;

use super::totals::{Sources, Totals};
use crate::error::Result;
use crate::learn::lattice::{Axis, Lattice, Topology};
use crate::learn::neighborhood::{Kernel, LOBE, Neighborhood};
use crate::parallel::Runner;

/// Even a tiny Φ decides where a unit far from all winners goes, so cut it only near underflow.
const GAUSSIAN_DEPTH: f64 = 230.0;
/// The hat's tail only repels, and never decides alone where a unit goes, so it is cut early.
const HAT_DEPTH: f64 = 12.0;
/// A pass without [`Relays`] costs the square of the axis's length. Beyond this many units it is
/// cheaper to sum over only those that won something.
const LONGEST_PASS: usize = 4096;

impl Totals {
    /// The table smoothed by Φ of width `sigma`.
    pub fn smooth(
        &self,
        lattice: &Lattice,
        neighborhood: Neighborhood,
        sigma: f64,
        runner: &Runner,
    ) -> Result<Self> {
        let gaussian = neighborhood == Neighborhood::Gaussian;
        let kernel = neighborhood.kernel(sigma, if gaussian { GAUSSIAN_DEPTH } else { HAT_DEPTH });
        let hexagonal = lattice.topology() == Topology::Hexagonal;
        let too_long = |axis: &Axis| {
            axis.len > LONGEST_PASS && (hexagonal || Relays::new(axis, &kernel).is_none())
        };
        if !gaussian || lattice.axes().iter().any(too_long) {
            return self.smooth_directly(lattice, &kernel, runner);
        }
        if hexagonal {
            return self.smooth_hexagons(lattice.axes(), &kernel, runner);
        }
        let (mut smoothed, mut stride) = (None::<Self>, lattice.units());
        for axis in lattice.axes() {
            stride /= axis.len;
            let input = smoothed.as_ref().unwrap_or(self);
            smoothed = Some(match Relays::new(axis, &kernel) {
                Some(relays) => input.relayed_pass(axis, stride, &relays, runner)?,
                None => input.pass(axis, stride, &kernel, runner)?,
            });
        }
        Ok(smoothed.expect("a lattice has an axis"))
    }

    /// Smooths along one axis. The `stride` units along later axes lie side by side, and are summed
    /// as one long row.
    fn pass(&self, axis: &Axis, stride: usize, kernel: &Kernel, runner: &Runner) -> Result<Self> {
        let profile = profile(axis, 1, kernel, runner);
        self.combine(
            self.rows() / stride,
            stride,
            axis.len,
            runner,
            |row, sources| {
                let index = row % axis.len;
                for others in axis.around(index, kernel.reach_squared.sqrt() as usize) {
                    sources
                        .rows
                        .extend(others.clone().map(|other| row - index + other));
                    sources
                        .factors
                        .extend(&profile[axis.len - 1 - index..][others]);
                }
            },
        )
    }

    /// [`Self::pass`] in two steps: from the units to the relays, and back.
    fn relayed_pass(
        &self,
        axis: &Axis,
        stride: usize,
        relays: &Relays,
        runner: &Runner,
    ) -> Result<Self> {
        let Relays {
            kernel,
            spacing,
            first,
            count,
            reach,
        } = *relays;
        let (lines, len) = (self.rows() / stride / axis.len, axis.len as isize);
        let mut strengths = (0..=reach).map(|steps| (steps * steps) as f64).collect();
        dispatch!(runner.level(), simd => kernel.apply(simd, &mut strengths));
        let terms = axis.len.min(2 * reach as usize);
        let relayed = self.combine(lines * count, stride, terms, runner, |row, sources| {
            let start = row / count * axis.len;
            let place = first + (row % count) as isize * spacing;
            let units = if axis.wraps() {
                place - reach..place + reach + 1
            } else {
                (place - reach).max(0)..len.min(place + reach + 1)
            };
            // On a wrapped axis, no relay reaches as far as one more time round.
            let wrapped =
                |unit: isize| unit + len * (isize::from(unit < 0) - isize::from(unit >= len));
            sources
                .rows
                .extend(units.clone().map(|unit| start + wrapped(unit) as usize));
            sources
                .factors
                .extend(units.map(|unit| strengths[unit.abs_diff(place)]));
        })?;
        let terms = count.min(2 * (reach / spacing) as usize);
        relayed.combine(lines * axis.len, stride, terms, runner, |row, sources| {
            let (start, place) = (row / axis.len * count, (row % axis.len) as isize - first);
            let near = (place - reach + spacing - 1).max(0) / spacing
                ..(count as isize).min((place + reach) / spacing + 1);
            sources
                .rows
                .extend(near.clone().map(|relay| start + relay as usize));
            sources
                .factors
                .extend(near.map(|relay| strengths[place.abs_diff(relay * spacing)]));
        })
    }

    /// Hexagons are every other point of a rectangular grid with half columns.
    fn smooth_hexagons(&self, axes: &[Axis], kernel: &Kernel, runner: &Runner) -> Result<Self> {
        let (rows, cols) = (axes[0].len, axes[1].len);
        let down = profile(&axes[0], 1, kernel, runner);
        let across = profile(&axes[1], 2, kernel, runner);
        let halves = self.combine(2 * rows * cols, 1, rows / 2, runner, |point, sources| {
            let (row, half) = (point / (2 * cols), point % (2 * cols));
            for other in (half % 2..rows).step_by(2) {
                sources.rows.push(other * cols + half / 2);
                sources.factors.push(down[rows - 1 - row + other]);
            }
        })?;
        halves.combine(rows * cols, 1, 2 * cols, runner, |unit, sources| {
            let (row, half) = (unit / cols, 2 * (unit % cols) + unit / cols % 2);
            sources.rows.extend(row * 2 * cols..(row + 1) * 2 * cols);
            sources
                .factors
                .extend(&across[2 * cols - 1 - half..][..2 * cols]);
        })
    }

    fn smooth_directly(&self, lattice: &Lattice, kernel: &Kernel, runner: &Runner) -> Result<Self> {
        let winners: Vec<usize> = (0..self.rows())
            .filter(|&unit| self.count(unit) > 0.0)
            .collect();
        let radius = kernel.reach_squared.sqrt();
        let box_size = lattice.box_size(radius);
        self.combine(
            self.rows(),
            1,
            8 * box_size.min(winners.len()),
            runner,
            |unit, sources| {
                let Sources { rows, factors } = sources;
                if box_size < winners.len() {
                    lattice.box_around(unit, radius, rows)
                } else {
                    rows.extend(&winners)
                }
                factors.extend(
                    rows.iter()
                        .map(|&other| lattice.squared_distance(unit, other)),
                );
                dispatch!(runner.level(), simd => kernel.apply(simd, factors));
                if kernel.neighborhood == Neighborhood::MexicanHat {
                    self.limit_repulsion(sources);
                }
            },
        )
    }

    /// Weakens the negative factors until they weigh at most [`LOBE`] of the positive ones, which
    /// keeps the batch rule's denominator away from zero.
    fn limit_repulsion(&self, sources: &mut Sources) {
        let (mut positive, mut negative) = (0.0, 0.0);
        for (&row, factor) in sources.rows.iter().zip(&sources.factors) {
            positive += factor.max(0.0) * self.count(row);
            negative -= factor.min(0.0) * self.count(row);
        }
        if negative > LOBE * positive {
            let weakened = LOBE * positive / negative;
            sources
                .factors
                .iter_mut()
                .for_each(|factor| *factor = factor.max(*factor * weakened));
        }
    }
}

/// Evenly spaced points along an axis, through which a wide Gaussian is applied.
///
/// A Gaussian of width σ is the convolution of two of width σ/√2. Summing over points h apart in
/// place of the integral between them changes Φ by a constant factor, and by a relative error of
/// 2 exp(−π²σ²/2h²), which is 10⁻¹³ at h = σ/2.5. So a unit needs about a hundred terms at any σ.
#[derive(Clone, Copy)]
struct Relays {
    /// The narrower Gaussian.
    kernel: Kernel,
    spacing: isize,
    /// The place of the first, before the axis begins.
    first: isize,
    count: usize,
    /// That of `kernel`, in steps, or the greatest distance between a relay and a unit.
    reach: isize,
}

impl Relays {
    /// None if they save little; or if `full` reaches halfway round a wrapped axis, where it has a kink.
    fn new(axis: &Axis, full: &Kernel) -> Option<Self> {
        let (len, width) = (axis.len as f64, 2.0 * full.reach_squared.sqrt());
        let kernel = Neighborhood::Gaussian.kernel(full.sigma / 2f64.sqrt(), GAUSSIAN_DEPTH / 2.0);
        let spacing = (full.sigma / 2.5).floor();
        let reach = kernel.reach_squared.sqrt().floor();
        // Beyond the ends, the product of the two Gaussians falls below 10⁻¹⁴ within 4σ.
        let margin = if axis.wraps() {
            reach
        } else {
            (4.0 * full.sigma).ceil()
        };
        let count = ((len + 2.0 * margin) / spacing).ceil();
        let terms = 2.0 * count.min(2.0 * reach / spacing);
        let pays = spacing >= 2.0 && full.sigma < len && 1.5 * terms < len.min(width);
        (pays && !(axis.wraps() && width >= len)).then_some(Self {
            kernel,
            spacing: spacing as isize,
            first: -margin as isize,
            count: count as usize,
            reach: reach.min(len + margin + spacing) as isize,
        })
    }
}

/// Φ for every difference along an axis that has `parts` points a step, from the most negative up.
fn profile(axis: &Axis, parts: usize, kernel: &Kernel, runner: &Runner) -> Vec<f64> {
    let last = (axis.len * parts - 1) as isize;
    let mut values = (-last..=last)
        .map(|points| axis.squared(points as f64 / parts as f64))
        .collect();
    dispatch!(runner.level(), simd => kernel.apply(simd, &mut values));
    values
}
