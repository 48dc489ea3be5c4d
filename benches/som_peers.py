"""Winner search and map training beside the fastest peers, as a Markdown table.

    pip install -r benches/requirements.txt
    python benches/som_peers.py [digits pixels feat8 cyto mnist bigmap]

The mnist workload needs `MNIST_IMAGES`, the path of `t10k-images-idx3-ubyte.gz`.
"""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial

import faiss
import numpy as np
from numbasom import SOM as NumbaSOM
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans
from som_workloads import EPOCHS, WORKLOADS, Array, Indices, Workload
from sparse_som import Som, cooling, topology
from threadpoolctl import ThreadpoolController
from timing import seconds

import kohonen_rs as kr

faiss.cvar.distance_compute_blas_threshold = 20  # otherwise small inputs take a slow path
RATE = 0.5, 0.01
POOLS = ThreadpoolController()
Run = Callable[[], object]


def faiss_winners(X: Array, W: Array) -> Indices:
    return faiss.knn(np.asarray(X, np.float32), np.asarray(W, np.float32), 1)[1][:, 0]


def faiss_som(w: Workload, start: Array) -> Array:
    with POOLS.select(prefix="libscipy_openblas").limit(limits=1):  # it would spin against faiss
        return w.batch_som(start, faiss_winners)


def race(ours: Run, **peers: Run) -> str:
    theirs, name = min((seconds(run), name) for name, run in peers.items())
    own = seconds(ours)
    return f"{1000 * own:.3g} | {1000 * theirs:.4g} {name} | {theirs / own:.1f}×"


def search(X: Array, W: Array) -> str:
    kmeans = KMeans(len(W), init=W, n_init=1, max_iter=1).fit(np.tile(W, (2, 1)))
    kmeans.cluster_centers_ = W
    peers = {"faiss": partial(faiss_winners, X, W), "scikit-learn": partial(kmeans.predict, X)}
    return race(partial(kr.winners, X, W), **peers)


def quality(w: Workload, ours: Array, theirs: Array) -> str:
    (qe, te), (peer_qe, peer_te) = w.quality(ours), w.quality(theirs)
    return f" | {qe / peer_qe:.3f} | {te - peer_te:+.3f}"


def online(w: Workload, start: Array) -> str:
    rows, (first, last), decay = csr_matrix(w.X), w.sigma, cooling.EXPONENTIAL
    peer = Som(*w.shape, w.X.shape[1], topology.RECT)

    def sparse_som() -> None:
        peer.codebook = start.reshape(*w.shape, -1).astype(float)
        peer.train(rows, len(w.X), 2 * first, RATE[0], 2 * last, RATE[1], 0.5, decay, decay)

    def numbasom() -> None:
        with redirect_stdout(io.StringIO()):
            NumbaSOM(w.shape).train(w.X, len(w.X))

    som = kr.SOM(
        w.shape, algorithm="online", epochs=1, sigma=w.sigma, learning_rate=RATE, init=start
    )
    times = race(lambda: som.fit(w.X), **{"sparse-som": sparse_som, "numbasom": numbasom})
    return times + quality(w, som.weights_, peer.codebook)


def compare(w: Workload) -> Iterator[tuple[str, str]]:
    start, rng = w.start(), np.random.default_rng(0)
    reference = faiss_som(w, start)
    for dtype in np.float32, np.float64:
        yield f"search, {dtype.__name__}", search(w.X.astype(dtype), reference.astype(dtype))
    yield "search, noise", search(*(rng.random(like.shape, np.float32) for like in (w.X, start)))
    same_work = kr.SOM(w.shape, epochs=EPOCHS, sigma=w.sigma, init=start)
    for name, som in ("batch", same_work), ("defaults", kr.SOM(w.shape, random_state=0)):
        times = race(partial(som.fit, w.X), faiss=partial(faiss_som, w, start))
        yield name, times + quality(w, som.weights_, reference)
    yield "online", online(w, start)


if __name__ == "__main__":
    names = [name for name in WORKLOADS if name != "mnist" or "MNIST_IMAGES" in os.environ]
    print("| Workload | Task | Ours, ms | Fastest peer, ms | Speed | QE ratio | TE difference |")
    print("|---" * 7 + "|")
    for name in sys.argv[1:] or names:
        for task, result in compare(WORKLOADS[name]()):
            no_quality = " | |" * task.startswith("search")
            print(f"| {name} | {task} | {result} |{no_quality}", flush=True)
