"""The codec beside JPEG, AVIF, JPEG XL, WebP, PNG and libimagequant, on folders of PNG files.

    python benches/codec_peers.py perceptual|loading|size|speed|lossless|palette FOLDER

From PyPI, `perceptual` needs imagecodecs, `loading` and `speed` need simplejpeg (libjpeg-turbo),
and `palette` needs imagequant. `perceptual` and `loading` build benches/perception with cargo.
"""

import argparse
import io
import subprocess
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.interpolate import PchipInterpolator
from timing import seconds

from kohonen_rs import codec
from kohonen_rs.codec.measure import from_jpeg, psnr, ssim, to_jpeg

Images = list[np.ndarray]
BITS_A_PIXEL = 0.25, 2.0
# From a low quality to nearly lossless, in the two scores of `perceived`.
PERCEIVED_SPANS = {"SSIMULACRA2": (50, 88), "butteraugli": (-np.log(2), -np.log(0.6))}
HERE = Path(__file__).parent


def saved(image: np.ndarray, quality: int, kind: str, **options: object) -> bytes:
    Image.fromarray(image).save(buffer := io.BytesIO(), kind, quality=quality, **options)
    return buffer.getvalue()


def opened(data: bytes, like: np.ndarray) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB" if like.ndim == 3 else "L"))


def ssim_decibels(original: np.ndarray, decoded: np.ndarray) -> float:
    return -10 * np.log10(1 - ssim(original, decoded))


def curve(image: np.ndarray, files: Iterable[bytes], measure: Callable) -> np.ndarray:
    """Closeness and log bits a pixel, of the lossy files that no smaller one beats."""
    points = [(-np.inf, 0.0)]
    for file in sorted(files, key=len):
        if points[-1][0] < (closeness := measure(image, opened(file, image))) < np.inf:
            points.append((closeness, np.log(8 * len(file) / image.shape[0] / image.shape[1])))
    return np.array(points[1:]).T


def size_change(anchor: np.ndarray, other: np.ndarray) -> float:
    """The Bjøntegaard rate in percent, over what JPEG reaches within `BITS_A_PIXEL`."""
    low, high = np.interp(np.log(BITS_A_PIXEL), anchor[1], anchor[0])
    levels = np.linspace(max(low, other[0, 0]), min(high, other[0, -1]), 200)
    gap = PchipInterpolator(*other)(levels) - PchipInterpolator(*anchor)(levels)
    return 100 * np.expm1(gap.mean())


def size(images: Images) -> None:
    """The change in size from JPEG at equal PSNR and at equal SSIM."""
    gray = [np.asarray(Image.fromarray(image).convert("L")) for image in images]
    jpeg_qualities = 3, 5, 8, 12, 18, 25, 35, 50, 65, 75, 83, 90, 94, 97
    ours = 1, 7, 20, 45, 75, 90, 97
    for tune, measure, kind, photos in (
        ("psnr", psnr, "RGB", images),
        ("psnr", psnr, "gray", gray),
        ("ssim", ssim_decibels, "RGB", images),
    ):
        anchors = [curve(x, (to_jpeg(x, q) for q in jpeg_qualities), measure) for x in photos]
        for name, encode, qualities in (
            (".koh", partial(codec.encode, tune=tune), ours),
            (".koh, effort 9", partial(codec.encode, tune=tune, effort=9), ours),
            ("WebP", partial(saved, kind="WEBP"), (0, 3, 10, 25, 45, 65, 78, 85, 90, 95, 99)),
            ("AVIF", partial(saved, kind="AVIF"), (0, 15, 30, 45, 60, 75, 88, 96)),
        ):
            curves = [curve(x, (encode(x, q) for q in qualities), measure) for x in photos]
            change = np.mean(list(map(size_change, anchors, curves)))
            print(f"{kind}, equal {tune}, {name}: {change:+.1f}%", flush=True)


def perceived(original: np.ndarray, decoded: np.ndarray) -> tuple[float, float]:
    """SSIMULACRA2, and minus the log of butteraugli's 3-norm. Higher is closer in both."""
    command = ["cargo", "run", "--release", "--quiet", "--", str(original.shape[1])]
    pair = original.tobytes() + decoded.tobytes()
    answer = subprocess.check_output(command, input=pair, cwd=HERE / "perception")
    ssimulacra2, butteraugli = map(float, answer.split())
    return ssimulacra2, -np.log(butteraugli + 1e-6)


def perceived_sizes(image: np.ndarray, files: Iterable[bytes], decode: Callable) -> list:
    """For each score of `perceived`, the log of the size as a function of it."""
    rows = np.array(sorted((np.log(len(f)), *perceived(image, decode(f))) for f in files))
    sizes = []
    for scores in rows.T[1:]:
        rising = np.diff(np.maximum.accumulate(scores), prepend=-np.inf) > 0
        sizes.append(PchipInterpolator(scores[rising], rows[rising, 0]))
    return sizes


def log_size_change(anchor: PchipInterpolator, other: PchipInterpolator, span: tuple) -> float:
    """The mean over the part of `span` that both reach."""
    low, high = max(span[0], anchor.x[0], other.x[0]), min(span[1], anchor.x[-1], other.x[-1])
    scores = np.linspace(low, high, 50)
    return float(np.mean(other(scores) - anchor(scores)))


def perceptual(images: Images) -> None:
    """The change in size from JPEG and from AVIF at equal perceived quality."""
    from imagecodecs import jpegxl_decode, jpegxl_encode

    def jpeg_xl(image: np.ndarray, distance: float) -> bytes:
        return jpegxl_encode(image, distance=distance, effort=7, lossless=False)

    avif, ours = partial(saved, kind="AVIF", subsampling="4:4:4"), (8, 25, 50, 75, 88, 94, 98)
    codecs = {
        "JPEG": (to_jpeg, from_jpeg, (15, 35, 65, 82, 92, 98)),
        "AVIF": (avif, from_jpeg, (25, 40, 55, 70, 85, 95)),
        "JPEG XL": (jpeg_xl, jpegxl_decode, (8, 5, 3, 1.7, 1, 0.5)),
        ".koh": (codec.encode, codec.decode, ours),
        ".koh, effort 9": (partial(codec.encode, effort=9), codec.decode, ours),
    }
    sizes = {
        name: [perceived_sizes(x, (encode(x, q) for q in qualities), decode) for x in images]
        for name, (encode, decode, qualities) in codecs.items()
    }
    for column, (measure, span) in enumerate(PERCEIVED_SPANS.items()):
        for name, anchor in product(codecs, ("JPEG", "AVIF")):
            pairs = zip(sizes[anchor], sizes[name], strict=True)
            change = np.mean([log_size_change(a[column], b[column], span) for a, b in pairs])
            if name != anchor:
                print(f"equal {measure}, {name} from {anchor}: {100 * np.expm1(change):+.1f}%")


def loading(images: Images) -> None:
    """Decoding on one thread at the SSIMULACRA2 of JPEG's quality 90, whole and reduced."""
    from simplejpeg import decode_jpeg, decode_jpeg_header

    def as_good_as(jpeg: bytes, image: np.ndarray) -> bytes:
        wanted = perceived(image, from_jpeg(jpeg))[0]
        files = (codec.encode(image, quality) for quality in range(80, 101))
        return next(file for file in files if perceived(image, codec.decode(file))[0] >= wanted)

    def scaled_jpeg(data: bytes, factor: int) -> np.ndarray:
        height, width = (-(-side // factor) for side in decode_jpeg_header(data)[:2])
        return decode_jpeg(data, min_height=height, min_width=width)

    def through_pillow(data: bytes) -> object:
        return Image.open(io.BytesIO(data)).load()

    jpegs = [to_jpeg(image, 90) for image in images]
    files = list(map(as_good_as, jpegs, images))
    for factor in 1, 2, 4, 8:
        ours = partial(codec.decode, reduce=factor, n_jobs=1)
        theirs = partial(scaled_jpeg, factor=factor)
        report_speed(f"reduce={factor}, libjpeg-turbo", theirs, jpegs, images)
        report_speed(f"reduce={factor}, .koh", ours, files, images)
        means = [np.asarray(Image.fromarray(image).reduce(factor)) for image in images]
        closeness = np.mean(list(map(psnr, means, map(ours, files))))
        print(f"reduce={factor}, .koh: {closeness:.1f} dB from the original's means")
    report_speed("through Pillow, JPEG", through_pillow, jpegs, images)
    report_speed("through Pillow, .koh on all threads", through_pillow, files, images)


def report_speed(name: str, function: Callable, inputs: list, images: Images) -> None:
    def run() -> None:
        for one in inputs:
            function(one)

    pixels = sum(image.shape[0] * image.shape[1] for image in images)
    print(f"{name}: {pixels / 1e6 / seconds(run, 0.5):.1f} Mpx/s")


def speed(images: Images) -> None:
    """Decoding at equal PSNR, and encoding."""
    from simplejpeg import decode_jpeg

    for quality in 30, 75, 90:
        jpegs = [to_jpeg(image, quality) for image in images]
        pairs = zip(images, jpegs, strict=True)
        files = [codec.encode(image, psnr=psnr(image, from_jpeg(jpeg))) for image, jpeg in pairs]
        for name, decode, inputs in (
            ("libjpeg-turbo", decode_jpeg, jpegs),
            (".koh, one thread", partial(codec.decode, n_jobs=1), files),
            (".koh", codec.decode, files),
        ):
            report_speed(f"decode at JPEG quality {quality}, {name}", decode, inputs, images)
    for name, encode in (
        ("JPEG", partial(to_jpeg, quality=75)),
        ("WebP", partial(saved, quality=75, kind="WEBP")),
        *((f".koh, effort {effort}", partial(codec.encode, effort=effort)) for effort in (1, 5, 9)),
    ):
        report_speed(f"encode, {name}", encode, images, images)


def lossless(images: Images) -> None:
    """Sizes and speeds beside PNG."""
    for name, encode, decode in (
        ("PNG", partial(saved, quality=0, kind="PNG", optimize=True), from_jpeg),
        (".koh", partial(codec.encode, lossless=True), codec.decode),
    ):
        files = list(map(encode, images))
        print(f"{name}: {sum(map(len, files)):,} bytes")
        report_speed(f"decode, {name}", decode, files, images)


def palette(images: Images) -> None:
    """PSNR and speed without dithering."""
    from imagequant import quantize_pil_image

    def ours(image: np.ndarray, count: int) -> np.ndarray:
        indices, colors = codec.palette(image, count)
        return colors.take(indices, axis=0)

    def theirs(image: np.ndarray, count: int) -> np.ndarray:
        return np.asarray(quantize_pil_image(Image.fromarray(image), 0.0, count).convert("RGB"))

    for count in 16, 256:
        for name, reduce in ("libimagequant", theirs), ("palette", ours):
            closeness = np.mean([psnr(image, reduce(image, count)) for image in images])
            label = f"{count} colors, {name}, {closeness:.2f} dB"
            report_speed(label, partial(reduce, count=count), images, images)


def main() -> None:
    parts = {part.__name__: part for part in (perceptual, loading, size, speed, lossless, palette)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pattern", default="*.png")
    parser.add_argument("--every", type=int, default=1, help="take every n-th file")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob(arguments.pattern))[:: arguments.every]
    parts[arguments.part]([np.asarray(Image.open(path)) for path in paths])


if __name__ == "__main__":
    main()
