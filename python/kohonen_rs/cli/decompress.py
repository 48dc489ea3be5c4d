"""`kohonen decompress`."""

from pathlib import Path

import click

from kohonen_rs.cli.image_options import INPUT, OUTPUT, jobs_option, max_pixels_option


@click.command()
@click.argument("file", type=INPUT)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    required=True,
    help="The image to write: .png, .tif, .webp, .jpg, .bmp, .ppm or .npy.",
)
@max_pixels_option
@jobs_option
def decompress(file: Path, output: Path, max_pixels: int, n_jobs: int | None) -> None:
    """Turn a .koh file back into an ordinary image."""
    import numpy as np

    from kohonen_rs import codec
    from kohonen_rs.codec.pictures import Picture, check_writable, write_picture
    from kohonen_rs.support.atomic import atomic_path, refuse_overwriting

    refuse_overwriting(output, [file])
    data = file.read_bytes()
    shape, dtype, metadata = codec.info(data, max_pixels=max_pixels)
    check_writable(output, shape, dtype)
    if output.suffix.lower() == ".npy" and "exif" not in metadata:
        # With nothing to turn upright, the image need not fit in memory.
        with atomic_path(output) as draft:
            mapped = np.lib.format.open_memmap(draft, "w+", dtype, shape)
            codec.decode(data, out=mapped, max_pixels=None, n_jobs=n_jobs)
            mapped.flush()
            del mapped
    else:
        write_picture(output, Picture(codec.decode(data, max_pixels=None, n_jobs=n_jobs), metadata))
    click.echo(f"{output}: {shape[0] * shape[1]:,} pixels")
