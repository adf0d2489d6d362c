"""Ranks the features, and the relations between two of them, by how much each adds to those before it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import count

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir, limits
from kora_dsl.ir.formulas import computed, may_overflow, nodes
from kora_dsl.language.words import free_name
from kora_dsl.mining.normal.held_out import Rows
from kora_dsl.table.observations import Floats

_SAMPLED_ROWS = 2_000
_MOST_FEATURES = 256  # whose pairs are all tried
_PARTNERS = 8  # that one feature proposes
_CLIPPED = 0.01  # at each end, so that no spike makes a correlation
_LEAST_CORRELATION, _GREATEST_CORRELATION = 0.3, 0.999
_STANDARD_ERRORS = 3
_REDUNDANCY = 4.0
_RIDGE = 0.3
_STEADIEST = 20
_MOST_DIGITS = 30  # in the ratio of two spreads, which a float32 must hold
_HEADROOM = 1000  # an integer relation must hold values this many times those of training


class Selection:
    def __init__(self, rows: Rows, given: frozenset[str], most: int | None) -> None:
        """Of the spec's features it keeps the `given` ones, and as many of the others as make `most`."""
        self._spec, weights = rows.spec, rows.weights[:_SAMPLED_ROWS]
        features = [f for f in rows.spec.features if (f.name, f.name) not in rows.spec.forbid]
        features.sort(key=lambda feature: feature.name)  # ties must not go by the order of the columns
        values = np.array([rows.column(f, _SAMPLED_ROWS) for f in features], float).reshape(-1, len(weights))
        scores, spreads, sizes = _standardised(values, weights)
        kept = [place for place, feature in enumerate(features) if feature.name in given]
        size = max(len(kept), min(most or _MOST_FEATURES, _MOST_FEATURES, len(features)))
        kept = _representatives(scores, _steadiness(sizes, spreads), kept, size)
        self.features = [features[place] for place in kept]
        self._spreads, self._peaks = spreads[kept], sizes[kept, 1]
        self._correlations = scores[kept] @ scores[kept].T
        np.fill_diagonal(self._correlations, 1)
        self._by_chance = _STANDARD_ERRORS / math.sqrt(rows.counts[:_SAMPLED_ROWS].sum())

    def ranked(self) -> Iterator[ir.Feature]:
        """Each feature, and a computed one for each pair that moves together.

        With correlation r, the relation a - r b varies (1 + r^2) / (1 - r^2) times more once the two part
        ways. The log of that is its merit, where a feature's is 1. Correlation with earlier ones lowers it.
        """
        matrix, alone = self._correlations, np.arange(len(self.features))
        first, second = (np.append(alone, places) for places in np.nonzero(self._related()))
        slopes = np.where(first == second, 0, matrix[first, second])
        slopes = slopes.clip(-_GREATEST_CORRELATION, _GREATEST_CORRELATION)
        variances, overlaps = 1 - slopes**2, np.zeros(len(first))
        merits = np.where(first == second, 1, np.log((1 + slopes**2) / variances))
        taken = {*self._spec.feature_named, *self._spec.signal_named, self._spec.target}
        for _ in range(len(merits)):
            best = _first_greatest(merits / (1 + _REDUNDANCY * overlaps))
            a, b, merits[best] = first[best], second[best], 0
            yield self.features[a] if a == b else self._relation(a, b, slopes[best], taken)
            covariances = (matrix[a] - slopes[best] * matrix[b]) / math.sqrt(variances[best])
            overlaps += (covariances[first] - slopes * covariances[second]) ** 2 / variances

    def _related(self) -> NDArray[np.bool_]:
        """The pairs that may have a relation, each once."""
        one_sided = {trend.feature for trend in self._spec.monotone}
        usable = [
            f.kind not in (ir.Kind.NOMINAL, ir.Kind.ORDINAL) and f.name not in one_sided
            for f in self.features
        ]
        strengths = abs(self._correlations) * np.outer(usable, usable)
        sizes = np.log10(np.where(self._spreads > 0, self._spreads, 1).clip(max=1e308))
        strengths[abs(sizes - sizes[:, None]) > _MOST_DIGITS] = 0
        places = {feature.name: place for place, feature in enumerate(self.features)}
        for a, b in self._spec.forbid:
            if a in places and b in places:
                strengths[places[a], places[b]] = strengths[places[b], places[a]] = 0
        is_near = strengths >= np.sort(strengths)[:, -_PARTNERS - 1 :][:, :1]
        return np.triu((is_near | is_near.T) & (strengths > max(_LEAST_CORRELATION, self._by_chance)), 1)

    def _relation(self, a: int, b: int, correlation: float, taken: set[str]) -> ir.Feature:
        """In whole numbers if both features are, so that a device needs no floats."""
        pair = self.features[a], self.features[b]
        stem, known = f"{pair[0].name}_vs_{pair[1].name}", {feature.name: feature for feature in pair}
        taken.add(name := free_name(stem, taken))
        slope = float(correlation * self._spreads[a] / self._spreads[b])
        # An error this small adds a hundredth to the relation's variance.
        tolerance = 0.1 * abs(slope / correlation) * math.sqrt(1 - correlation**2)
        if all(feature.kind in (ir.Kind.INTEGER, ir.Kind.FLAG) for feature in pair):
            ratios = (Fraction(slope).limit_denominator(2**bits) for bits in count())
            top, bottom = next(r for r in ratios if r and abs(r - slope) <= tolerance).as_integer_ratio()
            relation = computed(name, _difference(pair, str(bottom), str(top)), known)
            assert relation.formula is not None
            peak = bottom * self._peaks[a] + abs(top) * self._peaks[b]
            has_room = peak * _HEADROOM < limits.INTEGER_RANGE[1]
            if has_room or not any(map(may_overflow, nodes(relation.formula))):
                return relation
        factors = (float(f"{slope:.{digits}e}") for digits in count())
        factor = next(factor for factor in factors if abs(factor - slope) <= tolerance)
        return computed(name, _difference(pair, "1", repr(factor)), known)


def _difference(pair: tuple[ir.Feature, ir.Feature], first_factor: str, second_factor: str) -> ir.Formula:
    def term(feature: ir.Feature, factor: str) -> ir.Formula:
        # 1.0 turns an integer into a float.
        is_idle = factor == "1" or (factor == "1.0" and feature.kind is not ir.Kind.INTEGER)
        name = ir.Name(feature.name)
        return name if is_idle else ir.Operation("*", (ir.Constant(factor), name))

    terms = term(pair[0], first_factor), term(pair[1], second_factor.removeprefix("-"))
    return ir.Operation("+" if second_factor.startswith("-") else "-", terms)


@np.errstate(all="ignore")
def _standardised(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Scores whose products sum to correlations, with 0 for a gap; and each feature's spread and sizes.

    Those are its median size and its peak.
    """
    present = np.isfinite(values)
    shares = present * weights / (present @ weights)[:, None]
    ascending, last = np.sort(np.where(present, values, np.nan)), present.sum(axis=1, keepdims=True) - 1
    clipped = np.rint(_CLIPPED * last).astype(np.intp)
    low, high = (np.take_along_axis(ascending, place, 1) for place in (clipped, last - clipped))
    scores = np.nan_to_num((values.clip(low, high) - low) / (high - low))
    scores = (scores - (scores * shares).sum(axis=1, keepdims=True)) * np.sqrt(shares)
    norms = np.sqrt(np.square(scores).sum(axis=1, keepdims=True))
    sizes = np.hstack([abs(np.take_along_axis(ascending, last // 2, 1)), np.maximum(-low, high)])
    return np.nan_to_num(scores / norms), (norms * (high - low))[:, 0], sizes


@np.errstate(all="ignore")
def _steadiness(sizes: Floats, spreads: Floats) -> Floats:
    """A feature that varies little for its size shows a change of a given percentage soonest."""
    return np.sqrt(np.fmin(sizes[:, 0] / spreads + 0.5, _STEADIEST))


def _representatives(scores: Floats, preferences: Floats, given: list[int], size: int) -> list[int]:
    """Column subset selection: add the feature that explains most of the variance left in the others."""
    if size == len(scores):
        return list(range(size))
    others = slice(None, None, -(-len(scores) // (2 * _MOST_FEATURES)))
    covariances, variances = scores[others] @ scores.T, np.full(len(scores), 1 + _RIDGE)
    factors, chosen = np.zeros((size, len(scores))), list(given)
    for step in range(size):  # a Cholesky factorisation, with this choice of pivots
        if step == len(chosen):
            gains = preferences * np.square(covariances).sum(axis=0) / variances
            gains[chosen] = -1
            chosen.append(_first_greatest(gains))
        pivot = chosen[step]
        factors[step] = (scores @ scores[pivot] - factors[:, pivot] @ factors) / math.sqrt(variances[pivot])
        covariances -= np.outer(factors[step, others], factors[step])
        variances -= factors[step] ** 2
    return sorted(chosen)


def _first_greatest(values: Floats) -> int:
    """Rounded, so that equals go by their order on every machine."""
    return int(values.astype(np.float32).argmax())
