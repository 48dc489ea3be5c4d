"""How many of the marked things in real frames the default segmentation finds, by sensor family.

    python benches/range_frames.py FOLDER

The folder holds `labels.json` and a NAME.npz for each frame. The first maps each name to its
"family", and to its "surfaces" and "objects": a list of polygons of [x, y] for each thing's name.
The second holds `points`; `heights` and `spacing`; or `depth`, `fx`, `fy`, `cx`, `cy` and `scale`.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.draw import polygon2mask

import kohonen_rs as kr

Labels = NDArray[np.integer]
SETTINGS: list[tuple[dict[str, Any], str]] = [
    ({}, "surfaces"),
    ({"level": "planes"}, "surfaces"),
    ({"level": "objects"}, "objects"),
    ({"method": "features"}, "surfaces"),
]
"""The options, and the marks that they are judged by."""


def read(path: Path) -> kr.RangeImage:
    with np.load(path) as file:
        if "points" in file:
            return kr.RangeImage.from_points(file["points"])
        if "heights" in file:
            return kr.RangeImage.from_heights(file["heights"], spacing=float(file["spacing"]))
        camera: dict[str, Any] = {k: float(file[k]) for k in ("fx", "fy", "cx", "cy", "scale")}
        return kr.RangeImage.from_depth(file["depth"], **camera)


def labels_under(polygons: list[Any], result: kr.Segmentation) -> Labels:
    """The labels of a thing's pixels, without the holes."""
    inside = np.zeros(result.labels.shape, np.bool_)
    for polygon in polygons:
        inside |= polygon2mask(inside.shape, np.fliplr(polygon))  # type: ignore[no-untyped-call]
    labels: Labels = result.labels[inside & np.isfinite(result.image.distance)]
    return labels


def is_found(thing: Labels, others: list[Labels]) -> bool:
    """Whether one region holds nine tenths of a thing, and little of any other."""
    counts = np.bincount(thing, minlength=2)
    region = counts[1:].argmax() + 1
    strays = [np.count_nonzero(other == region) for other in others]
    whole = counts[region] >= 0.9 * len(thing)
    takes_half = any(2 * stray >= len(other) for stray, other in zip(strays, others, strict=True))
    return bool(whole and not takes_half and 9 * sum(strays) < counts[region])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    entries = json.loads((folder / "labels.json").read_text())
    for options, kind in SETTINGS:
        verdicts, missed = defaultdict(list), []
        for name, entry in entries.items():
            result = kr.segment(read(folder / f"{name}.npz"), **options)
            things = {key: labels_under(shapes, result) for key, shapes in entry[kind].items()}
            for key, thing in things.items():
                found = is_found(thing, [other for other in things.values() if other is not thing])
                verdicts["all"].append(found)
                verdicts[entry["family"]].append(found)
                missed += [] if found else [f"{name}: {key}"]
        shares = (f"{family} {sum(found)} of {len(found)}" for family, found in verdicts.items())
        print(f"{options or 'defaults'}: {', '.join(shares)}\n  missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
