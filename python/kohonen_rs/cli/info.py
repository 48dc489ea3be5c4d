"""`kohonen info`."""

import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kohonen_rs.cli import image_batch
from kohonen_rs.cli.image_options import inputs_argument, open_koh

if TYPE_CHECKING:
    from kohonen_rs.codec import Info

_CHANNEL_WORDS = {
    (1, False): "gray",
    (2, True): "gray and alpha",
    (3, False): "RGB",
    (4, True): "RGBA",
}


@click.command()
@inputs_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each file.")
def info(inputs: Sequence[Path], as_json: bool) -> None:
    """Show the size, samples and metadata of .koh files, from their headers alone.

    INPUTS are files or folders.
    """
    from kohonen_rs import codec

    has_failed = False
    for path in image_batch.find_files(inputs, [".koh"]):
        try:
            with open_koh(path) as file:
                header, size = codec.info(file), file.seek(0, io.SEEK_END)
        except image_batch.FILE_ERRORS as error:
            image_batch.print_failure(path, error)
            has_failed = True
        else:
            click.echo((_as_json if as_json else _as_text)(path, header, size))
    if has_failed:
        raise click.exceptions.Exit(1)


def _as_text(path: Path, header: "Info", size: int) -> str:
    from kohonen_rs.codec.pictures.metadata import described

    (height, width), channels = header.shape[:2], math.prod(header.shape[2:])
    kind = _CHANNEL_WORDS.get((channels, header.alpha), f"{channels} bands")
    entries = zip(described(header.metadata), header.metadata.values(), strict=True)
    return (
        f"{path}: {width} × {height} pixels, {kind}, {header.dtype}, {size:,} bytes, "
        f"{8 * size / (height * width):.3f} bits a pixel"
    ) + "".join(f"\n  {words}: {len(entry):,} bytes" for words, entry in entries)


def _as_json(path: Path, header: "Info", size: int) -> str:
    return json.dumps(
        {
            "path": str(path),
            "shape": header.shape,
            "dtype": header.dtype.name,
            "alpha": header.alpha,
            "bytes": size,
            "metadata": {name: len(entry) for name, entry in header.metadata.items()},
        }
    )
