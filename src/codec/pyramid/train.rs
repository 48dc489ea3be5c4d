//! Training the built-in tables.
//!
//! Each round codes random crops with the tables so far. Grossberg's outstar rule then moves every
//! unit towards the error left where it won, the Kohonen layer shares those weights, and the
//! symbols are counted. A unit that hardly wins is restarted beside the busiest of its class.

use std::f32::consts::{PI, TAU};

use fearless_simd::dispatch;

use super::encode::fit_tile;
use super::fit::{Fit, Fitter};
use super::matching::{CellWindow, add_scaled};
use super::settings::{Settings, Tune};
use super::syntax::{Syntax, alphabet};
use super::tables::{EncoderTables, Tables};
use super::units::{BOOKS, CLASSES, UNITS, UnitWeights, WEIGHT_SCALE, book};
use crate::codec::entropy::ans::{self, SYMBOLS, Writer};
use crate::error::{Error, Result};
use crate::parallel::Runner;
use crate::rng::Rng;

const CROP: usize = 256;
const CROPS_PER_ROUND: usize = 16;

/// How one set of tables is trained.
struct Course {
    /// The share of crops that are in color. The rest are gray, and quicker to code.
    color_share: f64,
    /// Crops are coded at scales from this one up to `scale_span` times as much.
    finest_scale: f32,
    scale_span: f32,
    /// The first rate of the outstar rule. It falls evenly to nearly 0.
    rate: f32,
    /// The share of the rounds in which idle units are restarted.
    restarts_until: f32,
    /// The share that [`UnitNetwork::fade_coarse_parts`] takes, over the rate.
    fading: f32,
}

impl Course {
    const PLAIN: Self = Self {
        color_share: 0.3,
        finest_scale: 1.6,
        scale_span: 11.0,
        rate: 0.5,
        restarts_until: 0.7,
        fading: 0.0,
    };
    /// Gentler, since it starts from the plain tables.
    const PERCEPTUAL: Self = Self {
        color_share: 0.8,
        finest_scale: 1.8,
        scale_span: 8.0,
        rate: 0.2,
        restarts_until: 0.0,
        fading: 0.06,
    };
}

/// An RGB photo to train on.
pub struct Photo<'a> {
    /// The rows of pixels.
    pub pixels: &'a [u8],
    /// The pixels in a row.
    pub width: usize,
}

impl Photo<'_> {
    fn height(&self) -> usize {
        self.pixels.len() / (3 * self.width.max(1))
    }

    /// A random crop, mirrored and turned at random, in color or gray.
    fn crop(&self, color: bool, rng: &mut Rng) -> Vec<u8> {
        let left = rng.below(self.width - CROP + 1);
        let top = rng.below(self.height() - CROP + 1);
        let [flip_x, flip_y] = [(); 2].map(|()| rng.below(2) * (CROP - 1));
        let turn = rng.uniform() < 0.3;
        let mut crop = Vec::new();
        for (y, x) in (0..CROP * CROP).map(|i| ((i / CROP) ^ flip_y, (i % CROP) ^ flip_x)) {
            let (y, x) = if turn { (x, y) } else { (y, x) };
            let pixel = &self.pixels[3 * ((top + y) * self.width + left + x)..][..3];
            crop.extend(if color { pixel } else { &pixel[1..2] });
        }
        crop
    }
}

/// What a unit has seen in one round.
#[derive(Clone)]
struct UnitEvidence {
    pull: CellWindow,
    weight: f32,
    wins: f32,
}

/// What one crop teaches.
struct Lesson {
    units: Vec<UnitEvidence>,
    counts: Vec<[f32; SYMBOLS]>,
}

impl Lesson {
    fn new(syntax: Syntax) -> Self {
        let nothing = UnitEvidence {
            pull: [0.0; 64],
            weight: 0.0,
            wins: 0.0,
        };
        Self {
            units: vec![nothing; BOOKS * UNITS],
            counts: vec![[0.0; SYMBOLS]; syntax.table_count()],
        }
    }

    fn observe(&mut self, runner: &Runner, tables: &EncoderTables, stream: &Writer, mut fit: Fit) {
        for (table, symbol) in stream.symbols() {
            self.counts[table][symbol] += 1.0;
        }
        fit.spread_error();
        let finest = fit.finest;
        for (level, (layer, error)) in (finest..).zip(fit.layers.iter().zip(&mut fit.errors)) {
            error.clear_margins();
            let blocks = &tables.books[book(level)].blocks;
            dispatch!(runner.level(), simd => for (column, row, winners) in layer.occupied() {
                let mut window = error.window(column, row);
                for &winner in winners.iter().rev() {
                    let gain = layer.amplitude(winner) / layer.scale();
                    // Strong winners count for no more than a gain of 12.
                    let (share, boost) = ((12.0 / gain.abs()).min(1.0), (gain.abs() / 5.0).sqrt());
                    let unit = &mut self.units[book(level) * UNITS + winner.unit()];
                    add_scaled(simd, &mut unit.pull, share * gain / layer.scale(), &window);
                    unit.weight += 5.0 * share * gain.abs() * boost;
                    unit.wins += 1.0;
                    // Stronger winners learn to take over some of the weaker ones' work.
                    let given_back = 0.4 * layer.amplitude(winner) / boost;
                    add_scaled(simd, &mut window, given_back, &blocks[winner.unit()].0);
                }
            });
        }
    }
}

struct UnitNetwork {
    blocks: Vec<CellWindow>,
    /// Since the last restart of idle units.
    wins: Vec<f32>,
    counts: Vec<[f32; SYMBOLS]>,
}

/// A random wave under a bell, in one of 8 directions and 2 bands of frequency.
fn first_block(class: usize, rng: &mut Rng) -> CellWindow {
    let mut between = |low: f32, high: f32| low + (high - low) * rng.uniform() as f32;
    let (sin, cos) = (((class / 2) as f32 + between(-0.5, 0.5)) * PI / 8.0).sin_cos();
    let frequency = [between(0.12, 0.28), between(0.28, 0.48)][class % 2];
    let (center_x, center_y, phase) = (between(1.8, 5.2), between(1.8, 5.2), between(0.0, TAU));
    let (width, length) = (between(0.8, 2.2), between(1.2, 3.0));
    std::array::from_fn(|i| {
        let (x, y) = ((i % 8) as f32 - center_x, (i / 8) as f32 - center_y);
        let (across, along) = (x * cos + y * sin, y * cos - x * sin);
        let bell = (-0.5 * ((across / width).powi(2) + (along / length).powi(2))).exp();
        bell * (TAU * frequency * across + phase).cos()
    })
}

impl UnitNetwork {
    fn new(syntax: Syntax, rng: &mut Rng) -> Self {
        Self {
            blocks: (0..BOOKS * UNITS)
                .map(|unit| first_block(unit % CLASSES, rng))
                .collect(),
            wins: vec![0.0; BOOKS * UNITS],
            counts: vec![[0.0; SYMBOLS]; syntax.table_count()],
        }
    }

    /// Takes over trained units and frequencies, which saves most of the rounds.
    fn start_from(&mut self, tables: &Tables) {
        self.blocks = tables
            .weights
            .iter()
            .map(|unit| unit.0.map(f32::from))
            .collect();
        for (counts, frequencies) in self.counts.iter_mut().zip(&tables.frequencies) {
            *counts = frequencies.map(f32::from);
        }
    }

    /// Brings the blocks back to length 1, and rounds everything as the format stores it.
    fn tables(&mut self) -> Tables {
        for block in &mut self.blocks {
            let length = block.iter().map(|w| w * w).sum::<f32>().sqrt();
            *block = block.map(|w| w / length);
        }
        let weight = |w: f32| (w * WEIGHT_SCALE).round().clamp(-127.0, 127.0) as i8;
        let frequencies = |(table, counts): (usize, &[f32; SYMBOLS])| {
            let prior =
                |symbol: usize| f32::from(symbol < alphabet(table)) * 2.0 / (symbol + 2) as f32;
            ans::frequencies(&std::array::from_fn(|symbol| {
                counts[symbol] + prior(symbol)
            }))
        };
        Tables {
            weights: self
                .blocks
                .iter()
                .map(|block| UnitWeights(block.map(weight)))
                .collect(),
            frequencies: self.counts.iter().enumerate().map(frequencies).collect(),
        }
    }

    fn learn(&mut self, lessons: &[Lesson], rate: f32, memory: f32) {
        for (unit, (block, wins)) in self.blocks.iter_mut().zip(&mut self.wins).enumerate() {
            let seen = || lessons.iter().map(|lesson| &lesson.units[unit]);
            let step = rate / (200.0 + seen().map(|seen| seen.weight).sum::<f32>());
            for seen in seen() {
                *block = std::array::from_fn(|i| block[i] + step * seen.pull[i]);
                *wins += seen.wins;
            }
        }
        for (table, counts) in self.counts.iter_mut().enumerate() {
            for (symbol, count) in counts.iter_mut().enumerate() {
                *count =
                    memory * *count + lessons.iter().map(|l| l.counts[table][symbol]).sum::<f32>();
            }
        }
    }

    /// Takes a share of each 2×2 mean out of the units of level 0. Level 1 then has to carry those
    /// means, and is a truer picture at half size.
    fn fade_coarse_parts(&mut self, share: f32) {
        for block in &mut self.blocks[..UNITS] {
            let mean = |i: usize| {
                [0, 1, 8, 9]
                    .map(|offset| block[(i & !9) + offset])
                    .iter()
                    .sum::<f32>()
                    / 4.0
            };
            *block = std::array::from_fn(|i| block[i] - share * mean(i));
        }
    }

    fn restart_idle_units(&mut self, rng: &mut Rng) {
        for (book, class) in (0..BOOKS * CLASSES).map(|i| (i / CLASSES, i % CLASSES)) {
            let mut units: Vec<_> = (book * UNITS + class..(book + 1) * UNITS)
                .step_by(CLASSES)
                .collect();
            units.sort_by(|&a, &b| self.wins[a].total_cmp(&self.wins[b]));
            for (&idle, &busy) in units.iter().zip(units.iter().rev()).take(2) {
                if 2.5 * (self.wins[idle] + 1.0) < self.wins[busy] {
                    let block = self.blocks[busy];
                    let nudge = block.map(|w| 0.08 * (w.abs() + 0.1) * rng.normal() as f32);
                    self.blocks[idle] = std::array::from_fn(|i| block[i] + nudge[i]);
                    self.blocks[busy] = std::array::from_fn(|i| block[i] - nudge[i]);
                }
            }
        }
        self.wins.fill(0.0);
    }
}

/// The bytes of the built-in tables of a syntax, learned from photos of at least 256×256 pixels.
pub fn train_tables(
    runner: &Runner,
    syntax: Syntax,
    photos: &[Photo],
    rounds: usize,
    seed: u64,
) -> Result<Vec<u8>> {
    if photos.is_empty()
        || photos
            .iter()
            .any(|photo| photo.width.min(photo.height()) < CROP)
    {
        return Err(Error::invalid(
            "training needs photos of at least 256×256 pixels",
        ));
    }
    let mut rng = Rng::new(seed);
    let mut network = UnitNetwork::new(syntax, &mut rng);
    let course = match syntax {
        Syntax::Plain => Course::PLAIN,
        Syntax::Perceptual => {
            network.start_from(&Tables::built_in(Syntax::Plain));
            Course::PERCEPTUAL
        }
    };
    for round in 0..rounds {
        let tables = EncoderTables::new(&network.tables());
        let progress = round as f32 / rounds as f32;
        let seeds: Vec<_> = (0..CROPS_PER_ROUND).map(|_| rng.bits()).collect();
        let lessons = runner.map(seeds.into_iter(), |seed| {
            let rng = &mut Rng::new(seed);
            let photo = &photos[rng.below(photos.len())];
            let crop = photo.crop(rng.uniform() < course.color_share, rng);
            let tune = match syntax {
                Syntax::Plain => [Tune::Psnr, Tune::Ssim][rng.below(2)],
                Syntax::Perceptual => Tune::Perceptual,
            };
            let settings = &Settings {
                scale: course.finest_scale * course.scale_span.powf(rng.uniform() as f32),
                tune,
                effort: if progress < 0.4 { 3 } else { 6 },
            };
            let (mut lesson, tables) = (Lesson::new(syntax), &tables);
            let fitter = Fitter {
                runner,
                tables,
                settings,
                most_winners: usize::MAX,
            };
            fit_tile(fitter, &crop, (CROP, CROP), &mut |_, stream, fit| {
                lesson.observe(runner, tables, &stream, fit);
            })?;
            Ok(lesson)
        })?;
        let memory = 1.0 - 1.0 / (2.0 + round as f32 / 5.0);
        let rate = course.rate * (1.02 - progress);
        network.learn(&lessons, rate, memory);
        network.fade_coarse_parts(course.fading * rate);
        if round % 10 == 9 && progress < course.restarts_until {
            network.restart_idle_units(&mut rng);
        }
    }
    Ok(network.tables().to_bytes())
}
