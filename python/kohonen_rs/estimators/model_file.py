"""Model files: a NumPy `.npz` archive without pickles. `docs/model-format.md` has the layout."""

import inspect
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.support.atomic import PathLike, atomic_path

FORMAT, VERSION = "kohonen_rs model", 1
_ESTIMATORS = "SOM", "SOMClustering", "SOMClassifier", "AVQ", "LVQ", "CounterPropagation"
_SAVED_AS = {"Map": "SOM"} | {name: name for name in _ESTIMATORS}
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError,
    RuntimeError, OverflowError,
)  # fmt: skip


def save(estimator: Any, path: PathLike) -> None:
    """Write an estimator's parameters and fitted attributes, atomically."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "estimator": _encode(estimator, arrays)}
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.savez(file, model=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load(path: PathLike, class_of: Callable[[str], type]) -> Any:
    """Read what `save` wrote. `class_of` gives the class to make for each name in the file."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(_array(archive, "model").tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] == VERSION:
                estimator = _decode(header["estimator"], archive, class_of)
                estimator._require_fit()
                return estimator
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"{path} is damaged or is not a kohonen_rs model: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this release reads version {VERSION}; "
        "upgrade kohonen_rs"
    )


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # Reading the whole entry first is what verifies its checksum.
    entry = archive.read(f"{name}.npy")
    stream, npy = io.BytesIO(entry), np.lib.format
    is_first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(entry):
        raise ValueError(f"its entry {name} is too short for the shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """A JSON value. Whatever JSON lacks becomes an object with one key that names its kind."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {
            "dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]
        }
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if type(value).__name__ in _SAVED_AS:
        names = sorted(inspect.signature(type(value)).parameters)
        given = {name: getattr(value, name) for name in names}
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        parts = {"parameters": given, "attributes": fitted}
        encoded = {
            part: {name: _encode(item, arrays) for name, item in items.items()}
            for part, items in parts.items()
        }
        return {"estimator": {"class": _SAVED_AS[type(value).__name__], **encoded}}
    if not hasattr(value, "__array__"):
        raise TypeError(f"a model file cannot hold a {type(value).__name__}; use pickle for it")
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"objects": _encode(array.tolist(), arrays)}
    name = f"array{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _decode(value: Any, archive: zipfile.ZipFile, class_of: Callable[[str], type]) -> Any:
    decode = partial(_decode, archive=archive, class_of=class_of)
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "tuple":
            return tuple(decode(content))
        case "dict":
            return dict(decode(content))
        case "objects":
            return np.array(decode(content), dtype=object)
        case "array":
            return _array(archive, content)
        case "estimator" if content["class"] in _ESTIMATORS:
            parameters, attributes = (
                {name: decode(item) for name, item in content[part].items()}
                for part in ("parameters", "attributes")
            )
            estimator = class_of(content["class"])(**parameters)
            vars(estimator).update(
                {name: item for name, item in attributes.items() if name.endswith("_")}
            )
            if attributes:
                estimator._after_loading()
            return estimator
    raise ValueError(f"it holds an unknown kind of value, {kind!r}")
