"""The `.koh` image codec. Importing it lets Pillow open and save `.koh` files."""

from kohonen_rs.codec import pillow as _pillow
from kohonen_rs.codec.coding import MAX_PIXELS, Info, decode, encode, info, palette

__all__ = ["MAX_PIXELS", "Info", "decode", "encode", "info", "palette"]

_pillow.register()
