//! The `.koh` file. `docs/koh-format.md` specifies all of it.
//!
//! ```text
//! 4 bytes   0x8B 'K' 'O' 'H'
//! 1 byte    version: 1
//! sized     the header:
//!   numbers   height, width, channels, bits, flags, tile height, tile width, seam limit
//!   sized     the table of method "blocks", or nothing
//!   number    how many pieces of metadata; for each, a sized name and a sized value
//!   numbers   the length of each tile, row by row
//! 4 bytes   CRC-32 of all the above
//! tiles     each followed by the CRC-32 of its number (4 bytes) and its bytes
//! ```
//!
//! Checksums and the tile's number are little-endian. "Sized" is a number, then that many bytes.

use std::sync::Arc;

use super::blocks::Table;
use super::bytes::{Cursor, LONGEST_NUMBER, damaged, put_number, put_sized};
use super::grid::Grid;
use super::image::Layout;
use crate::error::{Error, Result};
use crate::memory;

/// The first bytes of every file.
pub const MAGIC: [u8; 4] = *b"\x8bKOH";
const VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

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
    pub table: Option<Arc<Table>>,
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
        let mut start =
            memory::reserved(MAGIC.len() + 1 + LONGEST_NUMBER + fields.len() + CHECKSUM_BYTES)?;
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
            tiles: self.tiles.iter().map(Vec::as_slice).collect(),
        }
    }
}

/// A file whose header has been read and checked. Each tile is checked when it is decoded.
pub struct File<'a> {
    pub(super) header: Header,
    metadata: Metadata<'a>,
    /// With their checksums.
    tiles: Vec<&'a [u8]>,
}

impl<'a> File<'a> {
    /// Reads the header. An image of more than `max_pixels` is refused before anything is allocated.
    pub fn open(bytes: &'a [u8], max_pixels: usize) -> Result<Self> {
        if !bytes.starts_with(&MAGIC[..bytes.len().min(MAGIC.len())]) {
            return Err(Error::invalid(
                "the data is not a .koh image: it starts with other bytes",
            ));
        }
        let mut file = Cursor::new(bytes);
        let version = file.take(MAGIC.len() + 1)?[MAGIC.len()];
        if version != VERSION {
            return Err(Error::invalid(format!(
                "the .koh data is of format version {version}, and this release reads version {VERSION}: it is damaged or needs a newer kohonen_rs"
            )));
        }
        let mut fields = Cursor::new(file.sized()?);
        let start = &bytes[..bytes.len() - file.rest().len()];
        verify([start, &[]], file.take(CHECKSUM_BYTES)?, "the header")?;

        let (header, metadata) = read_header(&mut fields, max_pixels)?;
        if header.grid.count() > fields.rest().len().min(file.rest().len() / CHECKSUM_BYTES) {
            return Err(damaged("it is truncated"));
        }
        let mut tiles = memory::reserved(header.grid.count())?;
        for _ in 0..header.grid.count() {
            tiles.push(file.take(fields.number()?.saturating_add(CHECKSUM_BYTES))?);
        }
        if !fields.rest().is_empty() || !file.rest().is_empty() {
            return Err(damaged("there are bytes after its end"));
        }
        Ok(Self {
            header,
            metadata,
            tiles,
        })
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
        let (tile, stored) = self.tiles[number].split_at(self.tiles[number].len() - CHECKSUM_BYTES);
        verify([&(number as u32).to_le_bytes(), tile], stored, "a tile")?;
        Ok(tile)
    }

    pub(super) fn tile_len(&self, number: usize) -> usize {
        self.tiles[number].len()
    }

    /// The first byte of a tile, which names its method.
    pub(super) fn method_of(&self, number: usize) -> u8 {
        self.tiles[number][0]
    }
}

fn write_header(header: &Header, metadata: &Metadata, tiles: &[Vec<u8>]) -> Result<Vec<u8>> {
    let (layout, grid) = (header.layout, header.grid);
    let numbers = [
        layout.height,
        layout.width,
        layout.channels,
        layout.bits as usize,
        metadata.channel_axis.into(),
        grid.tile_height,
        grid.tile_width,
        header.seam_limit.into(),
    ];
    let table = match &header.table {
        Some(table) => table.to_bytes(layout.bits)?,
        None => Vec::new(),
    };
    let count = numbers.len() + 2 + 2 * metadata.entries.len() + tiles.len();
    let mut fields = memory::reserved(LONGEST_NUMBER * count + table.len() + metadata.size())?;
    numbers
        .into_iter()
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
    let layout = Layout {
        height,
        width,
        channels,
        bits: bits as u32,
    };
    layout
        .validate()
        .map_err(|error| damaged(&error.to_string()))?;
    if height.saturating_mul(width) > max_pixels {
        return Err(Error::invalid(format!(
            "the image is {height}×{width} pixels, over the limit of {max_pixels}; raise max_pixels if you trust the file"
        )));
    }
    let grid = Grid {
        image: layout.area(),
        tile_height,
        tile_width,
    };
    let (true, 0..=1, Ok(seam_limit)) = (grid.is_valid(), flags, u8::try_from(seam_limit)) else {
        return Err(damaged("a field of the header is out of range"));
    };
    let table = match fields.sized()? {
        [] => None,
        bytes => Some(Arc::new(Table::from_bytes(bytes, &layout)?)),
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
        channel_axis: flags == 1,
        entries,
    };
    let header = Header {
        layout,
        grid,
        seam_limit,
        table,
    };
    Ok((header, metadata))
}

impl Metadata<'_> {
    const MOST_ENTRIES: usize = 255;

    fn size(&self) -> usize {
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
