"""From samples to a model: the choice of features, the guards, and what no window may cross."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import kora_dsl
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir.classifier import spec_of
from kora_dsl.ir.statistics import band_and_stride
from kora_dsl.signals import totals
from tests.signals.models import exercises

DATA, NEW_PEOPLE = exercises(), exercises(seed=1)


def spec_with(rules="rules weighted { budget 20 }", window="length 64; hop 32", more=""):
    return kora_dsl.parse(
        f"""classifier m
        target class
        recording run
        signals {{ x, y: integer -2000..2000 unit "mg" }}
        window {{ {window}; rate 50 }}
        {rules}
        {more}"""
    )


def trained(data=DATA, **settings):
    return kora_dsl.train(spec_with(**settings), data, jobs=1)


def statistics_of(model):
    return [f.formula for f in model.ir.features if f.formula.name not in ("repeats", "clipped")]


def recording(label="lift", **changes):
    return {name: column[NEW_PEOPLE["class"] == label][:600] for name, column in NEW_PEOPLE.items()} | changes


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.mark.parametrize("miner", ["weighted", "kora", "coral"])
def test_each_miner_tells_new_people_s_movements_apart(miner):
    model = trained(rules=f"rules {miner} {{ features 3 }}")
    truth = np.repeat(["row", "shake", "lift"] * 4, (600 - 64) // 32 + 1)
    assert (np.array(model.predict(NEW_PEOPLE)) == truth).mean() > 0.9
    assert 1 <= len(statistics_of(model)) <= 3
    assert str(kora_dsl.parse(str(model))) == str(model)


def test_the_guards_fit_in_the_budget_and_retraining_gives_the_same_model(model):
    assert model.ir.comparisons <= 20 and [rule.name for rule in model.ir.always] == ["stuck", "saturated"]
    assert str(kora_dsl.train(kora_dsl.Spec(spec_of(model.ir)), DATA, jobs=1)) == str(model)


def test_threads_and_processes_change_nothing(model, monkeypatch):
    monkeypatch.setattr(totals, "_CHUNK_SAMPLES", 500)
    assert str(kora_dsl.train(spec_with(), DATA, jobs=3)) == str(model)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert str(kora_dsl.train(spec_with(), DATA, jobs=2, executor=executor)) == str(model)


def test_written_features_replace_the_menu():
    model = trained(more="features { tilt = std(y) / std(x); pace = crossings(x, 2) }")
    assert model.ir.used_names == {"tilt", "pace", "repeats", "clipped"}
    assert set(model.predict(recording())) == {"lift"}


def test_a_tone_is_found_by_its_band():
    random, time = np.random.default_rng(0), np.arange(40_960)
    has_tone = time // 2048 % 2
    noise = random.normal(size=(2, len(time))) * random.uniform(100, 110, 20).repeat(2048)
    x = noise[0] + has_tone * 60 * np.sin(2 * np.pi * 0.05 * time)
    data = {"x": x.round(), "y": noise[1].round(), "class": has_tone, "run": time // 2048}
    (best,) = statistics_of(
        trained(data, rules="rules weighted { features 1 }", window="length 512; hop 512")
    )
    low, high = band_and_stride(best.name, best.parameters)[0]
    assert best.signals == ("x",) and low / 1.3 < 50 < high * 1.3


def test_a_high_tone_is_not_taken_for_the_low_one_that_a_stride_makes_of_it():
    random, time = np.random.default_rng(0), np.arange(40_960)
    x = random.normal(0, 100, len(time)) + time // 2048 % 2 * 60 * np.sin(2 * np.pi * 0.26 * time)
    data = {"x": x.round(), "y": x[::-1].round() // 50, "class": time // 2048 % 2, "run": time // 2048}
    model = trained(data, rules="rules weighted { features 2 }", window="length 512; hop 512")
    assert model.ir.rules and all(len(statistic.parameters) < 3 for statistic in statistics_of(model))


def test_a_slow_signal_is_not_read_at_the_full_rate():
    model = trained(exercises(seconds=30), window="length 128; hop 64")
    strides = [band_and_stride(statistic.name, statistic.parameters)[1] for statistic in statistics_of(model)]
    assert strides.count(4) > len(strides) / 2


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_no_confident_model(seed, caplog):
    """Also where each recording has an offset of its own."""
    random, run = np.random.default_rng(seed), np.arange(24_000) // 600
    x, y = (random.normal(size=(2, len(run))) * 200 + seed * random.normal(0, 50, 40)[run]).round()
    model = trained({"x": x, "y": y, "class": run % 2, "run": run})
    assert len(model.ir.rules) <= 2 and "chance" in caplog.text
    assert kora_dsl.parse(str(model)).predict({"x": x, "y": y, "run": run})


@pytest.mark.parametrize("people", [1, 2])
def test_a_few_plain_recordings_give_a_short_model(people):
    model = trained(exercises(people), rules="rules weighted { budget 90 }")
    assert model.ir.comparisons < 40 and set(model.predict(recording("shake"))) == {"shake"}


@pytest.mark.parametrize("fault", [0, 731, 2000, "clipped"])
def test_a_stuck_or_saturated_sensor_gets_no_answer(model, fault):
    sound = recording()
    assert None not in model.predict(sound)
    for name in (signal.name for signal in model.ir.needed_signals):
        broken = (sound[name] * 300).clip(-2000, 2000) if fault == "clipped" else np.full(600, fault)
        assert set(model.predict(sound | {name: broken})) == {None}
        assert np.isnan(model.predict_proba(sound | {name: broken})).all()


def test_a_class_whose_sensor_is_still_in_training_keeps_its_answer():
    still = DATA["class"] == "row"
    model = trained(DATA | {"x": np.where(still, 0, DATA["x"]), "y": np.where(still, 12, DATA["y"])})
    assert set(model.predict(recording(x=np.zeros(600), y=np.full(600, 12)))) == {"row"}


def test_to_a_model_of_normal_running_saturation_is_unusual():
    """The windows of the other classes only judge it, so their faults change no guard."""
    data = DATA | {name: np.where(DATA["class"] == "shake", 2000, DATA[name]) for name in "xy"}
    model, sound = trained(data, rules="rules normal { normal lift }"), recording()
    assert set(model.predict(sound | {name: np.zeros(600) for name in "xy"})) == {None}
    assert set(model.predict(sound | {name: np.arange(600) // 2 % 2 * 4000 - 2000 for name in "xy"})) == {
        "unusual"
    }


def test_a_gap_spoils_only_the_windows_that_hold_it(model):
    data = recording()
    for name in "xy":
        data[name] = np.where(np.arange(600) == 200, np.nan, data[name])
    assert [place for place, label in enumerate(model.predict(data)) if label != "lift"] == [5, 6]


def test_windows_with_two_labels_are_not_learned_from():
    model = trained(DATA | {"run": np.zeros(len(DATA["x"]), int)})
    ends = np.arange(64, len(DATA["x"]) + 1, 32)
    assert model.ir.trained.rows == np.count_nonzero((ends - 64) // 600 == (ends - 1) // 600)


def test_recordings_with_no_weight_change_nothing():
    """Without them, each class lies in one recording. One of them has a stuck sensor."""
    data = DATA | {"w": (DATA["person"] == 0) * 1, "x": np.where(DATA["person"] == 3, 7, DATA["x"])}
    kept = {name: column[data["w"] > 0] for name, column in data.items()}
    whole, part = (trained(rows, more="weight w; group person").ir for rows in (data, kept))
    assert (whole.all_rules, whole.vote) == (part.all_rules, part.vote)
    assert whole.trained.observations == part.trained.observations


def test_recordings_that_are_too_short_are_named(caplog):
    with pytest.raises(KoraError, match="no recording fills a window of 1,024 samples; the longest has 600"):
        trained(window="length 1024; hop 1024")
    short = DATA["run"] + 100 * ((DATA["class"] == "row") * (np.arange(len(DATA["x"])) // 50))
    trained(DATA | {"run": short})
    assert "left out 48 recordings" in caplog.text and 'no window of "row"' in caplog.text


def test_a_gap_in_every_window_is_named():
    is_lost = np.arange(len(DATA["x"])) % 20 == 0
    with pytest.raises(KoraError, match="every window holds a gap"):
        trained(DATA | {name: np.where(is_lost, np.nan, DATA[name]) for name in "xy"})
