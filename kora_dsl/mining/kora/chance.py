"""Tells whether a cover shows more than the same search would find in noise."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from kora_dsl.ir import Rule
from kora_dsl.mining.grading import TRIES_OF_A_LEARNED_CUT
from kora_dsl.mining.task import Task
from kora_dsl.vote import fires

_SIGNIFICANCE = 0.01


def beats_chance(task: Task, rules: Iterable[Rule], listed: int) -> bool:
    """Does some rule, or one of its conditions, pass a G-test with Bonferroni's correction?

    Chance had the `listed` conditions to choose from, and those that grading or `features` dropped.
    """
    spec, evidence = task.spec, task.observations.in_table_order(task.observations.evidence())
    tests = (TRIES_OF_A_LEARNED_CUT if f.kind.is_numeric else len(f.values) or 1 for f in spec.features)
    tried = max(listed, 2 * sum(tests))
    for rule in rules:
        is_own = task.labels == spec.class_codes[rule.favoured[0]]
        for conditions in *((condition,) for condition in rule.conditions), rule.conditions:
            cells = np.bincount(2 * is_own + fires(conditions, spec.feature_named, task.table), evidence, 4)
            expected = np.outer(cells.reshape(2, 2).sum(axis=1), cells[:2] + cells[2:]).ravel() / cells.sum()
            half_g = sum(cell * math.log(cell / e) for cell, e in zip(cells, expected, strict=True) if cell)
            if half_g > math.log(math.comb(tried, len(conditions)) * (len(spec.classes) - 1) / _SIGNIFICANCE):
                return True
    return False
