"""Tells segmentation masks from the photos that they belong to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from foretrain.data.images.formats import Unreadable, open_picture
from foretrain.data.sources.files import Tree, stem, suffix

_ENDING = re.compile(r"[-_ ](mask|seg|segmentation|gt|trimap)([-_ ]?\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|trimaps?|segmentation\w*|annotations?|labels?|gt|ground.?truths?)", re.IGNORECASE
)
_JPEG = (".jpg", ".jpeg")
_TRIED = 5


def find_masks(tree: Tree, images: list[str]) -> set[str]:
    """Names propose them. Where a name could mislead, as a class 'with_mask' does, a few are looked at."""
    folders = defaultdict(list)
    for name in images:
        folders[name.rpartition("/")[0]].append(name)
    masks: set[str] = set()
    for names in folders.values():
        masks.update(_beside_photos(tree, names))
    homes: dict[str, list[str]] = defaultdict(list)
    for folder, names in folders.items():
        parts = folder.split("/")
        if marked := [depth for depth, part in enumerate(parts, 1) if _FOLDER.fullmatch(part)]:
            homes["/".join(parts[: marked[-1]])] += names
    stems = set(map(stem, set(images).difference(*homes.values()))) if homes else set()
    lower = set(map(str.lower, folders))
    for home, names in homes.items():
        parent, folder = posixpath.split(home.lower())
        plain = folder in ("mask", "masks") and posixpath.join(parent, "images") in lower
        paired = sum(_ENDING.sub("", stem(name)) in stems for name in names)
        if plain or (2 * paired > len(names) and _look_like_masks(tree, names)):
            masks.update(names)
    return masks


def _beside_photos(tree: Tree, names: list[str]) -> Iterator[str]:
    """As 1_mask.png, or 1.png, is beside 1.jpg."""
    text = "\n".join(names).lower()  # most folders are ruled out at once
    if re.search(r"[-_ ](mask|seg|gt|trimap)", text):
        stems = set(map(stem, names))
        yield from (
            name for name in names if _ENDING.sub("", stem(name)) in stems and _ENDING.search(stem(name))
        )
    if ".jp" in text and re.search(r"\.(png|bmp|gif|tif)", text):
        photos = {stem(name) for name in names if suffix(name) in _JPEG}
        twins = [name for name in names if suffix(name) not in _JPEG and stem(name) in photos]
        if twins and _look_like_masks(tree, twins):
            yield from twins


def _look_like_masks(tree: Tree, names: list[str]) -> bool:
    tried = names[:: len(names) // _TRIED + 1]
    return 2 * sum(_is_flat(tree, name) for name in tried) > len(tried)


def _is_flat(tree: Tree, name: str) -> bool:
    """Whether a few values cover nearly all of an image."""
    try:
        pixels = np.asarray(open_picture(tree.content(name), None)[0])
    except Unreadable:
        return False
    some = pixels[:: len(pixels) // 64 + 1, :: pixels.shape[1] // 64 + 1]
    counts = np.unique(some.reshape(*some.shape[:2], -1).sum(axis=2), return_counts=True)[1]
    return bool(np.sort(counts)[-6:].sum() > 0.9 * counts.sum())
