"""What the paths of a folder's recordings tell: each file's class, and who or what it was recorded from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from kora_dsl.ir import Classifier

_SUBJECT = re.compile(
    r"(?<![^\W_])(?:s|p|u|sub|subj|subject|user|person|participant|patient|speaker|device|machine)"
    r"[-_ ]?\d+(?![^\W_])",
    re.IGNORECASE,
)
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def subjects_of(files: Sequence[Path]) -> list[str] | None:
    """None unless every path has a part such as subject3 or S03."""
    found = [_SUBJECT.search(path.as_posix()) for path in files]
    return [match[0] for match in found if match] if all(found) else None


def labels_come_from_names(files: Sequence[Path], spec: Classifier) -> bool:
    """Rather than from subfolders. Numbered subfolders, such as day1 and day2, seldom tell a class."""
    if spec.data.labels:
        return spec.data.labels == "name"
    folders = {_folder_label(path, spec.classes) for path in files}
    if spec.classes:
        return not folders <= {*spec.classes} and all(_class_in(path.name, spec.classes) for path in files)
    names = {_name_label(path.name) for path in files}
    are_numbered = len(set(map(_name_label, folders))) == 1 or all(map(_SUBJECT.fullmatch, folders))
    return (
        "" in folders
        or len(folders) == 1
        or (are_numbered and 1 < len(names) < len(files) and not all(map(str.isdigit, names)))
    )


def labels_of(files: Sequence[Path], spec: Classifier, outer: str) -> list[str]:
    """`outer` is the name of the whole folder."""
    if labels_come_from_names(files, spec):
        return [_class_in(path.name, spec.classes) or _name_label(path.name) for path in files]
    return [_folder_label(path, spec.classes) or outer for path in files]


def _folder_label(path: Path, classes: Sequence[str]) -> str:
    """The innermost subfolder that may be a class."""
    folders = [name for name in reversed(path.parent.parts) if name in classes or name.lower() not in _SPLITS]
    return min(folders, key=lambda name: (name not in classes, bool(_SUBJECT.fullmatch(name))), default="")


def _name_label(name: str) -> str:
    """`walk_02.csv`, `walk (2).csv`, `2-walk.csv`, `S03_walk.csv` and `walk2.a1f.csv` are all `walk`."""
    stem = name.partition(".")[0]
    words = [word.rstrip("0123456789") for word in re.split(r"[-_ ()]+", _SUBJECT.sub("", stem))]
    return "_".join(filter(None, words)) or re.split(r"[-_ (]", stem)[0] or stem


def _class_in(name: str, classes: Sequence[str]) -> str:
    """The longest class that the name has as a whole word, or before a number; of two, the earlier."""
    stem = re.sub(r"[- ]", "_", name.rpartition(".")[0])
    found = []
    for label in classes:
        after = r"[^\W_]" if label[-1].isdigit() else r"[^\W\d_]"
        if match := re.search(rf"(?<![^\W_]){re.escape(re.sub('[- ]', '_', label))}(?!{after})", stem):
            found.append((-len(label), match.start(), label))
    return min(found)[2] if found else ""
