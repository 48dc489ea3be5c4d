"""Dask collections, on threads and on a real cluster of two processes."""

import contextlib
import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr

X = np.random.default_rng(0).normal(size=(12_000, 4)).cumsum(1)
X[::50, 2], X[7] = np.nan, np.nan
WEIGHTS = np.arange(len(X)) % 3
NAMES = list("abcd")


def fit(rows, weights=WEIGHTS, **params):
    return kr.SOM((4, 4), scale="standard", random_state=0, **params).fit(
        rows, sample_weight=weights
    )


def unknown_lengths():
    padded = da.from_array(np.vstack([np.full((900, 4), 99.0), X]), (900, 4))
    return padded[padded[:, 0] != 99]


@pytest.mark.parametrize(
    "make",
    [
        lambda: da.from_array(X, ((1, 0, 7000, 4999), (4,))),
        lambda: da.from_array(X, (1000, 3)),
        unknown_lengths,
        lambda: dd.from_pandas(pd.DataFrame(X, columns=NAMES), npartitions=3),
    ],
    ids=["uneven and empty", "split columns", "unknown lengths", "frame"],
)
@pytest.mark.parametrize("direct_bytes", [0, 10**9])
def test_any_chunks_give_the_map_in_memory(make, direct_bytes, monkeypatch):
    monkeypatch.setattr("kohonen_rs.data.distributed._DIRECT_BYTES", direct_bytes)
    expected, som = fit(X), fit(make(), da.from_array(WEIGHTS, 5000))
    assert_allclose(som.weights_, expected.weights_, atol=1e-9)
    for method in som.predict, som.transform, som.quantize, som.score_samples:
        assert_array_equal(method(make()).compute(), method(X))
    assert_array_equal(som.hits(make()), som.hits(X))
    assert som.topographic_error(make()) == pytest.approx(som.topographic_error(X))


def test_answers_stay_lazy():
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    som = fit(pd.DataFrame(X, columns=NAMES))
    frame = dd.from_pandas(pd.DataFrame(X, columns=NAMES), npartitions=3)[NAMES[::-1]]
    with dask.config.set(scheduler=refuse):
        lazy = [
            method(rows)
            for method in (som.predict, som.transform, som.quantize)
            for rows in (frame, unknown_lengths())
        ]
    assert_array_equal(lazy[0].compute(), som.predict(X))


def test_online_training_is_refused():
    with pytest.raises(ValueError, match="Dask"):
        fit(da.from_array(X), algorithm="online")


def killer(folder):
    """A block reader that kills its worker once, well into a fit. A closure, so it can be sent."""

    def read(block):
        with Path(folder, "reads").open("a") as log:
            log.write(".")
        if Path(folder, "reads").stat().st_size >= 30:
            with contextlib.suppress(FileExistsError):
                Path(folder, "killed").touch(exist_ok=False)
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    return read


def test_a_cluster_gives_the_same_map_even_if_a_worker_dies(tmp_path):
    rows, expected = da.from_array(X, (2000, 4)), fit(X)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        som = fit(rows.persist())
        assert_allclose(som.weights_, expected.weights_, atol=1e-9)
        assert_array_equal(som.predict(rows).compute(), expected.predict(X))
        # Empty blocks and column splits must not shift the blocks that share a task.
        for chunks in ((1, 0, 3000, 4000, 4999), (4,)), (3000, 2):
            (held := da.from_array(X, chunks).persist()).compute()
            assert_allclose(fit(held).weights_, expected.weights_, atol=1e-9)
        survivor = fit(rows.map_blocks(killer(str(tmp_path)), meta=X[:0]))
    assert (tmp_path / "killed").exists()
    assert_allclose(survivor.weights_, expected.weights_, atol=1e-9)
