"""Tells whether rows are those that a model was trained on, and so what figures on them are worth."""

from __future__ import annotations

from enum import StrEnum

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import is_edited
from kora_dsl.table.fingerprint import data_hash
from kora_dsl.table.table import Table

_AGREEMENTS_AGAINST_HASH = 5  # fewer rules may agree by luck on new rows


class Origin(StrEnum):
    TRAINING = "training"
    LIKE_TRAINING = "like training"
    """The counts agree though the hash does not: a column is absent, or the model or a few cells changed."""
    NEW = "new"


def origin_of(model: Classifier, table: Table) -> Origin:
    if model.trained is None or table.rows != model.trained.rows:
        return Origin.NEW
    fingerprint = data_hash(model, table)
    if fingerprint and fingerprint == model.trained.data_hash:
        return Origin.TRAINING
    agreements = _agreements(model, table)
    hash_says_new = bool(fingerprint) and not is_edited(model)
    needed = max(len(agreements) / 2, _AGREEMENTS_AGAINST_HASH if hash_says_new else 0)
    return Origin.LIKE_TRAINING if sum(agreements) >= needed else Origin.NEW


def _agreements(model: Classifier, table: Table) -> list[bool]:
    """Does each rule fire on as many rows as it did in training?"""
    return [
        int(fired.sum()) == sum(count for _, count in rule.covers)
        for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True)
        if rule.covers
    ]
