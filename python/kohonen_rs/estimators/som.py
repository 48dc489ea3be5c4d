"""The self-organising map as a scikit-learn transformer."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from kohonen_rs.data.convert import Floats
from kohonen_rs.estimators.base import Estimator
from kohonen_rs.models.map import Map


class SOM(TransformerMixin, Map, Estimator):  # type: ignore[misc]
    """A self-organising map: units on a lattice that learn to cover the data in order.

    Parameters
    ----------
    shape : (n,), (rows, cols), any N-D shape, or "auto" for about 5 √rows units (at most 2,500)
    topology : "rectangular" or "hexagonal"
    connectivity : 8 or 4; which units of a rectangular lattice count as neighbors
    periodic : whether the edges wrap; one flag, or one for each axis
    neighborhood : "gaussian", "bubble", "mexican_hat" or "triangle"
    algorithm : "batch" or "online"
    epochs : passes over all rows. "auto" chooses, and lets early batch epochs see a sample.
    steps : the length of the online schedule in rows; overrides `epochs`
    tol : once sigma is final, go on until an epoch moves no unit farther than this
    sigma : (first, last) radius in lattice units; None chooses it from the shape
    learning_rate : (first, last), for online steps
    decay : "exponential", "linear" or "inverse"; how sigma and the learning rate fall
    init : "pca", "samples", "random", or an array (*shape, features) or (units, features)
    metric : "euclidean", "cosine", "manhattan" or "chebyshev"
    feature_weights : (features,), multiplies each feature's term in the distance
    scale : None, "standard" or "minmax". It is stored; `weights_` stay in the data's units.
    conscience : handicaps units that win often, in online steps; 1.0 suits any data
    shuffle : whether online steps take the rows in random order
    random_state : one seed gives the same map at every thread count
    n_jobs : threads; None means every core
    verbose : whether to show a progress bar

    Attributes
    ----------
    weights_ : (*shape, features)
    history_ : one record for each epoch: `epoch`, `quantization_error`, `rows` and, for
        batch epochs, `sigma`
    wins_ : shape `shape`, the weight of the rows that each unit won in the last epoch, and in
        `partial_fit` since
    offset_, scale_ : (features,), the stored scaling, or None
    """

    def transform(self, X: Any) -> Floats:
        """Each row's winner as its index along each axis, (rows, axes); NaN for an empty row."""
        table, book = self._search(X)
        shape = self._shape
        cells = np.indices(shape, table.dtype).reshape(len(shape), -1).T.copy()
        found: Floats = table.map_rows(
            partial(book.look_up, cells, np.nan), ((len(shape),), table.dtype)
        )
        return found

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns: "row" and "col", or "axis0" and so on."""
        axes = len(self.lattice_.shape)
        return np.array(["row", "col"] if axes == 2 else [f"axis{i}" for i in range(axes)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
