"""The TIFF files that Pillow cannot open, or would cut to 8 bits or misread."""

import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from kohonen_rs.codec.pictures.picture import Picture, Pixels, fitted, stored_metadata, turned

if TYPE_CHECKING:
    from tifffile import TiffPage

SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

_COLORS = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3}
_UNSIGNED, _UNSPECIFIED = 1, 0


def is_beyond_pillow(image: Image.Image) -> bool:
    """Whether the tags of a file that Pillow has opened call for `read`."""
    tags = image.getexif()
    return bool(
        np.max(tags.get(Tag.BitsPerSample, 1)) > 8
        or np.max(tags.get(Tag.SampleFormat, _UNSIGNED)) != _UNSIGNED
        or _UNSPECIFIED in np.ravel(tags.get(Tag.ExtraSamples, ()))
    )


def read(data: bytes, max_pixels: int | None = None) -> Picture:
    """A gray or RGB file, upright as Pillow gives a TIFF."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if len(file.pages) > 1 or page.imagedepth > 1:
            raise ValueError("the image has several pages; only one fits")
        if max_pixels is not None and page.imagelength * page.imagewidth > max_pixels:
            raise Image.DecompressionBombError(f"it has over {max_pixels} pixels")
        _check_kind(page)
        pixels = fitted(np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray())
        if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            _divide_by_alpha(pixels)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            gray = np.atleast_3d(pixels)[..., 0]
            gray ^= gray.dtype.type(2 ** min(page.bitspersample, 16) - 1)
        info = {
            "icc_profile": page.tags.valueof("InterColorProfile"),
            "dpi": page.get_resolution(RESUNIT.INCH) if page.resolutionunit > 1 else None,
        }
        return Picture(turned(pixels, page.tags.valueof("Orientation", 1)), stored_metadata(info))


def _check_kind(page: "TiffPage") -> None:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    kind, bits, channels = (
        PHOTOMETRIC(page.photometric).name,
        page.bitspersample,
        page.samplesperpixel,
    )
    if kind not in _COLORS or (bits not in (8, 16, 32, 64) and (bits, channels) != (12, 1)):
        raise ValueError(
            f"a TIFF of kind {kind} with {bits} bits a sample is not supported; save it as a PNG"
        )
    if channels > _COLORS[kind] + 1 or EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        raise ValueError(
            f"the TIFF has {channels} channels, and not all are color or alpha; "
            "save up to four of them as a .npy array"
        )


def _divide_by_alpha(pixels: Pixels) -> None:
    largest = np.iinfo(pixels.dtype).max
    for row in pixels:
        factors = largest / np.maximum(row[:, -1:], 1)
        row[:, :-1] = np.minimum(row[:, :-1] * factors, largest).round()
