"""Flash and cycles of the generated C beside emlearn's, with the accuracy of each model.

Every model is fitted on four fifths of a table, and measured and scored on the other fifth. Flash is code
and data once linked with the predict function as the entry point, so library routines count.
"""

import argparse
import csv
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import kora_dsl
from benchmarks.common import geometric_mean, print_table
from kora_dsl.audit.verify.c_code import run_c
from kora_dsl.audit.verify.machines import AVR, CORTEX_M
from kora_dsl.codegen import generate
from kora_dsl.codegen.lowering import lower

with np.errstate():  # importing emlearn makes every floating-point warning an error
    import emlearn

TABLES = ("pima", "spambase", "vehicle", "segment", "pendigits")
FORMS = ("c", "c-compact")
INTEGER_LIMIT = 30_000
TYPES = {"float": "float32", "int16_t": f"integer -{INTEGER_LIMIT}..{INTEGER_LIMIT}"}

PEER_ENTRY = """
#include "peer.h"
int32_t entry(const {type} *features) {{ return peer_predict(features, {count}); }}
"""
PEER_PROGRAM = """
#include "rig.h"
int32_t entry(const {type} *features);
void RigRun(void)
{{
    static {type} features[{count}];
    uint32_t left, cycles;
    int32_t answer;
    for (RigTake(&left, 4); left > 0; left--) {{
        RigTake(features, sizeof features);
        RigTime(cycles, answer = entry(features));
        RigPut(answer, 4), RigPut(cycles, 4);
    }}
}}
"""


class Split(NamedTuple):
    features: np.ndarray
    labels: np.ndarray


class Figures(NamedTuple):
    accuracy: float
    """Of the answers that the simulated AVR gave. An abstention is an error."""
    cortex_flash: int
    avr_flash: int
    avr_cycles: float


def read_table(path, c_type):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    cells = np.array(rows)
    labels = np.unique(cells[:, header.index("class")], return_inverse=True)[1]
    features = np.delete(cells, header.index("class"), axis=1).astype(np.float32)
    if c_type == "int16_t":
        features = (
            (features * (INTEGER_LIMIT / np.abs(features).max(axis=0).clip(1e-9))).round().astype(np.int16)
        )
    held_out = np.arange(len(labels)) % 5 == 0
    return Split(features[~held_out], labels[~held_out]), Split(features[held_out], labels[held_out])


def measure_kora(train, test, c_type, folder):
    """With the default vote, so the code checks for gaps and invalid values, and may abstain."""
    columns = {f"x{index}": column for index, column in enumerate(train.features.T)}
    features = f"features {{ {', '.join(columns)}: {TYPES[c_type]} }}"
    spec = kora_dsl.parse(f"classifier model; target y; {features}; rules weighted {{ budget 30 }}")
    model = kora_dsl.train(spec, columns | {"y": train.labels}).ir
    rows = test.features[:, [int(feature.name[1:]) for feature in model.needed_inputs]].astype(np.float64)
    labels = np.array([model.class_codes[str(label)] for label in test.labels])
    (folder / "code").mkdir()
    for form in FORMS:
        for name, text in generate(model, [form]).items():
            (folder / "code" / name).write_text(text, encoding="utf-8")
        run = run_c(lower(model), AVR, folder, rows, "-Os")
        flash = (chip.flash_bytes(folder, "code/model.c", "model_predict") for chip in (CORTEX_M, AVR))
        yield form, Figures((run.answers.decisions[:, 0] == labels).mean(), *flash, run.cycles.mean())


def measure_emlearn(train, test, c_type, folder):
    peers = {
        "emlearn tree": DecisionTreeClassifier(max_leaf_nodes=31, random_state=0),
        "emlearn forest": RandomForestClassifier(10, max_depth=6, random_state=0),
    }
    shape = {"type": c_type, "count": train.features.shape[1]}
    (folder / "entry.c").write_text(PEER_ENTRY.format(**shape))
    (folder / "program.c").write_text(PEER_PROGRAM.format(**shape))
    rows = np.frombuffer(test.features.tobytes(), f"V{test.features[0].nbytes}")
    options = [f"-I{emlearn.includedir}"]
    for name, peer in peers.items():
        converted = emlearn.convert(peer.fit(*train), method="inline", dtype=c_type)
        converted.save(file=str(folder / "peer.h"), name="peer")
        batches = AVR.run(folder, ["entry.c", "program.c"], ["-Os", *options], rows, stack=0)
        answers, cycles = np.frombuffer(b"".join(output for _, output in batches), "<i4").reshape(-1, 2).T
        flash = (chip.flash_bytes(folder, "entry.c", "entry", options) for chip in (CORTEX_M, AVR))
        yield name, Figures((answers == test.labels).mean(), *flash, cycles.mean())


def measure(suite, c_type):
    """Each table's figures, by model."""
    results = {}
    for table in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            work = (*read_table(suite / f"{table}.csv", c_type), c_type, Path(folder))
            results[table] = dict(measure_kora(*work)) | dict(measure_emlearn(*work))
    return results


def print_results(results, c_type):
    print_table(
        f"Firmware with {c_type} features",
        ["Table", "Model", "Accuracy", "Cortex-M0+ flash", "AVR flash", "AVR cycles"],
        [
            (table, name, f"{accuracy:.1%}", f"{cortex:,}", f"{avr:,}", f"{cycles:,.0f}")
            for table, models in results.items()
            for name, (accuracy, cortex, avr, cycles) in models.items()
        ],
    )
    ratios = {
        "Cortex-M0+ flash, against the tree": ("cortex_flash", "emlearn tree"),
        "Cortex-M0+ flash, against the forest": ("cortex_flash", "emlearn forest"),
        "AVR flash, against the tree": ("avr_flash", "emlearn tree"),
        "AVR cycles, against the forest": ("avr_cycles", "emlearn forest"),
    }
    rows = []
    for form, (title, (figure, peer)) in product(FORMS, ratios.items()):
        shares = [
            getattr(models[form], figure) / getattr(models[peer], figure) for models in results.values()
        ]
        rows.append((form, title, *(f"{share:.2f}" for share in (*shares, geometric_mean(shares)))))
    print_table(f"Kora's share, with {c_type} features", ["Form", "Figure", *results, "Geometric mean"], rows)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder of benchmark tables")
    suite = parser.parse_args(argv).suite
    for chip in (CORTEX_M, AVR):
        chip.check_tools()
    for c_type in TYPES:
        print_results(measure(suite, c_type), c_type)


if __name__ == "__main__":
    main()
