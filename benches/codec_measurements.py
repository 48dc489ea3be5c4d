"""`max_error` beside JPEG-LS and LERC, and lossy 16 bits beside JPEG 2000.

    python benches/codec_measurements.py FILE[=BOUND] ...

A file is a PNG or TIFF of uint16 or float32. With a bound it is compared with JPEG-LS and LERC,
and without one with JPEG 2000.
"""

import argparse
from functools import partial

import imagecodecs
import numpy as np
from timing import seconds

from kohonen_rs import codec


def bounded(image: np.ndarray, bound: float) -> str:
    data = (encode := partial(codec.encode, image, max_error=bound))()
    sizes = {
        ".koh": len(data),
        "LERC": len(imagecodecs.lerc_encode(np.nan_to_num(image), level=bound, compression="zstd")),
    }
    if image.dtype.kind == "u":
        sizes["JPEG-LS"] = len(imagecodecs.jpegls_encode(image, level=int(bound)))
    runs = encode, partial(codec.decode, data)
    speeds = [image.size / seconds(partial(run, n_jobs=1)) / 1e6 for run in runs]
    listed = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    return f"bytes: {listed}; Msamples/s on one thread: {speeds[0]:.0f} in, {speeds[1]:.0f} out"


def deep(image: np.ndarray) -> str:
    def decibels(other: np.ndarray) -> float:
        return float(-10 * np.log10(np.mean((other - image.astype(float)) ** 2)))

    exact, gains = len(imagecodecs.jpeg2k_encode(image, reversible=True)), []
    for level in range(50, 100, 4):
        peer = imagecodecs.jpeg2k_encode(image, level=level, reversible=False)
        if exact / 25 < len(peer) < exact / 2.5:
            ours = codec.decode(codec.encode(image, max_bytes=len(peer)))
            gains.append(decibels(ours) - decibels(imagecodecs.jpeg2k_decode(peer)))
    return f"{np.mean(gains):+.1f} dB over JPEG 2000 at equal size"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", metavar="FILE[=BOUND]")
    for argument in parser.parse_args().files:
        path, _, bound = argument.partition("=")
        image = imagecodecs.imread(path)
        print(argument, bounded(image, float(bound)) if bound else deep(image), flush=True)


if __name__ == "__main__":
    main()
