"""The part of the reference decoder that follows docs/koh-pyramid.md."""

from functools import cache
from pathlib import Path

import numpy as np

TABLES = (Path(__file__).parents[2] / "src/codec/pyramid/tables.bin").read_bytes()
WEIGHTS = np.frombuffer(TABLES, "i1", 3 * 512 * 64).reshape(3, 512, 8, 8).astype(int)
FREQUENCIES = np.frombuffer(TABLES, "<u2", offset=WEIGHTS.size).reshape(471, 16).tolist()
BASE_STARTS = 0, 1, 2, 3, 4, 5, 6, 8, 10, 14, 18, 26, 34, 50, 82, 146
BASE_BITS = 0, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 14
BASE_LIMITS = 1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 47, 58
RUN_STARTS = 0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 320
RUN_BITS = 0, 0, 0, 0, 1, 1, 2, 2, 4, 5, 8, 19
GAINS = 54, 82, 118, 166, 233, 326, 457, 640, 900, 1300, 1950, 3000, 4800, 8000


def wrap(value):
    return (value + 32768) % 65536 - 32768


@cache
def entries(table):
    keyed = [
        (128 * (2 * i + 1) // f, symbol, f + i)
        for symbol, f in enumerate(FREQUENCIES[table])
        for i in range(f)
    ]
    return sorted(keyed)


class Stream:
    def __init__(self, data):
        self.states, self.rest = list(data[:3]), int.from_bytes(data[3:], "little")

    def bits(self, count):
        self.rest, value = divmod(self.rest, 1 << count)
        return value

    def symbol(self, lane, table):
        _, symbol, x = entries(table)[self.states[lane]]
        n = 9 - x.bit_length()
        self.states[lane] = (x << n) - 256 + self.bits(n)
        return symbol


def pyramid(tile, height, width, colors):
    if width < 32 and height > width:
        return pyramid(tile, width, height, colors).swapaxes(0, 1)
    streams = [*(tile.sized() for _ in range(colors - 1)), tile.read()]
    planes = [plane(Stream(data), height, width, i > 0) for i, data in enumerate(streams)]
    if colors == 3:
        y, u, v = planes
        planes = y + u - v, y + 2 * v, y - u - v
    return np.clip((wrap(np.dstack(planes) + 8) >> 4) + 128, 0, 255)


def plane(stream, height, width, chroma):
    base, scale, step = stream.bits(2) + 2, stream.bits(16), stream.bits(12)
    sizes = [(-(-height >> level), -(-width >> level)) for level in range(base + 1)]
    samples = base_image(stream, sizes[base], 375 + 16 * (3 * chroma + min(base - 2, 2)), step)
    for level in reversed(range(base)):
        for length in sizes[level]:
            samples = doubled(samples, length, chroma and level == 0).T
        samples = with_winners(stream, samples, level, scale)
    assert (stream.states, stream.rest) == ([0, 0, 0], 0)
    return samples


def base_image(stream, size, first_table, step):
    samples, symbols = np.zeros(size, int), np.zeros(size, int)

    def neighbors(values, y, x):
        n, nw, ne = values[y - 1, np.clip([x, x - 1, x + 1], 0, size[1] - 1)] * (y > 0)
        return (values[y, x - 1] if x else n), n, nw, ne

    for i, (y, x) in enumerate(np.ndindex(size)):
        w, n, nw, ne = neighbors(symbols, y, x)
        context = sum(2 * w + 2 * n + nw + ne >= limit for limit in BASE_LIMITS)
        symbols[y, x] = symbol = stream.symbol(i % 2, first_table + context)
        r = stream.bits(BASE_BITS[symbol])
        w, n, nw, ne = neighbors(samples, y, x)
        prediction = (6 * w + 5 * n - 4 * nw + ne + 4) >> 3 if y else w
        samples[y, x] = wrap(prediction + (-1) ** r * (BASE_STARTS[symbol] + r // 2) * step)
    return samples


def doubled(rows, length, short):
    p = np.arange(length)
    a, b, c, d = (
        rows[np.clip(p // 2 + offset * (-1) ** p, 0, len(rows) - 1)] for offset in (-2, -1, 0, 1)
    )
    e = b - d if short else 2 * b - c - d + (wrap(d - a) >> 2)
    return wrap(c + ((wrap(e) + 4) >> 3))


def with_winners(stream, samples, level, scale):
    book, steps = min(level, 2), 4 * -(-samples.shape[1] // 4)
    padded, first = np.pad(samples, (2, 20)), 125 * book
    t, sparsity, strength, gain, kind, lead_gain, lead_kind = -1, 64, 16, 0, 0, 0, 0
    for _ in range(stream.bits(stream.bits(5))):
        s, g = sum(sparsity >= limit for limit in (7, 12, 20, 32, 52)), strength >= 18
        r = stream.symbol(0, first + 8 * s + 4 * g + min(gain, 3))
        sparsity, strength = sparsity + 4 * r - sparsity // 4, strength + 4 * gain - strength // 4
        gain = stream.symbol(1, first + g + (76 + 2 * min(lead_gain, 7) if r else 48 + 2 * gain))
        kind = stream.symbol(2, first + (124 if r > 7 else 108 + lead_kind if r else 92 + kind))
        if r:
            lead_gain, lead_kind = gain, kind
        unit, sign = 16 * stream.bits(5) + kind, (-1) ** stream.bits(1)
        t += RUN_STARTS[r] + stream.bits(RUN_BITS[r])
        column = t % steps // 4
        y, x = 16 * (t // steps) + 4 * (3 - t % 4 if column % 2 else t % 4), 4 * column
        m = sign * min((GAINS[gain] * scale + (32 << level)) >> (6 + level), 32767)
        padded[y : y + 8, x : x + 8] += (WEIGHTS[book, unit] * m + 64) >> 7
    return wrap(padded[2:-20, 2:-20])


def smooth(image, lossy, side, limit):
    for seam in range(side, len(image) - 7, side) if side >= 16 else ():
        p, q = image[seam - 8 : seam][::-1], image[seam : seam + 8]
        wide = q[0] - p[0] - ((5 * (p[0] - p[6] + q[6] - q[0]) + 32) >> 6)
        bends = p[0] - 2 * p[3] + p[6], q[0] - 2 * q[3] + q[6]
        wide *= np.abs([wide, *bends]).max(axis=0) <= limit
        narrow = np.clip(((3 * (q[0] - p[0]) - (q[1] - p[1])) >> 1) - wide, -limit, limit)
        for i in range(8):
            change = (wide * (15 - 2 * i) + narrow * (8 * (i == 0) + 2 * (i == 1)) + 16) >> 5
            change *= (lossy[seam - 1] & lossy[seam])[:, np.newaxis]
            p[i], q[i] = np.clip(p[i] + change, 0, 255), np.clip(q[i] - change, 0, 255)
