"""Pairs the rules of two models by what they mean, whatever their names, order or spelling."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from kora_dsl.audit.diff.meaning import Meaning, counterparts, meanings
from kora_dsl.ir import Always, AnyRule, Classifier, Rule
from kora_dsl.language.printer import format_conditions
from kora_dsl.language.words import quote

Keys = Callable[[Meaning], Iterable[Hashable]]

_MOST_PAIRS = 2_500  # more rivals than this for one key are paired in the order of their cuts
_MINED_NAME = re.compile(r"r\d+")


@dataclass(frozen=True)
class Match:
    old: AnyRule
    new: AnyRule
    differences: tuple[str, ...]
    """In words. Empty where the two mean the same."""


@dataclass(frozen=True)
class RuleChanges:
    added: tuple[AnyRule, ...]
    removed: tuple[AnyRule, ...]
    changed: tuple[Match, ...]
    unchanged: tuple[Match, ...]


def compare_rules(old: Classifier, new: Classifier) -> RuleChanges:
    olds, news = meanings(old, new)
    partners: dict[Meaning, Meaning] = {}
    for old_keys, new_keys in _LIKENESSES:
        free_olds, free_news = ([m for m in side if m not in partners] for side in (olds, news))
        for before, after in sorted(_rivals(free_olds, old_keys, free_news, new_keys), key=_distance):
            if before not in partners and after not in partners:
                partners[before], partners[after] = after, before
    new_names = {name: feature.name for name, feature in counterparts(old, new).items()}
    matches = [
        Match(partners[after].rule, after.rule, tuple(_differences(partners[after], after, new_names)))
        for after in news
        if after in partners
    ]
    return RuleChanges(
        added=tuple(after.rule for after in news if after not in partners),
        removed=tuple(before.rule for before in olds if before not in partners),
        changed=tuple(match for match in matches if match.differences),
        unchanged=tuple(match for match in matches if not match.differences),
    )


def _rows(meaning: Meaning, without: str | None = None) -> Hashable:
    return frozenset(item for item in meaning.demands.items() if item[0] != without)


def _identical(meaning: Meaning) -> list[Hashable]:
    return [(_rows(meaning), meaning.effect)]


def _same_rows_and_side(meaning: Meaning) -> list[Hashable]:
    return [(_rows(meaning), meaning.favoured)]


def _same_rows(meaning: Meaning) -> list[Hashable]:
    return [_rows(meaning)]


def _own_name(meaning: Meaning) -> list[Hashable]:
    """A name that a person chose, on a rule that still tests one of its features."""
    return (
        []
        if _MINED_NAME.fullmatch(meaning.rule.name)
        else [(meaning.rule.name, name) for name in meaning.demands]
    )


def _same_form(meaning: Meaning) -> list[Hashable]:
    return [(frozenset((name, demand.shape) for name, demand in meaning.demands.items()), meaning.favoured)]


def _less_one_feature(meaning: Meaning) -> list[Hashable]:
    return [(_rows(meaning, name), meaning.favoured) for name in meaning.demands if len(meaning.demands) > 1]


def _but_for_one_feature(meaning: Meaning) -> list[Hashable]:
    return [(_rows(meaning, name), name, meaning.favoured) for name in meaning.demands]


# An old and a new rule are paired by the first of these under which they share a key.
_LIKENESSES: tuple[tuple[Keys, Keys], ...] = (
    (_identical, _identical),
    (_same_rows_and_side, _same_rows_and_side),
    (_same_form, _same_form),
    (_same_rows, _same_rows),
    (_same_rows_and_side, _less_one_feature),
    (_less_one_feature, _same_rows_and_side),
    (_own_name, _own_name),
    (_but_for_one_feature, _but_for_one_feature),
)


def _rivals(
    olds: Sequence[Meaning], old_keys: Keys, news: Sequence[Meaning], new_keys: Keys
) -> Iterator[tuple[Meaning, Meaning]]:
    groups: dict[Hashable, tuple[list[Meaning], list[Meaning]]] = defaultdict(lambda: ([], []))
    for side, (members, keys) in enumerate([(olds, old_keys), (news, new_keys)]):
        for meaning in members:
            for key in keys(meaning):
                groups[isinstance(meaning.rule, Always), key][side].append(meaning)
    for befores, afters in groups.values():
        if len(befores) * len(afters) <= _MOST_PAIRS:
            yield from product(befores, afters)
        else:
            yield from zip(sorted(befores, key=_cuts), sorted(afters, key=_cuts), strict=False)


def _cuts(meaning: Meaning) -> list[tuple[float, ...]]:
    return [meaning.demands[name].cuts for name in sorted(meaning.demands)]


def _distance(pair: tuple[Meaning, Meaning]) -> tuple[float, ...]:
    before, after = pair
    moves = [
        demand.distance(after.demands[name])
        for name, demand in before.demands.items()
        if name in after.demands
    ]
    return (
        sum(map(bool, moves)),
        sum(moves),
        before.effect != after.effect,
        before.rule.name != after.rule.name,
    )


def _differences(before: Meaning, after: Meaning, new_names: dict[str, str]) -> Iterator[str]:
    for name in before.demands | after.demands:
        if before.demands.get(name) == after.demands.get(name):
            continue
        was = format_conditions(
            c for c in before.rule.conditions if new_names.get(c.feature, c.feature) == name
        )
        now = format_conditions(c for c in after.rule.conditions if c.feature == name)
        if was == now:
            yield f"`{now}` holds on other values, because the type or levels of {quote(name)} changed"
        elif was and now:
            yield f"`{was}` is now `{now}`"
        else:
            yield f"it no longer asks for `{was}`" if was else f"it now also asks for `{now}`"
    if before.effect != after.effect:
        yield from _effect_differences(before, after)


def _effect_differences(before: Meaning, after: Meaning) -> Iterator[str]:
    old, new = before.rule, after.rule
    if isinstance(old, Always) and isinstance(new, Always):
        answers = ("nothing" if one.effect is None else quote(str(one.effect)) for one in (after, before))
        yield "it answers {} instead of {}".format(*answers)
    if isinstance(old, Rule) and isinstance(new, Rule):
        was, now = ({label: f"{points:+d}" for label, points in rule.points} for rule in (old, new))
        for label in was | now:
            if (points := (was.get(label, "none"), now.get(label, "none")))[0] != points[1]:
                yield f"the points for {quote(label)} go from {points[0]} to {points[1]}"
