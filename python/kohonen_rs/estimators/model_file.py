"""Model files: a NumPy `.npz` archive without pickles. `docs/model-format.md` has the layout."""

import dataclasses
import inspect
import io
import json
import math
import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from kohonen_rs.estimators.migration import VERSION, up_to_date
from kohonen_rs.support.atomic import PathLike, atomic_path
from kohonen_rs.support.saved import CLASSES

FORMAT = "kohonen_rs model"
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
    """Read what `save` wrote, in this release or an earlier one."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(_array(archive, "model").tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] in range(1, VERSION + 1):
                estimator = _decode(header["estimator"], archive, header["version"])
                if not estimator.__sklearn_is_fitted__():
                    raise ValueError("it is not fitted")
                return estimator
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"{path} is damaged or is not a kohonen_rs model: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this release reads up to version "
        f"{VERSION}; upgrade kohonen_rs"
    )


def fitted_names(estimator: type) -> list[str]:
    """The fitted attributes that a class and its bases declare."""
    declared = (name for base in estimator.__mro__ for name in inspect.get_annotations(base))
    return sorted({name for name in declared if name.endswith("_") and name[0] != "_"})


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
    if type(value) in CLASSES.values():
        return _encode_object(value, arrays)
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
    if not hasattr(value, "__array__"):
        raise TypeError(f"a model file cannot hold a {type(value).__name__}; use pickle for it")
    array = np.asarray(value)
    if array.dtype.hasobject:
        return {"objects": _encode(array.tolist(), arrays)}
    name = f"array{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _encode_object(value: Any, arrays: dict[str, Any]) -> Any:
    def members(names: Any) -> dict[str, Any]:
        return {name: _encode(getattr(value, name), arrays) for name in names}

    cls = type(value)
    if not isinstance(value, BaseEstimator):
        is_dataclass = dataclasses.is_dataclass(cls)
        names = [field.name for field in dataclasses.fields(cls)] if is_dataclass else cls._fields
        return {"record": {"class": cls.__name__, "fields": members(names)}}
    parameters = members(sorted(inspect.signature(cls).parameters))
    attributes = members(fitted_names(cls) if value.__sklearn_is_fitted__() else ())
    return {
        "estimator": {"class": cls.__name__, "parameters": parameters, "attributes": attributes}
    }


def _decode(value: Any, archive: zipfile.ZipFile, version: int) -> Any:
    decode = partial(_decode, archive=archive, version=version)

    def members(encoded: dict[str, Any]) -> dict[str, Any]:
        return {name: decode(item) for name, item in encoded.items()}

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
        case "record":
            return CLASSES[content["class"]](**members(content["fields"]))
        case "estimator":
            estimator = CLASSES[content["class"]](**members(content["parameters"]))
            if attributes := up_to_date(members(content["attributes"]), version):
                for name in fitted_names(type(estimator)):
                    setattr(estimator, name, attributes[name])
                estimator.check_state()
            return estimator
    raise ValueError(f"it holds an unknown kind of value, {kind!r}")
