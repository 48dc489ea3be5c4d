import numpy as np
import pytest

import kohonen_rs as kr
from kohonen_rs.scenes import make_scene
from kohonen_rs.surface import Edge, SurfaceType

STEP = 0.01
Y, X = (np.indices((61, 61)) - 30) * STEP
RHO = np.hypot(X - 0.6, Y)
TURNED = X * np.cos(0.23) + Y * np.sin(0.23)
G = 1 + X**2 + Y**2
# The heights, H, K and the type in the middle.
SHAPES = {
    "plane": (0.3 * X - 0.6 * Y, 0 * X, 0 * X, SurfaceType.FLAT),
    "sphere": (np.sqrt(1 - X**2 - Y**2), 1 + 0 * X, 1 + 0 * X, SurfaceType.PEAK),
    "bowl": ((X**2 + Y**2) / 2, -(1 + G) / (2 * G**1.5), 1 / G**2, SurfaceType.PIT),
    "cylinder": (np.sqrt(1 - TURNED**2), 0.5 + 0 * X, 0 * X, SurfaceType.RIDGE),
    "cone": (0.5 * RHO, -0.25 / (RHO * 1.25**0.5), 0 * X, SurfaceType.VALLEY),
    "saddle": (X * Y, X * Y / G**1.5, -1 / G**2, SurfaceType.MINIMAL),
}


def depth_features(z, **options):
    return kr.surface_features(kr.RangeImage.from_depth(z, fx=50), **options)


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("curvature", ["forms", "normals"])
@pytest.mark.parametrize("name", SHAPES)
def test_closed_forms(name, curvature, unit):
    z, mean, gaussian, kind = SHAPES[name]
    f = kr.surface_features(kr.RangeImage.from_heights(z * unit, STEP * unit), curvature)
    dy, dx = np.gradient(z, STEP, edge_order=2)
    normals = np.dstack([-dx, -dy, 1 + 0 * z]) / np.sqrt(1 + dx**2 + dy**2)[..., None]
    assert f.valid.all()
    np.testing.assert_allclose(f.normals, normals, atol=2e-3)
    # Differences sample eight directions, so they miss the principal ones by up to 13°.
    tolerance, inner = 0.01 if curvature == "forms" else 0.2, np.s_[4:-4, 4:-4]
    np.testing.assert_allclose(f.mean_curvature[inner] * unit, mean[inner], atol=0.02)
    np.testing.assert_allclose(
        f.gaussian_curvature[inner] * unit**2, gaussian[inner], atol=tolerance
    )
    assert f.surface_types()[30, 30] == kind
    assert not f.edges().any()


@pytest.mark.parametrize(
    ("sign", "kind"), [(1, SurfaceType.SADDLE_RIDGE), (-1, SurfaceType.SADDLE_VALLEY)]
)
def test_unequal_saddles(sign, kind):
    image = kr.RangeImage.from_heights(sign * (0.4 * Y**2 - X**2), STEP)
    assert kr.surface_features(image).surface_types()[30, 30] == kind


@pytest.mark.parametrize("hole", [0, np.nan, np.inf])
def test_a_hole_spoils_only_itself(hole):
    z = np.full((9, 9), 2.0)
    z[4, 4] = hole
    f = depth_features(z)
    assert np.argwhere(~f.valid).tolist() == [[4, 4]]
    assert np.isnan(f.stack()[4, 4]).all()
    np.testing.assert_allclose(f.normals[f.valid], np.tile([0, 0, -1], (80, 1)), atol=1e-6)


@pytest.mark.parametrize("window", [5, 11])
@pytest.mark.parametrize("width", [10, 16, 64])
def test_no_window_crosses_a_jump(width, window):
    z = np.tile(np.repeat([1.0, 3.0], width // 2), (width, 1))
    f = depth_features(z, window=window)
    np.testing.assert_allclose(f.normals[..., 2], -1)
    np.testing.assert_array_equal(f.stack()[..., 2], z)
    assert (f.edges() == Edge.JUMP * (np.arange(width) == width // 2 - 1)).all()


def test_steps_in_every_block_are_not_taken_for_noise():
    rows, cols = np.indices((120, 160))
    f = depth_features(1 + 0.5 * ((rows // 10 + cols // 10) % 2))
    np.testing.assert_allclose(f.normals[..., 2], -1)


def test_a_slanted_plane_is_exact_up_to_the_border():
    z = np.tile(2 / (1 - 0.5 * (np.arange(64) - 31.5) / 50), (48, 1))
    normals = depth_features(z).normals.reshape(-1, 3)
    np.testing.assert_allclose(normals, np.tile([0.4472, 0, -0.8944], (48 * 64, 1)), atol=1e-4)


def test_a_cloud_may_look_along_any_axis():
    image = make_scene((120, 160), sensor="exact").image
    turn = np.array([[0, 0, 1], [-1, 0, 0], [0, 1, 0]])  # with a mirror
    straight = kr.surface_features(image)
    turned = kr.surface_features(kr.RangeImage.from_points(image.points @ turn.T))
    assert np.nanquantile(np.abs(turned.normals - straight.normals @ turn.T), 0.9) < 1e-3
    assert np.nanquantile(np.abs(turned.mean_curvature - straight.mean_curvature), 0.9) < 0.05


def test_heights_far_above_zero_keep_their_detail():
    z, mean, _, _ = SHAPES["sphere"]
    f = kr.surface_features(kr.RangeImage.from_heights(z + 4e6, STEP))
    np.testing.assert_allclose(f.mean_curvature[2:-2, 2:-2], mean[2:-2, 2:-2], atol=0.02)


@pytest.mark.parametrize("sigma", [0, 0.02])
def test_each_kind_of_edge_is_one_thin_line(sigma):
    x = np.arange(200.0)
    profile = 30 * (x > 40) + 0.7 * np.maximum(x - 80.2, 0) - np.maximum(x - 150, 0) ** 2 / 40
    z = profile + np.random.default_rng(0).normal(0, sigma, (60, 200))
    edges = kr.surface_features(kr.RangeImage.from_heights(z), window=9).edges()[8:-8]
    for kind, column in (Edge.JUMP, 41), (Edge.CREASE, 80), (Edge.SMOOTH, 150):
        rows, cols = np.nonzero(edges == kind)
        assert rows.tolist() == list(range(44))
        assert np.abs(cols - column).max() <= 1


def test_noise_is_measured_and_widens_the_automatic_window():
    laser, stereo = (make_scene((240, 320), sensor=sensor).image for sensor in ("laser", "stereo"))
    assert laser.noise.sigma == pytest.approx(0.004, rel=0.1)
    assert laser.noise.exponent < 0.3 < 1.6 < stereo.noise.exponent
    assert laser.noise.correlation < 1.5 < 3 < stereo.noise.correlation
    narrow, wide = (kr.surface_features(stereo, window=window) for window in (5, "auto"))
    floor = np.s_[215:235, 20:300]
    scatter = [f.normals[floor].std(axis=(0, 1)).max() for f in (narrow, wide)]
    assert scatter[1] < min(0.03, scatter[0] / 2)
    assert (wide.surface_types()[floor] == SurfaceType.FLAT).mean() > 0.99


@pytest.mark.parametrize("z", [np.zeros((30, 30)), np.ones((1, 1)), np.ones((1, 40))])
def test_a_frame_with_nothing_to_fit_is_not_an_error(z):
    f = depth_features(z, curvature="normals")
    assert not f.valid.any()
    assert np.isnan(f.stack()).all()
    assert not f.edges().any()
    assert not f.surface_types().any()


def test_memory_maps_in_and_out(tmp_path):
    def mapped(name, shape, dtype):
        return np.lib.format.open_memmap(tmp_path / name, "w+", dtype, shape)

    image = make_scene((60, 80)).image
    source = mapped("z.npy", (60, 80), "f4")
    source[:] = image.values
    out = [mapped(f"{i}.npy", (60, 80, 3)[: 2 + (i == 0)], "fff?"[i]) for i in range(4)]
    on_disk = kr.RangeImage.from_depth(source, fx=image.intrinsics[0])
    assert np.shares_memory(on_disk.values, source)
    assert kr.surface_features(on_disk, out=tuple(out)).normals is out[0]
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), kr.surface_features(image).normals)
    with pytest.raises(ValueError, match="overlap"):
        kr.surface_features(on_disk, out=(out[0], source, out[2], out[3]))


@pytest.mark.parametrize(("curvature", "overlap"), [("forms", 2), ("normals", 4)])
@pytest.mark.parametrize("kind", ["depth", "heights"])
def test_dask_tiles_leave_no_seams(kind, curvature, overlap):
    da = pytest.importorskip("dask.array")
    z = make_scene((120, 160)).image.values.copy()
    z[np.random.default_rng(0).random(z.shape) < 0.03] = np.nan

    def make(tile, top=0, left=0):
        if kind == "heights":
            return kr.RangeImage.from_heights(tile, 0.01)
        return kr.RangeImage.from_depth(tile, fx=144, cx=79.5 - left, cy=59.5 - top)

    def curvature_of(tile, rows, cols):
        image = make(tile, rows[0, 0], cols[0, 0])
        return kr.surface_features(image, curvature, noise=make(z).noise).mean_curvature

    arrays = [da.from_array(a, chunks=(37, 53)) for a in (z, *np.indices(z.shape))]
    tiled = da.map_overlap(curvature_of, *arrays, depth=overlap, boundary="none", meta=z[:0])
    whole = kr.surface_features(make(z), curvature).mean_curvature
    np.testing.assert_allclose(
        tiled.compute(), whole, atol=1e-3 * (curvature == "normals"), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"curvature": "best"}, ValueError, "curvature"),
        ({"window": 4}, ValueError, "window"),
        ({"window": -5}, ValueError, "window"),
        ({"window": 5.0}, TypeError, "window"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"noise": 0.1}, TypeError, "noise"),
        ({"out": np.ones(3)}, TypeError, "out"),
        ({"out": (np.ones(3),) * 4}, ValueError, "out"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        depth_features(np.ones((9, 9)), **options)
