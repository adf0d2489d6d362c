"""The lossless tree, and the formatter that stands on it."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kora_dsl
from kora_dsl.diagnostics import Source, span_of
from kora_dsl.language.formatter import formatted
from kora_dsl.language.hashes import is_edited
from kora_dsl.language.parser import analyse, parse
from kora_dsl.language.syntax import parse_sections

ROOT = Path(__file__).parents[2]
FILES = sorted(
    [*ROOT.glob("specs/*.kora"), *ROOT.glob("generated/*.kora"), *ROOT.glob("tests/*/format1/*.kora")]
)
TEXTS = [path.read_text(encoding="utf-8") for path in FILES] + [
    """classifier and; target rule {and, "#}"}
features { a, and: integer -3..3 missing {1, 2}; o: ordinal {x < y}; d = - (a - -1) * min(a, .5) / -and }
rule and: if and > 1 and a not in [0, 1) then and
rules coral { own 50%...5% }; require {}; vote { recall and 90% }
""",
]
TIGHT = {",", ":", "(", ")", "[", "]", "{", "}", "%"}


def sections_of(text, earlier=()):
    return list(parse_sections(Source("s", text), earlier))


def leaves_of(text):
    return [leaf for section in sections_of(text) for leaf in section.leaves()]


def scrambled(text, draw):
    """The same statements in a random layout, with numbered comments wherever one can stand."""
    words = [leaf for leaf in leaves_of(text) if leaf.kind != "COMMENT"]
    pieces = ["# first\n"]
    for leaf, following in zip(words, [*words[1:], words[0]], strict=True):
        comment = f'# {len(pieces)} {{ ; " and ,'
        breaks = [f" {comment}\n", f"\n\n\n\t{comment}  \n", "\n", f"{comment}\n{comment}!\n\n"]
        if leaf.kind in ("NEWLINE", "SEMICOLON"):
            pieces.append(draw.choice([*breaks, ";", " ; ;\n", f"; {comment}\n"]))
        elif leaf.kind in ("_OPEN", "_COMMA", "AND"):
            pieces.append(leaf.text + draw.choice([*breaks, " ", " ", " "]))
        else:
            may_touch = "NEGATION" not in {word.kind for word in words} and TIGHT & {
                leaf.text,
                following.text,
            }
            pieces.append(leaf.text + draw.choice([" ", "\t", "   ", "" if may_touch else " "]))
    return "".join(pieces) + "# last"


def comments(text):
    return [leaf.text.rstrip() for leaf in leaves_of(text) if leaf.kind == "COMMENT"]


@pytest.mark.parametrize("number", range(len(TEXTS)))
def test_formatting_keeps_meaning_and_comments_and_is_stable(number):
    original = parse(TEXTS[number])
    for seed in range(6):
        messy = scrambled(TEXTS[number], random.Random(seed))
        tidy = formatted(messy)
        assert parse(tidy) == original
        assert comments(tidy) == comments(messy) == [c.rstrip() for c in re.findall(r"# [\dfl].*", messy)]
        assert formatted(tidy) == tidy
        assert not re.search(r"[ \t]\n|\n\n\n|\t", tidy)
        assert is_edited(parse(tidy)) == is_edited(original)


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_what_kora_prints_is_formatted(text):
    printed = str(kora_dsl.parse(text))
    assert formatted(printed) == printed


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_text_loses_no_character(seed):
    draw = random.Random(seed)
    text = draw.choice(TEXTS)
    for _ in range(8):
        at = draw.randrange(len(text))
        text = (
            text[:at]
            + draw.choice(['"', "{", "}", "", "\n", " ? ", ",", "#"])
            + text[at + draw.randrange(3) :]
        )
        laid_out = [" "] * len(text)
        for section in sections_of(text):
            for leaf in section.leaves():
                start = section.origin.start + leaf.start
                laid_out[start : start + len(leaf.text)] = leaf.text
        assert "".join(laid_out) == text


def test_statements_survive_the_faults_around_them():
    sections = sections_of(
        "classifier c\nfeatures {\n  a: flaot\n  b: flag\nrule r: if then\nrule s: if b then x\ntarget t"
    )
    statements = [node for section in sections for node in section.statements]
    assert [node.data for node in statements] == ["classifier", "features", "rule", "target"]
    assert len(statements[1].children) == 1
    _, faults = analyse(sections[0].origin.source, sections)
    assert [fault.span.line_and_column()[0] for fault in faults] == [3, 4, 5]


@pytest.mark.parametrize("seed", range(20))
def test_sections_kept_from_earlier_versions_give_what_a_fresh_parse_gives(seed):
    def findings(text, sections):
        classifier, faults = analyse(Source("s", text), sections)
        return classifier, faults, [span_of(rule.name) for rule in classifier.all_rules]

    draw = random.Random(seed)
    lines, sections = draw.choice(TEXTS).splitlines(keepends=True), []
    for _ in range(8):
        line = draw.choice(lines)
        at = draw.randrange(len(lines))
        lines[at : at + draw.randrange(2)] = [draw.choice([line, line.replace(" +", " +x"), line[1:], "\n"])]
        text = "".join(lines)
        sections = sections_of(text, sections)
        assert findings(text, sections) == findings(text, sections_of(text))


def test_the_layout():
    messy = """

classifier   c;target y{ a,b }#two
features{x:integer 0 .. 9 grades cuts( 1,2 );
      # why
 z=x*( x + 1 )}



rules weighted{budget 5 ;length 1;}
rule r :if x in( 1,2 ] and
z>3 then a +1
"""
    assert (
        formatted(messy)
        == """classifier c
target y {a, b}  #two
features {
  x: integer 0..9 grades cuts(1, 2)
  # why
  z = x * (x + 1)
}

rules weighted { budget 5; length 1 }
rule r: if x in (1, 2] and
  z > 3 then a +1
"""
    )


def test_the_command_checks_and_formats_in_place(kora, tmp_path):
    spec, broken = tmp_path / "a.kora", tmp_path / "b.txt"
    spec.write_bytes(b"classifier   c\r\ntarget y # kept\r\n")
    broken.write_text("classifier   c\ntarget {\n")
    before = spec.read_bytes()
    assert kora("fmt", "--check", spec)[:2] == (1, f"would format {spec}\n")
    status, _, error = kora("fmt", spec, broken)
    assert (status, "b.txt:2" in error, spec.read_bytes()) == (1, True, before)
    (tmp_path / "folder.kora").mkdir()
    (tmp_path / ".#a.kora").symlink_to("the lock of an editor")
    assert kora("fmt", tmp_path)[0] == 0
    assert spec.read_bytes() == b"classifier c\r\ntarget y  # kept\r\n"
    assert kora("fmt", "--check", spec)[:2] == (0, "")


def test_the_parsers_cache_changes_nothing_even_when_it_is_damaged_or_out_of_reach(tmp_path):
    def check(folder=tmp_path):
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-m", "kora_dsl", "check", tmp_path / "s.kora"]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    (tmp_path / "s.kora").write_text("classifier c\ntarget y\nweights w\n")
    fresh = check()
    (tables,) = tmp_path.rglob("*.lark")
    assert 'did you mean "weight"' in fresh and check() == fresh
    tables.write_bytes(tables.read_bytes()[:5000])
    assert check() == fresh
    assert check(tmp_path / ("x" * 300)) == fresh  # like a closed folder, which would not stop root
