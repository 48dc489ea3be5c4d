"""Lidar sweeps as lists of points, and clouds whose sensor is not at the origin."""

import numpy as np
import pytest
from click.testing import CliRunner
from pypcd4 import PointCloud

import kohonen_rs as kr
from kohonen_rs.cli.segment import segment

# The corners of a yard's walls and ground, and of the boxes that stand in it.
YARD = np.array([[-24, -9, -1.7], [30, 12, 40]])
BOXES = np.array(
    [
        [[3, 2, -2], [7, 4, -0.2]],
        [[-9, -6, -2], [-4, -3.5, 1.5]],
        [[9, -4, -2], [9.4, -3.6, 6]],
        [[-3, 4, -2], [-1, 7, 0.5]],
    ]
)
EVEN = np.linspace(15, -15, 16)
UNEVEN = np.r_[
    15, 10.3, 7, 4.7, 3.3, 2.3, 1.67:-4:18j, -4.7, -5.3, -6.1, -7.3, -8.8, -11.3, -15.6, -25
]
HDL64 = np.r_[2:-8.33:32j, -8.83:-24.33:32j]
HDL64_HEIGHTS = np.r_[0.21:0.195:32j, 0.125:0.115:32j]
TILT = np.linalg.qr(np.eye(3) + np.array([[0, 0.3, -0.2], [-0.3, 0, 0.1], [0.2, -0.1, 0]]))[0]


def sweep(beams=EVEN, columns=600, heights=0.0, offsets=0.0, wobble=0.0, drive=0.0, noise=0.01):
    """The (beams, columns, 3) points of one turn in the yard, which starts straight ahead.

    Angles are in degrees. `drive` is the way that the sensor goes meanwhile.
    """
    turn = (np.arange(columns) + 0.3) / columns
    around = 2 * np.pi * turn + np.radians(wobble * np.sin(6 * np.pi * turn) + np.c_[offsets])
    up, around = np.broadcast_arrays(np.radians(beams)[:, None], around)
    rays = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    starts = np.zeros_like(rays)
    starts[..., 0], starts[..., 2] = drive * ((turn + 0.5) % 1 - 0.5), np.c_[heights]
    with np.errstate(divide="ignore"):
        reach = ((YARD[:, None, None] - starts) / rays).max(axis=0).min(axis=-1)
        for box in BOXES:
            sides = (box[:, None, None] - starts) / rays
            enters, leaves = sides.min(axis=0).max(axis=-1), sides.max(axis=0).min(axis=-1)
            reach = np.where((enters > 0) & (enters < leaves), np.minimum(enters, reach), reach)
    reach += np.random.default_rng(0).normal(0, noise, reach.shape)
    return starts + rays * reach[..., None]


def listed(cloud, share=1.0):
    """A share of the points in random order, and the row of each."""
    count = cloud.shape[0] * cloud.shape[1]
    order = np.random.default_rng(1).permutation(count)[: int(share * count)]
    return cloud.reshape(-1, 3)[order], order // cloud.shape[1]


def rows_of(image):
    return image.to_points(np.indices(image.shape)[0])


@pytest.mark.parametrize("share", [1, 0.6])
@pytest.mark.parametrize(
    "sensor",
    [
        {},
        {"beams": UNEVEN, "columns": 900, "offsets": np.tile([1.4, -4.2, 4.2, -1.4], 8)},
        {"beams": HDL64, "heights": HDL64_HEIGHTS},
        {"beams": UNEVEN, "heights": np.tile([0.01, -0.01], 16)},
        {"wobble": 1.0},
    ],
    ids=["even", "uneven and staggered", "two blocks", "own heights", "uneven spin"],
)
def test_each_beam_becomes_a_row_and_each_point_a_pixel(sensor, share):
    cloud = sweep(**sensor)
    points, rows = listed(cloud, share)
    points = points.round(3)
    image = kr.RangeImage.from_scan(np.c_[points, np.ones(len(points))])
    assert image.shape[0] == len(cloud)
    assert image.shape[1] == pytest.approx(cloud.shape[1], rel=0.02)
    assert np.mean(rows_of(image) == rows) > 0.99
    assert np.mean((image.to_points(image.points) == points).all(axis=1)) > 0.98


def test_the_order_of_the_points_changes_nothing():
    cloud = sweep()
    images = [kr.RangeImage.from_scan(p) for p in (cloud.reshape(-1, 3), listed(cloud)[0])]
    np.testing.assert_array_equal(images[0].points, images[1].points)
    np.testing.assert_array_equal(images[0].points, np.roll(cloud[:, ::-1], 301, axis=1))


@pytest.mark.parametrize("factor", [0.5, 1, 1.5])
def test_of_two_returns_the_pixel_holds_that_on_the_surface(factor):
    points = listed(sweep())[0]
    image = kr.RangeImage.from_scan(np.r_[factor * points[:2000], points])
    assert image.shape == (16, 600)
    assert np.mean((image.to_points(image.points)[2000:] == points).all(axis=1)) > 0.995
    assert image.to_points(np.ones(image.shape, int)).all()


def test_holes_get_no_result():
    points = listed(sweep())[0]
    points[:3] = [[0, 0, 0], [np.nan, 1, 1], [1, np.inf, 1]]
    image = kr.RangeImage.from_scan(points, valid_range=(0, 20))
    holes = (np.arange(len(points)) < 3) | (np.linalg.norm(points, axis=1) > 20)
    np.testing.assert_array_equal(image.to_points(np.ones(image.shape, int)) == 0, holes)
    np.testing.assert_array_equal(np.isnan(image.to_points(image.distance)), holes)
    empty = kr.RangeImage.from_scan(np.zeros((5, 3)))
    assert empty.to_points(kr.segment(empty).labels).tolist() == [0] * 5
    with pytest.raises(ValueError, match="result must be"):
        image.to_points(np.ones((3, 3)))


@pytest.mark.parametrize("first", [0, 250, 550])
def test_part_of_a_turn_is_cut_out_in_one_piece(first):
    part = np.roll(sweep(), -first, axis=1)[:, :150]
    np.testing.assert_array_equal(kr.RangeImage.from_scan(listed(part)[0]).points, part[:, ::-1])


def test_a_tilted_sweep_in_a_maps_frame():
    points, rows = listed(sweep())
    place = (512_000.0, 5_403_000.0, 230.0)
    image = kr.RangeImage.from_scan(points @ TILT + place, viewpoint=place)
    np.testing.assert_array_equal(rows_of(image), rows)
    assert image.viewpoint == place
    with pytest.raises(ValueError, match="float32 is too coarse"):
        kr.RangeImage.from_scan(np.float32(points + place), viewpoint=place)


@pytest.mark.parametrize("shift", [(0.2, 0, 0), (1, 0, 1.7), (12, -7, 1.2), (5e5, 5e6, 230)])
def test_a_sweeps_sensor_is_found(shift):
    points, rows = listed(sweep(UNEVEN))
    image = kr.RangeImage.from_scan(points + shift)
    assert np.mean(rows_of(image) == rows) > 0.99
    np.testing.assert_allclose(image.viewpoint, shift, rtol=0, atol=0.25)
    np.testing.assert_allclose(
        np.median(image.to_points(image.points) + image.viewpoint - points, 0), shift, atol=1e-6
    )


@pytest.mark.parametrize("shift", [(0.3, 0, 0.3), (0, 0, 1.8), (2, 1, 0.5)])
def test_a_sweeps_sensor_is_found_exactly_in_a_room(shift):
    rays = sweep(np.linspace(15, -25, 32), 720).reshape(-1, 3)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    reach = (np.where(rays > 0, [6, 4, 1.6], [-5, -3, -1.2]) / rays).min(axis=1)
    reach += np.random.default_rng(0).normal(0, 0.01, len(reach))
    image = kr.RangeImage.from_scan(rays * reach[:, None] + shift)
    np.testing.assert_allclose(image.viewpoint, shift, rtol=0, atol=0.01)
    assert image.shape == (32, 720)


def test_a_lidar_may_spin_about_any_axis():
    points, rows = listed(sweep())
    found = rows_of(kr.RangeImage.from_scan(points[:, [1, 2, 0]]))
    assert (found == rows).all() or (found == 15 - rows).all()


def test_a_sweep_may_be_corrected_for_motion():
    points, rows = listed(sweep(HDL64, 1200, HDL64_HEIGHTS, drive=1.2))
    assert np.mean(rows_of(kr.RangeImage.from_scan(points)) == rows) > 0.98


def test_beams_that_overlap_come_from_their_order_their_rings_or_bands():
    beams = np.linspace(5, -20, 24)
    cloud = sweep(beams)
    spread = np.radians(np.random.default_rng(0).normal(0, 0.5, cloud.shape[:2]))
    cloud[..., 2] += spread * np.linalg.norm(cloud, axis=-1)
    image = kr.RangeImage.from_scan(cloud.reshape(-1, 3))
    np.testing.assert_array_equal(rows_of(image), np.repeat(np.arange(24), 600))
    points, rows = listed(cloud)
    np.testing.assert_array_equal(
        rows_of(kr.RangeImage.from_scan(points, rings=rows * 5 % 24)), rows
    )
    with pytest.warns(UserWarning, match="bands of elevation"):
        image = kr.RangeImage.from_scan(points)
    assert np.corrcoef(rows_of(image), rows)[0, 1] > 0.99


@pytest.mark.parametrize("kind", ["random", "camera", "few", "equal", "axis", "bytes"])
def test_other_clouds_are_no_sweeps(kind):
    points = {
        "random": lambda: np.random.default_rng(0).normal(size=(5000, 3)),
        "camera": lambda: kr.make_scene((60, 80)).image.points.reshape(-1, 3),
        "axis": lambda: np.outer(np.arange(500), [0, 0, 1]),
        "bytes": lambda: np.random.default_rng(0).integers(0, 256, (900, 12), "u1").view("f4"),
        "few": lambda: np.eye(3),
        "equal": lambda: np.ones((500, 3)),
    }[kind]()
    with pytest.raises(ValueError, match="not one sweep"):
        kr.RangeImage.from_scan(points)


@pytest.mark.parametrize("shift", [(0, 0, 0), (0.3, 0, 1.7), (12, -7, 1), (5e5, 5e6, 230)])
@pytest.mark.parametrize("kind", ["lidar", "turned", "exact", "camera", "rounded"])
def test_an_organized_clouds_sensor_is_found(kind, shift):
    cloud = {
        "lidar": lambda: sweep(UNEVEN).round(3),
        "turned": lambda: sweep(UNEVEN).swapaxes(0, 1) @ TILT,
        "rounded": lambda: sweep(UNEVEN).round(2),
        "exact": lambda: sweep(noise=0),
        "camera": lambda: kr.make_scene((120, 160), sensor="stereo").image.points,
    }[kind]()
    cloud[3:6, 5:25] = 0  # a driver's holes, which move with the cloud
    image = kr.RangeImage.from_points(cloud + shift)
    np.testing.assert_allclose(image.viewpoint, shift, rtol=0, atol=0.03 * any(shift))
    assert np.isnan(image.distance[3:6, 5:25]).all()
    told = kr.RangeImage.from_points(cloud + shift, viewpoint=shift)
    np.testing.assert_allclose(told.points, kr.RangeImage.from_points(cloud).points, atol=1e-8)


@pytest.mark.parametrize("share", [0.3, 0.45, 0.5, 0.55, 0.8, 0.95])
def test_a_moved_clouds_sensor_is_found_among_many_dropouts(share):
    cloud, shift = sweep(UNEVEN), (2, 1, 0.5)
    holes = np.random.default_rng(0).random(cloud.shape[:2]) < share
    cloud[holes] = 0
    image = kr.RangeImage.from_points(cloud + shift)
    assert image.viewpoint == shift
    np.testing.assert_array_equal(np.isnan(image.distance), holes)


def test_a_valid_range_that_leaves_nothing_is_refused():
    depth, cloud, R = np.uint16([[0, 1500, 4000, 65535]]), sweep(), kr.RangeImage
    with pytest.raises(ValueError, match=r"valid_range \(0.3, 6\).* from 1500 to 4000"):
        R.from_depth(depth, fx=1, valid_range=(0.3, 6))
    with pytest.raises(ValueError, match=r"valid_range \(5, 6\).* from -1 to 2"):
        R.from_heights([[-10, 20, np.nan, 3e38]], scale=10, valid_range=(5, 6))
    for make, points in (R.from_points, cloud), (R.from_scan, listed(cloud)[0]):
        with pytest.raises(ValueError, match="leaves no pixel"):
            make(points, valid_range=(300, 6000))
    assert np.isnan(R.from_depth(depth[:, ::3], fx=1, valid_range=(0.3, 6)).distance).all()


@pytest.mark.parametrize("count", [9600, 9599])
def test_five_values_a_point_need_their_own_suffix(tmp_path, count):
    points, rows = listed(sweep())
    np.c_[points, points[:, 0], rows][:count].astype("<f4").tofile(tmp_path / "five.bin")
    with pytest.raises(ValueError, match=r"must end in \.pcd\.bin"):
        kr.RangeImage.read(tmp_path / "five.bin")


def test_a_cloud_that_hides_its_sensor_is_refused():
    rng = np.random.default_rng(0)
    heights = kr.RangeImage.from_heights(rng.normal(0, 0.2, (60, 80))).points
    up, around = np.radians(np.mgrid[60:-60:60j, 0:359:200j])
    dome = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    assert kr.RangeImage.from_points(dome).viewpoint == (0, 0, 0)
    for cloud in heights, dome + np.array([5, 0, 0]):
        with pytest.raises(ValueError, match="viewpoint"):
            kr.RangeImage.from_points(cloud)


def save_pcd(path, points, **header):
    cloud = PointCloud.from_xyz_points(points.reshape(-1, 3))
    if points.ndim == 3:
        header |= {"height": points.shape[0], "width": points.shape[1]}
    cloud.metadata = cloud.metadata.derive(**header)
    cloud.save(path)


@pytest.mark.parametrize("organized", [True, False])
@pytest.mark.parametrize("moved", [True, False])
@pytest.mark.parametrize("place", [(3, -2, 6), (0, 0, 0.4)])
def test_both_meanings_of_viewpoint(tmp_path, place, moved, organized):
    cloud, sensor = sweep(), place if moved else (0, 0, 0)
    points = (cloud if organized else cloud.reshape(-1, 3)) + sensor
    save_pcd(tmp_path / "a.pcd", points, viewpoint=(*place, 1, 0, 0, 0))
    image = kr.RangeImage.read(tmp_path / "a.pcd")
    assert image.viewpoint == sensor
    np.testing.assert_allclose(image.to_points(image.points), cloud.reshape(-1, 3), atol=1e-5)


def test_the_command_labels_each_point_of_a_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, rows = listed(sweep(UNEVEN), 0.95)
    points = points.astype("<f4")
    np.c_[points, points[:, 0]].tofile("kitti.bin")
    np.c_[points, points[:, 0], rows].astype("<f4").tofile("nuscenes.pcd.bin")
    np.save("list.npy", points)
    save_pcd("cloud.pcd", points)
    (tmp_path / "cut.bin").write_bytes(bytes(30))
    line = "kitti.bin nuscenes.pcd.bin list.npy cloud.pcd cut.bin -o out"
    result = CliRunner().invoke(segment, line.split())
    assert "not rows of 4 float32" in result.stderr
    image = kr.RangeImage.from_scan(points)
    expected = image.to_points(kr.segment(image).labels)
    assert np.mean(expected > 0) > 0.8
    for name in "kitti", "nuscenes.pcd", "list", "cloud":
        np.testing.assert_array_equal(np.load(f"out/{name}.labels.npy"), expected)
    np.save("moved.npy", points + np.float64([40, 0, -3]))
    assert (
        CliRunner()
        .invoke(segment, ["moved.npy", "-o", "out", "--viewpoint", "40", "0", "-3"])
        .exit_code
        == 0
    )
    np.testing.assert_array_equal(np.load("out/moved.labels.npy"), expected)
