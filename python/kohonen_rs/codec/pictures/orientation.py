"""Turning a picture the way that its EXIF data says to show it."""

import re
import struct

from PIL.ExifTags import Base as Tag

from kohonen_rs.codec.pictures import indexed, tags
from kohonen_rs.codec.pictures.metadata import EXIF_PREFIX, Metadata
from kohonen_rs.codec.pictures.picture import Picture, Pixels

UPRIGHT = 1

# For each EXIF orientation: whether to swap the axes, and then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))[2-8]""")


def orientation(metadata: Metadata) -> int:
    """The EXIF orientation, from 1 to 8. Viewers take a senseless one as upright."""
    field = tags.entry_directory(metadata.get("exif", b"")).get(Tag.Orientation)
    value = field.first_integer() if isinstance(field, tags.Field) else UPRIGHT
    return value if value in _TURNS else UPRIGHT


def orientation_exif(value: int) -> bytes:
    """EXIF data that holds an orientation and nothing else."""
    field = tags.Field(tags.SHORT, struct.pack("<H", value))
    return EXIF_PREFIX + tags.directory_entry({Tag.Orientation: field})


def upright(picture: Picture) -> Picture:
    """The picture turned as its EXIF data says, which then says "upright"."""
    if (value := orientation(picture.metadata)) == UPRIGHT:
        return picture
    exif = _with_upright_tag(picture.metadata["exif"], value)
    return turned(picture._replace(metadata={**picture.metadata, "exif": exif}), value)


def turned(picture: Picture, value: int) -> Picture:
    """The picture as a viewer shows it at an EXIF orientation."""
    if value not in _TURNS:
        return picture
    swaps, row_step, column_step = _TURNS[value]

    def turn(plane: Pixels) -> Pixels:
        return (plane.swapaxes(0, 1) if swaps else plane)[::row_step, ::column_step]

    metadata = dict(picture.metadata)
    if "index_offsets" in metadata:
        metadata["index_offsets"] = indexed.offsets_entry(turn(indexed.index_offsets(picture)))
    if swaps and "dpi" in metadata:
        metadata["dpi"] = b" ".join(metadata["dpi"].split()[::-1])
    if "xmp" in metadata:
        metadata["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>1", metadata["xmp"])
    return picture._replace(pixels=turn(picture.pixels), metadata=metadata)


def _with_upright_tag(exif: bytes, value: int) -> bytes:
    # A camera maker's notes hold offsets into the EXIF data, so a tag of the standard form is
    # changed where it stands.
    order = "<" if exif.removeprefix(EXIF_PREFIX).startswith(b"II") else ">"
    old, new = (
        struct.pack(f"{order}HHIH", Tag.Orientation, tags.SHORT, 1, v) for v in (value, UPRIGHT)
    )
    if old in exif:
        return exif.replace(old, new, 1)
    others = {
        code: tag for code, tag in tags.entry_directory(exif).items() if code != Tag.Orientation
    }
    return EXIF_PREFIX + tags.directory_entry(others)
