from itertools import product
from pathlib import Path

import kora_dsl


def test_the_model_is_the_published_score_on_both_sides_of_every_limit():
    model = kora_dsl.load(Path(__file__).parents[2] / "specs" / "curb65.model.kora")
    patients = list(product([False, True], [7, 7.1], [29, 30], [89, 90], [60, 61], [64, 65]))
    columns = dict(
        zip((f.name for f in model.ir.features), map(list, zip(*patients, strict=True)), strict=True)
    )
    published = [
        confused + (urea > 7) + (breaths >= 30) + (systolic < 90 or diastolic <= 60) + (age >= 65)
        for confused, urea, breaths, systolic, diastolic, age in patients
    ]
    assert model.scores(columns)[:, 1].tolist() == published
    assert model.predict(columns) == [
        ["low", "low", None, "high", "high", "high"][score] for score in published
    ]
