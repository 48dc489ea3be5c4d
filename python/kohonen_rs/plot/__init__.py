"""Plots, with matplotlib. Each draws on the given axes, or on new ones, and returns them.

Row 0 of a map is at the top, and a hexagonal map has hexagons. Names load on first use.
"""

from importlib import import_module
from typing import Any

_CONTENTS = {
    "maps": (
        "umatrix",
        "component_planes",
        "heatmap",
        "hits",
        "labels",
        "class_shares",
        "clusters",
        "cluster_borders",
    ),
    "prototypes": ("prototype_images", "prototype_curves", "lattice", "learning_curve"),
    "codec": ("comparison",),
    "surface": ("surface_maps",),
    "segmentation": ("regions", "tree_levels", "abstraction_tree"),
}
_HOMES = {name: module for module, names in _CONTENTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
