"""Stored format-1 models, which between them use every construct. Never regenerate these files."""

from pathlib import Path

import pytest

import kora_dsl
from kora_dsl import KoraError
from kora_dsl.language.hashes import is_edited, stamped

FIXTURES = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", ["weighted", "kora", "by_hand"])
def test_a_stored_model_decides_as_it_did(kora, name):
    status, decisions, notices = kora("predict", FIXTURES / f"{name}.kora", FIXTURES / "rows.csv")
    assert status == 0
    stored = (FIXTURES / f"{name}.decisions.csv").read_text(encoding="utf-8")
    for now, then in zip(decisions.splitlines(), stored.splitlines(), strict=True):
        # Format 1 also gave probabilities on rows that the points did not decide.
        assert now == then or (now.endswith(",,") and now == then.rsplit(",", 2)[0] + ",,")
    assert "edited" not in notices


@pytest.mark.parametrize("name", ["weighted", "kora"])
def test_a_stored_model_opens_whole(name):
    path = FIXTURES / f"{name}.kora"
    model = kora_dsl.load(path)
    lost = set(path.read_text(encoding="utf-8").splitlines()) - set(str(model).splitlines())
    assert {line.split()[0] for line in lost} == {"format", "spec_hash", "rules_hash"}
    assert kora_dsl.parse(str(model)) == model
    assert model.ir == stamped(model.ir)


def test_an_unlisted_value_stays_a_value():
    model = kora_dsl.parse(
        "format 1; classifier m; target y {a, b}; features { c: nominal {u, v} required }\n"
        "rule r: if c != u then b +1"
    )
    assert model.predict({"c": ["w"]}) == kora_dsl.parse(str(model)).predict({"c": ["w"]}) == ["b"]


def test_an_edit_survives_the_migration():
    model = kora_dsl.parse((FIXTURES / "weighted.kora").read_text(encoding="utf-8").replace("+5", "+6"))
    saved = kora_dsl.parse(str(model)).ir
    assert is_edited(saved)
    assert saved.scale is None


def test_no_beginning_of_a_trained_model_passes_for_the_model():
    text = (FIXTURES / "weighted.kora").read_text(encoding="utf-8").rstrip()
    for length in range(len(text)):
        with pytest.raises(KoraError):
            kora_dsl.parse(text[:length])


def test_another_marker_for_gaps_is_an_edit(caplog):
    kora_dsl.parse((FIXTURES / "weighted.kora").read_text(encoding="utf-8").replace('"-999"', '"0"'))
    assert "edited by hand" in caplog.text
