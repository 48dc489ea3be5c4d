"""`kohonen demo`: each of the library's jobs on data that needs no download."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kohonen_rs.cli.compare import draw_comparison
from kohonen_rs.support.atomic import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    show_default=True,
    help="The folder for the pictures.",
)
def demo(out: Path) -> None:
    """Map digits, segment a depth image and compress a photo, and save a picture of each."""
    out.mkdir(parents=True, exist_ok=True)
    for job in map_digits, segment_scene, compress_photo:
        click.echo(job(out))


def map_digits(folder: Path) -> str:
    """Save `digits.png`, and return a line to print."""
    from matplotlib.figure import Figure
    from sklearn.datasets import load_digits

    from kohonen_rs import plot
    from kohonen_rs.estimators.som import SOM

    X, y = load_digits(return_X_y=True)
    start = time.perf_counter()
    som = SOM((12, 12), random_state=0).fit(X)
    milliseconds = 1000 * (time.perf_counter() - start)

    figure = Figure(figsize=(13, 4.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    plot.prototype_images(som, (8, 8), ax=left).set_title("What each unit has learned")
    plot.umatrix(som, ax=middle).set_title("Distance to the neighbors")
    plot.labels(som, X, y, ax=right).set_title("The commonest digit")
    path = _saved(figure, folder / "digits.png")
    errors = f"QE {som.quantization_error(X):.2f}, TE {som.topographic_error(X):.3f}"
    return f"Mapped {len(X):,} digits onto 12×12 units in {milliseconds:.1f} ms ({errors}): {path}"


def segment_scene(folder: Path) -> str:
    """Save `segmentation.png`, and return a line to print."""
    from matplotlib.figure import Figure

    from kohonen_rs import plot
    from kohonen_rs.scenes import make_scene
    from kohonen_rs.segmentation import compare_segmentations, segment

    scene = make_scene()
    start = time.perf_counter()
    result = segment(scene.image)
    milliseconds = 1000 * (time.perf_counter() - start)

    figure = Figure(figsize=(12, 5), layout="constrained")
    axes = figure.subplot_mosaic("DPSO;TTTT")
    axes["D"].imshow(scene.image.distance)
    axes["D"].set(title="Depth", xticks=[], yticks=[])
    plot.tree_levels(result, [axes[name] for name in "PSO"])
    plot.abstraction_tree(result, axes["T"])
    path = _saved(figure, folder / "segmentation.png")
    score = compare_segmentations(scene.surfaces, result)
    return (
        f"Segmented a 640×480 depth frame in {milliseconds:.0f} ms and found {score.correct} of "
        f"its {score.regions} surfaces: {path}"
    )


def compress_photo(folder: Path) -> str:
    """Save `codec.png`, made from a photo that matplotlib ships, and return a line to print."""
    from matplotlib import get_data_path

    from kohonen_rs.codec.pictures import read_picture

    photo = read_picture(Path(get_data_path(), "sample_data", "grace_hopper.jpg"))
    # The photo is a JPEG file. Cropping it off the 8×8 grid keeps JPEG from finding its old blocks.
    return draw_comparison(photo.pixels[3:-3, 3:-3], folder / "codec.png", quality=30)


def _saved(figure: "Figure", path: Path) -> Path:
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)
    return path
