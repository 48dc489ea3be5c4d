//! Images as bytes: rows of pixels, whose samples are in the processor's byte order.

use std::ops::Range;

use super::rect::Rect;
use crate::error::{Error, Result};
use crate::memory;

/// What a sample is.
///
/// The methods work on *words*: an unsigned sample is its own word, a signed one is 32,768 less
/// than its word, and the word of a float is its bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SampleType {
    /// One bit, in a byte that is 0 or not.
    Bool,
    /// 8 bits without a sign.
    U8,
    /// 16 bits without a sign.
    U16,
    /// 16 bits with a sign.
    I16,
    /// A float of 32 bits.
    F32,
}

impl SampleType {
    /// Each type with its name in NumPy.
    pub const NAMED: [(&str, Self); 5] = [
        ("bool", Self::Bool),
        ("uint8", Self::U8),
        ("uint16", Self::U16),
        ("int16", Self::I16),
        ("float32", Self::F32),
    ];
    pub(super) const SIGNED_OFFSET: u16 = 1 << 15;

    /// The bytes that a sample takes in memory.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether no sample can be negative.
    pub fn is_unsigned(self) -> bool {
        !matches!(self, Self::I16 | Self::F32)
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::U8 => 8,
            Self::U16 | Self::I16 => 16,
            Self::F32 => 32,
        }
    }

    /// For integers.
    pub(super) fn largest_word(self) -> u16 {
        ((1u64 << self.bits()) - 1) as u16
    }

    #[inline(always)]
    pub(super) fn value(self, word: u32) -> f64 {
        match self {
            Self::F32 => f32::from_bits(word).into(),
            Self::I16 => f64::from(word) - f64::from(Self::SIGNED_OFFSET),
            _ => word.into(),
        }
    }

    /// The word of the nearest sample.
    #[inline(always)]
    pub(super) fn word(self, value: f64) -> u32 {
        match self {
            Self::F32 => (value as f32).to_bits(),
            _ => ((value - self.value(0) + 0.5) as u32).min(self.largest_word().into()),
        }
    }

    /// `value` as precisely as a float sample holds it. For integers it is left alone.
    pub(super) fn as_stored(self, value: f64) -> f64 {
        match self {
            Self::F32 => self.value(self.word(value)),
            _ => value,
        }
    }
}

/// The size and kind of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// In pixels.
    pub height: usize,
    /// In pixels.
    pub width: usize,
    /// The samples of a pixel. Beside alpha, one is gray, three are RGB, and others are bands.
    pub channels: usize,
    /// What each sample is.
    pub sample: SampleType,
    /// Whether the last channel is alpha.
    pub alpha: bool,
}

impl Layout {
    /// The most pixels along a side.
    pub const LONGEST_SIDE: usize = (1 << 31) - 1;
    /// The most samples in a pixel.
    pub const MOST_CHANNELS: usize = (1 << 16) - 1;

    /// An image that has alpha if it can: as the last of two or four unsigned channels.
    pub fn new(height: usize, width: usize, channels: usize, sample: SampleType) -> Self {
        Self {
            height,
            width,
            channels,
            sample,
            alpha: matches!(channels, 2 | 4) && sample.is_unsigned(),
        }
    }

    /// Bytes a pixel.
    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample.bytes()
    }

    /// The whole image.
    pub fn area(&self) -> Rect {
        Rect::spanning(0..self.height, 0..self.width)
    }

    /// An image of the same kind, with the size of `area`.
    pub(super) fn of(&self, area: Rect) -> Self {
        Self {
            height: area.height,
            width: area.width,
            ..*self
        }
    }

    /// How many channels are not alpha.
    pub(super) fn colors(&self) -> usize {
        self.channels - usize::from(self.alpha)
    }

    /// Empty if there is none.
    pub(super) fn alpha_channel(&self) -> Range<usize> {
        self.colors()..self.channels
    }

    pub(super) fn is_gray_or_rgb(&self) -> bool {
        matches!(self.colors(), 1 | 3)
    }

    pub(super) fn is_8_bit_picture(&self) -> bool {
        self.sample == SampleType::U8 && self.is_gray_or_rgb()
    }

    /// The channels that share a lossless stream: red, green and blue do, and bands do not.
    pub(super) fn color_groups(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = if self.colors() == 3 { 3 } else { 1 };
        let firsts = (0..self.colors()).step_by(len);
        firsts.map(move |first| first..first + len)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Self {
            height,
            width,
            channels,
            sample,
            alpha,
        } = *self;
        let sides = 1..=Self::LONGEST_SIDE;
        let cause = if !sides.contains(&height) || !sides.contains(&width) {
            format!(
                "has the shape {height}×{width}, but each side must be from 1 to {} pixels",
                sides.end()
            )
        } else if !(1..=Self::MOST_CHANNELS).contains(&channels) {
            let most = Self::MOST_CHANNELS;
            format!("has {channels} channels in its shape, but must have 1 to {most}")
        } else if alpha && !Self::new(height, width, channels, sample).alpha {
            "can have alpha only as the last of 2 or 4 channels of bool, uint8 or uint16".to_owned()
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
