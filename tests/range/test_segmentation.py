import pickle
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import kohonen_rs as kr
from kohonen_rs.scenes import make_scene
from kohonen_rs.segmentation import Comparison, compare_segmentations
from kohonen_rs.surface import Edge, SurfaceType

scene = cache(make_scene)
Y, X = np.indices((120, 200))
HOUSE = np.where((abs(X - 55) < 35) & (abs(Y - 60) < 40), 40 - 0.5 * abs(X - 55.5), 0)


def assert_well_formed(labels, connected=True):
    sizes = np.bincount(labels.ravel())[1:]
    assert labels.dtype == np.int32
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()
    for label, box in enumerate(ndimage.find_objects(labels) if connected else [], 1):
        assert ndimage.label(labels[box] == label)[1] == 1


def assert_nested(fine, coarse):
    assert len(np.unique(fine.astype(np.int64) << 32 | coarse)) == len(np.unique(fine))


@pytest.mark.parametrize("sensor", ["exact", "laser", "stereo"])
@pytest.mark.parametrize("options", [{}, {"fast": True}, {"method": "features"}], ids=str)
def test_one_set_of_defaults_serves_every_sensor(sensor, options):
    truth = scene(sensor=sensor)
    surfaces = kr.segment(truth.image, **options)
    objects = surfaces.cut(level="objects")
    assert compare_segmentations(truth.surfaces, surfaces).found > 0.85
    assert compare_segmentations(truth.objects, objects).found > 0.85
    assert_well_formed(surfaces.labels)
    assert_well_formed(objects.labels)


@pytest.mark.parametrize(("blur", "sigma"), [(3, 0.003), (5, 0.003), (7, 0.003), (7, 0.001)])
def test_noise_that_many_pixels_share_leaves_a_room_whole(blur, sigma):
    y, x = (np.indices((480, 640)) - np.array([239.5, 319.5])[:, None, None]) / 425
    floor_and_walls = np.stack([y / 0.8, -x / 1.2, np.full_like(x, 1 / 2.5)])  # inverse depths
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=x.shape), blur)
    depth = 1 / (floor_and_walls.max(axis=0) + sigma * noise / noise.std())
    s = kr.segment(kr.RangeImage.from_depth(depth, fx=425))
    assert compare_segmentations(floor_and_walls.argmax(axis=0) + 1, s) == (3, 3, 0, 0, 0, 0)


def test_polyhedra_fall_into_their_faces():
    truth = scene(sensor="laser", curved=False)
    assert compare_segmentations(truth.surfaces, kr.segment(truth.image, "planes")).found > 0.95


def test_small_frames():
    z = np.full((9, 9), 2.0)
    z[4, 4] = 0
    assert (kr.segment(kr.RangeImage.from_depth(z, fx=50)).labels == (z > 0)).all()
    halves = np.tile(np.repeat([1, 3], [9, 7]), (16, 1))
    assert (kr.segment(kr.RangeImage.from_depth(halves, fx=50)).labels == 1 + halves // 3).all()


@pytest.mark.parametrize("method", ["patches", "features"])
def test_only_holes_is_not_an_error(method):
    s = kr.segment(kr.RangeImage.from_depth(np.zeros((20, 30)), fx=50), method=method)
    assert (s.n_regions, s.regions, s.adjacency, len(s.tree)) == (0, [], [], 0)


@pytest.mark.parametrize("method", ["patches", "features"])
def test_labels_do_not_depend_on_threads(method):
    one, eight = (kr.segment(scene().image, method=method, n_jobs=n).labels for n in (1, 8))
    np.testing.assert_array_equal(one, eight)


def test_labels_hardly_depend_on_the_unit_or_the_form():
    image = scene().image
    expected = kr.segment(image)
    millimeters = kr.RangeImage.from_depth(image.values * 1000.0, fx=image.intrinsics[0])
    assert (kr.segment(millimeters).labels == expected.labels).mean() > 0.999
    sideways = kr.RangeImage.from_points(image.points[..., [2, 0, 1]] * [-1e-6, 1e-6, 1e-6])
    assert compare_segmentations(expected, kr.segment(sideways)).found > 0.9


def test_a_full_circle_scan_of_a_room():
    up, around = np.meshgrid(np.linspace(0.45, -0.6, 64), np.linspace(-3.14, 3.14, 1024))
    rays = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    ranges = 1 / (rays / np.where(rays > 0, [4, 3, 9], [-5, -2.5, -1.2])).max(axis=-1)
    ranges += np.random.default_rng(0).normal(0, 0.01, ranges.shape)
    image = kr.RangeImage.from_points(rays * ranges[..., None])
    assert image.noise.sigma == pytest.approx(0.01, rel=0.15)
    s = kr.segment(image)
    normals = sorted(np.round(r.normal).tolist() for r in s.regions)
    assert normals == [[-1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]]


def test_the_surface_model_of_a_height_map():
    dome = np.sqrt(np.maximum(35**2 - (X - 150) ** 2 - (Y - 60) ** 2, 0))
    z = HOUSE + np.where(dome > 22, dome - 22, 0) + np.random.default_rng(0).normal(0, 0.1, X.shape)
    s = kr.segment(kr.RangeImage.from_heights(2 * z + 500, spacing=2))
    ground, left, right, cap = s.regions
    assert [r.surface_type for r in s.regions] == [SurfaceType.FLAT] * 3 + [SurfaceType.PEAK]
    assert (left.size, left.box) == (35 * 79, (21, 21, 79, 35))
    np.testing.assert_allclose(left.center, [76, 120, 562.5], atol=0.05)
    np.testing.assert_allclose(right.normal, [0.4472, 0, 0.8944], atol=2e-3)
    assert ground.fit_error == pytest.approx(0.2, rel=0.1)
    assert cap.mean_curvature == pytest.approx(1 / 70, rel=0.03)
    assert cap.gaussian_curvature == pytest.approx(1 / 70**2, rel=0.06)
    kinds = {(border.a, border.b): border.kind for border in s.adjacency}
    assert kinds == {(1, 2): Edge.JUMP, (1, 3): Edge.JUMP, (2, 3): Edge.CREASE, (1, 4): Edge.CREASE}
    assert s.adjacency[-1].length == 79
    assert {b.kind for b in s.cut(level="planes").adjacency if b.a > 3} == {Edge.SMOOTH}


def test_rolling_ground_is_one_surface():
    image = kr.RangeImage.from_heights(20 * np.sin(X / 30) * np.cos(Y / 30))
    assert kr.segment(image).n_regions == 1


@pytest.mark.parametrize("slope", [0.01, 0.04, 0.1])
def test_the_terraces_of_rounding_are_not_steps(slope):
    rise = slope * (0.9 * X + 0.4 * Y)
    wall = kr.RangeImage.from_depth(np.rint(500 + rise) / 1000, fx=525)
    field = kr.RangeImage.from_heights(np.rint(rise).astype(np.int16), spacing=30)
    assert kr.segment(wall, "planes").n_regions == kr.segment(field, "planes").n_regions == 1
    assert not kr.surface_features(wall).edges().any()


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_depths_in_whole_centimeters_keep_their_surfaces(dtype):
    exact = scene(sensor="exact")
    depth = np.rint(100 * exact.image.values).astype(dtype)
    s = kr.segment(kr.RangeImage.from_depth(depth, fx=576, scale=100))
    assert compare_segmentations(exact.surfaces, s).found > 0.8


def test_coplanar_pieces_join_only_on_request():
    z = np.where(abs(X - 100) < 15, 1.0, 2.0)
    z[80:, 130:] = 1.9
    s = kr.segment(kr.RangeImage.from_depth(z, fx=200), "planes")
    joined = s.join_coplanar()
    assert (s.n_regions, joined.n_regions) == (4, 3)
    assert ((joined.labels == 1) == (z == 2)).all()


@pytest.mark.parametrize(("step", "planes"), [(0.0, 2), (0.06, 3)])
def test_a_wall_that_the_sensor_bends_is_coplanar_and_one_with_a_step_is_not(step, planes):
    x = (np.indices((240, 640))[1] - 319.5) / 525
    wall = 2 + 0.04 * x * x + step * (x > 0)  # its two ends differ by 2°
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.008, x.shape), 1.2)
    depth = np.where(abs(x) < 0.25, 1.0, wall) + grain
    s = kr.segment(kr.RangeImage.from_depth(depth, fx=525))
    assert (s.n_regions, s.join_coplanar().n_regions) == (3, planes)


def test_min_size_decides_what_is_kept():
    z = np.full((60, 60), 2.0)
    z[20:25, 20:25] = 1
    image = kr.RangeImage.from_depth(z, fx=100)
    assert [kr.segment(image, min_size=n).labels[22, 22] for n in (None, 25, 26)] == [0, 2, 0]


@pytest.mark.parametrize("level", ["planes", "surfaces", "objects"])
def test_every_level_is_a_cut_of_the_tree(level):
    image = scene().image
    direct, other = kr.segment(image, level), kr.segment(image, "planes")
    np.testing.assert_array_equal(other.cut(level=level).labels, direct.labels)
    assert_nested(direct.cut(direct.n_regions).labels, direct.labels)
    assert direct.tree.closed.sum() == direct.n_regions


def test_cuts_are_exact_nested_and_connected():
    s = pickle.loads(pickle.dumps(kr.segment(scene((120, 160)).image)))
    finer = s.tree.leaves
    for n in s.tree.n_leaves, 100, 20, 7, 2, 1:
        cut = s.cut(n_regions=n)
        assert cut.n_regions == cut.tree.closed.sum() == len(cut.regions) == n
        assert len(cut.adjacency) >= n - 1
        assert_well_formed(cut.labels)
        assert_nested(finer, cut.labels)
        finer = cut.labels
    tree = s.tree
    for node in np.flatnonzero(tree.closed):
        assert tree.size[node] == tree.mask(node).sum()
        assert (tree.mask(node) == (s.labels == s.labels[tree.mask(node)][0])).all()
    assert tree.size[tree.children(len(tree) - 1)].sum() == (s.labels > 0).sum()


def test_islands_share_one_root():
    z = np.where(X % 50 < 40, 2.0, 0)
    s = kr.segment(kr.RangeImage.from_depth(z, fx=200))
    assert (s.n_regions, s.adjacency) == (4, [])
    assert (s.cut(1).labels == (z > 0)).all()


def test_unrefined_regions_are_the_closed_nodes_of_the_layers():
    image = kr.RangeImage.from_heights(HOUSE)
    s = kr.segment(image, method="features", refine=False, layers=(8, 4, 2, 1))
    tree = s.tree
    assert tree.layer_names == ("8×8", "4×4", "2×2", "1×1")
    assert (np.bincount(tree.layer) <= [64, 16, 4, 1]).all()
    assert (tree.layer[tree.parent[:-1]] == tree.layer[:-1] + 1).all()
    assert sorted(tree.size[tree.closed]) == sorted(region.size for region in s.regions)
    assert_well_formed(s.labels, connected=False)
    assert compare_segmentations(1 + (HOUSE > 0) * (1 + (X > 55)), s).under == 0
    assert [s.cut(n).n_regions for n in range(1, 12)] == list(range(1, 12))
    assert_nested(s.cut(s.n_regions).labels, s.labels)


def test_homogeneity_and_weights_steer_the_map():
    def run(**options):
        return kr.segment(
            kr.RangeImage.from_heights(HOUSE), method="features", refine=False, **options
        )

    assert run(homogeneity=100).n_regions == 1
    by_normal = run(weights=(0, 1, 0, 0))
    assert by_normal.n_regions <= 6
    assert len({by_normal.labels[60, col] for col in (5, 35, 75)}) == 3
    by_position = run(weights=(1, 0, 0, 0), homogeneity=0)
    assert by_position.n_regions == by_position.tree.n_leaves > 100


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"level": "faces"}, ValueError, "level"),
        ({"method": "ransac"}, ValueError, "method"),
        ({"min_size": 0}, ValueError, "min_size"),
        ({"refine": False}, ValueError, "method='features'"),
        ({"method": "features", "refine": False, "level": "objects"}, ValueError, "refine=True"),
        ({"method": "features", "layers": (4, 8)}, ValueError, "layers"),
        ({"method": "features", "layers": 99}, ValueError, "layers"),
        ({"method": "features", "weights": (1, 1)}, ValueError, "weights"),
        ({"method": "features", "weights": (0, 0, 0, 0)}, ValueError, "weights"),
        ({"method": "features", "homogeneity": -1}, ValueError, "homogeneity"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        kr.segment(kr.RangeImage.from_heights(HOUSE), **options)


def test_bad_cuts_are_named():
    s = kr.segment(kr.RangeImage.from_heights(HOUSE))
    for n, error in (0, ValueError), (10**9, ValueError), (None, ValueError), (2.5, TypeError):
        with pytest.raises(error, match="n_regions"):
            s.cut(n)
    with pytest.raises(TypeError, match="from_depth"):
        kr.segment(HOUSE)


def test_hoover_counts_each_kind_of_mapping():
    truth = np.repeat([1, 2, 3, 4, 5, 0], 10)[None]
    found = np.repeat([7, 1, 2, 3, 4, 0, 9], [10, 5, 5, 20, 4, 6, 10])[None]
    assert compare_segmentations(truth, found) == Comparison(5, 1, 1, 1, 1, 1)
    assert compare_segmentations(truth, truth).found == 1
    assert compare_segmentations(truth, 0 * truth) == Comparison(5, 0, 0, 0, 5, 0)
    with pytest.raises(ValueError, match="shape"):
        compare_segmentations(truth, found.T)
