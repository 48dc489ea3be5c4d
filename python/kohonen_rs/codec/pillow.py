"""The Pillow plugin for `.koh` files."""

import inspect
import warnings
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile

from kohonen_rs._core import codec as _core
from kohonen_rs.codec.coding import decode, encode, info
from kohonen_rs.codec.pictures import metadata as entries
from kohonen_rs.codec.pictures.picture import empty_pixels
from kohonen_rs.codec.pictures.pillow_images import to_image
from kohonen_rs.codec.pictures.reading import from_pillow, may_be_rescaled

FORMAT = "KOH"

_OPTIONS = inspect.signature(encode).parameters.keys() - {"image", "metadata"}
_REDUCTIONS = 8, 4, 2, 1
_GRAY_MODES = {"bool": "1", "uint8": "L", "uint16": "I;16", "int16": "I", "float32": "F"}
_COLOR_MODES = {2: "LA", 3: "RGB", 4: "RGBA"}
# The modes whose pixels `decode` can write as Pillow lays them out, with the bytes of a pixel.
_PIXEL_BYTES = {"L": 1, "RGB": 4, "RGBA": 4}


class KohImageFile(ImageFile.ImageFile):
    """A `.koh` file. Its pixels are decoded when they are first needed."""

    format = FORMAT
    format_description = "kohonen_rs image"

    def _open(self) -> None:
        assert self.fp is not None
        self._header = header = info(self.fp)
        height, width, channels = (*header.shape, 1)[:3]
        if channels == 1:
            self._mode = _GRAY_MODES[header.dtype.name]
        elif header.dtype.kind in "bu" and (channels == 3 or header.alpha):
            self._mode = _COLOR_MODES[channels]
            if header.dtype == np.uint16:
                warnings.warn(
                    "Pillow shows 8 of this image's 16 bits; "
                    "kohonen_rs.codec.decode gives them all",
                    stacklevel=4,
                )
        else:
            raise ValueError(
                f"Pillow has no mode for {channels} bands of {header.dtype}; "
                "use kohonen_rs.codec.decode"
            )
        self._size, self._reduction = (width, height), 1
        self.info.update(entries.to_info(header.metadata))
        # Pillow takes an image with a tile as not yet loaded.
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, width, height), 0, None)]

    def draft(
        self, mode: str | None, size: tuple[int, int] | None
    ) -> tuple[str, tuple[int, int, float, float]] | None:
        """Decode at a half, a quarter or an eighth, as far as that leaves at least `size`."""
        if not self.tile or size is None or self._reduction > 1:
            return None
        width, height = self.size
        fitting = (r for r in _REDUCTIONS if r * size[0] <= width and r * size[1] <= height)
        self._reduction = reduction = next(fitting, 1)
        self._size = -(-width // reduction), -(-height // reduction)
        return self.mode, (0, 0, width / reduction, height / reduction)

    def load(self) -> Any:
        """Decode the pixels, once."""
        if self.tile:
            if self.fp is None:
                raise ValueError("the image's file was closed before its pixels were loaded")
            self.im, self.tile, self.readonly = self._decoded(self.fp), [], 0
            if self._exclusive_fp:
                self.fp.close()
            self.fp = None
        return Image.Image.load(self)

    def _decoded(self, file: IO[bytes]) -> Any:
        # Pillow has applied its own limit on pixels.
        options: dict[str, Any] = {"reduce": self._reduction, "max_pixels": None}
        if self._header.dtype != np.uint8 or self.mode not in _PIXEL_BYTES:
            return to_image(decode(file, **options)).im
        # Pillow takes this memory as it is. Its own decoders would copy each pixel once more.
        channels = (_PIXEL_BYTES[self.mode],)[: len(self._header.shape) - 2]
        pixels = empty_pixels((self.height, self.width, *channels), self._header.dtype)
        decode(file, out=pixels, **options)
        core: Any = Image.core  # type: ignore[attr-defined]
        return core.map_buffer(pixels, self.size, "raw", 0, (self.mode, 0, 1))


def _save(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    given = image.encoderinfo
    if given.get("lossless") and may_be_rescaled(image):
        raise ValueError(
            f"Pillow rescales some {image.format} files, and has let go of this one; open it by "
            "its path, or save image.copy() to keep the pixels as Pillow holds them"
        )
    # As in Pillow's own formats, what may be private is saved only when it is passed.
    picture = from_pillow(image, keeps_private=False)
    kept = {name: entry for name, entry in picture.metadata.items() if name not in given}
    options = {name: given[name] for name in _OPTIONS & given.keys()}
    options.setdefault("alpha", picture.alpha)
    file.write(encode(picture.pixels, metadata=kept | entries.from_info(given), **options))


def register() -> None:
    """Let `Image.open` and `Image.save` handle the format."""
    Image.register_open(FORMAT, KohImageFile, lambda prefix: prefix.startswith(_core.MAGIC))
    Image.register_save(FORMAT, _save)
    Image.register_extension(FORMAT, ".koh")
    Image.register_mime(FORMAT, "image/x-koh")
