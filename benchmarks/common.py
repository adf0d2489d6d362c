"""What the benchmark scripts share: timing, peak memory, made-up tables and Markdown output."""

import ctypes
import math
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np


def best_time(work, seconds=1.0, most=7, clock=time.perf_counter):
    """The least time of several runs: as many as fit in `seconds`, and at least one."""
    times = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def time_and_memory(prepare, *arguments):
    """In a fresh process, run the function that `prepare` returns: its seconds and added peak megabytes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measure, prepare, arguments).result()


def _measure(prepare, arguments):
    work = prepare(*arguments)
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse, unseen, what preparing it freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_megabytes()
    return best_time(work, most=1), peak_megabytes() - before


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def run_command(*command, **options):
    """Run a program to its end, discarding its output. It must succeed."""
    result = subprocess.run(
        list(map(os.fspath, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr.decode()}")


def geometric_mean(values):
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def made_up_table(rows, numeric=0, nominal=0, classes=2, seed=0):
    """Columns and a label `y` that depends noisily on the first few of them."""
    random = np.random.default_rng(seed)
    columns, scores = {}, random.gumbel(size=(rows, classes))
    for index in range(numeric):
        columns[f"x{index}"] = values = random.normal(size=rows).round(3)
        if index < 6:
            scores += values[:, None] * random.normal(size=classes) * 1.5
    for index in range(nominal):
        codes = random.integers(0, 6, rows)
        columns[f"c{index}"] = np.array(list("abcdef"), object)[codes]
        if index < 6:
            scores += random.normal(size=(6, classes))[codes] * 1.5
    return columns | {"y": np.array([f"k{code}" for code in range(classes)], object)[scores.argmax(axis=1)]}


def print_table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
