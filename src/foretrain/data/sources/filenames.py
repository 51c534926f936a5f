"""Labels that come with each image: in its name, or in a .cls file of the same name, as WebDataset has."""

import re
from collections import Counter

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.text import encodable, listed
from foretrain.data.labels import name_labels, natural_key
from foretrain.data.sources.files import Files, Tree
from foretrain.data.sources.listing import Listing, Skipped
from foretrain.data.splits import folder_splits, is_for_training, role_of

_USUAL_PATTERNS = (r"^(.*?[^-_. \d])[-_. ]*\(?\d+\)?\.\w+$", r"^([^-_. ]+)[-_. ]", r"[-_. ]([^-_. ]+)\.\w+$")


def read_file_names(tree: Tree, images: list[str], pattern: str) -> Listing:
    labels, splits = _matches(pattern, images), folder_splits(images)
    if len(set(labels) - {""}) < 2:
        raise InputError(
            f"--label-pattern '{pattern}' finds {listed(set(labels) - {''}) or 'no label'} in names such as "
            f"{listed(map(encodable, images), 2)}, and two classes are needed. {suggestion(images)}".strip()
        )
    kept = [row for row, label in enumerate(labels) if label or not is_for_training(splits[row])]
    unmatched = sorted(set(range(len(images))).difference(kept))
    return Listing(
        "labels in file names",
        Files(tree, [images[row] for row in kept]),
        name_labels(str(tree.path), [labels[row] for row in kept]),
        [splits[row] for row in kept],
        skipped=[
            Skipped(encodable(images[row]), "a name that the pattern does not match") for row in unmatched
        ],
        labels_from="the file names",
        split_from="the split folders",
    )


def suggestion(images: list[str]) -> str:
    """A sentence with the pattern that would give classes, if one would."""
    images = [
        name for name, split in zip(images, folder_splits(images), strict=True) if is_for_training(split)
    ]
    for pattern in _USUAL_PATTERNS:
        counts = Counter(filter(None, _matches(pattern, images)))
        if 2 <= len(counts) <= counts.total() / 3 > len(images) / 6 and not all(map(role_of, counts)):
            classes = listed(map(encodable, sorted(counts, key=natural_key)))
            return (
                f"If the file names hold the labels, --label-pattern '{pattern}' gives the classes {classes}."
            )
    return ""


def name_prefixes(images: list[str]) -> list[str]:
    """'Bengal' of Bengal_7.jpg."""
    return _matches(_USUAL_PATTERNS[0], images)


def _matches(pattern: str, images: list[str]) -> list[str]:
    """The group named 'label', else the first, else all. A pattern with a slash may match the folders too."""
    compiled = re.compile(pattern)
    group = compiled.groupindex.get("label", min(compiled.groups, 1))

    def label(path: str) -> str:
        match = compiled.search(path.rpartition("/")[2])
        if not match and "/" in pattern:
            match = compiled.search(path) or compiled.search(f"/{path}")
        return (match and match[group]) or ""

    return list(map(label, images))


def read_class_files(tree: Tree, images: list[str], class_files: list[str]) -> Listing:
    texts = {}
    for rows, contents in tree.read(class_files, np.arange(len(class_files))):
        for row, content in zip(rows.tolist(), contents, strict=True):
            texts[class_files[row][:-4]] = content if isinstance(content, bytes) else b""
    return Listing(
        "WebDataset, with labels in .cls files",
        Files(tree, images),
        name_labels(str(tree.path), [texts.get(name.rpartition(".")[0]) for name in images]),
        folder_splits(images),
        labels_from="the .cls files",
        split_from="the names of the shards or folders",
    )
