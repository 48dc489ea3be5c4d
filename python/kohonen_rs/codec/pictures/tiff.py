"""TIFF files: tifffile codes the samples, and the tags that are not about storage are metadata."""

import json
import logging
import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from kohonen_rs.codec.pictures import indexed, pillow_images, tags
from kohonen_rs.codec.pictures.metadata import (
    EXIF_PREFIX,
    Metadata,
    number_entry,
    numbers,
    text_notes,
)
from kohonen_rs.codec.pictures.orientation import UPRIGHT, turned
from kohonen_rs.codec.pictures.picture import (
    Picture,
    Pixels,
    check_size,
    fitted,
    has_alpha,
    to_8_bits,
    without_lone_channel,
)
from kohonen_rs.codec.pictures.tags import Directory, Field

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

# Tags that say how one file stores its samples, and would be false of another.
_STORAGE_TAGS = frozenset(
    {
        *range(254, 267),  # kind of page, size, depth, compression, colors, order of bits
        *(273, 277, 278, 279, 284, 288, 289, 292, 293, 297),  # strips, planes, fax, page number
        *(317, 320, 322, 323, 324, 325, 330, 332, 338, 339),  # palette, tiles, kind of samples
        *(347, *range(512, 522), 529, 530, 531, 532),  # JPEG and YCbCr
        *(32995, 32996, 32997, 32998, 50674),  # SGI's volumes, LERC
    }
)
# Those of them that are kept for samples which are neither gray nor RGB, with or without alpha.
_MEANING_TAGS = frozenset[int]({Tag.PhotometricInterpretation, Tag.ExtraSamples, Tag.ColorMap})
# Tags whose values are offsets into their file: global parameters, Olympus, MetaMorph, Zeiss LSM.
_OFFSET_TAGS = frozenset({400, 33471, 33560, 33628, 33629, 33630, 33631, 34412})
_RESOLUTION_TAGS = Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit
# The tags of GeoTIFF 1.1, then GDAL's band metadata and no-data value, and RPC coefficients.
_GEO_TAGS = frozenset({33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844})
_NO_DATA_TAG = 42113
# PNG's keywords for the texts that TIFF and EXIF have tags for.
_TEXT_TAGS = {
    "Title": Tag.DocumentName,
    "Description": Tag.ImageDescription,
    "Software": Tag.Software,
    "Author": Tag.Artist,
    "Copyright": Tag.Copyright,
}
_EXIF_TAGS = frozenset(
    {*_TEXT_TAGS.values(), Tag.Make, Tag.Model, Tag.DateTime, IFD.Exif, IFD.GPSInfo}
)
# Entries that are the bytes of one tag, with the tag's type.
_VERBATIM = {"icc_profile": (Tag.InterColorProfile, tags.UNDEFINED), "xmp": (700, tags.BYTE)}

# The color channels of each kind of file that is read as it is stored.
_COLOR_CHANNELS = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3}
_LARGEST_LONG = 2**32 - 1
_INCH = 2
_UNITS_PER_INCH = {_INCH: 1, 3: 2.54}

# tifffile remarks on tags that it cannot interpret, such as ArcGIS's no-data value. We copy those.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(file: IO[bytes], max_pixels: int | None) -> Picture:
    """The file's one full picture, upright as Pillow gives a TIFF."""
    from tifffile import TIFF, TiffFile

    # tifffile would look for the other files of an OME or Micro-Manager set by this one's name.
    with TiffFile(file, name="picture.tif", is_ome=False, is_mmstack=False) as tiff:
        if _is_array_of_bands(tiff):
            check_size(tiff.series[0].shape[0], tiff.series[0].shape[1], max_pixels)
            metadata, unread = _metadata(tags.read_directory(file), tiff.pages.first, frozenset())
            return fitted(Picture(tiff.asarray(), metadata, False, tuple(unread)))
        page, other_pages = _only_page(tiff)
        check_size(page.imagelength, page.imagewidth, max_pixels)
        directory = tags.read_directory(file, page.offset)
        is_plain = _kind(page) in _COLOR_CHANNELS and page.compression in TIFF.DECOMPRESSORS
        picture = _stored_samples(page) if is_plain else _converted_samples(file, page)
        of_samples = picture.metadata
        meaning = _MEANING_TAGS if is_plain and _holds_bands(page, picture) else frozenset()
        metadata, unread = _metadata(directory, page, meaning)
    picture = picture._replace(
        metadata=picture.metadata | metadata, left_out=(*picture.left_out, *unread, *other_pages)
    )
    # A GeoTIFF's coordinates are those of the rows as stored, so it keeps the tag instead.
    if "geotiff" in metadata:
        return picture
    upright = turned(picture, page.tags.valueof(Tag.Orientation, UPRIGHT))
    if is_plain:
        return upright
    # Pillow has turned the samples already.
    return upright._replace(pixels=picture.pixels, metadata=upright.metadata | of_samples)


def write(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture uncompressed, and return the names of the entries written."""
    from tifffile import imwrite

    pixels, entries = without_lone_channel(picture.pixels), dict(_entry_tags(picture.metadata))
    options: dict[str, Any] = {"photometric": "minisblack"}
    if pixels.shape[2:] == (3,) and (found := indexed.to_indices(picture)):
        pixels, palette = found
        colors = np.zeros((3, indexed.PALETTE_SIZE), np.uint16)
        colors[:, : len(palette)] = palette.T.astype(np.uint16) * 257
        options = {"photometric": "palette", "colormap": colors}
        entries |= {name: {} for name in indexed.ENTRIES}
    elif pixels.ndim == 3:
        pixels = to_8_bits(pixels) if pixels.dtype == bool else pixels
        alpha = int(has_alpha(pixels.shape, pixels.dtype, picture.alpha))
        colors_count = 3 if pixels.shape[2] - alpha in (3, 4) else 1
        options = {
            "photometric": "rgb" if colors_count == 3 else "minisblack",
            "planarconfig": "contig",
            "extrasamples": ["unspecified"] * (pixels.shape[2] - alpha - colors_count)
            + ["unassalpha"] * alpha,
        }
    imwrite(file, pixels, byteorder="<", metadata=None, software=False, **options)
    if entries:
        directory = tags.read_directory(file)
        for entry in entries.values():
            directory |= entry
        tags.replace_directory(file, directory)
    return set(entries)


def no_data_value(metadata: Metadata, dtype: np.dtype[Any]) -> float | None:
    """The value that marks a GeoTIFF's holes, if samples of this type can have it."""
    field = tags.entry_directory(metadata.get("geotiff", b"")).get(_NO_DATA_TAG)
    if not isinstance(field, Field) or dtype.kind == "b":
        return None
    try:
        value = float(field.data.rstrip(b"\0"))
    except ValueError:
        return None
    with np.errstate(all="ignore"):
        sample: float = np.array(value).astype(dtype).item()
    return sample if sample == value or dtype.kind == "f" else None


def meaning_tags(entry: bytes) -> bytes:
    """Of the entry "tiff_tags", only those that say what the samples are."""
    directory = tags.entry_directory(entry)
    kept = _without(directory, directory.keys() - _MEANING_TAGS)
    return tags.directory_entry(kept) if kept else b""


def _kind(page: "TiffPage") -> str:
    return str(getattr(page.photometric, "name", page.photometric))


def _is_array_of_bands(tiff: "TiffFile") -> bool:
    """Whether tifffile was given (H, W, bands) and no hint, and so wrote each row as a page."""
    series = tiff.series[0]
    is_unnamed = series.kind == "shaped" and series.axes == "QYX" and len(tiff.series) == 1
    return is_unnamed and series.shape[2] < min(series.shape[:2])


def _only_page(tiff: "TiffFile") -> tuple["TiffPage", list[str]]:
    """The page that is neither a smaller copy nor a mask, and words for the others."""
    full, others = [], set()
    for main in tiff.pages:
        for page in (p.aspage() for p in (main, *(main.aspage().pages or ()))):
            if page.is_reduced or page.is_mask:
                others.add("smaller copies" if page.is_reduced else "the transparency mask")
            else:
                full.append(page)
        if len(full) > 1:
            break
    pages = full or [tiff.pages.first]
    # ImageJ and MetaMorph describe a whole stack on one page, which only the series shows.
    if len(pages) > 1 or pages[0].imagedepth > 1 or tiff.series[0].size > pages[0].size:
        raise ValueError("the image has several pages; only one fits")
    return pages[0], sorted(others) if full else []


def _stored_samples(page: "TiffPage") -> Picture:
    from tifffile import EXTRASAMPLE

    # tifffile would fill in the strips that a damaged file does not list.
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise ValueError("some of its strips or tiles are missing")
    pixels = np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()
    kind, bits = _kind(page), page.bitspersample
    if not isinstance(bits, int) or not pixels.size:
        raise ValueError("it has no samples, or channels of unequal depth")
    if kind == "PALETTE" and bits <= 8 and pixels.ndim == 2 and page.colormap is not None:
        return _with_color_map(pixels.astype(np.uint8, copy=False), page.colormap.T)

    is_unsigned = pixels.dtype.kind in "bu"
    alpha = tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    alpha &= is_unsigned and page.samplesperpixel == _COLOR_CHANNELS[kind] + 1
    metadata, left_out = {}, []
    if is_unsigned and 1 < bits < 16 and bits != 8:
        metadata["max_value"] = number_entry(2**bits - 1)
    if kind == "MINISWHITE" and is_unsigned:
        gray = np.atleast_3d(pixels)[..., : 1 if alpha else None]
        gray ^= gray.dtype.type(2**bits - 1)
        left_out += ["the scale that runs from white (inverted)"] * (bits > 1)
    if alpha and EXTRASAMPLE.ASSOCALPHA in page.extrasamples and bits > 1:
        _divide_by_alpha(pixels, 2**bits - 1)
        left_out.append("the premultiplied colors (divided by alpha)")
    return fitted(Picture(pixels, metadata, alpha, tuple(left_out)))


def _with_color_map(indices: Pixels, colors: Pixels) -> Picture:
    upper, lower = np.divmod(colors, 256)
    palette = np.zeros((indexed.PALETTE_SIZE, 3), np.uint8)
    # The map has 16 bits. Some programs fill only the lower 8, which libtiff also allows for.
    palette[: len(colors)] = upper if upper.any() else lower
    is_cut = upper.any() and ((lower != upper) & (lower != 0)).any()
    left_out = ("the lower 8 bits of the palette's colors",) if is_cut else ()
    return indexed.from_indices(indices, palette)._replace(left_out=left_out)


def _holds_bands(page: "TiffPage", picture: Picture) -> bool:
    """Whether the samples are as stored, and only the file's tags say what they mean."""
    kind = _kind(page)
    if kind == "PALETTE":
        return picture.pixels.ndim == 2
    if kind == "MINISWHITE":
        return picture.pixels.dtype.kind not in "bu"
    return not picture.alpha and page.samplesperpixel > _COLOR_CHANNELS[kind]


def _converted_samples(file: IO[bytes], page: "TiffPage") -> Picture:
    """CMYK, Lab, YCbCr and rare compressions, through Pillow, which also turns them upright."""
    if np.max(page.bitspersample) > 8 or page.sampleformat != 1 or page.is_subifd:
        raise ValueError(
            f"a TIFF of kind {_kind(page)} with {page.bitspersample} bits a sample and compression "
            f"{page.compression:d} is not supported; save it as gray or RGB, without compression"
        )
    with Image.open(file, formats=["TIFF"]) as image:
        image.seek(page.index)
        picture = pillow_images.to_picture(image)
    kept = picture.metadata.keys() & indexed.ENTRIES
    return picture._replace(metadata={name: picture.metadata[name] for name in kept})


def _divide_by_alpha(pixels: Pixels, largest: int) -> None:
    for row in pixels:
        factors = largest / np.maximum(row[:, -1:], 1)
        row[:, :-1] = np.minimum(row[:, :-1] * factors, largest).round()


def _metadata(
    directory: Directory, page: "TiffPage", also: frozenset[int]
) -> tuple[dict[str, bytes], list[str]]:
    """The entries that the tags give, `also` some about storage, and the tags that give none."""
    unread = [f"the TIFF tag {code}" for code in sorted(directory.keys() & _OFFSET_TAGS)]
    rest = _without(directory, (_STORAGE_TAGS - also) | _OFFSET_TAGS)
    _remove_writer_marks(rest, page)
    metadata = {}
    for name, (code, _) in _VERBATIM.items():
        if isinstance(field := rest.pop(code, None), Field):
            metadata[name] = field.data
    if _kind(page) not in (*_COLOR_CHANNELS, "YCBCR"):
        metadata.pop("icc_profile", None)  # it went into the conversion to RGB
    # Without a unit, the resolution is a ratio, or ImageJ names the unit in the description.
    is_measured = page.resolutionunit in _UNITS_PER_INCH and Tag.XResolution in rest
    if is_measured:
        metadata["dpi"] = number_entry(
            np.array(page.resolution) * _UNITS_PER_INCH[page.resolutionunit]
        )
    if is_measured or page.resolution == (1, 1):
        rest = _without(rest, frozenset(_RESOLUTION_TAGS))
    if not rest.keys() & _GEO_TAGS:
        rest.pop(Tag.Orientation, None)
    groups = {
        "geotiff": _without(rest, rest.keys() - _GEO_TAGS),
        "exif": _without(rest, rest.keys() - _EXIF_TAGS),
        "tiff_tags": _without(rest, _GEO_TAGS | _EXIF_TAGS),
    }
    for name, group in groups.items():
        if group:
            metadata[name] = EXIF_PREFIX * (name == "exif") + tags.directory_entry(group)
    return metadata, unread


def _remove_writer_marks(directory: Directory, page: "TiffPage") -> None:
    """tifffile signs its files and notes the array's shape, by which it would reshape a copy."""
    if page.software == "tifffile.py":
        directory.pop(Tag.Software, None)
    if (shaped := page.shaped_description) is not None:
        notes = json.loads(shaped) if shaped.startswith("{") else {}
        notes = {key: value for key, value in notes.items() if key not in ("shape", "axes")}
        own = page.description if page.description != shaped else json.dumps(notes) * bool(notes)
        directory.pop(Tag.ImageDescription, None)
        if own:
            directory[Tag.ImageDescription] = _text_field(own)


def _without(directory: Directory, codes: frozenset[int] | set[int]) -> Directory:
    return {code: tag for code, tag in directory.items() if code not in codes}


def _text_field(text: str) -> Field:
    return Field(tags.ASCII, text.encode() + b"\0")


def _entry_tags(metadata: Metadata) -> Iterator[tuple[str, Directory]]:
    """Each entry that TIFF can hold, with its tags. A later entry's tags replace an earlier's."""
    notes = text_notes(metadata)
    texts: Directory = {_TEXT_TAGS[n[0]]: _text_field(n[1]) for n in notes if n[0] in _TEXT_TAGS}
    if texts:
        yield "text" if len(texts) == len(notes) else "part of the text", texts
    for white in numbers(metadata, "max_value", below=2**16):
        yield "max_value", {Tag.MaxSampleValue: Field(tags.SHORT, struct.pack("<H", int(white)))}
    for name in "exif", "tiff_tags", "geotiff":
        if directory := tags.entry_directory(metadata.get(name, b"")):
            meaning = _MEANING_TAGS if name == "tiff_tags" else frozenset()
            yield name, _without(directory, _STORAGE_TAGS - meaning)
    for name, (code, kind) in _VERBATIM.items():
        if metadata.get(name):
            yield name, {code: Field(kind, metadata[name])}
    if dpi := numbers(metadata, "dpi", below=_LARGEST_LONG):
        unit = Field(tags.SHORT, struct.pack("<H", _INCH))
        yield "dpi", dict(zip(_RESOLUTION_TAGS, (*map(_rational, dpi), unit), strict=True))


def _rational(value: float) -> Field:
    ratio = Fraction(value).limit_denominator(int(_LARGEST_LONG / (value + 1)) or 1)
    return Field(tags.RATIONAL, struct.pack("<II", ratio.numerator, ratio.denominator))
