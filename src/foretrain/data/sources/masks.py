"""Tells segmentation masks from the photos that they belong to."""

import posixpath
import re
from collections import defaultdict

import numpy as np

from foretrain.data.images.formats import Raw, Unreadable, open_picture
from foretrain.data.sources.files import Tree, stem, suffix

_ENDING = re.compile(r"[-_ ](mask|seg|segmentation|gt|trimap)([-_ ]?\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|trimaps?|segmentation\w*|annotations?|labels?|gt|ground.?truths?)", re.IGNORECASE
)
_JPEG = (".jpg", ".jpeg")
_TRIED = 9


def find_masks(tree: Tree, images: list[str]) -> set[str]:
    """Names propose them. Where a name could mislead, as a class 'with_mask' does, a few are looked at."""
    folders = defaultdict(list)
    for name in images:
        folders[name.rpartition("/")[0]].append(name)
    masks: set[str] = set()
    doubtful: dict[str, list[str]] = defaultdict(list)  # by what makes them so
    homes: dict[str, list[str]] = defaultdict(list)
    for folder, names in folders.items():
        text = "\n".join(names).lower()  # most folders are ruled out at once
        if re.search(r"[-_ ](mask|seg|gt|trimap)", text):
            masks.update(_marked(names))
        if ".jp" in text and re.search(r"\.(png|bmp|gif|tif)", text):
            doubtful[""] += _twins(names)
        parts = folder.split("/")
        if depths := [depth for depth, part in enumerate(parts, 1) if _FOLDER.fullmatch(part)]:
            homes["/".join(parts[: depths[-1]])] += names
    stems = set(map(stem, set(images).difference(*homes.values()))) if homes else set()
    lower = set(map(str.lower, folders))
    for home, names in homes.items():
        parent, folder = posixpath.split(home.lower())
        if folder in ("mask", "masks") and posixpath.join(parent, "images") in lower:
            masks.update(names)
        elif 2 * sum(_ENDING.sub("", stem(name)) in stems for name in names) > len(names):
            doubtful[folder] += names
    return masks.union(*(names for names in doubtful.values() if names and _look_like_masks(tree, names)))


def _marked(names: list[str]) -> list[str]:
    """As 1_mask.png is beside 1.jpg."""
    stems = set(map(stem, names))
    return [name for name in names if _ENDING.search(stem(name)) and _ENDING.sub("", stem(name)) in stems]


def _twins(names: list[str]) -> list[str]:
    """As 1.png is beside 1.jpg."""
    photos = {stem(name) for name in names if suffix(name) in _JPEG}
    return [name for name in names if suffix(name) not in _JPEG and stem(name) in photos]


def _look_like_masks(tree: Tree, names: list[str]) -> bool:
    tried = np.arange(0, len(names), len(names) // _TRIED + 1)
    return 2 * sum(_is_flat(raw) for _, raws in tree.read(names, tried) for raw in raws) > len(tried)


def _is_flat(raw: Raw) -> bool:
    """Whether a few values cover nearly all of an image."""
    try:
        pixels = np.asarray(open_picture(raw, None)[0])
    except Unreadable:
        return False
    some = pixels[:: len(pixels) // 64 + 1, :: pixels.shape[1] // 64 + 1]
    counts = np.unique(some.reshape(*some.shape[:2], -1).sum(axis=2), return_counts=True)[1]
    return bool(np.sort(counts)[-6:].sum() > 0.9 * counts.sum())
