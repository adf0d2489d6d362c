import csv
import io
import json
import tracemalloc
from contextlib import redirect_stdout

import numpy as np
import pytest

from kora_dsl import vote
from kora_dsl.cli.main import main
from kora_dsl.language.parser import parse
from kora_dsl.table.table import Table
from tests.audit.labelled_files import write_csv


def many_classes(folder, rows, classes=400):
    text = f'format 2\nclassifier m\ntarget y {{"50%s", {", ".join(f"k{n}" for n in range(1, classes))}}}\n'
    text += "id key\nfeatures { a, b: integer required }\nvote { scale 0.5 }\n"
    text += "".join(f"rule r{n}: if {'ab'[n % 2]} > {n} then k{n} +{n % 7 + 1}\n" for n in range(1, classes))
    (folder / "m.kora").write_text(text)
    a, b = np.random.default_rng(0).integers(0, classes, (2, rows))
    data = write_csv(folder / "d.csv", {"key": [f"n{n}" for n in range(rows)], "a": ["", *a[1:]], "b": b})
    return folder / "m.kora", data, parse(text), Table(rows, {"a": np.append(np.nan, a[1:]), "b": 1.0 * b})


def test_csv_and_json_hold_the_votes_numbers_over_several_blocks(kora, tmp_path):
    *files, model, table = many_classes(tmp_path, 600)
    outcome = vote.decide(model, table)
    chances = vote.probabilities(model, outcome)
    _, *lines = csv.reader(io.StringIO(kora("predict", *files)[1]))
    numbers = np.array([[cell or "nan" for cell in line[3:]] for line in lines], float)
    np.testing.assert_allclose(numbers, np.hstack([outcome.scores, chances]), rtol=1e-7)
    records = json.loads(kora("predict", *files, "--json")[1])
    assert [[one["id"], one["prediction"] or ""] for one in records] == [line[:2] for line in lines]
    assert [list(one["scores"].values()) for one in records] == outcome.scores.tolist()
    assert records[0]["probabilities"] is None and tuple(records[1]["probabilities"]) == model.classes
    shown = [list(one["probabilities"].values()) for one in records[1:]]
    np.testing.assert_allclose(shown, chances[1:], rtol=1e-13)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_output_is_never_held_whole(tmp_path, monkeypatch, options):
    class Sink(io.StringIO):
        def writelines(self, texts):
            tracemalloc.start()
            self.size, self.peak = sum(map(len, texts)), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()

    monkeypatch.setattr("kora_dsl.cli.predict._BLOCK_SCORES", 4000)
    *files, _, _ = many_classes(tmp_path, 1000)
    with redirect_stdout(Sink()) as sink:
        assert main(["predict", *map(str, files), *options]) == 0
    assert sink.peak < sink.size / 4


def test_a_row_of_totals_is_no_case(kora, tmp_path):
    model, data, *_ = many_classes(tmp_path, 20, 3)
    data.write_text(data.read_text() + "Total,21,19\n")
    status, out, err = kora("predict", model, data)
    assert (status, out) == (1, "") and "line 22" in err and "totals" in err
