"""Maps on data that is larger than memory, on a cluster, and at ten times the size.

    python benches/som_scaling.py file FOLDER [GIGABYTES]
    python benches/som_scaling.py dask [ROWS]
    python benches/som_scaling.py growth [WORKLOAD...]

Memory is the process's anonymous memory, so it needs Linux.
"""

import sys
import tempfile
from functools import partial

import numpy as np
from som_workloads import WORKLOADS, cytometry
from timing import anonymous_megabytes, peak_megabytes, seconds

import kohonen_rs as kr

FEATURES, BLOCK = 32, 1_000_000


def cells(rows: int = BLOCK) -> np.ndarray:
    return np.random.default_rng(0).permutation(cytometry(rows, FEATURES, 0))


def fit(X: object, shape: object = (10, 10), **params: object) -> kr.SOM:
    return kr.SOM(shape, random_state=0, **params).fit(X)


def file(folder: str, gigabytes: str = "10") -> None:
    block = cells()
    in_memory = np.tile(block, (8, 1))
    memory_speed = len(in_memory) / seconds(partial(fit, in_memory))
    with tempfile.NamedTemporaryFile(dir=folder) as stored:
        for _ in range(round(float(gigabytes) * 1e9 / block.nbytes)):
            block.tofile(stored.file)
        del block, in_memory
        X = np.memmap(stored.name, np.float32, "r").reshape(-1, FEATURES)
        peak, speed = peak_megabytes(partial(fit, X)), len(X) / seconds(partial(fit, X))
        print(
            f"{X.nbytes / 1e9:.1f} GB: {speed / 1e6:.1f} M rows/s,",
            f"{speed / memory_speed:.0%} of in-memory",
        )
        print(f"peak anonymous memory of the process: {peak:.0f} MB")


def dask(rows: str = "20_000_000") -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    block, copies = cells(), int(rows) // BLOCK
    X = np.tile(block, (copies, 1))
    settings = {"defaults": {"shape": "auto"}, "10×10, epochs=10": {"epochs": 10}, "10×10": {}}
    local = {
        name: seconds(partial(fit, X, n_jobs=2, **params)) for name, params in settings.items()
    }
    del X
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        pieces = da.zeros((copies * BLOCK, FEATURES), dtype=np.float32, chunks=(BLOCK, FEATURES))
        X = pieces.map_blocks(lambda _: cells(), meta=block[:0]).persist()
        wait(X)
        for name, params in settings.items():
            remote = seconds(partial(fit, X, **params))
            print(
                f"{name}: two workers {remote:.2f} s,",
                f"two threads {local[name]:.2f} s, {local[name] / remote:.0%}",
            )


def growth(*names: str) -> None:
    """Memory is what `fit` and `predict` add to the process."""
    for name in names or [name for name in WORKLOADS if name != "mnist"]:
        w, figures = WORKLOADS[name](), []
        for X in w.X, np.tile(w.X, (10, 1)):
            som = kr.SOM(w.shape, epochs=10)
            run = partial(som.fit_predict, X)
            before = anonymous_megabytes()
            figures.append((peak_megabytes(run) - before, seconds(run, 0.3, 1)))
        (small_memory, small_time), (memory, time) = figures
        print(
            f"{name}: time ×{time / small_time:.1f};",
            f"memory {small_memory:.0f} MB, then {memory:.0f} MB",
        )


if __name__ == "__main__":
    {"file": file, "dask": dask, "growth": growth}[sys.argv[1]](*sys.argv[2:])
