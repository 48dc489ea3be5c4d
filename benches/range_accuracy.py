"""The accuracy of curvature and segmentation.

    python benches/range_accuracy.py [--synpeb FOLDER] [--mosd FOLDER]

SynPEB is 500×500 PCD files with the labels in `intensity`. mOSD is pairs of NAME.depth.png, in
millimeters, and NAME.labels.png.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pypcd4 import PointCloud
from range_scenes import scene

import kohonen_rs as kr
from kohonen_rs.segmentation import compare_segmentations

Frame = tuple[kr.RangeImage, NDArray[np.integer]]
SEEDS = range(300, 324)  # none of these frames was used to choose a constant
SETTINGS: list[dict[str, Any]] = [
    {},
    {"level": "planes"},
    {"level": "planes", "fast": True},
    {"method": "features"},
    {"method": "features", "refine": False},
]


def curvature_errors() -> None:
    """Median errors on a ball and on a cylinder turned off the grid, both of radius 40 pixels."""
    y, x = (np.indices((45, 45)) - 22) / 40
    shapes = {"ball": (x * x + y * y, 1, 1), "cylinder": ((0.974 * x + 0.225 * y) ** 2, 0.5, 0)}
    for name, (squared, mean, gaussian) in shapes.items():
        for noise, window in (0, 5), (0.1, 15):
            z = np.sqrt(1 - squared) + np.random.default_rng(0).normal(0, noise / 40, x.shape)
            for estimator in "forms", "normals":
                f = kr.surface_features(
                    kr.RangeImage.from_heights(z, 1 / 40), estimator, window=window
                )
                h = np.median(np.abs(f.mean_curvature - mean))
                k = np.median(np.abs(f.gaussian_curvature - gaussian))
                print(
                    f"{name}, noise {noise} px, window {window}, {estimator}: H {h:.3f}, K {k:.3f}"
                )


def synpeb(path: Path) -> Frame:
    labels = np.nan_to_num(PointCloud.from_path(path).pc_data["intensity"]).astype(int)
    return kr.RangeImage.read(path), np.where(labels >= 10, labels, 0).reshape(500, 500)


def mosd(path: Path) -> Frame:
    labels = Image.open(path.with_name(path.name.replace("depth", "labels")))
    return kr.RangeImage.read(path, fx=525, scale=1000), np.asarray(labels)


def report(name: str, frames: list[Frame], settings: list[dict[str, Any]]) -> None:
    for options in settings:
        scores = [
            compare_segmentations(truth, kr.segment(image, **options)) for image, truth in frames
        ]
        found = 100 * np.mean([score.found for score in scores])
        print(f"{name}, {len(frames)} frames, {options or 'defaults'}: {found:.1f}% found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--synpeb", type=Path)
    parser.add_argument("--mosd", type=Path)
    folders = parser.parse_args()
    curvature_errors()
    for sensor in "lidar", "abw", "kinect":
        scenes = (scene(sensor, seed) for seed in SEEDS)
        report(
            sensor,
            [(kr.RangeImage.from_points(np.float32(p)), truth) for p, truth in scenes],
            SETTINGS,
        )
    if folders.synpeb:
        report("SynPEB", [synpeb(path) for path in sorted(folders.synpeb.glob("*.pcd"))], SETTINGS)
    if folders.mosd:
        frames = [mosd(path) for path in sorted(folders.mosd.glob("*.depth.png"))]
        report("mOSD", frames, [{"level": "objects"}, {"level": "objects", "method": "features"}])


if __name__ == "__main__":
    main()
