"""From rows to pixels: each point's column, and the point that each pixel holds."""

import numpy as np

from kohonen_rs.surface.scan.beams import Floats, Indices
from kohonen_rs.surface.scan.sweep import OPEN_ARC, SAME_SURFACE, TURN, Sweep, by_row

_SAME_RAY = 0.3  # steps; points nearer to each other in a beam are returns of one pulse
_MOST_RETURNS = 4  # points for each pixel that is filled
_MOST_PIXELS = 64  # for each point, which bounds the memory
_AROUND = np.array([(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])


def _columns(azimuths: Floats, rows: Indices, step: float) -> tuple[Indices, int]:
    """Each point's column, and the number of columns."""
    per_turn = max(1, round(TURN / step))
    places = azimuths * (per_turn / TURN)
    places -= np.angle(np.exp(1j * TURN * places[:: len(places) // 4096 + 1]).sum()) / TURN
    order = by_row(rows)
    gaps = np.diff(places[order], prepend=-np.inf)
    new_pulse = (gaps > _SAME_RAY) | (np.diff(rows[order], prepend=-1) != 0)
    pulses = order[new_pulse]
    # An uneven spin rounds two pulses to one column and leaves another empty. So a pulse whose
    # column is taken moves one on. The offsets keep the rows from pushing each other.
    offsets = rows[pulses] * (2 * per_turn + len(places)) - np.arange(len(pulses))
    nearest = np.rint(places[pulses]).astype(np.intp)
    free = np.maximum.accumulate(nearest + offsets) - offsets
    cols = np.empty(len(places), np.intp)
    cols[order] = np.minimum(free, nearest + 1)[np.cumsum(new_pulse) - 1]
    cols = (cols + per_turn // 2) % per_turn
    used, cols = np.unique(cols, return_inverse=True)
    strides = np.diff(used, prepend=used[-1] - per_turn)
    # A lone empty column is left by rounding, and would cut the surfaces that cross it.
    strides[strides == 2] = 1
    first = strides.argmax() if strides.max() > OPEN_ARC else 0
    if strides[first] > OPEN_ARC:
        strides[first] = 1
    numbers = np.roll(np.cumsum(np.roll(strides, -first)) - 1, first)
    return numbers[cols], int(strides.sum())


def fill(sweep: Sweep, rows: Indices, step: float) -> tuple[Indices, Indices] | None:
    """The `holders` and `pixels` of a `Layout`, or None if the points do not fill such a grid.

    A point that holds no pixel shares the neighboring one that is nearest to it in space.
    """
    cols, width = _columns(sweep.azimuths, rows, step)
    height = int(rows.max()) + 1
    if height * width > _MOST_PIXELS * len(rows):
        return None
    pixels = (height - 1 - rows) * width + cols
    counts = np.bincount(pixels, minlength=height * width)
    if _MOST_RETURNS * np.count_nonzero(counts) < len(rows):
        return None
    holders = np.full(height * width, -1)
    holders[pixels] = np.arange(len(rows))

    # Of several returns, the pixel holds the one that continues its neighbors; or the nearest.
    rivals = np.flatnonzero(counts[pixels] > 1)
    row, col = np.divmod(pixels[rivals], width)
    around = np.clip(row + _AROUND[:, :1], 0, height - 1) * width
    around += np.clip(col + _AROUND[:, 1:], 0, width - 1)
    ranges = sweep.ranges[rivals]
    gaps = np.abs(sweep.ranges[holders[around]] - ranges)
    support = np.sum((counts[around] == 1) & (gaps < SAME_SURFACE * ranges), axis=0)
    ranking = rivals[np.lexsort((ranges, -support, pixels[rivals]))]
    contested, first = np.unique(pixels[ranking], return_index=True)
    holders[contested] = ranking[first]

    apart = np.linalg.norm(sweep.points[holders[around]] - sweep.points[rivals], axis=-1)
    pixels[rivals] = np.choose(np.where(counts[around] > 0, apart, np.inf).argmin(axis=0), around)
    return holders.reshape(height, width), pixels
