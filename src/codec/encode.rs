//! Encoding: the choice of method, tiles and coarseness.

use std::cmp::min_by_key;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::blocks::BlockBook;
use super::container::{Encoded, Header, Metadata};
use super::content::{Content, content_of};
use super::grid::Grid;
use super::image::{Layout, SampleType, Source};
use super::options::{Goal, Options};
use super::pyramid::{Settings, Tune};
use super::raster::Raster;
use super::rect::Rect;
use super::target::{self, Outcome, Search};
use super::tile::{self, Recipe, Tile};
use crate::error::{Error, Result};
use crate::parallel::Runner;

/// Unless the caller insists on loss, it must shrink a drawing to less than this share.
const WORTHWHILE_SHARE: f64 = 0.75;
/// The scales of [`Recipe::Deep`], in the samples' own units: from nearly exact to nearly flat.
const DEEP_SCALES: [f32; 2] = [0.3, 200_000.0];
/// This share of the samples at each end does not count for their range.
const STRAY_SHARE: f64 = 0.001;

/// Codes an image. The bytes do not depend on the number of threads.
pub fn encode(
    runner: &Runner,
    image: &dyn Source,
    options: &Options,
    metadata: &Metadata,
) -> Result<Encoded> {
    let layout = image.layout();
    layout.validate()?;
    options.validate(&layout)?;
    metadata.validate()?;
    let encoder = Encoder {
        runner,
        image,
        layout,
        options,
        metadata,
        grid: grid(&layout, options),
    };
    match options.goal {
        Goal::Lossless => encoder.file(Recipe::Lossless),
        Goal::Quality(quality) if encoder.is_picture() => match content_of(image)? {
            Content::Labels => encoder.file(Recipe::Lossless),
            Content::Drawing => encoder.lossy_if_worthwhile(quality),
            Content::Photo => encoder.file_at(encoder.coarseness_for(quality)?),
        },
        Goal::Quality(_) => encoder.file(Recipe::Lossless),
        Goal::Lossy(quality) => encoder.file_at(encoder.coarseness_for(quality)?),
        Goal::MaxError(bound) => encoder.file(match layout.sample {
            SampleType::F32 => Recipe::Bounded(bound),
            // False is a hole, so a bool cannot change.
            sample if bound < 1.0 || sample == SampleType::Bool => Recipe::Lossless,
            _ => Recipe::Bounded(bound.floor()),
        }),
        Goal::Psnr(decibels) => encoder.with_psnr(decibels),
        Goal::MaxBytes(limit) => encoder.within(limit),
        Goal::Blocks { side, units } => {
            let book = Arc::new(BlockBook::train(runner, image, side, units)?);
            encoder.file(Recipe::Blocks(&book, &book.searcher()?))
        }
    }
}

/// Larger tiles are a little smaller in bytes; more of them decode faster on several cores.
fn grid(layout: &Layout, options: &Options) -> Grid {
    // The pyramid works on stripes of 16 rows, and its kernels on groups of 64 columns.
    let (area, multiples) = (layout.area(), (16, 64));
    // A tile of many bands has fewer pixels, so that a thread needs about as much memory for it.
    let pixels =
        |usual: usize| (usual / layout.channels.div_ceil(8).next_power_of_two()).max(1 << 12);
    match (options.goal, layout.sample, options.effort) {
        (Goal::Blocks { side, .. }, ..) => Grid::balanced(area, 1 << 20, 1, (side, side)),
        (_, SampleType::Bool, _) => Grid::balanced(area, pixels(1 << 21), 1, multiples),
        (.., 9) => Grid::balanced(area, pixels(1 << 20), 1, multiples),
        _ => Grid::balanced(
            area,
            pixels(1 << 18),
            (area.pixels() >> 16).clamp(1, 2),
            multiples,
        ),
    }
}

struct Encoder<'a> {
    runner: &'a Runner<'a>,
    image: &'a dyn Source,
    layout: Layout,
    options: &'a Options,
    metadata: &'a Metadata<'a>,
    grid: Grid,
}

impl Encoder<'_> {
    /// Whether the image is one to look at, rather than a mask or measurements.
    fn is_picture(&self) -> bool {
        self.layout.is_8_bit_picture() && self.options.hole.is_none()
    }

    fn with_tile<T>(&self, area: Rect, work: impl FnOnce(Tile) -> Result<T>) -> Result<T> {
        let (layout, pixels) = (self.layout.of(area), self.image.pixels(area)?);
        work(Tile::new(self.runner, self.options, layout, &pixels)?)
    }

    fn tiles(&self, recipe: Recipe) -> Result<Vec<Vec<u8>>> {
        let encode = |area| self.with_tile(area, |tile| tile.encode(recipe));
        self.runner.map(self.grid.tiles(), encode)
    }

    fn file(&self, recipe: Recipe) -> Result<Encoded> {
        self.file_of(self.tiles(recipe)?, recipe)
    }

    fn file_of(&self, tiles: Vec<Vec<u8>>, recipe: Recipe) -> Result<Encoded> {
        let (mut seam_limit, mut book) = (0, None);
        match recipe {
            Recipe::Pyramid(settings, _) if tiles.iter().any(|tile| tile::is_pyramid(tile)) => {
                seam_limit = settings.seam_limit()
            }
            Recipe::Blocks(blocks, _) => book = Some(blocks.clone()),
            _ => {}
        }
        let sample = self.layout.sample;
        let hole = self.options.hole.and_then(|hole| {
            let word = sample.word(hole);
            (sample.value(word) == sample.as_stored(hole)).then_some(word)
        });
        let header = Header {
            layout: self.layout,
            grid: self.grid,
            seam_limit,
            book,
            hole,
            padded: false,
        };
        Encoded::new(header, self.metadata, tiles)
    }

    /// The exact file, unless its tiles take more than `budget` bytes.
    fn exact_within(&self, budget: usize) -> Result<Option<Encoded>> {
        // Which tile gives up depends on the threads, but whether the sum is too large does not.
        let used = AtomicUsize::new(0);
        let tiles = self.runner.map(self.grid.tiles(), |area| {
            let Some(left) = budget.checked_sub(used.load(Ordering::Relaxed)) else {
                return Ok(None);
            };
            let tile = self.with_tile(area, |tile| tile.exact(left))?;
            used.fetch_add(tile.as_ref().map_or(left + 1, Vec::len), Ordering::Relaxed);
            Ok(tile)
        })?;
        let tiles: Option<Vec<_>> = tiles.into_iter().collect();
        let fitting = tiles.filter(|_| used.into_inner() <= budget);
        fitting
            .map(|tiles| self.file_of(tiles, Recipe::Lossless))
            .transpose()
    }

    /// Each tile is exact unless loss saves enough of it, and so is the whole file.
    fn lossy_if_worthwhile(&self, quality: f32) -> Result<Encoded> {
        let settings = self.settings(self.coarseness_for(quality)?);
        let recipe = Recipe::Pyramid(settings, WORTHWHILE_SHARE);
        let tiles = self.tiles(recipe)?;
        let lossy_tiles = tiles.iter().filter(|tile| tile::is_pyramid(tile)).count();
        let file = self.file_of(tiles, recipe)?;
        if lossy_tiles == 0 || lossy_tiles == self.grid.count() {
            return Ok(file);
        }
        let budget = (file.size() - self.metadata.size()) as f64 / WORTHWHILE_SHARE;
        Ok(self.exact_within(budget as usize)?.unwrap_or(file))
    }

    fn settings(&self, scale: f32) -> Settings {
        Settings {
            scale,
            tune: self.options.tune(),
            effort: self.options.effort as u8,
        }
    }

    /// The lossy file at a coarseness, which is a pyramid's scale or the side of a square.
    fn file_at(&self, coarseness: f32) -> Result<Encoded> {
        self.file(match self.layout.sample {
            SampleType::Bool => Recipe::Coarsened(coarseness.round() as usize),
            _ if self.is_picture() => Recipe::Pyramid(self.settings(coarseness), 1.0),
            _ => Recipe::Deep(coarseness),
        })
    }

    fn coarseness_range(&self) -> [f32; 2] {
        match self.layout.sample {
            SampleType::Bool => [2.0, 4096.0],
            _ if self.is_picture() => Settings::SCALES,
            _ => DEEP_SCALES,
        }
    }

    fn coarseness_for(&self, quality: f32) -> Result<f32> {
        let scale = |tune| Settings::scale_for(quality, tune, self.layout.colors());
        Ok(match self.layout.sample {
            SampleType::Bool => (scale(Tune::Psnr) / 4.0).max(1.0),
            // In an image thinner than a block, a winner mends fewer pixels for its bits.
            _ if self.is_picture() => {
                scale(self.options.tune())
                    * (self.layout.height.min(self.layout.width).min(8) as f32 / 8.0).sqrt()
            }
            // The samples' own range takes the place of the 255 levels of a picture.
            _ => (scale(Tune::Psnr) * self.range_of_samples()? / 255.0).max(DEEP_SCALES[0]),
        })
    }

    /// How far the samples spread. The lowest and the highest value, which may mark holes, and a
    /// few stray samples are left out.
    fn range_of_samples(&self) -> Result<f32> {
        let mut counts = vec![0usize; 1 << 16];
        for area in self.grid.tiles() {
            self.runner.check()?;
            let pixels = self.image.pixels(area)?;
            let raster = Raster::new(&self.layout, &pixels, area.width, 0..self.layout.colors());
            for word in raster.values {
                counts[usize::from(word)] += 1;
            }
        }
        let used: Vec<_> = (0..counts.len()).filter(|&word| counts[word] > 0).collect();
        let inner = used.get(1..used.len() - 1).unwrap_or_default();
        let strays = STRAY_SHARE * inner.iter().map(|&word| counts[word]).sum::<usize>() as f64;
        let end = |words: &mut dyn Iterator<Item = &usize>| {
            let mut passed = 0;
            let mut words = words.copied();
            let found = words.find(|&word| {
                passed += counts[word];
                passed as f64 > strays
            });
            found.unwrap_or(0) as f32
        };
        Ok(end(&mut inner.iter().rev()) - end(&mut inner.iter()))
    }

    fn with_psnr(&self, decibels: f64) -> Result<Encoded> {
        let error = f64::from(self.layout.sample.largest_word()) * 10f64.powf(-decibels / 20.0);
        // The scale that gives photos a root mean square error of 1.
        let per_error = match self.options.tune() {
            Tune::Ssim if self.is_picture() => 0.9,
            Tune::Perceptual if self.is_picture() => 0.7,
            Tune::Psnr if self.is_picture() => 1.7,
            _ => 1.4,
        };
        let search = Search {
            range: self.coarseness_range(),
            first: (per_error * error) as f32,
            slope: -6.5,
            enough: 0.05,
        };
        // The margin keeps the promise however the caller rounds.
        let attempt = |coarseness| {
            let file = self.file_at(coarseness)?;
            let spare = target::psnr(self.runner, self.image, &file)? - decibels - 1e-6;
            Ok((file, spare))
        };
        match search.run(attempt)? {
            Outcome::Met(file) if self.is_picture() => Ok(file),
            Outcome::Met(file) => Ok(min_by_key(
                self.file(Recipe::Lossless)?,
                file,
                Encoded::size,
            )),
            Outcome::Missed(_) => self.file(Recipe::Lossless),
        }
    }

    fn within(&self, limit: usize) -> Result<Encoded> {
        let exact_size = match self.file(Recipe::Lossless)? {
            exact if exact.size() <= limit => return Ok(exact),
            exact => exact.size(),
        };
        let range = self.coarseness_range();
        let search = Search {
            range,
            first: range[0] * 1.5 * exact_size as f32 / limit as f32,
            slope: 1.1,
            enough: 0.01,
        };
        let attempt = |coarseness| {
            let file = self.file_at(coarseness)?;
            let spare = (limit as f64 / file.size() as f64).ln();
            Ok((file, spare))
        };
        let smallest = match search.run(attempt)? {
            Outcome::Met(file) => return Ok(file),
            Outcome::Missed(file) => file.size().min(exact_size),
        };
        let kept = match (self.layout.alpha, self.is_picture()) {
            (true, _) => "its header, metadata and exact alpha",
            (false, true) => "its header and metadata",
            (false, false) => "its header, metadata and any holes",
        };
        Err(Error::invalid(format!(
            "max_bytes={limit} is impossible: with {kept}, this image takes at least {smallest} bytes"
        )))
    }
}
