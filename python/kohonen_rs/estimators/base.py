"""What the estimators share: reading their input, and being saved, loaded and pickled."""

import inspect
import os
import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kohonen_rs.data import Table, as_table_like, with_categories
from kohonen_rs.data.convert import Floats, as_floats
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.estimators import model_file
from kohonen_rs.estimators.migration import VERSION, up_to_date
from kohonen_rs.learning.geometry import Space
from kohonen_rs.learning.history import Record
from kohonen_rs.learning.search import Codebook
from kohonen_rs.learning.setup import Setup, space_for
from kohonen_rs.support import checks
from kohonen_rs.support.atomic import PathLike

# A lock cannot be pickled or cloned, so it lives beside its estimator. A forked child has none of
# the threads that may have held one.
_LOCKS: "WeakKeyDictionary[Estimator, threading.RLock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The fitted state is the annotated attributes whose names end in an underscore.

    A fit sets all of them, and only once it has succeeded.
    """

    encoding_: Encoding
    """The columns of the training table, and how they become the features that are measured."""

    @property
    def codebook_(self) -> Codebook:
        """The units as they are searched: (units, features) after `encoding_`, in their space."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        self._require_fit()
        return self.encoding_.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns' names, if the training table was a frame whose labels are all text."""
        return np.array(self._labels(named=True), object)

    @property
    def column_labels_(self) -> list[str]:
        """In place of `feature_names_in_`, for a frame with other labels."""
        return self._labels(named=False)

    def prepare(self, X: Any) -> tuple[Table, Codebook]:
        """`X` as a table of the model's features, and the codebook to search its blocks with."""
        book = self.codebook_
        table = self._matched(X).threaded(book.n_jobs).encoded().for_search()
        return table, Codebook(book.weights, book.space, table.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a pickle-free file, which `kohonen_rs.load` reads."""
        with self._lock:
            self.check_state()
            model_file.save(self, path)

    def check_state(self) -> None:
        """Fail unless the fitted attributes make a working model. Saving and loading ask this."""
        self.predict(self._any_row())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoding_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {**super().__getstate__(), "format version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle gets the defaults of newer parameters, and is migrated like a file."""
        version = state.pop("format version", 1)
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | up_to_date(state, version))

    @property
    def _lock(self) -> "threading.RLock":
        """Held while the model goes on from its own state, or is written out."""
        return _LOCKS.setdefault(self, threading.RLock())

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _matched(self, X: Any) -> Table:
        """`X` with the columns of the training table, not yet encoded."""
        self._require_fit()
        return as_table_like(X, self.encoding_, type(self).__name__)

    def _any_row(self) -> Table:
        if self.codebook_.weights.shape[1] != self.encoding_.features:
            raise ValueError(f"its units do not have {self.encoding_.features} features")
        return with_categories(np.zeros((1, self.n_features_in_)))

    def _labels(self, named: bool) -> list[str]:
        self._require_fit()
        columns = self.encoding_.columns
        if columns is None or columns.named != named:
            raise AttributeError(f"the training table had no {'names' if named else 'such labels'}")
        return columns.labels


class UnitEstimator(Estimator):
    """An estimator that trains units itself, rather than holding a `SOM` that does."""

    metric: str = "euclidean"
    feature_weights: ArrayLike | None = None
    scale: str | None
    random_state: Any
    n_jobs: int | None

    offset_: NDArray[np.float64] | None
    scale_: NDArray[np.float64] | None
    history_: list[Record]

    _UNITS = "prototypes_"
    """The fitted attribute that holds the units in the data's own scale, (..., features)."""

    @property
    def space_(self) -> Space:
        """The metric with its feature weights and the stored scaling."""
        self._require_fit()
        space = space_for(self.encoding_, self.metric, self.feature_weights)
        return space._replace(offset=self.offset_, scale=self.scale_)

    @property
    def codebook_(self) -> Codebook:
        space, units = self.space_, self.encoding_.compressed(self._units)
        return Codebook(units, space, checks.jobs(self.n_jobs))

    def check_state(self) -> None:
        if not np.isfinite(self._units).all():
            raise ValueError(f"{self._UNITS} contains NaN or infinity")
        super().check_state()

    @property
    def _units(self) -> Floats:
        """(units, features), in the data's own scale."""
        self._require_fit()
        units = getattr(self, self._UNITS)
        return as_floats(units.reshape(-1, units.shape[-1]), self._UNITS)

    def _set_up(
        self, X: Any, weights: Any, *, moments: bool = False, stream: bool = False
    ) -> Setup:
        """The first table of training. Later rows of a `stream` may bring further categories."""
        plain = with_categories(X, with_unused=stream).weighted(weights).threaded(self.n_jobs)
        seed = checks.seed(self.random_state)
        return Setup.new(plain, self.metric, self.feature_weights, self.scale, seed, moments)

    def _keep(self, setup: Setup, units: Floats, history: list[Record], dtype: Any = None) -> None:
        """Store the outcome of training. This comes last, since it makes the model fitted."""
        encoding = setup.table.encoding
        setattr(self, self._UNITS, encoding.restored(units, dtype or setup.table.dtype))
        self.offset_, self.scale_, self.history_ = setup.space.offset, setup.space.scale, history
        self.encoding_ = encoding
