"""Reading speed: CSV files against `pandas.read_csv`, and recordings of growing length.

python -m benchmarks.reading [--rows N] [--samples N]
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import kora_dsl
from benchmarks.common import made_up_table, print_table, time_and_memory
from kora_dsl.table.reading import read_training

SPEC = "classifier c; target y"
SIGNALS = f"{SPEC}; signals {{ x0, x1, x2: integer -2000..2000 }}; window {{ length 128; hop 64 }}"
TAKES = 100


def csv_tables(rows):
    """The name of each table, the table, and options for `to_csv`."""
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(made_up_table(rows, numeric=20))
    measured = numbers.drop(columns="y")
    text = pd.DataFrame(made_up_table(rows, nominal=20))
    words = np.array([f"{kind}, size {size}" for kind in ("bolt", "nut", "écrou") for size in range(100)])
    yield "20 numbers of 3 decimals", numbers, {}
    yield "20 numbers of 16 digits", (measured / 7 + random.random((rows, 1))).assign(y=numbers.y), {}
    yield "20 whole numbers", (measured * 1000).astype(int).assign(y=numbers.y), {}
    with_gaps = measured.mask(random.random(measured.shape) < 0.05).assign(y=numbers.y)
    yield "20 numbers with `NA`, Windows line ends", with_gaps, {"na_rep": "NA", "lineterminator": "\r\n"}
    yield "20 numbers with decimal commas", numbers, {"sep": ";", "decimal": ","}
    yield "20 texts of 6 values", text, {}
    yield (
        "20 quoted texts of 300 values",
        text.assign(**{c: random.choice(words, rows) for c in text.columns[:-1]}),
        {},
    )
    mixed = pd.DataFrame(made_up_table(rows, numeric=10, nominal=8))
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "min")
    yield "10 numbers, 8 texts, an ID, a time", mixed.assign(id=[f"r{n}" for n in range(rows)], seen=seen), {}


def seconds(work):
    """Those of the processor, on all threads, and those of the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - clock


def csv_rows(folder, rows, runs=5):
    path, spec = folder / "table.csv", kora_dsl.parse(SPEC).ir
    for name, table, options in csv_tables(rows):
        table.to_csv(path, index=False, **options)
        told = {option: options[option] for option in ("sep", "decimal") if option in options}
        readers = partial(read_training, spec, path, id), partial(pd.read_csv, path, **told)
        ours, theirs = np.min([[seconds(read) for read in readers] for _ in range(runs)], axis=0)
        figures = (f"{figure:.2f}" for pair in zip(ours, theirs / ours, strict=True) for figure in pair)
        yield name, f"{path.stat().st_size / 1e6:.0f}", *figures


def write_parquet(folder, signals):
    takes = (
        pa.table(
            signals
            | {
                "take": pa.repeat(take, len(signals["x0"])),
                "y": pa.repeat(f"k{take % 4}", len(signals["x0"])),
            }
        )
        for take in range(TAKES)
    )
    first = next(takes)
    with pyarrow.parquet.ParquetWriter(folder / "samples.parquet", first.schema) as writer:
        for take in chain([first], takes):
            writer.write_table(take)
    return folder / "samples.parquet", "recording take"


def write_csv_folder(folder, signals):
    pyarrow.csv.write_csv(
        pa.table(signals | {"millis": 20 * np.arange(len(signals["x0"]))}), folder / "a0.csv"
    )
    for take in range(1, TAKES):
        (folder / f"{'abcd'[take % 4]}{take}.csv").hardlink_to(folder / "a0.csv")
    return folder, ""


def sample_reader(path, statements):
    spec = kora_dsl.parse(f"{SIGNALS}; {statements}").ir
    return lambda: read_training(spec, path, id, jobs=1)


def sample_rows(most):
    random = np.random.default_rng(0)
    for source, write in {
        "One Parquet file": write_parquet,
        "100 CSV files with times": write_csv_folder,
    }.items():
        for samples in (most // 100, most // 10, most):
            signals = {
                f"x{axis}": random.integers(-2000, 2000, samples // TAKES, np.int16) for axis in range(3)
            }
            with tempfile.TemporaryDirectory() as folder:
                written = write(Path(folder), signals)
                cpu, _ = seconds(sample_reader(*written))
                _, megabytes = time_and_memory(sample_reader, *written)
            yield source, f"{samples:,}", f"{cpu:.2f}", f"{megabytes:,.0f}"


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="of each CSV file; 0 skips them")
    parser.add_argument("--samples", type=int, default=100_000_000, help="the most to read; 0 skips them")
    arguments = parser.parse_args(argv)
    if arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            header = ["Columns", "MB", "CPU, s", "Against pandas", "Wall clock, s", "Against pandas"]
            title = f"CSV, {arguments.rows:,} rows, pandas {pd.__version__}"
            print_table(title, header, csv_rows(Path(folder), arguments.rows))
    if arguments.samples:
        print_table(
            "Three signals", ["Source", "Samples", "CPU, s", "Peak MB"], sample_rows(arguments.samples)
        )


if __name__ == "__main__":
    main(sys.argv[1:])
