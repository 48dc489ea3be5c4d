"""Plots, with matplotlib. Each draws on the given axes, or on new ones, and returns them.

Row 0 of a map is at the top, and a hexagonal map has hexagons. Names load on first use.
"""

from typing import TYPE_CHECKING

from kohonen_rs.lazy import on_first_use

if TYPE_CHECKING:
    from kohonen_rs.plot.codec import comparison as comparison
    from kohonen_rs.plot.maps import class_shares as class_shares
    from kohonen_rs.plot.maps import cluster_borders as cluster_borders
    from kohonen_rs.plot.maps import clusters as clusters
    from kohonen_rs.plot.maps import component_planes as component_planes
    from kohonen_rs.plot.maps import heatmap as heatmap
    from kohonen_rs.plot.maps import hits as hits
    from kohonen_rs.plot.maps import labels as labels
    from kohonen_rs.plot.maps import umatrix as umatrix
    from kohonen_rs.plot.prototypes import lattice as lattice
    from kohonen_rs.plot.prototypes import learning_curve as learning_curve
    from kohonen_rs.plot.prototypes import prototype_curves as prototype_curves
    from kohonen_rs.plot.prototypes import prototype_images as prototype_images
    from kohonen_rs.plot.segmentation import abstraction_tree as abstraction_tree
    from kohonen_rs.plot.segmentation import regions as regions
    from kohonen_rs.plot.segmentation import tree_levels as tree_levels
    from kohonen_rs.plot.surface import surface_maps as surface_maps
else:
    __getattr__, __all__ = on_first_use(
        __name__,
        {
            "codec": ["comparison"],
            "maps": [
                "class_shares",
                "cluster_borders",
                "clusters",
                "component_planes",
                "heatmap",
                "hits",
                "labels",
                "umatrix",
            ],
            "prototypes": ["lattice", "learning_curve", "prototype_curves", "prototype_images"],
            "segmentation": ["abstraction_tree", "regions", "tree_levels"],
            "surface": ["surface_maps"],
        },
    )

    def __dir__() -> list[str]:
        return __all__
