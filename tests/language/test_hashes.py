"""The hashes notice a change to any field, and nothing else."""

from dataclasses import fields, is_dataclass, replace

import pytest

from kora_dsl.ir.canonical import hash_of
from kora_dsl.language.hashes import is_edited, rules_hash, stamped
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier

TEXT = """format 2
classifier m
target y {ok, bad}
trained { rows 9 }
data { missing "?" }
rules scorecard { scaling 600 odds 50 double 20 }
require { recall bad >= 90% }
features {
  a: integer 0..9 special {-7} grades cuts(3) required
  c: nominal {u, v} open required
  f: flag
  d = max(a, 2) - 0.5
}
monotone f increasing bad
always off: if a is missing and f then abstain
rule r1: if d in (1, 2] and c == u then bad +2 covers {bad 3}
rule r2: if a > 3 then bad -1
vote { cutoff bad 1; scale 0.5 }
"""
MODEL = stamped(parse(TEXT))


def changed(value):
    """Each copy that differs in one place."""
    if is_dataclass(value):
        for field in (field for field in fields(value) if field.compare):
            for member in changed(getattr(value, field.name)):
                yield replace(value, **{field.name: member})
    elif isinstance(value, tuple):
        yield (*value, "more")
        for at, item in enumerate(value):
            yield from ((*value[:at], other, *value[at + 1 :]) for other in changed(item))
    elif isinstance(value, bool):
        yield not value
    else:
        yield False if value is None else value + ("x" if isinstance(value, str) else 1)


def test_a_change_to_any_field_changes_the_hash():
    hashes = [hash_of(MODEL), *map(hash_of, changed(MODEL))]
    assert len(set(hashes)) == len(hashes) > 150


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("bad +2", "bad +3"),
        ("(1, 2]", "(1, 2)"),
        ("0.5\n", "0.25\n"),
        ("{-7}", "{-8}"),
        (" open", ""),
        ("cutoff bad 1", "cutoff bad 2"),
        ('"?"', '"-"'),
        ("then abstain", "then bad"),
    ],
)
def test_an_edit_that_can_change_an_answer_shows(old, new):
    text = format_classifier(MODEL)
    assert not is_edited(parse(text))
    assert is_edited(parse(text.replace(old, new)))


def test_layout_and_requirements_are_no_edit():
    text = format_classifier(MODEL).replace("90%", "95%").replace("\n", "  # note\n").replace("+2", "2")
    assert not is_edited(parse(text))


def test_a_scale_stands_only_with_the_points_that_it_was_fitted_to():
    text = format_classifier(MODEL)
    edited = text.replace("bad +2", "bad +3")
    assert parse(text.replace("cutoff bad 1", "cutoff bad 2")).scale == 0.5
    assert parse(edited).scale is None
    assert parse(edited.replace("scale 0.5", "scale 0.4")).scale == 0.4


def test_the_hash_of_a_stored_model_never_moves():
    """If this fails, a class or a field of the IR was renamed, and stored models would be called edited."""
    assert (rules_hash(MODEL), MODEL.points_hash) == ("8f4696b7c559b6e2", "cfdd01042da141b6")
