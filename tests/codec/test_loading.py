"""Decoding from paths and open files, at reduced sizes, and into padded pixels."""

import io
import mmap

import numpy as np
import pytest
from PIL import Image

from kohonen_rs import codec
from kohonen_rs.codec.measure import psnr

FACTORS = 2, 4, 8


class Counted(io.BytesIO):
    """Counts what is read, and gives it in small parts, as a file without a buffer may."""

    taken = 0

    def read(self, size=-1):
        data = super().read(min(size, 999))
        self.taken += len(data)
        return data


def box_means(image, factor):
    starts = [range(0, side, factor) for side in image.shape[:2]]
    sums, counts = (
        np.add.reduceat(np.add.reduceat(values, starts[0], 0), starts[1], 1)
        for values in (image.astype(float), np.ones(image.shape))
    )
    return sums / counts


@pytest.fixture(scope="module")
def data(wide_photo):
    return codec.encode(wide_photo, effort=1, metadata={"note": b"x"})


def test_bytes_paths_and_files_give_the_same(data, tmp_path):
    (path := tmp_path / "a.koh").write_bytes(data)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        for source in path, str(path), file, mapped, Counted(data):
            assert codec.info(source) == codec.info(data)
            np.testing.assert_array_equal(codec.decode(source), codec.decode(data))


def test_only_the_header_and_the_needed_tiles_are_read(data):
    codec.info(file := Counted(data))
    assert file.taken < 100
    for reduce in 1, 4:
        part = codec.decode(file := Counted(data), (200, 700, 50, 50), reduce=reduce)
        np.testing.assert_array_equal(part, codec.decode(data, (200, 700, 50, 50), reduce=reduce))
        assert file.taken < 0.6 * len(data)


def test_a_bad_source_is_named(data, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        codec.decode(tmp_path / "absent.koh")
    with pytest.raises(TypeError, match="binary mode"):
        codec.decode(io.StringIO("text"))
    for cut in 0, 7, 30, len(data) - 1:
        with pytest.raises(ValueError, match="truncated"):
            codec.info(io.BytesIO(data[:cut]))


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("dtype", [bool, "u1", "u2", "i2", "f4"])
def test_an_exact_image_is_reduced_to_the_means_of_its_squares(photo, dtype, factor):
    image = (photo[:43, :61] // (128 if dtype is bool else 1)).astype(dtype)
    small = codec.decode(codec.encode(image, lossless=True), reduce=factor)
    assert small.dtype == image.dtype
    np.testing.assert_allclose(small, box_means(image, factor), atol=0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 90},
        {"quality": 90, "tune": "psnr"},
        {"method": "blocks", "block": 3},
        {"max_error": 2},
        {"dtype": "u2", "quality": 90, "lossless": False},
    ],
)
def test_every_method_reduces_wholes_and_regions(wide_photo, options):
    options = dict(options)
    image = np.hstack([wide_photo] * 2)[:203, :2101].astype(options.pop("dtype", "u1"))
    data = codec.encode(image, effort=1, **options)
    full = codec.decode(data)
    for factor in FACTORS:
        small = codec.decode(data, reduce=factor)
        assert psnr(box_means(full, factor).round().astype("u1"), small.astype("u1")) > 30
        for top, left, height, width in (96, 640, 107, 1461), (99, 1045, 21, 30), (202, 0, 1, 1):
            expected = small[top // factor :, left // factor :]
            np.testing.assert_array_equal(
                codec.decode(data, (top, left, height, width), reduce=factor),
                expected[: -(-height // factor), : -(-width // factor)],
            )


@pytest.mark.parametrize(
    ("dtype", "hole"), [("u2", 0), ("u2", 65535), ("i2", -9999), ("f4", np.nan)]
)
def test_holes_do_not_leak_into_a_reduced_image(dtype, hole):
    depth = (1000 + np.indices((40, 40)).sum(axis=0)).astype(dtype)
    depth[::3, ::5] = depth[:8, :8] = hole
    small = codec.decode(codec.encode(depth), reduce=4)
    np.testing.assert_array_equal(small[:2, :2], np.full((2, 2), hole))
    assert 1000 < small[2:].min() < small[2:].max() < 1080


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_named_hole_does_not_leak_into_a_reduced_image(dtype):
    image = np.tile(np.array([[40, 255], [255, 60]], dtype), (6, 9))
    assert (codec.decode(codec.encode(image, hole=255), reduce=2) == 50).all()


def test_clear_pixels_do_not_leak_into_a_reduced_image(photo):
    image = np.dstack([photo, np.where(photo[..., 1] > 99, 255, 0).astype("u1")])
    small = codec.decode(codec.encode(image, lossless=True), reduce=4)
    expected = np.asarray(Image.fromarray(image).reduce(4))
    seen = expected[..., 3] > 60
    np.testing.assert_allclose(small[seen], expected[seen], atol=4)


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"method": "blocks", "block": 3}])
@pytest.mark.parametrize("reduce", [1, 4])
def test_rgb_can_be_decoded_to_four_bytes_a_pixel(wide_photo, options, reduce):
    data = codec.encode(wide_photo, effort=1, **options)
    for region in None, (150, 570, 20, 30):
        plain = codec.decode(data, region, reduce=reduce)
        out = codec.decode(data, region, reduce=reduce, out=np.zeros((*plain.shape[:2], 4), "u1"))
        np.testing.assert_array_equal(out[..., :3], plain)
        assert (out[..., 3] == 255).all()
