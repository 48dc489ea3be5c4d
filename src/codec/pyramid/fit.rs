//! Fitting one plane.
//!
//! Blocks overlap and levels add up, so no choice is final. Each pass carries the remaining error
//! down to every level, then improves the base image and the winners from coarse to fine.

use fearless_simd::{Level, dispatch};

use super::analysis::Analysis;
use super::base::{self, BaseCode, Forecast};
use super::plane::{FloatPlane, Taps};
use super::pursuit::{Pass, WinnerLayer};
use super::settings::Settings;
use super::slopes::Slopes;
use super::syntax::{COARSEST_BASE, FINEST_BASE, PlaneHeader, Syntax, WHOLE_SHARE, write_count};
use super::tables::EncoderTables;
use crate::codec::entropy::ans::Writer;
use crate::error::Result;
use crate::parallel::Runner;

/// The step of a base image over the scale. At high rates an even quantizer trades error for bits
/// at the price of the scale if its step is √(6 / ln 2) times that.
const STEP_OVER_SCALE: f32 = 2.9;
/// A level is coded sample by sample if its detail is estimated to take more bits a sample than this.
const DENSE_BITS: f32 = 0.6;
/// Level 0 of chroma is searched if its squared detail exceeds `FAINT_DETAIL` squared scales by
/// `LEAST_EXCESS` on average. Below that, photos have next to no winners there.
const FAINT_DETAIL: f32 = 2.0;
const LEAST_EXCESS: f32 = 0.01;

/// What counts as error in one plane.
pub struct Measure {
    pub scale: f32,
    /// For each level, the share of the scale that holds there. Errors count more where it is less.
    pub shares: [f32; COARSEST_BASE + 1],
    /// For each level, the importance of each cell's error. Empty if all count alike.
    pub importances: Vec<FloatPlane>,
    /// See [`BaseCode::growth`]. In the perceptual syntax it stands in for the base's importances.
    pub step_growth: i32,
    /// How far the errors of coarser levels are plain means, from 0 (least squares) to 1.
    pub boxiness: f32,
    pub light: Vec<FloatPlane>,
}

impl Measure {
    pub fn squared_error(scale: f32) -> Self {
        Self {
            scale,
            shares: [1.0; _],
            importances: Vec::new(),
            step_growth: 0,
            boxiness: 0.0,
            light: Vec::new(),
        }
    }

    fn scale_of(&self, level: usize) -> f32 {
        self.scale * self.shares[level]
    }
}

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
            || has_fine_detail(self.runner.level(), analysis, measure);
        let start = |base_level| {
            Fit::new(
                *self,
                analysis,
                measure,
                usize::from(!searches_level_0),
                base_level,
            )
        };
        let guess = densest_level(analysis, measure, self.settings.syntax());
        let mut best = (f32::INFINITY, guess);
        if self.settings.effort == 9 && (self.settings.syntax() == Syntax::Plain || 0.0f32 > 0.0) {
            let quick = Settings {
                effort: 4,
                ..*self.settings
            };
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

/// The finest level whose detail is so dense that coding every sample beats winners.
fn densest_level(analysis: &Analysis, measure: &Measure, syntax: Syntax) -> usize {
    let dense = |&level: &usize| {
        let detail = &analysis.details[level];
        let mean = |plane: &FloatPlane| plane.sum(|w| w) / (plane.width * plane.height) as f32;
        let importance = measure.importances.get(level).map_or(1.0, mean);
        let factor = importance * ((1 << level) as f32 / measure.scale_of(level)).powi(2) / 4.0;
        let bits = detail.sum(|value| (1.0 + factor * value * value).log2()) / 2.0;
        bits > (if syntax == Syntax::Plain {
            DENSE_BITS
        } else {
            0.6f32
        }) * (detail.width * detail.height) as f32
    };
    (FINEST_BASE..COARSEST_BASE)
        .find(dense)
        .unwrap_or(COARSEST_BASE)
}

/// Whether level 0 has detail that is strong enough for winners.
fn has_fine_detail(simd: Level, analysis: &Analysis, measure: &Measure) -> bool {
    let (detail, factor) = (&analysis.details[0], measure.scale_of(0).powi(-2));
    let excess =
        dispatch!(simd, _ => detail.sum(|value| (factor * value * value - FAINT_DETAIL).max(0.0)));
    excess > LEAST_EXCESS * (detail.width * detail.height) as f32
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
}

impl<'a> Fit<'a> {
    fn new(
        fitter: Fitter<'a>,
        analysis: &Analysis,
        measure: &'a Measure,
        finest: usize,
        base_level: usize,
    ) -> Self {
        let ratio = if fitter.settings.syntax() == Syntax::Plain {
            STEP_OVER_SCALE
        } else {
            2.9f32
        };
        let base_step = ratio * 16.0 * measure.scale_of(base_level) / (1 << base_level) as f32;
        let share = |level: usize| (WHOLE_SHARE as f32 * measure.shares[level]).round() as u32;
        let header = PlaneHeader {
            base_level,
            scale: ((64.0 * measure.scale).round() as u32).clamp(1, 65535),
            base_step: (base_step.round() as i32).clamp(1, 4095),
            step_growth: measure.step_growth,
            shares: std::array::from_fn(|level| share(level).clamp(1, WHOLE_SHARE)),
        };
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

    pub fn base_level(&self) -> usize {
        self.header.base_level
    }

    pub fn winner_count(&self) -> usize {
        self.layers.iter().map(WinnerLayer::winner_count).sum()
    }

    /// Brings the coarser levels' errors up to date.
    pub fn spread_error(&mut self) {
        let light = &self.measure.light;
        for i in 1..self.errors.len() {
            let (finer, coarser) = self.errors.split_at_mut(i);
            let taps = Taps::of(self.chroma, self.finest + i - 1)
                .towards(Taps::BOX, self.measure.boxiness);
            let source = if i == 1 && !light.is_empty() {
                let lit = &mut self.changes[0];
                lit.merge(&finer[0], |_, error| error);
                lit.merge(&light[0], |error, light| error * (light - 0.5 * error));
                &*lit
            } else {
                &finer[i - 1]
            };
            dispatch!(self.fitter.runner.level(), simd => source.halve_into(simd, taps, &mut coarser[0]));
        }
        for (error, light) in self.errors.iter_mut().zip(light).skip(1) {
            error.merge(light, |error, light| error / light.max(4.0));
        }
    }

    fn base_code(&self) -> BaseCode {
        BaseCode::of(&self.header, self.chroma, self.base.size())
    }

    pub fn improve_base(&mut self, wanted: bool) {
        let (code, level) = (self.base_code(), self.header.base_level);
        let error = &self.errors[self.layers.len()];
        let change = &mut self.changes[self.layers.len()];
        if !wanted {
            return change.fill(0.0);
        }
        let step = (code.step << level) as f32 / (16.0 * self.measure.scale_of(level));
        let plain = self.fitter.settings.syntax() == Syntax::Plain;
        let worth = if plain { step * step } else { 8.4f32 };
        // A cell two levels down covers one sample of the base image.
        let (base, importances) = (
            &self.base,
            self.measure.importances.get(level - 2).filter(|_| plain),
        );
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
