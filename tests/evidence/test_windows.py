"""`kora evaluate` on recordings."""

from itertools import groupby, pairwise

import numpy as np
import pytest

import kora_dsl
from kora_dsl.audit.held_out import labelled_cases
from kora_dsl.audit.smoothing import changes
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table
from tests.audit.labelled_files import write_csv, write_model, write_spec
from tests.evidence.tables import read

SPEC = """
signals { v: integer -4000..4000 }
window { length 32; hop 8; rate 10 }
features { shake = std(v) }
rules weighted { budget 6 }
"""


def recordings(count, seed, turns=6, run=300):
    """In each, rest and work take turns. Work shakes a little more."""
    is_work = np.tile(np.arange(turns * run) // run % 2, count)
    noise = np.random.default_rng(seed).normal(size=len(is_work))
    names = np.repeat([f"take{n}" for n in range(count)], turns * run)
    return {
        "v": (noise * (100 + 45 * is_work)).round().astype(int),
        "y": np.where(is_work, "work", "rest"),
        "take": names,
    }


@pytest.mark.parametrize("count", [1, 6])
def test_no_training_window_shares_a_sample_with_a_tested_one(count):
    _, cases = labelled_cases(*read(f"recording take\n{SPEC}", recordings(count, 0)), Runner(1))
    rows, tested = cases.observations, 0
    for fold in rows.folds(5):
        trains, tests = (
            cases.table.positions[side[rows.of_source] > 0]
            for side in (cases.training_shares(fold), fold.test)
        )
        assert np.abs(trains[:, None] - tests).min() >= 32
        assert len(trains) > 0.5 * cases.table.rows
        tested += len(tests)
    assert tested == cases.table.rows


def plain_changes(labels, starts, ends, recording, answers):
    false, delays = 0, []
    for _, members in groupby(range(len(labels)), key=recording.__getitem__):
        last = None
        for number, (start, run) in enumerate(groupby(members, key=starts.__getitem__)):
            run = list(run)
            right = [window for window in run if answers[window] == labels[window]]
            if number:
                delays.append(ends[(right or run[-1:])[0]] + 1 - start)
            for window in (window for window in run if answers[window] >= 0):
                false += last not in (None, answers[window]) and not (number and [window] == right[:1])
                last = answers[window]
    return false, delays


@pytest.mark.parametrize("seed", range(20))
def test_false_changes_and_delays_equal_a_plain_count(seed):
    random = np.random.default_rng(seed)
    runs = np.sort(random.integers(0, 12, 80))
    labels, recording, ends = (
        (runs % 3).astype(np.int32),
        (runs // 4).astype(np.int32),
        8 * np.arange(80) + 31,
    )
    starts = ends[np.searchsorted(runs, runs)] - 3
    answers = np.where(random.random(80) < 0.5, labels, random.integers(-1, 3, 80))
    false, delays = changes(Table(80, {}, labels, recordings=recording, positions=ends), starts, answers)
    assert (false, delays.tolist()) == plain_changes(labels, starts, ends, recording, answers)


def test_smoothing_trades_false_changes_for_delay(tmp_path, evaluate, kora):
    path = write_spec(tmp_path, f"recording take\n{SPEC}vote {{ smooth 3 }}", recordings(10, 0))
    result = evaluate(path, "--windows", "16,32,64")
    by_smooth = {one["smooth"]: one for one in result["smoothing"]}
    assert by_smooth[3]["accuracy"] == pytest.approx(result["accuracy"])
    for less, more in pairwise(by_smooth[smooth] for smooth in (1, 3, 8)):
        assert more["false_changes"] < less["false_changes"]
        assert 0 < less["delay"] < more["delay"] < more["span"]
    short, same, long = result["windows"]
    assert short["accuracy"] < same["accuracy"] == result["accuracy"] < long["accuracy"]
    assert {one["name"] for one in result["groups"]} == {f"take{n}" for n in range(10)}
    text = kora("evaluate", path, "--windows", "64")[1]
    assert all(words in text for words in ("false changes a minute", "3 (in use)", "What each window gives"))


def test_a_model_is_scored_on_the_windows_with_one_label(tmp_path, evaluate, kora):
    statements = f"recording take\n{SPEC}vote {{ smooth 2 }}\nrequire {{ delay <= 0.1 }}"
    model, old = write_model(tmp_path, statements, recordings(4, 0))
    new = recordings(1, 1)
    said, ends = np.array(kora_dsl.load(model).predict(new)), np.arange(31, 1800, 8)
    is_pure = new["y"][ends] == new["y"][ends - 31]
    status, text, _ = kora("evaluate", model, "--data", write_csv(tmp_path / "new.csv", new))
    assert (status, "MISSED" in text) == (1, True)
    assert f"{is_pure.sum()} new windows" in text
    assert f"{np.mean((said == new['y'][ends])[is_pure]):.1%}  95% interval" in text
    assert "that it was trained on" in kora("evaluate", model, "--data", old)[1]


def test_a_window_that_cannot_be_is_refused(tmp_path, kora):
    status, _, error = kora("evaluate", write_spec(tmp_path, SPEC, recordings(1, 0)), "--windows", "999999")
    assert (status, "with a window of 999,999 samples" in error) == (1, True)
