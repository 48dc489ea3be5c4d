//! Finding the coarseness that meets a wanted PSNR or size.

use super::container::Encoded;
use super::grid::Grid;
use super::image::Source;
use super::raster::Raster;
use super::rect::Rect;
use crate::error::Result;
use crate::parallel::Runner;

/// A secant search, over the logarithm of the coarseness, for a file with little to spare.
pub struct Search {
    /// The finest coarseness and the coarsest.
    pub range: [f32; 2],
    pub first: f32,
    /// How the spare is expected to change with that logarithm.
    pub slope: f64,
    /// A spare that ends the search.
    pub enough: f64,
}

/// How a [`Search`] ended.
pub enum Outcome {
    /// The tightest file whose spare is not negative.
    Met(Encoded),
    /// The safest file, which still falls short.
    Missed(Encoded),
}

impl Search {
    const TRIES: usize = 8;

    /// `attempt` gives the file at a coarseness, and its spare.
    pub fn run(&self, attempt: impl Fn(f32) -> Result<(Encoded, f64)>) -> Result<Outcome> {
        let ([finest, coarsest], usual) = (self.range.map(|c| f64::from(c).ln()), self.slope);
        let (safest, boldest) = if usual < 0.0 {
            (finest, coarsest)
        } else {
            (coarsest, finest)
        };
        let mut at = f64::from(self.first).ln().min(coarsest);
        // Fine attempts are the slowest, so a first guess that is nearly the finest moves to that
        // end. If the goal cannot be met at all, this one attempt then shows it.
        if at < finest + 0.2 {
            at = finest;
        }
        let (mut passed, mut failed, mut last) = (None::<(f64, Encoded)>, None, None::<(f64, f64)>);
        let mut tried = 0;
        loop {
            let (file, spare) = attempt(at.exp() as f32)?;
            tried += 1;
            let miss = (spare - self.enough / 2.0).clamp(-2.0 * usual.abs(), 2.0 * usual.abs());
            let measured = last
                .replace((at, miss))
                .map(|(before, missed)| (miss - missed) / (at - before) / usual);
            let steepness = measured.filter(|ratio| ratio.is_finite()).unwrap_or(1.0);
            let mut next =
                (at - miss / (usual * steepness.clamp(0.2, 3.0))).clamp(finest, coarsest);
            if spare >= 0.0 && (spare <= self.enough || at == boldest) {
                return Ok(Outcome::Met(file));
            } else if spare >= 0.0 {
                passed = Some((at, file));
            } else if at == safest {
                return Ok(Outcome::Missed(file));
            } else {
                failed = Some(at);
            }
            if let Some((_, file)) = passed.take_if(|_| tried >= Self::TRIES) {
                return Ok(Outcome::Met(file));
            }
            match (&passed, failed) {
                (Some((a, _)), Some(b)) if (next - a) * (next - b) >= 0.0 => next = (a + b) / 2.0,
                (None, _) if tried >= 2 * Self::TRIES => next = safest,
                _ => {}
            }
            at = next;
        }
    }
}

/// The PSNR of the color channels, as a decoder will see them.
pub fn psnr(runner: &Runner, image: &dyn Source, encoded: &Encoded) -> Result<f64> {
    let (file, layout) = (encoded.as_file(), image.layout());
    let mut total = 0u128;
    for band in file.bands(layout.area()) {
        let decoded = file.decode(runner, band, 0)?;
        let (parts, mut rest) = (Grid::bands(Rect { top: 0, ..band }, 1 << 16), &decoded[..]);
        let parts = parts.tiles().map(|part| {
            let decoded = rest.split_off(..part.pixels() * layout.pixel_bytes());
            (
                Rect {
                    top: band.top + part.top,
                    ..part
                },
                decoded.unwrap_or_default(),
            )
        });
        let errors = runner.map(parts, |(part, decoded)| {
            let colors =
                |pixels| Raster::new(&layout, pixels, part.width, 0..layout.colors()).values;
            let original = image.pixels(part)?;
            let pairs = colors(&original).into_iter().zip(colors(decoded));
            Ok(pairs
                .map(|(a, b)| u64::from(u32::from(a.abs_diff(b)).pow(2)))
                .sum::<u64>())
        })?;
        total += errors.into_iter().map(u128::from).sum::<u128>();
    }
    let mean = total as f64 / (layout.area().pixels() * layout.colors()) as f64;
    Ok(10.0 * (f64::from(layout.sample.largest_word()).powi(2) / mean).log10())
}
