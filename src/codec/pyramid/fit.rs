//! Fitting one plane.
//!
//! Blocks overlap and levels add up, so no choice is final. Each pass carries the remaining error
//! down to every level, then improves the base image and the winners from coarse to fine.

use fearless_simd::dispatch;

use super::analysis::Analysis;
use super::base::{self, BaseCode, Forecast};
use super::clipping::Clipping;
use super::measure::{BEST_STEP, Measure};
use super::plane::{FloatPlane, Taps};
use super::pursuit::{Pass, WinnerLayer};
use super::settings::Settings;
use super::slopes::Slopes;
use super::syntax::{COARSEST_BASE, FINEST_BASE, PlaneHeader, Syntax, write_count};
use super::tables::EncoderTables;
use crate::codec::entropy::ans::Writer;
use crate::error::Result;
use crate::parallel::Runner;

/// A bound on [`Measure::light`] from below, where filters ring or luma aims beyond black.
const LEAST_LIGHT: f32 = 10.0;

/// Takes each finished plane of a tile: its index there, its stream and its fit.
pub type Fitted<'a> = dyn FnMut(usize, Writer, Fit) + 'a;

/// What all planes of a tile are fitted with.
#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    pub runner: &'a Runner<'a>,
    pub tables: &'a EncoderTables,
    pub settings: &'a Settings,
    /// The tile is given up once it has more winners than this.
    pub most_winners: usize,
}

impl<'a> Fitter<'a> {
    /// Chooses the levels of a plane. The fit still has to be run.
    pub fn start<'m>(&self, analysis: &Analysis, measure: &'m Measure) -> Result<Fit<'m>>
    where
        'a: 'm,
    {
        let searches_level_0 = !analysis.chroma
            || self.settings.effort >= 8
            || measure.has_fine_detail(self.runner.level(), analysis);
        let start = |base_level| {
            Fit::new(
                *self,
                analysis,
                measure,
                usize::from(!searches_level_0),
                base_level,
            )
        };
        let guess = measure.densest_level(analysis);
        let mut best = (f32::INFINITY, guess);
        // The cost of a trial knows nothing of the perceptual measure's coarser levels.
        if self.settings.effort == 9 && self.settings.syntax() == Syntax::Plain {
            let quick = self.settings.with_effort(4);
            for level in (guess - 1).max(FINEST_BASE)..=(guess + 1).min(COARSEST_BASE) {
                let mut fit = start(level);
                fit.run(&quick.passes())?;
                let cost = fit.cost();
                best = if cost < best.0 { (cost, level) } else { best };
            }
        }
        Ok(start(best.1))
    }

    /// Counts a fit's winners against the tile's. False if they are too many.
    pub fn admit(&mut self, fit: &Fit) -> bool {
        let left = self.most_winners.checked_sub(fit.winner_count());
        self.most_winners = left.unwrap_or(0);
        left.is_some()
    }
}

/// A plane as it is coded so far.
pub struct Fit<'a> {
    fitter: Fitter<'a>,
    measure: &'a Measure,
    header: PlaneHeader,
    chroma: bool,
    /// The finest level with winners. The lists below start with it.
    pub finest: usize,
    pub base: FloatPlane,
    /// The k of each sample of the base image. Empty before the first pass.
    base_multiples: Vec<i16>,
    pub layers: Vec<WinnerLayer>,
    /// What is still missing, at each level. Only the finest is up to date between passes.
    pub errors: Vec<FloatPlane>,
    /// What this pass has added to each level.
    changes: Vec<FloatPlane>,
    /// What all passes have added to the level after the finest.
    pub coded_half: FloatPlane,
    /// The pixels at which overshoot is no error.
    pub clipping: Option<Clipping>,
}

impl<'a> Fit<'a> {
    fn new(
        fitter: Fitter<'a>,
        analysis: &Analysis,
        measure: &'a Measure,
        finest: usize,
        base_level: usize,
    ) -> Self {
        let header = measure.header(base_level);
        let size = |level: usize| analysis.levels[level].size();
        let layer =
            |level| WinnerLayer::new(&header, level, size(level), measure.importances.get(level));
        Self {
            fitter,
            measure,
            header,
            chroma: analysis.chroma,
            finest,
            base: FloatPlane::zeros(size(base_level)),
            base_multiples: Vec::new(),
            layers: (finest..base_level).map(layer).collect(),
            errors: analysis.levels[finest..=base_level].to_vec(),
            changes: (finest..=base_level)
                .map(size)
                .map(FloatPlane::zeros)
                .collect(),
            coded_half: FloatPlane::zeros(size(finest + 1)),
            clipping: None,
        }
    }

    /// Makes these passes, unless the winners become too many.
    pub fn run(&mut self, passes: &[Pass]) -> Result<()> {
        for &pass in passes {
            if self.winner_count() > self.fitter.most_winners {
                break;
            }
            self.fitter.runner.check()?;
            let first = self.base_multiples.is_empty();
            if !first {
                self.spread_error();
            }
            self.improve_base(first || pass.revisit);
            self.improve_layers(pass)?;
        }
        Ok(())
    }

    /// Lets the base image make up for the last changes to the winners. No pass may follow.
    pub fn settle_base(&mut self) {
        self.spread_error();
        self.improve_base(true);
    }

    pub fn base_level(&self) -> usize {
        self.header.base_level
    }

    pub fn winner_count(&self) -> usize {
        self.layers.iter().map(WinnerLayer::winner_count).sum()
    }

    /// Brings the coarser levels' errors up to date.
    pub fn spread_error(&mut self) {
        let (simd, light) = (self.fitter.runner.level(), &self.measure.light);
        if let Some(clipping) = &mut self.clipping {
            dispatch!(simd, _ => clipping.forgive(&mut self.errors[0]));
        }
        for i in 1..self.errors.len() {
            let (finer, coarser) = self.errors.split_at_mut(i);
            let mut source = &finer[i - 1];
            if let (1, Some(light)) = (i, light.first()) {
                // The missing light is the error times the slope halfway to the coded sample.
                let missing = &mut self.changes[0];
                dispatch!(simd, _ => {
                    missing.merge(source, |_, error| error);
                    missing.merge(light, |error, light| error * (light - 0.5 * error));
                });
                source = missing;
            }
            let taps = self.measure.halving(self.chroma, self.finest + i - 1);
            dispatch!(simd, simd => source.halve_into(simd, taps, &mut coarser[0]));
        }
        for (error, light) in self.errors.iter_mut().zip(light).skip(1) {
            dispatch!(simd, _ => error.merge(light, |missing, light| missing / light.max(LEAST_LIGHT)));
        }
    }

    fn base_code(&self) -> BaseCode {
        BaseCode::of(&self.header, self.chroma, self.base.size())
    }

    fn improve_base(&mut self, wanted: bool) {
        let (code, level) = (self.base_code(), self.header.base_level);
        let error = &self.errors[self.layers.len()];
        let change = &mut self.changes[self.layers.len()];
        if !wanted {
            return change.fill(0.0);
        }
        let step = (code.step << level) as f32 / (16.0 * self.measure.scale_of(level));
        let (worth, importances) = match code.growth {
            // A cell two levels down covers one sample of the base image.
            0 => (step * step, self.measure.importances.get(level - 2)),
            _ => (BEST_STEP * BEST_STEP, None),
        };
        let base = &self.base;
        let wanted = |Forecast { x, y, .. }| {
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
        let lengths = &self.fitter.tables.lengths;
        self.base_multiples = dispatch!(self.fitter.runner.level(), _ => base::quantize(&code, lengths, wanted, keep_row));
        self.base.merge(change, |old, change| old + change);
    }

    fn improve_layers(&mut self, pass: Pass) -> Result<()> {
        let Fitter { runner, tables, .. } = self.fitter;
        let simd = runner.level();
        for (i, layer) in self.layers.iter_mut().enumerate().rev() {
            let (error, (finer, coarser)) = (&mut self.errors[i], self.changes.split_at_mut(i + 1));
            let change = &mut finer[i];
            dispatch!(simd, simd => {
                coarser[0].double_into(simd, Taps::of(self.chroma, self.finest + i), change);
                error.merge(change, |error, change| error - change);
                if i > 0 {
                    change.merge(error, |change, error| change + error);
                }
            });
            error.clear_margins();
            // In luma, a threshold is in scales of level 0 at every level. Otherwise the coarser
            // levels would take edges early that level 0 codes better.
            let share = if self.chroma {
                1.0
            } else {
                self.measure.shares[i]
            };
            let threshold = pass.threshold / share;
            let pass = Pass { threshold, ..pass };
            dispatch!(simd, simd => layer.improve(simd, tables, pass, error));
            if i > 0 {
                dispatch!(simd, _ => change.merge(error, |total, error| total - error));
            }
            runner.check()?;
        }
        dispatch!(simd, _ => self.coded_half.merge(&self.changes[1], |coded, change| coded + change));
        Ok(())
    }

    /// The plane's stream. Chroma in the perceptual syntax has slopes.
    pub fn stream(&self, slopes: Option<&Slopes>) -> Writer {
        let mut writer = Writer::default();
        self.header
            .write(self.fitter.settings.syntax(), &mut writer);
        if let Some(slopes) = slopes {
            slopes.write(&mut writer);
        }
        base::write(&self.base_code(), &self.base_multiples, &mut writer);
        for layer in self.layers.iter().rev() {
            layer.write(&mut writer);
        }
        for _ in 0..self.finest {
            write_count(&mut writer, 0);
        }
        writer
    }

    /// What is still missing at level 0, even if the finest winners are coarser.
    pub fn full_size_error(&self, mut analysis: Analysis) -> FloatPlane {
        if self.finest == 0 {
            return self.errors[0].clone();
        }
        let mut half = analysis.levels.swap_remove(1);
        let mut error = analysis.details.swap_remove(0);
        dispatch!(self.fitter.runner.level(), simd => {
            half.merge(&self.errors[0], |wanted, error| wanted - error);
            half.double_into(simd, Taps::of(self.chroma, 0), &mut error);
            error.merge(&analysis.levels[0], |coded, wanted| wanted - coded);
        });
        error
    }

    /// Squared error by its importance and over the squared scale, plus bits.
    fn cost(&self) -> f32 {
        let error = &self.errors[0];
        let row_error = |y: usize| {
            let importances = self
                .measure
                .importances
                .get(self.finest)
                .map(|plane| plane.row(y / 4));
            let cells = error.row(y).chunks(4).enumerate();
            cells
                .map(|(x, cell)| {
                    importances.map_or(1.0, |w| w[x]) * cell.iter().map(|e| e * e).sum::<f32>()
                })
                .sum::<f32>()
        };
        let error: f32 = (0..error.height).map(row_error).sum();
        let bits = 8 * self.stream(None).finish(&self.fitter.tables.symbols).len();
        error * ((1 << self.finest) as f32 / self.measure.scale).powi(2) + bits as f32
    }
}
