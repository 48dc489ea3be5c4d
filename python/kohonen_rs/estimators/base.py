"""What ties a model to scikit-learn."""

from typing import Any

from sklearn.base import BaseEstimator

from kohonen_rs.models.base import Model


class Estimator(Model, BaseEstimator):  # type: ignore[misc]
    """A model with `get_params`, `set_params` and tags."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
