"""Each rule, step for step, against a NumPy transcription of its equation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import kohonen_rs as kr

STEPS, RATE = 300, 0.2
RNG = np.random.default_rng(0)
X, Y, START = RNG.normal(3, 2, (STEPS, 5)), RNG.integers(3, size=STEPS), RNG.normal(3, 1, (18, 5))
OWNERS = np.arange(3).repeat(6)
RATES = np.linspace(RATE, RATE / 1000, STEPS)
OPTIONS = {"init": START, "steps": STEPS, "shuffle": False, "learning_rate": RATE}


def steps(W):
    """Yield each step's row, class, rate and squared distances, as W changes in place."""
    for x, y, c in zip(X, Y, RATES, strict=True):
        yield x, y, c, ((x - W) ** 2).sum(1)


def assert_same(model, W):
    assert np.abs(W - START).max() > 0.01
    assert_allclose(model.fit(X, Y).prototypes_, W, rtol=1e-10)


def test_ucl():
    W = START.copy()
    for x, _, c, d in steps(W):
        W[d.argmin()] += c * (x - W[d.argmin()])
    assert_same(kr.AVQ(18, **OPTIONS), W)


def test_the_harmonic_schedule():
    W, t = START.copy(), np.full(18, 1 / RATE)
    for x, _, _, d in steps(W):
        j = d.argmin()
        W[j] += (x - W[j]) / t[j]
        t[j] += 1
    assert_same(kr.AVQ(18, schedule="harmonic", **OPTIONS), W)


@pytest.mark.parametrize("strength", [1, 2.5])
def test_conscience(strength):
    W, p = START[:3].copy(), np.full(3, 1 / 3)
    for x, _, c, d in steps(W):
        j = (d * (3 * p) ** strength).argmin()
        p += (np.eye(3)[j] - p) / (50 * 3)
        W[j] += c * (x - W[j])
    model = kr.AVQ(3, conscience=strength, **OPTIONS | {"init": START[:3]})
    assert_allclose(model.fit(X).prototypes_, W, rtol=1e-10)


@pytest.mark.parametrize("inhibition", ["winner", "full"])
def test_dcl(inhibition):
    W, y, lateral = START.copy(), np.zeros(18), 3 * np.eye(18) - 1
    variances = X.var(0)
    for x, _, c, d in steps(W):
        j, dots = d.argmin(), (variances.sum() - d / 2) / variances.mean()
        if inhibition == "full":
            change = dots + expit(y) @ lateral
            sign = np.sign(expit(y + change) - expit(y))[j]
        else:
            change = dots + expit(y[j]) * lateral[j]
            sign = np.sign(change[j])
        y += change
        W[j] += c * sign * (x - W[j])
    assert_same(kr.AVQ(18, "dcl", inhibition=inhibition, **OPTIONS), W)


def test_scl1():
    W = START.copy()
    for x, y, c, d in steps(W):
        j = d.argmin()
        W[j] += c * (1 if OWNERS[j] == y else -1) * (x - W[j])
    assert_same(kr.LVQ(6, "scl1", **OPTIONS), W)


def test_olvq1():
    W, rates = START.copy(), np.full(18, RATE)
    low, high = np.vstack([X, START]).min(0), np.vstack([X, START]).max(0)
    for x, y, _, d in steps(W):
        j = d.argmin()
        r = 1 if OWNERS[j] == y else -1
        W[j] = np.clip(W[j] + rates[j] * r * (x - W[j]), low, high)
        rates[j] = min(rates[j] / (1 + r * rates[j]), RATE)
    assert_same(kr.LVQ(6, "olvq1", **OPTIONS), W)


@pytest.mark.parametrize("rule", ["scl2", "lvq3"])
def test_the_border_rules(rule):
    W = START.copy()
    for x, y, c, d in steps(W):
        pair = d.argsort()[:2]
        right = OWNERS[pair] == y
        in_window = np.sqrt(d[pair[0]] / d[pair[1]]) >= (1 - 0.2) / (1 + 0.2)
        if in_window and right[0] != right[1] and (right[1] or rule == "lvq3"):
            W[pair] += c * np.where(right, 1, -1)[:, None] * (x - W[pair])
        elif right.all() and rule == "lvq3":
            W[pair] += 0.1 * c * (x - W[pair])
    assert_same(kr.LVQ(6, rule, **OPTIONS), W)


def test_glvq():
    W = START.copy()
    for x, y, c, d in steps(W):
        j, k = np.where(y == OWNERS, d, np.inf).argmin(), np.where(y != OWNERS, d, np.inf).argmin()
        loss = expit(10 * (d[j] - d[k]) / (d[j] + d[k]))
        gain = c * 4 * loss * (1 - loss) / (d[j] + d[k])
        W[j] += gain * d[k] * (x - W[j])
        W[k] -= gain * d[j] * (x - W[k])
    assert_same(kr.LVQ(6, "glvq", **OPTIONS), W)


def test_gmlvq():
    W, omega, batch = START.copy(), np.eye(5) / np.sqrt(5), 32
    low, high = np.vstack([X, START]).min(0), np.vstack([X, START]).max(0)
    for first in range(0, STEPS, batch):
        gradient, rows = np.zeros((5, 5)), slice(first, first + batch)
        for x, y in zip(X[rows], Y[rows], strict=True):
            d = (((x - W) @ omega) ** 2).sum(1)
            j, k = (np.where(kind, d, np.inf).argmin() for kind in (y == OWNERS, y != OWNERS))
            loss = expit(10 * (d[j] - d[k]) / (d[j] + d[k]))
            gain = 4 * loss * (1 - loss) / (d[j] + d[k])
            for unit, pull in (j, gain * d[k]), (k, -gain * d[j]):
                gradient += pull / (d[j] + d[k]) * np.outer(x - W[unit], (x - W[unit]) @ omega)
                W[unit] += RATES[first] * pull * (x - W[unit])
        length = np.linspace(0.03, 0, STEPS)[first] * len(X[rows]) / batch
        omega -= length * gradient / np.linalg.norm(gradient)
        omega, W = omega / np.linalg.norm(omega), W.clip(low, high)
    model = kr.LVQ(6, "gmlvq", **OPTIONS)
    assert_same(model, W)
    assert_allclose(model.relevances_, omega @ omega.T, rtol=1e-8)


@pytest.mark.parametrize("sigma", [None, 0.8])
def test_counter_propagation(sigma):
    outputs, W = np.sin(X[:, :2]), START.copy()
    V = outputs[((X[:, None] - W) ** 2).sum(-1).argmin(0)]
    for (x, _, _, d), y in zip(steps(W), outputs, strict=True):
        k = d.argmin()
        phi = np.exp(-((np.arange(18) - k) ** 2) / (2 * sigma**2)) if sigma else np.eye(18)[k]
        W += 0.2 * phi[:, None] * (x - W)
        V[k] += 0.3 * (y - V[k])
    model = kr.CounterPropagation((18,) if sigma else 18, sigma=sigma, output_rate=0.3, **OPTIONS)
    assert_allclose(model.fit(X, outputs).prototypes_, W, rtol=1e-10)
    assert_allclose(model.outputs_, V, rtol=1e-10)
