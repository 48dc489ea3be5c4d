import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr
from kohonen_rs import plot


def numbered(topology="rectangular", **params):
    return kr.SOM.from_weights(np.arange(6.0).reshape(2, 3, 1), topology=topology, **params)


def middles(collection):
    return np.array([path.vertices[:-1].mean(axis=0) for path in collection.get_paths()])


def color_at(ax, x, y):
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    across, up = ax.transData.transform((x, y)).astype(int)
    return tuple(pixels[-up, across, :3].tolist())


@pytest.mark.parametrize(
    ("topology", "x", "place"),
    [("rectangular", 2, (2, 0)), ("rectangular", 3, (0, 1)), ("hexagonal", 3, (0.5, 0.75**0.5))],
)
@pytest.mark.parametrize("name", ["hits", "labels", "class_shares", "heatmap"])
def test_plots_mark_the_winners_cell(name, topology, x, place):
    som, X = numbered(topology), [[x]]
    arguments = {"hits": [X], "heatmap": [som.summarize(X, [1])]}.get(name, [X, ["a"]])
    ax = getattr(plot, name)(som, *arguments)
    assert ax.yaxis_inverted()
    assert color_at(ax, place[0] + 0.25, place[1] + 0.1) != (238, 238, 238)
    assert color_at(ax, 1.25, 0.1) == (238, 238, 238)
    assert_allclose([text.get_position() for text in ax.texts] or [place], [place])


def test_hits_use_the_maps_metric():
    som = kr.SOM.from_weights([[10.0, 0], [1, 1]], metric="cosine")
    assert plot.hits(som, [[1, 0]]).collections[0].get_array().tolist() == [1, None]


def test_hexagons_are_regular_and_share_their_sides():
    ax = plot.umatrix(numbered("hexagonal"))
    outlines = [path.vertices for path in ax.collections[0].get_paths()]
    assert_allclose(np.linalg.norm(np.diff(outlines, axis=1), axis=2), np.full((6, 6), 3**-0.5))
    assert np.isclose(outlines[0][:6, None], outlines[3][:6]).all(axis=2).sum() == 2
    assert ax.get_aspect() == 1
    assert ax.collections[0].colorbar is not None


@pytest.mark.parametrize("params", [{}, {"connectivity": 4}, {"periodic": True}])
def test_the_expanded_umatrix_shows_each_pairs_distance(params):
    cells = plot.umatrix(numbered(**params), expanded=True).collections[0]
    shown = dict(zip(map(tuple, middles(cells).round(6)), cells.get_array(), strict=True))
    assert len(shown) == 3 * 5
    assert [shown[0.5, 0], shown[0, 0.5], shown[0.5, 0.5]] == [1, 3, 3]


def test_borders_run_between_the_clusters_only():
    lines = plot.cluster_borders(numbered(periodic=True), [[0, 0, 1], [0, 0, 1]]).collections[0]
    ends = np.sort(lines.get_segments(), axis=1)
    assert_allclose(ends, [[[1.5, -0.5], [1.5, 0.5]], [[1.5, 0.5], [1.5, 1.5]]], atol=1e-12)


def test_prototype_images_are_upright_in_their_cells():
    weights = np.zeros((2, 3, 4))
    weights[1, 2, 1] = 1
    ax = plot.prototype_images(kr.SOM.from_weights(weights), (2, 2))
    assert color_at(ax, 2.25, 0.75) == (0, 0, 0)
    assert color_at(ax, 1.75, 1.25) == color_at(ax, 2.25, -0.25) == (255, 255, 255)


def test_names_are_kept_and_shown_as_text():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["a", r"$\bad$", "c"])
    som = kr.SOM((3, 3)).fit(frame)
    first, second = plot.component_planes(som, ["c", 1])
    assert first.get_title() == "c"
    assert_array_equal(second.collections[0].get_array(), som.weights_[..., 1].ravel())
    second.figure.canvas.draw()
    ax = plot.lattice(som, frame[["c", "a", r"$\bad$"]], features=("c", "a"))
    assert_array_equal(ax.collections[0].get_offsets(), frame[["c", "a"]])
    legend = plot.class_shares(som, frame, ["_x", "y"] * 15).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_x", "y"]


@pytest.mark.parametrize(
    ("shape", "topology"), [((1, 1), "hexagonal"), ((7,), "rectangular"), ((32, 32), "hexagonal")]
)
def test_every_plot_draws_on_the_axes_given(shape, topology):
    X = np.random.default_rng(0).random((60, 3))
    som, y = kr.SOM(shape, topology=topology).fit(X), X[:, 0] > 0.5
    calls = {
        "umatrix": [], "hits": [X], "labels": [X, y], "class_shares": [X, y], "lattice": [X],
        "clusters": [som.cluster()], "prototype_images": [(1, 1, 3)], "prototype_curves": [],
        "learning_curve": [],
    }  # fmt: skip
    figure, axes = pyplot.subplots(3, 3, dpi=30)
    for ax, (name, arguments) in zip(axes.ravel(), calls.items(), strict=True):
        assert getattr(plot, name)(som, *arguments, ax=ax) is ax
        assert ax.has_data()
    figure.canvas.draw()


def test_clear_refusals():
    with pytest.raises(ValueError, match="one or two axes"):
        plot.umatrix(kr.SOM.from_weights(np.zeros((2, 2, 2, 1))))
    with pytest.raises(ValueError, match="not fitted"):
        plot.umatrix(kr.SOM())
    with pytest.raises(TypeError, match="pass its som_"):
        plot.umatrix(kr.SOMClustering(1).fit([[0], [1]]))
    with pytest.raises(ValueError, match="map's shape"):
        plot.heatmap(numbered(), np.zeros((3, 2)))


scalars = st.none() | st.integers(-1, 3) | st.floats(width=32) | st.text("a$", max_size=2)


def plots_of_one_argument():
    """Each with the argument's name and a valid value."""
    som, X, ax, six = numbered(), np.arange(6.0)[:, None], pyplot.gca(), [0, 1, 1, 2, 2, 2]
    bare = {"colorbar": False}
    return ax, [
        ("values", six, lambda value: plot.heatmap(som, value, ax=ax, **bare)),
        ("clusters", six, lambda value: plot.clusters(som, value, ax=ax)),
        ("y", six, lambda value: plot.labels(som, X, value, ax=ax)),
        ("y", six, lambda value: plot.class_shares(som, X, value, ax=ax)),
        ("image_shape", (1, 1), lambda value: plot.prototype_images(som, value, ax=ax, **bare)),
        ("features", (0, 0), lambda value: plot.lattice(som, features=value, ax=ax)),
        ("features", 0, lambda value: plot.component_planes(som, value, axes=ax, **bare)[0]),
    ]


def test_a_valid_argument_gives_axes():
    ax, plots = plots_of_one_argument()
    assert all(draw(value) is ax for _, value, draw in plots)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(scalars | st.lists(scalars, max_size=3) | st.lists(scalars, min_size=6, max_size=6))
def test_any_argument_gives_axes_or_an_error_that_names_it(value):
    ax, plots = plots_of_one_argument()
    for name, _, draw in plots:
        try:
            result = draw(value)
        except (ValueError, TypeError) as error:
            result = str(error)
        assert result is ax or re.search(rf"\b{name}\b", result), result


def test_plots_of_images_do_not_import_scikit_learn():
    code = (
        "import sys; from kohonen_rs import plot; plot.regions, plot.surface_maps, plot.comparison;"
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_tail_leaves_most_colors_to_the_other_units():
    weights = np.random.default_rng(0).lognormal(0, 2, (20, 20, 2))
    weights[..., 1] = np.linspace(0, 1, 20)
    skewed, even = (ax.collections[0] for ax in plot.component_planes(kr.SOM.from_weights(weights)))
    assert 0.25 < skewed.norm(np.median(weights[..., 0])) < 0.5
    assert_allclose(even.norm([0.25, 0.5]), [0.25, 0.5])
    skewed.figure.savefig(io.BytesIO())
