"""The rules that the spec already has, which mining works around."""

from __future__ import annotations

from collections.abc import Iterable

from kora_dsl.ir import Always, Classifier, Condition
from kora_dsl.ir.regions import Region, box_of
from kora_dsl.mining.kora.blocks import Mask
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.table.table import Table
from kora_dsl.vote import fires


class Written:
    def __init__(self, spec: Classifier, table: Table) -> None:
        self._features = spec.feature_named
        self._firings = [(rule, fires(rule.conditions, self._features, table)) for rule in spec.all_rules]
        self._meanings = {self._meaning(rule.conditions) for rule in spec.rules}

    def has(self, conditions: Iterable[Condition]) -> bool:
        """Whether a written rule has these conditions, however it spells them."""
        return bool(self._meanings) and self._meaning(conditions) in self._meanings

    def covering(self, goal: Goal) -> list[Mask]:
        """The rows of each rule that speaks for the class."""
        return [rows for rule, rows in self._firings if goal.label in rule.favoured]

    def superiors(self, goal: Goal) -> list[Mask]:
        """The rows of each rule that is as exact as a mined one must be, or that leaves no vote to cast."""
        foreign = goal.foreign
        return [
            rows
            for rule, rows in self._firings
            if isinstance(rule, Always) or foreign.units @ rows[foreign.indices] <= goal.errors
        ]

    def _meaning(self, conditions: Iterable[Condition]) -> frozenset[tuple[str, Region]]:
        return frozenset(box_of(conditions, self._features).items())
