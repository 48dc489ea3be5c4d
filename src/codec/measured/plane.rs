//! The numbers of one band, with margins, so that every number has all its neighbors.

use crate::codec::holes::Holes;
use crate::error::Result;
use crate::memory;

/// The rows above the first, and the columns on each side.
const MARGIN: usize = 2;

#[derive(Clone)]
pub struct Plane {
    pub values: Vec<u32>,
    width: usize,
    height: usize,
}

impl Plane {
    pub fn zeros((width, height): (usize, usize)) -> Result<Self> {
        Ok(Self {
            values: memory::filled(0, (width + 2 * MARGIN) * (height + MARGIN))?,
            width,
            height,
        })
    }

    /// The plane of `numbers`, with its holes and margins filled as a decoder would fill them.
    pub fn of(size: (usize, usize), numbers: &[u32], holes: &Holes) -> Result<Self> {
        let mut plane = Self::zeros(size)?;
        for (y, row) in numbers.chunks(plane.width).enumerate() {
            let start = plane.begin_row(y);
            plane.values[start..][..row.len()].copy_from_slice(row);
            let in_row = holes.in_row(y, row.len());
            for x in (0..in_row.len()).filter(|&x| in_row[x] == [1]) {
                let from_above = Self::is_filled_from_above(holes, (y, x), row.len());
                let back = if from_above { plane.stride() } else { 1 };
                plane.values[start + x] = plane.values[start + x - back];
            }
        }
        Ok(plane)
    }

    /// The width and the height.
    pub fn size(&self) -> (usize, usize) {
        (self.width, self.height)
    }

    /// How far a value lies from the one below it.
    pub fn stride(&self) -> usize {
        self.width + 2 * MARGIN
    }

    /// Where row `y` starts among the values.
    pub fn start(&self, y: usize) -> usize {
        (y + MARGIN) * self.stride() + MARGIN
    }

    /// Fills the margins that row `y` looks at from the row above, and returns the row's start.
    pub fn begin_row(&mut self, y: usize) -> usize {
        let (start, above) = (self.start(y), self.start(y) - self.stride());
        let (first, last) = (self.values[above], self.values[above + self.width - 1]);
        self.values[start - MARGIN..start].fill(first);
        self.values[above - MARGIN..above].fill(first);
        self.values[above + self.width..][..MARGIN].fill(last);
        start
    }

    /// Fills the last row's left margin as that of every other row is, for later bands to look at.
    pub fn finish(&mut self) {
        let start = self.start(self.height - 1);
        self.values[start - 1] = self.values[start];
    }

    /// A hole takes the number above it, or the one on its left if that above is a hole too.
    #[inline(always)]
    pub fn is_filled_from_above(holes: &Holes, (y, x): (usize, usize), width: usize) -> bool {
        y > 0 && !holes.contains((y - 1) * width + x)
    }

    /// The numbers without the margins.
    pub fn numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = memory::reserved(self.width * self.height)?;
        for y in 0..self.height {
            numbers.extend(&self.values[self.start(y)..][..self.width]);
        }
        Ok(numbers)
    }
}
