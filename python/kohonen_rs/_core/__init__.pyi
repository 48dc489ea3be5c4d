from . import cluster as cluster
from . import codec as codec
from . import learn as learn
from . import search as search
from . import segment as segment
from . import surface as surface

__version__: str

def simd_level() -> str: ...
