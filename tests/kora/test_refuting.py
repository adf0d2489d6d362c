"""The search against a matrix product, on tables so large that most candidates are refuted unseen."""

import numpy as np
import pytest

from kora_dsl.ir import Amount, IsSet, KoraMethod
from kora_dsl.mining.kora import search
from tests.kora.tables import flag_task, mined_rules

OWN, FOREIGN, FLAGS, SUPPORT = 600, 2400, 150, 130


@pytest.mark.parametrize("heaviest", [1, 100])
@pytest.mark.parametrize("rows_allowed", [0, 1, 4, 7, 8, 16, 40, 300])
def test_exactly_the_sufficient_pairs_survive(rows_allowed, heaviest):
    rng = np.random.default_rng(rows_allowed)
    errors = rows_allowed * (heaviest + 1) // 2
    weights = np.concatenate([np.ones(OWN), rng.integers(1, heaviest + 1, FOREIGN)])
    foreign_shares = np.sqrt((rows_allowed + 3) / FOREIGN) * rng.uniform(0.8, 1.5, FLAGS)
    flags = np.concatenate([rng.random((OWN, FLAGS)) < 0.5, rng.random((FOREIGN, FLAGS)) < foreign_shares])
    holds = np.stack([flags, ~flags], axis=2).reshape(len(flags), -1).astype(float)
    own, foreign = (holds[part].T * weights[part] @ holds[part] for part in (np.s_[:OWN], np.s_[OWN:]))
    expected = [
        tuple(IsSet(f"f{condition // 2}", negated=condition % 2 == 1) for condition in pair)
        for pair in np.argwhere(np.triu((own >= SUPPORT) & (foreign <= errors), 1)).tolist()
    ]
    method = KoraMethod((2, 2), "all", support=Amount(SUPPORT), errors=Amount(errors))
    rules = mined_rules(flag_task(flags, [0] * OWN + [1] * FOREIGN, method, weights=weights))
    assert [conditions for label, conditions in rules if label == "A"] == expected != []


@pytest.mark.parametrize("most_paired", [0, 1024])
@pytest.mark.parametrize("errors", [10, 60, 250])
def test_no_bound_rules_out_a_sufficient_triple(errors, most_paired, monkeypatch):
    monkeypatch.setattr(search, "_MOST_PAIRED", most_paired)
    rng = np.random.default_rng(errors)
    flags = rng.random((1200, 40)) < np.sort(rng.beta(0.5, 0.5, 40))
    labels, weights = rng.integers(2, size=1200), rng.integers(1, 3, 1200)
    holds = np.stack([flags, ~flags], axis=2).reshape(len(flags), -1).astype(float)
    both = (holds[:, :, None] * holds[:, None, :]).T
    own, foreign = (np.tensordot(both, holds * (weights * (labels == code))[:, None], 1) for code in (0, 1))
    expected = [
        tuple(IsSet(f"f{condition // 2}", negated=condition % 2 == 1) for condition in triple)
        for triple in np.argwhere((own >= errors + 15) & (foreign <= errors)).tolist()
        if triple[0] // 2 < triple[1] // 2 < triple[2] // 2
    ]
    method = KoraMethod((3, 3), "all", support=Amount(errors + 15), errors=Amount(errors))
    rules = mined_rules(flag_task(flags, labels, method, weights=weights))
    assert [conditions for label, conditions in rules if label == "A"] == expected != []
