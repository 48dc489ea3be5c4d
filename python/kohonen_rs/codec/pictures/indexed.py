"""Pictures whose samples are indices into a palette.

Such a picture is stored as its colors, so that every reader shows it. In a label image the indices
are the data, so the entry "palette_indices" holds the index of each color that occurs, and PNG and
TIFF files get their indices back.
"""

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.codec.pictures.picture import Picture, Pixels

PALETTE_SIZE = 256


def from_indices(indices: Pixels, palette: Pixels) -> Picture:
    """The picture of uint8 indices into `PALETTE_SIZE` RGB or RGBA colors."""
    occurs = np.zeros(PALETTE_SIZE, bool)
    occurs[indices] = True
    used = np.flatnonzero(occurs).astype(np.uint8)
    colors, places = np.unique(_packed(palette[used]), return_index=True)
    pixels = palette.take(indices, axis=0)
    if len(colors) < len(used):
        return Picture(pixels, {}, left_out=("the palette's indices (some share a color)",))
    return Picture(pixels, {"palette_indices": used[places].tobytes()})


def to_indices(picture: Picture) -> tuple[Pixels, Pixels] | None:
    """The indices and the palette, unless the picture had none or loss has mixed new colors."""
    used = np.frombuffer(picture.metadata.get("palette_indices", b""), np.uint8)
    pixels = picture.pixels
    if not len(used) or pixels.dtype != np.uint8 or pixels.shape[2:] not in ((3,), (4,)):
        return None
    packed = _packed(pixels)
    colors = np.unique(packed)
    if not len(colors) == len(used) == len(np.unique(used)):
        return None
    channels = pixels.shape[2]
    palette = np.zeros((int(used.max()) + 1, channels), np.uint8)
    palette[used] = colors.astype(">u4").view(np.uint8).reshape(-1, 4)[:, -channels:]
    return used[np.searchsorted(colors, packed)], palette


def _packed(colors: Pixels) -> NDArray[np.uint32]:
    """One number for each color, which sorts by red, then green, blue and alpha."""
    packed = np.zeros(colors.shape[:-1], np.uint32)
    for channel in np.moveaxis(colors, -1, 0):
        packed <<= 8
        packed |= channel
    return packed
