"""Tells whether a cover shows more than the same search would find in noise."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from kora_dsl.ir import Rule
from kora_dsl.mining.grading import TRIES_OF_A_LEARNED_CUT
from kora_dsl.mining.task import Task
from kora_dsl.vote import Mask

_SIGNIFICANCE = 0.01


def is_like_chance(task: Task, rules: Iterable[Rule], listed: int) -> bool:
    """Do all rules, and all their conditions, fail a G-test that a perfect one would pass?

    Bonferroni's correction is for the `listed` conditions, and those that grading or `features` dropped.
    """
    spec, evidence = task.spec, task.observations.in_table_order(task.observations.evidence())
    tests = (TRIES_OF_A_LEARNED_CUT if f.kind.is_numeric else len(f.values) or 1 for f in spec.features)
    tried, is_testable = max(listed, 2 * sum(tests)), False

    def passes(is_own: Mask, inside: Mask, length: int) -> bool:
        cells = np.bincount(2 * is_own + inside, evidence, 4)
        expected = np.outer(cells[::2] + cells[1::2], cells[:2] + cells[2:]).ravel() / cells.sum()
        half_g = sum(cell * math.log(cell / mean) for cell, mean in zip(cells, expected, strict=True) if cell)
        return bool(half_g > math.log(math.comb(tried, length) * (len(spec.classes) - 1) / _SIGNIFICANCE))

    for rule in rules:
        is_own = task.labels == spec.class_codes[rule.favoured[0]]
        parts = *((condition,) for condition in rule.conditions), rule.conditions
        if any(passes(is_own, task.fires(part), len(part)) for part in parts):
            return False
        is_testable = is_testable or passes(is_own, is_own, 1)
    return is_testable
