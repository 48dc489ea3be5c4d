"""Embeddings beside SuperKMeans and faiss, sparse texts beside sparse-som and SciPy, and huge maps.

    python benches/som_large.py [quantize embeddings sparse million features serial]

The first two download the token embeddings of two public language models. `serial` reports the
share of each call that one thread does alone, and needs two idle cores.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse as sp
from som_workloads import patches, photos
from timing import anonymous_megabytes, peak_megabytes, seconds

import kohonen_rs as kr

GPT2 = "distilbert/distilgpt2"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
once = partial(seconds, budget=0, least=1)


def tokens(model: str) -> np.ndarray:
    """Unit-length rows: 50,257 × 768 of GPT-2, or 250,037 × 384 of MiniLM."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        names = file.keys()
        X = file.get_tensor(next(name for name in names if "wte" in name or "word_emb" in name))
    return np.float32(X / np.linalg.norm(X, axis=1, keepdims=True))


def corpus(rows: int = 50_000, terms: int = 30_000) -> tuple[sp.csr_matrix, np.ndarray]:
    """Simulated tf-idf: Zipf's law over common words, a main topic and a lesser one, of 60."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, topics = np.random.default_rng(0), 60
    text = np.repeat(np.arange(rows), rng.integers(40, 200, rows))
    sources = np.c_[np.full(rows, topics), rng.integers(topics, size=(rows, 2))]
    source = sources[text, rng.choice(3, len(text), p=[0.45, 0.4, 0.15])]
    ranked = np.array([rng.permutation(terms) for _ in range(topics + 1)])
    word = ranked[source, (terms ** rng.random(len(text))).astype(int) - 1]
    counts = sp.csr_matrix((np.ones(len(text), np.float32), (text, word)), (rows, terms))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts), sources[:, 1]


def compare(name: str, ours: float, peer: str, theirs: float, more: str = "") -> None:
    print(f"{name}: {ours:.3g} s, {peer} {theirs:.3g} s, {theirs / ours:.1f}×{more}", flush=True)


def quantize() -> None:
    from superkmeans import SuperKMeans

    flat = {"hierarchical": False, "sampling_fraction": 1.0}
    refined = {"hierarchical": True, "iters_refinement": 2}
    for model, count, thorough in (GPT2, 1024, flat), (MINILM, 4096, refined):
        X = tokens(model)
        for epochs, options in ("auto", thorough), ("fast", {"hierarchical": True}):
            start = time.perf_counter()
            centers = SuperKMeans(count, X.shape[1], **options).train(X)
            theirs, avq = time.perf_counter() - start, kr.AVQ(count, epochs=epochs, random_state=0)
            ours = once(partial(avq.fit, X))
            error, peer_error = (
                np.mean(kr.winners(X, book, return_distance=True)[1] ** 2, dtype=float)
                for book in (avq.prototypes_, centers)
            )
            name = f"{X.shape}, AVQ({count}, epochs={epochs!r})"
            compare(name, ours, "SuperKMeans", theirs, f"; error ×{error / peer_error:.4f}")


def embeddings() -> None:
    import faiss

    X, som = tokens(MINILM), kr.SOM((96, 96), random_state=0)
    ours, part = once(partial(som.fit, X)), X[::10].copy()
    search = 10 * seconds(partial(faiss.knn, part, som.weights_.reshape(-1, X.shape[1]), 1))
    compare("a default fit of 96×96", ours, "one faiss search", search)
    before = anonymous_megabytes()
    added = peak_megabytes(partial(kr.SOM((96, 96)).fit, X)) - before
    print(f"it adds {added:.0f} MB to an input of {X.nbytes / 1e6:.0f} MB")
    for model in som, kr.SOM((96, 96), epochs=10, random_state=0).fit(X):
        errors = model.quantization_error(part), model.topographic_error(part)
        print(f"epochs={model.epochs!r}: QE {errors[0]:.4f}, TE {errors[1]:.3f}")


def sparse() -> None:
    from sparse_som import BSom

    def purity(units: np.ndarray) -> float:
        return sp.csr_matrix((np.ones(len(units)), (units, topic))).max(axis=1).sum() / len(units)

    X, topic = corpus()
    peer = BSom(20, 20, X.shape[1])
    theirs, peer_purity = once(partial(peer.train, X, 10)), purity(peer.bmus(X) @ [20, 1])
    for epochs in 10, "auto":
        som = kr.SOM((20, 20), epochs=epochs, random_state=0)
        ours = once(partial(som.fit, X))
        purities = f"; purity {purity(som.predict(X)):.3f} and {peer_purity:.3f}"
        compare(f"epochs={epochs!r}", ours, "sparse-som", theirs, purities)
    units = som.weights_.reshape(-1, X.shape[1])
    turned, half_norms = units.T.copy(), (units**2).sum(1) / 2
    theirs = seconds(lambda: (X @ turned - half_norms).argmax(1))
    compare("search", seconds(partial(kr.winners, X, units)), "SciPy", theirs)


def million() -> None:
    """A million units on the 4×4 patches of some photos, turned four ways."""
    images = photos("astronaut", "chelsea", "coffee", "rocket")
    X = np.float32(patches([np.rot90(image, turn) for image in images for turn in range(4)], 4))
    som = kr.SOM((1000, 1000), random_state=0)
    fit, predict = once(partial(som.fit, X)), once(partial(som.predict, X))
    print(f"{len(X)} rows: fit {fit:.1f} s, predict {predict:.1f} s, {fit / predict:.1f}×")


def features() -> None:
    rng = np.random.default_rng(0)
    tables = (rng.standard_normal((1000, width), np.float32) for width in (2000, 20_000))
    narrow, wide = (seconds(partial(kr.SOM().fit, X)) for X in tables)
    print(f"2,000 features {narrow:.3f} s, 20,000 features {wide:.3f} s, {wide / narrow:.1f}×")


def serial_share(run: Callable[[], object]) -> float:
    """On two threads, the caller works as much as its helper, plus all that is serial."""
    run()
    caller, both = time.thread_time(), time.process_time()
    run()
    caller, both = time.thread_time() - caller, time.process_time() - both
    return (2 * caller - both) / both


def serial() -> None:
    rng, texts = np.random.default_rng(0), corpus()[0]
    spread = np.arange(1, 385, dtype=np.float32) ** -0.5
    dense = rng.standard_normal((100_000, 384), np.float32) * spread
    calls = {
        "SOM((100, 100)), 384 features": (kr.SOM((100, 100), n_jobs=2), dense),
        "SOM((100, 100)), 8 features": (kr.SOM((100, 100), n_jobs=2), dense[:, :8].copy()),
        "AVQ(2048), 384 features": (kr.AVQ(2048, n_jobs=2), dense),
        "SOM((20, 20)), sparse": (kr.SOM((20, 20), n_jobs=2), texts),
    }
    for name, (model, X) in calls.items():
        fit, predict = (serial_share(partial(call, X)) for call in (model.fit, model.predict))
        print(f"{name}: fit {fit:.0%}, predict {predict:.0%}", flush=True)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (quantize, embeddings, sparse, million, features, serial)}
    for part in sys.argv[1:] or parts:
        parts[part]()
