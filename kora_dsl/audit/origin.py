"""Tells whether rows are those that a model was trained on, and so what figures on them are worth."""

from __future__ import annotations

from enum import StrEnum

import numpy as np

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import is_edited
from kora_dsl.table.fingerprint import data_hash
from kora_dsl.table.table import Table


class Origin(StrEnum):
    TRAINING = "training"
    LIKE_TRAINING = "like training"
    """The hash cannot tell, for want of a column or after a hand edit, but the counts agree."""
    NEW = "new"


def origin_of(model: Classifier, table: Table) -> Origin:
    if model.trained is None or table.rows != model.trained.rows:
        return Origin.NEW
    fingerprint = data_hash(model, table)
    if fingerprint and fingerprint == model.trained.data_hash:
        return Origin.TRAINING
    if fingerprint and not is_edited(model):
        return Origin.NEW
    return Origin.LIKE_TRAINING if _counts_agree(model, table) else Origin.NEW


def _counts_agree(model: Classifier, table: Table) -> bool:
    """Do at least half of the rules fire on as many rows as they did in training?"""
    agreements = [
        np.count_nonzero(fired) == sum(count for _, count in rule.covers)
        for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True)
        if rule.covers
    ]
    return 2 * sum(agreements) >= len(agreements)
