"""The package as users install it, run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def source(tmp_path):
    for name in ("kora_dsl", "grammar"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def train_installed(requirement, folder, **environment):
    """Install without dependencies, which this interpreter has, and train the wine example."""
    site = folder / "site"
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, requirement)
    shutil.rmtree(folder / "source")
    shutil.copytree(ROOT / "specs", folder / "specs")
    # A file where a cache folder would go stops even root from writing one.
    for cache in list(site.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site)} | environment}
    assert (
        str(site) in run(sys.executable, "-c", "import kora_dsl; print(kora_dsl.__file__)", **options).stdout
    )
    result = run(site / "bin" / "kora", "train", "specs/wine.kora", **options)
    for path in (ROOT / "generated").glob("wine.*"):
        assert (folder / "generated" / path.name).read_bytes() == path.read_bytes()
    assert "compiling" in result.stderr


def test_a_wheel_trains_with_nowhere_to_write_a_cache(source, tmp_path):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source)
    nowhere = os.devnull + "/home"
    (wheel,) = tmp_path.glob("*.whl")
    train_installed(wheel, tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=nowhere)


def test_a_git_install_trains_and_compiles_only_its_own_miner(source, tmp_path, need):
    git = [need("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "source")
    train_installed(f"git+{source.as_uri()}", tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    compiled = {path.parent.name.rsplit("_", 1)[0] for path in (tmp_path / "cache").rglob("*.nbi")}
    assert "kora" in compiled
    assert not compiled & {"weighted", "coral"}
