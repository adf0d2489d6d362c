import shutil
from pathlib import Path

import pytest

SPECS = Path(__file__).parents[2] / "specs"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with the penguins example in it."""
    shutil.copytree(SPECS / "data", tmp_path / "data")
    shutil.copy(SPECS / "penguins.kora", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
