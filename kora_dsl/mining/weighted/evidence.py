"""How much evidence the rows' weights are, and how to hold some of it out."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Indices
from kora_dsl.mining.weighted.rows import Rows

FOLDS = 3
_FEW_CELLS = 64
_FILLED_SHARE = 0.25
_CONTESTED_SHARE = 0.2
_MOST_DRAWS = 1e9


def repeats_are_draws(rows: Rows, possible_cells: float) -> bool:
    """Whether a row of weight 3 is three observations, as in a tally of a few flags.

    Where chance would hardly ever repeat a row, it is one observation, copied or thought important.
    """
    classes_in_cell = np.bincount(rows.cells)
    cells = np.count_nonzero(classes_in_cell)
    contested = rows.counts[classes_in_cell[rows.cells] > 1].sum() / rows.counts.sum()
    return bool(
        cells <= _FEW_CELLS or cells >= _FILLED_SHARE * possible_cells or contested > _CONTESTED_SHARE
    )


def observation_weight(rows: Rows, draws: bool) -> float:
    """The weight that counts as one observation."""
    typical = float(np.median(rows.counts))
    return max(min(1.0, typical), typical / _MOST_DRAWS) if draws else typical


def dispersion(rows: Rows, weights: Floats, lumps: Floats | float) -> float:
    """How many times more the class totals vary than if each unit of weight were drawn on its own.

    A row's weight comes in `lumps` of this size. The rows of one group come all together.
    """
    shares = np.bincount(rows.labels, weights) / weights.sum()
    spreads = weights * (1 - 2 * shares + (shares * shares).sum())[rows.labels]
    if spreads.sum() <= 0:
        return 1.0
    if rows.groups is None:
        return float((spreads * lumps).sum() / spreads.sum())
    groups = np.unique(rows.groups, return_inverse=True)[1]
    totals = np.zeros((groups.max() + 1, len(shares)))
    np.add.at(totals, (groups, rows.labels), weights)
    excesses = totals - totals.sum(axis=1, keepdims=True) * shares
    return max(1.0, float((excesses * excesses).sum() / spreads.sum()))


def held_out_shares(rows: Rows, draws: bool) -> Floats:
    """Shape (folds, rows): the share of each row that each fold holds out."""
    shares = np.zeros((FOLDS, len(rows)))
    units = rows.cells if rows.groups is None else rows.groups
    _, firsts, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    fold_of_unit = np.empty(len(firsts), np.int64)
    fold_of_unit[rows.labels[firsts].argsort(kind="stable")] = np.arange(len(firsts)) % FOLDS
    shares[fold_of_unit[unit_of_row], np.arange(len(rows))] = 1
    if draws and rows.groups is None:
        repeated = np.flatnonzero(rows.counts >= 2)
        shares[:, repeated] = _dealt(np.minimum(rows.counts[repeated], _MOST_DRAWS).astype(np.int64))
    return shares


def _dealt(copies: Indices) -> Floats:
    """Deal each row's copies to the folds at random."""
    generator = np.random.RandomState(0)  # the one generator whose stream numpy never changes
    left = copies.copy()
    shares = np.empty((FOLDS, len(copies)))
    for fold in range(FOLDS):
        dealt = generator.binomial(left, 1 / (FOLDS - fold))
        shares[fold] = dealt / copies
        left -= dealt
    return shares
