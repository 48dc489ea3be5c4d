"""`kohonen compare`."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kohonen_rs.cli.image_options import INPUT, OUTPUT, encoder_options, read_input

if TYPE_CHECKING:
    from kohonen_rs.codec.pictures import Pixels


def draw_comparison(pixels: "Pixels", path: Path, **options: Any) -> str:
    """Save the figure, and return its sizes and scores as one line."""
    from kohonen_rs.codec.comparison import compare
    from kohonen_rs.plot.codec import comparison
    from kohonen_rs.support.atomic import atomic_path

    with atomic_path(path) as draft:
        result = compare(pixels, **options)
        # Pillow writes the file for Matplotlib, and can miss that the disk is full.
        comparison(result).savefig(buffer := io.BytesIO(), dpi=110, format=path.suffix[1:] or "png")
        draft.write_bytes(buffer.getvalue())
    return f"{path}: {result}"


@click.command()
@click.argument("image", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The figure to write, as .png.")
@encoder_options
def compare(image: Path, output: Path, max_pixels: int, **options: Any) -> None:
    """Show an image as JPEG and as .koh at the same size."""
    from kohonen_rs.codec.pictures.orientation import upright
    from kohonen_rs.support.atomic import is_standard_output, refuse_overwriting

    refuse_overwriting(output, [image])
    picture = upright(read_input(image, max_pixels))
    options["alpha"] = picture.alpha if options["alpha"] is None else options["alpha"]
    click.echo(draw_comparison(picture.pixels, output, **options), err=is_standard_output(output))
