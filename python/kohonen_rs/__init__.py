"""Self-organising maps and competitive learning for tables, depth images and pictures.

Names load on first use, so importing the package does not import scikit-learn or matplotlib.
"""

from typing import TYPE_CHECKING

from kohonen_rs._core import __version__, simd_level
from kohonen_rs.lazy import on_first_use

__all__ = ["__version__", "simd_level"]

if TYPE_CHECKING:
    from kohonen_rs import codec as codec
    from kohonen_rs import plot as plot
    from kohonen_rs.estimators.avq import AVQ as AVQ
    from kohonen_rs.estimators.counter_propagation import CounterPropagation as CounterPropagation
    from kohonen_rs.estimators.files import load as load
    from kohonen_rs.estimators.files import read_som_pak as read_som_pak
    from kohonen_rs.estimators.lvq import LVQ as LVQ
    from kohonen_rs.estimators.som import SOM as SOM
    from kohonen_rs.estimators.som_classifier import SOMClassifier as SOMClassifier
    from kohonen_rs.estimators.som_clustering import SOMClustering as SOMClustering
    from kohonen_rs.io.tables import read_table as read_table
    from kohonen_rs.models.som_pak import write_som_pak as write_som_pak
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
else:
    __getattr__, _names = on_first_use(
        __name__,
        {
            "": ["codec", "plot"],
            "estimators.avq": ["AVQ"],
            "estimators.counter_propagation": ["CounterPropagation"],
            "estimators.files": ["load", "read_som_pak"],
            "estimators.lvq": ["LVQ"],
            "estimators.som": ["SOM"],
            "estimators.som_classifier": ["SOMClassifier"],
            "estimators.som_clustering": ["SOMClustering"],
            "io.tables": ["read_table"],
            "models.som_pak": ["write_som_pak"],
            "range_image": ["Noise", "RangeImage"],
            "scenes": ["make_scene"],
            "search": ["winners"],
            "segmentation": ["Segmentation", "compare_segmentations", "segment"],
            "surface": ["Edge", "SurfaceFeatures", "SurfaceType", "surface_features"],
        },
    )
    __all__ += _names

    def __dir__() -> list[str]:
        return sorted(__all__)
