"""Works out which reader a file, folder or Python object needs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data.sources.arrays import Source, read_named, read_npz
from foretrain.data.sources.binary import read_cifar, read_idx
from foretrain.data.sources.columns import Options
from foretrain.data.sources.files import (
    IDX_NAME,
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    TAR_ENDINGS,
    Files,
    Folder,
    Tar,
    Tree,
    Zip,
    companions,
    existing,
    suffix,
)
from foretrain.data.sources.folders import read_folders
from foretrain.data.sources.listing import LAYOUTS, Listing, join
from foretrain.data.sources.objects import image_store, read_items, read_pair
from foretrain.data.splits import is_for_training, role_of

_FORMS = (
    "Give a path; images and labels; (x_train, y_train, x_test, y_test); a dict with those keys; "
    "or a PyTorch or Hugging Face dataset."
)


def read_source(source: Any, labels: Any, options: Options, split: str = "") -> Listing:
    """With a `split`, the source's images of that split are used, or all of them if it has no such split."""
    listing = _read(source, labels, options, split)
    if not split:
        return listing
    names = set(listing.splits)
    own = {name for name in names if role_of(name) is role_of(split)} or names
    return replace(listing, splits=[split if name in own else "unused" for name in listing.splits])


def _read(source: Any, labels: Any, options: Options, split: str) -> Listing:
    if isinstance(source, str | os.PathLike):
        if labels is not None:
            raise InputError(
                f"{source} brings its own labels. To use a table of labels, give the table's path."
            )
        return read_path(existing(source), options)
    if labels is not None:
        return read_pair(source, labels, split)
    if hasattr(source, "features") and hasattr(source, "with_format") and hasattr(source, "__len__"):
        from foretrain.data.sources.arrow import read_huggingface  # PyArrow is slow to import

        return read_huggingface(source, split, options)
    if isinstance(source, Mapping):
        return _read_mapping(source, options)
    if hasattr(source, "batch_sampler") and hasattr(source, "dataset"):
        raise InputError("A DataLoader may shuffle, sample and drop images. Give its .dataset instead.")
    if hasattr(source, "shape"):
        if options.labelled and is_for_training(split):
            raise InputError("The images came without labels. Call load(images, labels).")
        return read_pair(source, None, split)
    if isinstance(source, tuple | list) and (listing := _read_group(source, options, split)):
        return listing
    if isinstance(source, Iterable) or hasattr(source, "__getitem__"):
        return read_items(source, split, options)
    raise InputError(f"Cannot read a {type(source).__name__} as a dataset. {_FORMS}")


def _read_mapping(source: Mapping[Any, Any], options: Options) -> Listing:
    keys = [str(key) for key in source]
    arrays = Source("the dict", keys, lambda key: image_store(key, source[key]), source.__getitem__)
    if listing := read_named(arrays, "arrays", labelled=options.labelled):
        return listing
    if not any(map(role_of, keys)):
        raise InputError(f"Cannot read a dict with the keys {listed(keys)}. {_FORMS}")
    return join([read_source(part, None, options, str(split)) for split, part in source.items()])


def _read_group(group: tuple[Any, ...] | list[Any], options: Options, split: str) -> Listing | None:
    """(x, y), two such pairs as Keras gives them, or four arrays. None for a list of single items."""
    if len(group) == 2 and all(
        isinstance(part, tuple) and len(part) == 2 and _is_many(part[1]) for part in group
    ):
        group = (*group[0], *group[1])
    if not options.labelled or not all(_is_many(part) for part in group[1::2]) or _is_item(group):
        return None
    if len(group) == 2:
        return read_pair(group[0], group[1], split)
    if len(group) == 4:
        x_train, y_train, x_test, y_test = group
        if len(x_train) != len(y_train) or getattr(y_train, "ndim", 1) > 2:  # scikit-learn's order
            y_train, x_test = x_test, y_train
        return join([read_pair(x_train, y_train, "train"), read_pair(x_test, y_test, "test")])
    return None


def _is_many(labels: Any) -> bool:
    return isinstance(labels, list | tuple | range) or getattr(labels, "ndim", 0) > 0


def _is_item(group: tuple[Any, ...] | list[Any]) -> bool:
    """Whether the group starts with one (image, label) pair."""
    return bool(group) and isinstance(group[0], tuple) and len(group[0]) == 2


_FEW_IMAGES = 20  # so few may be the figures of a README, beside the real data


def read_path(path: Path, options: Options) -> Listing:
    if options.labelled and _kind(path.name) == "image" and path.is_file():
        raise InputError(f"{path} is one image, not a dataset. {LAYOUTS}")
    tree, names = _open_tree(path)
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        kinds[_kind(name)].append(name)
    if len(kinds[""]) > max(_FEW_IMAGES, len(kinds["image"])):
        kinds["image"] = sorted(kinds["image"] + kinds.pop(""))  # images saved with no extension

    readers: list[Callable[[], Listing | None]] = [
        partial(_read_parquet, tree, kinds[".parquet"], options),
        partial(read_npz, tree, kinds["numpy"], options),
        partial(read_idx, tree, kinds["idx"], options),
        partial(read_cifar, tree, kinds[".bin"]),
    ]
    loose = partial(_read_images, tree, kinds, options)
    readers.insert(0 if len(kinds["image"]) > _FEW_IMAGES else len(readers), loose)
    listings: list[Listing] = []
    refusals: list[InputError] = []
    for reader in readers:
        if reader is loose and (listings or (refusals and not kinds["image"] + kinds["table"])):
            break
        try:
            listings += filter(None, [reader()])
        except InputError as refusal:
            refusals.append(refusal)
    if listings:
        best = max(listings, key=lambda listing: len(listing.labels))
        others = [
            f"{counted(len(each.labels), 'image')} in {each.layout}" for each in listings if each is not best
        ]
        findings = [
            Finding(
                f"Read {best.layout}, and passed over this: {other}.", "To use it, give its own path.", True
            )
            for other in others + [str(refusal).split(". ")[0] for refusal in refusals]
        ]
        return replace(best, findings=best.findings + findings, skipped=best.skipped + tree.skipped)
    if refusals:
        raise refusals[0]
    if archives := kinds["archive"]:
        raise InputError(f"{path} holds archives ({listed(archives)}). Give the path of one, or unpack them.")
    found = f" among its {counted(len(names), 'file')}" if len(names) > 1 else ""
    cause = f" ('{tree.skipped[0].path}' is {tree.skipped[0].reason})" if tree.skipped else ""
    raise InputError(f"{path} holds no images that foretrain can find{found}{cause}. {LAYOUTS}")


def _open_tree(path: Path) -> tuple[Tree, list[str]]:
    tree: Tree
    if path.is_dir():
        tree = Folder(path)
    elif not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder. Save the data to a file first.")
    elif _kind(path.name) == "archive":
        tree = Zip(path) if suffix(path.name) == ".zip" else Tar(path)
    else:
        return Folder(path.parent), companions(path)
    return tree, tree.names


def _kind(name: str) -> str:
    ending = suffix(name)
    if ending in IMAGE_SUFFIXES:
        return "image"
    if ending in TABLE_SUFFIXES:
        return "table"
    if ending in (".npz", ".npy"):
        return "numpy"
    if name.lower().endswith((".zip", *TAR_ENDINGS)):
        return "archive"
    return "idx" if IDX_NAME.search(name) else ending


def _read_parquet(tree: Tree, names: list[str], options: Options) -> Listing | None:
    if not names:
        return None
    from foretrain.data.sources.arrow import read_parquet  # PyArrow is slow to import

    return read_parquet(tree, names, options)


def _read_images(tree: Tree, kinds: dict[str, list[str]], options: Options) -> Listing | None:
    images = kinds["image"]
    if images and not options.labelled:
        return Listing("image files", Files(tree, images), [""] * len(images), [""] * len(images))
    if tables := kinds["table"] + kinds[".parquet"]:
        from foretrain.data.sources.tables import read_tables

        return read_tables(tree, tables, images, options)
    return read_folders(tree, images, options) if images else None
