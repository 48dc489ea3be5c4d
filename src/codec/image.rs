//! Images as bytes: rows of pixels, whose 16-bit samples are in the processor's byte order.

use super::rect::Rect;
use crate::error::{Error, Result};
use crate::memory;

/// The size and kind of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// In pixels.
    pub height: usize,
    /// In pixels.
    pub width: usize,
    /// 1: gray, 2: gray and alpha, 3: RGB, 4: RGBA.
    pub channels: usize,
    /// Bits a sample: 1, 8 or 16. A sample of 1 bit takes a byte, which is 0 or not.
    pub bits: u32,
}

impl Layout {
    /// The most pixels along a side.
    pub const LONGEST_SIDE: usize = (1 << 31) - 1;

    /// Bytes a sample.
    pub fn sample_bytes(&self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    /// Bytes a pixel.
    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample_bytes()
    }

    /// The whole image.
    pub fn area(&self) -> Rect {
        Rect {
            top: 0,
            left: 0,
            height: self.height,
            width: self.width,
        }
    }

    /// The channels that are not alpha: 1 or 3.
    pub(super) fn colors(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    pub(super) fn has_alpha(&self) -> bool {
        self.channels > self.colors()
    }

    pub(super) fn largest_sample(&self) -> u16 {
        ((1u32 << self.bits) - 1) as u16
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Self {
            height,
            width,
            channels,
            bits,
        } = *self;
        let sides = 1..=Self::LONGEST_SIDE;
        let cause = if !sides.contains(&height) || !sides.contains(&width) {
            format!(
                "is {height}×{width} pixels, but each side must be from 1 to {}",
                sides.end()
            )
        } else if !(1..=4).contains(&channels) {
            format!("has {channels} channels, but must have 1 to 4")
        } else if ![1, 8, 16].contains(&bits) {
            format!("has {bits} bits a sample, but must have 1, 8 or 16")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the image {cause}")))
    }
}

/// An image that can be read a rectangle at a time, so that it need not fit in memory.
pub trait Source: Sync {
    /// Its size and kind.
    fn layout(&self) -> Layout;

    /// Fills `pixels` with those of `area`.
    fn read(&self, area: Rect, pixels: &mut [u8]);

    /// The pixels of `area`.
    fn pixels(&self, area: Rect) -> Result<Vec<u8>> {
        let mut pixels = memory::filled(0, area.pixels() * self.layout().pixel_bytes())?;
        self.read(area, &mut pixels);
        Ok(pixels)
    }
}

/// An image in one slice.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    layout: Layout,
    pixels: &'a [u8],
}

impl<'a> Image<'a> {
    /// The image whose rows stand one after another in `pixels`.
    pub fn new(layout: Layout, pixels: &'a [u8]) -> Result<Self> {
        layout.validate()?;
        if layout.area().pixels().checked_mul(layout.pixel_bytes()) == Some(pixels.len()) {
            Ok(Self { layout, pixels })
        } else {
            Err(Error::invalid("the pixels do not fill the image exactly"))
        }
    }
}

impl Source for Image<'_> {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn read(&self, area: Rect, pixels: &mut [u8]) {
        let rows = pixels.chunks_exact_mut(area.width * self.layout.pixel_bytes());
        for (to, from) in rows.zip(self.layout.area().crop(self.pixels, area)) {
            to.copy_from_slice(from);
        }
    }
}
