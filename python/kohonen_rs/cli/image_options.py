"""What the commands for images share: their options, and reading the input."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kohonen_rs._core import codec as _core

if TYPE_CHECKING:
    from kohonen_rs.codec.pictures import Picture

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

max_pixels_option = click.option(
    "--max-pixels",
    type=click.IntRange(min=1),
    default=_core.MAX_PIXELS,
    show_default=True,
    help="Refuse a file that claims more pixels.",
)
jobs_option = click.option("--jobs", "n_jobs", type=int, help="Threads.  [default: every core]")


def encoder_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `codec.encode`."""
    options = [
        click.option("--quality", type=float, help="1 to 100, on JPEG's scale.  [default: 75]"),
        click.option("--psnr", type=float, help="The least PSNR, in decibels."),
        click.option("--max-bytes", type=int, help="The largest size of the file."),
        click.option(
            "--lossless/--lossy",
            default=None,
            help="[default: lossless for black-and-white and 16-bit images]",
        ),
        click.option(
            "--method",
            type=click.Choice(["pyramid", "blocks"]),
            default="pyramid",
            show_default=True,
            help="The built-in network for photos, or one trained on this image.",
        ),
        click.option("--block", type=int, help="blocks: the side of a block.  [default: 4]"),
        click.option("--units", type=int, help="blocks: the number of units.  [default: 8]"),
        click.option(
            "--tune",
            type=click.Choice(["ssim", "psnr"]),
            help="What counts as error.  [default: ssim, or psnr with --psnr]",
        ),
        click.option("--effort", default=5, show_default=True, help="1 (fastest) to 9 (smallest)."),
        max_pixels_option,
        jobs_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def read_input(path: Path, max_pixels: int) -> "Picture":
    """Read an image or a `.koh` file, under the command's limit on pixels in place of Pillow's."""
    import warnings

    from PIL import Image

    from kohonen_rs import codec
    from kohonen_rs.codec.pictures import Picture, read_picture

    with path.open("rb") as file:
        if file.read(len(_core.MAGIC)) == _core.MAGIC:
            data = _core.MAGIC + file.read()
            return Picture(codec.decode(data, max_pixels=max_pixels), codec.info(data).metadata)
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            return read_picture(path)
    except ValueError as error:
        if isinstance(error.__cause__, Image.DecompressionBombError | Warning):
            message = f"{path} has over {max_pixels} pixels; raise --max-pixels if you trust it"
            raise ValueError(message) from error
        raise
    finally:
        Image.MAX_IMAGE_PIXELS = usual
