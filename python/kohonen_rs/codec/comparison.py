"""A `.koh` file beside a JPEG file of the same size."""

import bisect
from typing import Any, NamedTuple

import numpy as np

from kohonen_rs.codec.coding import decode, encode
from kohonen_rs.codec.measure import Bytes, from_jpeg, psnr, ssim, to_jpeg
from kohonen_rs.codec.pictures import Pixels, to_8_bits
from kohonen_rs.codec.pictures.writing import JPEG_LONGEST_SIDE

# The points of the curves: sizes of the blocks method's codebook, and qualities.
_UNIT_COUNTS = 2, 4, 8, 32, 128
_QUALITIES = 5, 15, 35, 60, 75, 87, 95


class Point(NamedTuple):
    """The size of one file, and how close it is."""

    size: int
    psnr: float
    ssim: float

    def __str__(self) -> str:
        closeness = f"{self.psnr:.1f} dB, SSIM {self.ssim:.3f}"
        return f"{self.size:,} bytes, {'exact' if self.psnr == np.inf else closeness}"


class Contender(NamedTuple):
    """One codec's picture, and its rate-distortion curve."""

    name: str
    pixels: Bytes
    point: Point
    curve: list[Point]


class Comparison(NamedTuple):
    """The original, with 8 bits and on white as JPEG needs it, and the two results."""

    original: Bytes
    jpeg: Contender
    ours: Contender

    def __str__(self) -> str:
        return "; ".join(f"{side.name}: {side.point}" for side in (self.ours, self.jpeg))


def compare(pixels: Pixels, **options: Any) -> Comparison:
    """Encode with these options, and as the smallest JPEG that is no smaller."""
    if max(pixels.shape, default=0) > JPEG_LONGEST_SIDE:
        raise ValueError(f"JPEG cannot hold an image over {JPEG_LONGEST_SIDE} pixels a side")
    channels = np.atleast_3d(pixels).shape[2]
    has_bands = channels > 4 or (channels % 2 == 0 and options.get("alpha") is False)
    if has_bands or pixels.dtype.kind not in "bu":
        raise ValueError(f"JPEG cannot show {channels} band(s) of {pixels.dtype} to compare with")
    data, original = encode(pixels, **options), _as_seen(pixels)

    def jpeg(quality: int) -> tuple[Bytes, Point]:
        file = to_jpeg(original, quality)
        return measured(file, from_jpeg(file))

    def ours(file: bytes) -> tuple[Bytes, Point]:
        return measured(file, _as_seen(decode(file, max_pixels=None)))

    def measured(file: bytes, seen: Bytes) -> tuple[Bytes, Point]:
        return seen, Point(len(file), psnr(original, seen), ssim(original, seen))

    smaller = bisect.bisect_left(range(1, 100), len(data), key=lambda q: len(to_jpeg(original, q)))
    jpeg_curve = [jpeg(quality)[1] for quality in _QUALITIES]
    curve = [ours(encode(pixels, **setting))[1] for setting in _curve_settings(options)]
    return Comparison(
        original,
        Contender(f"JPEG, quality {smaller + 1}", *jpeg(smaller + 1), jpeg_curve),
        Contender(".koh", *ours(data), curve),
    )


def _curve_settings(options: dict[str, Any]) -> list[dict[str, Any]]:
    kept = {name: options[name] for name in options.keys() & {"tune", "effort", "block", "n_jobs"}}
    if options.get("method") == "blocks":
        return [{**kept, "method": "blocks", "units": units} for units in _UNIT_COUNTS]
    if options.get("psnr") is not None:
        kept["tune"] = kept.get("tune") or "psnr"
    return [{**kept, "quality": quality, "lossless": False} for quality in _QUALITIES]


def _as_seen(pixels: Pixels) -> Bytes:
    seen = np.atleast_3d(to_8_bits(pixels))
    if seen.shape[2] % 2 == 0:
        cover = seen[..., -1:] / np.float32(255)
        seen = np.round(seen[..., :-1] * cover + 255 * (1 - cover)).astype(np.uint8)
    return np.ascontiguousarray(seen[..., 0] if seen.shape[2] == 1 else seen)
