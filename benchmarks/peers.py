"""Kora's methods and their peers behind one interface. A peer's package is imported only when it is used."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kora_dsl import KoraClassifier


class Method(NamedTuple):
    title: str
    make: Callable[[int], Any]
    """Gives an unfitted classifier that uses this many threads."""
    size: Callable[[Any], float]
    """The comparisons in a fitted one."""
    takes_frames: bool = False
    two_classes_only: bool = False


def _kora(title, **options):
    def make(threads):
        return KoraClassifier(n_jobs=threads, spec="vote { otherwise best }", **options)

    return Method(title, make, lambda fitted: fitted.model_.ir.comparisons, takes_frames=True)


def _lightgbm(threads):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=threads, verbose=-1)


def _lightgbm_splits(fitted):
    return int(fitted.booster_.feature_importance("split").sum())


def _tree(leaves, threads):
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)


def _tree_splits(fitted):
    return fitted.get_n_leaves() - 1


def _forest(threads):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(n_jobs=threads, random_state=0)


def _figs(threads):
    from imodels import FIGSClassifier

    return FIGSClassifier(max_rules=30, random_state=0)


def _rulefit(threads):
    from imodels import RuleFitClassifier

    return RuleFitClassifier(random_state=0)


def _ebm(threads):
    from interpret.glassbox import ExplainableBoostingClassifier

    # Its defaults take minutes for each fold of a table that it can separate.
    return ExplainableBoostingClassifier(n_jobs=threads, random_state=0, outer_bags=2, max_rounds=1500)


class Ripper:
    def __init__(self, threads):
        from wittgenstein import RIPPER

        self.learner = RIPPER(random_state=0)

    def fit(self, features, labels):
        self.learner.fit(pd.DataFrame(features).add_prefix("x"), labels, pos_class=1)
        return self

    def predict(self, features):
        return np.array(self.learner.predict(pd.DataFrame(features).add_prefix("x")), int)


class Boomer:
    """BOOMER learns several labels at once, so each class is a label and the highest score wins.

    Its defaults suit a thousand rules. With few, it does far better unshrunk and with every feature in view.
    """

    def __init__(self, rules, threads, **options):
        from mlrl.boosting import BoomerClassifier

        parallel = "false" if threads == 1 else f"true{{num_preferred_threads={threads}}}"
        self.learner = BoomerClassifier(
            max_rules=rules,
            rule_induction="top-down-greedy{max_conditions=3}",
            parallel_rule_refinement=parallel,
            parallel_statistic_update="false",
            **{"shrinkage": 1.0, "feature_sampling": "none", "head_type": "complete"} | options,
        )

    def fit(self, features, labels):
        indicators = np.eye(labels.max() + 1, dtype=np.uint8)[labels]
        self.learner.fit(features, indicators[:, 1:] if labels.max() == 1 else indicators)
        return self

    def predict(self, features):
        scores = self.learner.predict(features, predict_scores=True).reshape(len(features), -1)
        return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)


METHODS = {
    **{f"weighted{budget}": _kora(f"weighted, budget {budget}", budget=budget) for budget in (30, 90, 300)},
    "coral": _kora("CORAL", method="coral"),
    "kora": _kora("Kora", method="kora"),
    "cart31": Method("CART, 31 leaves", partial(_tree, 31), _tree_splits),
    "cart91": Method("CART, 91 leaves", partial(_tree, 91), _tree_splits),
    "lightgbm": Method("LightGBM", _lightgbm, _lightgbm_splits),
    "forest": Method("random forest", _forest, lambda fitted: sum(map(_tree_splits, fitted.estimators_))),
    "boomer10": Method("BOOMER, 10 rules (size: at most)", partial(Boomer, 10), lambda fitted: 30),
    "boomer30": Method("BOOMER, 30 rules (size: at most)", partial(Boomer, 30), lambda fitted: 90),
    "figs": Method("FIGS, 30 splits", _figs, lambda fitted: fitted.complexity_),
    "ripper": Method(
        "RIPPER", Ripper, lambda fitted: fitted.learner.ruleset_.count_conds(), two_classes_only=True
    ),
    "rulefit": Method("RuleFit", _rulefit, lambda fitted: fitted.complexity_, two_classes_only=True),
    "ebm": Method(
        "EBM, 2 bags of 1,500 rounds (size: table cells)",
        _ebm,
        lambda fitted: sum(scores.size for scores in fitted.term_scores_),
        two_classes_only=True,
    ),
}
