"""Self-organising maps and competitive learning for tables, depth images and pictures.

Names load on first use, so importing the package does not import scikit-learn or matplotlib.
"""

from importlib import import_module
from typing import Any

from kohonen_rs._core import __version__, simd_level

_HOMES = {
    "winners": "search",
    "SOM": "estimators.som",
    "AVQ": "estimators.avq",
    "LVQ": "estimators.lvq",
    "SOMClassifier": "estimators.som_classifier",
    "CounterPropagation": "estimators.counter_propagation",
    "SOMClustering": "estimators.som_clustering",
    "read_som_pak": "io.som_pak",
    "write_som_pak": "io.som_pak",
    "load": "io.model_file",
    "RangeImage": "range_image",
    "SurfaceFeatures": "surface",
    "surface_features": "surface",
    "Segmentation": "segmentation",
    "segment": "segmentation",
}
_SUBMODULES = "codec", "plot"

__all__ = ["__version__", "simd_level"]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOMES, *_SUBMODULES})
