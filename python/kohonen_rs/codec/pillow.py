"""The Pillow plugin for `.koh` files."""

import inspect
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageFile

from kohonen_rs._core import codec as _core
from kohonen_rs.codec.coding import decode, encode, info
from kohonen_rs.codec.pictures import Picture, from_pillow, pillow_info, to_pillow

FORMAT = "KOH"
_OPTIONS = inspect.signature(encode).parameters.keys() - {"image", "metadata"}


class KohImageFile(ImageFile.ImageFile):
    """A `.koh` file. Its pixels are decoded when they are first needed."""

    format = FORMAT
    format_description = "kohonen_rs image"

    def _open(self) -> None:
        assert self.fp is not None
        shape, dtype, metadata = info(self.fp.read())
        if dtype == np.uint16 and shape[2:] > (1,):
            warnings.warn(
                "Pillow shows 8 of this image's 16 bits; kohonen_rs.codec.decode gives them all",
                stacklevel=4,
            )
        self._size = shape[1], shape[0]
        self._mode = to_pillow(Picture(np.zeros((1, 1, *shape[2:]), dtype), {})).mode
        self.info.update(pillow_info(metadata))
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, *self._size), 0, None)]


class _Decoder(ImageFile.PyDecoder):
    _pulls_fd = True

    def decode(self, buffer: object) -> tuple[int, int]:
        assert self.fd is not None
        # Pillow has applied its own limit on pixels.
        pixels = decode(self.fd.read(), max_pixels=None)
        self.set_as_raw(to_pillow(Picture(pixels, {})).tobytes())
        return -1, 0


def _save(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    given = image.encoderinfo
    picture = from_pillow(image, overrides=given)
    options = {name: given[name] for name in _OPTIONS & given.keys()}
    file.write(encode(picture.pixels, metadata=picture.metadata, **options))


def register() -> None:
    """Let `Image.open` and `Image.save` handle the format."""
    Image.register_open(FORMAT, KohImageFile, lambda prefix: prefix.startswith(_core.MAGIC))
    Image.register_decoder(FORMAT, _Decoder)
    Image.register_save(FORMAT, _save)
    Image.register_extension(FORMAT, ".koh")
    Image.register_mime(FORMAT, "image/x-koh")
