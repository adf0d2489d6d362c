import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2_contingency

import kora_dsl
from kora_dsl.audit.report import render_report
from kora_dsl.audit.report.capacity import capacity, conjunctions
from kora_dsl.audit.report.chance import chance, surprise
from kora_dsl.mining.value_lists import retrainable
from kora_dsl.runner import Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.reading import read_rows
from tests.audit.labelled_files import coin_flips, noisy_steps
from tests.audit.report_pages import Page

FAULTLESS_TRIPLES = "rules kora { length 3; errors 0 }"


def trained(statements, columns):
    model = kora_dsl.train(kora_dsl.parse(f"classifier m\ntarget y\n{statements}"), columns, jobs=1).ir
    return model, read_rows(model, columns, print, labelled=True, every_feature=True)


def chance_of(model, table):
    spec, searched = retrainable(model, table)
    seen, searched = (observe(one, model.weight_kind, model.independent) for one in (table, searched))
    return chance(model, seen, spec, searched, Runner(1))


def test_the_report_certifies_no_triple_of_coin_flips():
    model, table = trained(FAULTLESS_TRIPLES, coin_flips(120, 60))
    page = Page(render_report(model, table, Runner(1)))
    assert all(line[4].startswith("100.0%") for line in page.table("scoring-rules"))
    assert all("could be chance" in line[4] for line in page.table("scoring-rules"))
    assert page.text("chance-verdict").startswith("No rule here does clearly better than chance")
    linked = [page.element(link.get("href")[1:])[0].text for link in page.element("chance-verdict").iter("a")]
    assert linked == [rule.name for rule in model.rules]
    assert "promises nothing" in page.text("capacity")
    for _, found, typical, most, needed in page.table("shuffled"):
        assert 12 <= int(typical.split()[0]) <= 16
        assert max(int(found.split()[0]), int(most.split()[0])) < int(needed)


def test_a_true_pattern_stands_out_among_coin_flips():
    columns = coin_flips(120, 30)
    columns["y"] = np.where(columns["f1"] & columns["f2"], "heads", "tails")
    model, table = trained("rules kora { per_class 2 }\nrule mine: if f5 then heads +1", columns)
    stands_out = chance_of(model, table).stands_out
    assert stands_out["r1"]
    assert "mine" not in stands_out


def test_lucky_cuts_do_not_stand_out():
    noise = np.random.default_rng(0).normal(size=(150, 80))
    columns = {f"x{n}": column for n, column in enumerate(noise)} | {"y": ["a", "b"] * 40}
    result = chance_of(*trained("rules kora", columns))
    assert len(result.doubtful) == len(result.stands_out) > 0


def test_many_rows_of_a_few_groups_do_not_make_luck_stand_out():
    columns = {name: np.repeat(column, 30) for name, column in coin_flips(24, 15).items()}
    columns["patient"] = np.arange(24 * 30) // 30
    result = chance_of(*trained("group patient\nrules kora { per_class 2 }", columns))
    assert len(result.doubtful) == len(result.stands_out) > 0


def test_a_tally_gives_what_its_expanded_rows_give_and_pasted_rows_add_nothing():
    flips = coin_flips(400, 3)
    flips["y"] = np.where(flips["f0"] & flips["f1"] | (np.arange(400) % 9 == 0), "heads", "tails")
    counts = Counter(zip(*flips.values(), strict=True))
    tally = dict(zip(flips, map(list, zip(*counts, strict=True)), strict=True)) | {"n": list(counts.values())}
    expanded = chance_of(*trained("rules kora", flips))
    assert expanded == chance_of(*trained("weight n\nrules kora", tally)) and expanded.stands_out["r1"]
    pasted = {name: np.tile(column, 10) for name, column in coin_flips(60, 25).items()}
    result = chance_of(*trained(FAULTLESS_TRIPLES, pasted))
    assert len(result.doubtful) == len(result.stands_out) > 0


def test_corals_own_test_does_not_hide_what_luck_covers():
    result = chance_of(*trained("rules coral", coin_flips(120, 20)))
    assert all(one.typical >= 8 for one in result.classes)


def test_a_large_table_is_shuffled_on_a_sample():
    result = chance_of(*trained("rules kora { per_class 1; length 1..2 }", noisy_steps(20_000, noise=0.01)))
    assert result.rows == sum(one.shuffled_rows for one in result.classes) == pytest.approx(4000, abs=2)
    assert result.stands_out
    assert not result.doubtful


def test_surprise_is_the_one_sided_g_statistic():
    expected = chi2_contingency([[14, 2], [46, 58]], correction=False, lambda_="log-likelihood").statistic
    assert surprise(14, 16, 60, 120) == pytest.approx(expected)
    assert surprise(2, 16, 60, 120) == 0


@pytest.mark.parametrize("error", [0.0, 0.1])
def test_the_capacity_bound_on_flags_is_the_classical_one(error):
    model, table = trained("rules kora { length 3; per_class 4 }", coin_flips(200, 10))
    triples = 8 * math.comb(10, 3)
    excess = math.log(sum(math.comb(triples, rules) for rules in range(5)) ** 2 / 0.05) / 200
    result = capacity(model, table, 200, error)
    assert result.candidates == triples
    assert result.bound == pytest.approx(error + math.sqrt(excess / 2) if error else excess)


def test_learned_cuts_enlarge_the_capacity():
    def candidates(policy):
        model, table = trained(f"grades {policy}\nrules kora {{ length 1 }}", noisy_steps(100))
        return capacity(model, table, 100, 0.1).candidates

    assert (candidates("cuts(-1, 0)"), candidates("entropy")) == (3 * 2 * 2, 3 * 2 * 99)


def test_conjunctions_are_counted_over_all_lengths():
    # Five single conditions; every pair of them but the two of the flag.
    assert conjunctions([(2, False), (3, True)], (1, 2)) == 5 + math.comb(5, 2) - 1


def test_chance_does_not_depend_on_the_order_of_the_rows():
    model, table = trained("rules kora { length 2 }", coin_flips(60, 8))
    backwards = table.take(np.arange(table.rows)[::-1])
    assert chance_of(model, table) == chance_of(model, backwards)


def test_cuts_for_all_features_do_not_bind_an_ordinal():
    columns = {"o": list("abcde") * 4, "y": list("ppqqq") * 4}
    statements = "features { o: ordinal {a < b < c < d < e} }; rules kora { length 1 }; grades cuts(1)"
    assert capacity(*trained(statements, columns), 20, 0).candidates == 2 * 4
