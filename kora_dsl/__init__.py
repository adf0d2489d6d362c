"""Mine readable rules from a table and compile them for devices."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kora_dsl.diagnostics import KoraError
from kora_dsl.version import __version__

if TYPE_CHECKING:
    from kora_dsl.api import Model, Spec, load, parse, train
    from kora_dsl.estimator import KoraClassifier as KoraClassifier
    from kora_dsl.estimator import KoraDetector as KoraDetector

_ESTIMATORS = ["KoraClassifier", "KoraDetector"]  # not in __all__, so `import *` works without scikit-learn
__all__ = ["KoraError", "Model", "Spec", "__version__", "load", "parse", "train"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numpy."""
    if name not in __dir__():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _ESTIMATORS:
        return getattr(import_module("kora_dsl.api"), name)
    if find_spec("sklearn") is None:
        raise ImportError(f'{name} needs scikit-learn: run pip install ".[sklearn]" in the checkout')
    return getattr(import_module("kora_dsl.estimator"), name)


def __dir__() -> list[str]:
    return [*__all__, *_ESTIMATORS]
