"""Draws the pictures of docs/range-images.md and docs/segmentation.md."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import kohonen_rs as kr
from kohonen_rs.cli.demo import segment_scene

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def main(folder: Path) -> None:
    image = kr.make_scene(sensor="exact").image
    kr.plot.surface_maps(image)
    plt.savefig(folder / "surface-features.png", dpi=75)

    result = kr.segment(image, method="features", refine=False)
    figure = plt.figure(figsize=(13, 4.6), layout="constrained")
    axes = figure.subplot_mosaic("ABCDEF;TTTTTT", height_ratios=(2, 3))
    kr.plot.tree_levels(result, [axes[name] for name in "ABCDE"])
    kr.plot.regions(result, axes["F"])
    kr.plot.abstraction_tree(result, axes["T"])
    figure.savefig(folder / "multilayer-map.png", dpi=80)

    segment_scene(folder)
    IMAGES.mkdir(exist_ok=True)
    for path in folder.iterdir():
        Image.open(path).convert("RGB").save(IMAGES / path.name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
