"""Faults of a spec that show only once its data is read."""

import pytest

from tests.audit.labelled_files import write_spec


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("rules scorecard", "a scorecard needs two classes, and there are 3"),
        ("vote { recall hihg 90% }", 'no class "hihg"'),
        ("rules coral; always a: if x > 1 then hihg", 'no class "hihg"'),
        ("rule r: if z > 1 then high", '"z"'),
        ("monotone x increasing high", "`monotone` needs two classes"),
    ],
)
def test_evaluate_refuses_what_train_refuses(kora, tmp_path, statements, message):
    spec = write_spec(tmp_path, statements, {"x": [0.5, 1.5, 2.5] * 10, "y": ["low", "mid", "high"] * 10})
    status, _, error = kora("evaluate", spec)
    assert (status, message in error) == (1, True)
    assert error == kora("train", spec, "--out", tmp_path)[2]
