"""The plots of a map, on the UCI handwritten digits that scikit-learn ships. Writes gallery.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import kohonen_rs as kr
from kohonen_rs import plot

X, digit = load_digits(return_X_y=True)
som = kr.SOM((9, 10), topology="hexagonal", random_state=0).fit(X)
clusters = som.cluster(10)

figure, grid = plt.subplots(3, 3, figsize=(11, 8.4), layout="constrained")
axes = iter(grid.ravel())
borders = plot.cluster_borders(som, clusters, ax=plot.umatrix(som, ax=next(axes)))
borders.set_title("umatrix, cluster_borders")
plot.umatrix(som, expanded=True, ax=next(axes)).set_title("umatrix(expanded=True)")
plot.hits(som, X, ax=next(axes)).set_title("hits")
plot.labels(som, X, digit, ax=next(axes)).set_title("labels")
plot.class_shares(som, X, digit, ax=next(axes)).set_title("class_shares")
plot.clusters(som, clusters, ax=next(axes)).set_title("clusters")
plot.prototype_images(som, (8, 8), ax=next(axes)).set_title("prototype_images")
ink = som.summarize(X, X.sum(axis=1), "median")
plot.heatmap(som, ink, label="median ink", ax=next(axes)).set_title("heatmap")
plot.learning_curve(som, ax=next(axes)).set_title("learning_curve")
figure.savefig("gallery.png", dpi=72)
