"""Encode and decode a one-gigapixel gray image between memory maps, watching memory (Linux).

    python benches/codec_gigapixel.py [--side 32000] [--folder DIR]

The folder needs room for two copies of the image.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from skimage.data import camera
from timing import peak_megabytes

from kohonen_rs import codec


def watched(name: str, run: Callable[[], object]) -> float:
    """Report the time of `run`, and return the most anonymous memory meanwhile, in MB."""
    start = time.perf_counter()
    peak = peak_megabytes(run)
    print(f"{name}: {time.perf_counter() - start:.1f} s, at most {peak:.0f} MB of anonymous memory")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=32_000)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    side, photo = arguments.side, camera()
    band = np.tile(photo, (1, -(-side // photo.shape[1])))[:, :side]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        image, out = (np.memmap(Path(folder, n), np.uint8, "w+", shape=(side, side)) for n in "ab")
        for top in range(0, side, len(band)):
            image[top : top + len(band)] = band[: side - top]
        files: list[bytes] = []
        encoding = watched("encode", lambda: files.append(codec.encode(image)))
        data = files[0]
        decoding = watched("decode", lambda: codec.decode(data, out=out, max_pixels=image.size))
        error = np.mean((image[::97] - out[::97].astype(np.float32)) ** 2)
    beyond = max(encoding, decoding) - len(data) / 1e6
    print(f"{side**2:,} pixels in {len(data) / 1e6:.0f} MB, {10 * np.log10(255**2 / error):.1f} dB")
    print(f"{beyond:.0f} MB beyond the compressed bytes")
    raise SystemExit(beyond >= 1000)


if __name__ == "__main__":
    main()
