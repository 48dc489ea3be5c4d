"""Cluster 178 wines by their chemistry, and compare the clusters with the three cultivars.

The UCI Wine data ships with scikit-learn. Writes clustering.png and wine-planes.png.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

import kohonen_rs as kr
from kohonen_rs import plot

X, cultivar = load_wine(return_X_y=True, as_frame=True)
model = kr.SOMClustering(3, kr.SOM(topology="hexagonal", scale="standard"), random_state=0).fit(X)
som = model.som_

agreement = adjusted_rand_score(cultivar, model.labels_)
print(f"adjusted Rand index against the cultivars: {agreement:.2f}")
print(X.groupby(model.labels_).mean().T.round(2))

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
plot.umatrix(som, ax=axes[0]).set_title("U-matrix")
plot.clusters(som, model.clusters_, ax=axes[1]).set_title("clusters")
plot.class_shares(som, X, cultivar, ax=axes[2]).set_title("cultivars")
figure.savefig("clustering.png", dpi=80)

planes = plot.component_planes(som, ["alcohol", "flavanoids", "color_intensity", "proline"])
planes[0].figure.savefig("wine-planes.png", dpi=80)
