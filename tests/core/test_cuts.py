import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.regions import position, to_float32
from kora_dsl.mining.cuts import cut_between


@pytest.mark.parametrize(
    ("kind", "below", "above", "cut"),
    [
        (Kind.NUMBER, 1e-7, 3e-7, "2e-7"),
        (Kind.NUMBER, 16777216, 16777217, "16777216.5"),
        (Kind.NUMBER, -3, 7, "0"),
        (Kind.NUMBER, 99, 200, "150"),
        (Kind.NUMBER, 1, math.nextafter(1, 2), "1"),
        (Kind.FLOAT32, to_float32(42.3), to_float32(42.4), "42.35"),
        (Kind.FLOAT32, 16777216, 16777218, "16777216"),
        (Kind.INTEGER, 206, 207, "206"),
        (Kind.INTEGER, 206, 208, "207"),
    ],
)
def test_known_cuts(kind, below, above, cut):
    assert cut_between(Feature("x", kind), below, above) == cut


@pytest.mark.parametrize(("kind", "width"), [(Kind.NUMBER, 64), (Kind.FLOAT32, 32)])
@given(st.data())
@settings(max_examples=300)
def test_a_cut_separates_any_two_floats(kind, width, data):
    below, above = sorted(data.draw(st.sets(st.floats(allow_nan=False, width=width), min_size=2, max_size=2)))
    feature = Feature("x", kind)
    assert below <= position(feature, cut_between(feature, below, above)) < above


@given(st.integers(-2000, 2000), st.integers(1, 500))
def test_no_shorter_decimal_lies_in_the_middle_half(start, width):
    below, above = Fraction(start, 64), Fraction(start + width, 64)
    low, high = below + (above - below) / 4, above - (above - below) / 4
    cut = Fraction(cut_between(Feature("x", Kind.NUMBER), float(below), float(above)))
    steps = (Fraction(10) ** exponent for exponent in range(3, -6, -1))
    coarsest = next(step for step in steps if math.ceil(low / step) * step <= high)
    assert low <= cut <= high
    assert cut % coarsest == 0
