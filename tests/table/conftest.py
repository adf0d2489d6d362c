import pytest

from kora_dsl.table import database, sources


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Run a test again with its small files taking the way that large ones do."""
    if request.param == "large":
        monkeypatch.setattr(sources, "LARGE_TEXT_BYTES", 0)
        monkeypatch.setattr(database, "_FEW_ROWS", 0)
