"""Estimators from files."""

from typing import Any

from kohonen_rs.estimators import model_file
from kohonen_rs.estimators.avq import AVQ
from kohonen_rs.estimators.counter_propagation import CounterPropagation
from kohonen_rs.estimators.lvq import LVQ
from kohonen_rs.estimators.som import SOM
from kohonen_rs.estimators.som_classifier import SOMClassifier
from kohonen_rs.estimators.som_clustering import SOMClustering
from kohonen_rs.models import som_pak
from kohonen_rs.support.atomic import PathLike

CLASSES = {
    cls.__name__: cls for cls in (SOM, SOMClustering, SOMClassifier, AVQ, LVQ, CounterPropagation)
}


def load(path: PathLike) -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run.

    Raises `ValueError` if the file is damaged, is no model, or comes from a later release.
    """
    return model_file.load(path, CLASSES.__getitem__)


def read_som_pak(path: PathLike, *, encoding: str | None = None) -> Any:
    """Read a map (`.cod`) as a fitted `SOM`, or data (`.dat`) as `(X, labels)`.

    `X` is (rows, components), with NaN for a missing value. `labels` is (rows,): each row's labels
    joined by spaces, or "". A map has them as `unit_labels_`, in its shape. An LVQ_PAK codebook has
    no lattice, so it is read as data. The qualifiers `weight=` and `fixed=` are skipped.
    """
    return som_pak.read(path, encoding, SOM)
