"""Model files: a NumPy `.npz` archive without pickles. `docs/model-format.md` has the layout."""

import io
import json
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.io.atomic import PathLike, atomic_path

FORMAT, VERSION = "kohonen_rs model", 1
_ESTIMATORS = "SOM", "SOMClustering", "SOMClassifier", "AVQ", "LVQ", "CounterPropagation"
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


def load(path: PathLike) -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run.

    Raises `ValueError` if the file is damaged, is no model, or comes from a later release.
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(_array(archive, "model").tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] == VERSION:
                estimator = _decode(header["estimator"], archive)
                estimator._check_loaded()
                return estimator
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"{path} is damaged or is not a kohonen_rs model: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this release reads version {VERSION}; "
        "upgrade kohonen_rs"
    )


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # Reading the whole entry first is what verifies its checksum.
    array: NDArray[Any] = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
    return array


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
    if type(value).__name__ in _ESTIMATORS:
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        parts = {"parameters": value.get_params(deep=False), "attributes": fitted}
        encoded = {
            part: {name: _encode(item, arrays) for name, item in items.items()}
            for part, items in parts.items()
        }
        return {"estimator": {"class": type(value).__name__, **encoded}}
    if not hasattr(value, "__array__"):
        raise TypeError(f"a model file cannot hold a {type(value).__name__}; use pickle for it")
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"objects": _encode(array.tolist(), arrays)}
    name = f"array{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "tuple":
            return tuple(_decode(content, archive))
        case "dict":
            return dict(_decode(content, archive))
        case "objects":
            return np.array(_decode(content, archive), dtype=object)
        case "array":
            return _array(archive, content)
        case "estimator" if content["class"] in _ESTIMATORS:
            parameters, attributes = (
                {name: _decode(item, archive) for name, item in content[part].items()}
                for part in ("parameters", "attributes")
            )
            estimator = getattr(import_module("kohonen_rs"), content["class"])(**parameters)
            vars(estimator).update(
                {name: item for name, item in attributes.items() if name.endswith("_")}
            )
            return estimator
    raise ValueError(f"it holds an unknown kind of value, {kind!r}")
