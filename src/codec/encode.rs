//! Encoding: the choice of method and tiles, and the search for a wanted PSNR or size.

use super::blocks::Table;
use super::container::{Encoded, Header, Metadata};
use super::image::{Grid, Layout, Rect, Source};
use super::options::{Goal, Options};
use super::pyramid::{Settings, Tune};
use super::tile::{self, Recipe};
use crate::error::{Error, Result};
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
            let table = Table::train(runner, image, side, units)?;
            encoder.file(Recipe::Blocks(&table, &table.searcher()?))
        }
    }
}

/// Larger tiles are a little smaller in bytes; more of them decode faster on several cores.
fn grid(layout: &Layout, options: &Options) -> Grid {
    let area = layout.area();
    match (options.goal, layout.bits, options.effort) {
        (Goal::Blocks { side, .. }, ..) => Grid::balanced(area, 1 << 20, 1, side),
        (_, 1, _) => Grid::balanced(area, 1 << 21, 1, 16),
        (.., 9) => Grid::balanced(area, 1 << 20, 1, 16),
        _ => Grid::balanced(area, 1 << 18, (area.pixels() >> 16).clamp(1, 2), 16),
    }
}

struct Encoder<'a> {
    runner: &'a Runner<'a>,
    image: &'a dyn Source,
    layout: Layout,
    options: &'a Options,
    metadata: &'a Metadata,
    grid: Grid,
}

impl Encoder<'_> {
    fn file(&self, recipe: Recipe) -> Result<Encoded> {
        let tiles = self.runner.map(self.grid.tiles(), |area| {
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
        let metadata = self.metadata.clone();
        Ok(Encoded::new(
            Header {
                layout: self.layout,
                grid: self.grid,
                seam_limit,
                table,
                metadata,
            },
            tiles,
        ))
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

    /// The PSNR of the color channels, as a decoder will see them.
    fn psnr(&self, encoded: &Encoded) -> Result<f64> {
        let (file, layout) = (encoded.as_file(), &self.layout);
        let mut total = 0u128;
        for band in file.bands(layout.area()) {
            let decoded = file.decode(self.runner, band)?;
            let rows = ((1 << 16) / band.width).max(1);
            let parts = band
                .rows()
                .step_by(rows)
                .zip(decoded.chunks(rows * band.width * layout.pixel_bytes()));
            let errors = self.runner.map(parts, |(top, decoded)| {
                let original = self.image.pixels(band.overlap(&Rect {
                    top,
                    height: rows,
                    ..band
                }))?;
                let [a, b] =
                    [&original, decoded].map(|pixels| layout.samples(pixels, 0..layout.colors()));
                Ok(a.iter()
                    .zip(b)
                    .map(|(a, b)| u64::from(u32::from(a.abs_diff(b)).pow(2)))
                    .sum::<u64>())
            })?;
            total += errors.into_iter().map(u128::from).sum::<u128>();
        }
        let mean = total as f64 / (layout.area().pixels() * layout.colors()) as f64;
        Ok(10.0 * (f64::from(layout.largest_sample()).powi(2) / mean).log10())
    }

    fn with_psnr(&self, decibels: f64) -> Result<Encoded> {
        let error = f64::from(self.layout.largest_sample()) * 10f64.powf(-decibels / 20.0);
        let per_error = match (self.layout.bits, self.options.tune) {
            (16, _) => 12f64.sqrt(),
            (_, Tune::Psnr) => 1.7,
            (_, Tune::Ssim) => 0.9,
        };
        // The margin keeps the promise however the caller rounds.
        let spare = |file: &Encoded| Ok(self.psnr(file)? - decibels - 1e-6);
        let search = Search {
            first: (per_error * error) as f32,
            slope: -6.5,
            enough: 0.05,
        };
        match search.run(self, spare)? {
            Ok(file) if self.layout.bits == 8 => Ok(file),
            Ok(file) => Ok(std::cmp::min_by_key(
                self.file(Recipe::Lossless)?,
                file,
                Encoded::size,
            )),
            Err(_) => self.file(Recipe::Lossless),
        }
    }

    fn within(&self, limit: usize) -> Result<Encoded> {
        let exact = self.file(Recipe::Lossless)?;
        if exact.size() <= limit {
            return Ok(exact);
        }
        let exact_size = exact.size();
        drop(exact);
        let first = self.coarseness_range()[0] * 1.5 * exact_size as f32 / limit as f32;
        let spare = |file: &Encoded| Ok((limit as f64 / file.size() as f64).ln());
        Search {
            first,
            slope: 1.1,
            enough: 0.01,
        }
        .run(self, spare)?
        .map_err(|smallest| {
            let kept = if self.layout.has_alpha() {
                "its header, metadata and exact alpha"
            } else {
                "its header and metadata"
            };
            Error::invalid(format!(
                "max_bytes={limit} is impossible: with {kept}, this image takes at least {} bytes",
                smallest.min(exact_size)
            ))
        })
    }
}

/// A secant search, over the logarithm of the coarseness, for a file with little to spare.
struct Search {
    first: f32,
    /// How the spare is expected to change with that logarithm.
    slope: f64,
    enough: f64,
}

impl Search {
    const TRIES: usize = 8;

    /// The tightest file whose spare is not negative, or else the size of the safest file.
    fn run(
        &self,
        encoder: &Encoder,
        spare: impl Fn(&Encoded) -> Result<f64>,
    ) -> Result<std::result::Result<Encoded, usize>> {
        let [finest, coarsest] = encoder.coarseness_range().map(|c| f64::from(c).ln());
        let (safest, boldest) = if self.slope < 0.0 {
            (finest, coarsest)
        } else {
            (coarsest, finest)
        };
        let mut at = f64::from(self.first).ln().clamp(finest, coarsest);
        let (mut best, mut passed, mut failed) = (None, None, None);
        let mut last: Option<(f64, f64)> = None;
        for tried in 1.. {
            let file = encoder.file_at(at.exp() as f32)?;
            let found = spare(&file)?;
            if found >= 0.0 {
                (best, passed) = (Some(file), Some(at));
            } else if at == safest {
                return Ok(Err(file.size()));
            } else {
                failed = Some(at);
            }
            if (0.0..=self.enough).contains(&found)
                || passed == Some(boldest)
                || (tried >= Self::TRIES && passed.is_some())
            {
                break;
            }
            let miss =
                (found - self.enough / 2.0).clamp(-2.0 * self.slope.abs(), 2.0 * self.slope.abs());
            let measured = last.map_or(1.0, |(before, missed)| {
                (miss - missed) / (at - before) / self.slope
            });
            let slope = self.slope
                * if measured.is_finite() {
                    measured.clamp(0.2, 3.0)
                } else {
                    1.0
                };
            last = Some((at, miss));
            at = (at - miss / slope).clamp(finest, coarsest);
            match (passed, failed) {
                (Some(a), Some(b)) if (at - a) * (at - b) >= 0.0 => at = (a + b) / 2.0,
                (None, _) if tried >= 2 * Self::TRIES => at = safest,
                _ => {}
            }
        }
        Ok(best.ok_or(0))
    }
}
