import pickle
import struct

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin
from pypcd4 import Encoding, PointCloud

import kohonen_rs as kr

LEVELS = np.array([[0, 1, 255], [256, 1000, 65535]], np.uint16)
POINTS = np.random.default_rng(0).uniform(1, 2, (4, 5, 3)).astype(np.float32)


def save_cloud(path, encoding=Encoding.BINARY, **header):
    cloud = PointCloud.from_xyz_points(POINTS.reshape(-1, 3))
    cloud.metadata = cloud.metadata.derive(**{"width": 5, "height": 4, **header})
    cloud.save(path, encoding)


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "i4", "u8", "f2", "f4", ">f4", "f8"])
def test_scale_means_the_same_in_every_dtype(dtype):
    image = kr.RangeImage.from_depth(np.full((2, 2), 1500, dtype), fx=9, scale=1000)
    assert (image.points[..., 2] == 1.5).all()


def test_each_kind_has_its_own_points_and_holes():
    depth = kr.RangeImage.from_depth([[2, 0, np.nan, np.inf, -np.inf]], fx=4, fy=2, cx=2, cy=-1)
    np.testing.assert_array_equal(depth.points[0], [[-1, 1, 2]] + [[np.nan] * 3] * 4)
    heights = kr.RangeImage.from_heights([[0, np.nan], [np.inf, -3]], spacing=(2, 5))
    np.testing.assert_array_equal(heights.points[[0, 1], [0, 1]], [[0, 0, 0], [2, 5, -3]])
    cloud = kr.RangeImage.from_points([[[0, 0, 0], [3, 0, -4], [1, np.nan, 1]]])
    np.testing.assert_array_equal(cloud.distance, [[np.nan, 5, np.nan]])
    masked = kr.RangeImage.from_heights(np.ma.masked_equal([[1, -9999]], -9999))
    np.testing.assert_array_equal(masked.distance, [[1, np.nan]])


def test_an_image_keeps_its_own_copy_of_any_layout():
    z = np.random.default_rng(0).uniform(1, 2, (1100, 140))
    for source in np.asfortranarray(z), z[::-1, ::2], z.copy():
        expected, image = source.copy(), kr.RangeImage.from_depth(source, fx=9)
        source += 1
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(image)).distance, expected)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda R: R.from_depth(np.ones((4, 4))), ValueError, "pass fx"),
        (lambda R: R.from_depth(np.ones((4, 4, 3), "u1"), fx=1), ValueError, "colorized"),
        (lambda R: R.from_depth([[1, -1]], fx=1), ValueError, "negative.*from_heights"),
        (lambda R: R.from_depth([[1]], fx=0), ValueError, "fx must be from"),
        (lambda R: R.from_depth([[1]], fx="1"), TypeError, "fx must be a number"),
        (lambda R: R.from_depth([[1]], fx=1, cx=np.nan), ValueError, "cx must be from"),
        (lambda R: R.from_depth([1, 2], fx=1), ValueError, r"shape \(H, W\)"),
        (lambda R: R.from_depth(np.ones((0, 4)), fx=1), ValueError, "empty"),
        (lambda R: R.from_heights([["a"]]), TypeError, "real numbers"),
        (lambda R: R.from_heights([[1]], (1, 2, 3)), ValueError, "spacing"),
        (lambda R: R.from_points(np.ones((9, 3))), ValueError, "unorganized"),
        (lambda R: R.from_points(np.ones((4, 4, 3), "u1")), ValueError, "color picture"),
        (lambda R: R.from_points(POINTS, viewpoint=(1, 2)), ValueError, "viewpoint must be"),
        (lambda R: R.from_depth([[1]], fx=1, valid_range=(2, 1)), ValueError, "near < far"),
        (lambda R: R.from_scan(POINTS), ValueError, r"shape \(n, 3\)"),
        (lambda R: R.from_scan(POINTS[0], rings=[1]), ValueError, "rings must have"),
        (lambda R: R.read("depth.png", focal=1), TypeError, "focal"),
        (lambda R: R.read("depth.png", fx=1), FileNotFoundError, "depth.png"),
        (lambda R: R.read("depth.jpg"), ValueError, "must end in"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make(kr.RangeImage)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", "u2"), ("a.PNG", "u2"), ("a.tif", "u2"), ("a.tif", ">u2"), ("a.tiff", "f4")],
)
def test_pictures_are_read_exactly(tmp_path, name, dtype):
    Image.fromarray(LEVELS.astype(dtype)).save(tmp_path / name)
    np.testing.assert_array_equal(kr.RangeImage.read(tmp_path / name, fx=1).values, LEVELS)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i2", "u4", "i4", "f4", "f8"])
def test_tiff_is_read_exactly_in_every_layout(tmp_path, dtype, order, compression):
    heights = (LEVELS.astype(int) - 5).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", heights, byteorder=order, compression=compression)
    np.testing.assert_array_equal(kr.RangeImage.read(tmp_path / "a.tif", spacing=1).values, heights)


def test_tiff_may_hold_points_or_reduced_copies(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(POINTS, 2, 0), photometric="rgb", planarconfig="separate"
    )
    np.testing.assert_array_equal(kr.RangeImage.read(tmp_path / "a.tif").points, POINTS)
    with tifffile.TiffWriter(tmp_path / "b.tif") as file:
        file.write(np.ones((64, 64), "f4"), metadata=None)
        file.write(np.ones((32, 32), "f4"), metadata=None, subfiletype=1)
    assert kr.RangeImage.read(tmp_path / "b.tif", fx=1).shape == (64, 64)


def test_a_geotiff_no_data_value_is_a_hole(tmp_path):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[42113] = "-3.4028235e+38"
    heights = np.float32([[5, np.finfo(np.float32).min]])
    Image.fromarray(heights).save(tmp_path / "a.tif", tiffinfo=tags, compression="tiff_lzw")
    image = kr.RangeImage.read(tmp_path / "a.tif", spacing=30)
    np.testing.assert_array_equal(image.distance, [[5, np.nan]])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_colorized_preview_is_refused(tmp_path, name, mode):
    Image.new(mode, (4, 4)).save(tmp_path / name)
    with pytest.raises(ValueError, match="colorized preview"):
        kr.RangeImage.read(tmp_path / name, fx=1)


def test_a_stack_of_frames_is_refused(tmp_path):
    frame = Image.fromarray(LEVELS)
    frame.save(tmp_path / "a.tif", save_all=True, append_images=[frame])
    with pytest.raises(ValueError, match="2 frames"):
        kr.RangeImage.read(tmp_path / "a.tif", fx=1)


def test_npy_holds_any_kind(tmp_path):
    np.save(tmp_path / "z.npy", LEVELS)
    np.save(tmp_path / "p.npy", POINTS)
    assert kr.RangeImage.read(tmp_path / "z.npy", spacing=2).spacing == (2, 2)
    np.testing.assert_array_equal(kr.RangeImage.read(tmp_path / "p.npy").points, POINTS)
    with pytest.raises(ValueError, match=r"z\.npy: a depth map needs"):
        kr.RangeImage.read(tmp_path / "z.npy")


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_is_read_in_every_encoding(tmp_path, encoding):
    save_cloud(tmp_path / "a.pcd", encoding)
    np.testing.assert_allclose(kr.RangeImage.read(tmp_path / "a.pcd").points, POINTS)


def test_ascii_pcd_may_have_any_spacing(tmp_path):
    save_cloud(tmp_path / "a.pcd", Encoding.ASCII)
    head, rows = (tmp_path / "a.pcd").read_bytes().split(b"DATA ascii\n")
    text = head + b"DATA ascii\n" + rows.replace(b" ", b"\t ").replace(b"\n", b" \n")
    (tmp_path / "a.pcd").write_bytes(text.replace(b"\n", b"\r\n"))
    np.testing.assert_allclose(kr.RangeImage.read(tmp_path / "a.pcd").points, POINTS)


@pytest.mark.parametrize(
    ("fields", "padding"),
    [
        ("FIELDS x y z\nSIZE 4 4 4\nTYPE F F F", 0),
        ("FIELDS x y z _ ring _\nSIZE 4 4 4 1 2 1\nTYPE F F F U U U\nCOUNT 1 1 1 4 1 0", 6),
    ],
)
def test_pcd_may_lack_count_or_have_a_count_of_zero(tmp_path, fields, padding):
    head = f"VERSION .6\n{fields}\nWIDTH 5\nHEIGHT 4\nPOINTS 20\nDATA binary\n"
    cells = np.pad(POINTS.reshape(-1, 3).view("u1"), ((0, 0), (0, padding)))
    (tmp_path / "a.pcd").write_bytes(head.encode() + cells.tobytes())
    np.testing.assert_array_equal(kr.RangeImage.read(tmp_path / "a.pcd").points, POINTS)


def test_a_cloud_may_have_more_channels_or_be_records():
    wide = np.dstack([POINTS, POINTS[..., 0]])
    for points in wide, wide.view([(name, "f4") for name in "xyzi"])[..., 0]:
        np.testing.assert_array_equal(kr.RangeImage.from_points(points).points, POINTS)


def test_pcd_viewpoint_and_organisation(tmp_path):
    save_cloud(tmp_path / "a.pcd", viewpoint=(1, 0, -2, 1, 0, 0, 0))
    moved = kr.RangeImage.read(tmp_path / "a.pcd").points
    np.testing.assert_allclose(moved, POINTS - np.array([1, 0, -2]))
    save_cloud(tmp_path / "a.pcd", width=20, height=1)
    with pytest.raises(ValueError, match="unorganized"):
        kr.RangeImage.read(tmp_path / "a.pcd")


def test_a_header_that_promises_too_much_is_refused(tmp_path):
    save_cloud(tmp_path / "a.pcd", Encoding.BINARY, points=10**13, width=10**7, height=10**6)
    with pytest.raises(ValueError, match="cannot be read"):
        kr.RangeImage.read(tmp_path / "a.pcd")
    head = (tmp_path / "a.pcd").read_bytes().split(b"DATA")[0]
    sizes = struct.pack("II", 4, 2**32 - 1)
    (tmp_path / "a.pcd").write_bytes(head + b"DATA binary_compressed\n" + sizes + b"\0" * 4)
    with pytest.raises(ValueError, match="cannot be read"):
        kr.RangeImage.read(tmp_path / "a.pcd")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.pcd", "ascii.pcd", "packed.pcd"])
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_damaged_file_gives_an_image_or_names_the_file(tmp_path, name, place, flip):
    path = tmp_path / name
    if path.suffix == ".pcd":
        encodings = {"ascii": Encoding.ASCII, "packed": Encoding.BINARY_COMPRESSED}
        save_cloud(path, encodings.get(path.stem, Encoding.BINARY))
    elif path.suffix == ".npy":
        np.save(path, LEVELS)
    else:
        Image.fromarray(LEVELS).save(path)
    intact, data = kr.RangeImage.read(path, fx=1).values, bytearray(path.read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    path.write_bytes(data if flip % 2 else data[:at])
    try:
        outcome = kr.RangeImage.read(path, fx=1).values
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert name in outcome
    elif name == "a.png" or not flip % 2:  # only PNG has checksums, but any cut shows
        np.testing.assert_array_equal(outcome, intact)
