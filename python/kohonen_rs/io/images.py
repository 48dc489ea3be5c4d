"""Reading and writing ordinary image files without losing depth, alpha or color.

Pillow does the work, except where it would cut 16-bit color to 8 bits or misread a PNG's
transparent color. Those samples come from imagecodecs.
"""

import io
import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from kohonen_rs.io.atomic import PathLike, atomic_path

Pixels = NDArray[Any]

_ORIENTATION = 0x0112
_BITS_PER_SAMPLE, _PHOTOMETRIC, _PLANAR, _EXTRA_SAMPLES = 258, 262, 284, 338
# Metadata that Pillow gives as numbers, and how many. They are stored as text.
_NUMERIC = {"dpi": 2, "gamma": 1, "chromaticity": 8, "srgb": 1}
_PNG_HEADER_BYTES = 33
_PLAIN_FORMATS = ".bmp", ".pbm", ".pgm", ".ppm", ".pnm"
_SUFFIXES = ".png", ".tif", ".tiff", ".webp", ".jpg", ".jpeg", *_PLAIN_FORMATS, ".npy"


# libpng remarks on every interlaced file, which it reads correctly.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class Picture(NamedTuple):
    """Pixels as they are stored, and what says how to show them.

    `pixels` is (H, W) or (H, W, 1 to 4), of bool, uint8 or uint16. `metadata` may hold
    "icc_profile", "exif", "dpi", "gamma", "chromaticity" and "srgb".
    """

    pixels: Pixels
    metadata: dict[str, bytes]


def read_picture(path: PathLike) -> Picture:
    """Read an image file, or map a `.npy` file into memory."""
    try:
        if Path(path).suffix.lower() == ".npy":
            return Picture(_mapped(path), {})
        with Image.open(path) as image:
            return from_pillow(image)
    except UnidentifiedImageError as error:
        raise ValueError(f"cannot read {path}: {_why_unreadable(path)}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's parsers fails in its own way on a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def from_pillow(image: Image.Image, overrides: Mapping[str, Any] | None = None) -> Picture:
    """The picture in a Pillow image. `overrides` replace entries of its `info`."""
    # The further frames of these two formats are previews and layers.
    if getattr(image, "n_frames", 1) > 1 and image.format not in ("MPO", "PSD"):
        raise ValueError("the image is an animation or has several pages; only one frame fits")
    pixels = _exact_samples(image)
    image.load()
    info: dict[Any, Any] = dict(image.info)
    info.update(overrides or {})
    if pixels is None:
        if image.mode == "CMYK" and (profile := info.pop("icc_profile", None)):
            image = _in_srgb(image, profile)
        pixels = _samples(image)
    if isinstance(exif := info.get("exif"), Image.Exif):
        info["exif"] = exif.tobytes()
    metadata = {name: bytes(info[name]) for name in ("icc_profile", "exif") if info.get(name)}
    for name in _NUMERIC:
        if info.get(name) is not None:
            metadata[name] = " ".join(repr(float(x)) for x in np.ravel(info[name])).encode()
    return Picture(pixels, metadata)


def pillow_info(metadata: Mapping[str, bytes]) -> dict[str, Any]:
    """The metadata as Pillow keeps it in `Image.info`, without numbers that make no sense."""
    info: dict[str, Any] = {n: metadata[n] for n in ("icc_profile", "exif") if n in metadata}
    for name in metadata.keys() & _NUMERIC.keys():
        with suppress(ValueError):
            values = tuple(map(float, metadata[name].split()))
            if len(values) == _NUMERIC[name] and all(0 <= value < 40_000 for value in values):
                info[name] = values[0] if len(values) == 1 else values
    return info


def to_pillow(picture: Picture) -> Image.Image:
    """The picture as a Pillow image, which holds only the upper 8 bits of 16-bit color."""
    pixels = _without_lone_channel(picture.pixels)
    image = Image.fromarray(to_8_bits(pixels) if pixels.ndim == 3 else pixels)
    image.info.update(pillow_info(picture.metadata))
    return image


def to_8_bits(pixels: Pixels) -> NDArray[np.uint8]:
    """The same brightness in 0 to 255."""
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    return np.asarray(pixels >> 8 if pixels.itemsize == 2 else pixels, np.uint8)


def upright(picture: Picture) -> Picture:
    """The picture turned as its EXIF orientation says, with that orientation removed."""
    exif = Image.Exif()
    try:
        exif.load(picture.metadata.get("exif", b""))
        orientation = exif.pop(_ORIENTATION, 1)
    except (SyntaxError, struct.error):  # viewers ignore EXIF data that they cannot parse
        return Picture(picture.pixels, {k: v for k, v in picture.metadata.items() if k != "exif"})
    if orientation not in range(2, 9):
        return picture
    pixels = _turned(picture.pixels, orientation)
    metadata = {**picture.metadata, "exif": exif.tobytes()}
    if orientation > 4 and "dpi" in metadata:
        metadata["dpi"] = b" ".join(metadata["dpi"].split()[::-1])
    return Picture(pixels, metadata)


def check_writable(path: PathLike, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Raise `ValueError` unless the format that `path` names can hold such an image."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"cannot write {path}: its name must end in one of {' '.join(_SUFFIXES)}")
    if suffix in (".png", ".tif", ".tiff", ".npy"):
        return
    if dtype == np.uint16:
        raise ValueError(f"cannot write {path}: {suffix} would lose the 16 bits; use .png or .tif")
    if shape[2:] in ((2,), (4,)) and suffix != ".webp":
        raise ValueError(f"cannot write {path}: {suffix} would lose the alpha; use .png or .tif")


def write_picture(path: PathLike, picture: Picture, inputs: Iterable[PathLike] = ()) -> None:
    """Write the picture upright, atomically, in the format that the suffix names."""
    check_writable(path, picture.pixels.shape, picture.pixels.dtype)
    picture, suffix = upright(picture), Path(path).suffix.lower()
    pixels, info = _without_lone_channel(picture.pixels), pillow_info(picture.metadata)
    deep_color = pixels.ndim == 3 and pixels.dtype == np.uint16
    with atomic_path(path, inputs) as draft:
        if suffix == ".npy":
            with draft.open("wb") as file:
                np.save(file, picture.pixels)
        elif suffix == ".png":
            draft.write_bytes(_png(pixels, info, deep_color))
        elif deep_color:
            draft.write_bytes(_deep_tiff(pixels, info))
        else:
            image = to_pillow(picture)
            if suffix in _PLAIN_FORMATS and "icc_profile" in info:
                image = _in_srgb(image, info["icc_profile"])
            image.save(draft, **info, **_best_settings(suffix))


def _best_settings(suffix: str) -> dict[str, Any]:
    if suffix == ".webp":
        return {"lossless": True, "exact": True}
    return {"quality": 95, "subsampling": 0} if suffix in (".jpg", ".jpeg") else {}


def _without_lone_channel(pixels: Pixels) -> Pixels:
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _turned(pixels: Pixels, orientation: int) -> Pixels:
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    rows, columns = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    return pixels[::rows, ::columns]


def _mapped(path: PathLike) -> Pixels:
    pixels: Pixels = np.load(path, mmap_mode="r", allow_pickle=False)
    if pixels.dtype.str[1:] not in ("b1", "u1", "u2"):
        raise ValueError(f"its samples are {pixels.dtype}; only bool, uint8 and uint16 fit")
    return pixels


def _why_unreadable(path: PathLike) -> str:
    import imagecodecs

    try:
        samples = imagecodecs.tiff_decode(Path(path).read_bytes())
    except (RuntimeError, ValueError, IndexError):
        return "it is not an image in a known format"
    if samples.dtype.kind == "f":
        return f"its samples are floating point ({samples.dtype}); only 1, 8 and 16 bits fit"
    return f"a TIFF of shape {samples.shape} with {samples.dtype} samples is not supported"


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    try:
        converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    except ImageCms.PyCMSError:  # viewers ignore a profile that does not fit the image
        return image
    assert converted is not None
    return converted


def _samples(image: Image.Image) -> Pixels:
    if image.mode == "F":
        raise ValueError("the image's samples are floating point; only 1, 8 and 16 bits fit")
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.size and not 0 <= values.min() <= values.max() <= 65535:
            raise ValueError("the image's samples are signed or 32-bit, and leave 0 to 65535")
        pixels = values.astype(np.uint16)
        if (key := image.info.get("transparency")) is not None:
            return np.dstack([pixels, np.where(pixels == key, np.uint16(0), np.uint16(65535))])
        return pixels
    gray = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        return np.asarray(image.convert("LA" if gray else "RGBA"))
    return np.asarray(image if gray or image.mode == "RGB" else image.convert("RGB"))


def _original_file(image: Image.Image, length: int = -1) -> bytes:
    """The start of the file that the image was opened from, if it is still at hand."""
    if (file := getattr(image, "fp", None)) and not getattr(file, "closed", False):
        position = file.tell()
        file.seek(0)
        data: bytes = file.read(length)
        file.seek(position)
        return data
    if (name := getattr(image, "filename", None)) and Path(name).is_file():
        with open(name, "rb") as file:
            return file.read(length)
    return b""


def _may_be_cut(image: Image.Image) -> bool:
    if image.format == "PNG":
        depth = _original_file(image, 25)[24:]
        keyed = "transparency" in image.info and image.mode in ("L", "RGB")
        return image.mode != "I;16" and (depth == b"\x10" or keyed)
    if image.mode not in ("RGB", "RGBA", "CMYK"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(_BITS_PER_SAMPLE, 8)) > 8)
    if image.format == "PPM":
        arguments = [tile.args for tile in getattr(image, "tile", ())]
        return any(isinstance(found, tuple) and found[-1] > 255 for found in arguments)
    return image.format in ("JPEG2000", "AVIF")


def _exact_samples(image: Image.Image) -> Pixels | None:
    """The file's own samples where Pillow's fall short, unless the image has been edited since."""
    if not _may_be_cut(image) or not (data := _original_file(image)):
        return None
    import imagecodecs

    was_loaded, tags = not getattr(image, "tile", None), dict(image.getexif())
    if image.format in ("JPEG2000", "AVIF"):
        read = imagecodecs.avif_decode if image.format == "AVIF" else imagecodecs.jpeg2k_decode
        if read(data).itemsize == 1:
            return None
    samples: Pixels
    if image.format == "PNG":
        samples = imagecodecs.png_decode(data)
    elif image.format == "TIFF" and tags[_PHOTOMETRIC] == 2 and tags.get(_EXTRA_SAMPLES) != (1,):
        samples = imagecodecs.tiff_decode(data)
        samples = np.moveaxis(samples, 0, 2) if tags.get(_PLANAR) == 2 else samples
        # Pillow turns a TIFF upright as it loads it.
        samples = _turned(samples[..., : len(image.mode)], tags.get(_ORIENTATION, 1))
    else:
        raise ValueError(
            f"this kind of {image.format} with over 8 bits a sample is not supported; "
            "save it as a 16-bit RGB PNG"
        )
    if was_loaded:
        with Image.open(io.BytesIO(data)) as original:
            if (original.size, original.tobytes()) != (image.size, image.tobytes()):
                return None
    return samples


def _png(pixels: Pixels, info: Mapping[str, Any], deep_color: bool) -> bytes:
    if deep_color:
        import imagecodecs

        data = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    else:
        to_pillow(Picture(pixels, {})).save(buffer := io.BytesIO(), "PNG")
        data = buffer.getvalue()
    return b"".join([data[:_PNG_HEADER_BYTES], *_png_chunks(info), data[_PNG_HEADER_BYTES:]])


def _png_chunks(info: Mapping[str, Any]) -> Iterable[bytes]:
    def whole(name: str, factor: float) -> bytes:
        return bytes(np.round(np.nan_to_num(np.ravel(info[name])) * factor).astype(">u4").data)

    bodies: dict[str, Callable[[], bytes]] = {
        "icc_profile": lambda: b"iCCPICC\0\0" + zlib.compress(info["icc_profile"]),
        "exif": lambda: b"eXIf" + info["exif"].removeprefix(b"Exif\0\0"),
        "dpi": lambda: b"pHYs" + whole("dpi", 1 / 0.0254) + b"\1",
        "gamma": lambda: b"gAMA" + whole("gamma", 1e5),
        "chromaticity": lambda: b"cHRM" + whole("chromaticity", 1e5),
        "srgb": lambda: b"sRGB" + whole("srgb", 1)[-1:],
    }
    for body in (make() for name, make in bodies.items() if name in info):
        yield struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def _deep_tiff(pixels: Pixels, info: Mapping[str, Any]) -> bytes:
    import imagecodecs

    channels = pixels.shape[2]
    data = imagecodecs.tiff_encode(
        np.ascontiguousarray(pixels),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig",
        extrasample="unassalpha" if channels % 2 == 0 else None,
        resolution=info.get("dpi"),
        iccprofile=info.get("icc_profile"),
    )
    return bytes(data)
