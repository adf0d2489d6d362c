"""Times each feature through the command line, the API, the estimator and the generated code.

The peer is LightGBM with its defaults on the same threads, fed by pandas.
"""

import argparse
import ctypes
import logging
import runpy
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import kora_dsl
from benchmarks.common import best_time, made_up_table, print_table, run_command

KORA = Path(sys.executable).with_name("kora")
SPECS = Path(__file__).parents[1] / "specs"
METHODS = ("weighted", "kora", "coral")
SHAPES = {
    "small: 300 x 10": {"rows": 300, "numeric": 10},
    "tall: 200,000 x 20": {"rows": 200_000, "numeric": 20},
    "wide: 1,000 x 1,000": {"rows": 1000, "numeric": 1000},
    "nominal: 50,000 x 20": {"rows": 50_000, "nominal": 20},
    "20 classes: 20,000 x 16": {"rows": 20_000, "numeric": 12, "nominal": 4, "classes": 20},
}

READ = """
import pickle, lightgbm, pandas
X = pandas.read_csv("rows.csv")
y = X.pop("y")
X = X.astype({name: "category" for name in X if name.startswith("c")})
model = lightgbm.LGBMClassifier(verbose=-1)
"""
PEER_SCRIPTS = {
    "train": READ + 'pickle.dump(model.fit(X, y), open("peer.pickle", "wb"))',
    "predict": READ
    + 'print(pandas.DataFrame(pickle.load(open("peer.pickle", "rb")).predict_proba(X)).to_csv())',
    "evaluate": READ + "import sklearn.model_selection as s; s.cross_val_predict(model, X, y, cv=5)",
}
TREE_SCRIPT = """
import sys, pandas, sklearn.tree
X = pandas.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
sklearn.tree.DecisionTreeClassifier().fit(pandas.get_dummies(X), y)
"""


def command_time(*command, folder=None):
    return best_time(lambda: run_command(*command, cwd=folder), seconds=2)


def beside(seconds, peer_seconds):
    return f"{seconds:.3g} s, {peer_seconds / seconds:.1f}x"


def start_up(folder):
    imports = command_time(sys.executable, "-c", "import lark, jinja2")
    model = SPECS.parent / "generated" / "penguins.model.kora"
    for arguments in (["check", SPECS / "penguins.kora"], ["compile", model, "--out", folder]):
        seconds = command_time(KORA, *arguments)
        yield (
            f"`kora {arguments[0]}`",
            f"{seconds:.2f} s",
            f"{seconds / imports:.2f} of importing lark and jinja2",
        )
    for name, target in (("penguins", "species"), ("wine", "cultivar"), ("breast_cancer", "diagnosis")):
        train = (KORA, "train", SPECS / f"{name}.kora", "--out", folder)
        run_command(*train)  # fills the kernels' cache
        seconds = command_time(*train)
        tree = command_time(sys.executable, "-c", TREE_SCRIPT, SPECS / "data" / f"{name}.csv", target)
        yield f"`kora train` {name}", f"{seconds:.2f} s", f"{seconds / tree:.2f} of a script that fits a tree"


def spec_text(method):
    return f'classifier {method}; data "rows.csv"; target y; rules {method}; vote {{ otherwise best }}'


def in_python(frame, new_rows):
    X, y = frame.drop(columns="y"), frame["y"]
    peer = lightgbm.LGBMClassifier(verbose=-1)
    peer_fit = best_time(lambda: peer.fit(X, y))
    accuracies = {"LightGBM": peer.score(new_rows.drop(columns="y"), new_rows["y"])}
    for method in METHODS:
        spec = kora_dsl.parse(spec_text(method))
        accuracies[method] = np.mean(kora_dsl.train(spec, frame).predict(new_rows) == new_rows["y"])
        yield (
            f"`train()`, {method}",
            beside(best_time(lambda spec=spec: kora_dsl.train(spec, frame)), peer_fit),
        )
    estimator = kora_dsl.KoraClassifier()
    yield "estimator `fit`", beside(best_time(lambda: estimator.fit(X, y)), peer_fit)
    peer_predict = best_time(lambda: peer.predict(X))
    yield "`Model.predict`", beside(best_time(lambda: estimator.model_.predict(X)), peer_predict)
    yield "estimator `predict_proba`", beside(best_time(lambda: estimator.predict_proba(X)), peer_predict)
    yield from generated_code(
        kora_dsl.train(kora_dsl.parse(spec_text("weighted")), frame), X, peer, peer_predict
    )
    yield f"accuracy: {', '.join(accuracies)}", ", ".join(f"{share:.0%}" for share in accuracies.values())


def generated_code(model, X, peer, peer_batch_seconds):
    """Python is set beside the peer's call for one row, and C beside its batch."""
    records = X.head(300).to_dict("records")
    one_row = np.zeros((1, X.shape[1]))
    peer_call = best_time(lambda: [peer.booster_.predict(one_row, num_threads=1) for _ in records]) / len(
        records
    )
    with tempfile.TemporaryDirectory() as folder:
        model.compile(folder)
        predict = runpy.run_path(f"{folder}/weighted.py")["predict"]
        python = best_time(lambda: list(map(predict, records))) / len(records)
        c = c_seconds_per_row(model, X, Path(folder))
    yield "generated Python, a row", f"{python * 1e6:.1f} µs, {peer_call / python:.0f}x"
    yield "generated C, a row", f"{c * 1e9:.0f} ns, {peer_batch_seconds / len(X) / c:.0f}x"


def c_seconds_per_row(model, X, folder):
    (folder / "loop.c").write_text(
        '#include "weighted.h"\n'
        "long loop(const weighted_input *x, long rows) {\n"
        "  long sum = 0; while (rows--) sum += weighted_predict(x++); return sum; }\n"
        "long row_size(void) { return sizeof(weighted_input); }\n"
    )
    run_command("cc", "-O2", "-shared", "-fPIC", "-o", "loop.so", "loop.c", "weighted.c", cwd=folder)
    library = ctypes.CDLL(str(folder / "loop.so"))
    features = model.ir.features
    types = {"float32": "f4", "number": "f8", "nominal": "i4"}
    rows = np.zeros(len(X), np.dtype([(f.name, types[f.kind]) for f in features], align=True))
    for feature in model.ir.needed_inputs:
        values, other = X[feature.name], len(feature.values)
        rows[feature.name] = [feature.codes.get(value, other) for value in values] if other else values
    assert rows.itemsize == library.row_size()
    return best_time(lambda: library.loop(ctypes.c_void_p(rows.ctypes.data), ctypes.c_long(len(rows)))) / len(
        rows
    )


def on_command_line(frame, folder):
    frame.to_csv(folder / "rows.csv", index=False)
    peer = {
        job: command_time(sys.executable, "-c", code, folder=folder) for job, code in PEER_SCRIPTS.items()
    }

    def kora(*arguments):
        return command_time(KORA, *arguments, folder=folder)

    for method in METHODS:
        (folder / f"{method}.kora").write_text(spec_text(method))
        yield f"`kora train`, {method}", beside(kora("train", f"{method}.kora"), peer["train"])
    model = "generated/weighted.model.kora"
    yield "`kora predict`", beside(kora("predict", model, "rows.csv"), peer["predict"])
    yield "`kora evaluate`", beside(kora("evaluate", "weighted.kora"), peer["evaluate"])
    for command in (
        ["init", "rows.csv", "--target", "y"],
        ["explain", model, "rows.csv", "--row", "1"],
        ["diff", model, "generated/kora.model.kora", "--data", "rows.csv"],
        ["report", model, "rows.csv", "--out", "report.html"],
        ["verify", model, "--data", "rows.csv"],
    ):
        yield f"`kora {command[0]}`", f"{kora(*command):.2g} s"


def measure_shape(rows, **shape):
    frame = pd.DataFrame(made_up_table(rows + 5000, **shape))
    frame = frame.astype({name: "category" for name in frame if name.startswith("c")})
    with tempfile.TemporaryDirectory() as folder:
        return dict([*in_python(frame[:rows], frame[rows:]), *on_command_line(frame[:rows], Path(folder))])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="", help="only the shapes whose names contain this")
    wanted = parser.parse_args(argv).shapes
    logging.getLogger("kora_dsl").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        print_table("Start-up", ["Work", "Time", "Ratio"], start_up(folder))
    columns = {name: measure_shape(**shape) for name, shape in SHAPES.items() if wanted in name}
    works = next(iter(columns.values()), ())
    rows = ([work, *(column[work] for column in columns.values())] for work in works)
    print_table("Time, and speed as a multiple of LightGBM's", ["Work", *columns], rows)


if __name__ == "__main__":
    main()
