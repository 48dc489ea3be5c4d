import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import kohonen_rs as kr

ODD_VALUES = [0, np.nan, np.inf, 1e-40, 1e-300, 1e30, 1e300]


@st.composite
def images(draw):
    """Small images of every kind, in absurd units and with absurd values among their own."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(["depth", "heights", "points"]))
    shape = draw(st.integers(1, 45)), draw(st.integers(1, 45)), 3 if kind == "points" else 1
    values = 2 + draw(st.sampled_from([0, 1e-3, 1])) * rng.uniform(-2, 2, shape)
    values *= draw(st.sampled_from([1, 1, 1e-12, 1e12]))
    odd = rng.random(shape) < draw(st.sampled_from([0, 0.02, 0.3, 1]))
    values[odd] = rng.choice(ODD_VALUES, odd.sum())
    with np.errstate(all="ignore"):
        values = values.astype(draw(st.sampled_from(["f4", "f8", "u2"])))
    size = draw(st.sampled_from([50, 50, 1e-3, 1e9, 1e-15, 1e15]))
    if kind == "depth":
        return kr.RangeImage.from_depth(values, fx=size, cx=draw(st.sampled_from([None, 1e7])))
    if kind == "heights":
        return kr.RangeImage.from_heights(values, (size, draw(st.sampled_from([size, 1]))))
    return kr.RangeImage.from_points(values)


def is_in_range(image):
    try:
        return bool(image.noise)
    except ValueError:
        return False


def test_repeated_points_give_finite_curvature():
    points = np.random.default_rng(0).choice([0, 1e-40, 2, 2], (40, 40, 3))
    f = kr.surface_features(kr.RangeImage.from_points(points, viewpoint=(0, 0, 0)), "normals")
    assert f.valid.any()
    assert np.isfinite(f.gaussian_curvature[f.valid]).all()


def test_a_unit_beyond_float32_is_refused():
    with pytest.raises(ValueError, match="use a unit"):
        kr.surface_features(kr.RangeImage.from_depth(np.full((9, 9), 1e-20), fx=50))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(images(), st.sampled_from(["forms", "normals"]), st.sampled_from([5, 7, 31, "auto"]))
def test_features_are_sound_on_any_image(image, curvature, window):
    assume(is_in_range(image))
    f = kr.surface_features(image, curvature, window=window)
    assert not (f.valid & np.isnan(image.points[..., 2])).any()
    np.testing.assert_allclose(np.linalg.norm(f.normals[f.valid], axis=-1), 1, atol=1e-3)
    assert (np.isfinite(f.mean_curvature + f.gaussian_curvature) == f.valid).all()
    assert ((f.surface_types() > 0) == f.valid).all()
    assert f.edges().max() <= 3


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    images(),
    st.sampled_from(
        [
            {"level": "planes", "min_size": 1},
            {"level": "objects"},
            {"method": "features", "layers": 3},
            {"method": "features", "layers": 3, "refine": False},
        ]
    ),
)
def test_segmentation_is_sound_on_any_image(image, options):
    assume(is_in_range(image))
    s = kr.segment(image, **options)
    assert not s.labels[np.isnan(image.points[..., 2])].any()
    assert [region.size for region in s.regions] == np.bincount(s.labels.ravel())[1:].tolist()
    assert s.tree.closed.sum() == s.n_regions >= s.join_coplanar().n_regions
    assert json.loads(json.dumps(s.to_dict()))["shape"] == list(image.shape)
    if s.n_regions:
        assert ((s.cut(1).labels == 1) == (s.labels > 0)).all()


def run_script(body):
    head = "import os, signal, sys, threading, numpy as np, kohonen_rs as kr\n"
    head += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script = head + textwrap.dedent(body)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_features_part_way():
    output = run_script("""
        image = kr.RangeImage.from_heights(np.random.default_rng(0).random((4000, 2000), "f4") * 9)
        out = *(np.zeros((4000, 2000, 3)[:n], "f4") for n in (3, 2, 2)), np.zeros((4000, 2000), "?")
        def interrupt_once_started():
            while not out[3][0, 0]:
                pass
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt_once_started).start()
        try:
            kr.surface_features(image, window=31, out=out, n_jobs=1)
        except KeyboardInterrupt:
            print(out[3][-1].any())
    """)
    assert output == ["False"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
def test_too_little_memory_is_a_memory_error():
    output = run_script("""
        import resource
        z = np.random.default_rng(0).random((1500, 1500), "f4")
        image = kr.RangeImage.from_heights(np.where(z < 0.3, np.nan, z))
        segment, features = kr.segment, kr.surface_features
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        for spare, call in [(20, features)] + [(spare, segment) for spare in range(20, 68, 3)]:
            resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20, resource.RLIM_INFINITY))
            try:
                call(image, n_jobs=1)
                print("done")
            except MemoryError:
                print("refused")
    """)
    assert len(output) == 17  # how much room is enough depends on the allocator
    assert output[:10] == ["refused"] * 10


def test_scikit_learn_is_not_imported():
    output = run_script("""
        kr.segment(kr.RangeImage.from_heights(np.eye(30)), method="features").regions
        print("sklearn" in sys.modules, "matplotlib" in sys.modules)
    """)
    assert output == ["False", "False"]
