"""Models that use every statistic, and recordings for them."""

from typing import NamedTuple

import numpy as np

from kora_dsl.ir.statistics import STATISTICS, range_fault
from kora_dsl.language.parser import parse


class Shape(NamedTuple):
    name: str
    ranges: tuple
    length: int
    hop: int
    stride: int
    band: tuple
    vote: str = ""


SHAPES = [
    Shape("usual", ((-8000, 8000), (-30000, 30000), (-2000, 2000)), 32, 16, 4, (31, 61), "smooth 3"),
    Shape("bytes", ((-128, 127), (0, 255), (0, 1)), 6, 2, 1, (245, 490), "smooth 2; otherwise best"),
    Shape("audio", ((-32768, 32767), (0, 65535), (100, 4095)), 258, 258, 2, (4, 8), "otherwise class b"),
    Shape("wide", ((-(2**23), 2**23 - 1), (-(2**30), 2**30 - 1), (-900, -3)), 21, 7, 1, (1, 499)),
]
SIGNALS = "xyz"


def calls(shape):
    """(statistic, places of its signals, band, stride), for all that fit the shape's ranges."""
    for number, (name, definition) in enumerate(STATISTICS.items()):
        count = 3 if definition.takes_more else definition.signal_count
        band = shape.band * definition.has_band
        for first, stride in enumerate([1, shape.stride, 1]):
            places = [(number + first + step) % 3 for step in range(count)]
            if not range_fault(name, [shape.ranges[p] for p in places], (*band, stride), shape.length):
                yield name, places, band, stride


def model_of(shape, part=slice(None)):
    """Feature `fN` is the Nth of `calls`. A rule tests each one, or each of this part of them."""
    signals = [
        f"{name}: integer {low}..{high}" for name, (low, high) in zip(SIGNALS, shape.ranges, strict=True)
    ]
    features, rules = [], []
    for number, (name, places, band, stride) in list(enumerate(calls(shape)))[part]:
        arguments = [*(SIGNALS[place] for place in places), *band, *[stride] * (stride > 1)]
        features.append(
            f"f{number} = {name}({', '.join(map(str, arguments))}){' required' * (number % 7 == 0)}"
        )
        rules.append(
            f"rule r{number}: if f{number} > {number % 5 * 9} then {'abc'[number % 3]} +{number % 4 + 1}"
        )
    return parse(
        f"""format 2
        classifier {shape.name}
        target class {{a, b, c}}
        recording run
        signals {{ {"; ".join(signals)} }}
        window {{ length {shape.length}; hop {shape.hop}; rate 50 }}
        features {{ {"; ".join(features)}; both = (range(x) - lowest(z)) / 3 }}
        always still: if both < 0.5 then abstain
        {chr(10).join(rules)}
        vote {{ {shape.vote} }}
        """
    )


def recordings_for(shape, seed=0):
    """Columns with noise of every size, slow waves, full-scale jumps, gaps, and recordings of odd lengths."""
    random = np.random.default_rng(seed)
    sizes = [5 * shape.length + 3, shape.length - 1, shape.length, 9 * shape.length + 1, 3 * shape.length]
    columns = {"run": np.repeat(np.arange(len(sizes)), sizes)}
    time = np.arange(sum(sizes))
    for name, (low, high) in zip(SIGNALS, shape.ranges, strict=True):
        loudness = random.choice([0, 1e-3, 0.1, 0.3, 50], len(time))[time // (2 * shape.length)]
        wave = 0.5 + loudness * (random.normal(size=len(time)) / 2 + np.sin(time / random.uniform(1, 9)))
        columns[name] = np.rint(low + (high - low) * wave.clip(0, 1))
        columns[name][random.choice(len(time), 3)] = np.nan
    return columns


def exercises(people=4, seconds=12, seed=0):
    """Three movements that differ in pace and direction, from people who differ in strength."""
    random, parts = np.random.default_rng(seed), []
    time = np.arange(50 * seconds) / 50
    for person in range(people):
        for number, (label, hertz, upwards) in enumerate(
            [("row", 0.9, 0.2), ("shake", 6, 0.5), ("lift", 1, 0.9)]
        ):
            wave = random.uniform(400, 900) * np.sin(2 * np.pi * hertz * random.uniform(0.9, 1.1) * time)
            axes = np.outer([1 - upwards, upwards], wave) + random.normal(0, 30, (2, len(time)))
            same = {"class": label, "person": person, "run": 3 * person + number}
            parts.append(
                {"x": axes[0].round(), "y": axes[1].round()} | {k: [v] * len(time) for k, v in same.items()}
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
