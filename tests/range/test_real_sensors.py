"""Segmentation under the faults that real sensors have."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import kohonen_rs as kr
from kohonen_rs.scenes import make_scene
from kohonen_rs.segmentation import compare_segmentations
from kohonen_rs.surface import Edge

LEVELS = "planes", "surfaces", "objects"
Y, X = (np.indices((240, 320)) - np.array([119.5, 159.5])[:, None, None]) / 300


def smooth_noise(width, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), width)
    return noise / noise.std()


def levels(image):
    planes = kr.segment(image, "planes")
    return [planes.cut(level=level).labels for level in LEVELS]


def main_label(labels):
    """The label of nine tenths of these pixels."""
    counts = np.bincount(labels.ravel())
    assert counts[1:].max() >= 0.9 * labels.size
    return counts.argmax()


def room(rows, columns, start=0.0, turn=2 * np.pi):
    """A spinning lidar's rays, and its ranges in a box-shaped room."""
    up = np.linspace(0.3, -0.4, rows)[:, None]
    around = start + turn * np.arange(columns) / columns
    parts = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up) + 0 * around
    rays = np.dstack(parts)
    ranges = 1 / (rays / np.where(rays > 0, [9, 7, 99], [-8, -6, -1.6])).max(axis=-1)
    return rays, ranges + np.random.default_rng(0).normal(0, 0.01, ranges.shape)


@pytest.mark.parametrize("sensor", ["rippled", "flight"])
@pytest.mark.parametrize("method", ["patches", "features"])
def test_a_camera_with_faults_keeps_its_floor_wall_and_objects(sensor, method):
    truth = make_scene(sensor=sensor)
    surfaces = kr.segment(truth.image, method=method)
    planes = surfaces.cut(level="planes").labels
    floor, wall = np.argsort(np.bincount(truth.surfaces.ravel())[1:])[-2:] + 1
    assert main_label(planes[truth.surfaces == floor]) != main_label(planes[truth.surfaces == wall])
    assert compare_segmentations(truth.surfaces, surfaces).found > 0.7
    assert compare_segmentations(truth.objects, surfaces.cut(level="objects")).found > 0.85


@pytest.mark.parametrize("rounding", [4, 8])
def test_a_rounded_crease_does_not_tie_a_floor_to_its_wall(rounding):
    inverse = np.maximum(Y / 0.4, 1 / 2.5)
    smeared = np.pad(inverse, 40, "reflect", reflect_type="odd")
    inverse = ndimage.gaussian_filter(smeared, rounding)[40:-40, 40:-40]
    image = kr.RangeImage.from_depth(1 / (inverse + 3e-4 * smooth_noise(1.2)), fx=300)
    for labels in levels(image):
        assert main_label(labels[:130]) != main_label(labels[200:])


def test_a_low_board_with_smeared_edges_stays_apart_from_its_table():
    board = ndimage.gaussian_filter(1.0 * ((abs(X) < 0.2) & (abs(Y) < 0.15)), 2.5)
    depth = (0.7 - 0.012 * board) / (0.7 + 0.7 * Y) + 0.0012 * smooth_noise(1.2)
    for labels in levels(kr.RangeImage.from_depth(depth, fx=300)):
        assert main_label(labels[90:150, 115:205]) != main_label(labels[:, :80])


def test_a_warped_wall_is_one_plane():
    depth = 2 + 0.002 * smooth_noise(1.2) + 0.004 * smooth_noise(30, seed=1)
    assert kr.segment(kr.RangeImage.from_depth(depth, fx=300), "planes").n_regions == 1


def test_a_dark_patch_with_more_noise_does_not_shatter():
    sigma = np.where(X > 0.25, 0.012, 0.003)
    depth = 2 / (1 + 0.3 * Y) + sigma * np.random.default_rng(0).normal(size=X.shape)
    assert (kr.segment(kr.RangeImage.from_depth(depth, fx=300)).labels == 1).mean() > 0.99


def test_a_lidar_among_posts_and_foliage_measures_its_own_noise():
    rays, ranges = room(32, 1024)
    rng, column = np.random.default_rng(1), np.arange(1024)
    upright = 4 / np.hypot(rays[..., 0], rays[..., 1])
    posts = np.minimum(ranges, upright + rng.normal(0, 0.01, ranges.shape))
    ranges = np.where(column % 14 < 4, posts, ranges)
    ranges[:14, 300:900] = rng.uniform(3, 6, (14, 600))
    image = kr.RangeImage.from_points(rays * ranges[..., None])
    assert image.noise.sigma < 0.04
    objects = kr.segment(image, "objects").labels
    assert main_label(objects[:20, 28:32]) != main_label(objects[:20, 33:41])


@pytest.mark.parametrize("rounded", [False, True])
def test_a_city_model_keeps_its_buildings_off_the_ground(rounded):
    row, col = np.indices((200, 200))
    built = (row % 25 < 16) & (col % 25 < 14) & (row < 100)
    roofs = 6 + 3 * (col // 25) + 0.15 * (row % 25)
    heights = built * (roofs + np.random.default_rng(0).normal(0, 0.1, built.shape))
    image = kr.RangeImage.from_heights(np.rint(heights) if rounded else heights, spacing=2)
    truth = ndimage.label(built)[0] + 1
    for labels in levels(image):
        assert compare_segmentations(truth, labels).found > 0.95


@pytest.mark.parametrize("sensor", ["laser", "stereo"])
def test_a_clipped_background_is_a_surface_but_not_the_noise(sensor):
    depth = np.array(make_scene((240, 320), sensor=sensor).image.values)
    far = X < 0.15
    holed, clipped = (kr.RangeImage.from_depth(np.where(far, z, depth), fx=288) for z in (0, 10))
    assert clipped.noise.sigma == pytest.approx(holed.noise.sigma, rel=0.2)
    labels = kr.segment(clipped).labels
    assert (labels[far] == 1).all()
    assert adjusted_rand_score(kr.segment(holed).labels[~far], labels[~far]) > 0.98


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_scattered_dropouts_make_no_islands(share):
    truth = make_scene((240, 320), sensor="laser")
    kept = np.random.default_rng(0).random(X.shape) > share
    s = kr.segment(kr.RangeImage.from_depth(truth.image.values * kept, fx=288))
    assert not s.labels[~kept].any()
    assert (s.labels[kept] > 0).mean() > 0.97
    assert compare_segmentations(truth.objects * kept, s.cut(level="objects")).found > 0.85
    assert [region.size for region in s.regions] == np.bincount(s.labels.ravel())[1:].tolist()
    assert s.cut(s.tree.n_leaves).n_regions == s.tree.n_leaves


@pytest.mark.parametrize(("width", "regions"), [(3, 1), (4, 2)])
def test_a_region_spans_a_hole_of_three_pixels(width, regions):
    for start in range(36, 44):
        depth = np.full((40, 80), 2.0)
        depth[:, start : start + width] = 0
        for values in depth, depth.T:
            assert kr.segment(kr.RangeImage.from_depth(values, fx=100)).n_regions == regions


def test_a_jump_behind_a_thin_hole_is_still_a_jump():
    depth = np.tile(np.repeat([2.0, 0, 3], [41, 2, 37]), (40, 1))
    s = kr.segment(kr.RangeImage.from_depth(depth, fx=100), "objects")
    assert s.adjacency == [(1, 2, Edge.JUMP, 40)]


@pytest.mark.parametrize("columns", [512, 509])
@pytest.mark.parametrize("transposed", [False, True])
def test_only_the_ends_of_a_full_turn_are_joined(columns, transposed):
    for turn, joined in (2 * np.pi, True), (6.25, True), (6.1, False):
        rays, ranges = room(48, columns, 0.1, turn)
        points = rays * ranges[..., None]
        image = kr.RangeImage.from_points(points.swapaxes(0, 1) if transposed else points)
        for labels in levels(image):
            first, last = (labels.T if transposed else labels)[10, [0, -1]]
            assert (first == last != 0) == joined


def test_noisy_stairs_of_one_unit_are_not_taken_for_rounding():
    stairs = np.indices((120, 180))[1] // 30
    heights = stairs + np.random.default_rng(0).normal(0, 0.03, stairs.shape)
    image = kr.RangeImage.from_heights(heights)
    assert image.noise.sigma == pytest.approx(0.03, rel=0.2)
    assert compare_segmentations(stairs + 1, kr.segment(image, "planes")).found == 1
