"""Train the pyramid method's built-in tables from a folder of photos.

    python examples/train_codec_tables.py PHOTOS tables.bin
    python examples/train_codec_tables.py PHOTOS perceptual.bin --perceptual --rounds 800

These commands make the two files in src/codec/pyramid/; the second starts from the built-in
tables.bin. PHOTOS are the 25 of the GB82 image set
(Gianni Rosato, CC0, github.com/gianni-rosato/gb82-image-set at commit 502f9f9). One seed gives
the same bytes at every thread count and SIMD level. The tables are part of the `.koh` format: files
made with one set cannot be read with another.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kohonen_rs import _core
from kohonen_rs.support.atomic import atomic_path

# Smaller copies are sharper, like photos that have been sized for a screen.
SHRINKS = 1, 1.44, 2
CROP = 256


def copies(path: Path) -> list[NDArray[np.uint8]]:
    photo = Image.open(path).convert("RGB")
    sizes = [(round(photo.width / shrink), round(photo.height / shrink)) for shrink in SHRINKS]
    return [np.asarray(photo.resize(s, Image.Resampling.LANCZOS)) for s in sizes if min(s) >= CROP]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder of losslessly stored photos")
    parser.add_argument("output", type=Path)
    parser.add_argument("--rounds", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--perceptual", action="store_true", help="train perceptual.bin")
    arguments = parser.parse_args()
    suffixes = Image.registered_extensions()
    paths = sorted(path for path in arguments.photos.iterdir() if path.suffix.lower() in suffixes)
    photos = [copy for path in paths for copy in copies(path)]
    with atomic_path(arguments.output, paths) as draft:
        options = arguments.rounds, arguments.seed, arguments.perceptual
        draft.write_bytes(_core.codec.train_tables(photos, *options))


if __name__ == "__main__":
    main()
