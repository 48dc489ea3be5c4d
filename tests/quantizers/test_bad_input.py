"""Valid input gives a finite model. Anything else does too, or an error that names the argument."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn.base import clone

import kohonen_rs as kr

MODELS = [
    kr.SOM((2, 3), epochs=2),
    kr.SOM(algorithm="online", epochs=2, conscience=1.0, scale="standard"),
    kr.SOM((3,), epochs=2, metric="cosine", neighborhood="mexican_hat", periodic=True),
    kr.SOM((2, 2), algorithm="online", epochs=2, metric="chebyshev", init="random"),
    kr.SOM((2, 2), epochs=2, scale="robust"),
    kr.AVQ(3, epochs=2),
    kr.AVQ(3, "dcl", epochs=2, schedule="harmonic", scale="minmax"),
    kr.LVQ(2, "lvq3", epochs=2),
    kr.LVQ(2, "glvq", epochs=2),
    kr.SOMClassifier(som=kr.SOM((2, 2), epochs=2)),
    kr.SOMClassifier("perceptron", som=kr.SOM((2, 2), epochs=2)),
    kr.CounterPropagation(3, epochs=2),
    kr.CounterPropagation((2, 2), normalize=True, epochs=2),
]
ODD_VALUES = [
    *(None, True, -1, 0, 1, 3, 10**400, 0.5, 1e300, np.nan, np.inf, 1j, "", "auto", b"x"),
    *((), (2,), (0, 1), (1e-300, 1), (2, "a"), [[1.0, 2.0]], {}, np.zeros((0, 2)), np.ones(2)),
]
TABLE_SHAPES = st.tuples(st.integers(1, 9), st.integers(1, 3))
ANY_TABLES = arrays.arrays(
    st.one_of(arrays.floating_dtypes(), arrays.scalar_dtypes()),
    TABLE_SHAPES | arrays.array_shapes(min_dims=0, min_side=0),
)
VALID_TABLES = st.one_of(
    arrays.arrays(arrays.integer_dtypes() | arrays.boolean_dtypes(), TABLE_SHAPES),
    arrays.arrays(np.float32, TABLE_SHAPES, elements=st.floats(-(2.0**50), 2.0**50, width=32)),
    arrays.arrays(np.float64, TABLE_SHAPES, elements=st.floats(-1e100, 1e100)),
)
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def fit_and_use(model, X, **weights):
    model.fit(X, np.arange(len(X) if np.ndim(X) else 1) % 2, **weights)
    assert np.isfinite(model.codebook_.weights).all()
    assert len(model.predict(X)) == len(X)


def complaint(model, X, **weights):
    """The message of a refused fit, which must leave the model unfitted, or None."""
    try:
        fit_and_use(model, X, **weights)
    except (ValueError, TypeError) as error:
        message = str(error)
    else:
        return None
    assert not hasattr(model, "n_features_in_")
    return message


@every_model
@settings(max_examples=40, deadline=None, derandomize=True)
@given(X=VALID_TABLES, weights=st.none() | st.lists(st.floats(1e-6, 1e6), min_size=9, max_size=9))
def test_a_valid_table_is_learned(model, X, weights):
    fit_and_use(clone(model), X, sample_weight=weights and weights[: len(X)])


@every_model
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(X=ANY_TABLES, weights=st.none() | st.lists(st.floats(0, 1e308), min_size=9, max_size=9))
def test_any_table_is_learned_or_named(model, X, weights):
    weights = weights and weights[: len(np.atleast_1d(X))]
    message = complaint(clone(model), X, sample_weight=weights)
    assert message is None or re.search(r"\b(X|sample_weight)\b", message), message


@every_model
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_any_parameter_works_or_is_named(model):
    X, unnamed = np.random.default_rng(0).normal(size=(12, 2)), []
    assert complaint(clone(model), X) is None
    for name in model.get_params(deep=False).keys() - {"verbose"}:
        for value in ODD_VALUES:
            message = complaint(clone(model).set_params(**{name: value}), X)
            if message is not None and name not in message:
                unnamed.append((name, value, message))
    assert unnamed == []
