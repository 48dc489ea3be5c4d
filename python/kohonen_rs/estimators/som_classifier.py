"""A classifier on top of a self-organising map."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from sklearn.base import ClassifierMixin

from kohonen_rs.data import Table, with_categories
from kohonen_rs.data.convert import Floats
from kohonen_rs.data.table import in_parts
from kohonen_rs.estimators.on_map import OnMap
from kohonen_rs.estimators.som import SOM
from kohonen_rs.estimators.supervised import encode_labels
from kohonen_rs.learning.search import Codebook
from kohonen_rs.support import checks
from kohonen_rs.support.blas import one_blas_thread
from kohonen_rs.support.saved import saved

_RESPONDERS = 8
_PERCEPTRON_ROWS = 200_000


@saved
class SOMClassifier(ClassifierMixin, OnMap):  # type: ignore[misc]
    """A map trained without labels, and a read-out trained with them.

    Parameters
    ----------
    readout : "vote" gives each unit the class shares of the rows that it wins; a unit that wins
        none takes those of the nearest unit that does. "perceptron" trains one softmax layer on
        the responses of each row's eight nearest units.
    som : an unfitted `SOM`, which is cloned; None means `SOM()`
    random_state : seeds the map, unless it is None

    Attributes
    ----------
    som_ : the fitted map
    classes_ : the sorted labels
    readout_ : (units, classes), the class shares or the perceptron's weights
    prior_ : (classes,), the class shares of all rows: the answer for a row with no value
    """

    classes_: NDArray[Any]
    readout_: Floats
    prior_: NDArray[np.float64]
    is_perceptron_: bool

    def __init__(
        self, readout: str = "vote", som: SOM | None = None, random_state: Any = None
    ) -> None:
        self.readout = readout
        self.som = som
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on `X`, (rows, features), with labels of any sortable type."""
        perceptron = checks.choice("readout", self.readout, ("vote", "perceptron")) == "perceptron"
        table = with_categories(X).weighted(sample_weight)
        classes, codes = encode_labels(y, table)
        som = self._new_map().fit(X, sample_weight=sample_weight)
        prior = np.bincount(codes, table.weights, len(classes))
        train = _train_perceptron if perceptron else _count_votes
        readout = train(*som.prepare(X), codes, len(classes), table.weights)
        self.som_, self.classes_, self.readout_ = som, classes, readout
        self.prior_, self.is_perceptron_ = prior / prior.sum(), perceptron
        self.encoding_ = som.encoding_
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each class's probability, (rows, classes)."""
        table, book = self.prepare(X)
        shares: Any = partial(book.look_up, self.readout_, self.prior_)
        if self.is_perceptron_:
            shares = self._in_parts(partial(_perceive, book, self.readout_, self.prior_))
        found: NDArray[np.float64] = table.map_rows(shares, ((len(self.classes_),), np.float64))
        return found

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class, (rows,)."""
        table, book = self.prepare(X)
        classes, readout, prior = self.classes_, self.readout_, self.prior_
        if self.is_perceptron_:
            answer = self._in_parts(partial(_likeliest, book, readout, prior, classes))
        else:
            answer = partial(_elected, book, readout, prior, classes)
        labels: NDArray[Any] = table.map_rows(answer, ((), classes.dtype))
        return labels

    def _in_parts(self, compute: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        return partial(in_parts, compute, len(self.classes_) + _RESPONDERS)


def _count_votes(
    table: Table, book: Codebook, codes: NDArray[np.uint32], classes: int, weights: Any
) -> Floats:
    cells = (np.asarray(table.map_rows(book.winners, ((), np.intp))) + 1) * classes + codes
    votes = np.bincount(cells, weights, (len(book.weights) + 1) * classes).reshape(-1, classes)[1:]
    labeled = np.flatnonzero(votes.any(axis=1))
    nearest = labeled[
        Codebook(book.weights[labeled], book.space, book.n_jobs).winners(book.weights)
    ]
    nearest[labeled] = labeled
    shares: Floats = votes[nearest] / votes[nearest].sum(axis=1, keepdims=True)
    return shares


def _responses(book: Codebook, block: Floats) -> Any:
    """A sparse (rows, units) matrix. The nearest units share 1 by their inverse distances⁴."""
    units, distances = book.measure(block, min(_RESPONDERS, len(book.weights)))
    with np.errstate(invalid="ignore"):
        strength = np.nan_to_num(distances[:, :1] / distances, nan=1) ** 4
    strength = np.where(units < 0, 0, strength / strength.sum(axis=1, keepdims=True))
    starts = np.arange(0, units.size + 1, units.shape[1])
    return sparse.csr_matrix(
        (strength.ravel(), units.ravel().clip(0), starts), (len(block), len(book.weights))
    )


def _train_perceptron(
    table: Table, book: Codebook, codes: NDArray[np.uint32], classes: int, weights: Any
) -> Floats:
    """(units, classes) weights. Responses sum to 1, so the bias is added into them."""
    from sklearn.linear_model import LogisticRegression

    rows, weights = table.weighted(weights).sample(_PERCEPTRON_ROWS, 0)
    layer, seen = np.full((len(book.weights), classes), -1e3), np.unique(codes[rows])
    layer[:, seen] = 0
    if len(seen) > 1:
        parts = np.array_split(rows, -(-len(rows) // table.copied_rows))
        responses = sparse.vstack([_responses(book, table.take(part)) for part in parts])
        with one_blas_thread():
            model = LogisticRegression(C=30, tol=1e-4, max_iter=1000)
            model.fit(responses, codes[rows], weights)
        layer[:, seen[-len(model.coef_) :]] = model.coef_.T + model.intercept_
    return layer


def _perceive(book: Codebook, layer: Floats, prior: Floats, block: Floats) -> Floats:
    responses = _responses(book, block)
    shares: Floats = special.softmax(responses @ layer, axis=1)
    shares[responses @ np.ones(len(layer)) == 0] = prior
    return shares


def _likeliest(
    book: Codebook, layer: Floats, prior: Floats, classes: NDArray[Any], block: Floats
) -> Any:
    return classes[_perceive(book, layer, prior, block).argmax(axis=1)]


def _elected(
    book: Codebook, shares: Floats, prior: Floats, classes: NDArray[Any], block: Floats
) -> Any:
    """The votes are counted for each row or for each unit, whichever are fewer."""
    if len(block) < len(shares):
        return classes[book.look_up(shares, prior, block).argmax(axis=1)]
    return classes[book.look_up(shares.argmax(axis=1), prior.argmax(), block)]
