"""Make the pictures of docs/codec.md from images that scikit-image ships.

python benches/codec_pictures.py docs/images
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from skimage import data

from kohonen_rs import codec
from kohonen_rs.codec.comparison import compare
from kohonen_rs.codec.measure import from_jpeg, to_jpeg
from kohonen_rs.codec.pictures import to_8_bits
from kohonen_rs.plot.codec import comparison


def eight_units() -> Figure:
    """A black-and-white image in 4×4 blocks and 8 units, enlarged beside JPEG."""
    horse = data.horse()
    blocks, exact = codec.encode(horse, method="blocks", block=4, units=8), codec.encode(horse)
    jpeg = to_jpeg(to_8_bits(horse), 10)
    panels = {
        f"Lossless, the default: {len(exact):,} bytes": to_8_bits(codec.decode(exact)),
        f"4×4 blocks, 8 units: {len(blocks):,} bytes": to_8_bits(codec.decode(blocks)),
        f"JPEG, quality 10: {len(jpeg):,} bytes": from_jpeg(jpeg),
    }
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    for (whole, crop), (title, pixels) in zip(figure.subplots(2, 3).T, panels.items(), strict=True):
        whole.set_title(title)
        for axes, part in (whole, pixels), (crop, pixels[:72, 312:400]):
            axes.imshow(part, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    return figure


def main() -> None:
    folder = Path(sys.argv[1])
    eight_units().savefig(blocks := folder / "codec-blocks.png", dpi=90)
    Image.open(blocks).convert("L").save(blocks, optimize=True)
    figure = comparison(compare(data.astronaut(), quality=20))
    figure.savefig(folder / "codec-compare.webp", dpi=85, pil_kwargs={"quality": 90})


if __name__ == "__main__":
    main()
