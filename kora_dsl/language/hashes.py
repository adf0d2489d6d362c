"""The hashes in a `trained` block, which show whether a model was edited by hand."""

from __future__ import annotations

from kora_dsl.ir import Classifier, DataSource, spec_of
from kora_dsl.language.printer import format_classifier
from kora_dsl.seal import digest

EDITED_NOTICE = "this model was edited by hand after training, so its recorded evidence predates the edit"


def rules_hash(model: Classifier, body: str | None = None) -> str:
    """Covers all that decides a row, and the counts beside each rule. Layout and comments do not count.

    `body` is as for `format_classifier`.
    """
    deciding = Classifier(
        "",
        model.target,
        model.classes,
        data=DataSource(missing=model.data.missing, decimal=model.data.decimal),
        features=model.features,
        always=model.always,
        base=model.base,
        rules=model.rules,
        vote=model.vote,
    )
    return digest(format_classifier(deciding, body))


def spec_hash(model: Classifier) -> str:
    return digest(format_classifier(spec_of(model)))


def is_edited(model: Classifier) -> bool:
    """False for a model that was written by hand, since it records no training."""
    return model.trained is not None and model.trained.rules_hash != rules_hash(model)
