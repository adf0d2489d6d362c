import pytest

from kora_dsl import KoraError, limits
from kora_dsl.language.parser import load, parse

HEAD = "classifier c\ntarget y {a, b}\nfeatures { x, z: float32; n: nominal {u, v}; f: flag }\n"
MODEL = "format 2; " + HEAD
FEATURES = "classifier c\ntarget y {a, b}\nfeatures { %s }\n"
SIGNALS = "classifier c\ntarget y\nsignals { ax: integer -9..9 }\n"
WINDOWS = SIGNALS + "window { length 8 }\n"


def faults(text):
    with pytest.raises(KoraError) as caught:
        parse(text, "s.kora")
    return caught.value.diagnostics


def test_an_error_shows_its_place_its_line_and_a_hint():
    (fault,) = faults(HEAD.replace("x,", "length,") + "rule r: if lenght > 1 then a")
    assert str(fault) == (
        'error: no feature "lenght"\n'
        "  --> s.kora:4:12\n"
        " 4 | rule r: if lenght > 1 then a\n"
        '   |            ^^^^^^ did you mean "length"?'
    )


def test_one_run_reports_faults_of_syntax_and_meaning_and_no_echoes_of_them():
    found = faults(
        "classifier c\ntargt y\nfeatures { a: flaot32; e: integer }\n"
        "rules kora { lenght 3; per_class 0 }\nrule r: if a > 2 and q > 3 then yes\n"
    )
    assert [fault.span.line_and_column() for fault in found] == [(2, 1), (3, 15), (4, 14), (4, 34), (5, 22)]
    assert [fault.hint for fault in found[:3]] == [
        f'did you mean "{w}"?' for w in ("target", "float32", "length")
    ]


@pytest.mark.parametrize(
    ("text", "marked", "says"),
    [
        ("", "", "no `classifier` statement"),
        (HEAD + "target other", "other", "given twice"),
        (HEAD + "format 1", "1", "must be the first"),
        (HEAD + "rules kora {", "", "ends in the middle"),
        (HEAD + "weights w", "weights", '"weight"'),
        (HEAD + "rules kora { length 7 }", "7", "the limit is 6"),
        (HEAD + "rules kora { length 3..2 }", "2", "from 3 to 6"),
        (HEAD + "rules kora { budget 3 }", "3", "has no `budget`"),
        (HEAD + "rules coral { own 5%..50% }", "50", "from 0 to 5"),
        (HEAD + "rules weighted { budget 1e999 }", "1e999", "limit"),
        (HEAD + "rules weighted { budget 3001 }", "c", "the limit is 3,000"),
        (HEAD + "rules forest", "forest", "unknown method"),
        (HEAD + "grades quantiles", "quantiles", "quantiles(4)"),
        (HEAD + "grades cuts(2, 1)", "1", "ascending"),
        (HEAD + "emit rust", "rust", "python, c, c-compact, sql, json"),
        (HEAD + 'data "a\\p.csv"', '"a\\p.csv"', "backslash"),
        (HEAD + 'data "a" { encoding "rot13" }', '"rot13"', "text encoding"),
        (HEAD + 'data "a\\u0000"', '"a\\u0000"', "null character"),
        (HEAD + "weight x", "x", "cannot be both"),
        (HEAD + "ignore z", "z", "both ignored and a feature"),
        (HEAD + "rule r: if x = 1 then a", "=", "=="),
        (HEAD + "rule r: if x ≤ 1 then a", "≤", "<="),
        (HEAD + "rule r: if x > nan then a", "nan", "not a number"),
        (HEAD + "rule r: if x > 1e39 then a", "1e39", "too large for a float32"),
        (HEAD + "rule r: if x then a", "x", "not a flag"),
        (HEAD + "rule r: if n > u then a", "n", "has no order"),
        (HEAD + "rule r: if n == w then a", "w", "choose from u, v"),
        (HEAD + "rule r: if f then c", "c", 'no class "c"'),
        (HEAD + "rule r: if f then a +0.5", "+0.5", "whole number"),
        (HEAD + "rule r: if f then a\nalways r: if f then b", "r", "twice"),
        (HEAD + "forbid x with f\nrule r: if f and x > 1 then a", "r", "breaks `forbid"),
        (HEAD + "monotone x increasing a\nrule r: if x < 1 then a", "r", "breaks the `monotone`"),
        (HEAD + "monotone x decreasing a\nalways r: if x < 1 then b", "r", "breaks the `monotone`"),
        (HEAD + "monotone n increasing a", "n", "no order"),
        (HEAD.replace("b}", "b, c}") + "monotone x increasing a", "x", "two classes"),
        (HEAD + "rules scorecard; vote { threshold 3 }", "c", "under `rules scorecard` a cut-off decides"),
        ("classifier c; rules normal; vote { threshold 3 }", "c", "under `rules normal` a cut-off decides"),
        (HEAD + "vote { by strongest }", "c", "cannot vote `by strongest`"),
        (HEAD + "vote { recall a 90%; cost b 2 }", "b", "both set the base"),
        (HEAD + "vote { threshold -2 }", "-2", "whole number from -1"),
        (HEAD + "base a +1", "a", "belongs in a model"),
        (MODEL + "rule r: if f then a", "a", "no points"),
        (MODEL + "base a +1000000000\nrule r: if f then a +1", "a", "limit"),
        ("format 3\nsomething { new }", "3", "newer than Kora"),
        ('classifier "../up"; target y', '"../up"', "names its files"),
        ("classifier c; target t°", "t°", "double quotes"),
        (HEAD + "data { missing -9 }\nrule r: if x == -9.0 then a", "x", "`x is missing`"),
        (FEATURES % "i: integer 0..9 missing 0" + "always r: if i < 1 then a", "i", "makes a gap"),
        (FEATURES % "i: integer missing -7 special -7", "-7", "both special and missing"),
        (FEATURES % "i: integer special 0.5", "0.5", "cannot hold"),
        (FEATURES % 'n: nominal {a, " a"}', '" a"', "trimmed"),
        (FEATURES % "n: nominal special 1", "n", "takes no `special`"),
        (FEATURES % "x: float32 input; d = x * x" + "rule r: if x > 1 then a", "x", "input only"),
        (FEATURES % "x, z: float32; d = x - z" + "forbid x with z", "d", "would break `forbid"),
        (FEATURES % "x, z: float32; d = x - z" + "monotone z increasing a", "z", "could break `monotone`"),
        (HEAD + "weight w often", "often", "counts"),
        (HEAD + "time y", "y", "cannot be both"),
        (HEAD + "emit c, c-compact", "c-compact", "the same files"),
        (HEAD + "rules scorecard { event c }", "c", 'no class "c"'),
        (HEAD.replace("b}", "b, c}") + "rules scorecard", "y", "two classes"),
        (HEAD + "rules weighted { features 1 }\nrule r: if f and x > 1 then a", "r", "raise `features`"),
        (HEAD + "vote { cutoff a 2 }", "a", "needs `rules scorecard`"),
        (HEAD + "rules scorecard { event b }; vote { cutoff a 2 }", "a", "write cutoff b"),
        (MODEL + "rule r: if f then b +1\nvote { cutoff a 2 }", "b", "opposite points"),
        ("classifier c; target y; rules normal", "y", "the normal ones"),
        ("classifier c; rules normal { normal ok }", "ok", "needs a target"),
        ("classifier c; rules normal; vote { unfamiliar 1% }", "c", "no use for `unfamiliar`"),
        (HEAD + "require { acuracy >= 90% }", "acuracy", '"accuracy"'),
        (HEAD + "require { accuracy >= 90 }", "accuracy", "at most 100%"),
        (HEAD + "require { recall >= 90% }", "recall", "recall CLASS"),
        (HEAD + "require { recall c >= 90% }", "c", 'no class "c"'),
        (HEAD + "require { flash == 90 }", "==", ">= or <="),
        (HEAD + "recording run", "run", "needs signals"),
        (WINDOWS + "emit c, sql", "sql", "cannot run a model on signals"),
        (SIGNALS, "ax", "need a window"),
        (SIGNALS + "window { length 8; hop 3 }", "3", "must divide"),
        (WINDOWS.replace(" -9..9", ""), "ax", "with a range"),
        (WINDOWS + "features { d = ax + 1 }", "ax", "mean(ax)"),
        (SIGNALS + "window { length 64; hop 2 }; features { d = std(ax, 4) }", "std", "does not divide"),
        (WINDOWS + "features { x: float32 }", "x", "move it to `signals`"),
    ],
)
def test_a_fault_is_named_where_it_stands(text, marked, says):
    fault = faults(text)[0]
    assert text[fault.span.start : fault.span.end] == marked
    assert says in f"{fault.message} {fault.hint}"


def test_an_empty_block_undoes_nothing():
    spec = parse(HEAD + 'vote { otherwise best }; vote {}; data "a.csv"; data')
    assert (spec.vote.otherwise, spec.data.path) == ("best", "a.csv")


def test_the_bands_of_a_scorecard_are_monotone_together():
    bands = "monotone x increasing a\nrule mid: if x in (1, 2] then a +2\nrule top: if x > 2 then a +{}"
    assert len(parse(MODEL + bands.format(2)).rules) == 2
    assert "monotone" in faults(MODEL + bands.format(1))[0].message


def test_an_error_cannot_drive_the_terminal():
    shown = str(faults(HEAD + 'rule r: if "\x1b[2J\u202e" > 1 then a')[0])
    assert "\\x1b[2J\\u202e" in shown
    assert all(line.isprintable() for line in shown.splitlines())


def test_a_legacy_encoding_is_named_with_its_line(tmp_path):
    (tmp_path / "a.kora").write_bytes("classifier c\ntarget é".encode("cp1252"))
    with pytest.raises(KoraError, match="line 2: this is not UTF-8"):
        load(tmp_path / "a.kora")


def test_size_limits_are_named(tmp_path):
    with (tmp_path / "big.kora").open("wb") as file:
        file.truncate(limits.SOURCE_BYTES + 1)
    with pytest.raises(KoraError, match=f"limit .* {limits.SOURCE_BYTES:,} bytes"):
        load(tmp_path / "big.kora")
    (fault,) = faults(HEAD + "rule r: if f then a\n" * (limits.RULES + 1))
    assert f"limit is {limits.RULES:,}" in fault.message
    features = ", ".join(f"x{i}" for i in range(limits.FEATURES + 1))
    assert (
        f"limit is {limits.FEATURES:,}"
        in faults(f"classifier c; target y; features {{ {features}: flag }}")[0].message
    )


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_in_place_of_a_spec_gets_one_error(separator):
    text = "\n".join(separator.join(row) for row in [("id", "pulse", "state"), *[("1", "72", "ok")] * 50])
    assert [fault.message for fault in faults(text)] == ["this is not a Kora spec or model"]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("rule r: if x > 1\n  and y > 1 then u", "move `and` up"),
        ("rule r: if x > 1\n  then u", "move `then` up"),
        ("features\n{\n  x: float32\n}", "move `{` up"),
        ("rule r: if 1 < x <= 3 then u", "write a range as in"),
        ("rule r: if x => 1 then u", "compare with ==, <= or >="),
    ],
)
def test_a_habit_from_another_language_gets_its_own_hint(text, hint):
    with pytest.raises(KoraError) as caught:
        parse(f"classifier m\ntarget t\n{text}\n")
    assert caught.value.diagnostics[-1].hint.startswith(hint)
