"""Files of every release must decode to the same pixels for good. Never remake the golden files."""

import os
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kohonen_rs import codec

HERE = Path(__file__).parent
GOLDEN = sorted((HERE / "golden").glob("*.koh"))
REFERENCE = runpy.run_path(str(HERE / "reference_decoder.py"))
each_golden = pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)


def number(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def with_checksum(data, before=b""):
    return data + zlib.crc32(before + data).to_bytes(4, "little")


def made_by_hand(height, width, side, tiles, bits=8):
    numbers = height, width, 1, bits, 0, side, side, 0, 0, 0, *map(len, tiles)
    header = b"".join(map(number, numbers))
    start = with_checksum(b"\x8bKOH\x01" + number(len(header)) + header)
    return start + b"".join(with_checksum(t, i.to_bytes(4, "little")) for i, t in enumerate(tiles))


@each_golden
def test_golden_files_keep_their_pixels(path):
    """A file's name ends in the CRC-32 of its samples, as little-endian floats or 16-bit words."""
    pixels = codec.decode(path)
    samples = pixels.astype("<f4" if pixels.dtype.kind == "f" else "<u2")
    assert path.stem.endswith(f"-{zlib.crc32(samples.tobytes()):08x}")


@each_golden
def test_the_specification_is_enough_to_decode(path):
    data = path.read_bytes()
    np.testing.assert_array_equal(REFERENCE["decode"](data), np.atleast_3d(codec.decode(data)))


@each_golden
def test_truncation_and_flipped_bits_are_always_noticed(path):
    data = path.read_bytes()
    for at in range(0, len(data), 1 + len(data) // 300):
        flipped = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        for damaged in data[:at], flipped, data + data[at:]:
            with pytest.raises(ValueError, match=r"\.koh"):
                codec.decode(damaged)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.integers(0, 7), st.binary(max_size=200), st.sampled_from([1, 8, 16]))
def test_any_tile_with_a_right_checksum_gives_pixels_or_an_error(method, body, bits):
    try:
        outcome = codec.decode(made_by_hand(20, 30, 20, [bytes([method]) + body] * 2, bits)).shape
    except ValueError as error:
        outcome = str(error)
    assert outcome == (20, 30) or "damaged" in outcome


def test_slivers_of_tiles_are_refused():
    with pytest.raises(ValueError, match="out of range"):
        codec.decode(made_by_hand(2, 2, 1, [b"\0"] * 4))


def test_a_newer_version_is_named():
    data = GOLDEN[0].read_bytes()
    with pytest.raises(ValueError, match="version 3"):
        codec.decode(data[:4] + b"\3" + data[5:])


def test_the_pixel_limit_is_stated_and_adjustable():
    with pytest.raises(ValueError, match=f"over the limit of {codec.MAX_PIXELS}"):
        codec.decode(made_by_hand(2**31 - 1, 2**31 - 1, 2048, [b"\0"]))
    black = made_by_hand(100, 100, 100, [b"\0"])
    with pytest.raises(ValueError, match="max_pixels"):
        codec.decode(black, max_pixels=9_999)
    assert not codec.decode(black, max_pixels=10_000).any()


IMAGE = np.zeros((8, 8), np.uint8)


@pytest.mark.parametrize(
    ("image", "options", "error", "cause"),
    [
        (IMAGE / 1, {}, TypeError, "float64"),
        (IMAGE.astype(np.int32), {}, TypeError, "int32"),
        (IMAGE.astype(np.float32), {"psnr": 40}, ValueError, "max_error"),
        (IMAGE, {"max_error": -1}, ValueError, "max_error"),
        (IMAGE, {"max_error": 1, "quality": 50}, ValueError, "combined"),
        (IMAGE, {"alpha": True}, ValueError, "alpha"),
        (IMAGE, {"hole": "none"}, TypeError, "hole"),
        ("photo.png", {}, TypeError, "image"),
        (np.ma.masked_equal(IMAGE, 0), {}, TypeError, "masked"),
        (IMAGE[0], {}, ValueError, "shape"),
        (IMAGE[:0], {}, ValueError, "shape"),
        (np.zeros((1, 1, 2**16), np.uint8), {}, ValueError, "channels"),
        (np.broadcast_to(np.uint8(0), (1, 2**31)), {}, ValueError, "each side"),
        (IMAGE, {"quality": 50, "psnr": 30}, ValueError, "quality and psnr"),
        (IMAGE, {"lossless": True, "method": "blocks"}, ValueError, "combined"),
        (IMAGE, {"units": 8}, ValueError, "blocks"),
        (IMAGE, {"method": "blocks", "block": 33}, ValueError, "block"),
        (IMAGE, {"method": "blocks", "units": 4097}, ValueError, "units"),
        (IMAGE, {"metadata": {"a": "text"}}, TypeError, "metadata"),
        (IMAGE, {"metadata": {str(i): b"" for i in range(256)}}, ValueError, "metadata"),
    ],
)
def test_bad_input_is_named(image, options, error, cause):
    with pytest.raises(error, match=cause):
        codec.encode(image, **options)


@pytest.mark.parametrize("value", [-1, 0, float("nan"), 2**70, "high", [1], 1j])
@pytest.mark.parametrize(
    "name",
    ["quality", "max_bytes", "effort", "lossless", "tune", "method", "alpha", "n_colors", "region"],
)
def test_a_bad_argument_is_named(name, value):
    calls = {"n_colors": (codec.palette, IMAGE), "region": (codec.decode, codec.encode(IMAGE))}
    function, first = calls.get(name, (codec.encode, IMAGE))
    with pytest.raises((ValueError, TypeError), match=name):
        function(first, **{name: value})


def test_bad_arguments_of_decode_are_named():
    data = codec.encode(IMAGE)
    for region in (0, 0, 9, 1), (8, 0, 1, 1), (0, 0, 0, 1), (-1, 0, 1, 1):
        with pytest.raises(ValueError, match="region"):
            codec.decode(data, region)
    for out in IMAGE[1:], IMAGE.astype(bool), np.asfortranarray(IMAGE):
        with pytest.raises(ValueError, match="out must"):
            codec.decode(data, out=out)
    for reduce in 0, 3, 16, 2.0:
        with pytest.raises((ValueError, TypeError), match="reduce"):
            codec.decode(data, reduce=reduce)
    with pytest.raises(TypeError, match="data must"):
        codec.decode([1, 2])


def run(script):
    prelude = "import numpy as np, os, signal, sys, threading\nfrom kohonen_rs import codec\n"
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    command = sys.executable, "-c", prelude + script
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_stops_calls_that_would_take_minutes():
    result = run("""
row = np.random.default_rng(0).integers(0, 256, 300_000, np.uint8)
image = np.lib.stride_tricks.sliding_window_view(row, 150_000)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for options in {"effort": 9}, {"lossless": True}, {"method": "blocks", "units": 999}:
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        codec.encode(image, **options)
    except KeyboardInterrupt:
        print("stopped")
assert "sklearn" not in sys.modules
""")
    assert (result.stdout.split(), result.stderr) == (["stopped"] * 3, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on address space")
def test_too_little_memory_raises_memory_error():
    result = run("""
import resource
flat = codec.encode(np.broadcast_to(False, (9_000, 9_000)), n_jobs=1)
row = np.random.default_rng(0).integers(0, 65536, 40_000, np.uint16)
image = np.lib.stride_tricks.sliding_window_view(row, 20_000)
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25,) * 2)
for call, argument in (codec.decode, flat), (codec.palette, image):
    try:
        call(argument, n_jobs=1)
    except MemoryError:
        print("refused")
""")
    assert (result.stdout.split(), result.stderr) == (["refused"] * 2, "")
