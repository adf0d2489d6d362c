"""Kora's exhaustive search beside pyfim, and on tables of other shapes. Everything runs on one thread.

The job is to find the conjunctions of up to three conditions that hold on at least 20 rows of one class and
on no other row. pyfim's time is that of its fastest algorithm, given its transactions ready made.
"""

import argparse
import logging
import math
import multiprocessing
import resource
import signal
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import kora_dsl
from benchmarks.common import best_time, geometric_mean, made_up_table, print_table
from kora_dsl.mining.fitting import make_task
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import goals
from kora_dsl.mining.kora.search import Search
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_training

SUPPORT = 20
JOB = f"support {SUPPORT}; errors 0"
EVERY_ROW = "independent rows"  # pyfim counts copies toward the support
PEER_SECONDS = 40
PEER_BYTES = 8 << 30
NOMINALS = [  # rows, features, values, classes, skew
    (2_000, 5, 40, 2, 0),
    (3_000, 8, 300, 2, 1),
    (5_000, 10, 100, 2, 0),
    (20_000, 10, 40, 2, 0),
    (20_000, 5, 300, 2, 0),
    (20_000, 10, 100, 5, 0),
    (20_000, 10, 100, 2, 1),
    (20_000, 20, 300, 2, 1),
    (100_000, 8, 200, 2, 0),
]


# As many runs as fit in a second. Other programs disturb processor time little.
least_time = partial(best_time, most=math.inf, clock=time.process_time)


def kora_spec(options="", statements=""):
    return kora_dsl.parse(f"classifier search\ntarget class\nrules kora {{ {options} }}\n{statements}")


def labelled(flags, labels):
    return pd.concat([flags, pd.Series(labels, name="class")], axis=1)


def random_flags(rows, width, planted):
    """Coin flips. The class is true where one of `planted` triples is, or is a coin flip too."""
    random = np.random.default_rng(0)
    flags = random.random((rows, width)) < 0.5
    triples = random.permutation(width)[: 3 * planted].reshape(planted, 3)
    labels = flags[:, triples].all(axis=2).any(axis=1) if planted else random.random(rows) < 0.5
    return labelled(pd.DataFrame(flags).add_prefix("f"), labels.astype(int))


def cases(suite):
    """Each case's name, its conditions as flags, and the table that they came from, if any."""
    for name in ("mushroom", "chess", "splice"):
        table = pd.read_csv(suite / f"{name}.csv", dtype="category")
        yield name, labelled(pd.get_dummies(table.drop(columns="class")), table["class"]), table
    table = pd.read_csv(suite / "spambase.csv")
    labels = table.pop("class")
    above = table > table.median()
    yield "spambase", labelled(above.join(~above.add_prefix("low_")), labels), labelled(above, labels)
    yield "random flags", random_flags(10_000, 200, planted=3), None
    yield "random flags, wider", random_flags(2_000, 500, planted=3), None


def run_pyfim(algorithm, flags, seconds, sender):
    """In a child process, which a signal ends at the limit on its processor time."""
    import fim

    resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
    items = flags.drop(columns="class").to_numpy()
    classes = (items.shape[1] + pd.factorize(flags["class"])[0]).tolist()
    transactions = [[*np.flatnonzero(row).tolist(), label] for row, label in zip(items, classes, strict=True)]
    roles = {None: "a"} | dict.fromkeys(classes, "c")
    options = {
        "target": "r",
        "supp": -SUPPORT,
        "conf": 100,
        "zmin": 2,
        "zmax": 4,
        "appear": roles,
        "report": "a",
    }
    counts = []

    def find():
        signal.setitimer(signal.ITIMER_PROF, max(1, seconds))
        counts.append(len(getattr(fim, algorithm)(transactions, **options)))
        signal.setitimer(signal.ITIMER_PROF, 0)

    with suppress(MemoryError):
        sender.send((least_time(find), counts[0]))


def time_pyfim(flags):
    """The best time, and the number of rules: None if no algorithm ended within the limits."""
    best = PEER_SECONDS, None
    context = multiprocessing.get_context("spawn")
    for algorithm in ("fpgrowth", "eclat", "apriori"):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=run_pyfim, args=(algorithm, flags, best[0], sender))
        child.start()
        child.join()
        if child.exitcode not in (0, -signal.SIGPROF):
            raise SystemExit(f"pyfim's {algorithm} failed with status {child.exitcode}")
        if receiver.poll():
            best = min(best, receiver.recv(), key=lambda result: result[0])
    return best


def counter(flags):
    """A function that counts the job's conjunctions as `select all` does, leaving out negated flags."""
    spec, table = read_training(kora_spec(f"select all; {JOB}", EVERY_ROW).ir, flags, print)
    task = make_task(spec, table, Runner(1))
    with patch("kora_dsl.mining.kora.conditions._runs", return_value=[(1, 1, False, 0)]):
        conditions = Conditions(task, spec.method, {})

    def count():
        searches = (Search(goal, conditions, task.runner) for goal in goals(task, spec.method))
        return sum(len(found) for search in searches for found in search.run(lambda done: None))

    return count


def time_training(spec, table):
    return least_time(partial(kora_dsl.train, spec, table, jobs=1))


def beside_pyfim(suite):
    ratios = []
    for name, flags, original in cases(suite):
        peer_seconds, peer_count = time_pyfim(flags)
        count = counter(flags)
        found = count()
        if peer_count not in (None, found):
            raise SystemExit(f"{name}: pyfim finds {peer_count} conjunctions and Kora {found}")
        times = [least_time(count), time_training(kora_spec(JOB, EVERY_ROW), flags)]
        times.append(times[-1] if original is None else time_training(kora_spec(JOB, EVERY_ROW), original))
        ratios.append([peer_seconds / seconds for seconds in times])
        yield (
            name,
            f"{len(flags):,} x {flags.shape[1] - 1}",
            f"{found:,}",
            f"stopped at {peer_seconds} s" if peer_count is None else f"{peer_seconds:.3g} s, same count",
            *(f"{1000 * seconds:.3g} ms, {peer_seconds / seconds:,.1f}x" for seconds in times),
        )
    yield (
        "geometric mean",
        "",
        "",
        "",
        *(f"{geometric_mean(each):.0f}x" for each in zip(*ratios, strict=True)),
    )


def other_shapes(suite):
    def made_up(*arguments, **options):
        return pd.DataFrame(made_up_table(*arguments, **options)).rename(columns={"y": "class"})

    letter = pd.read_csv(suite / "letter.csv")
    weighted = letter.assign(w=np.random.default_rng(0).lognormal(size=len(letter)))
    for name, table, spec in [
        ("letter", letter, kora_spec()),
        ("letter, `errors 0`", letter, kora_spec("errors 0")),
        ("letter, a different weight on each row", weighted, kora_spec(statements="weight w")),
        ("vehicle, `length 1..4`", pd.read_csv(suite / "vehicle.csv"), kora_spec("length 1..4")),
        ("chess, `length 1..6`", pd.read_csv(suite / "chess.csv"), kora_spec("length 1..6")),
        ("random flags and labels", random_flags(100, 1_000, planted=0), kora_spec()),
        ("noisy numbers", made_up(500_000, numeric=20), kora_spec()),
        ("noisy nominals", made_up(20_000, nominal=20, classes=10), kora_spec()),
    ]:
        size = f"{len(table):,} x {table.shape[1] - 1 - ('w' in table)}"
        yield name, size, table["class"].nunique(), f"{time_training(spec, table):.2f} s"


def many_values(rows, width, values, classes, skew):
    """Nominals whose value number k is drawn in proportion to k ** -skew. The first four move the class."""
    random = np.random.default_rng(0)
    shares, names = np.arange(1, values + 1.0) ** -skew, [f"v{code}" for code in range(values)]
    codes = random.choice(values, (width, rows), p=shares / shares.sum())
    effects = sum(1.5 * random.normal(size=(values, classes))[column] for column in codes[:4])
    columns = {f"c{place}": pd.Categorical.from_codes(column, names) for place, column in enumerate(codes)}
    return pd.DataFrame(columns), (effects + random.gumbel(size=(rows, classes))).argmax(axis=1)


def beside_lightgbm():
    from lightgbm import LGBMClassifier

    specs, ratios = [kora_spec(), kora_dsl.parse("classifier search\ntarget class\nrules coral")], []
    for rows, width, values, classes, skew in NOMINALS:
        columns, labels = many_values(rows, width, values, classes, skew)
        peer = least_time(partial(LGBMClassifier(n_jobs=1, verbose=-1).fit, columns, labels))
        ratios.append([peer / time_training(spec, labelled(columns, labels)) for spec in specs])
        shape = f"{rows:,} x {width}", f"{values}{', skewed' * skew}", classes
        yield *shape, f"{peer:.2f} s", *(f"{ratio:.1f}x" for ratio in ratios[-1])
    yield (
        "geometric mean",
        "",
        "",
        "",
        *(f"{geometric_mean(each):.1f}x" for each in zip(*ratios, strict=True)),
    )


def two_threads():
    spec, table = kora_spec("length 1..4; per_class 1"), random_flags(400, 300, planted=0)
    trainings = (partial(kora_dsl.train, spec, table, jobs=jobs) for jobs in (1, 2))
    one, two = (best_time(training, most=math.inf) for training in trainings)
    yield "400 x 300 random flags, `length 1..4`", f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder of benchmark tables")
    suite = parser.parse_args(argv).suite
    logging.getLogger("kora_dsl").setLevel(logging.ERROR)
    kora_dsl.train(kora_spec(), pd.read_csv(suite / "pima.csv"))  # loads the kernels
    header = ["Case", "Rows x conditions", "Conjunctions", "pyfim", "Counting them"]
    header += ["Training on the flags", "Training on the original columns"]
    print_table("Exhaustive search beside pyfim", header, beside_pyfim(suite))
    print_table("Kora training on other shapes", ["Table", "Size", "Classes", "Time"], other_shapes(suite))
    header = ["Table", "Values", "Classes", "LightGBM", "Kora", "CORAL"]
    print_table("Nominals of many values, beside LightGBM", header, beside_lightgbm())
    print_table("A long search", ["Table", "One thread", "Two threads", "Ratio"], two_threads())


if __name__ == "__main__":
    main()
