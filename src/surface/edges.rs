//! Edges one pixel thin: where the depth, the normal or the curvature takes a step.
//!
//! A jump is a difference between neighbors that the differences on either side do not explain. It
//! is marked on the nearer pixel. Creases and smooth edges come from one detector: the difference
//! between a feature's means ahead of and behind a pixel, where that peaks and where it is much
//! smaller a little further on, as it is not on a surface that merely curves.

use super::maps::{JOB, Maps};
use super::window::tolerance;
use crate::error::Result;
use crate::memory::{filled, reserved};
use crate::parallel::Runner;

/// What is discontinuous.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Edge {
    /// Nothing.
    None,
    /// The depth.
    Jump,
    /// The normal.
    Crease,
    /// The curvature.
    Smooth,
}

/// The least step of a unit normal that is a crease. The means blur it, so this is about 15°.
const LEAST_CREASE: f32 = 0.15;
/// A jump is followed across a shadow of up to this many pixels.
const WIDEST_SHADOW: usize = 24;

/// A pixel in its row or its column.
#[derive(Clone, Copy)]
struct Line {
    at: usize,
    step: usize,
    position: usize,
    len: usize,
}

impl Line {
    /// The pixel `offset` further along, if the image has it.
    #[inline(always)]
    fn at(&self, offset: isize) -> Option<usize> {
        let inside = self.position.wrapping_add_signed(offset) < self.len;
        inside.then(|| self.at.wrapping_add_signed(offset * self.step as isize))
    }
}

impl Maps<'_> {
    /// Writes each pixel's [`Edge`].
    pub fn edges(&self, edges: &mut [u8], runner: &Runner) -> Result<()> {
        self.for_each_pixel(edges, runner, |lines, edge| {
            let jump = lines
                .iter()
                .any(|&line| self.occludes(line, 1) || self.occludes(line, -1));
            *edge = if jump { Edge::Jump } else { Edge::None } as u8;
        })?;

        let growth = |at: usize| {
            let key = self.keys[at];
            self.noise.growth_at(key) / self.noise.footprint_at(key)
        };
        let scatter = [0, 1, 2].map(|axis| self.scatter(|at| self.normals[at][axis], growth));
        let scatter = scatter.iter().map(|s| s * s).sum::<f32>().sqrt();
        // What the noise model gives the slope of a plane through the window.
        let gain = ((12.0 * self.sensor.correlation).sqrt() / self.side().powi(2)) as f32;
        let scatter = scatter.max(gain * self.noise.sigma);
        let least = |at| LEAST_CREASE.max(2.5 * scatter * growth(at));
        self.mark_steps(Edge::Crease, self.normals, least, edges, runner)?;

        let tolerance = self.curvature_tolerance();
        // A step that turns the normal by less than 1° across the window is not worth a line.
        let least = |at| tolerance(at).max(0.004 / (self.radius as f32 * self.footprint(at)));
        self.mark_steps(
            Edge::Smooth,
            self.mean.as_chunks::<1>().0,
            least,
            edges,
            runner,
        )
    }

    /// Calls `visit` with each pixel's row and column, and its entry in `out`.
    fn for_each_pixel<T: Send>(
        &self,
        out: &mut [T],
        runner: &Runner,
        visit: impl Fn([Line; 2], &mut T) + Sync,
    ) -> Result<()> {
        let (width, height) = (self.image.width, self.image.height);
        runner.for_each(out.chunks_mut(JOB).enumerate(), |(job, out)| {
            let (mut row, mut col) = (job * JOB / width, job * JOB % width);
            for (at, entry) in (job * JOB..self.keys.len()).zip(out) {
                let line = |step, position, len| Line {
                    at,
                    step,
                    position,
                    len,
                };
                visit([line(1, col, width), line(width, row, height)], entry);
                (row, col) = if col + 1 == width {
                    (row + 1, 0)
                } else {
                    (row, col + 1)
                };
            }
            Ok(())
        })
    }

    /// Whether the surface falls away from this pixel to the next one in `direction`.
    #[inline(always)]
    fn occludes(&self, line: Line, direction: isize) -> bool {
        let key = |offset: isize| {
            line.at(offset * direction)
                .map_or(f32::NAN, |at| self.keys[at])
        };
        let here = key(0);
        let footprint = self.noise.footprint_at(here);
        if here.is_nan() || here - key(1) <= footprint {
            return false;
        }
        let Some(gap) = (1..=WIDEST_SHADOW as isize).find(|&gap| !key(gap).is_nan()) else {
            return false;
        };
        let fall = here - key(gap);
        let (before, after) = (key(-1) - here, key(gap) - key(gap + 1));
        // `max` skips a side that is missing. A pixel adrift between two surfaces makes two steep
        // steps in a row: of those, the first is marked.
        let steady = before
            .max(after.min(2.0 * (key(gap + 1) - key(gap + 2))))
            .max(0.0);
        let hidden = 3.0 * footprint * (gap - 1) as f32;
        fall > 1.5 * steady * gap as f32 + hidden + tolerance(self.noise.sigma_at(here), footprint)
    }

    /// Marks as `kind` the steps of `values` larger than `least`, away from the edges found so far.
    fn mark_steps<const N: usize>(
        &self,
        kind: Edge,
        values: &[[f32; N]],
        least: impl Fn(usize) -> f32 + Sync,
        edges: &mut [u8],
        runner: &Runner,
    ) -> Result<()> {
        let reach = self.radius as isize + 1;
        // This far from a step, the window and the means no longer feel it.
        let flank = 2 * reach;
        let mut steps = filled([0f32; 2], values.len())?;
        self.for_each_pixel(&mut steps, runner, |lines, steps| {
            for (line, step) in lines.iter().zip(steps) {
                if line.at(-reach).and(line.at(reach)).is_none() {
                    continue;
                }
                let mut sum = [0.0; N];
                for offset in 1..reach as usize + 1 {
                    let ahead = values[line.at + offset * line.step];
                    let behind = values[line.at - offset * line.step];
                    (0..N).for_each(|c| sum[c] += ahead[c] - behind[c]);
                }
                *step = sum.iter().map(|s| s * s).sum::<f32>().sqrt() / reach as f32;
            }
        })?;

        let mut strengths = filled(0.0, values.len())?;
        let known = &*edges;
        // Other edges disturb the curvature much further than the normals.
        let (clearance, sharpness) = match kind {
            Edge::Smooth => (flank, 4.5),
            _ => (1 + reach / 2, 1.7),
        };
        self.for_each_pixel(&mut strengths, runner, |lines, strength| {
            let [across, down] = steps[lines[0].at];
            let axis = usize::from(down > across || across.is_nan());
            let (line, peak) = (lines[axis], across.max(down));
            let step = |offset| line.at(offset).map_or(0.0, |at| steps[at][axis]);
            let near = |line: &Line| {
                (-clearance..=clearance)
                    .any(|offset| line.at(offset).is_some_and(|at| known[at] != 0))
            };
            let is_ridge = peak > step(-1)
                && peak >= step(1)
                && peak > least(line.at)
                && (2..=reach).all(|offset| peak > step(-offset) && peak >= step(offset))
                && peak > sharpness * 0.5 * (step(-flank).max(0.0) + step(flank).max(0.0))
                && !values[line.at][0].is_nan()
                && !near(&line)
                && (kind == Edge::Crease || !near(&lines[1 - axis]));
            *strength = if is_ridge {
                (peak / least(line.at) - 1.0).clamp(0.01, 2.0)
            } else {
                0.0
            };
        })?;
        drop(steps);
        self.keep_chains(kind, &mut strengths, edges, runner)
    }

    /// Marks the chains of candidates that are long or strong. Noise makes them about a window long.
    fn keep_chains(
        &self,
        kind: Edge,
        strengths: &mut [f32],
        edges: &mut [u8],
        runner: &Runner,
    ) -> Result<()> {
        let (width, height) = (self.image.width, self.image.height);
        let mut chain = reserved(strengths.iter().filter(|&&strength| strength > 0.0).count())?;
        for start in 0..strengths.len() {
            if start % JOB == 0 {
                runner.check()?;
            }
            if strengths[start] == 0.0 {
                continue;
            }
            let (mut total, mut visited) = (std::mem::take(&mut strengths[start]), 0);
            chain.push(start);
            while let Some(&at) = chain.get(visited) {
                visited += 1;
                let around = |i: usize, end: usize| i.saturating_sub(2)..end.min(i + 3);
                for row in around(at / width, height) {
                    for next in around(at % width, width).map(|col| row * width + col) {
                        if strengths[next] > 0.0 {
                            total += std::mem::take(&mut strengths[next]);
                            chain.push(next);
                        }
                    }
                }
            }
            let kept = total > (self.radius + 8) as f32;
            chain
                .drain(..)
                .filter(|_| kept)
                .for_each(|at| edges[at] = kind as u8);
        }
        Ok(())
    }
}
