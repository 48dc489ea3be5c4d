"""Pillow's images as pictures and back, and the formats that Pillow reads and writes for us."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from kohonen_rs.codec.pictures import indexed
from kohonen_rs.codec.pictures.metadata import from_info, numbers, text_notes, to_info
from kohonen_rs.codec.pictures.picture import (
    Picture,
    Pixels,
    check_size,
    fitted,
    to_8_bits,
    without_lone_channel,
)

# The further frames of these formats belong to the first one.
_FURTHER_FRAMES = {"MPO": "further pictures (a preview, depth or an HDR gain map)", "PSD": "layers"}

# How the JPEG segments start that Pillow turns into pixels, `info` or frames.
_KNOWN_SEGMENTS = b"JFIF", b"Exif", b"http://ns.adobe.com/xap/", b"ICC_PROFILE", b"Adobe", b"MPF"

# The most bytes that one JPEG segment holds of each, after its length and its prefix.
_JPEG_ROOM = {"exif": 65_533, "xmp": 65_504, "comment": 65_533}
_JPEG_DPI_LIMIT = 65_535
_JPEG_QUALITY = 95
_JPEG_SIGNATURE = b"\xff\xd8\xff"

_SGI_SAMPLE_BYTES_AT = 3


def read(file: IO[bytes], max_pixels: int | None) -> Picture:
    """A file in any format that Pillow knows, unless Pillow would change its samples."""
    file.seek(0)
    start = file.read(_SGI_SAMPLE_BYTES_AT + 1)
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        if start.startswith(_JPEG_SIGNATURE):
            raise ValueError("it is a damaged JPEG, or one with over 8 bits a sample") from None
        raise ValueError("it is not an image in a known format") from None
    with image:
        check_size(image.height, image.width, max_pixels)
        if (image.format == "SGI" and start[-1] > 1) or (
            image.format == "FITS" and image.mode != "L"
        ):
            raise too_deep(image.format)
        check_one_frame(image)
        picture = to_picture(image)
        return picture._replace(left_out=(*picture.left_out, *_unread_parts(image)))


def too_deep(kind: str) -> ValueError:
    """The error for a format whose deeper samples Pillow cuts or misreads."""
    return ValueError(
        f"{kind} with over 8 bits a sample is not supported; save it as a PNG or a TIFF"
    )


def check_one_frame(image: Image.Image) -> None:
    """Refuse an animation or a stack."""
    if getattr(image, "n_frames", 1) > 1 and image.format not in _FURTHER_FRAMES:
        raise ValueError("the image is an animation or has several pages; only one frame fits")


def to_picture(image: Image.Image) -> Picture:
    """The pixels and the `info` that Pillow holds."""
    image.load()
    metadata = from_info(image.info)
    if image.mode in ("CMYK", "LAB", "YCbCr", "HSV"):
        # The profile of a CMYK or Lab image does not describe the RGB that it becomes.
        profile = metadata.pop("icc_profile", None) if image.mode in ("CMYK", "LAB") else None
        rgb = (in_srgb(image, profile) if profile else image).convert("RGB")
        change = f"the {image.mode} samples (converted to RGB)"
        return Picture(np.asarray(rgb), metadata, left_out=(change,))
    if image.mode == "P":
        every_index = image.crop((0, 0, indexed.PALETTE_SIZE, 1))
        every_index.frombytes(bytes(range(indexed.PALETTE_SIZE)))
        picture = indexed.from_indices(np.asarray(image), _samples(every_index)[0])
        return picture._replace(metadata=metadata | picture.metadata)
    return fitted(Picture(_samples(image), metadata))


def to_image(pixels: Pixels) -> Image.Image:
    """A Pillow image, which holds only the upper 8 bits of 16-bit color."""
    pixels = without_lone_channel(pixels)
    if pixels.dtype == np.int16:
        pixels = pixels.astype(np.int32)
    return Image.fromarray(to_8_bits(pixels) if pixels.ndim == 3 else pixels)


def saved(pixels: Pixels, kind: str, **options: Any) -> bytes:
    """The bytes of a file. Given a real file, Pillow can miss that the disk is full."""
    to_image(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """The image converted from its ICC profile to sRGB."""
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    # Viewers ignore a profile that does not fit the image.
    with suppress(ImageCms.PyCMSError):
        return (
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        )
    return image


def write_jpeg(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture with little loss, and return the names of the entries written."""
    info = to_info(picture.metadata)
    options = {n: info[n] for n, room in _JPEG_ROOM.items() if 0 < len(info.get(n, b"")) <= room}
    options |= _chosen(info, "icc_profile")
    if dpi := numbers(picture.metadata, "dpi", below=_JPEG_DPI_LIMIT):
        options["dpi"] = dpi
    file.write(saved(picture.pixels, "JPEG", quality=_JPEG_QUALITY, subsampling=0, **options))
    holds_all_text = "comment" in options and len(text_notes(picture.metadata)) == 1
    return {*options, "text"} if holds_all_text else set(options)


def write_webp(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture without loss, and return the names of the entries written."""
    options = _chosen(to_info(picture.metadata), "icc_profile", "exif", "xmp")
    file.write(saved(picture.pixels, "WEBP", lossless=True, exact=True, **options))
    return set(options)


def write_bmp(file: IO[bytes], picture: Picture) -> set[str]:
    """Write the picture, and return the names of the entries written."""
    dpi = numbers(picture.metadata, "dpi", below=_JPEG_DPI_LIMIT)
    options: dict[str, Any] = {"dpi": dpi} if dpi else {}
    file.write(saved(picture.pixels, "BMP", **options))
    return set(options)


def _chosen(info: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: info[name] for name in names if name in info}


def _samples(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        if (key := image.info.get("transparency")) is not None:
            return np.dstack([pixels, np.where(pixels == key, np.uint16(0), np.uint16(65535))])
        return pixels
    is_gray = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        return np.asarray(image.convert("LA" if is_gray else "RGBA"))
    return np.asarray(image if is_gray or image.mode == "RGB" else image.convert("RGB"))


def _unread_parts(image: Image.Image) -> Iterator[str]:
    if getattr(image, "n_frames", 1) > 1:
        yield _FURTHER_FRAMES[str(image.format)]
    segments = {
        "the IPTC data" if data.startswith(b"Photoshop") else f"the JPEG segment {marker}"
        for marker, data in getattr(image, "applist", ())
        if marker != "COM" and not data.startswith(_KNOWN_SEGMENTS)
    }
    yield from sorted(segments)
    if sum(marker == "COM" for marker, _ in getattr(image, "applist", ())) > 1:
        yield "all comments but the last"
