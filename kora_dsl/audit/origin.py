"""Tells whether rows are those that a model was trained on, and so what figures on them are worth."""

from __future__ import annotations

import math
from enum import StrEnum

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import is_edited
from kora_dsl.table.fingerprint import data_hash
from kora_dsl.table.table import Table

_AGREEMENTS_AGAINST_HASH = 5  # fewer rules may agree by luck on new rows
_SHARE_OF_NOISE = 0.125  # new rows move a rule's count by about the square root of their number


class Origin(StrEnum):
    TRAINING = "training"
    LIKE_TRAINING = "like training"
    """The counts agree though the hash does not: a column is absent, or the model or a few rows changed."""
    NEW = "new"


def origin_of(model: Classifier, table: Table) -> Origin:
    if model.trained is None:
        return Origin.NEW
    if surplus := table.rows - model.trained.rows:
        is_close = abs(surplus) <= _SHARE_OF_NOISE * math.sqrt(table.rows)
        agreements = _agreements(model, table, surplus) if is_close else []
        is_like = len(agreements) >= _AGREEMENTS_AGAINST_HASH and all(agreements)
        return Origin.LIKE_TRAINING if is_like else Origin.NEW
    fingerprint = data_hash(model, table)
    if fingerprint and fingerprint == model.trained.data_hash:
        return Origin.TRAINING
    agreements = _agreements(model, table)
    hash_says_new = bool(fingerprint) and not is_edited(model)
    needed = max(len(agreements) / 2, _AGREEMENTS_AGAINST_HASH if hash_says_new else 0)
    return Origin.LIKE_TRAINING if sum(agreements) >= needed else Origin.NEW


def _agreements(model: Classifier, table: Table, surplus: int = 0) -> list[bool]:
    """Does each rule fire on as many rows as it did in training, but for the rows added or removed?"""
    return [
        min(surplus, 0) <= int(fired.sum()) - sum(count for _, count in rule.covers) <= max(surplus, 0)
        for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True)
        if rule.covers
    ]
