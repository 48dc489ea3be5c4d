//! The method for measurements: any number of bands of any type, exact or within a bound.
//!
//! The bands follow each other in one range-coded stream, and share its models. Each passes three
//! stages:
//!
//! 1. [`Holes`](super::holes::Holes) are set aside.
//! 2. The other samples become whole numbers from 0 on a [`Ruler`].
//! 3. Each number is predicted from its neighbors and from the two bands before it. The difference
//!    is rounded as far as the bound allows, and coded.

mod differences;
mod plane;
mod predictor;
mod ruler;

use self::differences::{Differences, Rule};
use self::plane::Plane;
use self::predictor::Predictor;
pub use self::ruler::Precision;
use self::ruler::Ruler;
use super::entropy::range::{Decoder, Encoder};
use super::holes::Holes;
use super::image::SampleType;
use crate::error::Result;
use crate::simd::Level;

/// The encoder tries its choices on the first rows of every so many.
const TRIAL_PERIOD: usize = 64;
/// How many rows those are.
const TRIAL_ROWS: usize = 6;

/// What the bands of a tile hand on to each other.
pub struct Bands<C> {
    level: Level,
    coder: C,
    sample: SampleType,
    differences: Differences,
    /// The last band's numbers, and those of the band before it.
    earlier: [Plane; 2],
}

impl<C> Bands<C> {
    fn new(level: Level, coder: C, sample: SampleType, size: (usize, usize)) -> Result<Self> {
        Ok(Self {
            level,
            coder,
            sample,
            differences: Differences::new(&Plane::zeros(size)?)?,
            earlier: [Plane::zeros(size)?, Plane::zeros(size)?],
        })
    }

    fn remember(&mut self, mut plane: Plane) {
        plane.finish();
        self.earlier.swap(0, 1);
        self.earlier[0] = plane;
    }
}

impl Bands<Encoder> {
    /// Starts the stream of a tile of this width and height.
    pub fn writer(level: Level, sample: SampleType, size: (usize, usize)) -> Result<Self> {
        Self::new(level, Encoder::default(), sample, size)
    }

    /// Codes the next band. Samples that the ruler cannot hold are added to `holes`.
    pub fn write(&mut self, words: &[u32], holes: &mut Holes, precision: Precision) -> Result<()> {
        let (ruler, numbers) = Ruler::fit(self.sample, words, holes, precision)?;
        let ranked = ruler.ranked(&numbers, holes)?;
        let mut choices = Vec::new();
        for (ruler, numbers) in std::iter::once((ruler, numbers)).chain(ranked) {
            let plane = Plane::of(self.earlier[0].size(), &numbers, holes)?;
            let linear = Predictor::fit(&plane, &self.earlier, holes, ruler.step());
            let [median, linear] = [Predictor::Median, linear].map(|predictor| {
                let bytes = self.estimate(&ruler, &predictor, &plane, holes)?;
                Result::Ok((bytes, predictor))
            });
            let (bytes, predictor) = std::cmp::min_by_key(median?, linear?, |trial| trial.0);
            choices.push((bytes, ruler, predictor, plane));
        }
        let best = choices.into_iter().min_by_key(|choice| choice.0);
        let (_, mut ruler, mut predictor, mut plane) = best.expect("the first ruler is a choice");
        ruler.code(self.level, &mut self.coder, usize::MAX)?;
        predictor.code(&mut self.coder);
        let rule = Rule::new(&ruler, &predictor, &self.earlier, holes);
        let rows = 0..plane.size().1;
        self.differences
            .code(self.level, &mut self.coder, &rule, &mut plane, rows);
        self.remember(plane);
        Ok(())
    }

    /// About how many bytes a band would take.
    fn estimate(
        &self,
        ruler: &Ruler,
        predictor: &Predictor,
        plane: &Plane,
        holes: &Holes,
    ) -> Result<usize> {
        let (mut coder, mut plane) = (Encoder::default(), plane.clone());
        ruler.clone().code(self.level, &mut coder, usize::MAX)?;
        predictor.clone().code(&mut coder);
        let (start, height) = (coder.written(), plane.size().1);
        let rows = (0..height).filter(|y| (y + height / 2) % TRIAL_PERIOD.min(height) < TRIAL_ROWS);
        let (rule, tried) = (
            Rule::new(ruler, predictor, &self.earlier, holes),
            rows.clone().count(),
        );
        self.differences
            .clone()
            .code(self.level, &mut coder, &rule, &mut plane, rows);
        Ok(start + (coder.written() - start) * height / tried)
    }

    pub fn finish(self) -> Vec<u8> {
        self.coder.finish()
    }
}

impl<'a> Bands<Decoder<'a>> {
    /// Opens the stream of a tile of this width and height.
    pub fn reader(
        level: Level,
        bytes: &'a [u8],
        sample: SampleType,
        size: (usize, usize),
    ) -> Result<Self> {
        Self::new(level, Decoder::new(bytes), sample, size)
    }

    /// The words of the next band. Those of its holes mean nothing.
    pub fn read(&mut self, holes: &Holes) -> Result<Vec<u32>> {
        let (mut ruler, mut predictor) = (Ruler::default(), Predictor::Median);
        let (width, height) = self.earlier[0].size();
        ruler.code(self.level, &mut self.coder, width * height)?;
        predictor.code(&mut self.coder);
        let mut plane = Plane::zeros((width, height))?;
        let rule = Rule::new(&ruler, &predictor, &self.earlier, holes);
        self.differences
            .code(self.level, &mut self.coder, &rule, &mut plane, 0..height);
        let mut words = plane.numbers()?;
        ruler.read_off(self.sample, &mut words);
        self.remember(plane);
        Ok(words)
    }
}
