"""Works out which reader a source needs."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from foretrain.core.arguments import described
from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.data.sources.arrays import Source, read_named
from foretrain.data.sources.files import existing
from foretrain.data.sources.listing import Listing, join
from foretrain.data.sources.objects import image_store, read_items, read_pair
from foretrain.data.sources.options import Options
from foretrain.data.sources.paths import read_path
from foretrain.data.splits import is_for_training, role_of

_FORMS = (
    "Give a path; images and labels; (x_train, y_train, x_test, y_test); a dict with those keys; "
    "or a PyTorch or Hugging Face dataset."
)


def read_source(source: Any, labels: Any, options: Options, split: str = "") -> Listing:
    """With a `split`, the source's images of that split are used, or all of them if it has no such split."""
    listing = _read(source, labels, options, split)
    if is_for_training(split):
        idle = ["--label-pattern"] * bool(options.label_pattern and "file names" not in listing.labels_from)
        idle += ["--group-column"] * bool(options.group and not listing.groups)
        message = f"{' and '.join(idle)} had no effect, since the source has no such names or column."
        listing = replace(listing, findings=listing.findings + [Finding(message, warning=True)] * bool(idle))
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
    if hasattr(source, "columns") and hasattr(source, "shape"):
        from foretrain.data.sources.arrow import read_frame

        return read_frame(source, split, options)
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
    is_sequence = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    is_other = isinstance(source, bytes | bytearray | type | io.IOBase) or (
        hasattr(source, "state_dict") and callable(source)
    )
    if (isinstance(source, Iterable) or is_sequence) and not is_other:
        return read_items(source, split, options)
    raise InputError(f"Cannot read {described(source)} as a dataset. {_FORMS}")


def _read_mapping(source: Mapping[Any, Any], options: Options) -> Listing:
    source = {str(key): value for key, value in source.items()}
    keys = list(source)
    arrays = Source("the dict", keys, lambda key: image_store(key, source[key]), source.__getitem__)
    if listing := read_named(arrays, "arrays", labelled=options.labelled):
        return listing
    if not any(map(role_of, keys)):
        raise InputError(f"Cannot read a dict with the keys {listed(keys)}. {_FORMS}")
    return join([read_source(part, None, options, split) for split, part in source.items()])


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
