import errno
import os
import signal
from pathlib import Path

import pytest

from kora_dsl import KoraError
from kora_dsl.output import write_files
from kora_dsl.seal import BLANK_SEAL, sealed

OLD, NEW = sealed(f"// {BLANK_SEAL}\nold\n"), sealed(f"// {BLANK_SEAL}\nnew\n")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("saved", [OLD, OLD.replace("\n", "\r\n")])
def test_own_output_is_replaced_and_keeps_its_mode(tmp_path, saved):
    (tmp_path / "a.c").write_bytes(saved.encode())
    (tmp_path / "a.c").chmod(0o640)
    write_files({tmp_path / "a.c": NEW})
    assert contents(tmp_path) == {"a.c": NEW}
    assert (tmp_path / "a.c").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("theirs", "reason"), [("int main;", "did not write"), (OLD + "more", "edited by hand")]
)
def test_one_file_of_the_users_stops_every_write_unless_forced(tmp_path, theirs, reason):
    (tmp_path / "a.c").write_text(OLD)
    (tmp_path / "a.h").write_text(theirs)
    files = {tmp_path / "a.c": NEW, tmp_path / "a.h": NEW}
    with pytest.raises(KoraError, match=reason):
        write_files(files)
    assert contents(tmp_path) == {"a.c": OLD, "a.h": theirs}
    write_files(files, force=True)
    assert contents(tmp_path) == {"a.c": NEW, "a.h": NEW}


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (tmp_path / "in.csv").write_text("data")
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(KoraError, match="is an input"):
        write_files({tmp_path / "link" / "in.csv": NEW}, [tmp_path / "in.csv"], force=True)
    assert (tmp_path / "in.csv").read_text() == "data"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), KoraError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_fault_in_the_second_file_leaves_the_first_as_it_was(tmp_path, monkeypatch, fault, raised):
    files = {tmp_path / "a.c": OLD, tmp_path / "a.h": OLD}
    write_files(files)
    outcomes = iter([None, fault])

    def fsync(_):
        if outcome := next(outcomes):
            raise outcome

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(raised):
        write_files(dict.fromkeys(files, NEW))
    assert contents(tmp_path) == {"a.c": OLD, "a.h": OLD}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_between_two_renames_waits_for_the_last(tmp_path, monkeypatch, request, stop):
    files = {tmp_path / "a.c": OLD, tmp_path / "a.h": OLD}
    write_files(files)
    rename, previous = Path.replace, signal.signal(stop, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(stop, previous))

    def rename_and_signal(draft, path):
        rename(draft, path)
        signal.raise_signal(stop)

    monkeypatch.setattr(Path, "replace", rename_and_signal)
    with pytest.raises(KeyboardInterrupt):
        write_files(dict.fromkeys(files, NEW))
    assert contents(tmp_path) == {"a.c": NEW, "a.h": NEW}
    assert signal.getsignal(stop) is signal.default_int_handler
