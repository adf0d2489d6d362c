"""Printing and parsing again gives the same IR, whatever the names and settings."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kora_dsl import ir
from kora_dsl.language.parser import load, parse
from kora_dsl.language.printer import format_classifier

_KEYWORD_TEXT = """
    if then and not in is missing present class length rule rules always covers from with target features
    grades required optional flag integer data format vote otherwise given inf increasing
"""
KEYWORDS = _KEYWORD_TEXT.split()
AWKWARD = [
    "01",
    "-1",
    "1e+3",
    "2x",
    "a-b",
    "a.b",
    "a..b",
    "a*/b",
    "вес",
    "तापमान",
    'say "hi"',
    "a\nb",
    "#",
    "“q”",
]
names = st.sampled_from(KEYWORDS + AWKWARD) | st.text(min_size=1, max_size=5).filter(str.strip)

EVERY_SETTING = """
classifier everything
data "in put/x.csv" { missing "?", "-999"; encoding "cp1251"; separator ";"; decimal ","; sheet "Trial 2" }
target state {ok, fault}
weight w; id serial; group patient
balance classes
ignore a, "b c"
features {
  temp from "Temp (°C)": float32 grades cuts(36.6, 38) required
  age: integer -5..120 grades quantiles(4) optional
  x, y: number grades entropy(start = 8, loss = 0.1)
  z: integer grades uniform(3)
  sex: nominal
  on: flag
  level: ordinal {low < mid < high} grades cuts(mid)
}
grades uniform(5)
rule fever: if temp > 39 and age < 2 then fault +5
rule frail: if age >= 80 and sex == f then fault
always off: if not on then ok
forbid x with y
monotone temp increasing fault
emit sql, json
"""


@pytest.mark.parametrize(
    ("statements", "method", "vote"),
    [
        ("", ir.WeightedMethod(), ir.Vote()),
        (
            "rules weighted { length 2; budget 90; support 1.5% }; vote { cost fault 20; cost ok 0.5 }",
            ir.WeightedMethod((2, 2), 90, ir.Amount(1.5, percent=True)),
            ir.Vote(cost=(("fault", 20), ("ok", 0.5))),
        ),
        (
            "rules kora { length 2..6; select all; per_class 3; support 7; errors 0; coding grades }\n"
            "vote { threshold 2; otherwise class fault; ties fault, ok; by strongest; recall fault 99.5% }",
            ir.KoraMethod((2, 6), "all", 3, ir.Amount(7), ir.Amount(0), "grades"),
            ir.Vote(2, "class", "fault", ("fault", "ok"), strongest=True, recall=(("fault", 99.5),)),
        ),
        (
            "rules coral { own 90%..10%; foreign 1%; coverings 2; seed 9 }",
            ir.CoralMethod(own=(90, 10), foreign=(1, 1), coverings=2, seed=9),
            ir.Vote(strongest=True),
        ),
        ("rules coral; vote { by sum; otherwise best }", ir.CoralMethod(), ir.Vote(otherwise="best")),
    ],
)
def test_every_setting_is_read_and_kept(statements, method, vote):
    spec = parse(EVERY_SETTING + statements)
    assert (spec.method, spec.vote) == (method, vote)
    assert spec.data == ir.DataSource("in put/x.csv", ("?", "-999"), "cp1251", ";", ",", "Trial 2")
    assert spec.features[0] == ir.Feature(
        "temp", ir.Kind.FLOAT32, grades=ir.Cuts(("36.6", "38")), required=True, renamed_from="Temp (°C)"
    )
    assert [rule.points for rule in spec.rules] == [(("fault", 5),), (("fault", None),)]
    assert parse(format_classifier(spec)) == spec


@pytest.mark.parametrize(
    "statements",
    [
        """target y; data "t" { columns a, "b c", y }; weight w counts; time day; independent rows
        features {
          a: integer 0..9 unit "kg" missing {9, "?"} special {-7, -8} input
          c: nominal {u, v} open required reason "Too new"
          d = - (a + 1) * min(a, 2.5) grades quantiles(3) optional
        }
        rules scorecard { length 1; budget 5; support 1; event bad; points 4; scaling 600 odds 50 double 20
          features 3 }
        require { accuracy >= 90%; recall bad > 95%; flash <= 2000 }
        vote { cutoff bad -3; otherwise abstain; unfamiliar 1% }""",
        """target y; data "logs" { labels name }; recording run
        signals { ax from "A [g]": integer -80..80 step 0.001 unit "mg" missing {-1} }
        window { length 128; hop 64; rate 12.5 }
        features { shake = max(peak(ax), std(ax)) }
        always dead: if shake == 0 then abstain
        vote { threshold 0; otherwise abstain; smooth 3 }""",
        "rules normal { budget 9; false_alarms 0.5% }",
        "target state; rules normal { budget 9; false_alarms 2%; normal ok; features 4 }",
    ],
)
def test_no_word_is_lost_in_printing(statements):
    spec = parse(f"classifier c; {statements}")
    assert parse(text := format_classifier(spec)) == spec
    assert set(re.findall(r"[\w.%-]+", statements)) <= set(re.findall(r"[\w.%-]+", text))


@st.composite
def models(draw):
    target, number, flag, nominal, ordinal = draw(st.lists(names, min_size=5, max_size=5, unique=True))
    values = tuple(draw(st.lists(names, min_size=2, max_size=3, unique=True)))
    cuts = st.floats(allow_nan=False).map(repr)
    levels, truth = st.sampled_from(values), st.booleans()
    conditions = st.lists(
        st.builds(ir.Bound, st.just(number), st.sampled_from(["<", "<=", ">", ">="]), cuts)
        | st.builds(ir.Interval, st.just(number), cuts, cuts, truth, truth, truth)
        | st.builds(ir.Interval, st.just(ordinal), levels, levels, truth, truth, truth)
        | st.builds(ir.OneOf, st.just(nominal), st.lists(levels, min_size=1, max_size=3).map(tuple), truth)
        | st.builds(ir.IsSet, st.just(flag), truth)
        | st.builds(ir.IsMissing, st.sampled_from([number, flag]), truth),
        min_size=1,
        max_size=4,
    ).map(tuple)
    counts = st.dictionaries(levels, st.integers(0, 99), min_size=1).map(lambda d: tuple(d.items()))
    first, *others = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    return ir.Classifier(
        "model",
        target,
        values,
        format=ir.FORMAT,
        features=(
            ir.Feature(number, ir.Kind.NUMBER),
            ir.Feature(flag, ir.Kind.FLAG),
            ir.Feature(nominal, ir.Kind.NOMINAL, values),
            ir.Feature(ordinal, ir.Kind.ORDINAL, values),
        ),
        forbid=(),
        always=(ir.Always(first, draw(conditions), draw(levels)),),
        base=draw(counts),
        rules=tuple(ir.Rule(name, draw(conditions), draw(counts), draw(counts)) for name in others),
        vote=ir.Vote(otherwise="class", fallback=draw(levels), ties=values, scale=0.37, shift=draw(counts)),
        trained=ir.Trained(
            3,
            "1",
            *"abcde",
            2.5,
            "f",
            draw(counts),
            draw(counts),
            ((number, ir.Quantiles(3)),),
            (flag,),
            (first,),
            (first,),
            True,
            (number,),
            (first,),
            (nominal,),
        ),
    )


@given(models())
def test_random_models_survive_printing(model):
    assert parse(format_classifier(model)) == model


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_keywords_need_no_quotes(keyword):
    spec = parse(
        f"classifier {keyword}; target y {{{keyword}, other}}; features {{ {keyword}: flag }}\n"
        f"rule {keyword}: if {keyword} and not {keyword} and {keyword} is missing then {keyword} +1"
    )
    conditions = (ir.IsSet(keyword), ir.IsSet(keyword, negated=True), ir.IsMissing(keyword))
    assert spec.rules == (ir.Rule(keyword, conditions, ((keyword, 1),)),)


@pytest.mark.parametrize(
    ("encoding", "change"),
    [
        ("utf-8-sig", lambda text: text),
        ("utf-16", lambda text: text.replace("\n", "\r\n")),
        ("utf-8", lambda text: text.replace("\n", "\r")),
        ("utf-8", lambda text: text.replace("\n", "  # note\n\n").replace("  ", "\t").rstrip()),
        ("utf-8", lambda text: text.replace('"b c"', "“b c”").replace("weight ", "weight\u00a0")),
        ("utf-8", lambda text: text.replace("{ok, fault}", "{\n ok,\n fault,\n}").replace("and ", "and\n")),
    ],
)
def test_a_spec_as_people_save_it(tmp_path, encoding, change):
    (tmp_path / "a.kora").write_bytes(change(EVERY_SETTING).encode(encoding))
    assert load(tmp_path / "a.kora") == parse(EVERY_SETTING)


def test_a_written_model_need_not_list_its_categories():
    model = parse(
        "format 1; classifier m; target y {a, b}; features { c: nominal }\n"
        "rule r: if c in {red, blue} then a +1"
    )
    assert model.features == (replace(model.features[0], values=("blue", "red")),)
