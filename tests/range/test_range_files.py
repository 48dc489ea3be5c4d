"""Holes, georeferenced rasters and camera files. GDAL, through rasterio, is the reference."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from PIL import Image
from rasterio import Affine

import kohonen_rs as kr
from kohonen_rs.cli.segment import segment

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

Z = np.float32(100 + np.add.outer(0.1 * np.arange(70), 0.05 * np.arange(90)))
HOLE = np.pad(np.ones((40, 37), bool), ((0, 30), (0, 53)))
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32}
LOWEST = float(np.finfo("f4").min)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def raster(name, values, count=1, **options):
    file = rasterio.open(name, "w", height=70, width=90, count=count, dtype=values.dtype, **options)
    file.write(values, 1)
    return file


def assert_read_as_by_gdal(name):
    with rasterio.open(name) as file:
        truth = file.read(1, masked=True).astype(float) * file.scales[0] + file.offsets[0]
    heights = kr.RangeImage.read(name, spacing=1).distance
    np.testing.assert_allclose(heights, truth.filled(np.nan))
    np.testing.assert_array_equal(np.isnan(heights), HOLE)


@pytest.mark.parametrize(
    ("name", "dtype", "no_data", "options"),
    [
        ("a.tif", "f4", np.nan, {"compress": "lerc"}),
        ("a.tif", "f4", np.nan, {"compress": "lerc_zstd", **TILES}),
        ("a.tif", "f8", np.nan, {"compress": "lerc_deflate", **TILES}),
        ("a.tif", "i2", -9999, {"compress": "lerc", **TILES}),
        ("a.tif", "f4", LOWEST, {"sparse_ok": True, **TILES}),
        ("a.tif", "i2", 9999, {"sparse_ok": True, **TILES}),
        ("a.tif", "f4", -9999.9, {"compress": "deflate", "predictor": 3}),
        ("a.tif", "u4", 2**32 - 1, {"bigtiff": "yes"}),
        ("a.tif", "i2", -32768, {"profile": "baseline"}),
        ("a.tif", "f4", -9999, {"driver": "COG", "blocksize": 32}),
        ("a.tif", "i2", 0, {"crs": "EPSG:32633+3855", "transform": Affine.scale(2, -2)}),
        ("a.png", "u2", 9999, {}),
        ("a.png", "u1", 0, {}),
    ],
    ids=str,
)
def test_no_data_scale_and_offset(name, dtype, no_data, options):
    with raster(
        name, np.where(HOLE, no_data, Z.astype("f8")).astype(dtype), nodata=no_data, **options
    ) as file:
        file.scales, file.offsets = (0.25,), (-30,)
    assert_read_as_by_gdal(name)


@pytest.mark.parametrize("overviews", [[], [2, 4], [3, 16]], ids=str)
@pytest.mark.parametrize("internal", [True, False])
def test_masks_and_overviews(internal, overviews):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), raster("a.tif", Z, **TILES) as file:
        file.write_mask(~HOLE)
        file.build_overviews(overviews)
    assert_read_as_by_gdal("a.tif")


@pytest.mark.parametrize(("name", "options"), [("a.tif", {"alpha": "yes"}), ("a.png", {})])
def test_an_alpha_band_is_a_mask(name, options):
    with raster(name, np.uint16(300 * Z), count=2, **options) as file:
        file.write(np.uint16(65535 * ~HOLE), 2)
    assert_read_as_by_gdal(name)


@pytest.mark.parametrize(
    ("name", "options"), [("a.tif", {}), ("a.tif", {"profile": "baseline"}), ("a.png", {})], ids=str
)
@pytest.mark.parametrize(
    ("crs", "transform", "spacing"),
    [
        ("EPSG:32633", Affine(0.5, 0, 5e5, 0, -2, 4e6), (0.5, 2)),
        ("EPSG:32633", Affine(0.5, 0, 5e5, 0, 2, 4e6), (0.5, 2)),
        ("EPSG:32633", Affine(1.8, 1.6, 5e5, 2.4, -1.2, 4e6), (3, 2)),
        ("EPSG:2263", Affine(3, 0, 1e6, 0, -3, 2e5), (3, 3)),  # feet, as the heights then are
        ("EPSG:2263+5703", Affine(3, 0, 1e6, 0, -3, 2e5), (0.9144, 0.9144)),  # heights in meters
        ("EPSG:26918+6360", Affine(3, 0, 5e5, 0, -3, 4e6), (9.8425, 9.8425)),  # heights in feet
        # At 60°, a degree is 55,800 m of longitude and 111,412 m of latitude.
        ("EPSG:4326", Affine(1e-3, 0, 10, 0, -1e-3, 60.035), (55.8, 111.412)),
        ("EPSG:4326+3855", Affine(1e-3, 0, 10, 0, -1e-3, -59.965), (55.8, 111.412)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_raster_gives_its_spacing_in_the_heights_unit(name, options, crs, transform, spacing):
    raster(name, np.uint16(Z), crs=crs, transform=transform, **options).close()
    assert kr.RangeImage.read(name).spacing == pytest.approx(spacing, rel=1e-4)


def test_a_world_file_gives_a_spacing_unless_it_may_be_degrees():
    raster("a.tif", Z).close()
    Path("a.tfw").write_text("2\n0\n0\n-3\n500000\n4000000\n")
    assert kr.RangeImage.read("a.tif").spacing == (2, 3)
    Path("a.tfw").write_text("0.0003\n0\n0\n-0.0003\n10\n50\n")
    with pytest.raises(ValueError, match="degrees: pass spacing"):
        kr.RangeImage.read("a.tif")


def test_the_bands_of_a_map_are_no_cloud():
    raster("a.tif", Z, count=3, crs="EPSG:32633", transform=Affine.scale(2, -2)).close()
    with pytest.raises(ValueError, match="3 bands"):
        kr.RangeImage.read("a.tif")


def test_keywords_override_the_file():
    with raster("a.tif", Z, crs="EPSG:32633", transform=Affine.scale(2, -2)) as file:
        file.scales = (0.01,)
    image = kr.RangeImage.read("a.tif", spacing=7, scale=4)
    assert image.spacing == (7, 7)
    np.testing.assert_array_equal(image.distance, Z / 4)
    assert kr.RangeImage.read("a.tif", fx=50).intrinsics[0] == 50


def holes_of(image):
    """The holes, which the points and the features must agree on."""
    holes = np.isnan(image.distance)
    np.testing.assert_array_equal(kr.surface_features(image).valid, ~holes)
    return holes


def test_65535_is_a_hole_in_16_bit_depths_only():
    values = np.where(HOLE, 65535, 65534).astype("u2")
    np.save("a.npy", values)
    masked = np.ma.masked_array(values, np.zeros_like(HOLE))
    for depth in values, values.astype(">u2"), masked, np.load("a.npy", mmap_mode="r"):
        np.testing.assert_array_equal(holes_of(kr.RangeImage.from_depth(depth, fx=90)), HOLE)
    assert not holes_of(kr.RangeImage.from_heights(values)).any()
    assert not holes_of(kr.RangeImage.from_depth(np.float32(values), fx=90)).any()


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 1000), ("f4", 1), ("f8", 1)])
@pytest.mark.parametrize(("inside", "outside"), [(0.57, 0.569), (1.001, 1.002)])
def test_valid_range_includes_its_ends(dtype, scale, inside, outside):
    values = (np.where(HOLE, outside, inside) * scale).round(3).astype(dtype)
    options = {"scale": scale, "valid_range": (0.57, 1.001)}
    np.testing.assert_array_equal(
        holes_of(kr.RangeImage.from_depth(values, fx=90, **options)), HOLE
    )
    np.testing.assert_array_equal(holes_of(kr.RangeImage.from_heights(values, **options)), HOLE)


@pytest.mark.parametrize("signs", [(1, -1), (-1, 1), (-1, -1)])
def test_a_negative_focal_length_mirrors_the_results(signs):
    depth = kr.make_scene((120, 160)).image.values
    plain = kr.RangeImage.from_depth(depth, fx=144)
    mirrored = kr.RangeImage.from_depth(depth, fx=144 * signs[0], fy=144 * signs[1])
    a, b = kr.surface_features(plain), kr.surface_features(mirrored)
    np.testing.assert_allclose(b.normals, a.normals * [*signs, 1], atol=1e-5)
    np.testing.assert_allclose(b.mean_curvature, a.mean_curvature, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(*(kr.segment(i, "objects").labels for i in (plain, mirrored)))


K = [100.0, 0, 44, 0, 110, 33, 0, 0, 1]
OPEN3D = {"width": 90, "height": 70, "intrinsic_matrix": [100, 0, 0, 0, 110, 0, 44, 33, 1]}
CAMERAS = {
    "ost.yaml": f"image_width: 90\nimage_height: 70\ncamera_matrix:\n  rows: 3\n  data: {K}\n",
    "echo.txt": f"height: 70\nwidth: 90\nK: {K}\nbinning_x: 0\nroi:\n  width: 0\n---\n" * 2,
    "ros2.yaml": "height: 70\nwidth: 90\nk:\n" + "".join(f"- {x:e}\n" for x in K) + "---\n",
    "binned.yaml": "height: 480\nwidth: 640\nK: [200, 0, 98, 0, 220, 86, 0, 0, 1]\nbinning_x: 2\n"
    "binning_y: 2\nroi: {x_offset: 10, y_offset: 20, height: 140, width: 180}",
    "ros.json": json.dumps({"height": 70, "width": 90, "K": K}),
    "open3d.json": json.dumps(OPEN3D, indent="\t"),
    "posed.json": json.dumps({"extrinsic": [0] * 16, "intrinsic": OPEN3D}),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_a_camera_file_gives_the_intrinsics(name):
    Path(name).write_text(CAMERAS[name])
    np.save("a.npy", Z)
    assert kr.RangeImage.read("a.npy", camera=name).intrinsics == (100, 110, 44, 33)
    assert kr.RangeImage.read("a.npy", camera=name, cx=1).intrinsics == (100, 110, 1, 33)
    np.save("a.npy", Z[::2, ::2])
    with pytest.raises(ValueError, match=r"for images of shape \(70, 90\)"):
        kr.RangeImage.read("a.npy", camera=name)


@pytest.mark.parametrize("text", ["", "[1]", "fx: 5", "K: [1, 2]", f"K: {[0] * 9}", "a: [", "\xff"])
def test_a_bad_camera_file_is_named(text):
    Path("c.yaml").write_text(text, "latin-1")
    result = CliRunner().invoke(segment, ["a.png", "-o", "out", "--camera", "c.yaml"])
    assert (result.exit_code, "c.yaml is no ROS camera_info" in result.stderr) == (2, True)


def test_the_command_takes_a_camera_and_a_valid_range():
    depth = np.uint16(np.where(HOLE, 9000, 10 * Z))
    Image.fromarray(depth).save("a.png")
    Path("c.json").write_text(CAMERAS["open3d.json"])
    line = "a.png -o out --camera c.json --scale 1000 --valid-range 0.3 5"
    assert CliRunner().invoke(segment, line.split()).exit_code == 0
    with Image.open("out/a.labels.png") as labels:
        np.testing.assert_array_equal(labels, ~HOLE)
