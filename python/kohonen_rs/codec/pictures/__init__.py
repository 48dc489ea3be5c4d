"""Ordinary picture files, read and written with their own samples and what those mean.

Each format's module has a decoder that returns the samples as they are stored. Whatever a step
cannot carry over is named: by `Picture.left_out` on reading, and by the result of `write_picture`.
"""

from kohonen_rs.codec.pictures.picture import Picture, Pixels, TooManyPixelsError, to_8_bits
from kohonen_rs.codec.pictures.reading import from_pillow, read_picture
from kohonen_rs.codec.pictures.tiff import no_data_value

__all__ = [
    "Picture",
    "Pixels",
    "TooManyPixelsError",
    "from_pillow",
    "no_data_value",
    "read_picture",
    "to_8_bits",
]
