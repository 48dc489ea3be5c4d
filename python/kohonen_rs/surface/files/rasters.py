"""PNG and TIFF files, with holes wherever GDAL sees no data."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.surface.files.contents import Contents, UnsuitableError
from kohonen_rs.surface.files.georeference import Georeference

_PREVIEW = (
    "this is a color picture; a colorized preview has lost its depths, so export the sensor's own "
    "values as 16-bit gray PNG, TIFF or .npy"
)
_TIFF_RATIO = 10_000  # more than a TIFF's compression reaches
_SPARSE_BYTES = 1 << 28  # allowed beyond that, because a sparse file leaves out its empty tiles


def read_png(path: Path) -> Contents:
    import imagecodecs
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as picture:
        picture.verify()  # the checksums
    with Image.open(path, formats=["PNG"]) as picture:
        reference, holes = Georeference(), []
        if picture.mode in ("L", "I;16", "I"):
            values, reference.no_data = np.asarray(picture), picture.info.get("transparency")
        elif picture.mode in ("LA", "RGBA"):
            # Pillow would turn 16-bit gray with alpha into 8-bit RGBA.
            bands = imagecodecs.png_decode(path.read_bytes())
            if bands.shape[2] != 2:
                raise UnsuitableError(_PREVIEW)
            values, holes = bands[..., 0], [bands[..., 1] == 0]
        else:
            raise UnsuitableError(_PREVIEW)
    return _with_holes(path, values, holes, reference)


def read_tiff(path: Path) -> Contents:
    """Pillow cannot read float64, and misreads compressed big-endian files."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        full_size = [other.aspage() for other in file.pages if not other.aspage().is_reduced]
        masks = [other for other in full_size if other.is_mask]
        # ImageJ may write one directory for a whole stack.
        frames = max(len(full_size) - len(masks), (file.imagej_metadata or {}).get("images", 1))
        if frames > 1:
            raise UnsuitableError(f"it holds {frames} frames; save each in a file of its own")
        has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
        colored = page.samplesperpixel > 1 and not has_alpha and np.dtype(page.dtype).kind != "f"
        if colored or page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            raise UnsuitableError(_PREVIEW)
        reference = Georeference()
        reference.read_tags(page.tags, page.geotiff_tags or {})
        if page.samplesperpixel > 1 and not has_alpha and reference.named_system:
            raise UnsuitableError(
                f"it has {page.samplesperpixel} bands; save that of the heights alone"
            )
        values, holes = _pixels(page), [_pixels(mask) == 0 for mask in masks]
        if values.ndim == 2:
            holes += _unwritten(page, reference.no_data is not None)
    if has_alpha:
        values, holes = values[..., 0], [*holes, values[..., 1] == 0]
    return _with_holes(path, values, holes, reference)


def _pixels(page: Any) -> NDArray[Any]:
    if page.nbytes > _TIFF_RATIO * page.parent.filehandle.size + _SPARSE_BYTES:
        raise ValueError(f"it is too short for its shape {page.shape}")
    values: NDArray[Any] = page.asarray()
    return np.moveaxis(values, 0, -1) if page.axes == "SYX" else values


def _unwritten(page: Any, has_no_data: bool) -> list[NDArray[np.bool_]]:
    """The holes that tifffile fills with zeros: absent tiles, and those in LERC's own masks."""
    import imagecodecs
    import tifffile

    is_lerc = page.compression == tifffile.COMPRESSION.LERC
    if not is_lerc and not (has_no_data and 0 in page.databytecounts):
        return []
    holes = np.zeros(page.shape, np.bool_)
    (rows, cols), across = page.chunks, page.chunked[-1]
    for data, index in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        tile = holes[index // across * rows :, index % across * cols :][:rows, :cols]
        if data is None:
            tile[...] = has_no_data
        elif is_lerc and (valid := imagecodecs.lerc_decode(data, masks=True)[1]) is not None:
            tile[...] = ~valid[: tile.shape[0], : tile.shape[1]]
    return [holes]


def _with_holes(
    path: Path, values: NDArray[Any], holes: list[NDArray[np.bool_]], reference: Georeference
) -> Contents:
    """`values` masked at `holes`, at the no-data value and where a `.msk` file beside them says."""
    reference.read_sidecars(path)
    if (external := Path(f"{path}.msk")).is_file():
        import tifffile

        with tifffile.TiffFile(external) as file:
            holes = [*holes, _pixels(file.pages.first) == 0]
    if reference.no_data is not None:
        # The value is written as decimal text, so it is rounded to the pixels' own precision.
        kind = values.dtype.type if values.dtype.kind == "f" else np.float64
        with np.errstate(over="ignore"):
            holes = [*holes, values == kind(reference.no_data)]
    mask = np.zeros(values.shape, np.bool_)
    for hole in holes:
        if hole.shape[:2] != values.shape[:2]:
            raise ValueError(f"its mask has the shape {hole.shape}, and its pixels {values.shape}")
        mask |= hole if hole.ndim == mask.ndim else hole[..., None]
    return Contents(np.ma.masked_array(values, mask) if mask.any() else values, reference)
