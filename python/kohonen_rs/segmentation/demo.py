"""The segmentation part of `kohonen demo`."""

import time
from pathlib import Path

from matplotlib.figure import Figure

from kohonen_rs.io.atomic import atomic_path
from kohonen_rs.plot.segmentation import abstraction_tree, tree_levels
from kohonen_rs.scenes import make_scene
from kohonen_rs.segmentation import compare_segmentations, segment


def run_demo(folder: Path) -> str:
    """Segment a generated scene, save a picture in `folder` and return a line to print."""
    scene = make_scene()
    start = time.perf_counter()
    result = segment(scene.image)
    seconds = time.perf_counter() - start
    score = compare_segmentations(scene.surfaces, result)

    figure = Figure(figsize=(12, 5), layout="constrained")
    axes = figure.subplot_mosaic("DPSO;TTTT")
    axes["D"].imshow(scene.image.distance)
    axes["D"].set(title="Depth", xticks=[], yticks=[])
    tree_levels(result, [axes[name] for name in "PSO"])
    abstraction_tree(result, axes["T"])
    path = Path(folder) / "segmentation.png"
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=90)
    return (
        f"Segmented a 640×480 depth frame in {1000 * seconds:.0f} ms and found {score.correct} of "
        f"its {score.regions} surfaces: {path}"
    )
