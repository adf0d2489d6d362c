"""Each statistic as docs/statistics.md words it, on lists of Python integers, one window at a time."""

import math

from kora_dsl.ir import terms


def window_values(name, signals, ranges, band, stride, length, hop):
    """For one recording. A gap is None, in `signals` and in the result."""
    tracks = [
        Track(signal, ends, band, stride, length // stride)
        for signal, ends in zip(signals, ranges, strict=True)
    ]
    values = []
    for end in range(length, len(signals[0]) + 1, hop):
        if any(None in signal[end - length : end] for signal in signals):
            values.append(None)
        else:
            part = slice((end - length) // stride, end // stride)
            values.append(STATISTICS[name](*(track.during(part) for track in tracks)))
    return values


class Track:
    """A signal's taken samples, and what the filters make of each."""

    def __init__(self, signal, ends, band, stride, n):
        self.ends, self.rows = ends, []
        gain, fresh = 256 // min(max(n // 4, 2), 256), True
        damping, tuning, bits = coefficients(*(edge * stride for edge in band)) if band else (0, 0, 0)
        for place, x in enumerate(signal):
            if place % stride == stride - 1 and x is None:
                self.rows.append(None)
            elif place % stride == stride - 1:
                if fresh:
                    before, average, low, passed, was = x, x * 256, 2 * x << bits, 0, (False, False)
                deviation = x - average // 256
                average += gain * deviation
                low += tuning * (passed >> bits)
                passed += damping * (x + before - (low >> bits) - (passed >> bits))
                above, rising = deviation > 0, x > before
                self.rows.append(
                    (
                        x,
                        x - before,
                        deviation,
                        above,
                        rising,
                        above != was[0],
                        rising != was[1],
                        passed >> bits,
                    )
                )
                before, was, fresh = x, (above, rising), False
            fresh = fresh or x is None

    def during(self, part):
        return Window(self.rows[part], self.ends)


class Window:
    def __init__(self, rows, ends):
        columns = zip(*rows, strict=True)
        (
            self.x,
            self.steps,
            self.deviations,
            self.above,
            self.rising,
            self.crosses,
            self.turns,
            self.passed,
        ) = columns
        self.n, self.ends = len(rows), ends
        self.mean = mean(self.x)
        self.centred = [x - self.mean for x in self.x]
        self.range = max(self.x) - min(self.x)


def coefficients(low, high):
    return terms.band_pass(terms.sample("x", 0, 1), low / 1000, high / 1000).coefficients


def mean(values, scale=1):
    count = scale * len(values)
    return (2 * sum(values) + count) // (2 * count)


def size(values):
    return sum(map(abs, values))


def dot(first, second):
    return sum(a * b for a, b in zip(first, second, strict=True))


def ratio(part, whole):
    return min(100 * part // (whole or 1), 10_000)


def percent(conditions):
    conditions = list(conditions)
    return 100 * sum(conditions) // len(conditions)


def share(sizes):
    return ratio(sizes[0], sum(sizes))


def correlation(v, w):
    scale = math.isqrt(dot(v.centred, v.centred)) * math.isqrt(dot(w.centred, w.centred))
    return max(-100, min(100, 100 * dot(v.centred, w.centred) // (scale or 1)))


STATISTICS = {
    "mean": lambda w: w.mean,
    "level": lambda w: mean([abs(x) for x in w.x]),
    "rms": lambda w: math.isqrt(dot(w.x, w.x) // w.n),
    "std": lambda w: math.isqrt(dot(w.centred, w.centred) // w.n),
    "swing": lambda w: mean([abs(d) for d in w.deviations]),
    "lowest": lambda w: min(w.x),
    "highest": lambda w: max(w.x),
    "range": lambda w: w.range,
    "peak": lambda w: max(w.centred),
    "dip": lambda w: -min(w.centred),
    "crest": lambda w: ratio(w.range * w.n, size(w.deviations)),
    "trend": lambda w: mean(w.deviations),
    "change": lambda w: mean([abs(step) for step in w.steps]),
    "roughness": lambda w: ratio(size(w.steps), size(w.deviations)),
    "crossings": lambda w: sum(w.crosses),
    "turns": lambda w: sum(w.turns),
    "above": lambda w: percent(w.above),
    "rising": lambda w: percent(w.rising),
    "band": lambda w: mean([abs(twice) for twice in w.passed], 2),
    "band_share": lambda w: ratio(size(w.passed), 2 * size(w.deviations)),
    "corr": correlation,
    "agreement": lambda v, w: percent(a == b for a, b in zip(v.above, w.above, strict=True)),
    "lead": lambda v, w: percent(a == b for a, b in zip(v.above, w.rising, strict=True)),
    "level_share": lambda *ws: share([size(w.x) for w in ws]),
    "swing_share": lambda *ws: share([size(w.deviations) for w in ws]),
    "change_share": lambda *ws: share([size(w.steps) for w in ws]),
    "repeats": lambda *ws: max(percent(step == 0 for step in w.steps) for w in ws),
    "clipped": lambda *ws: max(percent(x in w.ends for x in w.x) for w in ws),
}
