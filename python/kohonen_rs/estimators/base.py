"""What every estimator shares: reading its input, and being saved."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kohonen_rs.data import Table, as_table
from kohonen_rs.data.convert import column_names
from kohonen_rs.io import model_file
from kohonen_rs.io.atomic import PathLike


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A fit changes nothing until it has succeeded, when it calls `_publish`."""

    n_features_in_: int
    feature_names_in_: NDArray[np.object_]

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a pickle-free file, which `kohonen_rs.load` reads."""
        self._require_fit()
        model_file.save(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _check_loaded(self) -> None:
        """Fail if the attributes read from a file do not make a working model."""
        self.predict(np.zeros((1, self.n_features_in_)))

    def _publish(self, table: Table, **attributes: Any) -> None:
        """Replace all fitted attributes at once."""
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        state.update(attributes, n_features_in_=table.features)
        if table.names is not None:
            state["feature_names_in_"] = np.array(table.names, dtype=object)
        self.__dict__ = state

    def _table(self, X: Any) -> Table:
        """`X` with the features that the estimator was fitted on, in their order."""
        self._require_fit()
        known = vars(self).get("feature_names_in_")
        if known is not None and (names := column_names(X)) is not None:
            X = _aligned(X, names, known.tolist())
        table = as_table(X)
        if table.features != self.n_features_in_:
            raise ValueError(
                f"X has {table.features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table


def _aligned(frame: Any, names: list[str], known: list[str]) -> Any:
    if names == known:
        return frame
    if sorted(names) == sorted(known) and len(set(names)) == len(names):
        return frame.select(known) if hasattr(type(frame), "select") else frame[known]
    missing, unseen = sorted(set(known) - set(names)), sorted(set(names) - set(known))
    raise ValueError(
        "The feature names should match those that were passed during fit. "
        f"Missing from X: {missing}. Not seen in fit: {unseen}."
    )
