"""What a split's name says that it is for, and which rows are for training and which for testing."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data.labels import UNLABELLED


class Role(Enum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    OTHER = "other"  # a split all the same, but neither trained nor tested on


_WORDS = {
    Role.TRAIN: "train|training|trainval|trn",
    Role.VALIDATION: "val|valid|validate|validation|dev|eval|evaluation",
    Role.TEST: "test|testing|t10k|holdout",
    Role.OTHER: "pred|predict|predictions?|unlabell?ed|unsupervised|unused|extra",
}
_FILLERS = re.compile(
    r"sets?|data|metadata|images?|imgs?|files?|lists?|labels?|annotations?|splits?|part|of|snappy|zstd|gz"
)
_PATTERNS = {role: re.compile(f"(?:{words})(?:set|data|images|list)?") for role, words in _WORDS.items()}


def words_of(name: str) -> list[str]:
    """'seg_train2' and 'segTrain' both give seg and train."""
    return re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role | None:
    words = words_of(name)
    roles = [role for role, pattern in _PATTERNS.items() if any(map(pattern.fullmatch, words))]
    return None if not roles or {Role.TRAIN, Role.TEST} <= set(roles) else roles[0]


def is_for_training(split: str) -> bool:
    """Only the other splits may come without labels."""
    return role_of(split) in (Role.TRAIN, None)


def is_only_a_split_name(name: str) -> bool:
    """True of 'Training', but not of 'bullet train'."""
    return role_of(name) is not None and len(words_of(name)) == 1


def split_in(path: str) -> str:
    """The split that a file's name, or else its nearest folder, puts it in."""
    return next((role.value for part in reversed(path.split("/")) if (role := role_of(part))), "")


def split_name(path: str) -> str:
    """As `split_in`, but test_ood-00001-of-00002.parquet gives 'test_ood', and val_labels.csv 'val'."""
    part = next((part for part in reversed(posixpath.splitext(path)[0].split("/")) if role_of(part)), "")
    before_shard = re.split(r"[-_.]\d{3,}", part)[0]
    words = words_of(before_shard if role_of(before_shard) else part)
    return "_".join(word for word in words if not _FILLERS.fullmatch(word))


def folder_splits(files: Sequence[str]) -> list[str]:
    """Each file's outermost split folder, if nearly all have one: a class may be called 'train'."""
    folders = [file.rpartition("/")[0] for file in files]
    parts = {folder: folder.split("/") for folder in set(folders)}
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parts.values(), strict=False))))
    for start in (shared, max(0, shared - 2)):
        splits = {
            folder: next((split_name(f"{part}/") for part in parts[folder][start:] if role_of(part)), "")
            for folder in parts
        }
        if sum(bool(splits[folder]) for folder in folders) > 0.9 * len(files):
            return [splits[folder] for folder in folders]
    return [""] * len(files)


def is_variant(name: str, of: str) -> bool:
    """As 'test_ood' is of 'test'."""
    return set(words_of(split_name(of) or of)) < set(words_of(split_name(name) or name))


def without_hidden(names: list[str], splits: list[str], declared: Sequence[str]) -> list[str]:
    """-1 marks a hidden label, unless training labels run from -1 to 1 or lower still."""
    if "-1" not in names or "-1" in declared:
        return names
    trained = {name for name, split in set(zip(names, splits, strict=True)) if is_for_training(split)} - {""}
    is_a_class = not declared and "-1" in trained and (trained <= {"-1", "0", "1"} or "-2" in trained)
    shown = (
        {split for name, split in set(zip(names, splits, strict=True)) if name != "-1"} if is_a_class else ()
    )
    return [
        "" if name == "-1" and split not in shown else name for name, split in zip(names, splits, strict=True)
    ]


@dataclass(frozen=True)
class Choice:
    train: NDArray[np.int64]
    test: NDArray[np.int64]  # empty if one must be held out
    findings: list[Finding]


def choose_splits(where: str, splits: list[str], labels: NDArray[np.int64], origin: str) -> Choice:
    """`origin` says where the labels came from. With no test split, the hold-out's finding starts with it."""
    sizes = Counter(splits)
    numbers = {name: number for number, name in enumerate(sizes)}
    codes = np.array([numbers[name] for name in splits], np.int64)
    labelled = labels != UNLABELLED
    labelled_sizes = dict(
        zip(sizes, np.bincount(codes[labelled], minlength=len(sizes)).tolist(), strict=True)
    )
    usable = [name for name in sizes if labelled_sizes[name]]
    if not usable:
        raise InputError(f"{where} has no labelled images. Give each image a label.")

    def having(role: Role | None) -> list[str]:
        names = [name for name in usable if role_of(name) is role]
        return [name for name in names if not (role and any(is_variant(name, other) for other in names))]

    def rows_of(names: list[str]) -> NDArray[np.int64]:
        return np.flatnonzero(labelled & np.isin(codes, [numbers[name] for name in names]))

    findings = []
    train = having(Role.TRAIN) or having(None)
    test = having(Role.TEST) or having(Role.VALIDATION)
    if not train:
        train, test = usable, []
        findings.append(
            Finding(f"There is no training split, so the images of {listed(train)} are used for training.")
        )
    elif test and not having(Role.TRAIN) and train != [""]:
        findings.append(Finding(f"There is no 'train' split, so {listed(train)} is used for training."))
    for merged in (train, test):
        if len(set(map(split_name, merged))) > 1:
            message = f"Used the splits {listed(merged)} as one."
            findings.append(Finding(message, "If they are alternatives, move the others away.", warning=True))
    for name, size in sizes.items():
        title = f"the split '{name}'" if name else "no split"
        if name not in usable:
            findings.append(Finding(f"Left out {counted(size, 'image')} in {title}: they have no labels."))
        elif name not in train + test:
            message = f"Tested on {listed(test)}, and left out" if test else "Left out"
            findings.append(Finding(f"{message} {counted(size, 'image')} in {title}."))
        elif lacking := size - labelled_sizes[name]:
            place = f" in '{name}'" if name else ""
            message = f"Left out {counted(lacking, 'image')}{place} whose label is missing or -1."
            findings.append(Finding(message, "If -1 is a class, give it another name.", warning=True))
    if test and not having(Role.TEST):
        origin = f"{origin} There is no labelled test split, so {listed(test)} serves as one.".lstrip()
    if test and origin:
        findings.insert(0, Finding(origin))
    return Choice(rows_of(train), rows_of(test), findings)
