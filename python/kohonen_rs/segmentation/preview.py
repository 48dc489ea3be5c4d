"""Label images in color."""

from colorsys import hsv_to_rgb

import numpy as np
from numpy.typing import NDArray

# Hues a golden angle apart, so that regions of similar rank differ most.
_COLORS = np.array(
    [
        hsv_to_rgb((0.58 + 0.381966 * i) % 1, (0.4, 0.7, 0.55)[i % 3], (0.95, 0.8)[i // 3 % 2])
        for i in range(89)
    ]
)
_COLORS = np.rint(255 * _COLORS).astype(np.uint8)


def label_colors(labels: NDArray[np.integer]) -> NDArray[np.uint8]:
    """The RGB color of each label; black for 0."""
    numbers = np.arange(np.max(labels, initial=0))
    table = np.vstack([np.zeros(3, np.uint8), _COLORS[numbers % len(_COLORS)]])
    return table.take(labels, axis=0)


def preview(labels: NDArray[np.integer]) -> NDArray[np.uint8]:
    """An (H, W, 3) picture of the regions, darker along their borders."""
    picture = label_colors(labels)
    border = np.zeros(labels.shape, np.bool_)
    border[:, :-1] = labels[:, :-1] != labels[:, 1:]
    border[:-1] |= labels[:-1] != labels[1:]
    picture[border] //= 2
    return picture
