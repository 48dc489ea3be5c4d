import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import kohonen_rs as kr
from kohonen_rs.cli.demo import segment_scene
from kohonen_rs.cli.segment import segment
from kohonen_rs.plot.segmentation import abstraction_tree, regions, tree_levels
from kohonen_rs.plot.surface import surface_maps
from kohonen_rs.scenes import make_scene

DEPTH = np.rint(1000 * make_scene((120, 160)).image.values).astype(np.uint16)
IMAGE = kr.RangeImage.from_depth(DEPTH, fx=144, scale=1000)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(DEPTH).save("a.png")
    return lambda line: CliRunner().invoke(segment, line.split())


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_one_file_gives_labels_a_preview_and_regions(command, tmp_path):
    assert command("a.png -o out.png --fx 144 --scale 1000 --level objects").exit_code == 0
    expected = kr.segment(IMAGE, "objects")
    with Image.open("out.png") as labels, Image.open("out.preview.png") as picture:
        assert (labels.mode, picture.mode) == ("I;16", "RGB")
        np.testing.assert_array_equal(labels, expected.labels)
    model = json.loads((tmp_path / "out.regions.json").read_text())
    assert model == json.loads(json.dumps(expected.to_dict()))
    assert model["regions"][0]["surface_type"] == "flat"


def test_a_bad_file_does_not_stop_the_rest(command, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"no picture")
    np.save("a.npy", IMAGE.points)
    result = command("a.png bad.png gone.png a.npy -o out --fx 144")
    assert result.exit_code == 1
    assert all(text in result.stderr for text in ("bad.png", "gone.png", "2 of 4 files failed"))
    written = sorted(path.name for path in tmp_path.glob("out/*.labels.png"))
    assert written == ["1-a.labels.png", "4-a.labels.png"]


def test_nothing_is_written_over_an_input_or_without_a_camera(command, tmp_path):
    before = (tmp_path / "a.png").read_bytes()
    assert "overwrite" in str(command("a.png -o a.png --fx 144").exception)
    result = command("a.png -o out")
    assert (result.exit_code, "pass fx" in result.stderr) == (1, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_surface_maps_show_the_features():
    features = kr.surface_features(IMAGE)
    axes = surface_maps(features)
    np.testing.assert_array_equal(axes[2].images[0].get_array(), features.mean_curvature)
    np.testing.assert_array_equal(axes[4].images[0].get_array(), features.edges())


@pytest.mark.parametrize("options", [{}, {"method": "features", "refine": False}], ids=str)
def test_closed_nodes_have_their_regions_colors(options):
    s = kr.segment(IMAGE, **options)
    picture = regions(s).images[0].get_array()
    markers = np.rint(255 * abstraction_tree(s).collections[-1].get_facecolors()[:, :3])
    for node, color in zip(np.flatnonzero(s.tree.closed), markers, strict=True):
        assert picture[s.tree.mask(node)].max(axis=0).tolist() in (list(color), list(color // 2))
    assert len(tree_levels(s)) == (5 if options else 3)


def test_an_empty_frame_can_be_drawn():
    image = kr.RangeImage.from_depth(np.zeros((8, 8)), fx=1)
    assert len(surface_maps(image)) + len(tree_levels(kr.segment(image))) == 9
    assert "0 closed" in abstraction_tree(kr.segment(image)).get_title()


def test_the_demo_saves_a_picture(tmp_path):
    assert "15 of its 15 surfaces" in segment_scene(tmp_path)
    assert (tmp_path / "segmentation.png").stat().st_size > 10_000
