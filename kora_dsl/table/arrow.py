"""Arrow arrays to cells.

`to_numpy`, `to_pandas_dtype` and `pa.array` may import pandas wherever it is installed, which takes longer
than reading most files. So values cross over by their buffers.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kora_dsl.table.cells import Cells, Coded, Numbers, categorical, cells_of_array, cells_of_items, coded
from kora_dsl.table.fingerprint import scramble
from kora_dsl.table.numeric import Notation
from kora_dsl.table.spelling import GAP_WORDS

_TRIAL_ROWS = 64
_PERIODS = {"Q": "3M", "B": "D", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
"""numpy's names for them, where pandas has others."""


def cells_of_arrow(column: Any, numbers: Notation | None = None) -> Cells:
    kind, types = column.type, pa.types
    if types.is_string_view(kind):
        return cells_of_arrow(column.cast(pa.large_string()), numbers)
    if types.is_string(kind) or types.is_large_string(kind):
        if len(column) <= _TRIAL_ROWS:  # a glance need not load Arrow's kernels
            return cells_of_items(column.to_pylist())
        if numbers and (parsed := _parsed(column, numbers)) is not None:
            return parsed
        return coded_text(column.dictionary_encode())
    if types.is_dictionary(kind):
        values = pa.large_string() if types.is_string_view(kind.value_type) else kind.value_type
        return categorical(*_dictionary(column.cast(pa.dictionary(pa.int32(), values))), kind.ordered)
    if types.is_floating(kind):
        return Numbers(as_array(column, np.nan))
    if types.is_integer(kind) or types.is_boolean(kind):
        values = as_mask(column) if types.is_boolean(kind) else as_array(column, 0)
        return Numbers(values, as_mask(column.is_null()) if column.null_count else None)
    if types.is_decimal(kind):  # by way of its text, it rounds as the same digits in a CSV file do
        return cells_of_arrow(column.cast(pa.string()).cast(pa.float64()))
    if types.is_date(kind):
        return cells_of_arrow(column.cast(pa.timestamp("ms")))
    if types.is_timestamp(kind) or types.is_duration(kind):
        ticks = as_array(column.cast(pa.int64()), np.iinfo(np.int64).min)  # which is NaT
        return cells_of_array(ticks.view(f"{'m' if types.is_duration(kind) else 'M'}8[{kind.unit}]"))
    return cells_of_items(column.to_pylist())


def with_periods_as_dates(field: pa.Field, column: Any) -> Any:
    """pandas stores a Period as a count from 1970, and its length only in the type or the field."""
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":
        length, column = field.type.freq, _whole(column).storage
    elif metadata.get(b"ARROW:extension:name") == b"pandas.period":  # pandas has not registered the type
        length = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    unit = length.lstrip("0123456789").partition("-")[0]
    if unit in ("Y", "A"):  # a year is a number in a CSV file too
        return as_array(column.cast(pa.float64()), np.nan) + 1970
    return as_array(column, np.iinfo(np.int64).min).view(f"M8[{_PERIODS.get(unit, unit)}]").astype("M8[us]")


def as_mask(column: Any) -> NDArray[np.bool_]:
    """A null is false."""
    return as_array(column.cast(pa.uint8()), 0).view(np.bool_)


def one_value(content: pa.Buffer) -> pa.Array:
    """An array with these bytes, uncopied, as its only value."""
    ends = pa.py_buffer(np.array([0, content.size], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, content])


def _whole(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_array(column: Any, gap: float) -> NDArray[Any]:
    whole, kind = _whole(column), column.type
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    dtype = np.dtype(f"{letter}{kind.byte_width}").type
    if whole.null_count == len(whole):
        return np.full(len(whole), gap, dtype)
    validity, data = whole.buffers()
    rows = slice(whole.offset, whole.offset + len(whole))
    values = np.frombuffer(data, dtype, rows.stop)[rows]
    if not whole.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(is_valid.view(np.bool_), values, dtype(gap))


def _dictionary(column: Any) -> tuple[list[Any], NDArray[Any]]:
    whole = _whole(column)
    return whole.dictionary.to_pylist(), as_array(whole.indices, -1)


def coded_text(column: Any) -> Coded:
    """From a dictionary that only saves space, and says nothing of the column's type."""
    return coded(*_dictionary(column))


def _parsed(column: Any, notation: Notation) -> Cells | None:
    """The usual column of text: it holds only gaps, and numbers or dates as a program writes them."""
    if (first := column[0].as_py() or "")[:1].isalpha() and first not in GAP_WORDS:
        return None
    import pyarrow.compute as pc

    if (pc.min(pc.binary_length(column)).as_py() or 0) <= max(map(len, GAP_WORDS)):
        is_gap = pc.match_substring_regex(column, f"^({'|'.join(map(re.escape, GAP_WORDS))})$")
        column = pc.if_else(is_gap, pa.nulls(len(column), column.type), column)
    if column.null_count == len(column):
        return None
    has_points = notation.mark == "." and not notation.doubts_point
    for kind in [pa.float64()] * has_points + [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]:
        with suppress(pa.ArrowInvalid):
            column[:_TRIAL_ROWS].cast(kind)  # a long cast that fails is slow
            values = column.cast(kind)
            return parsed_numbers(values) if kind == pa.float64() else cells_of_arrow(values)
    return None


def parsed_numbers(column: Any) -> Numbers | None:
    """None if Arrow took a word for NaN, as it does with any spelling of that."""
    numbers = as_array(column, np.nan)
    return Numbers(numbers) if np.count_nonzero(np.isnan(numbers)) == column.null_count else None


def texts_differ(column: Any) -> bool:
    """Do their first and last eight bytes show that no text stands in two rows?"""
    if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
        return False
    import pyarrow.compute as pc

    texts = _whole(pc.utf8_trim_whitespace(column).drop_null()).cast(pa.large_binary())
    if not len(texts):
        return False
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    octets = np.pad(np.frombuffer(texts.buffers()[2], np.uint8), 8)
    words = sliding_window_view(octets, 8).view("<u8")[:, 0]  # the eight bytes before each offset
    lengths = np.diff(offsets)
    foreign = 8 * np.maximum(8 - lengths, 0).view(np.uint64)  # the bits of a short text's neighbours
    keys = scramble(words[8:][offsets[:-1]] << foreign) + (words[offsets[1:]] >> foreign)
    return bool(np.diff(np.sort(keys[lengths > 0])).all())
