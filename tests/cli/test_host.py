"""Kora as a library in someone else's process, such as a notebook."""

import os
import subprocess
import sys

import pytest

SETUP = """
import logging, signal, threading, time
import numpy as np

def table(rows):
    x = np.random.default_rng(0).normal(size=(9, rows)).round(2)
    return {f"x{i}": x[i] for i in range(8)} | {"y": np.where(x[0] * x[1] + x[2] > x[8], "a", "b")}

METHODS = "weighted { budget 100 }", "scorecard", "kora", "coral", "normal { normal a }"

def train(method, rows):
    import kora_dsl
    return kora_dsl.train(kora_dsl.parse(f"classifier m; target y; rules {method}"), rows, jobs=2)
"""

INTERRUPTS = """
logging.disable()
signal.signal(signal.SIGALRM, signal.default_int_handler)
rows = table(4000)
for method in METHODS:
    expected, start = str(train(method, rows)), time.perf_counter()
    train(method, rows)
    seconds = time.perf_counter() - start
    for share in np.linspace(0.05, 0.95, 10):
        try:
            signal.setitimer(signal.ITIMER_REAL, share * seconds)
            for _ in range(1000):
                train(method, rows)
            raise AssertionError(f"{method} does not stop")
        except KeyboardInterrupt:
            pass
    assert str(train(method, rows)) == expected
"""

WHILE_LOADING = """
import sys
import kora_dsl.mining.kora.miner

def interrupt(frame, event, argument):
    if "object_cache" in frame.f_code.co_name:  # LLVM calls these, and cannot pass on an exception
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
spec, interrupts = kora_dsl.parse("classifier m; target y; rules kora"), 0
for _ in range(30):
    try:
        sys.settrace(interrupt)
        kora_dsl.train(spec, table(300), jobs=1)
    except KeyboardInterrupt:
        interrupts += 1
assert 1 < interrupts < 30
"""

STATE = """
import decimal, gc, locale, os, random, sys, warnings
import numba, numba.core.event, pyarrow, pyarrow.compute, sklearn.base

def state():
    return {
        "listeners": {kind: list(each) for kind, each in numba.core.event._registered.items() if each},
        "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "imports": (list(sys.path), list(sys.meta_path)),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "warnings": (list(warnings.filters), warnings.showwarning),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist()),
        "arrow": (pyarrow.cpu_count(), pyarrow.io_thread_count(), pyarrow.default_memory_pool().backend_name),
        "threads": threading.enumerate(),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook, sys.stdout),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "random": random.getstate(),
        "decimal": repr(decimal.getcontext()),
        "process": (os.getcwd(), dict(os.environ), locale.setlocale(locale.LC_ALL), os.listdir()),
    }

def users_own():
    return numba.njit(lambda a: np.dot(a, a).sum())(np.ones((2, 2)))

users_own()  # numba changes a few things itself when it first compiles
np.seterr(all="raise")
before = state()
import kora_dsl
rows = table(300)
with open("../rows.csv", "w") as file:
    file.write("\\n".join([",".join(rows), *(",".join(map(str, row)) for row in zip(*rows.values()))]))
for method in METHODS:
    model = train(method, "../rows.csv")
    model.predict(rows)
    model.compile("../out", "c, python, sql", force=True)
model.report(rows, "../report.html")
x = np.array([rows["x0"], rows["x2"]]).T
kora_dsl.KoraClassifier().fit(x, rows["y"]).predict(x)
changed = {name: (before[name], now) for name, now in state().items() if now != before[name]}
assert not changed, changed
assert users_own() == 8
"""


def run(script, folder):
    result = subprocess.run(
        [sys.executable, "-c", SETUP + script], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(os.name != "posix", reason="uses a timer's signal")
def test_every_miner_stops_at_any_moment_and_trains_as_before(tmp_path):
    run(INTERRUPTS, tmp_path)


def test_an_interrupt_while_a_kernel_loads_is_neither_lost_nor_fatal(tmp_path):
    run(WHILE_LOADING, tmp_path)


def test_importing_and_using_kora_changes_nothing_outside_it(tmp_path):
    (tmp_path / "empty").mkdir()
    run(STATE, tmp_path / "empty")
