"""Self-organising maps and competitive learning for tables, depth images and pictures.

`__init__.pyi` lists the public names. Each loads on first use, so importing the package imports
neither scikit-learn nor matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
