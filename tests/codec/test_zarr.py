"""The Zarr codec, on real arrays."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kohonen_rs import codec

zarr = pytest.importorskip("zarr")

from kohonen_rs.codec.zarr import KohCodec  # noqa: E402


def stored(path, data, chunks, settings=None, **options):
    serializer = KohCodec(**settings or {})
    array = zarr.create_array(
        path,
        shape=data.shape,
        dtype=data.dtype,
        chunks=chunks,
        serializer=serializer,
        compressors=None,
        **options,
    )
    array[...] = data
    return zarr.open_array(path)


def waves(shape, dtype):
    smooth = np.sin(sum(np.indices(shape, sparse=True)) / 9) * 100 + 110
    return np.asarray(smooth + np.random.default_rng(0).normal(0, 2, shape)).astype(dtype)


@pytest.mark.parametrize("dtype", ["bool", "u1", "u2", ">u2", "i2", "f4"])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((), ()),
        ((70,), (50,)),
        ((30, 40), (20, 25)),
        ((30, 20, 4), (20, 20, 4)),
        ((2, 3, 4, 9, 30), (1, 3, 3, 9, 20)),
    ],
)
def test_arrays_are_exact_by_default(tmp_path, shape, chunks, dtype):
    data = np.asarray(waves(shape, "u1") > 110) if dtype == "bool" else waves(shape, dtype)
    assert_array_equal(stored(tmp_path, data, chunks)[...], data)


def test_order_and_shards_change_nothing(tmp_path):
    data = np.asfortranarray(waves((30, 40, 3), "u2"))
    array = stored(tmp_path, data, (10, 10, 3), shards=(20, 20, 3), config={"order": "F"})
    assert_array_equal(array[5:25, 7:], data[5:25, 7:])


def test_a_chunk_is_a_koh_file(tmp_path, photo):
    array = stored(tmp_path, photo, photo.shape, {"quality": 60, "effort": 1})
    assert (tmp_path / "c/0/0/0").stat().st_size < photo.size / 10
    assert_array_equal(codec.decode(tmp_path / "c/0/0/0"), array[...])


@pytest.mark.parametrize(("dtype", "bound"), [("i2", np.int64(3)), ("f4", 0.5)])
def test_max_error_holds_through_partial_writes_and_spares_the_fill_value(tmp_path, dtype, bound):
    data = waves((40, 40), dtype)
    data[30:] = 100
    array = stored(
        tmp_path, np.full_like(data, 100), (40, 40), {"max_error": bound}, fill_value=100
    )
    for top in range(0, 30, 3):
        array[top : top + 3] = data[top : top + 3]
    assert 0 < np.abs(array[...] - data).max() <= bound
    assert (array[30:] == 100).all()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
@pytest.mark.parametrize("bound", [0.3, 2.5, 1e38])
def test_max_error_holds_at_the_ends_of_a_type(tmp_path, dtype, bound):
    limits = np.finfo(dtype) if dtype == "f4" else np.iinfo(dtype)
    data = np.array([limits.min, 0, 1, 2, 3, limits.max - 1, limits.max], dtype)
    back = stored(tmp_path, data, (7,), {"max_error": bound})[...]
    assert np.abs(back.astype(float) - data).max() <= bound
    assert_array_equal(back == 0, data == 0)


def test_bad_types_settings_and_chunks_are_refused(tmp_path):
    with pytest.raises(TypeError, match="not float64"):
        stored(tmp_path / "a", np.ones((4, 4)), (4, 4))
    with pytest.raises(ValueError, match="max_error"):
        stored(tmp_path / "b", np.ones((4, 4), "u1"), (4, 4), {"max_error": -1})
    array = stored(tmp_path / "c", np.ones((4, 4), "u1"), (4, 4))
    (tmp_path / "c/c/0/0").write_bytes(codec.encode(np.ones((4, 4), "u2")))
    with pytest.raises(ValueError, match="a chunk holds"):
        array[...]


def test_dask_writes_and_reads(tmp_path):
    data = waves((3, 50, 60), "u2")
    da.from_array(data, chunks=(1, 32, 32)).to_zarr(
        tmp_path, serializer=KohCodec(), compressors=None
    )
    assert codec.info(tmp_path / "c/2/1/1").shape == (32, 32)
    assert_array_equal(da.from_zarr(tmp_path).compute(), data)


def test_zarr_finds_the_codec_through_its_entry_point(tmp_path):
    stored(tmp_path, np.full((4, 4), 7, "u1"), (4, 4))
    code = "import sys, zarr; assert zarr.open_array(sys.argv[1])[3, 3] == 7"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_codes_for_no_data_stay_exact_whatever_the_fill_value(dtype):
    heights = np.r_[-32768:-32760, -10005:-9990].astype(dtype)
    stored = zarr.create_array({}, data=heights, serializer=KohCodec(max_error=2))[:]
    assert np.abs(stored - heights).max() <= 2
    for code in -32768, -9999:
        assert np.array_equal(stored == code, heights == code)
