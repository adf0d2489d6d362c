"""WAV files. The standard library's reader knows neither floats nor, before Python 3.12, many channels."""

from __future__ import annotations

import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.sources.files import Content, read_bytes
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.header import Header

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_SAMPLE_BYTES = {_INTEGERS: (1, 2, 3, 4), _FLOATS: (4, 8)}


def wav_grid(path: FilePath, request: Request) -> Grid:
    """Samples of any depth come on the scale of 16 bits, so that a sound is as loud in every file."""
    name, chunks = os.fspath(path), _chunks(read_bytes(path))
    hint = "save it as uncompressed PCM"
    if len(chunks.get(b"fmt ", b"")) < 16 or b"data" not in chunks:
        raise KoraError(f"cannot read {name} as WAV: it is damaged or cut short", hint=hint)
    coding, channels, rate, _, frame_bytes = struct.unpack_from("<HHIIH", chunks[b"fmt "])
    if coding == _EXTENSIBLE:
        coding = int.from_bytes(chunks[b"fmt "][24:26], "little")
    if not channels or frame_bytes / channels not in _SAMPLE_BYTES.get(coding, ()):
        raise KoraError(f"cannot read {name} as WAV: its samples are compressed", hint=hint)
    rows, size = len(chunks[b"data"]) // frame_bytes, frame_bytes // channels
    frames = np.frombuffer(chunks[b"data"], np.uint8, rows * frame_bytes).reshape(rows, channels, size)

    def column(channel: int) -> NDArray[Any]:
        samples = frames[:, channel]
        if coding == _FLOATS:
            return np.asarray(np.floor(np.clip(samples.view(f"<f{size}")[:, 0] * 32768, -32768, 32767)))
        if size == 1:  # these alone have no sign
            return (samples[:, 0].astype(np.int16) - 128) * 256
        return samples[:, -2:].view("<i2")[:, 0]

    names = ["sound"] if channels == 1 else [f"channel{number + 1}" for number in range(channels)]
    if len(request.spec.data.columns) == channels:
        names = list(request.spec.data.columns)
    return Grid(Header(names, name), rows, column, lambda row: f"sample {row + 1}", rate=rate)


def _chunks(content: Content) -> dict[bytes, memoryview]:
    chunks: dict[bytes, memoryview] = {}
    start = 12
    while start + 8 <= len(content):
        label, size = struct.unpack_from("<4sI", content, start)
        chunks.setdefault(label, memoryview(content)[start + 8 : start + 8 + size])
        start += 8 + size + size % 2
    return chunks
