"""Pictures whose samples are indices into a palette.

Such a picture is stored as its colors, so that every reader shows it. In a label image the indices
are the data, so PNG and TIFF files get them back: a pixel's index is the first that has its color
in the entry "palette". Where a color repeats, the entry "index_offsets" adds what is missing.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.codec.pictures.picture import Picture, Pixels

PALETTE_SIZE = 256
ENTRIES = frozenset({"palette", "index_offsets"})


def from_indices(indices: Pixels, palette: Pixels) -> Picture:
    """The picture of uint8 indices into `PALETTE_SIZE` RGB or RGBA colors."""
    # A short palette has been filled up with black.
    last = np.flatnonzero(palette[:, :3].any(axis=1)).max(initial=int(indices.max(initial=0)))
    palette = palette[: last + 1]
    metadata = {"palette": palette.tobytes()}
    offsets = np.arange(len(palette), dtype=np.uint8) - _first_indices(palette, palette)
    if offsets.any() and (plane := offsets[indices]).any():
        metadata["index_offsets"] = offsets_entry(plane)
    return Picture(palette.take(indices, axis=0), metadata)


def to_indices(picture: Picture) -> tuple[Pixels, Pixels] | None:
    """The indices and the palette, unless the picture had none or loss has mixed new colors."""
    pixels, entry = picture.pixels, picture.metadata.get("palette", b"")
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((3,), (4,)):
        return None
    count, rest = divmod(len(entry), pixels.shape[2])
    if rest or not 0 < count <= PALETTE_SIZE:
        return None
    palette = np.frombuffer(entry, np.uint8).reshape(count, -1)
    indices = np.minimum(_first_indices(palette, pixels) + index_offsets(picture), count - 1)
    return (indices, palette) if np.array_equal(palette[indices], pixels) else None


def offsets_entry(plane: Pixels) -> bytes:
    """A uint8 for each pixel, as the entry "index_offsets"."""
    return zlib.compress(plane.tobytes())


def index_offsets(picture: Picture) -> Pixels:
    """The plane that `offsets_entry` stored, or zeros."""
    height, width = picture.pixels.shape[:2]
    try:
        entry = picture.metadata.get("index_offsets", b"")
        plane = zlib.decompressobj().decompress(entry, height * width)
        return np.frombuffer(plane, np.uint8).reshape(height, width)
    except (ValueError, zlib.error):
        return np.zeros((height, width), np.uint8)


def without_palette(picture: Picture) -> Picture:
    """The picture as its colors alone."""
    kept = {name: entry for name, entry in picture.metadata.items() if name not in ENTRIES}
    return picture._replace(metadata=kept)


def _first_indices(palette: Pixels, colors: Pixels) -> NDArray[np.uint8]:
    """The first index of each color. One that is not in the palette gets any."""
    known, first = np.unique(_packed(palette), return_index=True)
    return first.astype(np.uint8).take(np.searchsorted(known, _packed(colors)), mode="clip")


def _packed(colors: Pixels) -> NDArray[np.uint32]:
    """One number for each color."""
    packed = np.zeros(colors.shape[:-1], np.uint32)
    for channel in np.moveaxis(colors, -1, 0):
        packed <<= 8
        packed |= channel
    return packed
