"""`kohonen compress`."""

from pathlib import Path
from typing import Any

import click

from kohonen_rs.cli.image_options import INPUT, OUTPUT, encoder_options, read_input


@click.command()
@click.argument("image", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The .koh file to write.")
@encoder_options
def compress(image: Path, output: Path, max_pixels: int, **options: Any) -> None:
    """Compress an image to a .koh file."""
    from kohonen_rs import codec
    from kohonen_rs.support.atomic import atomic_path

    with atomic_path(output, [image]) as draft:
        pixels, metadata = read_input(image, max_pixels)
        size = draft.write_bytes(codec.encode(pixels, metadata=metadata, **options))
    rate = 8 * size / (pixels.shape[0] * pixels.shape[1])
    share = size / image.stat().st_size
    click.echo(f"{output}: {size:,} bytes, {rate:.3f} bits a pixel, {share:.1%} of {image.name}")
