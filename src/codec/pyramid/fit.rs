//! Fitting one plane.
//!
//! Blocks overlap and levels add up, so no choice is final. Each pass carries the remaining error
//! down to every level, then improves the base image and the winners from coarse to fine.

use fearless_simd::{Level, dispatch};

use super::base;
use super::plane::{FloatPlane, Taps, level_size};
use super::pursuit::{Pass, WinnerLayer};
use super::settings::Settings;
use super::syntax::{PlaneHeader, write_count};
use super::tables::EncoderTables;
use crate::codec::entropy::ans::Writer;
use crate::error::Result;
use crate::parallel::Runner;

/// What one plane is fitted to.
pub struct Job<'a> {
    pub runner: &'a Runner<'a>,
    pub tables: &'a EncoderTables,
    pub chroma: bool,
    pub scale: f32,
    /// For each level, the importance of each cell's error. Empty if all count alike.
    pub importances: Vec<FloatPlane>,
    /// The fit is given up once it has more winners than this.
    pub most_winners: usize,
}

/// A plane as it is coded so far.
pub struct Fit {
    header: PlaneHeader,
    chroma: bool,
    /// The finest level with winners.
    finest: usize,
    base: FloatPlane,
    base_steps: Vec<i16>,
    pub layers: Vec<WinnerLayer>,
    /// What is still missing, at each level. Only the finest is up to date between passes.
    pub errors: Vec<FloatPlane>,
    /// What this pass has added to each level.
    changes: Vec<FloatPlane>,
}

fn halved(level: Level, taps: Taps, plane: &FloatPlane) -> FloatPlane {
    let mut half = FloatPlane::zeros(level_size(plane.size(), 1));
    dispatch!(level, simd => plane.halve_into(simd, taps, &mut half));
    half
}

/// A plane at every level, and the detail that each level adds to the next coarser one.
pub struct Analysis {
    levels: Vec<FloatPlane>,
    details: Vec<FloatPlane>,
}

impl Analysis {
    pub fn new(level: Level, chroma: bool, plane: FloatPlane) -> Self {
        let (mut levels, mut details) = (vec![plane], Vec::new());
        for l in 0..*PlaneHeader::BASE_LEVELS.end() {
            let taps = Taps::of(chroma, l);
            let mut half = halved(level, taps, &levels[l]);
            let mut detail = FloatPlane::zeros(levels[l].size());
            dispatch!(level, simd => {
                half.double_into(simd, taps, &mut detail);
                detail.merge(&levels[l], |smooth, value| value - smooth);
            });
            // One step towards the half that doubles best.
            half.merge(&halved(level, taps, &detail), |value, missed| {
                value + missed
            });
            levels.push(half);
            details.push(detail);
        }
        Self { levels, details }
    }

    /// The finest level whose detail is so dense that coding every sample beats winners.
    fn base_level(&self, job: &Job) -> usize {
        let dense = |&level: &usize| {
            let detail = &self.details[level];
            let importance = job
                .importances
                .get(level)
                .map_or(1.0, |w| w.sum(|w| w) / (w.width * w.height) as f32);
            let factor = importance * ((1 << level) as f32 / job.scale).powi(2) / 4.0;
            let bits = detail.sum(|value| (1.0 + factor * value * value).log2()) / 2.0;
            bits > 0.6 * (detail.width * detail.height) as f32
        };
        let (finest, coarsest) = PlaneHeader::BASE_LEVELS.into_inner();
        (finest..coarsest).find(dense).unwrap_or(coarsest)
    }

    /// Whether level 0 has detail that is strong enough for winners.
    fn needs_full_size(&self, job: &Job) -> bool {
        let (detail, factor) = (&self.details[0], job.scale.powi(-2));
        let excess = dispatch!(job.runner.level(), _ => detail.sum(|value| (factor * value * value - 2.0).max(0.0)));
        excess > 0.01 * (detail.width * detail.height) as f32
    }
}

impl Fit {
    fn new(
        job: &Job,
        analysis: &Analysis,
        finest: usize,
        base_level: usize,
        passes: &[Pass],
    ) -> Result<Self> {
        let base_step = 2.9 * 16.0 * job.scale / (1 << base_level) as f32;
        let header = PlaneHeader {
            base_level,
            scale: ((64.0 * job.scale).round() as u32).clamp(1, 65535),
            base_step: (base_step.round() as i32).clamp(1, 4095),
        };
        let errors = analysis.levels[finest..=base_level].to_vec();
        let layer = |level: usize| {
            WinnerLayer::new(
                &header,
                level,
                analysis.levels[level].size(),
                job.importances.get(level),
            )
        };
        let mut fit = Self {
            header,
            chroma: job.chroma,
            finest,
            base: FloatPlane::zeros(analysis.levels[base_level].size()),
            base_steps: Vec::new(),
            layers: (finest..base_level).map(layer).collect(),
            changes: errors
                .iter()
                .map(|error| FloatPlane::zeros(error.size()))
                .collect(),
            errors,
        };
        for (number, &pass) in passes.iter().enumerate() {
            job.runner.check()?;
            if number > 0 {
                fit.spread_error(job.runner.level());
            }
            fit.improve_base(job, number == 0 || pass.revisit);
            fit.improve_layers(job, pass)?;
            if fit.winner_count() > job.most_winners {
                break;
            }
        }
        Ok(fit)
    }

    pub fn winner_count(&self) -> usize {
        self.layers.iter().map(WinnerLayer::winner_count).sum()
    }

    pub fn finest(&self) -> usize {
        self.finest
    }

    /// Brings the coarser levels' errors up to date.
    pub fn spread_error(&mut self, level: Level) {
        for i in 1..self.errors.len() {
            let (finer, coarser) = self.errors.split_at_mut(i);
            dispatch!(level, simd => finer[i - 1].halve_into(simd, Taps::of(self.chroma, self.finest + i - 1), &mut coarser[0]));
        }
    }

    fn improve_base(&mut self, job: &Job, wanted: bool) {
        let error = &self.errors[self.layers.len()];
        let change = &mut self.changes[self.layers.len()];
        if !wanted {
            return change.fill(0.0);
        }
        let level = self.header.base_level;
        let step = (self.header.base_step << level) as f32 / (16.0 * job.scale);
        let worth = step * step;
        let (base, importances) = (&self.base, job.importances.get(level - 2));
        let wanted = |x: usize, y: usize| {
            let importance = importances.map_or(1.0, |importances| importances.row(y)[x]);
            (
                16.0 * (base.row(y)[x] + error.row(y)[x]),
                worth * importance,
            )
        };
        let keep_row = |y: usize, row: &[i16]| {
            for ((change, old), &new) in change.row_mut(y).iter_mut().zip(base.row(y)).zip(row) {
                *change = f32::from(new) / 16.0 - old;
            }
        };
        self.base_steps = dispatch!(job.runner.level(), _ => {
            base::quantize(&self.header, job.chroma, base.size(), &job.tables.lengths, wanted, keep_row)
        });
        self.base.merge(change, |old, change| old + change);
    }

    fn improve_layers(&mut self, job: &Job, pass: Pass) -> Result<()> {
        let level = job.runner.level();
        for (i, layer) in self.layers.iter_mut().enumerate().rev() {
            let (error, (finer, coarser)) = (&mut self.errors[i], self.changes.split_at_mut(i + 1));
            let change = &mut finer[i];
            dispatch!(level, simd => {
                coarser[0].double_into(simd, Taps::of(job.chroma, self.finest + i), change);
                error.merge(change, |error, change| error - change);
                if i > 0 {
                    change.merge(error, |change, error| change + error);
                }
            });
            error.clear_margins();
            dispatch!(level, simd => layer.improve(simd, job.tables, pass, error));
            if i > 0 {
                dispatch!(level, _ => change.merge(error, |total, error| total - error));
            }
            job.runner.check()?;
        }
        Ok(())
    }

    pub fn stream(&self) -> Writer {
        let mut writer = Writer::default();
        self.header.write(&mut writer);
        base::write(
            &self.header,
            self.chroma,
            self.base.size(),
            &self.base_steps,
            &mut writer,
        );
        for layer in self.layers.iter().rev() {
            layer.write(&mut writer);
        }
        for _ in 0..self.finest {
            write_count(&mut writer, 0);
        }
        writer
    }

    /// What is still missing at level 0, even if the finest winners are coarser.
    pub fn full_size_error(&self, level: Level, mut analysis: Analysis) -> FloatPlane {
        if self.finest == 0 {
            return self.errors[0].clone();
        }
        let mut half = analysis.levels.swap_remove(1);
        let mut error = analysis.details.swap_remove(0);
        dispatch!(level, simd => {
            half.merge(&self.errors[0], |wanted, error| wanted - error);
            half.double_into(simd, Taps::of(self.chroma, 0), &mut error);
            error.merge(&analysis.levels[0], |coded, wanted| wanted - coded);
        });
        error
    }

    /// Weighted squared error over the squared scale, plus bits.
    fn cost(&self, job: &Job) -> f32 {
        let error = &self.errors[0];
        let row_error = |y: usize| {
            let importances = job
                .importances
                .get(self.finest)
                .map(|importances| importances.row(y / 4));
            let cells = error.row(y).chunks(4).enumerate();
            cells
                .map(|(x, cell)| {
                    importances.map_or(1.0, |w| w[x]) * cell.iter().map(|e| e * e).sum::<f32>()
                })
                .sum::<f32>()
        };
        let error: f32 = (0..error.height).map(row_error).sum();
        let bits = 8 * self.stream().finish(&job.tables.symbols).len();
        error * ((1 << self.finest) as f32 / job.scale).powi(2) + bits as f32
    }
}

/// Chooses the plane's levels, and fits it.
pub fn fit_plane(job: &Job, analysis: &Analysis, settings: &Settings) -> Result<Fit> {
    let finest = usize::from(job.chroma && settings.effort < 8 && !analysis.needs_full_size(job));
    let mut base_level = analysis.base_level(job);
    if settings.effort == 9 {
        let passes = Settings {
            effort: 4,
            ..*settings
        }
        .passes();
        let mut best = (f32::INFINITY, base_level);
        for level in PlaneHeader::BASE_LEVELS.filter(|level| level.abs_diff(base_level) <= 1) {
            let cost = Fit::new(job, analysis, finest, level, &passes)?.cost(job);
            best = if cost < best.0 { (cost, level) } else { best };
        }
        base_level = best.1;
    }
    Fit::new(job, analysis, finest, base_level, &settings.passes())
}
