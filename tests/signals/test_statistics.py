"""The statistics that training computes, against a plain twin, textbook formulas and scipy's filter."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from kora_dsl.diagnostics import KoraError
from kora_dsl.ir.statistics import STATISTICS
from kora_dsl.language.parser import parse
from kora_dsl.runner import Runner
from kora_dsl.signals import totals
from kora_dsl.signals.menu import menu
from kora_dsl.signals.windows import windows_of
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table
from tests.signals import twin
from tests.signals.models import SHAPES, SIGNALS, calls, model_of, recordings_for


def spec_of(features, window="length 1024; hop 1024", declared="-32768..32767"):
    block = f"features {{ {features} }}" * bool(features)
    return parse(
        f"classifier m\ntarget c\nsignals {{ x, y: integer {declared} }}\nwindow {{ {window} }}\n{block}"
    )


def computed(spec, **columns):
    rows = len(columns["x"])
    return windows_of(spec, Table(rows, columns, recordings=np.zeros(rows, np.int32)), Runner(1)).columns


@pytest.mark.parametrize("chunk", [20, 32_768])
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_each_statistic_equals_its_twin(shape, chunk, monkeypatch):
    monkeypatch.setattr(totals, "_CHUNK_SAMPLES", chunk)
    model, data = model_of(shape), recordings_for(shape, seed=chunk)
    with ThreadPoolExecutor(2) as executor:
        windows = windows_of(model, read_rows(model, data, lambda _: None), Runner(2, executor))
    for number, (name, places, band, stride) in enumerate(calls(shape)):
        expected = []
        for run in np.unique(data["run"]):
            columns = (data[SIGNALS[place]][data["run"] == run] for place in places)
            signals = [[None if np.isnan(x) else int(x) for x in column] for column in columns]
            ranges = [shape.ranges[place] for place in places]
            expected += twin.window_values(name, signals, ranges, band, stride, shape.length, shape.hop)
        found = windows.columns[f"f{number}"]
        np.testing.assert_array_equal(found, np.array(expected, float), f"{name} by {stride}")
        low, high = model.feature_named[f"f{number}"].bounds
        assert low <= np.nanmin(found) and np.nanmax(found) <= high


def test_the_twin_and_the_docs_have_every_statistic():
    page = (Path(__file__).parents[2] / "docs/statistics.md").read_text(encoding="utf-8")
    assert {name for name, *_ in calls(SHAPES[0])} == set(twin.STATISTICS) == set(STATISTICS)
    assert [name for name in STATISTICS if f"| `{name}(" not in page] == []


def test_rounding_stays_close_to_the_textbook():
    random = np.random.default_rng(0)
    x = random.normal(9000, 700, (20, 1024)).round()
    y = (x * np.linspace(-1, 1, 20)[:, None] + random.normal(0, 300, x.shape)).round()
    found = computed(spec_of("s = std(x); r = rms(x); c = corr(x, y)"), x=x.ravel(), y=y.ravel())
    assert found["s"] == pytest.approx(x.std(axis=1), abs=1)
    assert found["r"] == pytest.approx(np.sqrt((x * x).mean(axis=1)), abs=1)
    assert found["c"] == pytest.approx(
        [100 * np.corrcoef(a, b)[0, 1] for a, b in zip(x, y, strict=True)], abs=1.1
    )


@pytest.mark.parametrize("length", [128, 4096])
def test_each_band_of_the_menu_is_scipy_s_butterworth_filter(length):
    window = f"length {length}; hop {length}"
    bands = [f.formula.parameters for f in menu(spec_of("", window)) if f.formula.name == "band"]
    assert len(bands) > 20
    time, random = np.arange(16_384), np.random.default_rng(0)
    for parameters in dict.fromkeys(bands):
        low, high, stride = (*parameters, 1)[:3]
        spec = spec_of(f"b = band(x, {', '.join(map(str, parameters))})", window)
        tones = [9000 * np.sin(2 * np.pi * time * edge / 1000) for edge in (low, (low * high) ** 0.5, high)]
        for x in (random.normal(0, 3000, len(time)), *tones):
            x = (x + 5000).round()
            taken = x[stride - 1 :: stride]
            design = signal.butter(1, [low, high], "bandpass", fs=1000 / stride)
            expected = (
                np.abs(signal.lfilter(*design, taken - taken[0])).reshape(-1, length // stride).mean(axis=1)
            )
            assert computed(spec, x=x)["b"].mean() == pytest.approx(expected.mean(), rel=0.05), parameters


def test_a_long_window_of_short_hops():
    x = np.random.default_rng(0).integers(-999, 999, 500)
    found = computed(spec_of("m = mean(x); h = highest(x)", "length 40; hop 1"), x=x.astype(float))
    windows = np.lib.stride_tricks.sliding_window_view(x, 40)
    assert found["m"].tolist() == np.floor(windows.mean(axis=1) + 0.5).tolist()
    assert found["h"].tolist() == windows.max(axis=1).tolist()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("corr(x)", "takes two signals"),
        ("band(x, 50)", "two edges of a band"),
        ("band(x, 90, 50)", "the lower one first"),
        ("band(x, 100, 200, 4)", "from 1 to 124"),
        ("mean(x, 3)", "power of two"),
        ("mean(x, 0)", "power of two"),
        ("mean(x, 4, 4)", "takes one signal"),
        ("mean(x, 8)", "does not divide the window's hop"),
        ("std(x)", "could overflow"),
    ],
)
def test_a_statistic_that_cannot_be_computed_is_refused(formula, message):
    with pytest.raises(KoraError, match=message):
        spec_of(f"f = {formula}", "length 40; hop 20", "-2000000000..2000000000")
