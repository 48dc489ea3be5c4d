"""Bounded errors, holes, bands, signed and floating-point samples, and lossy 16-bit images."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from kohonen_rs import codec

sides = st.integers(1, 24)
shapes = st.tuples(sides, sides) | st.tuples(sides, sides, st.integers(1, 7))
quick = settings(max_examples=150, deadline=None, derandomize=True)


def round_trip(image, **options):
    return codec.decode(codec.encode(image, **options))


def largest_error(a, b):
    finite = np.isfinite(a)
    return np.abs(a[finite].astype(float) - b[finite]).max(initial=0)


@pytest.fixture(scope="module")
def hills():
    """Heights from about -100 to 100, with noise of 1."""
    y, x = np.mgrid[:150, :200]
    noise = np.random.default_rng(0).normal(size=x.shape)
    return 60 * np.sin(x / 17) * np.cos(y / 23) + 40 * np.sin((x + 2 * y) / 41) + noise


@pytest.fixture(scope="module")
def depth(hills):
    """Millimeters, with a box in front and holes beside it."""
    depth = (1500 + 3 * hills).astype(np.uint16)
    depth[40:100, 60:130] -= 600
    depth[40:100, 52:60] = depth[::17, ::13] = 0
    return depth


@quick
@given(arrays(st.sampled_from([bool, "u1", "u2", "i2", "f4"]), shapes), st.sampled_from([5, 9]))
def test_every_type_and_number_of_bands_is_exact_to_the_bit(image, effort):
    back = round_trip(image, lossless=True, alpha=False, effort=effort)
    assert (back.shape, back.dtype, back.tobytes()) == (image.shape, image.dtype, image.tobytes())


@quick
@given(arrays(st.sampled_from(["u1", "u2", "i2"]), shapes), st.floats(0, 9) | st.floats(0, 1e6))
def test_integers_keep_their_bound_and_their_zeros(image, bound):
    back = round_trip(image, max_error=bound)
    assert largest_error(image, back) <= bound
    if image.dtype.kind == "u":
        np.testing.assert_array_equal(back == 0, image == 0)


@quick
@given(
    arrays("f4", shapes) | arrays("f4", shapes, elements=st.floats(-99, 99, width=32)),
    st.floats(0, 1) | st.floats(0, 1e300),
)
def test_floats_keep_their_bound_and_all_that_is_not_finite(image, bound):
    back = round_trip(image, max_error=bound)
    assert largest_error(image, back) <= bound
    np.testing.assert_array_equal(back[~np.isfinite(image)], image[~np.isfinite(image)])


@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
@pytest.mark.parametrize("bound", [1e-7, 1e-4, 0.03, 2])
def test_a_bound_holds_near_the_precision_of_floats(hills, offset, bound):
    image = (hills + offset).astype("f4")
    assert largest_error(image, round_trip(image, max_error=bound)) <= bound


@pytest.mark.parametrize(
    ("dtype", "code"), [("i2", -32768), ("i2", -9999), ("u2", 65535), ("f4", -3.4e38), ("f4", 0)]
)
@pytest.mark.parametrize("count", [1, 4000])
def test_a_code_for_no_value_is_kept_unasked(hills, dtype, code, count):
    image = (hills + 200).astype(dtype)
    image.flat[500 : 500 + count] = code
    lossy = [] if dtype == "f4" else [{"quality": 30, "lossless": False}, {"max_bytes": 1500}]
    for options in [{"max_error": 3}, *lossy]:
        back = round_trip(image, **options)
        np.testing.assert_array_equal(back == image.flat[500], image == image.flat[500])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_named_hole_is_kept_among_other_values(hills, dtype):
    image = (hills + 120).astype(dtype)
    image[20:30] = 100
    lossy = [] if dtype == "f4" else [{"quality": 50, "lossless": False}]
    for options in [{}, {"max_error": 4}, *lossy]:
        back = round_trip(image, hole=100, **options)
        np.testing.assert_array_equal(back == 100, image == 100)


@pytest.mark.parametrize(("dtype", "gain"), [("u1", 1), ("u2", 14)])
def test_a_named_hole_inside_the_range_costs_little(photo, dtype, gain):
    image, hole = photo[..., 1].astype(dtype) * gain, 128 * gain
    plain, named = (round_trip(image, max_bytes=4000, hole=value) for value in (None, hole))
    np.testing.assert_array_equal(named == hole, image == hole)
    assert np.std(named - image.astype(float)) < 1.3 * np.std(plain - image.astype(float))


def test_the_no_data_value_of_a_geotiff_is_a_hole(hills, tmp_path):
    heights = hills.astype("i2")
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, "0")])
    with Image.open(tmp_path / "a.tif") as image:
        image.save(tmp_path / "a.koh", max_error=3)
        for source in tmp_path / "a.koh", codec.encode(image, max_error=3):
            np.testing.assert_array_equal(codec.decode(source) == 0, heights == 0)


def test_a_bound_saves_the_bits_that_it_should(hills):
    """Noise of σ in steps of s takes log₂(σ √(2πe) / s) bits a sample. Prediction adds some."""
    for image, bound, step in (hills.astype("f4"), 0.05, 0.1), ((50 * hills).astype("i2"), 2, 0.1):
        bits = 8 * len(codec.encode(image, max_error=bound)) / image.size
        assert bits < np.log2(np.sqrt(2 * np.pi * np.e) / step) + 0.7


def test_similar_bands_cost_little(hills):
    cube = np.dstack([hills * gain for gain in np.linspace(20, 60, 12)]).astype("i2")
    assert len(codec.encode(cube)) < 0.5 * sum(len(codec.encode(band)) for band in cube.T.mT)


def test_floats_that_were_integers_cost_no_more(hills):
    counts = (100 * hills).astype("i2")
    assert len(codec.encode(counts.astype("f4") / 8)) < 1.02 * len(codec.encode(counts))


def test_measurements_are_exact_by_default(hills):
    bands = np.dstack([hills + 120] * 4).astype("u1")
    for image in hills.astype("f4"), hills.astype("i2"), bands, bands[..., :2]:
        np.testing.assert_array_equal(round_trip(image, alpha=False), image, strict=True)


def test_the_last_channel_is_alpha_unless_it_is_said_to_be_a_band(hills):
    image = np.dstack([hills + 120] * 4).astype("u1")
    assert codec.info(codec.encode(image)).alpha
    assert not codec.info(codec.encode(image, alpha=False)).alpha
    np.testing.assert_array_equal(round_trip(image, max_error=5)[..., 3], image[..., 3])
    assert largest_error(image[..., 3], round_trip(image, max_error=5, alpha=False)[..., 3]) == 5


def test_lossy_depth_keeps_its_depths_and_its_holes(depth):
    back = round_trip(depth, quality=75, lossless=False)
    assert 0 < np.std(back - depth.astype(float)) < 0.02 * np.ptp(depth[depth > 0])
    np.testing.assert_array_equal(back == 0, depth == 0)


def test_quality_follows_the_range_of_the_samples_and_not_a_stray_one(photo):
    def error(gain, stray):
        image = photo[..., 1] * np.uint16(gain) + np.uint16(1000)
        image[0, :2] += np.uint16([stray, stray // 2])
        return np.std((round_trip(image, lossless=False) - image.astype(float))[1:]) / gain

    assert error(200, 0) == pytest.approx(error(10, 0), rel=0.1)
    assert error(10, 50_000) == pytest.approx(error(10, 0), rel=0.1)


@pytest.mark.parametrize("dtype", ["u2", "i2"])
@pytest.mark.parametrize("bands", [1, 3, 5])
def test_lossy_16_bits_beat_rounding_at_equal_size(photo, dtype, bands):
    image = np.dstack([photo, photo[::-1]])[..., :bands].astype(dtype) * 90 + 700
    rounded = codec.encode(image, max_error=1500)
    data = codec.encode(image, max_bytes=len(rounded))
    errors = [np.std(codec.decode(file) - image.astype(float)) for file in (data, rounded)]
    assert 0.95 * len(rounded) < len(data) <= len(rounded)
    assert errors[0] < 0.8 * errors[1]


def test_a_cube_of_several_tiles_is_the_same_on_any_threads():
    cube = np.random.default_rng(0).normal(size=(70, 70, 300)).astype("f4")
    data = codec.encode(cube, max_error=0.5, n_jobs=1)
    assert data == codec.encode(np.asfortranarray(cube), max_error=0.5, n_jobs=3)
    assert largest_error(cube[50:60, 60:], codec.decode(data, (50, 60, 10, 10))) <= 0.5
