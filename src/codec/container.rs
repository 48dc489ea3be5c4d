//! The `.koh` file. `docs/koh-format.md` specifies all of it.
//!
//! ```text
//! 4 bytes   0x8B 'K' 'O' 'H'
//! 1 byte    version: 2. Version 1 is a subset of it, and is read alike.
//! sized     the header:
//!   numbers   height, width, channels, bits, flags, tile height, tile width, seam limit
//!   number    the word that marks holes; only with the flag NAMED_HOLE
//!   sized     the table of method "blocks", or nothing
//!   number    how many pieces of metadata; for each, a sized name and a sized value
//!   numbers   the length of each tile, row by row
//! 4 bytes   CRC-32 of all the above
//! tiles     each followed by the CRC-32 of its number (4 bytes) and its bytes
//! ```
//!
//! Checksums and the tile's number are little-endian. "Sized" is a number, then that many bytes.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::BlockBook;
use super::bytes::{Cursor, LONGEST_NUMBER, damaged, put_number, put_sized};
use super::grid::Grid;
use super::image::{Layout, SampleType};
use crate::error::{Error, Result};
use crate::memory;

/// The first bytes of every file.
pub const MAGIC: [u8; 4] = *b"\x8bKOH";
/// So many first bytes of a file are enough for [`File::header_size`].
pub const PREFIX_BYTES: usize = MAGIC.len() + 1 + LONGEST_NUMBER;
const VERSION: u8 = 2;
const CHECKSUM_BYTES: usize = 4;

/// The flag for a single channel that is an axis of its own.
const CHANNEL_AXIS: usize = 1;
/// The flag for a last channel that could be alpha, but is not.
const NO_ALPHA: usize = 2;
/// The flag for samples that can be negative.
const SIGNED: usize = 4;
/// The flag for a value that the writer named as the mark of holes.
const NAMED_HOLE: usize = 8;

/// What a file says beside its pixels.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metadata<'a> {
    /// Whether a single channel is an axis of its own, as in the shape (H, W, 1).
    pub channel_axis: bool,
    /// Named values that decoding does not depend on, such as an ICC profile.
    pub entries: Vec<(&'a str, &'a [u8])>,
}

/// What decoding a tile depends on.
#[derive(Clone)]
pub struct Header {
    pub layout: Layout,
    pub grid: Grid,
    /// The largest step between two tiles that is smoothed. 0 for none.
    pub seam_limit: u8,
    pub book: Option<Arc<BlockBook>>,
    /// The word of the samples that a reduced image leaves out of its means.
    pub hole: Option<u32>,
    /// Whether RGB pixels are decoded to four bytes. This is the reader's choice, and not stored.
    pub padded: bool,
}

impl Header {
    /// The bytes of a decoded pixel.
    pub fn pixel_bytes(&self) -> usize {
        self.layout.pixel_bytes() + usize::from(self.padded)
    }
}

fn checksum(parts: [&[u8]; 2]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}

/// The fuzzer could not get past checksums, so its build ignores them.
fn verify(parts: [&[u8]; 2], stored: &[u8], what: &str) -> Result<()> {
    if checksum(parts) == stored || cfg!(fuzzing) {
        Ok(())
    } else {
        Err(damaged(&format!("the checksum of {what} is wrong")))
    }
}

/// A coded image, still in pieces so that it need not be held twice.
pub struct Encoded {
    start: Vec<u8>,
    header: Header,
    tiles: Vec<Vec<u8>>,
}

impl Encoded {
    /// `tiles` are without checksums.
    pub(super) fn new(
        header: Header,
        metadata: &Metadata,
        mut tiles: Vec<Vec<u8>>,
    ) -> Result<Self> {
        let fields = write_header(&header, metadata, &tiles)?;
        let mut start = memory::reserved(PREFIX_BYTES + fields.len() + CHECKSUM_BYTES)?;
        start.extend(MAGIC);
        start.push(VERSION);
        put_sized(&mut start, &fields);
        start.extend(checksum([&start, &[]]));
        for (number, tile) in (0u32..).zip(&mut tiles) {
            tile.extend(checksum([&number.to_le_bytes(), tile]));
        }
        Ok(Self {
            start,
            header,
            tiles,
        })
    }

    /// The first byte of a tile, with room for `len` more and the checksum.
    pub(super) fn tile_with_room(method: u8, len: usize) -> Result<Vec<u8>> {
        let mut tile = memory::reserved(1 + len + CHECKSUM_BYTES)?;
        tile.push(method);
        Ok(tile)
    }

    /// The parts of the file, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&self.start)
            .chain(&self.tiles)
            .map(Vec::as_slice)
    }

    /// The size of the file in bytes.
    pub fn size(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }

    /// The file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = memory::reserved(self.size())?;
        self.pieces().for_each(|piece| bytes.extend(piece));
        Ok(bytes)
    }

    pub(super) fn as_file(&self) -> File<'_> {
        File {
            header: self.header.clone(),
            metadata: Metadata::default(),
            starts: Vec::new(),
            tiles: self.tiles.iter().map(Vec::as_slice).collect(),
        }
    }
}

/// A file whose header has been read and checked. Each tile is checked when it is decoded.
pub struct File<'a> {
    pub(super) header: Header,
    metadata: Metadata<'a>,
    /// Where in the file each tile starts, and where the last one ends.
    starts: Vec<usize>,
    /// With their checksums. Those that have not been supplied are empty.
    tiles: Vec<&'a [u8]>,
}

/// A cursor at the length of the header.
fn after_version(bytes: &[u8]) -> Result<Cursor<'_>> {
    if !bytes.starts_with(&MAGIC[..bytes.len().min(MAGIC.len())]) {
        return Err(Error::invalid(
            "the data is not a .koh image: it starts with other bytes",
        ));
    }
    let mut cursor = Cursor::new(bytes);
    match cursor.take(MAGIC.len() + 1)?[MAGIC.len()] {
        1..=VERSION => Ok(cursor),
        version => Err(Error::invalid(format!(
            "the .koh data is of format version {version}, and this release reads up to version {VERSION}: it is damaged or needs a newer kohonen_rs"
        ))),
    }
}

impl<'a> File<'a> {
    /// Reads the header. An image of more than `max_pixels` is refused before anything is allocated.
    pub fn open(bytes: &'a [u8], max_pixels: usize) -> Result<Self> {
        let mut file = Self::without_tiles(bytes, bytes.len(), max_pixels)?;
        file.supply(0, bytes);
        Ok(file)
    }

    /// How many bytes come before the tiles of a file that starts with `prefix`.
    pub fn header_size(prefix: &[u8]) -> Result<usize> {
        let mut cursor = after_version(prefix)?;
        let len = cursor.number()?;
        Ok(prefix.len() - cursor.rest().len() + len + CHECKSUM_BYTES)
    }

    /// [`Self::open`] for a file of `size` bytes, of which only the `start` is at hand. Tiles must
    /// be [supplied](Self::supply) before they are decoded.
    pub fn without_tiles(start: &'a [u8], size: usize, max_pixels: usize) -> Result<Self> {
        let mut file = after_version(start)?;
        let mut fields = Cursor::new(file.sized()?);
        let checked = &start[..start.len() - file.rest().len()];
        verify([checked, &[]], file.take(CHECKSUM_BYTES)?, "the header")?;

        let (header, metadata) = read_header(&mut fields, max_pixels)?;
        let count = header.grid.count();
        if count > fields.rest().len().min(size / CHECKSUM_BYTES) {
            return Err(damaged("it is truncated"));
        }
        let mut starts = memory::filled(checked.len() + CHECKSUM_BYTES, count + 1)?;
        for number in 0..count {
            starts[number + 1] = starts[number].saturating_add(fields.number()? + CHECKSUM_BYTES);
        }
        if starts[count] > size {
            return Err(damaged("it is truncated"));
        }
        if !fields.rest().is_empty() || starts[count] < size {
            return Err(damaged("there are bytes after its end"));
        }
        Ok(Self {
            header,
            metadata,
            starts,
            tiles: memory::filled(&[][..], count)?,
        })
    }

    /// Takes the tiles that lie wholly in `bytes`, which stand at `offset` in the file.
    pub fn supply(&mut self, offset: usize, bytes: &'a [u8]) {
        for number in self.starts.partition_point(|&start| start < offset)..self.tiles.len() {
            let span = self.span(number..number + 1);
            let Some(tile) = bytes.get(span.start - offset..span.end - offset) else {
                break;
            };
            self.tiles[number] = tile;
        }
    }

    /// Where the tiles with these numbers lie in the file.
    pub(super) fn span(&self, numbers: Range<usize>) -> Range<usize> {
        self.starts[numbers.start]..self.starts[numbers.end]
    }

    /// Makes an 8-bit RGB image decode to four bytes a pixel, of which the last is 255.
    pub fn pad_pixels(&mut self) -> Result<()> {
        let layout = self.layout();
        if (layout.channels, layout.sample) != (3, SampleType::U8) {
            return Err(Error::invalid("only 8-bit RGB pixels can be padded"));
        }
        self.header.padded = true;
        Ok(())
    }

    /// The size and kind of the image.
    pub fn layout(&self) -> Layout {
        self.header.layout
    }

    /// What the file says beside its pixels.
    pub fn metadata(&self) -> &Metadata<'a> {
        &self.metadata
    }

    /// The bytes of a tile, once its checksum is found right.
    pub(super) fn tile(&self, number: usize) -> Result<&'a [u8]> {
        let (tile, stored) = self.tiles[number]
            .split_last_chunk::<CHECKSUM_BYTES>()
            .ok_or_else(|| damaged("it is truncated"))?;
        verify([&(number as u32).to_le_bytes(), tile], stored, "a tile")?;
        Ok(tile)
    }

    /// The bytes of a tile and its checksum, which may be wrong.
    pub(super) fn unchecked_tile(&self, number: usize) -> &'a [u8] {
        self.tiles[number]
    }
}

/// The bits and the flags that stand for a layout.
fn bits_and_flags(layout: &Layout, channel_axis: bool) -> [usize; 2] {
    let usual = Layout::new(layout.height, layout.width, layout.channels, layout.sample);
    let flags = CHANNEL_AXIS * usize::from(channel_axis)
        + NO_ALPHA * usize::from(usual.alpha && !layout.alpha)
        + SIGNED * usize::from(!layout.sample.is_unsigned());
    [layout.sample.bits() as usize, flags]
}

fn write_header(header: &Header, metadata: &Metadata, tiles: &[Vec<u8>]) -> Result<Vec<u8>> {
    let (layout, grid) = (header.layout, header.grid);
    let [bits, flags] = bits_and_flags(&layout, metadata.channel_axis);
    let flags = flags + NAMED_HOLE * usize::from(header.hole.is_some());
    let numbers = [
        layout.height,
        layout.width,
        layout.channels,
        bits,
        flags,
        grid.tile_height,
        grid.tile_width,
        header.seam_limit.into(),
    ];
    let table = match &header.book {
        Some(book) => book.to_bytes(layout.sample.bits())?,
        None => Vec::new(),
    };
    let count = numbers.len() + 3 + 2 * metadata.entries.len() + tiles.len();
    let mut fields = memory::reserved(LONGEST_NUMBER * count + table.len() + metadata.size())?;
    numbers
        .into_iter()
        .chain(header.hole.map(|word| word as usize))
        .for_each(|number| put_number(&mut fields, number));
    put_sized(&mut fields, &table);
    put_number(&mut fields, metadata.entries.len());
    for (name, value) in &metadata.entries {
        put_sized(&mut fields, name.as_bytes());
        put_sized(&mut fields, value);
    }
    tiles
        .iter()
        .for_each(|tile| put_number(&mut fields, tile.len()));
    Ok(fields)
}

fn read_header<'a>(fields: &mut Cursor<'a>, max_pixels: usize) -> Result<(Header, Metadata<'a>)> {
    let mut numbers = [0; 8];
    for number in &mut numbers {
        *number = fields.number()?;
    }
    let [
        height,
        width,
        channels,
        bits,
        flags,
        tile_height,
        tile_width,
        seam_limit,
    ] = numbers;
    let channel_axis = flags & CHANNEL_AXIS != 0;
    let mut layouts = SampleType::NAMED.into_iter().map(|(_, sample)| {
        let mut layout = Layout::new(height, width, channels, sample);
        layout.alpha &= flags & NO_ALPHA == 0;
        layout
    });
    let layout = layouts
        .find(|layout| bits_and_flags(layout, channel_axis) == [bits, flags & !NAMED_HOLE])
        .ok_or_else(|| damaged("its samples are of an unknown type"))?;
    layout
        .validate()
        .map_err(|error| damaged(&error.to_string()))?;
    // Every four bands count as a pixel, so that the limit bounds the memory of a cube as well.
    let pixels = (height * width).saturating_mul(channels.div_ceil(4));
    if pixels > max_pixels {
        return Err(Error::invalid(format!(
            "the image of {height}×{width}×{channels} samples counts as {pixels} pixels, over the limit of {max_pixels}; raise max_pixels if you trust the file"
        )));
    }
    let grid = Grid {
        image: layout.area(),
        tile_height,
        tile_width,
    };
    let (true, Ok(seam_limit)) = (grid.is_valid(), u8::try_from(seam_limit)) else {
        return Err(damaged("a field of the header is out of range"));
    };
    let hole = (flags & NAMED_HOLE != 0).then(|| fields.number());
    let hole = hole.transpose()?.map(|word| word as u32);
    let book = match fields.sized()? {
        [] => None,
        _ if channels > 4 || bits > 16 => {
            return Err(damaged("its table does not suit its samples"));
        }
        bytes => Some(Arc::new(BlockBook::from_bytes(bytes, &layout)?)),
    };
    let count = fields.number()?;
    if count > Metadata::MOST_ENTRIES {
        return Err(damaged("it has too many pieces of metadata"));
    }
    let mut entries = Vec::new();
    for _ in 0..count {
        let name = str::from_utf8(fields.sized()?).map_err(|_| damaged("a name is not UTF-8"))?;
        entries.push((name, fields.sized()?));
    }
    let metadata = Metadata {
        channel_axis,
        entries,
    };
    let header = Header {
        layout,
        grid,
        seam_limit,
        book,
        hole,
        padded: false,
    };
    Ok((header, metadata))
}

impl Metadata<'_> {
    const MOST_ENTRIES: usize = 255;

    pub(super) fn size(&self) -> usize {
        self.entries
            .iter()
            .map(|(name, value)| name.len() + value.len())
            .sum()
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.entries.len() <= Self::MOST_ENTRIES && self.size() <= 1 << 30 {
            Ok(())
        } else {
            Err(Error::invalid(
                "metadata is limited to 255 entries and 1 GiB",
            ))
        }
    }
}
