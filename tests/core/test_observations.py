from dataclasses import replace

import numpy as np
from kora_dsl.table.folds import assign_folds

from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.table.fingerprint import data_hash
from kora_dsl.table.table import Table

RANDOM = np.random.default_rng(0)
TABLE = Table(
    503, {"x": RANDOM.normal(size=503)}, RANDOM.choice(3, 503, p=[0.8, 0.18, 0.02]).astype(np.int32)
)
SHUFFLE = RANDOM.permutation(503)


def test_folds_are_stratified_and_ignore_row_order():
    folds = assign_folds(TABLE, 5)
    for label in range(3):
        assert np.ptp(np.bincount(folds[TABLE.labels == label], minlength=5)) <= 1
    assert (assign_folds(TABLE.take(SHUFFLE), 5) == folds[SHUFFLE]).all()
    assert (assign_folds(TABLE, 5, seed=1) != folds).mean() > 0.5


def test_a_group_stays_in_one_fold():
    groups = (SHUFFLE % 23).astype(np.int32)
    folds = assign_folds(replace(TABLE, groups=groups), 5)
    assert len(set(zip(groups, folds, strict=True))) == 23
    assert set(folds) == set(range(5))


def test_the_data_hash_sees_values_and_labels_but_not_order():
    model = Classifier("m", "y", features=(Feature("x", Kind.NUMBER),))
    nudged = TABLE.columns["x"].copy()
    nudged[7] = np.nextafter(nudged[7], 9)
    others = [replace(TABLE, columns={"x": nudged}), replace(TABLE, labels=TABLE.labels[SHUFFLE])]
    assert data_hash(model, TABLE.take(SHUFFLE)) == data_hash(model, TABLE)
    assert len({data_hash(model, table) for table in [TABLE, *others]}) == 3
