"""What every model shares: reading its input, and being saved."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kohonen_rs.data import Table, as_table
from kohonen_rs.data.columns import Columns, aligned
from kohonen_rs.estimators import model_file
from kohonen_rs.support.atomic import PathLike


class Model:
    """A fit changes nothing until it has succeeded, when it calls `_publish`."""

    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    column_labels_: list[str]
    """In place of `feature_names_in_`, for a frame whose labels are not all text."""

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a pickle-free file, which `kohonen_rs.load` reads."""
        self._require_fit()
        model_file.save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _after_loading(self) -> None:
        """Fail if the attributes read from a file do not make a working model."""
        raise NotImplementedError

    def _publish(self, table: Table, **attributes: Any) -> None:
        """Replace all fitted attributes at once."""
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        state.update(attributes, n_features_in_=table.features)
        if table.columns is not None and table.columns.named:
            state["feature_names_in_"] = np.array(table.columns.labels, dtype=object)
        elif table.columns is not None:
            state["column_labels_"] = table.columns.labels
        self.__dict__ = state

    def _columns(self) -> Columns | None:
        if (names := vars(self).get("feature_names_in_")) is not None:
            return Columns(names.tolist(), named=True)
        labels = vars(self).get("column_labels_")
        return None if labels is None else Columns(labels, named=False)

    def _table(self, X: Any) -> Table:
        """`X` with the features that the model was fitted on, in their order."""
        self._require_fit()
        table = as_table(X if isinstance(X, np.ndarray) else aligned(X, self._columns()))
        if table.features != self.n_features_in_:
            raise ValueError(
                f"X has {table.features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table
