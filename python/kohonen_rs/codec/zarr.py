"""A codec for Zarr format 3, which stores each chunk as a `.koh` file."""

import asyncio
import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from kohonen_rs.codec.coding import decode, encode, info
from kohonen_rs.codec.pictures.picture import SAMPLE_TYPES, Pixels
from kohonen_rs.support import checks

try:
    from zarr.abc.buffer import Buffer, NDBuffer
    from zarr.abc.codec import ArrayBytesCodec
    from zarr.core.array_spec import ArraySpec
    from zarr.registry import register_codec
except ImportError as error:
    raise ImportError("the Zarr codec needs Zarr 3.1: pip install 'kohonen_rs[zarr]'") from error

NAME = "kohonen_rs.koh"

# A last axis up to this long is taken as bands. Rows so short would be nearly all edge.
_MOST_BANDS = 16
# The usual codes for "no data" in elevation models and satellite products.
_HOLE_CODES = -99999, -32768, -32767, -9999, 65535


@dataclass(frozen=True, kw_only=True)
class KohCodec(ArrayBytesCodec):
    """The `serializer` of an array of bool, uint8, uint16, int16 or float32.

    It is exact unless `max_error` or `quality` is given. The parameters mean what they do in
    `encode`.
    """

    is_fixed_size = False

    max_error: float | None = None
    quality: float | None = None
    effort: int = 5

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(value, np.generic):  # JSON holds only Python's own numbers
                object.__setattr__(self, name, value.item())
        if self.max_error is not None:
            checks.number("max_error", self.max_error, 0)
            if self.quality is not None:
                raise ValueError("max_error and quality cannot be combined")

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The codec that an array's metadata describes."""
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        """The codec as it stands in an array's metadata."""
        settings = {name: value for name, value in asdict(self).items() if value is not None}
        return {"name": NAME, "configuration": settings}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """Refuse a dtype or a setting when the array is made, and not at its first write."""
        dtype = array_spec.dtype.to_native_dtype()
        if dtype not in (*SAMPLE_TYPES, *(known.newbyteorder() for known in SAMPLE_TYPES)):
            raise TypeError(f"{NAME} holds {', '.join(map(str, SAMPLE_TYPES))}, not {dtype}")
        self._encoded(np.zeros((1, 1), dtype), array_spec.fill_value)
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        """Zarr's way to learn that the size depends on the data."""
        raise NotImplementedError

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = chunk_data.as_numpy_array()
        data = await asyncio.to_thread(self._encoded, chunk, chunk_spec.fill_value)
        return chunk_spec.prototype.buffer.from_bytes(data)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        dtype = chunk_spec.dtype.to_native_dtype()
        chunk = await asyncio.to_thread(_decoded, chunk_data.to_bytes(), chunk_spec.shape, dtype)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)

    def _encoded(self, chunk: Pixels, fill_value: Any) -> bytes:
        image = chunk.reshape(_image_shape(chunk.shape))
        if self.max_error and image.dtype != bool:
            image = _on_grid(image, self.max_error, fill_value)
        lossless = True if self.quality is None else None
        return encode(image, self.quality, lossless=lossless, effort=self.effort, alpha=False)


def _on_grid(samples: Pixels, max_error: float, fill_value: Any) -> Pixels:
    """Each sample rounded to a fixed grid, but for the values that mark holes.

    Zarr codes a whole chunk again when a part of it is written. Under `encode`'s own `max_error`
    the errors would then add up, whereas a sample that is on the grid stays where it is.
    """
    if samples.dtype.kind == "f":
        # Multiples of a power of two are exact in float32. Adding 0 turns -0 into 0.
        step = 2.0 ** math.frexp(max_error)[1]
        with np.errstate(all="ignore"):
            rounded = (np.round(samples.astype(float) / step) * step + 0.0).astype(samples.dtype)
        stays = ~np.isfinite(rounded)
    else:
        limits = np.iinfo(samples.dtype)
        reach = min(int(max_error), limits.max)
        # The first cell starts at 1, so nothing is rounded to 0.
        centers = (samples.astype(np.int32) - 1) // (2 * reach + 1) * (2 * reach + 1) + 1 + reach
        rounded = centers.clip(limits.min, limits.max).astype(samples.dtype)
        stays = (samples == 0) & (samples.dtype.kind == "u")
    holes = [fill_value, *_HOLE_CODES]
    return np.where(stays | np.isin(samples, holes) | np.isin(rounded, holes), samples, rounded)


def _image_shape(chunk_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The chunk's planes one below the other. The samples keep their order."""
    axes = [length for length in chunk_shape if length > 1]
    bands = [axes.pop()] if len(axes) > 2 and axes[-1] <= _MOST_BANDS else []
    return math.prod(axes[:-1]), math.prod(axes[-1:]), *bands


def _decoded(data: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Pixels:
    held = info(data)
    if (math.prod(held.shape), held.dtype) != (math.prod(shape), dtype.newbyteorder("=")):
        raise ValueError(f"a chunk holds {held.shape} of {held.dtype}, not {shape} of {dtype}")
    return decode(data, max_pixels=None).reshape(shape).astype(dtype, copy=False)


register_codec(NAME, KohCodec)
