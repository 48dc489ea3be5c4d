"""Self-organising maps and competitive learning for tables, depth images and pictures.

Names load on first use, so importing the package does not import scikit-learn or matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kohonen_rs._core import __version__, simd_level

if TYPE_CHECKING:
    from kohonen_rs import codec as codec
    from kohonen_rs import plot as plot
    from kohonen_rs.estimators.avq import AVQ as AVQ
    from kohonen_rs.estimators.counter_propagation import CounterPropagation as CounterPropagation
    from kohonen_rs.estimators.lvq import LVQ as LVQ
    from kohonen_rs.estimators.som import SOM as SOM
    from kohonen_rs.estimators.som_classifier import SOMClassifier as SOMClassifier
    from kohonen_rs.estimators.som_clustering import SOMClustering as SOMClustering
    from kohonen_rs.io.model_file import load as load
    from kohonen_rs.io.som_pak import read_som_pak as read_som_pak
    from kohonen_rs.io.som_pak import write_som_pak as write_som_pak
    from kohonen_rs.io.tables import read_table as read_table
    from kohonen_rs.range_image import Noise as Noise
    from kohonen_rs.range_image import RangeImage as RangeImage
    from kohonen_rs.scenes import make_scene as make_scene
    from kohonen_rs.search import winners as winners
    from kohonen_rs.segmentation import Segmentation as Segmentation
    from kohonen_rs.segmentation import compare_segmentations as compare_segmentations
    from kohonen_rs.segmentation import segment as segment
    from kohonen_rs.surface import Edge as Edge
    from kohonen_rs.surface import SurfaceFeatures as SurfaceFeatures
    from kohonen_rs.surface import SurfaceType as SurfaceType
    from kohonen_rs.surface import surface_features as surface_features

_HOMES = {
    "AVQ": "estimators.avq",
    "CounterPropagation": "estimators.counter_propagation",
    "LVQ": "estimators.lvq",
    "SOM": "estimators.som",
    "SOMClassifier": "estimators.som_classifier",
    "SOMClustering": "estimators.som_clustering",
    "load": "io.model_file",
    "read_som_pak": "io.som_pak",
    "write_som_pak": "io.som_pak",
    "read_table": "io.tables",
    "Noise": "range_image",
    "RangeImage": "range_image",
    "make_scene": "scenes",
    "winners": "search",
    "Segmentation": "segmentation",
    "compare_segmentations": "segmentation",
    "segment": "segmentation",
    "Edge": "surface",
    "SurfaceFeatures": "surface",
    "SurfaceType": "surface",
    "surface_features": "surface",
}
_SUBMODULES = "codec", "plot"

__all__ = ["__version__", "simd_level"]

if not TYPE_CHECKING:
    __all__ += [*_HOMES, *_SUBMODULES]

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted(__all__)
