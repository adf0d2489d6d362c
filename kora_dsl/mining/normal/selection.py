"""Ranks the features, and the relations between two of them, by how much each adds to those before it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import count

import numpy as np

from kora_dsl import ir, limits
from kora_dsl.ir.formulas import computed, may_overflow, nodes
from kora_dsl.mining.normal.ranges import Floats
from kora_dsl.table.table import Column

_MOST_FEATURES = 256  # whose pairs are all tried
_CLIPPED = 0.01  # at each end, so that no spike makes a correlation
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.3, 3
_GREATEST_CORRELATION = 0.999
_REDUNDANCY = 4.0
_RIDGE = 0.3
_HEADROOM = 1000  # an integer relation must hold values this many times those of training


class Correlations:
    """Of some rows. `features` are those that stand best for all, if only `most` may be read."""

    def __init__(
        self,
        features: Sequence[ir.Feature],
        columns: Mapping[str, Column],
        weights: Floats,
        most: int | None,
        free: frozenset[str],
    ) -> None:
        """The `free` features are read anyway, and do not count."""
        scores, spreads, peaks = _standardised(np.array([columns[f.name] for f in features], float), weights)
        kept = [place for place, feature in enumerate(features) if feature.name in free]
        room = _MOST_FEATURES if most is None else min(most, _MOST_FEATURES)
        kept = (
            _representatives(scores, kept, room)
            if len(kept) + room < len(features)
            else [*range(len(features))]
        )
        self.features, self._spreads, self._peaks = (
            [features[place] for place in kept],
            spreads[kept],
            peaks[kept],
        )
        self._matrix = np.einsum("ir,jr", scores[kept], scores[kept])
        np.fill_diagonal(self._matrix, 1)
        self._noise = _STANDARD_ERRORS / math.sqrt(
            min(weights.sum(), weights.sum() ** 2 / (weights @ weights) * weights.mean())
        )

    def ranked(self, spec: ir.Classifier) -> Iterator[ir.Feature]:
        """Each feature, and a computed one for each pair that moves together.

        With correlation r, the relation a - r b varies (1 + r^2) / (1 - r^2) times more once the two part
        ways. The log of that is its merit, where a feature's is 1. Correlation with earlier ones lowers it.
        """
        matrix, alone = self._matrix, np.arange(len(self.features))
        first, second = np.nonzero(self._related(spec))
        slopes = np.append(
            0 * alone, matrix[first, second].clip(-_GREATEST_CORRELATION, _GREATEST_CORRELATION)
        )
        first, second, variances = np.append(alone, first), np.append(alone, second), 1 - slopes**2
        merits, overlaps = (
            np.where(first == second, 1, np.log((1 + slopes**2) / variances)),
            np.zeros(len(first)),
        )
        taken = {*spec.feature_named, *spec.signal_named, spec.target}
        for _ in range(len(merits)):
            best = int((merits / (1 + _REDUNDANCY * overlaps)).astype(np.float32).argmax())  # ties go by name
            a, b, merits[best] = first[best], second[best], 0
            yield self.features[a] if a == b else self._relation(a, b, slopes[best], taken)
            covariances = matrix[a] - slopes[best] * matrix[b]
            overlaps += (covariances[first] - slopes * covariances[second]) ** 2 / (
                variances * variances[best]
            )

    def _related(self, spec: ir.Classifier) -> Floats:
        """The pairs that may have a relation, each once."""
        one_sided = {trend.feature for trend in spec.monotone}
        usable = np.array(
            [(f.kind.is_numeric or f.kind is ir.Kind.FLAG) and f.name not in one_sided for f in self.features]
        )
        related = np.outer(usable, usable) & (abs(self._matrix) > max(_LEAST_CORRELATION, self._noise))
        places = {feature.name: place for place, feature in enumerate(self.features)}
        for a, b in spec.forbidden_pairs:
            if a in places and b in places:
                related[places[a], places[b]] = related[places[b], places[a]] = False
        return np.triu(related, 1)

    def _relation(self, a: int, b: int, correlation: float, taken: set[str]) -> ir.Feature:
        """In whole numbers if both features are, so that a device needs no floats."""
        pair = self.features[a], self.features[b]
        stem = f"{pair[0].name}_vs_{pair[1].name}"
        taken.add(name := next(n for i in count(1) if (n := f"{stem}_{i}" if i > 1 else stem) not in taken))
        slope = float(correlation * self._spreads[a] / self._spreads[b])
        # An error this small adds a hundredth to the relation's variance.
        tolerance = 0.1 * abs(slope / correlation) * math.sqrt(1 - correlation**2)
        known = {feature.name: feature for feature in pair}
        if all(feature.kind in (ir.Kind.INTEGER, ir.Kind.FLAG) for feature in pair):
            ratios = (Fraction(slope).limit_denominator(2**bits) for bits in count())
            ratio = next(ratio for ratio in ratios if abs(ratio - slope) <= tolerance)
            relation = computed(name, _difference(pair, str(ratio.denominator), str(ratio.numerator)), known)
            peak = ratio.denominator * self._peaks[a] + abs(ratio.numerator) * self._peaks[b]
            assert relation.formula is not None
            if peak * _HEADROOM < limits.INTEGER_RANGE[1] or not any(
                map(may_overflow, nodes(relation.formula))
            ):
                return relation
        factors = (float(f"{slope:.{digits}e}") for digits in count())
        factor = next(factor for factor in factors if abs(factor - slope) <= tolerance)
        return computed(name, _difference(pair, "1", repr(factor)), known)


def _difference(pair: tuple[ir.Feature, ir.Feature], first_factor: str, second_factor: str) -> ir.Formula:
    def term(feature: ir.Feature, factor: str) -> ir.Formula:
        name = ir.Name(feature.name)
        is_needed = factor != "1" and (factor != "1.0" or feature.kind is ir.Kind.INTEGER)
        return ir.Operation("*", (ir.Constant(factor), name)) if is_needed else name

    terms = term(pair[0], first_factor), term(pair[1], second_factor.removeprefix("-"))
    return ir.Operation("+" if second_factor.startswith("-") else "-", terms)


@np.errstate(all="ignore")
def _standardised(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Scores whose products sum to correlations, with 0 for a gap; and each feature's spread and peak."""
    present, shares = np.isfinite(values), weights / weights.sum()
    values[~present] = np.nan
    ascending, last = np.sort(values), np.maximum(present.sum(axis=1, keepdims=True) - 1, 0)
    clipped = np.rint(_CLIPPED * last).astype(np.intp)
    low, high = (np.take_along_axis(ascending, place, 1) for place in (clipped, last - clipped))
    scores = np.nan_to_num((values.clip(low, high) - low) / (high - low), posinf=0, neginf=0)
    scores -= np.nan_to_num((scores * shares).sum(axis=1) / (present * shares).sum(axis=1))[:, None]
    scores *= present * np.sqrt(shares)
    norms = np.sqrt(np.square(scores).sum(axis=1, keepdims=True))
    spreads = norms * (high - low) / np.sqrt((present * shares).sum(axis=1, keepdims=True))
    return scores / np.where(norms > 0, norms, 1), spreads[:, 0], np.maximum(-low, high)[:, 0]


def _representatives(scores: Floats, chosen: list[int], more: int) -> list[int]:
    """Column subset selection: add the feature that explains most of the variance left in the others."""
    targets = slice(None, None, -(-len(scores) // (2 * _MOST_FEATURES)))
    left, variances = scores[targets] @ scores.T, np.full(len(scores), 1 + _RIDGE)
    factors, chosen = np.zeros((len(chosen) + more, len(scores))), list(chosen)
    for step in range(len(factors)):  # a Cholesky factorisation, with this choice of pivots
        if step == len(chosen):
            gains = np.square(left).sum(axis=0) / variances
            gains[chosen] = -1
            chosen.append(int(gains.astype(np.float32).argmax()))
        pivot = chosen[step]
        factors[step] = (scores @ scores[pivot] - factors[:, pivot] @ factors) / math.sqrt(variances[pivot])
        left -= np.outer(factors[step, targets], factors[step])
        variances -= factors[step] ** 2
    return sorted(chosen)
