"""`kohonen segment`."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kohonen_rs.segmentation import Segmentation

_SUFFIXES = ".labels.png", ".preview.png", ".regions.json", ".labels.npy"
_INPUT_OPTIONS = "camera", "fx", "fy", "cx", "cy", "scale", "spacing", "valid_range", "viewpoint"
_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="A folder; or for one file, the label image's own name, ending in .png.",
)
@click.option(
    "--camera",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A ROS camera_info or Open3D JSON file with a depth map's intrinsics.",
)
@click.option("--fx", type=_POSITIVE, help="A depth map's focal length, in pixels.")
@click.option(
    "--fy", type=float, help="The vertical one; negative if y points up.  [default: --fx]"
)
@click.option("--cx", type=float, help="The principal point's column.  [default: the middle]")
@click.option("--cy", type=float, help="Its row.  [default: the middle]")
@click.option("--scale", type=_POSITIVE, help="Stored values per unit of length, such as 1000.")
@click.option(
    "--spacing",
    type=_POSITIVE,
    help="Read height maps with this pixel spacing.  [default: a GeoTIFF's own]",
)
@click.option(
    "--valid-range",
    type=(float, float),
    metavar="NEAR FAR",
    help="Depths, heights or ranges outside this are holes; in the unit that --scale gives.",
)
@click.option(
    "--viewpoint",
    type=(float, float, float),
    metavar="X Y Z",
    help="The sensor's position among a cloud's points.  [default: found from the file]",
)
@click.option(
    "--level",
    type=click.Choice(["planes", "surfaces", "objects"], case_sensitive=False),
    default="surfaces",
    show_default=True,
)
@click.option(
    "--method",
    type=click.Choice(["patches", "features"], case_sensitive=False),
    default="patches",
    show_default=True,
)
@click.option("--fast", is_flag=True, help="Run half as many rounds of competition.")
@click.option("--min-size", type=click.IntRange(1), help="The smallest region, in pixels.")
@click.option("--join-coplanar", is_flag=True, help="Give all regions in one plane one label.")
@click.option("-j", "--jobs", "n_jobs", type=click.IntRange(1), help="Threads.  [default: all]")
def segment(files: Sequence[Path], out: Path, join_coplanar: bool, **options: Any) -> None:
    """Divide depth maps, height maps, organized clouds or lidar sweeps into surfaces.

    FILES are PNG, TIFF, .npy, PCD or KITTI .bin. Each gives NAME.labels.png (16 bits, 0 for no
    region), NAME.preview.png and NAME.regions.json. A sweep also gives NAME.labels.npy, with a
    label for each of its points. A bad file is reported and the rest go on; the exit status is
    then 1.
    """
    from tqdm import tqdm

    from kohonen_rs import segmentation
    from kohonen_rs.surface.files.camera import read_camera
    from kohonen_rs.surface.image import RangeImage

    reading = {name: options.pop(name) for name in _INPUT_OPTIONS}
    cameras = [reading["camera"]] if reading["camera"] else []
    for camera in cameras:
        try:
            read_camera(camera)  # a fault in it is reported once, and not for each frame
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--camera") from None
    outputs = _outputs(files, out, cameras)
    failures = 0
    for file, paths in tqdm(outputs.items(), unit="file", disable=len(outputs) == 1 or None):
        try:
            result = segmentation.segment(RangeImage.read(file, **reading), **options)
            result = result.join_coplanar() if join_coplanar else result
            _write(result, paths)
        except (ValueError, OSError, MemoryError) as error:
            failures += 1
            cause = str(error) or type(error).__name__
            with tqdm.external_write_mode():
                click.echo(
                    f"Error: {cause if str(file) in cause else f'{file}: {cause}'}", err=True
                )
        else:
            with tqdm.external_write_mode():
                click.echo(f"{file}: {result.n_regions} {result.level} in {paths[0]}")
    if failures and len(outputs) > 1:
        raise click.ClickException(f"{failures} of {len(outputs)} files failed")
    if failures:
        raise click.exceptions.Exit(1)


def _outputs(files: Sequence[Path], out: Path, cameras: list[Path]) -> dict[Path, list[Path]]:
    """Each input's possible outputs, which are all different and none of which is an input."""
    from kohonen_rs.support.atomic import refuse_overwriting

    files = list({os.path.abspath(file): file for file in files}.values())
    if out.suffix.lower() == ".png" and not out.is_dir():
        if len(files) > 1:
            raise click.UsageError("with several files, --out must be a folder")
        stem = out.stem.removesuffix(".labels")
        outputs = {files[0]: [out, *(out.with_name(stem + suffix) for suffix in _SUFFIXES[1:])]}
    elif out.exists() and not out.is_dir():
        raise click.UsageError(f"--out must be a folder or end in .png, and {out} is a file")
    else:
        names = zip(files, _names(files), strict=True)
        outputs = {file: [out / (name + end) for end in _SUFFIXES] for file, name in names}
    inputs = {file.stat().st_ino: file for file in [*files, *cameras] if file.exists()}
    for path in (path for paths in outputs.values() for path in paths if path.exists()):
        if source := inputs.get(path.stat().st_ino):
            refuse_overwriting(path, [source])
    return outputs


def _names(files: Sequence[Path]) -> list[str]:
    """The files' stems. Those that are alike get their place on the command line in front."""
    names = [file.stem for file in files]
    while max((counts := Counter(name.casefold() for name in names)).values()) > 1:
        names = [f"{i}-{x}" if counts[x.casefold()] > 1 else x for i, x in enumerate(names, 1)]
    return names


def _write(result: "Segmentation", paths: Sequence[Path]) -> None:
    import numpy as np
    from PIL import Image

    from kohonen_rs.segmentation.preview import preview
    from kohonen_rs.support.atomic import atomic_path

    if result.n_regions > 0xFFFF:
        raise ValueError(f"{result.n_regions} regions do not fit 16 bits; raise --min-size")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        labels, picture, model = (stack.enter_context(atomic_path(path)) for path in paths[:3])
        Image.fromarray(result.labels.astype("<u2")).save(labels, compress_level=1)
        Image.fromarray(preview(result.labels)).save(picture, compress_level=1)
        model.write_text(json.dumps(result.to_dict(), allow_nan=False), encoding="utf-8")
        if result.image.pixels_of_points is not None:
            np.save(
                stack.enter_context(atomic_path(paths[3])), result.image.to_points(result.labels)
            )
