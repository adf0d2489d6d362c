"""Fits the probabilities of fixed scores: p = softmax(scale * scores + offsets). This is Platt scaling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats

_STEPS = 50
_SETTLED = 1e-9  # of the loss for each observation
_DAMPING = 1e-9  # adding to every offset changes nothing, so the Hessian alone has no inverse


def calibrate(scores: Floats, masses: Floats, scale: float | None = None) -> tuple[float, Floats]:
    """The scale, unless it is given, and the offsets in logits. Both arrays have shape (cases, classes).

    `masses` holds each case's observations by class. One more observation is spread over them all, so that
    the result is finite even if the scores part the classes perfectly.
    """
    sizes, total = masses.sum(axis=1, keepdims=True), masses.sum()
    masses = (masses + sizes / total / masses.shape[1]) / (total + 1)
    sizes, scores = sizes / total, scores - scores.max(axis=1, keepdims=True)

    def evaluate(terms: Floats) -> tuple[float, Floats]:
        logits = terms[0] * scores + terms[1:]
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return float(-(masses * logits).sum()), np.exp(logits)

    terms, free = np.append(scale or 0.0, np.zeros(scores.shape[1])), slice(scale is not None, None)
    loss, probabilities = evaluate(terms)
    for _ in range(_STEPS):
        expected = sizes * probabilities
        centred = scores - (probabilities * scores).sum(axis=1, keepdims=True)
        gradient = np.append(((expected - masses) * centred).sum(), (expected - masses).sum(axis=0))
        hessian = np.diag(np.append((expected * centred**2).sum(), expected.sum(axis=0)) + _DAMPING)
        hessian[0, 1:] = hessian[1:, 0] = (expected * centred).sum(axis=0)
        hessian[1:, 1:] -= np.einsum("rc,rd->cd", expected, probabilities)
        step = np.zeros(len(terms))
        step[free] = np.linalg.solve(hessian[free, free], gradient[free])
        if step @ gradient < _SETTLED:
            break
        while (trial := evaluate(terms - step))[0] > loss:
            step /= 2
        terms, (loss, probabilities) = terms - step, trial
    return float(terms[0]), terms[1:]


def as_scale(scale: float) -> float:
    """As a model states it."""
    return float(f"{scale:.4g}")


def as_shift(classes: Sequence[str], shifts: Floats) -> tuple[tuple[str, float], ...]:
    """As a model states it. Only the differences between classes count."""
    rounded = np.round(shifts - shifts.min(), 2).tolist()
    return tuple((label, own) for label, own in zip(classes, rounded, strict=True) if own)
