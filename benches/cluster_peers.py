"""Clustering beside its peers: the figures of docs/clustering.md.

    python benches/cluster_peers.py quality [FOLDER ...]
    python benches/cluster_peers.py speed
    python benches/cluster_peers.py picture docs/images/link-clusters.png

Each .npz file in the folders has rows `X`, integer classes `y` (−1: none) and a `family`. Without a
folder, a few sets that come with scikit-learn are used.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn import cluster, datasets, mixture, neighbors
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from som_workloads import cytometry
from timing import seconds

import kohonen_rs as kr

LEIDEN_RESOLUTION = 0.3
"""On these sets it does better than the usual 1."""


def leiden(X):
    """On the graph of each row's 15 nearest others."""
    import igraph

    edges = np.column_stack(neighbors.kneighbors_graph(X, 15).nonzero())
    graph = igraph.Graph(len(X), edges.tolist()).simplify()
    found = graph.community_leiden("modularity", resolution=LEIDEN_RESOLUTION)
    return np.array(found.membership)


def flowsom_recipe(X, count):
    """FlowSOM's steps with this library's map: 10 × 10 units, grouped by average linkage."""
    som = kr.SOM((10, 10), algorithm="online", epochs=10, sigma=(3, 0.1), random_state=0).fit(X)
    linkage = cluster.AgglomerativeClustering(count, linkage="average")
    return linkage.fit_predict(som.weights_.reshape(100, -1))[som.predict(X)]


def spectral(X, count):
    model = cluster.SpectralClustering(count, affinity="nearest_neighbors", random_state=0)
    return model.fit_predict(X)


METHODS = {
    "given: SOMClustering": lambda X, n: kr.SOMClustering(n).fit_predict(X),
    "given: k-means": lambda X, n: cluster.KMeans(n, n_init=10, random_state=0).fit_predict(X),
    "given: Gaussian mixture": lambda X, n: mixture.GaussianMixture(n, random_state=0).fit_predict(
        X
    ),
    "given: spectral": spectral,
    "given: FlowSOM's recipe": flowsom_recipe,
    "chosen: SOMClustering": lambda X, _: kr.SOMClustering("auto").fit_predict(X),
    "chosen: Leiden": lambda X, _: leiden(X),
    "chosen: HDBSCAN": lambda X, _: cluster.HDBSCAN(15, copy=True).fit_predict(X),
}


def labelled_sets(folders):
    for folder in folders:
        for file in map(np.load, sorted(Path(folder).glob("*.npz"))):
            yield str(file["family"]), file["X"], file["y"]
    if not folders:
        yield "tables", *datasets.load_digits(return_X_y=True)
        for load in datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer:
            yield "tables", scale(load().data), load().target
        yield "shapes", *datasets.make_moons(1000, noise=0.08, random_state=0)
        yield "shapes", *datasets.make_circles(1500, noise=0.05, factor=0.5, random_state=0)


def quality(*folders):
    """The mean adjusted Rand index in each family, and the processor time for all sets."""
    sets = list(labelled_sets(folders))
    for name, method in METHODS.items():
        scores, spent = defaultdict(list), 0.0
        for family, X, y in sets:
            start = time.process_time()
            found = method(X.astype(float), int(y.max()) + 1)
            spent += time.process_time() - start
            scores[family].append(adjusted_rand_score(y[y >= 0], found[y >= 0]))
        means = (f"{family} {np.mean(each):.2f}" for family, each in sorted(scores.items()))
        print(name, *means, f"{spent:.2f} s", sep=" | ", flush=True)


def speed():
    X = cytometry(1_000_000, 32, 0)
    for model in kr.SOMClustering("auto"), cluster.KMeans(24, n_init=1, random_state=0):
        print(f"{model}: {seconds(lambda model=model: model.fit(X)):.2f} s")


def picture(path):
    from matplotlib import pyplot

    som = kr.SOMClustering("auto").fit(datasets.load_digits().data).som_
    figure, axes = pyplot.subplots(
        1, 3, figsize=(12, 4.2), width_ratios=[4, 4, 5], layout="constrained"
    )
    clusters = som.cluster()
    for name, ax in zip(["clusters", "cluster_tree", "link_graph"], axes, strict=True):
        getattr(kr.plot, name)(som, clusters, ax=ax).set_title(f"plot.{name}")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    {"quality": quality, "speed": speed, "picture": picture}[sys.argv[1]](*sys.argv[2:])
