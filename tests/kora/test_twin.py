"""The miner against its brute-force twin."""

from dataclasses import replace

import numpy as np
import pytest

from kora_dsl.ir import Always, Amount, Feature, Kind, KoraMethod, Monotone, Rule
from kora_dsl.mining.kora import conditions, cover, search
from tests.kora import twin
from tests.kora.tables import flag_task, make_task, mined_rules, random_task, with_spec, with_weights

pytestmark = pytest.mark.parametrize("select", ["cover", "all"])

# Small tables reach the code for resuming a walk and refilling the pool only if both are tiny.
SETTINGS = {
    "roomy": [],
    "cramped": [(search, "_MOST_STEPS", 3000), (search, "_MOST_FOUND", 2), (cover, "_POOL_SIZE", 3)],
    "without pairs": [(search, "_MOST_PAIRED", 0), (cover, "_POOL_SIZE", 1)],
}


def assert_match(tasks):
    rule_count = 0
    for task in tasks:
        cuts = {feature.name: feature.grades.values for feature in task.spec.features if feature.grades}
        expected = twin.mined_rules(task, cuts)
        for name, changes in SETTINGS.items():
            with pytest.MonkeyPatch.context() as patch:
                for change in changes:
                    patch.setattr(*change)
                assert mined_rules(task) == expected, (name, task.spec)
        rule_count += len(expected)
    assert rule_count > 20


def generators(count):
    return map(np.random.default_rng, range(count))


def test_mixed_tables(select):
    assert_match(random_task(rng, select) for rng in generators(80))


def test_rows_in_several_blocks(select):
    assert_match(random_task(rng, select, rows=900, longest=2) for rng in generators(20))


def test_conditions_in_several_blocks(select):
    rng = np.random.default_rng(0)
    method = KoraMethod((1, 2), select, per_class=3, support=Amount(7), errors=Amount(1))
    assert_match(
        flag_task(rng.integers(2, size=(24, 140)), rng.integers(2, size=24), method)
        for _ in range(4 if select == "cover" else 1)
    )


def test_long_rules(select):
    def tasks():
        for rng, length in zip(generators(5), [(4, 4), (1, 5), (5, 5), (3, 6), (6, 6)], strict=True):
            method = KoraMethod(length, select, errors=Amount(int(rng.integers(2))))
            yield flag_task(rng.integers(2, size=(60, 7)), rng.integers(2, size=60), method)
        yield from (random_task(rng, select, longest=4) for rng in generators(6))

    assert_match(tasks())


@pytest.mark.parametrize(
    "choices", [[1, 2], [1, 3, 40], np.arange(100, 400) / 100], ids=["two", "uneven", "fractions"]
)
def test_weights(select, choices):
    def tasks():
        for rng in generators(20):
            task = random_task(rng, select)
            yield with_weights(task, [2, *rng.choice(choices, task.table.rows - 1)])

    assert_match(tasks())


def test_nominals_with_many_values(select):
    def tasks():
        for rng in generators(6):
            method = random_task(rng, select).spec.method
            method = replace(method, length=(min(method.length[0], 2), 2), per_class=3)
            features = [Feature(name, Kind.NOMINAL, tuple("abcdefghijklmnopq")) for name in "xz"]
            columns = np.where(rng.random((2, 70)) < 0.05, np.nan, rng.geometric(0.3, (2, 70)).clip(0, 17))
            yield make_task(features, columns, (columns[0] < 3) ^ (rng.random(70) < 0.2), method)

    assert_match(tasks())


def test_broad_conditions_at_any_length(select, monkeypatch):
    monkeypatch.setattr(conditions, "MANY_VALUES", 1)
    tasks = (random_task(rng, select) for rng in generators(40))
    assert_match(with_spec(task, forbid=(("x0", "x1"),) * (task.table.rows % 3 == 0)) for task in tasks)


def test_forbid_and_monotone(select):
    def tasks():
        for rng in generators(50):
            task = random_task(rng, select)
            features = task.spec.features
            pairs = [(a.name, b.name) for a in features for b in features if a != b and rng.random() < 0.2]
            trends = [
                Monotone(feature.name, bool(rng.integers(2)), "AB"[rng.integers(2)])
                for feature in features
                if feature.kind is not Kind.NOMINAL and len(task.spec.classes) == 2
            ]
            yield with_spec(task, forbid=tuple(pairs), monotone=tuple(trends))

    assert_match(tasks())


def test_written_rules(select):
    def tasks():
        for rng in generators(30):
            task = random_task(rng, select)
            found = mined_rules(task)
            written = [
                Rule(
                    f"given{place}",
                    conditions[: rng.integers(1, 4)],
                    ((label, [None, 3, -2][rng.integers(3)]),),
                )
                for place, (label, conditions) in enumerate(found[:: len(found) // 3 + 1])
            ]
            always = [Always("first", conditions[:1], label) for label, conditions in found[-1:]]
            yield with_spec(task, rules=tuple(written), always=tuple(always[: rng.integers(2)]))

    assert_match(tasks())
