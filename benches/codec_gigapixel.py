"""Encode and decode a one-gigapixel gray image between memory maps, watching memory (Linux).

    python benches/codec_gigapixel.py [--side 32000] [--folder DIR]

The folder needs room for two copies of the image.
"""

import argparse
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from skimage.data import camera

from kohonen_rs import codec


def anonymous_bytes() -> int:
    found = re.search(r"RssAnon:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(found[1])


@contextmanager
def watched(name: str) -> Iterator[list[int]]:
    """Time the block, and yield a list that collects the process's anonymous memory."""
    readings, done, start = [anonymous_bytes()], threading.Event(), time.perf_counter()

    def watch() -> None:
        while not done.wait(0.002):
            readings.append(anonymous_bytes())

    threading.Thread(target=watch, daemon=True).start()
    yield readings
    done.set()
    readings.append(anonymous_bytes())
    seconds = time.perf_counter() - start
    print(f"{name}: {seconds:.1f} s, at most {max(readings) / 1e6:.0f} MB of anonymous memory")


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
        with watched("encode") as encoding:
            data = codec.encode(image)
        with watched("decode") as decoding:
            codec.decode(data, out=out, max_pixels=image.size)
        error = np.mean((image[::97] - out[::97].astype(np.float32)) ** 2)
    beyond = max(encoding + decoding) - len(data)
    print(f"{side**2:,} pixels in {len(data) / 1e6:.0f} MB, {10 * np.log10(255**2 / error):.1f} dB")
    print(f"{beyond / 1e6:.0f} MB beyond the compressed bytes")
    raise SystemExit(beyond >= 1e9)


if __name__ == "__main__":
    main()
