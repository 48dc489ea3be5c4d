"""Estimators that train a map and give its units a meaning."""

from typing import Any

from sklearn.base import clone

from kohonen_rs.estimators.base import Estimator
from kohonen_rs.estimators.som import SOM
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support import checks


class OnMap(Estimator):
    """Its `encoding_` is that of its map."""

    som: SOM | None
    random_state: Any
    som_: SOM

    def set_params(self, **params: Any) -> Any:
        """As in scikit-learn. `som__shape` and the like also reach the default map."""
        if params.get("som", self.som) is None and any(name.startswith("som__") for name in params):
            params["som"] = SOM()
        return super().set_params(**params)

    def _new_map(self) -> SOM:
        """An unfitted clone of `som`, or a default map."""
        if not isinstance(self.som, SOM | None):
            raise TypeError(f"som must be a SOM or None; got {type(self.som).__name__}")
        som: SOM = SOM() if self.som is None else clone(self.som)
        if self.random_state is not None:
            som.random_state = checks.seed(self.random_state)
        return som

    @property
    def codebook_(self) -> Codebook:
        self._require_fit()
        return self.som_.codebook_

    def check_state(self) -> None:
        self._require_fit()
        self.som_.check_state()
        super().check_state()
