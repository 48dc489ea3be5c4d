"""The figure that sets the codec beside JPEG."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullFormatter

from kohonen_rs.codec.comparison import Comparison
from kohonen_rs.codec.measure import Bytes

_CROP_SIDE = 96  # pixels
_MARK_COLOR = "#e6007e"


def comparison(result: Comparison) -> Figure:
    """The original, JPEG and `.koh`, an enlarged crop of each, and the rate-distortion curves."""
    height, width = result.original.shape[:2]
    picture_height = float(np.clip(4 * height / width, 1, 5))
    figure = Figure(figsize=(12, picture_height + 8), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=[picture_height + 4.6, 3.4])
    pictures, curves = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    wholes, crops = pictures.subplots(2, 3, height_ratios=[picture_height, 4])

    rows, columns = _busiest_crop(result.original)
    sides = [(f"{side.name}\n{side.point}", side.pixels) for side in (result.jpeg, result.ours)]
    panels = [(f"Original\n{width} × {height} pixels", result.original), *sides]
    for whole, crop, (title, pixels) in zip(wholes, crops, panels, strict=True):
        _show(whole, pixels, "antialiased")
        whole.set_title(title)
        corner = columns.start - 0.5, rows.start - 0.5
        size = columns.stop - columns.start, rows.stop - rows.start
        whole.add_patch(Rectangle(corner, *size, fill=False, edgecolor=_MARK_COLOR))
        _show(crop, pixels[rows, columns], "nearest")

    for axes, measure in zip(curves.subplots(1, 2), ("psnr", "ssim"), strict=True):
        _draw_curves(axes, result, measure)
    return figure


def _show(axes: Axes, pixels: Bytes, interpolation: str) -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation=interpolation)
    axes.set(xticks=[], yticks=[])


def _draw_curves(axes: Axes, result: Comparison, measure: str) -> None:
    per_byte = 8 / (result.original.shape[0] * result.original.shape[1])
    for name, side, color in ("JPEG", result.jpeg, "tab:gray"), (".koh", result.ours, "tab:blue"):
        points = sorted(side.curve)
        values = [getattr(point, measure) for point in points]
        axes.plot([per_byte * point.size for point in points], values, ".-", c=color, label=name)
        axes.plot(
            per_byte * side.point.size, getattr(side.point, measure), "o", c=color, mec=_MARK_COLOR
        )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Bits a pixel", ylabel="PSNR (dB)" if measure == "psnr" else "SSIM")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


def _busiest_crop(pixels: Bytes) -> tuple[slice, slice]:
    """The square with the most detail, favoring the middle of the picture."""
    gray = pixels[..., 1] if pixels.ndim == 3 else pixels  # green stands in for brightness
    side = min(_CROP_SIDE, *gray.shape)

    def interest(corner: tuple[int, int]) -> float:
        top, left = corner
        square = gray[top : top + side, left : left + side].astype(np.float32)
        off_center = np.hypot(*((np.array(corner) + side / 2) / gray.shape - 0.5))
        detail = sum(np.sqrt(np.abs(np.diff(square, axis=axis))).sum() for axis in (0, 1))
        return float(detail * (1 - off_center))

    tops, lefts = (np.unique(np.linspace(0, n - side, 16).astype(int)) for n in gray.shape)
    top, left = max(((int(top), int(left)) for top in tops for left in lefts), key=interest)
    return slice(top, top + side), slice(left, left + side)
