"""`kohonen decompress`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from kohonen_rs.cli import image_batch
from kohonen_rs.cli.image_options import inputs_argument, jobs_option, max_pixels_option, open_koh

if TYPE_CHECKING:
    from kohonen_rs.codec import Info
    from kohonen_rs.codec.pictures import Pixels

_FORMATS = "png", "tif", "webp", "jpg", "bmp", "ppm", "npy"

# A .npy file is written in strips of about this many bytes, so the image need not fit in memory.
_STRIP_BYTES = 128 << 20
# A strip has a multiple of this many rows: about a tile's, and divisible by every --reduce.
_STRIP_STEP = 512


@click.command()
@inputs_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    required=True,
    help="The image to write, whose suffix is one of the formats, or a folder.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Of the files in a folder.  [default: png, or tif where that holds more]",
)
@click.option(
    "--reduce",
    type=click.Choice([1, 2, 4, 8]),
    default=1,
    help="Divide the width and the height by this.",
)
@max_pixels_option
@jobs_option
def decompress(
    inputs: Sequence[Path],
    output: str,
    kind: str | None,
    reduce: int,
    max_pixels: int,
    n_jobs: int | None,
) -> None:
    """Turn .koh files back into ordinary images.

    INPUTS are files or folders. A bad file is reported and the rest go on; the exit status is
    then 1.
    """
    from kohonen_rs import codec
    from kohonen_rs.codec.pictures import Picture, orientation, writing
    from kohonen_rs.codec.pictures.metadata import described
    from kohonen_rs.codec.pictures.reduction import reduced_metadata
    from kohonen_rs.support.atomic import atomic_path

    options: dict[str, Any] = {"reduce": reduce, "max_pixels": None, "n_jobs": n_jobs}

    def convert(source: Path, target: image_batch.Target) -> image_batch.Report:
        with open_koh(source) as file:
            _, dtype, metadata = header = codec.info(file, max_pixels=max_pixels)
            shape = (*(-(-side // reduce) for side in header.shape[:2]), *header.shape[2:])
            fitting = writing.fitting_suffix(shape, dtype, header.alpha, metadata)
            path = target(f".{kind}" if kind else fitting)
            writing.check_writable(path, shape, dtype, header.alpha)
            if kind and not writing.is_same_format(path.suffix, f".{kind}"):
                raise click.UsageError(f"--format {kind} contradicts the name {path}")
            is_upright = orientation.orientation(metadata) == orientation.UPRIGHT
            if path.suffix.lower() == ".npy" and is_upright:
                with atomic_path(path) as draft, draft.open("wb") as array:
                    writing.write_npy_rows(array, shape, dtype, _strips(file, header, options))
                left_out = described(metadata)
            else:
                kept = reduced_metadata(metadata, reduce)
                picture = Picture(codec.decode(file, **options), kept, header.alpha)
                left_out = writing.write_picture(path, picture)
                left_out += described(name for name in metadata if name not in kept)
        return image_batch.Report(path, f"{shape[0] * shape[1]:,} pixels", left_out)

    image_batch.run(convert, inputs, output, [".koh"])


def _strips(file: IO[bytes], header: "Info", options: dict[str, Any]) -> Iterator["Pixels"]:
    from kohonen_rs import codec

    height, width = header.shape[:2]
    step_bytes = _STRIP_STEP * math.prod(header.shape[1:]) * header.dtype.itemsize
    rows = _STRIP_STEP * max(1, _STRIP_BYTES // step_bytes)
    for top in range(0, height, rows):
        yield codec.decode(file, (top, 0, min(rows, height - top), width), **options)
