"""The result of a segmentation: labels, the surface model and the tree."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from kohonen_rs import _core
from kohonen_rs.segmentation.tree import Tree
from kohonen_rs.support import checks
from kohonen_rs.surface import Edge, SurfaceType
from kohonen_rs.surface.image import RangeImage

Level = Literal["planes", "surfaces", "objects"]
LEVELS: tuple[Level, ...] = get_args(Level)
Labels = NDArray[np.int32]


class Region(NamedTuple):
    """The geometry of one region, in the image's length unit."""

    label: int
    size: int
    """In pixels."""
    center: tuple[float, float, float]
    """The mean of its points, relative to the image's `viewpoint`."""
    normal: tuple[float, float, float]
    """That of its best plane, facing the sensor."""
    mean_curvature: float
    gaussian_curvature: float
    surface_type: SurfaceType
    fit_error: float
    """The RMS distance of its points from the fitted plane or curved surface."""
    box: tuple[int, int, int, int]
    """(top, left, height, width), in pixels."""


class Border(NamedTuple):
    """Two regions that touch."""

    a: int
    b: int
    """Their labels, with a < b."""
    kind: Edge
    """What most of the border is."""
    length: int
    """In pixel sides."""


def ranked(groups: NDArray[np.integer], sizes: NDArray[np.integer]) -> Labels:
    """For parts with these groups and sizes, labels from 1 in order of falling group size."""
    totals = np.bincount(groups, sizes)
    labels = np.empty(len(totals), np.int32)
    labels[np.argsort(-totals, kind="stable")] = np.arange(1, len(totals) + 1)
    return labels.take(groups)


def relabeled(labels: Labels, table: Labels) -> Labels:
    """`labels` with each label n above 0 replaced by `table[n - 1]`."""
    with_zero: Labels = np.insert(table, 0, 0)
    return with_zero[labels]


def _main_planes(surfaces: Labels, planes: Labels) -> Labels:
    """`surfaces`, each cut down to its largest plane if that is two thirds of it.

    A table top is then judged without the rounded edge and the papers that its surface takes in.
    """
    sizes = np.bincount(planes.ravel())
    surface_of = np.zeros(len(sizes), np.int32)
    surface_of[planes] = surfaces
    main = 3 * sizes >= 2 * np.bincount(surface_of, sizes)[surface_of]
    surface_of[~main & np.isin(surface_of, surface_of[main])] = 0
    return surface_of.take(planes)


@dataclass(eq=False)
class Hierarchy:
    """What all cuts of one frame share. Each part is worked out when it is first needed."""

    image: RangeImage
    n_jobs: int | None
    rounds: Sequence[float] = ()
    """For each round of competition, the share of the usual tolerance that units fuse within."""
    min_size: int | None = None
    start: Labels | None = None
    """The multilayer map's closed nodes, if the units start from those."""
    unrefined: Tree | None = None
    """That map's own tree, if its closed nodes are the result."""

    @cached_property
    def frame(self) -> "_core.segment.Whitened":
        return _core.segment.Whitened(self.image, self.image.noise, self.n_jobs)

    def release_frame(self) -> None:
        """Free the weighted pixels. They are four times the labels' size, and quick to remake."""
        with suppress(AttributeError):
            del self.frame

    @cached_property
    def planes(self) -> "_core.segment.Patchwork":
        units = _core.segment.Patchwork(self.frame, self.start)
        for share in self.rounds:
            units.fuse(self.frame, share)
            units.compete(self.frame, share)
        units.settle(self.frame, self.min_size)
        return units

    @cached_property
    def groups(self) -> list[NDArray[np.uint32]]:
        """Each plane's surface and each plane's object."""
        return self.planes.group(self.frame)

    def level(self, level: Level) -> Labels:
        sizes = self.planes.sizes()
        groups = np.arange(len(sizes)) if level == "planes" else self.groups[level == "objects"]
        return self.planes.paint(self.frame, ranked(groups, sizes))

    @cached_property
    def tree(self) -> Tree:
        if self.unrefined is not None:
            return self.unrefined
        arrays = self.planes.tree(self.frame, self.groups)
        return Tree(*arrays, ("patches", *LEVELS, "scene"), np.zeros(len(arrays[1]), np.bool_))

    def contacts(self, labels: Labels) -> list[tuple[int, int, int, int]]:
        units = (
            self.planes if self.unrefined is None else _core.segment.Patchwork(self.frame, labels)
        )
        return units.contacts(self.frame, labels)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        # The extension's objects cannot be pickled, but they follow from the fields.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """The result of `segment`. All but `labels` is worked out when it is first used."""

    labels: Labels
    """(H, W): the regions 1 to n by falling size, and 0 for none."""
    level: Level | None
    """None for a cut by number, and for closed nodes that were not refined."""
    _hierarchy: Hierarchy

    @property
    def image(self) -> RangeImage:
        """The frame that was segmented."""
        return self._hierarchy.image

    @cached_property
    def n_regions(self) -> int:
        """The number of regions."""
        return int(self.labels.max())

    @cached_property
    def regions(self) -> list[Region]:
        """The regions' geometry: `regions[n - 1]` has the label n."""
        rows = _core.segment.regions(self.image, self._hierarchy.frame, self.labels, self.n_regions)
        return [
            Region(
                label,
                size,
                (center[0], center[1], center[2]),
                (normal[0], normal[1], normal[2]),
                curvature[0],
                curvature[1],
                SurfaceType(kind),
                error,
                (box[0], box[1], box[2] - box[0], box[3] - box[1]),
            )
            for label, (size, center, normal, curvature, kind, error, box) in enumerate(rows, 1)
        ]

    @cached_property
    def adjacency(self) -> list[Border]:
        """Each pair of regions that touch, with the kind of edge between them."""
        contacts = self._hierarchy.contacts(self.labels)
        return [Border(a, b, Edge(kind), length) for a, b, kind, length in contacts]

    @cached_property
    def tree(self) -> Tree:
        """The abstraction tree, with this segmentation's closed nodes marked."""
        return self._hierarchy.tree.closed_at(self.labels)

    def cut(self, n_regions: int | None = None, *, level: Level | None = None) -> Self:
        """Another segmentation from the same tree: into `n_regions` regions, or at a `level`."""
        if (n_regions is None) == (level is None):
            raise ValueError("pass either n_regions or level")
        if level is not None:
            checks.choice("level", level, LEVELS)
            if self._hierarchy.unrefined is not None:
                raise ValueError("level needs refine=True; cut this tree by n_regions")
            return replace(self, labels=self._hierarchy.level(level), level=level)
        tree = self._hierarchy.tree
        count = checks.integer("n_regions", n_regions, 1, tree.n_leaves)
        table = ranked(tree.partition(count), tree.size[: tree.n_leaves])
        return replace(self, labels=relabeled(tree.leaves, table), level=None)

    def join_coplanar(self) -> Self:
        """This segmentation with one label for all regions in one plane, even if they do not touch.

        That mends a wall or a floor which something in front cuts into pieces.
        """
        labels = self.labels
        if self.level == "surfaces":
            labels = _main_planes(labels, self._hierarchy.level("planes"))
        groups = _core.segment.coplanar_groups(self._hierarchy.frame, labels, self.n_regions)
        table = ranked(groups, np.bincount(self.labels.ravel())[1:])
        return replace(self, labels=relabeled(self.labels, table))

    def to_dict(self) -> dict[str, Any]:
        """The surface model, in types that JSON holds."""
        return {
            "shape": list(self.labels.shape),
            "level": self.level,
            "viewpoint": list(self.image.viewpoint),
            "regions": [
                {**region._asdict(), "surface_type": region.surface_type.name.lower()}
                for region in self.regions
            ],
            "adjacency": [
                {**border._asdict(), "kind": border.kind.name.lower()} for border in self.adjacency
            ],
        }

    def __repr__(self) -> str:
        return f"<Segmentation: {self.n_regions} {self.level or 'regions'} in {self.image!r}>"
