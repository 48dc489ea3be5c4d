"""Which layers run, and in which order."""

from collections.abc import Sequence
from typing import Literal

from kohonen_rs.segmentation.multilayer import closed_nodes
from kohonen_rs.segmentation.result import LEVELS, Hierarchy, Level, Segmentation
from kohonen_rs.support import checks
from kohonen_rs.surface.image import RangeImage, require_image

# Each round fuses within this share of the usual tolerance, and then lets the pixels compete.
# Early rounds are strict, because a unit that straddles a crease would tie its two sides together.
_ROUNDS = 0.2, 0.4, 0.6, 0.8, 1.0, 1.0
_FAST_ROUNDS = 0.5, 1.0, 1.0


def segment(
    image: RangeImage,
    level: Level = "surfaces",
    method: Literal["patches", "features"] = "patches",
    fast: bool = False,
    n_jobs: int | None = None,
    *,
    min_size: int | None = None,
    layers: int | Sequence[int] | None = None,
    weights: Sequence[float] | None = None,
    homogeneity: float | None = None,
    refine: bool = True,
) -> Segmentation:
    """Divide a range image into regions. Every threshold comes from the frame's own noise.

    Parameters
    ----------
    image
        The range image.
    level
        "planes", smooth "surfaces" or convex "objects".
    method
        The first layers. "patches" uses local plane units. "features" trains a multilayer map on
        each pixel's position, normal and curvature; it is much slower.
    fast
        Run three rounds of competition instead of six.
    n_jobs
        The number of threads; every core by default. The labels do not depend on it.
    min_size
        A smaller plane joins a neighbor that fits it, or gets the label 0. By default 40 pixels,
        and up to 120 for a camera with correlated noise.
    layers
        For "features": the side of each map, such as (16, 8, 4, 2, 1); or their number.
    weights
        For "features": (a, b, c, d) from 0 to 1, for the position, the normal, H and K.
    homogeneity
        For "features": a node closes below this. With `refine` it is the RMS distance from the
        node's plane, in standard deviations of the noise; without, the RMS spread of its normals
        and scaled curvatures.
    refine
        For "features": if false, the closed nodes are the result, untouched. They need not be
        connected, and there are no levels.
    """
    require_image(image)
    checks.choice("level", level, LEVELS)
    fast, refine = checks.flag("fast", fast), checks.flag("refine", refine)
    min_size = None if min_size is None else checks.integer("min_size", min_size, 1)
    n_jobs = checks.jobs(n_jobs)
    hierarchy = Hierarchy(image, n_jobs, _FAST_ROUNDS if fast else _ROUNDS, min_size)
    if checks.choice("method", method, ("patches", "features")) == "patches":
        if not refine or any(option is not None for option in (layers, weights, homogeneity)):
            raise ValueError("layers, weights, homogeneity and refine need method='features'")
    else:
        if not refine and (level != "surfaces" or min_size):
            raise ValueError("level and min_size need refine=True")
        closed, tree = closed_nodes(image, layers, weights, homogeneity, refine, n_jobs)
        if not refine:
            return Segmentation(closed, None, Hierarchy(image, n_jobs, unrefined=tree))
        hierarchy.start = closed
    labels = hierarchy.level(level)
    hierarchy.release_frame()
    return Segmentation(labels, level, hierarchy)
