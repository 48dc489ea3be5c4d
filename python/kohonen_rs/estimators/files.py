"""Estimators from model files."""

from typing import Any

from kohonen_rs.estimators import (  # noqa: F401  Importing an estimator admits it to model files.
    avq,
    counter_propagation,
    lvq,
    model_file,
    som,
    som_classifier,
    som_clustering,
)
from kohonen_rs.support.atomic import PathLike


def load(path: PathLike) -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run.

    Raises `ValueError` if the file is damaged, is no model, or comes from a later release.
    """
    return model_file.load(path)
