"""The hashes in a `trained` block, which show whether a model was edited by hand."""

from __future__ import annotations

from dataclasses import replace

from kora_dsl.ir import Classifier, spec_of
from kora_dsl.ir.canonical import hash_of

EDITED_NOTICE = "this model was edited by hand after training, so its recorded evidence predates the edit"
STALE_SCALE = "its points were edited after its `scale` was fitted; `kora refit` fits that again"


def rules_hash(model: Classifier) -> str:
    """Covers every field but those that cannot change a decision, so a new field counts by default."""
    deciding = replace(
        model,
        name="",
        format=None,
        data=replace(model.data, path=None, encoding=None, separator=None, sheet=None),
        weight=None,
        weight_kind=None,
        id=None,
        group=None,
        independent=False,
        balance=False,
        ignore=(),
        grades=None,
        method=None,
        forbid=(),
        monotone=(),
        requirements=(),
        emit=(),
        trained=None,
    )
    return hash_of(deciding)


def spec_hash(model: Classifier) -> str:
    return hash_of(spec_of(model))


def stamped(model: Classifier) -> Classifier:
    """The model with the hashes in its `trained` block saying that it is as training left it."""
    assert model.trained is not None
    has_scale = model.vote.scale is not None
    record = replace(
        model.trained,
        spec_hash=spec_hash(model),
        rules_hash=rules_hash(model),
        points_hash=model.points_hash if has_scale else "",
        scale_hash=hash_of(model.vote.scale) if has_scale else "",
    )
    return replace(model, trained=record)


def is_edited(model: Classifier) -> bool:
    """False for a model that was written by hand, since it records no training."""
    return model.trained is not None and model.trained.rules_hash != rules_hash(model)
