//! Edges one pixel thin: where the depth, the normal or the curvature takes a step.
//!
//! A jump is a difference between neighbors that the differences on either side do not explain. It
//! is marked on the nearer pixel. Creases and smooth edges come from one detector: the difference
//! between a feature's means ahead of and behind a pixel, where that peaks and where it is much
//! smaller a little further on, as it is not on a surface that merely curves.

use std::ops::Range;

use fearless_simd::dispatch;

use super::image::JOB;
use super::maps::Maps;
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
/// The surface hidden in a shadow may fall by this many footprints a pixel, a slope of about 72°.
const SHADOW_SLOPE: f32 = 3.0;
/// A jump falls this many times as far as the slope beside it would.
const JUMP_RATIO: f32 = 1.5;
/// A crease must exceed this many standard deviations of the normals' scatter.
const CREASE_DEVIATIONS: f32 = 2.5;
/// The least step of H, times the window's radius as a length, that is a smooth edge. It turns the
/// normal by about 1° across the window.
const LEAST_SMOOTH_TURN: f32 = 0.004;
/// A step of the normal, or of H, must be this many times as large as those on its flanks.
const CREASE_SHARPNESS: f32 = 1.7;
const SMOOTH_SHARPNESS: f32 = 4.5;
/// A candidate's strength is its excess over the threshold, as a multiple of that, within these bounds.
const WEAKEST: f32 = 0.01;
const STRONGEST: f32 = 2.0;
/// A chain of candidates is kept if its strengths add up to this plus the window's radius.
const CHAIN_STRENGTH: usize = 8;

/// The pixels that are sifted at a time.
const RUN: usize = 1024;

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
        self.mark_jumps(edges, runner)?;

        let growth = |key| self.noise.growth_at(key) / self.noise.footprint_at(key);
        let scatter = [0, 1, 2].map(|axis| self.scatter(|at| self.normals[at][axis], growth));
        let scatter = scatter.iter().map(|s| s * s).sum::<f32>().sqrt();
        // What the noise model gives the slope of a plane through the window.
        let gain = ((12.0 * self.sensor.correlation).sqrt() / self.side().powi(2)) as f32;
        let scatter = scatter.max(gain * self.noise.sigma);
        let least = |key| LEAST_CREASE.max(CREASE_DEVIATIONS * scatter * growth(key));
        self.mark_steps(Edge::Crease, self.normals, least, edges, runner)?;

        let tolerance = self.curvature_tolerance();
        let least = |key| {
            tolerance(key).max(LEAST_SMOOTH_TURN / (self.radius as f32 * self.footprint(key)))
        };
        self.mark_steps(
            Edge::Smooth,
            self.mean.as_chunks::<1>().0,
            least,
            edges,
            runner,
        )
    }

    /// Few pixels are edges. So `sift` flags the suspects in a run of pixels, in plain loops that
    /// vectorize, and only those are judged, from their row and column. `out` keeps the others.
    fn judge_suspects<T: Send>(
        &self,
        out: &mut [T],
        runner: &Runner,
        sift: impl Fn(Range<usize>, &mut [bool]) + Sync,
        judge: impl Fn([Line; 2]) -> T + Sync,
    ) -> Result<()> {
        runner.for_each(out.chunks_mut(JOB).enumerate(), |(job, out)| {
            for (start, out) in (job * JOB..).step_by(RUN).zip(out.chunks_mut(RUN)) {
                let (run, suspects) = (start..start + out.len(), &mut [false; RUN][..out.len()]);
                dispatch!(runner.level(), _simd => sift(run.clone(), suspects));
                for at in run.filter(|at| suspects[at - start]) {
                    out[at - start] = judge(self.lines_through(at));
                }
            }
            Ok(())
        })
    }

    /// A pixel's row and its column.
    #[inline(always)]
    fn lines_through(&self, at: usize) -> [Line; 2] {
        let (width, height) = (self.image.width, self.image.height);
        [(1, at % width, width), (width, at / width, height)].map(|(step, position, len)| Line {
            at,
            step,
            position,
            len,
        })
    }

    /// Marks the jumps, and clears the other pixels.
    fn mark_jumps(&self, edges: &mut [u8], runner: &Runner) -> Result<()> {
        let (keys, noise, width) = (&self.keys, self.noise, self.image.width);
        edges.fill(Edge::None as u8);
        self.judge_suspects(
            edges,
            runner,
            #[inline(always)]
            |run, suspects| {
                let mut floors = [0.0; RUN];
                for (floor, &key) in floors.iter_mut().zip(&keys[run.clone()]) {
                    *floor = key - tolerance(noise.sigma_at(key), noise.footprint_at(key));
                }
                for offset in [1, -1, width as isize, -(width as isize)] {
                    let skipped = (-offset - run.start as isize).max(0) as usize;
                    let first = (run.start + skipped).wrapping_add_signed(offset);
                    let own = suspects.iter_mut().zip(&floors).skip(skipped);
                    for ((suspect, floor), next) in own.zip(keys.get(first..).unwrap_or_default()) {
                        *suspect |= (next <= floor) | (next.is_nan() & !floor.is_nan());
                    }
                }
            },
            |lines| {
                (if self.is_jump(lines) {
                    Edge::Jump
                } else {
                    Edge::None
                }) as u8
            },
        )
    }

    #[inline(always)]
    fn is_jump(&self, lines: [Line; 2]) -> bool {
        (lines.iter()).any(|&line| self.occludes(line, 1) || self.occludes(line, -1))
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
        // The slope beside the fall; `max` ignores a side that is NaN. A stray pixel between two
        // surfaces makes two steep steps in a row. The second is capped by the step after it, so
        // that it does not explain the first away.
        let steady = before
            .max(after.min(2.0 * (key(gap + 1) - key(gap + 2))))
            .max(0.0);
        let hidden = SHADOW_SLOPE * footprint * (gap - 1) as f32;
        fall > JUMP_RATIO * steady * gap as f32
            + hidden
            + tolerance(self.noise.sigma_at(here), footprint)
    }

    /// Marks as `kind` the steps of `values` larger than `least`, away from the edges found so far.
    fn mark_steps<const N: usize>(
        &self,
        kind: Edge,
        values: &[[f32; N]],
        least: impl Fn(f32) -> f32 + Sync,
        edges: &mut [u8],
        runner: &Runner,
    ) -> Result<()> {
        let reach = self.radius as isize + 1;
        // At this distance from a step, neither the window nor the means include it.
        let flank = 2 * reach;
        // Other edges disturb the curvature much further than the normals.
        let (clearance, sharpness) = match kind {
            Edge::Smooth => (flank, SMOOTH_SHARPNESS),
            _ => (1 + reach / 2, CREASE_SHARPNESS),
        };
        let steps = self.steps(values, reach as usize, runner)?;
        let mut strengths = filled(0.0, values.len())?;
        self.judge_suspects(
            &mut strengths,
            runner,
            #[inline(always)]
            |run, suspects| {
                let steps = steps[0][run.clone()].iter().zip(&steps[1][run.clone()]);
                for ((suspect, &key), (across, &down)) in
                    suspects.iter_mut().zip(&self.keys[run]).zip(steps)
                {
                    *suspect = across.max(down) > least(key);
                }
            },
            |lines| {
                let at = lines[0].at;
                let (across, down) = (steps[0][at], steps[1][at]);
                let axis = usize::from(down > across || across.is_nan());
                let (line, peak) = (lines[axis], across.max(down));
                let step = |offset| line.at(offset).map_or(0.0, |at| steps[axis][at]);
                let near = |line: &Line| {
                    (-clearance..=clearance)
                        .any(|offset| line.at(offset).is_some_and(|at| edges[at] != 0))
                };
                let is_ridge = (1..=reach)
                    .all(|offset| peak > step(-offset) && peak >= step(offset))
                    && peak > sharpness * 0.5 * (step(-flank).max(0.0) + step(flank).max(0.0))
                    && !values[at][0].is_nan()
                    && !near(&line)
                    && (kind == Edge::Crease || !near(&lines[1 - axis]));
                if is_ridge {
                    (peak / least(self.keys[at]) - 1.0).clamp(WEAKEST, STRONGEST)
                } else {
                    0.0
                }
            },
        )?;
        drop(steps);
        self.keep_chains(kind, &mut strengths, edges, runner)
    }

    /// Along the rows and down the columns, the distance between the means of the `reach` values
    /// ahead of each pixel and behind it. It is zero where the image ends sooner.
    fn steps<const N: usize>(
        &self,
        values: &[[f32; N]],
        reach: usize,
        runner: &Runner,
    ) -> Result<[Vec<f32>; 2]> {
        let width = self.image.width;
        let mut steps = [filled(0.0, values.len())?, filled(0.0, values.len())?];
        for (steps, lag) in steps.iter_mut().zip([1, width]) {
            let inner = reach * lag..values.len().saturating_sub(reach * lag);
            let jobs = steps
                .get_mut(inner.clone())
                .unwrap_or_default()
                .chunks_mut(JOB);
            runner.for_each(jobs.zip(inner.step_by(JOB)), |(steps, first)| {
                dispatch!(runner.level(), _simd => {
                    for (steps, start) in steps.chunks_mut(RUN).zip((first..).step_by(RUN)) {
                        write_steps(values, start, [lag, reach], steps);
                    }
                });
                Ok(())
            })?;
        }
        for row in steps[0].chunks_mut(width) {
            row[..reach.min(width)].fill(0.0);
            row[width.saturating_sub(reach)..].fill(0.0);
        }
        Ok(steps)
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
            let kept = total > (self.radius + CHAIN_STRENGTH) as f32;
            chain
                .drain(..)
                .filter(|_| kept)
                .for_each(|at| edges[at] = kind as u8);
        }
        Ok(())
    }
}

/// The steps of the pixels from `start` on, along a line whose pixels lie `lag` apart.
#[inline(always)]
fn write_steps<const N: usize>(
    values: &[[f32; N]],
    start: usize,
    [lag, reach]: [usize; 2],
    steps: &mut [f32],
) {
    let sums = &mut [[0.0; N]; RUN][..steps.len()];
    for offset in (1..=reach).map(|offset| offset * lag) {
        let ahead = values[start + offset..].as_flattened();
        let behind = values[start - offset..].as_flattened();
        for (sum, (ahead, behind)) in sums
            .as_flattened_mut()
            .iter_mut()
            .zip(ahead.iter().zip(behind))
        {
            *sum += ahead - behind;
        }
    }
    for (step, sum) in steps.iter_mut().zip(sums) {
        *step = sum.iter().map(|s| s * s).sum::<f32>().sqrt() / reach as f32;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::rng::Rng;
    use crate::simd::available_levels;
    use crate::surface::{FeatureSlices, Noise, Projection, RangeImage, StoredValues};

    proptest! {
        #![proptest_config(crate::rng::seeded_cases(24))]

        #[test]
        fn sifting_and_steps_match_a_walk_over_every_pixel(height in 1..70usize, width in 1..70usize, seed: u64) {
            let (mut rng, pixels) = (Rng::new(seed), height * width);
            let z: Vec<f32> = (0..pixels).map(|_| [0.0, 0.0, 0.0, 3.0, 9.0, f32::NAN][rng.below(6)]).collect();
            let normals: Vec<[f32; 3]> = (0..pixels).map(|_| [0; 3].map(|_| rng.below(9) as f32)).collect();
            let projection = Projection::Heights { spacing: [1.0; 2], scale: 1.0 };
            let image = RangeImage::new(StoredValues::F32(&z), [height, width], projection).unwrap();
            let noise = Noise { sigma: 0.2, reference: 0.0, exponent: 0.0, correlation: 1.0, footprint: 1.0 };
            let features = FeatureSlices { normals: &normals, mean: &z, gaussian: &z };
            for (_, level) in available_levels() {
                let runner = Runner::new(1).with_level(level);
                let maps = Maps::new(image, &noise, 5, features, &runner).unwrap();
                let mut edges = vec![9; pixels];
                maps.mark_jumps(&mut edges, &runner).unwrap();
                let steps = maps.steps(&normals, 2, &runner).unwrap();
                for (at, &edge) in edges.iter().enumerate() {
                    let lines = maps.lines_through(at);
                    prop_assert_eq!(edge, u8::from(maps.is_jump(lines)));
                    for (line, steps) in lines.iter().zip(&steps) {
                        let value = |offset, c: usize| line.at(offset).map_or(f32::NAN, |at| normals[at][c]);
                        let step = |c| (value(1, c) + value(2, c) - value(-1, c) - value(-2, c)) / 2.0;
                        let length = (0..3).map(|c| step(c).powi(2)).sum::<f32>().sqrt();
                        prop_assert_eq!(steps[at], length.max(0.0));
                    }
                }
            }
        }
    }
}
