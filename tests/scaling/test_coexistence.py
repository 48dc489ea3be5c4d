"""Living with other code: forks, threads, signals and memory limits."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kohonen_rs as kr

X = np.random.default_rng(0).normal(size=(20_000, 8)).astype(np.float32)
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, timers and rlimits")


def train(seed):
    return kr.SOM((8, 8), epochs=3, init="samples", random_state=seed, n_jobs=2).fit(X).weights_


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_its_own_threads():
    expected, context = train(0), multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(train(0)), daemon=True)
    child.start()
    assert_array_equal(answers.get(timeout=60), expected)


def test_joblib_workers_and_threads_agree():
    som = kr.SOM.from_weights(train(0))
    remote = joblib.Parallel(2)(joblib.delayed(som.predict)(X) for _ in range(2))
    assert_array_equal(remote, [som.predict(X)] * 2)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(train, range(8))), [train(seed) for seed in range(8)])


@posix_only
@pytest.mark.parametrize("params", [{"algorithm": "batch"}, {"algorithm": "online"}])
def test_an_interrupt_stops_an_endless_fit_and_changes_nothing(params):
    som = kr.SOM((3, 3)).fit(X[:, :2])
    before = som.weights_.copy()
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            som.set_params(shape=(300, 300), epochs=10**9, **params).fit(X)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert_array_equal(som.weights_, before)
    assert som.n_features_in_ == 2


@posix_only
def test_too_little_memory_raises():
    code = """
import resource, numpy as np, kohonen_rs as kr
X = np.random.default_rng(0).random((50, 400))
kr.SOM((2, 2)).fit(X)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
calls = [
    lambda: kr.SOM((4000, 4000)).fit(X),
    lambda: kr.SOM((160, 160), init="samples").fit(X),
    lambda: kr.SOM((180, 180), algorithm="online", init="samples").fit(X),
    lambda: kr.AVQ(2**24, init="samples").fit(X),
    lambda: kr.winners(np.zeros((10**5, 1)), np.zeros((10**4, 1)), k=10**4),
]
for call in calls:
    try:
        call()
    except MemoryError:
        print("refused")
"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["refused"] * 5
    )
