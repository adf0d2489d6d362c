"""Tells whether rows are those that a model was trained on, and so what figures on them are worth."""

from __future__ import annotations

import math
from dataclasses import replace
from enum import StrEnum

import numpy as np

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import is_edited
from kora_dsl.table.fingerprint import Floats, data_hash, shares_rows
from kora_dsl.table.observations import observe
from kora_dsl.table.table import Table

_AGREEMENTS_AGAINST_HASH = 5  # fewer rules may agree by luck on new rows
_LUCK = 1e-4


class Origin(StrEnum):
    TRAINING = "training"
    LIKE_TRAINING = "like training"
    """Not the very table, but much of it: rows or columns were added, removed or changed."""
    NEW = "new"


def origin_of(model: Classifier, table: Table) -> Origin:
    return recognise(model, table) or Origin.NEW


def recognise(model: Classifier, table: Table) -> Origin | None:
    """None where nothing shows the rows to be old, but the model could not tell a part of its own either."""
    if model.trained is None or not table.without_weightless().rows:
        return Origin.NEW
    labels = np.zeros(table.rows, np.int32) if table.labels is None else table.labels.clip(0)
    observations = observe(replace(table, labels=labels), model.weight_kind, model.independent)
    tally = observations.tally_of(table)
    counts = np.ones(table.rows) if tally is None else tally
    fingerprint = data_hash(model, table)
    if (
        fingerprint
        and fingerprint == model.trained.data_hash
        and model.trained.rows in (table.rows, counts.sum())
    ):
        return Origin.TRAINING
    is_old = shares_rows(model, table, observations.draws_of(table))
    if is_old or _counts_agree(model, table, counts, bool(fingerprint) and not is_edited(model)):
        return Origin.LIKE_TRAINING
    return None if is_old is None else Origin.NEW


def _counts_agree(model: Classifier, table: Table, counts: Floats, hash_says_new: bool) -> bool:
    """Does each rule fire on as many rows as it did in training, but for the rows added or removed?

    This serves where the sketch cannot: a column is absent or changed, or the model has no sketch.
    """
    assert model.trained is not None
    rows = model.trained.rows
    surplus = counts.sum() - rows
    pairs = [
        (counts @ fired, sum(count for _, count in rule.covers))
        for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True)
        if rule.covers
    ]
    agreements = [min(surplus, 0) <= now - then <= max(surplus, 0) for now, then in pairs]
    if not surplus:
        return bool(sum(agreements) >= max(len(pairs) / 2, _AGREEMENTS_AGAINST_HASH * hash_says_new))
    # On new rows a count moves with a variance of 2 n p (1 - p), and so would agree about this often.
    chances = (
        (abs(surplus) + 1) / math.sqrt(1 + 4 * math.pi * then * max(0, 1 - then / max(1, rows)))
        for then in {then for _, then in pairs}
    )
    return all(agreements) and math.prod(min(1, chance) for chance in chances) < _LUCK
