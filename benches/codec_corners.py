"""What each option and kind of image costs a pixel, beside a color photo with default options.

    python benches/codec_corners.py [--side 1000] [--jobs 1] [WORD ...]

Only the cases whose name holds one of the words are run. The photos ship with scikit-image.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from skimage import data
from timing import seconds

from kohonen_rs import codec

Case = tuple[str, np.ndarray, dict[str, Any]]


def mosaic(side: int) -> np.ndarray:
    photos = data.astronaut(), data.coffee(), data.chelsea(), data.immunohistochemistry()
    count = -(-side // 300)
    squares = [[photos[(x + y) % 4][:300, 100:400] for x in range(count)] for y in range(count)]
    return np.vstack([np.hstack(row) for row in squares])[:side, :side].copy()


def screenshot(photo: np.ndarray) -> np.ndarray:
    """Lines of text, and a photo in one corner."""
    side, rng = len(photo), np.random.default_rng(0)
    page = Image.new("RGB", (side, side), "ivory")
    for top in range(0, side, 16):
        text = "".join(rng.choice(list("etaoin shrdlu "), side // 7))
        ImageDraw.Draw(page).text((4, top), text, "navy")
    page.paste(Image.fromarray(photo[: side // 4, : side // 4]))
    return np.asarray(page)


def cases(side: int) -> Iterator[Case]:
    photo, rng = mosaic(side), np.random.default_rng(0)
    gray, pixels = photo[..., 1].copy(), side * side
    deep = photo * np.uint16(16) + rng.integers(0, 16, photo.shape, np.uint16)
    kinds = {
        "photo": photo,
        "gray": gray,
        "opaque alpha": np.dstack([photo, np.full_like(gray, 255)]),
        "busy alpha": np.dstack([photo, gray.T]),
        "gray and alpha": np.dstack([gray, gray.T]),
        "16-bit gray": deep[..., 1].copy(),
        "16-bit color": deep,
        "int16": deep[..., 1].astype(np.int16) - 2000,
        "float32": deep[..., 1] * np.float32(0.37),
        "12 bands": np.dstack([deep, deep[::-1], deep // 2, deep + 99]),
        "256 colors": np.asarray(Image.fromarray(photo).quantize().convert("RGB")),
        "bool": gray > 110,
        "black and white bytes": (gray > 110) * np.uint8(255),
        "Fortran order": np.asfortranarray(photo),
        "strided": np.repeat(photo, 2, axis=1)[:, ::2],
        "BGR view": photo[..., ::-1].copy()[..., ::-1],
        "big-endian": deep.astype(">u2"),
        "noise": rng.integers(0, 256, photo.shape, np.uint8),
        "16-bit noise": rng.integers(0, 65536, gray.shape, np.uint16),
        "bool noise": rng.random(gray.shape) < 0.5,
        "flat": np.full_like(photo, 77),
        "screenshot": screenshot(photo),
    }
    for thickness in 1, 4, 16:
        strip = np.hstack(np.split(photo[: side // thickness * thickness], side // thickness))
        kinds[f"{thickness}×N"] = strip
        kinds[f"N×{thickness}"] = strip.swapaxes(0, 1).copy()
    yield from ((name, image, {}) for name, image in kinds.items())
    for name in "photo", "gray", "noise", "flat", "screenshot", "256 colors", "1×N", "N×1":
        yield f"lossless {name}", kinds[name], {"lossless": True}
    for options in (
        {"quality": 1},
        {"quality": 95},
        {"quality": 100},
        {"tune": "psnr"},
        {"effort": 1},
        {"effort": 9},
        {"psnr": 28},
        {"psnr": 38},
        {"psnr": 60},
        {"max_bytes": 100 + pixels // 50},
        {"max_bytes": 100 + pixels // 5},
        {"method": "blocks"},
        {"method": "blocks", "block": 1, "units": 256},
        {"method": "blocks", "block": 4, "units": 4096},
        {"method": "blocks", "block": 32, "units": 64},
    ):
        yield " ".join(f"{name}={value}" for name, value in options.items()), photo, options
    yield "16-bit gray psnr=70", kinds["16-bit gray"], {"psnr": 70}
    yield "16-bit gray max_bytes", kinds["16-bit gray"], {"max_bytes": 100 + pixels // 4}
    for name in "photo", "16-bit gray", "float32", "12 bands":
        yield f"{name} max_error=4", kinds[name], {"max_error": 4}
    yield "bool max_bytes", kinds["bool"], {"max_bytes": 100 + pixels // 400}
    yield "bool method=blocks", kinds["bool"], {"method": "blocks"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    def cost(run: Callable[..., object], image: np.ndarray) -> float:
        best = seconds(partial(run, n_jobs=arguments.jobs), budget=0.02, least=1)
        return 1e9 * best / (image.shape[0] * image.shape[1])

    print(f"{'nanoseconds a pixel':36}{'encode':>9}{'decode':>9}{'bits':>9}")
    for name, image, options in cases(arguments.side):
        if name == "photo" or any(word in name for word in arguments.words):
            file = (encode := partial(codec.encode, image, **options))()
            costs = cost(encode, image), cost(partial(codec.decode, file), image)
            bits = 8 * len(file) / (image.shape[0] * image.shape[1])
            print(f"{name:36}{costs[0]:9.1f}{costs[1]:9.2f}{bits:9.3f}", flush=True)


if __name__ == "__main__":
    main()
