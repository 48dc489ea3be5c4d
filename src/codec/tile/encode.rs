//! Coding a tile by the smallest of the methods that suit it.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCKS, DEEP, INDEXED, LOSSLESS, MEASURED, PERCEPTUAL, PYRAMID};
use crate::codec::blocks::BlockBook;
use crate::codec::bytes::put_sized;
use crate::codec::container::Encoded;
use crate::codec::entropy::range::Encoder;
use crate::codec::holes::{HoleStream, Holes};
use crate::codec::image::{Layout, SampleType};
use crate::codec::lossless::{self, indexed};
use crate::codec::measured::{Bands, Precision};
use crate::codec::options::Options;
use crate::codec::pyramid::{self, Settings, Syntax};
use crate::codec::raster::{self, Raster};
use crate::error::Result;
use crate::memory;
use crate::parallel::Runner;
use crate::search::Searcher;

/// From this effort, exact pictures also try the slower method for measurements.
const THOROUGH_EFFORT: usize = 7;
/// Rounding to within this many times the deep pyramid's scale leaves the same squared error.
const BOUND_A_SCALE: f64 = 1.25;
/// Below this scale, rounding can beat the deep pyramid on any samples.
const NEARLY_EXACT_SCALE: f32 = 1.0;

/// How the channels that are not alpha are coded.
#[derive(Clone, Copy)]
pub enum Recipe<'a> {
    Lossless,
    /// For 8-bit pictures. The tile is exact unless loss shrinks it to less than this share.
    Pyramid(Settings, f64),
    /// For other integers, with the scale in their own units. Holes stay exact.
    Deep(f32),
    /// No sample is further off than this.
    Bounded(f64),
    /// For 1 bit: each square with this side takes the value of its majority, then lossless.
    Coarsened(usize),
    Blocks(&'a Arc<BlockBook>, &'a Searcher),
}

/// The pixels of a tile on their way to its bytes.
pub struct Tile<'a> {
    runner: &'a Runner<'a>,
    options: &'a Options,
    /// With the tile's own height and width.
    layout: Layout,
    pixels: &'a [u8],
    /// The sized stream of the alpha channel, or nothing.
    alpha: Vec<u8>,
}

fn shorter(first: Vec<u8>, second: Option<Vec<u8>>) -> Vec<u8> {
    second.filter(|s| s.len() < first.len()).unwrap_or(first)
}

impl<'a> Tile<'a> {
    pub fn new(
        runner: &'a Runner,
        options: &'a Options,
        layout: Layout,
        pixels: &'a [u8],
    ) -> Result<Self> {
        let mut alpha = Vec::new();
        if layout.alpha {
            let raster = Raster::new(&layout, pixels, layout.width, layout.alpha_channel());
            put_sized(&mut alpha, &lossless::encode(runner.level(), raster)?);
        }
        Ok(Self {
            runner,
            options,
            layout,
            pixels,
            alpha,
        })
    }

    pub fn encode(&self, recipe: Recipe) -> Result<Vec<u8>> {
        let colors = || self.raster(0..self.layout.colors());
        match recipe {
            Recipe::Lossless => Ok(self.exact(usize::MAX)?.expect("no tile is that long")),
            Recipe::Pyramid(settings, share) => self.pyramid_or_exact(colors(), &settings, share),
            Recipe::Deep(scale) => self.deep(scale),
            Recipe::Bounded(bound) => {
                let bounded = self.measured(bound, false)?;
                let exact = self.exact_drawing(bounded.len())?;
                Ok(shorter(bounded, exact))
            }
            Recipe::Coarsened(side) => {
                let tile = self.lossless(usize::MAX, |raster| raster.coarsened(side))?;
                Ok(tile.expect("no tile is that long"))
            }
            Recipe::Blocks(book, searcher) => {
                self.framed(BLOCKS, &book.encode(self.runner, searcher, &colors())?)
            }
        }
    }

    /// The smallest exact tile, unless it takes more than `budget` bytes.
    pub fn exact(&self, mut budget: usize) -> Result<Option<Vec<u8>>> {
        let Layout {
            sample, channels, ..
        } = self.layout;
        let is_picture = self.layout.is_gray_or_rgb() && sample.is_unsigned();
        let mut best = None;
        let mut offer = |attempt: &dyn Fn(usize) -> Result<Option<Vec<u8>>>| {
            if let Some(tile) = attempt(budget)?.filter(|tile| tile.len() <= budget) {
                (budget, best) = (tile.len() - 1, Some(tile));
            }
            Result::Ok(())
        };
        if channels <= 4 && sample != SampleType::F32 {
            offer(&|budget| {
                let stream = indexed::encode_within(&self.raster(0..channels), budget)?;
                stream.map(|s| self.framed(INDEXED, &s)).transpose()
            })?;
        }
        if is_picture || sample == SampleType::Bool || self.is_drawing() {
            offer(&|budget| self.lossless(budget, |raster| raster))?;
        }
        // When an exact tile is only compared with a lossy one, the slower method is not worth it.
        let is_thorough = self.options.effort >= THOROUGH_EFFORT && self.options.is_exact();
        if sample != SampleType::Bool && (!is_picture || is_thorough) {
            offer(&|_| self.measured(0.0, false).map(Some))?;
        }
        Ok(best)
    }

    /// [`Self::exact`], tried only where it has a chance against loss.
    fn exact_drawing(&self, budget: usize) -> Result<Option<Vec<u8>>> {
        if self.is_drawing() {
            self.exact(budget)
        } else {
            Ok(None)
        }
    }

    fn is_drawing(&self) -> bool {
        let first = self.layout.color_groups().next().unwrap_or_default();
        self.layout.sample != SampleType::F32 && lossless::is_drawing(&self.raster(first))
    }

    fn hole(&self) -> Option<f64> {
        let sample = self.layout.sample;
        self.options.hole.map(|hole| sample.as_stored(hole))
    }

    fn size(&self) -> (usize, usize) {
        (self.layout.width, self.layout.height)
    }

    fn raster(&self, channels: Range<usize>) -> Raster {
        Raster::new(&self.layout, self.pixels, self.layout.width, channels)
    }

    fn framed(&self, method: u8, body: &[u8]) -> Result<Vec<u8>> {
        let alpha = if method == INDEXED {
            &[][..]
        } else {
            &self.alpha
        };
        let mut tile = Encoded::tile_with_room(method, alpha.len() + body.len())?;
        tile.extend(alpha);
        tile.extend(body);
        Ok(tile)
    }

    fn with_holes(&self, method: u8, holes: HoleStream<Encoder>, body: &[u8]) -> Result<Vec<u8>> {
        let mut both = Vec::new();
        put_sized(&mut both, &holes.coder.finish());
        both.extend(body);
        self.framed(method, &both)
    }

    fn lossless(
        &self,
        budget: usize,
        change: impl Fn(Raster) -> Raster,
    ) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        for group in self.layout.color_groups() {
            let is_last = group.end == self.layout.colors();
            let left = budget.saturating_sub(self.alpha.len() + body.len());
            match lossless::encode_within(self.runner.level(), change(self.raster(group)), left)? {
                Some(stream) if is_last => body.extend(stream),
                Some(stream) => put_sized(&mut body, &stream),
                None => return Ok(None),
            }
        }
        self.framed(LOSSLESS, &body).map(Some)
    }

    /// The likelier of the two goes first, and its size tells the other when to give up.
    fn pyramid_or_exact(&self, colors: Raster, settings: &Settings, share: f64) -> Result<Vec<u8>> {
        // A drawing takes up to about two bits a pixel.
        let drawing_bytes = self.alpha.len() + self.layout.area().pixels() / 4;
        let tried = lossless::is_drawing(&colors).then_some(drawing_bytes);
        let exact = tried.map(|bytes| self.exact(bytes)).transpose()?.flatten();
        let budget = exact.as_ref().map_or(usize::MAX, |exact| {
            ((share * exact.len() as f64) as usize).saturating_sub(self.alpha.len())
        });
        let pixels: Vec<u8> = colors.values.iter().map(|&sample| sample as u8).collect();
        let Some(stream) = pyramid::encode(self.runner, &pixels, self.size(), settings, budget)?
        else {
            return Ok(exact.expect("only a budget makes the pyramid give up"));
        };
        let method = match settings.syntax() {
            Syntax::Plain => PYRAMID,
            Syntax::Perceptual => PERCEPTUAL,
        };
        let lossy = self.framed(method, &stream)?;
        let worthwhile = (lossy.len() as f64 / share) as usize;
        let exact = match exact {
            None if Some(worthwhile) > tried => self.exact(worthwhile)?,
            exact => exact.filter(|exact| exact.len() <= worthwhile),
        };
        Ok(exact.unwrap_or(lossy))
    }

    fn measured(&self, bound: f64, loose: bool) -> Result<Vec<u8>> {
        let (level, sample) = (self.runner.level(), self.layout.sample);
        let hole = self.hole();
        let precision = Precision { bound, loose, hole };
        let mut bands = Bands::writer(level, sample, self.size())?;
        let mut stream = HoleStream::new(level, Encoder::default(), self.size());
        for channel in 0..self.layout.colors() {
            self.runner.check()?;
            let mut words = raster::band(&self.layout, self.pixels, channel)?;
            // Where nothing is negative, 0 is the usual mark of a hole.
            let is_unsigned = || !words.iter().any(|&word| sample.value(word) < 0.0);
            let zero = (bound > 0.0 && !loose && is_unsigned()).then_some(0.0);
            let mut holes = Holes::find(sample, &words, [hole, zero])?;
            bands.write(&words, &mut holes, precision)?;
            stream.code_places(holes)?;
            stream.code_words(&mut words);
        }
        self.with_holes(MEASURED, stream, &bands.finish())
    }

    /// The deep pyramid, or rounding where that is smaller: near lossless, and on depth.
    fn deep(&self, scale: f32) -> Result<Vec<u8>> {
        let rounded = || self.measured(BOUND_A_SCALE * f64::from(scale), true);
        let may_win = self.layout.colors() == 1 || scale < NEARLY_EXACT_SCALE;
        let lossy = shorter(
            self.deep_pyramid(scale)?,
            may_win.then(rounded).transpose()?,
        );
        let exact = self.exact_drawing(lossy.len())?;
        Ok(shorter(lossy, exact))
    }

    fn deep_pyramid(&self, scale: f32) -> Result<Vec<u8>> {
        let (colors, size) = (self.layout.colors(), self.size());
        let mut stream = HoleStream::new(self.runner.level(), Encoder::default(), size);
        let mut samples = memory::filled(0, self.layout.area().pixels() * colors)?;
        for channel in 0..colors {
            let mut words = raster::band(&self.layout, self.pixels, channel)?;
            let holes = Holes::find(self.layout.sample, &words, [self.hole(), None])?;
            stream.code_places(holes.clone())?;
            stream.code_words(&mut words);
            holes.cover(&mut words, size.0);
            for (pixel, word) in samples.chunks_exact_mut(colors).zip(words) {
                pixel[channel] = word as u16;
            }
        }
        let body = pyramid::encode_deep(self.runner, &samples, size, scale)?;
        self.with_holes(DEEP, stream, &body)
    }
}
