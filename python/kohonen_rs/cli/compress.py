"""`kohonen compress`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from kohonen_rs.cli import image_batch
from kohonen_rs.cli.image_options import encoder_options, inputs_argument, read_input

_SUFFIXES = (
    *(".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".avif", ".gif", ".bmp", ".tga"),
    *(".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".qoi", ".npy"),
)


@click.command()
@inputs_argument
@click.option(
    "-o", "--output", type=click.Path(), required=True, help="The .koh file to write, or a folder."
)
@encoder_options
@click.option("--strip", is_flag=True, help="Leave out EXIF, XMP and text, which may be private.")
def compress(
    inputs: Sequence[Path], output: str, max_pixels: int, strip: bool, **options: Any
) -> None:
    """Compress images to .koh files.

    INPUTS are files or folders. A bad file is reported and the rest go on; the exit status is
    then 1.
    """
    import numpy as np

    from kohonen_rs import codec
    from kohonen_rs.codec.pictures import Picture, indexed
    from kohonen_rs.codec.pictures.reading import without_private
    from kohonen_rs.support.atomic import atomic_path

    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    # Coding one pixel refuses a wrong option once, before any file is read.
    trial: dict[str, Any] = {"alpha": False, "max_bytes": options["max_bytes"] and sys.maxsize}
    codec.encode(np.zeros((1, 1), np.uint8), **given | trial)

    def encoded(picture: Picture) -> bytes:
        pixels, metadata, alpha, _ = picture
        settings: dict[str, Any] = {
            "metadata": without_private(metadata) if strip else metadata,
            "alpha": alpha,
        }
        return codec.encode(pixels, **settings | given)

    def convert(source: Path, target: image_batch.Target) -> image_batch.Report:
        pixels, metadata, _, left_out = picture = read_input(source, max_pixels)
        path = target(".koh")
        with atomic_path(path) as draft:
            data = encoded(picture)
            if "palette" in metadata and (codec.decode(data, max_pixels=None) != pixels).any():
                data = encoded(indexed.without_palette(picture))
                left_out += ("the palette and its indices (--lossless keeps them)",)
            size = draft.write_bytes(data)
        rate, share = 8 * size / (pixels.shape[0] * pixels.shape[1]), size / source.stat().st_size
        summary = f"{size:,} bytes, {rate:.3f} bits a pixel, {share:.1%} of {source.name}"
        return image_batch.Report(path, summary, left_out)

    image_batch.run(convert, inputs, output, _SUFFIXES)
