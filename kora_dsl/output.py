"""Writes output files without ever losing a user's work."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from kora_dsl.diagnostics import Diagnostic, FilePath, KoraError, raise_all
from kora_dsl.language.hashes import is_edited, spec_hash
from kora_dsl.language.parser import parse
from kora_dsl.runner import uninterrupted
from kora_dsl.seal import has_seal, sealed

_HAS_COMMENT = re.compile(r'(?:[^"#]|"(?:[^"\\]|\\.)*+")*+#')


def check_destinations(paths: Iterable[Path], inputs: Iterable[FilePath] = (), force: bool = False) -> None:
    """Refuse to replace an input, or without `force` anything but Kora's own untouched output."""
    sources = [Path(source) for source in inputs]
    faults = []
    for path in paths:
        with _explaining(path):
            if not path.exists():
                continue
            if not path.is_file():
                faults.append(Diagnostic(f"cannot write {path}: it is not a plain file"))
            elif any(source.exists() and path.samefile(source) for source in sources):
                faults.append(
                    Diagnostic(f"will not replace {path}: it is an input", hint="choose another --out")
                )
            elif not force and (reason := _reason_to_keep(path)):
                hint = "move it, choose another --out, or replace it with --force"
                faults.append(Diagnostic(f"will not replace {path}: {reason}", hint=hint))
    raise_all(faults)


def write_files(files: Mapping[Path, str], inputs: Iterable[FilePath] = (), force: bool = False) -> None:
    """Write every file beside its destination first, and only then rename them all into place."""
    contents = {path: text.encode() for path, text in files.items()}
    check_destinations([path for path in files if not _holds(path, contents[path])], inputs, force)
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            with _explaining(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = path.with_name(f".kora-{os.urandom(6).hex()}.tmp")
                _write_draft(drafts[path], content, path)
        with uninterrupted():  # a stop between two renames would leave a new model beside old code
            for path, draft in drafts.items():
                with _explaining(path):
                    draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _holds(path: Path, content: bytes) -> bool:
    with _explaining(path):
        return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _reason_to_keep(path: Path) -> str:
    if not path.stat().st_mode & stat.S_IWUSR:
        return "it is read-only"
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix != ".kora":
        if not has_seal(text):
            return "Kora did not write it"
        return "" if sealed(text) == text else "it was edited by hand"
    try:
        model = parse(text)
    except KoraError:
        return "it is not a model as Kora wrote it"
    if model.trained is None:
        return "it was written by hand"
    edited = is_edited(model) or model.trained.spec_hash != spec_hash(model) or _HAS_COMMENT.match(text)
    return "it was edited by hand" if edited else ""


def _write_draft(draft: Path, content: bytes, destination: Path) -> None:
    with draft.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if destination.exists():
        draft.chmod(stat.S_IMODE(destination.stat().st_mode))


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KoraError(f"cannot write {path}: {error.strerror}") from None
