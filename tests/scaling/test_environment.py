"""What the environment's variables do, each in a process of its own."""

import os
import subprocess
import sys

import pytest

import kohonen_rs as kr

SEARCH = """
import numpy as np, kohonen_rs as kr
X = np.random.default_rng(0).normal(size=(5000, 64))
found = kr.winners(X, X[:300])
"""


def output(program: str, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=inherited | variables, text=True).strip()


@pytest.mark.skipif(kr.simd_level() not in ("avx512", "avx2"), reason="needs a lower level")
def test_kohonen_simd_lowers_the_level_and_keeps_the_winners() -> None:
    program = SEARCH + "print(kr.simd_level(), found @ np.arange(len(found)))"
    usual, lowered = (output(program, KOHONEN_SIMD=level).split() for level in ("", "sse2"))
    assert usual[0] != "sse2"
    assert lowered == ["sse2", usual[1]]


@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
@pytest.mark.parametrize(("setting", "helpers"), [("1,1", 0), ("3,1", 2)])
def test_the_first_of_openmps_limits_counts(setting: str, helpers: int) -> None:
    program = f"""
import os, kohonen_rs
kohonen_rs.winners([[0]], [[0]])
before = len(os.listdir("/proc/self/task"))
{SEARCH}
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert int(output(program, OMP_NUM_THREADS=setting)) == helpers


def test_another_thread_may_change_the_environment() -> None:
    program = """
import os, threading, numpy as np, kohonen_rs as kr
done = threading.Event()
def search():
    while not done.is_set():
        kr.winners(np.eye(4), np.eye(4))
threading.Thread(target=search).start()
for i in range(8000):
    os.environ[f"V{i}"] = "x"
done.set()
print("survived")
"""
    assert output(program) == "survived"
