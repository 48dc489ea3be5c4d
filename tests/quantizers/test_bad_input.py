"""Any argument gives a finite result or a clear error: never a panic or a stray exception."""

import contextlib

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
SHAPES = st.one_of(
    st.tuples(st.integers(1, 9), st.integers(1, 3)), arrays.array_shapes(min_dims=0, min_side=0)
)
TABLES = arrays.arrays(st.one_of(arrays.floating_dtypes(), arrays.scalar_dtypes()), SHAPES)
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def fit_and_use(model, X, **weights):
    y = np.arange(len(X) if np.ndim(X) else 1) % 2
    with contextlib.suppress(ValueError, TypeError):
        model.fit(X, y, **weights)
    if hasattr(model, "n_features_in_"):
        inner = getattr(model, "som_", model)
        assert np.isfinite(inner.weights_ if isinstance(inner, kr.SOM) else inner.prototypes_).all()
        assert len(model.predict(X)) == len(X)


@every_model
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(X=TABLES, weights=st.none() | st.lists(st.floats(0, 1e308), min_size=9, max_size=9))
def test_any_table(model, X, weights):
    fit_and_use(clone(model), X, sample_weight=weights and weights[: len(np.atleast_1d(X))])


@every_model
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_any_parameter(model):
    X = np.random.default_rng(0).normal(size=(12, 2))
    for name in model.get_params(deep=False).keys() - {"verbose"}:
        for value in ODD_VALUES:
            fit_and_use(clone(model).set_params(**{name: value}), X)
