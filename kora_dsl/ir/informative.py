"""Which features speak for each class of a model, and which for none."""

from __future__ import annotations

from collections import Counter

from kora_dsl.ir.classifier import Classifier


def informative_features(model: Classifier) -> dict[str, tuple[str, ...]]:
    """For each class, the features in the rules that favour it: `always` rules first, then by points."""
    decisive: dict[str, list[str]] = {label: [] for label in model.classes}
    for always in model.always:
        if always.label in decisive:
            decisive[always.label] += (condition.feature for condition in always.conditions)
    earned: dict[str, Counter[str]] = {label: Counter() for label in model.classes}
    for rule in model.rules:
        for label, points in rule.points:
            if points and points > 0:
                earned[label].update({condition.feature: points for condition in rule.conditions})
            elif points and len(model.classes) == 2:  # points against one class speak for the other
                other = model.classes[1 - model.class_codes[label]]
                earned[other].update({condition.feature: -points for condition in rule.conditions})
    return {
        label: tuple(dict.fromkeys([*decisive[label], *(name for name, _ in earned[label].most_common())]))
        for label in model.classes
    }


def unused_features(model: Classifier) -> tuple[str, ...]:
    """The declared features that no rule tests, directly or through a formula."""
    used = {source for name in model.used_names for source in model.sources[name]}
    return tuple(feature.name for feature in model.features if feature.name not in used)
