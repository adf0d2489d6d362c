"""A checksum inside each generated file, which shows that Kora wrote it and that nobody changed it since."""

from __future__ import annotations

import hashlib
import re

BLANK_SEAL = "kora-seal:" + "0" * 16
"""A template puts this near its top, before any user's text."""

_SEAL = re.compile(r"kora-seal:[0-9a-f]{16}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def sealed(text: str) -> str:
    """The text with its checksum in place of its first seal."""
    checksum = digest(_SEAL.sub(BLANK_SEAL, text, count=1))
    return _SEAL.sub(f"kora-seal:{checksum}", text, count=1)


def has_seal(text: str) -> bool:
    return _SEAL.search(text) is not None
