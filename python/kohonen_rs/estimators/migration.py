"""Bringing the fitted attributes of older model files and pickles up to date.

No other code has to ask whether an attribute exists.
"""

from typing import Any

import numpy as np

from kohonen_rs.clusters.survey import Survey
from kohonen_rs.data.columns import Columns
from kohonen_rs.data.encoding import Encoding
from kohonen_rs.learning.class_distances import USUAL_STEEPNESS
from kohonen_rs.learning.online import Center, Memory
from kohonen_rs.learning.statistics import Moments, Seen

VERSION = 2


def up_to_date(attributes: dict[str, Any], version: int) -> dict[str, Any]:
    """The attributes of one estimator as this release has them. Other entries pass through."""
    if version > VERSION:
        raise ValueError(f"this model has format version {version}; upgrade kohonen_rs")
    is_fitted = "n_features_in_" in attributes
    return _from_version_1(dict(attributes)) if version == 1 and is_fitted else attributes


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    names, labels = state.pop("feature_names_in_", None), state.pop("column_labels_", None)
    columns = None if labels is None else Columns(labels, named=False)
    columns = columns if names is None else Columns(list(names), named=True)
    state["encoding_"] = Encoding(state.pop("n_features_in_"), columns)
    if "prototype_classes_" in state:
        return state | {"projection_": None, "steepness_": USUAL_STEEPNESS}
    if "memory_" not in state:
        return state

    is_map = "weights_" in state
    units = state["weights_" if is_map else "prototypes_"]
    weight, rows, moments = state.get("seen_", Seen())
    empty = np.asarray(state.get("empty_columns_", []), np.intp)
    memory = state["memory_"]  # A map from weights had none.
    state |= {
        "memory_": Memory(*memory) if memory else Memory.blank(units[..., 0].size),
        "seen_": Seen(weight, rows, None if moments is None else Moments.from_flat(moments)),
        "wins_": state.get("wins_", np.zeros(units.shape[:-1])),
        # The list used to stay as it was when `partial_fit` brought values for a column.
        "empty_columns_": empty[~units.reshape(-1, units.shape[-1])[:, empty].any(axis=0)],
    }
    if is_map:
        state["survey_"] = Survey(state.pop("wins_"))
        absent = dict.fromkeys(["unit_labels_", "clusters_", "table_columns_"])
        return {**absent, "missing_codes_": [], "table_header_": True, **state}
    center = state.get("center_")
    return state | {"center_": center and Center(*center), "idle_": np.zeros(len(units))}
