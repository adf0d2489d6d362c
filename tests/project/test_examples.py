"""`generated/` is what `specs/` compile to."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_regenerating_gives_the_committed_files(kora, tmp_path):
    for path in sorted((ROOT / "specs").glob("*.kora")):
        assert kora("check", path, "--strict")[0] == 0
        assert (
            kora("compile" if path.name.endswith(".model.kora") else "train", path, "--out", tmp_path)[0] == 0
        )
    fresh = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    committed = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "generated").glob("*.*")}
    assert fresh == committed
