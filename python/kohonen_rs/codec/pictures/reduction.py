"""The metadata of a picture that is decoded at a fraction of its size."""

import re

import numpy as np

from kohonen_rs.codec.pictures import indexed, tags
from kohonen_rs.codec.pictures.metadata import Metadata, number_entry, numbers

# GeoTIFF 1.1: the tags that tie pixels to the earth, and the key that says whether a pixel's
# coordinates are those of its corner or, with the value 2, of its center.
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEYS = 33550, 33922, 34264, 34735
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
_RPC_COEFFICIENTS = 50844
_VALUES_IN_A_ROW = {_PIXEL_SCALE: 3, _TIE_POINTS: 6, _TRANSFORMATION: 16}
# OME and ImageJ state the number or the size of the pixels in a TIFF's description.
_MICROSCOPE_DESCRIPTION = re.compile(rb"openmicroscopy\.org/Schemas|ImageJ=")


def reduced_metadata(metadata: Metadata, factor: int) -> dict[str, bytes]:
    """The entries for pixels that are `factor` times as wide, so that a map keeps its place."""
    if factor == 1:
        return dict(metadata)
    # Unknown tags and chunks may measure in pixels, and averaging mixes a palette's colors.
    unsure = {"tiff_tags", "png_chunks", "geotiff", *indexed.ENTRIES}
    if _MICROSCOPE_DESCRIPTION.search(metadata.get("exif", b"")):
        unsure.add("exif")
    kept = {name: entry for name, entry in metadata.items() if name not in unsure}
    if dpi := numbers(metadata, "dpi"):
        kept["dpi"] = number_entry(np.array(dpi) / factor)
    if geotiff := _reduced_geotiff(tags.entry_directory(metadata.get("geotiff", b"")), factor):
        kept["geotiff"] = tags.directory_entry(geotiff)
    return kept


def _reduced_geotiff(directory: tags.Directory, factor: int) -> tags.Directory:
    """Nothing, where the tags cannot be carried over."""
    if _RPC_COEFFICIENTS in directory:
        return {}
    fields = {code: tag for code, tag in directory.items() if isinstance(tag, tags.Field)}
    try:
        keys = np.frombuffer(fields[_KEYS].data if _KEYS in fields else b"", "<u2").reshape(-1, 4)
        rows = {
            code: np.frombuffer(fields[code].data, "<f8").reshape(-1, count).copy()
            for code, count in _VALUES_IN_A_ROW.items()
            if code in fields
        }
    except ValueError:
        return {}
    # A new coordinate c stands where the old coordinate factor × c + shift did.
    is_centered = [_RASTER_TYPE_KEY, 0, 1, _PIXEL_IS_POINT] in keys.tolist()
    shift = (factor - 1) / 2 if is_centered else 0
    for code, values in rows.items():
        if code == _PIXEL_SCALE:
            values[:, :2] *= factor
        elif code == _TIE_POINTS:
            values[:, :2] = (values[:, :2] - shift) / factor
        else:
            matrix = values.reshape(-1, 4)
            matrix[:, 3] += shift * matrix[:, :2].sum(axis=1)
            matrix[:, :2] *= factor
    return directory | {c: tags.Field(fields[c].kind, v.tobytes()) for c, v in rows.items()}
