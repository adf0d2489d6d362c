import random
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from kora_dsl import vote
from kora_dsl.audit.report import render_report
from kora_dsl.diagnostics import printable
from kora_dsl.language.parser import parse
from kora_dsl.runner import Runner
from kora_dsl.table.derive import with_computed
from kora_dsl.table.table import Table
from tests.audit.small_models import model_of
from tests.random_models import UNLISTED, random_model, random_table, rows_of

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# It finds fields and choices by the text that a person sees.
FILL_IN_CASES = """cases => cases.map(texts => {
  const form = document.getElementById("case");
  for (const label of form.querySelectorAll("label")) {
    const field = label.control, text = texts[label.querySelector("bdi").textContent];
    field.value = field.options ? [...field.options].find(option => option.textContent === text).value : text;
  }
  form.dispatchEvent(new Event("input"));
  const tally = [...document.querySelectorAll("#scores tbody tr")];
  const cells = tally.map(row => [...row.cells].map(cell => cell.textContent));
  return [document.getElementById("answer").textContent, cells];
})"""


@pytest.fixture(scope="module")
def browser(need):
    path = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if any of them makes a request, logs anything, or raises."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)

    def open_report(model, table, **options):
        path.write_text(render_report(model, table, Runner(1), **options), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not events


def as_typed(feature, value):
    if feature.kind.is_numeric:
        return "" if value is None else repr(value)
    return {None: "(missing)", True: "yes", False: "no", UNLISTED: "(any other value)"}.get(
        value
    ) or printable(value)


def test_the_form_agrees_with_the_reference_evaluator(show):
    reasons = set()
    for seed in range(12):
        model = random_model(seed, full=True)
        table = random_table(model, seed, 60)
        filled = [~np.isnan(table.columns[feature.name]) for feature in model.needed_inputs]
        table = table.take(np.flatnonzero(np.any(filled, axis=0))) if filled else table
        outcome, labels = vote.decide(model, table), [*map(printable, model.classes), "No answer"]
        cases = [
            {printable(f.name): as_typed(f, row[f.name]) for f in model.needed_inputs}
            for row in rows_of(model, table)
        ]
        shown = show(model, table, include_rows=True).evaluate(FILL_IN_CASES, cases)
        assert [answer for answer, _ in shown] == [labels[code] for code in outcome.decisions], seed
        tallies = [sorted(tally, key=lambda cells: labels.index(cells[0])) for _, tally in shown]
        scored = [
            code for code, label in enumerate(model.classes) if label == (model.vote.cutoff or [label])[0]
        ]
        points = [[int(cells[1]) for cells in tally if cells[1]] for tally in tallies]
        assert points == outcome.scores[:, scored].tolist(), seed
        if model.vote.scale:
            texts = [[cells[2].strip("<>%").replace("-", "nan") for cells in tally] for tally in tallies]
            expected = 100 * vote.probabilities(model, outcome)
            assert np.allclose(np.array(texts, float), expected, atol=0.11, equal_nan=True), seed
        reasons.update(outcome.reasons.tolist())
    assert reasons == set(vote.Reason)


def test_the_form_computes_features_to_the_bit(show):
    rng = random.Random(0)
    floats = [0, 1, -2.5, 0.1, 1 / 3, 1e-20, 1.2e-38, 1e-44, 3e38, 16777217, np.inf, np.nan]
    values = {
        "a": floats,
        "b": floats,
        "d": [*floats, 1e300, 1e-300, 3e-308],
        "i": [0, 3, -7, 46341, 16777217, 2**31 - 1, 1 - 2**31, np.nan],
        "f": [0, 1],
    }
    names = [*values, "i", "i"]

    def formula(depth):
        if not depth:
            return rng.choice(names) if rng.random() < 0.8 else rng.choice(["2", "0.1", "1e-30", "-3"])
        forms = [
            "({} + {})",
            "({} - {})",
            "({} * {})",
            "({} / {})",
            "min({}, {})",
            "max({}, {})",
            "abs({})",
            "(- {})",
        ]
        return rng.choice(forms).format(formula(depth - 1), formula(rng.randrange(depth)))

    lines = ["a, b: float32; d: number; i: integer special {-7}; f: flag"]
    for number in range(60):
        lines.append(
            f"c{number} = {rng.choice(list(values))} {rng.choice('+-*/')} {formula(rng.randint(0, 2))}"
        )
        names += [f"c{number}"] * (number < 3)
    model = model_of("".join(f"rule r{n}: if c{n} > 1 then a +1\n" for n in range(60)), "\n".join(lines))
    columns = {
        name: np.array(rng.choices(choices, k=150), np.float32 if name in "abf" else np.float64)
        for name, choices in values.items()
    }
    table = with_computed(model, Table(150, columns))
    cases = [{f.name: as_typed(f, row[f.name]) for f in model.needed_inputs} for row in rows_of(model, table)]
    computed = '[...document.querySelectorAll("#computed data")].map(one => one.value)'
    shown = show(model, table).evaluate(
        f"cases => cases.map(one => (({FILL_IN_CASES})([one]), {computed}))", cases
    )
    expected = np.column_stack([table.columns[f"c{n}"] for n in range(60)])
    assert 0.1 < np.isnan(expected).mean() < 0.7
    np.testing.assert_array_equal(np.array(shown, float), expected)


@pytest.mark.parametrize(
    ("temp", "age", "answer"),
    [
        ("36.7", "30", "well"),  # as a float32 this is the cut itself
        ("36.700001", "30", "well"),
        (" 36.71 ", "3e1", "ill"),
        ("inf", "30", "ill"),
        ("-999.0", "30", "No answer"),
        ("NA", "30", "No answer"),
        ("36,7", "30", "Invalid value"),
        ("0x10", "30", "Invalid value"),
        ("37", "121", "Invalid value"),
        ("37", "2.5", "Invalid value"),
        ("warm", "0", "Invalid value"),
        ("", "0", "ill"),
    ],
)
def test_typing_a_case(thermometer, temp, age, answer):
    thermometer.get_by_role("textbox", name="temp").fill(temp)
    thermometer.get_by_role("textbox", name="age").fill(age)
    thermometer.keyboard.press("Enter")
    assert thermometer.inner_text("#answer") == answer


@pytest.fixture(scope="module")
def thermometer(browser):
    model = parse(
        'format 1\nclassifier m\ntarget y {well, ill}\ndata { missing "-999" }\n'
        "features { temp: float32 required; age: integer 0..120 }\n"
        "always newborn: if age < 1 then ill\nbase well +1\nrule fever: if temp > 36.7 then ill +2"
    )
    page = browser.new_page()
    page.set_content(render_report(model, random_table(model, 0), Runner(1)))
    return page


def test_a_value_that_rounds_to_a_gap_code_is_a_gap(thermometer):
    thermometer.get_by_role("textbox", name="age").fill("30")
    for temp, answer in (("-999.001", "well"), ("-999.00001", "No answer")):
        thermometer.get_by_role("textbox", name="temp").fill(temp)
        assert thermometer.inner_text("#answer") == answer


@pytest.mark.parametrize(
    ("declared", "gaps", "values"),
    [
        ("float32 missing {inf}", ["inf", "Infinity", "+INF", "1e99"], ["-inf", "1e38"]),
        ('number missing {"-9,5"}', ["-9,5", "-9.5"], ["-9"]),
        ("nominal {a, b, 0} missing {0}", ["0"], ["a", "b"]),
        ("ordinal {low < NA < high} missing {NA}", ["NA"], ["low", "high"]),
        ("flag missing {true, 0}", ["(missing)"], ["yes", "no"]),
    ],
)
def test_the_form_knows_each_gap_code(show, declared, gaps, values):
    model = model_of("base a +1\nrule r: if x is missing then b +2", f"x: {declared}; y: flag required")
    cases = [{"x": text, "y": "no"} for text in gaps + values]
    shown = show(model, random_table(model, 0)).evaluate(FILL_IN_CASES, cases)
    assert [answer for answer, _ in shown] == ["b"] * len(gaps) + ["a"] * len(values)


def test_names_stay_text(show):
    name = "</script><!--<script><b id=made>{{ 1 }}'&amp;"
    model = parse(
        f'format 1\nclassifier m\ntarget "{name}y" {{"{name}a", "b\\u202ec"}}\n'
        f'features {{ "{name}x": nominal {{"{name}v", "\\" id=\\"made"}} }}\n'
        f'rule "{name}r": if "{name}x" == "{name}v" then "{name}a" +1\n'
        f'rule "\\" id=\\"made": if "{name}x" is missing then "{name}a" -1'
    )
    table = replace(random_table(model, 0), ids=np.array([name] * 100, object))
    page = show(model, table, include_rows=True)
    page.get_by_role("combobox").select_option(label=f"{name}v")
    assert page.inner_text("#answer") == f"{name}a"
    assert page.inner_text("#fired") == f"Rules that hold: {name}r"
    assert page.inner_text("#scoring-rules .if") == f"{name}x is “{name}v”"
    assert (page.locator("#made").count(), page.locator("script").count()) == (0, 2)
    assert "\u202e" not in page.inner_text("body")


def test_it_fits_a_phone_and_a_sheet_of_paper(show):
    classes = [f"a_rather_long_class_name_{n}" for n in range(19)]
    model = parse(
        f"format 1\nclassifier m\ntarget y {{{', '.join(classes)}}}\nfeatures {{ {'x' * 60}: number }}\n"
        + "".join(f"rule r{n}: if {'x' * 60} > {n} then {label} +{n}\n" for n, label in enumerate(classes))
    )
    page = show(model, random_table(model, 0, 400))
    for media, width in (("screen", 360), ("print", 688)):  # A4, less the margins
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_form_works_with_thousands_of_rules_and_hundreds_of_features(show):
    names = [f"x{n}" for n in range(300)]
    model = parse(
        f"format 1\nclassifier m\ntarget y {{a, b}}\nfeatures {{ {', '.join(names)}: integer }}\n"
        + "".join(f"rule r{n}: if x{n % 300} > {n // 300} then a +1\n" for n in range(1500))
    )
    page = show(model, Table(2, dict.fromkeys(names, np.array([0.0, 9.0])), np.array([1, 0], np.int32)))
    assert page.evaluate(FILL_IN_CASES, [dict.fromkeys(names, "4")]) == [["a", [["a", "1200"], ["b", "0"]]]]


def test_an_empty_form_gives_no_answer_and_an_error_shows_beside_its_field(show):
    model = model_of("base a +1\nrule r: if x > 1 and n > 1 and y > 1 then b +2")
    page = show(model, random_table(model, 0))
    assert (page.inner_text("#answer"), page.locator("#scores td").count()) == ("No answer", 0)
    page.set_viewport_size({"width": 360, "height": 640})
    (field := page.get_by_role("textbox").first).fill("warm")
    message = page.locator("#case").get_by_text("x must be a number")
    assert 0 < message.bounding_box()["y"] - field.bounding_box()["y"] < 60
    field.fill("0")
    assert (page.inner_text("#answer"), message.count()) == ("a", 0)


def test_no_class_name_breaks_on_a_phone_and_no_cell_is_cut_off_on_paper(show):
    names = [f"measurement_{n}" for n in range(25)]
    classes = ["Iris-versicolor", "Iris-virginica", "needs_follow_up"]
    rules = "".join(f"rule r{n}: if {name} > 0 then {classes[n % 3]} +1\n" for n, name in enumerate(names))
    model = model_of(rules, f"{', '.join(names)}: number", ", ".join(classes))
    page = show(model, random_table(model, 0), include_rows=True)
    page.set_viewport_size({"width": 360, "height": 640})
    heights = page.locator(".class, .confusion thead span").evaluate_all(
        "all => all.map(e => e.offsetHeight)"
    )
    assert len(heights) > 30 and max(heights) < 30
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 800})
    overflowing = (
        "all => all.filter(e => e.getBoundingClientRect().right > 689 || e.scrollWidth > e.clientWidth + 1)"
    )
    assert page.locator("td, th").evaluate_all(overflowing + ".map(e => e.textContent)") == []
