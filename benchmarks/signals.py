"""From samples to firmware: accuracy and training time beside the peers, flash, RAM and cycles, and scaling.

The folder holds NAME.parquet for each set below, with a row for each sample and the columns `recording`,
`class` and `fold`. Times are CPU seconds on one thread, from samples in memory to a fitted model.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import kora_dsl
from benchmarks.common import peak_megabytes, print_table
from kora_dsl.audit.verify.machines import AVR, CORTEX_M, HOST
from kora_dsl.audit.verify.stream import verify_streams
from kora_dsl.audit.verify.verification import Code
from kora_dsl.codegen import generate


class Recordings(NamedTuple):
    signals: str
    length: int
    hop: int
    group: str | None

    def spec(self):
        return kora_dsl.parse(
            f"""classifier m
            target class
            recording recording
            {f"group {self.group}" if self.group else ""}
            signals {{ {self.signals} }}
            window {{ length {self.length}; hop {self.hop} }}
            rules weighted {{ budget 90; features 16 }}"""
        )

    def windows(self, samples):
        """Shape (windows, signals, length), and each one's class."""
        names, parts, labels = [signal.name for signal in self.spec().ir.signals], [], []
        for _, recording in samples.groupby("recording", sort=False, observed=True):
            if len(recording) >= self.length:
                values = recording[names].to_numpy(np.float32)
                parts.append(np.lib.stride_tricks.sliding_window_view(values, self.length, 0)[:: self.hop])
                labels += [recording["class"].iloc[0]] * len(parts[-1])
        return np.concatenate(parts), np.array(labels)


MOTION = 'ax, ay, az: integer -8000..8000 unit "mg"; wx, wy, wz: integer -30000..30000 unit "mrad/s"'
SETS = {
    "watch": Recordings(MOTION, 128, 64, "subject"),
    "forearm": Recordings("e1, e2, e3, e4, e5, e6, e7, e8: integer -128..127", 48, 48, "subject"),
    "bearings": Recordings("drive: integer -32768..32767", 1024, 1024, "load"),
    "workout": Recordings("x, y, z: integer -2000..2000", 256, 128, None),
}


def usual_statistics(windows):
    is_above = windows > windows.mean(axis=2, keepdims=True)
    simple = [function(windows, axis=2) for function in (np.mean, np.std, np.min, np.max, np.ptp)]
    return np.hstack([*simple, np.sqrt((windows**2).mean(axis=2)), np.diff(is_above).sum(axis=2)])


def on_usual_statistics(classifier):
    return make_pipeline(FunctionTransformer(usual_statistics), classifier)


def minirocket():
    from aeon.transformations.collection.convolution_based import MiniRocket

    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    return make_pipeline(MiniRocket(2000, random_state=0), StandardScaler(with_mean=False), ridge)


PEERS = {
    "Usual statistics, a tree of 31 leaves": lambda: on_usual_statistics(
        DecisionTreeClassifier(max_leaf_nodes=31, random_state=0)
    ),
    "Usual statistics, ten trees of depth 6": lambda: on_usual_statistics(
        RandomForestClassifier(10, max_depth=6, random_state=0)
    ),
    "MiniRocket, 2,000 kernels": minirocket,
}


def fit(method, recordings, samples):
    """Gives a function from samples to the class of each window."""
    if method == "Kora":
        return kora_dsl.train(recordings.spec(), samples, jobs=1).predict
    peer = PEERS[method]().fit(*recordings.windows(samples))
    return lambda new: peer.predict(recordings.windows(new)[0])


def cross_validated(method, recordings, samples):
    """The percentage of held-out windows that are right, and the mean seconds of a fit."""
    right, seconds = [], []
    for fold in np.unique(samples["fold"]):
        training, testing = samples[samples["fold"] != fold], samples[samples["fold"] == fold]
        start = time.process_time()
        predict = fit(method, recordings, training)
        seconds.append(time.process_time() - start)
        right.append(np.array(predict(testing)) == recordings.windows(testing)[1])
    return 100 * np.concatenate(right).mean(), np.mean(seconds)


def print_accuracy(data, methods):
    times = {}

    def row(method):
        for name in ("workout", "bearings"):  # loads or compiles the kernels, for many signals and for one
            # With another window, so that the first fold must build its own list of statistics.
            other = SETS[name]._replace(length=512, hop=512)
            fit(method, other, data[name].groupby("recording", observed=True).head(4096))
        accuracies, times[method] = zip(
            *(cross_validated(method, SETS[n], data[n]) for n in SETS), strict=True
        )
        return method, *(f"{accuracy:.1f}" for accuracy in (*accuracies, np.mean(accuracies)))

    print_table("Accuracy", ("Model", *SETS, "Mean"), map(row, methods))
    lines = [(method, *(f"{seconds:.2f}" for seconds in (*own, sum(own)))) for method, own in times.items()]
    if rocket := times.get("MiniRocket, 2,000 kernels"):
        ratios = np.divide([*rocket, sum(rocket)], [*times["Kora"], sum(times["Kora"])])
        lines.append(("MiniRocket over Kora", *(f"{ratio:.1f}" for ratio in ratios)))
    print_table("Seconds for a fit", ("Model", *SETS, "All"), lines)


def device_rows(data):
    for name, recordings in SETS.items():
        model = kora_dsl.train(recordings.spec(), data[name]).ir
        for form in ("c-compact", "c") if name == "watch" else ("c-compact",):
            code = Code({file: text.encode() for file, text in generate(model, [form, "python"]).items()}, [])
            starts = data[name].groupby("recording", observed=True).head(2 * recordings.length)
            results = verify_streams(model, code, [HOST], data[name], print)
            results += verify_streams(model, code, [CORTEX_M, AVR], starts, print)
            cortex, avr = results[-2:]
            counts = (
                cortex.flash,
                cortex.ram,
                avr.flash,
                avr.ram,
                avr.mean_cycles,
                avr.mean_cycles // recordings.hop,
            )
            differing = f"{sum(r.mismatches for r in results)} of {sum(r.rows for r in results):,}"
            yield name, f"`{form}`", *(f"{count:,}" for count in counts), differing


def training_on(samples):
    """Noise through four different filters, in recordings of 100,000 samples: seconds and peak megabytes."""
    random = np.random.default_rng(0)
    recording = (np.arange(samples, dtype=np.int32) // 100_000).astype(np.int16)
    sound = random.integers(-4000, 4000, samples, np.int16)
    sound[1:] += sound[:-1] // 8 * (recording[1:] % 4)
    data = {"sound": sound, "recording": recording, "class": recording % 4}
    spec = Recordings("sound: integer -8000..8000", 256, 256, None).spec()
    kora_dsl.train(spec, {name: column[:800_000] for name, column in data.items()}, jobs=1)
    start = time.process_time()
    with threadpool_limits(1):
        kora_dsl.train(spec, data, jobs=1)
    return time.process_time() - start, peak_megabytes()


def scaling_rows(most):
    for samples in (most // 100, most // 10, most):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, megabytes = process.submit(training_on, samples).result()
        yield f"{samples:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"


def main(argv=None):
    parts = "accuracy", "device", "scaling"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--most-samples", type=int, default=100_000_000)
    arguments = parser.parse_args(argv)
    data = {name: pd.read_parquet(arguments.recordings / f"{name}.parquet") for name in SETS}
    if "accuracy" in arguments.only:
        with threadpool_limits(1):
            print_accuracy(data, ["Kora", *(() if arguments.no_peers else PEERS)])
    if "device" in arguments.only:
        sizes = "Cortex-M0+ flash", "RAM", "AVR flash", "RAM", "AVR cycles, a decision", "a sample"
        print_table("On a device", ("Set", "Form", *sizes, "Windows that differ"), device_rows(data))
    if "scaling" in arguments.only:
        print_table("Scaling", ("Samples", "Seconds", "Peak megabytes"), scaling_rows(arguments.most_samples))


if __name__ == "__main__":
    main()
