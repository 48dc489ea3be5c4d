//! Encoding: the choice of method, tiles and coarseness.

use std::cmp::min_by_key;
use std::sync::Arc;

use super::blocks::Table;
use super::container::{Encoded, Header, Metadata};
use super::grid::Grid;
use super::image::{Layout, Source};
use super::options::{Goal, Options};
use super::pyramid::{Settings, Tune};
use super::rect::Rect;
use super::target::{self, Outcome, Search};
use super::tile::{self, Recipe};
use crate::error::{Error, Result};
use crate::memory;
use crate::parallel::Runner;

/// Codes an image. The bytes do not depend on the number of threads.
pub fn encode(
    runner: &Runner,
    image: &dyn Source,
    options: &Options,
    metadata: &Metadata,
) -> Result<Encoded> {
    let layout = image.layout();
    layout.validate()?;
    options.validate()?;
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
        Goal::Quality(_) if layout.bits != 8 || encoder.is_black_and_white()? => {
            encoder.file(Recipe::Lossless)
        }
        // Every pixel of an icon is looked at, and there are few bytes to save.
        Goal::Quality(75.0..) if layout.area().pixels() <= 48 * 48 => {
            encoder.file(Recipe::Lossless)
        }
        Goal::Quality(quality) | Goal::Lossy(quality) => {
            encoder.file_at(encoder.coarseness_for(quality))
        }
        Goal::Psnr(decibels) => encoder.with_psnr(decibels),
        Goal::MaxBytes(limit) => encoder.within(limit),
        Goal::Blocks { side, units } => {
            let table = Arc::new(Table::train(runner, image, side, units)?);
            encoder.file(Recipe::Blocks(&table, &table.searcher()?))
        }
    }
}

/// Larger tiles are a little smaller in bytes; more of them decode faster on several cores.
fn grid(layout: &Layout, options: &Options) -> Grid {
    // Whole stripes of the pyramid, and whole groups of its kernels.
    let (area, multiples) = (layout.area(), (16, 64));
    match (options.goal, layout.bits, options.effort) {
        (Goal::Blocks { side, .. }, ..) => Grid::balanced(area, 1 << 20, 1, (side, side)),
        (_, 1, _) => Grid::balanced(area, 1 << 21, 1, multiples),
        (.., 9) => Grid::balanced(area, 1 << 20, 1, multiples),
        _ => Grid::balanced(area, 1 << 18, (area.pixels() >> 16).clamp(1, 2), multiples),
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
    fn file(&self, recipe: Recipe) -> Result<Encoded> {
        let jobs = self.runner.threads().min(self.grid.count());
        memory::ensure_room(jobs, recipe.scratch_bytes(self.grid.tile(0)))?;
        let tiles = self.runner.map(self.grid.tiles(), |area| {
            // The finished tiles take ever more.
            memory::ensure_room(1, recipe.scratch_bytes(area))?;
            tile::encode(
                self.runner,
                &self.layout,
                area,
                &self.image.pixels(area)?,
                recipe,
            )
        })?;
        let (mut seam_limit, mut table) = (0, None);
        match recipe {
            Recipe::Pyramid(settings) if tiles.iter().any(|tile| tile[0] == tile::PYRAMID) => {
                seam_limit = settings.seam_limit()
            }
            Recipe::Blocks(blocks, _) => table = Some(blocks.clone()),
            _ => {}
        }
        let header = Header {
            layout: self.layout,
            grid: self.grid,
            seam_limit,
            table,
        };
        Encoded::new(header, self.metadata, tiles)
    }

    /// The lossy file at a coarseness, which is a pyramid's scale, a step or the side of a square.
    fn file_at(&self, coarseness: f32) -> Result<Encoded> {
        let Options { tune, effort, .. } = *self.options;
        self.file(match self.layout.bits {
            1 => Recipe::Coarsened(coarseness.round() as usize),
            8 => Recipe::Pyramid(Settings {
                scale: coarseness,
                tune,
                effort,
            }),
            _ => Recipe::Rounded(coarseness),
        })
    }

    fn coarseness_range(&self) -> [f32; 2] {
        match self.layout.bits {
            1 => [2.0, 4096.0],
            8 => Settings::SCALES,
            _ => [1.5, 140_000.0],
        }
    }

    fn coarseness_for(&self, quality: f32) -> f32 {
        let scale = |tune| Settings::scale_for(quality, tune, self.layout.colors());
        match self.layout.bits {
            1 => (scale(Tune::Psnr) / 4.0).max(1.0),
            // In an image thinner than a block, a winner mends fewer pixels for its bits.
            8 => {
                scale(self.options.tune)
                    * (self.layout.height.min(self.layout.width).min(8) as f32 / 8.0).sqrt()
            }
            _ => 2.0 * 257.0 * scale(Tune::Psnr),
        }
    }

    fn is_black_and_white(&self) -> Result<bool> {
        let colors = self.layout.colors();
        let is_plain = |pixel: &[u8]| {
            pixel[..colors] == [0; 3][..colors] || pixel[..colors] == [255; 3][..colors]
        };
        // Most images show their hand in the first few pixels.
        let corner = self.grid.image.overlap(&Rect {
            top: 0,
            left: 0,
            height: 4,
            width: 64,
        });
        for area in std::iter::once(corner).chain(self.grid.tiles()) {
            self.runner.check()?;
            if !self
                .image
                .pixels(area)?
                .chunks_exact(self.layout.channels)
                .all(is_plain)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn with_psnr(&self, decibels: f64) -> Result<Encoded> {
        let error = f64::from(self.layout.largest_sample()) * 10f64.powf(-decibels / 20.0);
        let per_error = match (self.layout.bits, self.options.tune) {
            (16, _) => 12f64.sqrt(),
            (_, Tune::Psnr) => 1.7,
            (_, Tune::Ssim) => 0.9,
            (_, Tune::Perceptual) => 0.7,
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
            Outcome::Met(file) if self.layout.bits == 8 => Ok(file),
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
        let kept = if self.layout.has_alpha() {
            "its header, metadata and exact alpha"
        } else {
            "its header and metadata"
        };
        Err(Error::invalid(format!(
            "max_bytes={limit} is impossible: with {kept}, this image takes at least {smallest} bytes"
        )))
    }
}
