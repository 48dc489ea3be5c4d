"""Reading and writing ordinary image files without losing depth, alpha or color."""

from kohonen_rs.codec.pictures.picture import (
    Picture,
    Pixels,
    pillow_info,
    to_8_bits,
    to_pillow,
    upright,
)
from kohonen_rs.codec.pictures.reading import from_pillow, read_picture
from kohonen_rs.codec.pictures.writing import JPEG_LONGEST_SIDE, check_writable, write_picture

__all__ = [
    "JPEG_LONGEST_SIDE",
    "Picture",
    "Pixels",
    "check_writable",
    "from_pillow",
    "pillow_info",
    "read_picture",
    "to_8_bits",
    "to_pillow",
    "upright",
    "write_picture",
]
