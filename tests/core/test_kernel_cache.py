"""A cached kernel never outlives the code that was compiled into it."""

import subprocess
import sys
from importlib import import_module

import numba

CALLEE = "from kora_dsl.mining.jit import kernel\n@kernel\ndef callee():\n    return {}\n"
CALLER = """
from callee import callee
from kora_dsl.mining.jit import kernel

@kernel
def caller():
    return callee()

print(caller(), sum(caller.stats.cache_hits.values()))
"""


def test_an_edit_to_a_callee_in_another_file_renews_the_cache(tmp_path):
    def result_and_hits(number):
        (tmp_path / "callee.py").write_text(CALLEE.format(number))
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [result_and_hits(number) for number in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    command = [sys.executable, "-B", tmp_path / "caller.py"]
    notes = [subprocess.run(command, capture_output=True, text=True, check=True).stderr for _ in range(2)]
    assert notes == ["note: compiling the kernels; later runs start at once\n", ""]


def test_the_users_own_numba_code_compiles_as_before():
    """A function made by `exec` has no module."""
    names = {}
    exec("def double(x): return 2 * x", names)
    import_module("kora_dsl.mining.weighted.miner")
    assert numba.njit(names["double"])(4) == 8
