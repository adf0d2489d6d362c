"""Kora as scikit-learn estimators."""

from kora_dsl.estimator.classifier import KoraClassifier
from kora_dsl.estimator.detector import KoraDetector

__all__ = ["KoraClassifier", "KoraDetector"]
