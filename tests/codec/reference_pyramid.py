"""The part of the reference decoder that follows docs/koh-pyramid.md."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[2] / "src/codec/pyramid"
# Each of these has the plain tables first, and then the perceptual ones.
TABLES = [(FOLDER / name).read_bytes() for name in ("tables.bin", "perceptual.bin")]
WEIGHTS = [np.frombuffer(t, "i1", 98_304).reshape(3, 512, 8, 8).astype(int) for t in TABLES]
FREQUENCIES = [np.frombuffer(t, "<u2", offset=98_304).reshape(-1, 16).tolist() for t in TABLES]
BASE_STARTS = 0, 1, 2, 3, 4, 5, 6, 8, 10, 14, 18, 26, 34, 50, 82, 146
BASE_BITS = 0, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 14
BASE_LIMITS = 1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 47, 58
RUN_STARTS = 0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 320
RUN_BITS = 0, 0, 0, 0, 1, 1, 2, 2, 4, 5, 8, 19
GAINS = 54, 82, 118, 166, 233, 326, 457, 640, 900, 1300, 1950, 3000, 4800, 8000
LIFTS = -103_949, -3472, 57_862, 29_066
NEXT_STATE = (0, 2), (2, 0), (1, 3), (3, 1)


def wrap(value):
    return (value + 32768) % 65536 - 32768


@cache
def entries(perceptual, table):
    keyed = [
        (128 * (2 * i + 1) // f, symbol, f + i)
        for symbol, f in enumerate(FREQUENCIES[perceptual][table])
        for i in range(f)
    ]
    return sorted(keyed)


class Stream:
    def __init__(self, data, perceptual):
        self.perceptual = perceptual
        self.states, self.rest = list(data[:3]), int.from_bytes(data[3:], "little")

    def bits(self, count):
        self.rest, value = divmod(self.rest, 1 << count)
        return value

    def symbol(self, lane, table):
        _, symbol, x = entries(self.perceptual, table)[self.states[lane]]
        n = 9 - x.bit_length()
        self.states[lane] = (x << n) - 256 + self.bits(n)
        return symbol


def level_sizes(height, width):
    return [(-(-height >> level), -(-width >> level)) for level in range(7)]


def pyramid(tile, height, width, colors, perceptual=False):
    if width < 32 and height > width:
        return pyramid(tile, width, height, colors, perceptual).swapaxes(0, 1)
    streams = [*(tile.sized() for _ in range(colors - 1)), tile.read()]
    sizes = level_sizes(height, width)
    y, detail = plane(Stream(streams[0], perceptual), sizes, None)
    planes = [y, *(plane(Stream(data, perceptual), sizes, detail)[0] for data in streams[1:])]
    if colors == 3 and perceptual:
        y, u, v = planes
        yellow = y - (3 * u + 16 >> 5)
        planes = yellow + v, yellow - (12 * v + 16 >> 5), y + u - (10 * v + 16 >> 5)
    elif colors == 3:
        y, u, v = planes
        planes = y + u - v, y + 2 * v, y - u - v
    return np.clip((wrap(np.dstack(planes) + 8) >> 4) + 128, 0, 255)


def plane(stream, sizes, luma_detail):
    """Level 0, and level 1 less its local mean. Chroma is given the latter of luma."""
    chroma, perceptual = luma_detail is not None, stream.perceptual
    base, scale, step = stream.bits(2) + 2, stream.bits(16), stream.bits(12)
    growth = stream.bits(4) if perceptual else 0
    scales = [scale * (stream.bits(5) + 1) // 32 if perceptual else scale for _ in range(base)]
    prediction = 0
    if perceptual and chroma and (slope_step := stream.bits(12)):
        slopes = at_level_1(base_image(stream, sizes[5], 471, slope_step), sizes[1:5])
        prediction = 2 * (wrap(4 * luma_detail) * slopes + 16384 >> 15)
    first_table = 375 + 16 * (3 * chroma + min(base - 2, 2))
    mean = samples = base_image(stream, sizes[base], first_table, step, growth)
    for _ in range(base, mean_level := max(base + 1, 4)):
        even = np.pad(mean, [(0, side % 2) for side in mean.shape], "edge")
        mean = even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2] + 2 >> 2
    for level in reversed(range(base)):
        if level == 0:
            samples = half = wrap(samples + prediction)
        for length in sizes[level]:
            samples = doubled(samples, length, chroma and level == 0).T
        samples = with_winners(stream, samples, level, scales[level])
    assert (stream.states, stream.rest) == ([0, 0, 0], 0)
    return samples, half - at_level_1(mean, sizes[1:mean_level])


def at_level_1(samples, sizes):
    for size in reversed(sizes):
        for length in size:
            samples = doubled(samples, length, True).T
    return samples


def base_image(stream, size, first_table, step, growth=0):
    samples, symbols = np.zeros(size, int), np.zeros(size, int)

    def neighbors(values, y, x):
        n, nw, ne = values[y - 1, np.clip([x, x - 1, x + 1], 0, size[1] - 1)] * (y > 0)
        return (values[y, x - 1] if x else n), n, nw, ne

    activity = np.zeros(size[1], int)
    for i, (y, x) in enumerate(np.ndindex(size)):
        if y and not x:
            row, before = np.pad(samples[y - 1], 1, "edge"), samples[max(y - 2, 0)]
            change = sum(abs(row[1:-1] - other) for other in (row[:-2], row[2:], before, before))
            activity = np.minimum((3 * activity + change) >> 2, 1023)
        w, n, nw, ne = neighbors(symbols, y, x)
        context = sum(2 * w + 2 * n + nw + ne >= limit for limit in BASE_LIMITS)
        symbols[y, x] = symbol = stream.symbol(i % 2, first_table + context)
        r = stream.bits(BASE_BITS[symbol])
        w, n, nw, ne = neighbors(samples, y, x)
        prediction = (6 * w + 5 * n - 4 * nw + ne + 4) >> 3 if y else w
        k = (-1) ** r * (BASE_STARTS[symbol] + r // 2)
        samples[y, x] = wrap(prediction + k * (step + (step * growth * activity[x] >> 12)))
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
        padded[y : y + 8, x : x + 8] += (WEIGHTS[stream.perceptual][book, unit] * m + 64) >> 7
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


def deep(tile, height, width, channels, range_coder):
    """`range_coder` makes the range coder of the format's main page from a stream's bytes."""
    step, bands, sizes = tile.number(), [], level_sizes(height, width)
    for c in range(channels):
        least, greatest = tile.number(), tile.number()
        numbers = [tile.number() for _ in range(min(8, channels - c // 8 * 8))]
        bands.append((least, greatest, [-(n + 1) // 2 if n % 2 else n // 2 for n in numbers]))
    coder = range_coder(tile.read())

    def read(size, orientation, parent, share, level):
        indices, steps = subband(coder, size, orientation, parent)
        return indices, wrap_32(steps * min(max(step * share >> 10 + level, 1), 2**31 - 1))

    none = np.zeros((0, 0), int)
    planes = [read(sizes[6], 0, none, 1024, 6)[1] for _ in bands]
    parents = [[none] * 3 for _ in bands]
    for level, c in product(reversed(range(6)), range(channels)):
        (tall, wide), (rows, columns) = sizes[level], sizes[level + 1]
        shapes = (rows, wide // 2), (tall // 2, columns), (tall // 2, wide // 2)
        details = [read(shapes[o], o, parents[c][o], (832, 832, 1353)[o], level) for o in range(3)]
        parents[c], (across, down, both) = zip(*details, strict=True)
        planes[c] = joined(joined(planes[c], down).T, joined(across, both).T).T
    out = []
    for c, (least, greatest, factors) in enumerate(bands):
        total = sum(factor * planes[c // 8 * 8 + p] for p, factor in enumerate(factors))
        out.append(np.clip((least + greatest) // 2 + (total + 2**26 >> 27), least, greatest))
    return np.dstack(out)


def wrap_32(value):
    return (value + 2**31) % 2**32 - 2**31


def subband(coder, size, orientation, parent):
    """The indices, and the steps that each stands for."""
    indices, steps, state = np.zeros((size[0] + 1, size[1] + 4), int), np.zeros(size, int), 0
    history = np.zeros(size[1] + 4, int)
    for y in range(size[0]):
        above, row = indices[y], indices[y + 1]
        history = history // 2 + np.minimum(abs(above), 2**20)
        for x in range(size[1]):
            near = [row[x + 1], row[x], above[x + 2], above[x + 1], above[x + 3], 0]
            if parent.size:
                near[5] = parent[min(y // 2, len(parent) - 1), min(x // 2, parent.shape[1] - 1)]
            e = int(np.minimum(np.abs(near), 2**20) @ [7, 3, 4, 1, 1, 1])
            e += int(history[x + 2] + history[x : x + 5].sum())
            octave = max(e, 2).bit_length() - 2
            high = coder.symbol(("size", state // 2, 2 * min(octave, 6) + (e >> octave)))
            if high == 15:
                b = min(coder.raw(5), 23)
                high = 14 + 2**b + coder.raw(b)
            raw = max(octave - 5, 0)
            k = min((high << raw) + coder.raw(raw), 2**24 - 1)
            signs = "sign", orientation, np.sign(near[0]), np.sign(near[2])
            row[x + 2] = k = -k if k and coder.bit(signs) else k
            steps[y, x], state = 2 * k - state // 2 * np.sign(k), NEXT_STATE[state][k % 2]
    return indices[1:, 2:-2], steps


def joined(even, odd):
    if not len(odd):
        return even
    halves = [wrap_32(80_621 * even + 2**15 >> 16), odd]
    for step in 3, 2, 1, 0:
        source, target = halves[step % 2], halves[1 - step % 2]
        rows = np.arange(len(target)) - step % 2
        around = sum(source[np.clip(rows + i, 0, len(source) - 1)] for i in (0, 1))
        halves[1 - step % 2] = wrap_32(target - (LIFTS[step] * wrap_32(around) + 2**15 >> 16))
    whole = np.zeros((len(even) + len(odd), even.shape[1]), int)
    whole[::2], whole[1::2] = halves
    return whole
