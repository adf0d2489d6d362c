"""Samples from one table or a folder of files, and the spec that `kora init` drafts for them."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from kora_dsl.ir import Window
from kora_dsl.language.parser import parse
from tests.table.helpers import plain, refusal, train

SIGNAL = "signals { a: integer -999..999 }\nwindow { length 8; hop 4 }"


def folder_of(root, paths, samples=lambda number: {"a": [number, 10 + number]}):
    for number, path in enumerate(root / "logs" / path for path in paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(samples(number)).to_csv(path, index=False)
    return root / "logs"


def file_classes(read):
    typed, table = read
    return [typed.classes[code] for code in table.labels[np.argsort(table.columns["a"])][: table.rows // 2]]


@pytest.mark.parametrize(
    ("pattern", "group"),
    [
        ("{label}{n}.csv", None),
        ("{label} ({n}).txt", None),
        ("{n}-{label}.csv", None),
        ("{label}/{n}.csv", None),
        ("train/{label}/log{n}.csv", None),
        ("day{n}/{label}.csv", None),
        ("S{n}/{label}.csv", "subject"),
        ("{label}/user_{n}/log.csv", "subject"),
        ("subject{n}_{label}_2024-01-0{n}.csv", "subject"),
    ],
)
@pytest.mark.parametrize("target", ["state", "state {run, sit, sit_down}"])
def test_paths_tell_the_class_and_the_subject(tmp_path, pattern, group, target):
    cases = [(label, n) for label in ("sit", "sit_down", "run") for n in (1, 2, 3)]
    folder = folder_of(tmp_path, [pattern.format(label=label, n=n) for label, n in cases])
    (folder / "README.txt").write_text("not a recording")
    typed, table = read = train(folder, SIGNAL, target=target)
    assert file_classes(read) == [label for label, _ in cases]
    assert (typed.group, table.recordings.tolist()) == (group, np.arange(9).repeat(2).tolist())


def test_labels_settles_a_doubt_and_a_column_comes_first(tmp_path):
    paths = ["ann/sit.csv", "bob/run.csv"]
    folder = folder_of(tmp_path, paths)
    assert file_classes(train(folder, SIGNAL)) == ["ann", "bob"]
    assert file_classes(train(folder, f"data {{ labels name }}\n{SIGNAL}")) == ["sit", "run"]
    folder_of(tmp_path, paths, lambda number: {"a": [number, 10], "state": "pq"[number]})
    assert file_classes(train(folder, SIGNAL)) == ["p", "q"]


def test_files_may_differ_in_format_and_a_fault_names_its_file(tmp_path):
    folder = folder_of(tmp_path, ["sit1.csv"])
    pd.DataFrame({"b": [0, 0], "A": [1, 11]}).to_parquet(folder / "run1.parquet")
    assert file_classes(train(folder, SIGNAL)) == ["sit", "run"]
    (folder / "sit2.csv").write_text("a\n1\n5000\n")
    assert 'sit2.csv, line 3, column "a": "5000" is outside the range' in refusal(train, folder, SIGNAL)
    (folder / "sit2.csv").write_text("b\n1\n")
    assert f'no column "a" in {folder / "sit2.csv"}' in refusal(train, folder, SIGNAL)


@pytest.mark.parametrize(
    "stored",
    [
        lambda samples: samples.astype(np.int16),
        lambda samples: samples.astype(np.int32) << 16,
        lambda samples: (samples // 256 + 128).astype(np.uint8),
        lambda samples: (samples / 32768).astype(np.float32),
    ],
    ids=["16 bits", "32 bits", "8 bits", "floats"],
)
def test_wav_files_of_any_depth_are_on_one_scale(tmp_path, stored):
    samples = np.array([[-32768, 256], [0, -512], [32512, 1024]])
    for name in ("hum.wav", "knock.wav"):
        wavfile.write(tmp_path / name, 8_000, stored(samples))
    statements = "signals { channel1, channel2: integer -32768..32767 }\nwindow { length 8; hop 4 }"
    _, table = train(tmp_path, statements)
    assert np.array_equal(np.column_stack(list(table.columns.values())), np.tile(samples, (2, 1)))
    wavfile.write(tmp_path / "hum.wav", 16_000, stored(samples))
    assert "another sample rate" in refusal(train, tmp_path, statements)


def test_a_step_makes_decimal_readings_whole():
    columns = {"a": [0.123, -0.9986, None], "state": ["p", "q", None]}
    _, table = train(columns, SIGNAL.replace("999 }", "999 step 0.001 }"))
    assert (plain(table.columns["a"]), table.labels.tolist()) == ([123, -999, None], [0, 1, -1])
    assert "set a `step`" in refusal(train, columns, SIGNAL)


@pytest.mark.parametrize(
    ("steps", "sizes"),
    [
        ([10] * 20 + [500] + [10] * 19, [20, 20]),
        ([10] * 20 + [-150] + [10] * 19, [20, 20]),
        ([10] * 20 + [20] + [9, 11] * 9 + [10], [40]),
        ([0, 0, 0, 40] * 10, [40]),
    ],
    ids=["pause", "restart", "one lost sample", "bursts"],
)
def test_a_jump_in_time_ends_a_recording(steps, sizes):
    _, table = train({"millis": np.cumsum(steps), "a": [1] * 40, "state": ["p", "q"] * 20}, SIGNAL)
    assert np.bincount(table.recordings).tolist() == sizes


def test_a_new_name_or_group_ends_a_recording():
    columns = {"a": [1] * 5, "take": list("xxyxx"), "who": [1, 1, 1, 1, 2], "state": list("ppqpp")}
    assert train(columns, f"recording take; group who\n{SIGNAL}")[1].recordings.tolist() == [0, 0, 1, 2, 3]


def logged(number, rows=1_500):
    wave = np.sin(np.arange(rows) * (0.2 + number % 2)) + np.random.default_rng(number).normal(0, 0.1, rows)
    return {
        "time[ms]": 5_000 + 20 * np.arange(rows),
        "accX[g]": wave.round(3),
        "accY[g]": (wave / 4).round(3),
    }


def test_init_drafts_a_spec_for_a_loggers_folder_that_trains_and_predicts(kora, tmp_path):
    folder = folder_of(tmp_path, [f"{label}{n}.csv" for n in range(8) for label in ("walk", "run")], logged)
    status, text, _ = kora("init", folder)
    spec = parse(text)
    assert (status, spec.time, spec.window) == (0, "time[ms]", Window(128, 64, 50))
    assert [(s.name, s.column, s.unit, s.step, s.bounds) for s in spec.signals] == [
        (name, f"{name}[g]", "g", "0.001", (-4095, 4095)) for name in ("accX", "accY")
    ]
    (tmp_path / "s.kora").write_text(text)
    assert kora("train", tmp_path / "s.kora", "--out", tmp_path)[0] == 0
    answers = kora("predict", tmp_path / "logs.model.kora", folder / "run2.csv")[1].splitlines()[1:]
    assert len(answers) == 22
    assert all("run" in answer.split(",") for answer in answers)


def test_init_tells_a_table_of_samples_from_one_of_cases(kora, tmp_path):
    parts = [pd.DataFrame(logged(n)).assign(recording=n, state="pq"[n % 2]) for n in range(4)]
    pd.concat(parts).to_csv(path := tmp_path / "log.csv", index=False)
    spec = parse(kora("init", path, "--target", "state")[1])
    assert (spec.recording, list(spec.signal_named)) == ("recording", ["accX", "accY"])
    assert not parse(kora("init", path, "--target", "state", "--rows")[1]).signals


def test_init_leaves_room_for_a_fault_where_all_recordings_are_normal(kora, tmp_path):
    spec = parse(kora("init", folder_of(tmp_path, ["mon.csv"], logged), "--normal")[1])
    assert (spec.target, spec.signals[0].bounds) == ("", (-32_767, 32_767))


def test_init_takes_the_files_own_labels(kora, tmp_path):
    folder = folder_of(tmp_path, ["mon.csv", "tue.csv"], lambda n: logged(n) | {"Label": "pq"[n]})
    assert parse(kora("init", folder)[1]).target == "Label"


@pytest.mark.parametrize(("unit", "rate"), [("ms", 50), ("s", 0.05), ("min", None)])
def test_the_rate_follows_the_unit_of_the_times(kora, tmp_path, unit, rate):
    random = np.random.default_rng(0)
    times = [f"{20 * row} {unit}" for row in range(400)]
    samples = {"t": times, "a": random.integers(-99, 99, 400), "state": ["p"] * 200 + ["q"] * 200}
    pd.DataFrame(samples).to_csv(tmp_path / "log.csv", index=False)
    starter = parse(kora("init", tmp_path / "log.csv", "--target", "state", "--signals")[1])
    assert (starter.time, starter.window.rate) == ("t", rate)
