"""Plots, with matplotlib. Each draws on the given axes, or on new ones, and returns them.

Row 0 of a map is at the top, and a hexagonal map has hexagons. Names load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
