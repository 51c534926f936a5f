"""Decides which of a source's rows are for training and which for testing."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data.labels import UNLABELLED
from foretrain.data.roles import Role, role_of
from foretrain.data.sampling import Integers


@dataclass(frozen=True)
class Choice:
    train: Integers
    test: Integers  # empty if one must be held out
    findings: list[Finding]


def choose_splits(where: str, splits: list[str], labels: Integers) -> Choice:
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
        return [name for name in usable if role_of(name) is role]

    def rows_of(names: list[str]) -> Integers:
        return np.flatnonzero(labelled & np.isin(codes, [numbers[name] for name in names]))

    findings = []
    train = having(Role.TRAIN) or having(None)
    test = having(Role.TEST) or having(Role.VALIDATION)
    if not train:
        train, test = usable, []
        findings.append(
            Finding(f"There is no training split, so the images of {listed(train)} stand in for one.")
        )
    elif test and not having(Role.TRAIN) and train != [""]:
        findings.append(Finding(f"No split is named for training, so {listed(train)} serves."))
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
        findings.append(Finding(f"There is no labelled test split, so {listed(test)} serves as one."))
    return Choice(rows_of(train), rows_of(test), findings)
