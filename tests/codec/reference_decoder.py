"""A slow second decoder that follows docs/koh-format.md, to show that the page is complete."""

import io
import runpy
import zlib
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

PYRAMID = runpy.run_path(str(Path(__file__).with_name("reference_pyramid.py")))
COUNT_STARTS = 0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 35, 51, 67, 99, 131, 195


class Fields(io.BytesIO):
    def number(self):
        byte = self.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * self.number()

    def sized(self):
        return self.read(self.number())

    def check(self, covered):
        assert self.read(4) == zlib.crc32(covered).to_bytes(4, "little")


def decode(data):
    """The samples, in the shape (height, width, channels)."""
    file = Fields(data)
    assert file.read(5) in (b"\x8bKOH\x01", b"\x8bKOH\x02")
    header = Fields(file.sized())
    file.check(data[: file.tell()])
    height, width, channels, bits, flags, tall, wide, limit = (header.number() for _ in range(8))
    hole = header.number() if flags & 8 else None
    table = header.sized()
    for _ in range(2 * header.number()):
        header.sized()
    signed = bool(flags & 4)
    colors = channels - (channels in (2, 4) and not flags & 6)
    image, lossy = np.zeros((height, width, channels), int), np.zeros((height, width), bool)
    for index, (top, left) in enumerate(product(range(0, height, tall), range(0, width, wide))):
        tile = Fields(file.read(header.number()))
        file.check(index.to_bytes(4, "little") + tile.getvalue())
        area = np.s_[top : top + tall, left : left + wide]
        lossy[area] = tile.getvalue()[0] in (1, 3)
        fill_tile(image[area], tile, Fields(table), colors, bits, signed, hole)
    assert not file.read()
    if limit and bits == 8:
        PYRAMID["smooth"](image[..., :colors].swapaxes(0, 1), lossy.T, wide, limit)
        PYRAMID["smooth"](image[..., :colors], lossy, tall, limit)
    return image.astype("u4").view("f4") if bits == 32 else image - 32768 * signed


def fill_tile(out, tile, table, colors, bits, signed, hole):
    method, size = tile.read(1)[0], out.shape[:2]
    if method == 6:
        out[:] = indexed(tile.read(), *out.shape, bits)
        return
    if out.shape[2] > colors:
        out[..., colors:] = lossless(tile.sized(), *size, 1, bits)
    is_hole, words = holes(tile.sized() if method in (4, 5) else b"", *size, colors)
    if method == 0 and colors == 3:
        samples = lossless(tile.read(), *size, 3, bits)
    elif method == 0:
        streams = [*(tile.sized() for _ in range(colors - 1)), tile.read()]
        samples = np.dstack([lossless(stream, *size, 1, bits) for stream in streams])
    elif method == 1:
        samples = PYRAMID["pyramid"](tile, *size, colors)
    elif method == 2:
        samples = blocks(tile.read(), table, *size, colors, bits)
    elif method == 3:
        samples = PYRAMID["pyramid"](tile, *size, colors, perceptual=True)
    elif method == 4:
        samples = PYRAMID["deep"](tile, *size, colors, RangeCoder)
    else:
        samples = Measured(tile.read(), is_hole).read(bits, signed)
    if method in (4, 5) and bits < 32 and hole is not None:
        samples = np.where(samples == hole, hole + (1 if hole < 2**bits - 1 else -1), samples)
    out[..., :colors] = np.where(is_hole, words % 2**bits, samples)


def log2(value):
    return int(value).bit_length() - 1


def half_octaves(a):
    k = log2(max(a, 2)) - 1
    return 2 * k + (a >> k)


class RangeCoder:
    def __init__(self, data):
        self.data, self.range = io.BytesIO(data), 2**64 - 1
        self.code = self.take(8)
        self.bit_models = defaultdict(lambda: (2**21, 0))
        self.symbol_models = defaultdict(lambda: ([2048 * i + 2047 for i in range(16)], 0))

    def take(self, count):
        return int.from_bytes(self.data.read(count).ljust(count, b"\0"), "big")

    def choose(self, start, size):
        self.code, self.range = self.code - start, size
        if size < 2**32:
            self.code, self.range = (self.code << 32) % 2**64 + self.take(4), size << 32

    def raw(self, count):
        unit = self.range >> count
        value = min(self.code // unit, 2**count - 1)
        self.choose(unit * value, unit)
        return value

    def learn(self, context, bit):
        p, n = self.bit_models[context]
        p += ((bit * (2**22 - 1) - p) * (2**17 // (2 * n + 3))) >> 16
        self.bit_models[context] = p, min(n + 1, 255)

    def word(self):
        return self.raw(16) << 16 | self.raw(16)

    def decide(self, p):
        split = (self.range >> 22) * max(p, 1)
        bit = int(self.code < split)
        self.choose(*((0, split) if bit else (split, self.range - split)))
        return bit

    def bit(self, context):
        self.learn(context, bit := self.decide(self.bit_models[context][0]))
        return bit

    def inherit(self, context, parent):
        if self.bit_models[context][1] == 0:
            self.bit_models[context] = self.bit_models[parent][0], 2

    def symbol(self, context):
        (ends, n), unit = self.symbol_models[context], self.range >> 15
        s = min(sum(end <= self.code // unit for end in ends), 15)
        start = ends[s - 1] if s else 0
        self.choose(unit * start, unit * (ends[s] - start))
        goals = [i + (1 if i < s else 32752) for i in range(16)]
        ends = [end + ((goal - end) >> log2(n + 4)) for end, goal in zip(ends, goals, strict=True)]
        self.symbol_models[context] = ends, min(n + 1, 251)
        return s

    def count(self, context):
        s = self.symbol(context)
        if s == 15:
            b = self.symbol(("large", context)) + 6
            return 131 + 2**b + self.raw(b)
        start = COUNT_STARTS[s]
        return s if s < 3 else start + self.raw(log2(COUNT_STARTS[s + 1] - start))

    def wide_count(self, context):
        count = self.count(context)
        return count if count < 2**21 else self.raw(1) << 32 | self.word()


def lossless(data, height, width, channels, bits):
    coder = RangeCoder(data)
    kind = coder.raw(2)
    if kind < 2:
        colors = np.array([[coder.raw(bits) for _ in range(channels)] for _ in range(kind + 1)])
        return colors[two_colors(coder, height, width) if kind else np.zeros((height, width), int)]
    values = range(2**bits)
    if coder.raw(1):
        gaps = np.array([coder.count("gap") for _ in range(coder.raw(bits) + 1)])
        values = np.minimum(np.cumsum(gaps + 1) - 1, 2**bits - 1)
    v = Predicted(coder, channels, len(values) - 1, kind == 3).read(height, width)
    if channels == 3:
        g, r = v[..., 0], v[..., 1] + v[..., 0]
        v = np.dstack([r, g, v[..., 2] + ((r + g) >> 1)])
    return np.array(values)[np.clip(v, 0, len(values) - 1)]


def two_colors(coder, height, width, above=0):
    """`above` is the three rows above the picture."""
    bits = np.zeros((height + 3, width + 8), int)
    bits[:3, 4:-4] = above
    for y in range(3, height + 3):
        plain = False
        for start in range(4, width + 4, 16):
            end, c = min(start + 16, width + 4), bits[y, start - 1]
            plain = (bits[y - 2 : y, start - 2 : end + 2] == c).all() and coder.bit((c, plain))
            bits[y, start:end] = c
            for x in () if plain else range(start, end):
                up3, up2, up1, row = (line[x - 4 : x + 4] for line in bits[y - 3 : y + 1])
                context = (*up3[3:6], *up2[2:7], *up1[1:8], *row[:4])
                parent = (*up2[3:6], *up1[2:7], *row[2:4])
                coder.inherit(context, parent)
                young = coder.bit_models[context][1] < 16
                bits[y, x] = bit = coder.bit(context)
                if young:
                    coder.learn(parent, bit)
    return bits[3:, 4:-4]


class Predicted:
    def __init__(self, coder, channels, largest, guessing):
        self.coder, self.largest, self.guessing = coder, largest, guessing
        self.zero = (0,) * channels
        self.misses, self.memory = defaultdict(int), defaultdict(lambda: (self.zero, 0, 0))

    def read(self, height, width):
        rows, plain = [[self.zero] * (width + 4) for _ in range(height + 2)], False
        for y in range(height):
            higher, above, row = rows[y : y + 3]
            row[:2] = above[:2] = [above[2]] * 2
            above[-2:] = [above[-3]] * 2
            for start in range(2, width + 2, 16):
                end = min(start + 16, width + 2)
                may_be_plain = self.guessing and set(above[start : end + 1]) == {row[start - 1]}
                plain = may_be_plain and self.coder.bit(("span", plain))
                for x in range(start, end):
                    near = row[x - 1], above[x], above[x - 1], above[x + 1]
                    far = row[x - 2], higher[x], above[x + 2], higher[x + 1]
                    if plain:
                        row[x] = row[x - 1]
                    else:
                        row[x] = (
                            self.guess(y, x, near, far) if self.guessing else self.pixel(y, x, near)
                        )
        return np.array(rows)[2:, 2:-2]

    def guess(self, y, x, neighbors, further):
        w, n, nw, ne = neighbors
        near_hash = mixed(1, n, w)
        hashes = (mixed(near_hash, nw, ne, *further), 16), (near_hash, 12)
        keys = [((bits, hash_ >> 64 - bits), hash_ >> 32 & 0xFFFF) for hash_, bits in hashes]
        recalled = []
        for place, check in keys:
            pixel, stored, trust = self.memory[place]
            recalled += (pixel, trust) if stored == check and trust else (n if w == nw else w, 0)
        far, far_trust, near, near_trust = recalled
        likeness = far == near, far == w, far == n, w == n, w == nw, n == nw, n == ne
        guesses = far, near, w, n
        for i, pixel in enumerate(guesses):
            if pixel not in guesses[:i] and self.coder.bit((i, far_trust, near_trust, likeness)):
                break
        else:
            pixel = self.pixel(y, x, neighbors)
        for place, check in keys:
            old = self.memory[place]
            self.memory[place] = (
                pixel,
                check,
                min(old[2] + 1, 3) if old[:2] == (pixel, check) else 1,
            )
        return pixel

    def pixel(self, y, x, neighbors):
        values, misses = [], self.misses
        for c, (w, n, nw, ne) in enumerate(zip(*neighbors, strict=True)):
            a = abs(w - nw) + abs(n - nw) + abs(n - ne)
            a += misses[y - 1, x, c] + misses[y - 1, x + 1, c] + 2 * misses[y, x - 1, c]
            first_hint = 1 + (ne > n) - (ne < n) + 3 * (w > n)
            hint = min(log2(2 * misses[y, x, c - 1] + 1), 5) if c else first_hint
            z = self.coder.count((c, hint, min(half_octaves(a), 19)))
            misses[y, x, c] = (z + 1) // 2
            value = sorted([w, n, w + n - nw])[1] + (-1) ** z * misses[y, x, c]
            values.append(max(-self.largest, min(value, self.largest)))
        return tuple(values)


def mixed(hash_, *pixels):
    for pixel in pixels:
        word = sum(value << 20 * i for i, value in enumerate(reversed(pixel)))
        hash_ = ((hash_ << 23 | hash_ >> 41) + word) * 0x9E3779B97F4A7C15 % 2**64
    return hash_


class Indices(Predicted):
    def pixel(self, y, x, neighbors):
        coder, b, ((w,), (n,)) = self.coder, self.largest.bit_length(), neighbors[:2]
        index = 0
        for place in range(b):
            parent = "shade", (w + n) // 2 >> max(b - 4, 0), place, index
            pair = [("beside", color, place, index) for color in (w, n)]
            for context in pair:
                coder.inherit(context, parent)
            bit = coder.decide(sum(coder.bit_models[context][0] for context in pair) // 2)
            for context in parent, *pair:
                coder.learn(context, bit)
            index = 2 * index + bit
        return (min(index, self.largest),)


def indexed(data, height, width, channels, bits):
    coder = RangeCoder(data)
    colors = [[coder.raw(bits) for _ in range(channels)] for _ in range(coder.raw(8) + 1)]
    return np.array(colors)[Indices(coder, 1, len(colors) - 1, True).read(height, width)[..., 0]]


def holes(data, height, width, colors):
    """Which samples are holes, and their words."""
    coder, tall, last, other = RangeCoder(data), np.zeros((3, width), int), 0, 0
    is_hole, words = np.zeros((2, height, width, colors), int)
    for c in range(colors):
        kind = coder.raw(2)
        if kind == 1:
            is_hole[..., c] = is_hole[..., c - 1]
        elif kind > 1:
            tall = np.vstack([tall, two_colors(coder, height, width, tall[-3:])])
            is_hole[..., c] = tall[-height:]
        for y, x in np.argwhere(is_hole[..., c]):
            if not coder.bit("last"):
                last, other = other if coder.bit("other") else coder.word(), last
            words[y, x, c] = last
    return is_hole, words


class Measured:
    # Channels back, rows up and columns to the right.
    TAPS = (
        *((0, 0, -1), (0, 0, -2), (0, 1, -1), (0, 1, 1), (0, 2, 0), (0, 2, 1)),
        *((1, 0, 0), (1, 0, -1), (1, 1, -1), (1, 1, 1), (2, 0, 0), (2, 0, -1)),
    )

    def __init__(self, data, is_hole):
        self.coder, self.is_hole = RangeCoder(data), is_hole
        self.numbers, self.misses, self.latest = defaultdict(int), defaultdict(int), {}

    def read(self, bits, signed):
        channels = range(self.is_hole.shape[2])
        return np.dstack([self.words(c, bits, signed) for c in channels])

    def words(self, c, bits, signed):
        coder, (height, width, _) = self.coder, self.is_hole.shape
        unit = float(np.uint32(coder.word() if coder.raw(1) else 0).view("f4"))
        low, largest, t = coder.word(), coder.word(), coder.raw(16)
        gaps = [coder.wide_count(("gap", c)) + 1 for _ in range(coder.raw(1) * (largest + 1))]
        weights = [coder.raw(12) - 2048 for _ in range(12 * coder.raw(1))]
        numbers = np.zeros((height, width), int)
        for y, x in np.ndindex(height, width):
            numbers[y, x] = self.numbers[c, y, x] = self.number((c, y, x), largest, t, weights)
        marks = (low + ((np.cumsum(gaps) - 1)[numbers] if gaps else numbers)).astype("i4")
        if bits == 32 and unit:
            return (marks * unit).astype("f4").view("u4")
        if bits == 32:
            return np.where(marks < 0, marks ^ (2**31 - 1), marks).view("u4")
        words = np.floor(marks * unit + 32768 * signed + 0.5) if unit else marks
        return np.clip(words, 0, 2**bits - 1).astype(int)

    def number(self, place, largest, t, weights):
        (c, y, x), step = place, 2 * t + 1

        def at(back, up, right):
            if back == up == 0 and x + right < 0:
                return self.numbers[c, y - 1, 0]
            column = min(max(x + right, 0), self.is_hole.shape[1] - 1)
            return self.numbers[c - back, y - up, column]

        def missed(*places):
            return sum(self.misses[c - back, y - up, x + right] for back, up, right in places)

        w, n, nw, ne = at(0, 0, -1), at(0, 1, 0), at(0, 1, -1), at(0, 1, 1)
        if self.is_hole[y, x, c]:
            return w if y == 0 or self.is_hole[y - 1, x, c] else n
        p = sorted([w, n, w + n - nw])[1]
        if weights and y >= 2:
            taps = (at(*tap) - at(tap[0], 1, 0) for tap in self.TAPS)
            p = n + (128 + sum(a * b for a, b in zip(weights, taps, strict=True)) >> 8)
        p, k = min(max(p, 0), largest), log2(step) + 1
        activity = (abs(n - nw) + abs(n - ne) >> k) + (abs(w - nw) >> k)
        activity += missed((0, 1, -1), (0, 1, 1), (0, 0, -2), (0, 2, 0), (0, 1, 2))
        activity += 2 * missed((0, 0, -1), (0, 1, 0), (1, 0, 0))
        level = min(half_octaves(activity), 71)
        sides = [(v > p + t) - (v < p - t) for v in (w, n, ne) if level < 9]
        z = self.coder.wide_count(self.prepared((level, *sides)))
        if r := min(max(level - 16, 0) // 2, 24):
            z = min(z << r | self.coder.raw(r), 2**33 - 1)
        self.misses[place] = min((z + 1) // 2, 2**32 - 1)
        return min(max(p + (-1) ** z * ((z + 1) // 2) * step, 0), largest)

    def prepared(self, context):
        models, latest = self.coder.symbol_models, self.latest.get(context[0])
        if context not in models and latest:
            models[context] = models[latest][0], min(models[latest][1], 12)
            models["large", context] = models["large", latest]
        self.latest[context[0]] = context
        return context


def unpacked(data, count, bits):
    number = int.from_bytes(data, "little")
    return np.array([number >> bits * i & (1 << bits) - 1 for i in range(count)])


def blocks(data, table, height, width, colors, bits):
    side, units = table.number(), table.number()
    outputs = unpacked(table.read(), units * side * side * colors, bits)
    rows, columns, b = -(-height // side), -(-width // side), (units - 1).bit_length()
    if data[0] == 0:
        winners = unpacked(data[1:], rows * columns, b)
    else:
        winners = coded_winners(RangeCoder(data[1:]), rows * columns, columns, b)
    squares = outputs.reshape(units, side, side, colors)[winners.reshape(rows, columns)]
    return squares.swapaxes(1, 2).reshape(rows * side, -1, colors)[:height, :width]


def coded_winners(coder, count, columns, b):
    winners, low = defaultdict(int), b - (2 if b > 6 else min(b, 3))
    for i in range(count):
        n = winners[i - columns]
        w, nw = (winners[i - 1], winners[i - columns - 1]) if i % columns else (n, n)
        ne = winners[i - columns + 1] if (i + 1) % columns else n
        shade, likeness = (w >> low, n >> low), (w == nw, n == nw, n == ne)
        if coder.bit(("W", shade, likeness)):
            winners[i] = w
        elif n != w and coder.bit(("N", shade, likeness)):
            winners[i] = n
        else:
            for place in range(b):
                winners[i] = 2 * winners[i] + coder.bit((shade, place, winners[i]))
    return np.array([winners[i] for i in range(count)])
