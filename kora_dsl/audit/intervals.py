"""95% intervals for figures between 0 and 1, on rows that may depend on each other."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from kora_dsl.table.fingerprint import Floats
from kora_dsl.table.observations import Observations

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_STUDENT_SERIES = (_Z, 2.372, 2.823, 2.556, 1.590)  # Student's quantile, in powers of 1 / degrees of freedom
_SHARED_ROWS = 0.25  # the variance added because each row also trains the other folds' models
_UNSEEN = 0.1


def wilson_interval(share: float, observations: float) -> Interval:
    """The score interval of a proportion, which stays sound near 0 and 1 and on few observations."""
    pull = _Z**2 / observations
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def share_interval(rows: Observations, holds: Floats, gain: float | None = None) -> Interval:
    """For the weighted share of the rows for which `holds` is 1."""
    share = min(1.0, float(np.average(holds, weights=rows.weights)))
    return interval(rows, share, (holds - share) / rows.weights.sum(), rows.effective_size(), gain)


def interval(
    rows: Observations, figure: float, influences: Floats, size: float, gain: float | None
) -> Interval:
    """Wilson's interval, for as many independent rows as would give the figure's variance.

    An influence is how far a unit of the row's weight moves the figure. `size` is what the rows are
    worth where none does.
    In cross-validation, `gain` is how much better the final model fits its rows than the folds' models fit
    theirs. That may be real or not, so the interval holds both.
    """
    independent = float((np.square(rows.weights * influences) / rows.counts).sum())
    factors = (factor * (_student(freedom) / _Z) ** 2 for factor, freedom in rows.clustering(influences))
    variance = independent * (max([1.0, *factors]) + _SHARED_ROWS * (gain is not None))
    doubt = _UNSEEN / size  # a few clusters without errors do not show that the next has none
    low, high = wilson_interval(figure, (figure * (1 - figure) + doubt) / (variance + doubt / size))
    return max(0.0, low + min(0.0, gain or 0)), min(1.0, high + max(0.0, gain or 0))


def _student(freedom: float) -> float:
    return sum(term / freedom**power for power, term in enumerate(_STUDENT_SERIES))
