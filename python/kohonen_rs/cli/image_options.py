"""What the commands for images share: their options, and reading the input."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from kohonen_rs._core import codec as _core

if TYPE_CHECKING:
    from kohonen_rs.codec.pictures import Picture

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

# A missing file is reported like any other bad one, and the rest go on.
inputs_argument = click.argument(
    "inputs", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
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
        click.option("--max-error", type=float, help="The most that any sample may change."),
        click.option("--max-bytes", type=int, help="The largest size of the file."),
        click.option(
            "--lossless/--lossy",
            default=None,
            help="[default: lossless for all but 8-bit pictures with many shades]",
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
            type=click.Choice(["perceptual", "ssim", "psnr"]),
            help="What counts as error.  [default: perceptual, or psnr with --psnr]",
        ),
        click.option(
            "--alpha/--no-alpha",
            default=None,
            help="Whether a second or fourth channel is alpha.  [default: as the file says]",
        ),
        click.option("--effort", default=5, show_default=True, help="1 (fastest) to 9 (smallest)."),
        max_pixels_option,
        jobs_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def read_input(path: Path, max_pixels: int) -> "Picture":
    """Read a picture or a `.koh` file, under the command's limit on pixels in place of Pillow's."""
    import warnings

    from PIL import Image

    from kohonen_rs import codec
    from kohonen_rs.codec.pictures import Picture, TooManyPixelsError, read_picture

    with path.open("rb") as file:
        if file.read(len(_core.MAGIC)) == _core.MAGIC:
            header, pixels = codec.info(file), codec.decode(file, max_pixels=max_pixels)
            return Picture(pixels, header.metadata, header.alpha)
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return read_picture(path, max_pixels)
    except TooManyPixelsError as error:
        message = f"{path} has over {max_pixels} pixels; raise --max-pixels if you trust it"
        raise ValueError(message) from error
    finally:
        Image.MAX_IMAGE_PIXELS = usual


def open_koh(path: Path) -> IO[bytes]:
    """The file to decode from. A pipe is read whole, since decoding seeks."""
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
