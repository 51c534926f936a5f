"""Works out what a file, folder or archive holds, and reads it or says why not."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, encodable, listed
from foretrain.data.sources.archives import Shards, Tar, Zip, is_shard
from foretrain.data.sources.arrays import read_npz
from foretrain.data.sources.binary import read_cifar, read_idx
from foretrain.data.sources.filenames import read_class_files, read_file_names, suggestion
from foretrain.data.sources.files import (
    ARROW_TABLES,
    IDX_NAME,
    IMAGE_SUFFIXES,
    LISTS,
    TABLES,
    TAR_ENDINGS,
    Folder,
    Tree,
    companions,
    label_files,
    stem,
    suffix,
    unlabelled_files,
)
from foretrain.data.sources.folders import are_batches, read_folders
from foretrain.data.sources.listing import LAYOUTS, Listing, Skipped
from foretrain.data.sources.masks import find_masks
from foretrain.data.sources.options import FOLDER, USE_FOLDERS, Options
from foretrain.data.sources.unread import (
    is_export,
    lists_by_order,
    lists_of_images,
    not_read,
    other_formats,
    sidecar_hint,
    unread_labels,
)
from foretrain.data.splits import role_of

_FEW_IMAGES = 20  # so few may be the figures of a README, beside the real data

Kinds = defaultdict[str, list[str]]


def read_path(path: Path, options: Options) -> Listing:
    if options.labelled and _kind(path.name) == "image" and path.is_file():
        raise InputError(f"{path} is one image, not a dataset. {LAYOUTS}")
    tree, names = _open_tree(path)
    kinds: Kinds = defaultdict(list)
    for name in names:
        kinds[_kind(name)].append(name)
    if len(kinds[""]) > max(_FEW_IMAGES, len(kinds["image"])):
        kinds["image"] = sorted(kinds["image"] + kinds.pop(""))  # images saved with no extension

    readers: list[Callable[[], Listing | None]] = [
        partial(_read_arrow, tree, kinds["arrow"], options),
        partial(read_npz, tree, kinds["numpy"], options),
        partial(read_idx, tree, kinds["idx"], options),
        partial(read_cifar, tree, kinds[".bin"]),
    ]
    loose = partial(_read_images, tree, names, kinds, options)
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
    if not listings:
        if refusals:
            raise refusals[0]
        found = f" among its {counted(len(names), 'file')}" if len(names) > 1 else ""
        cause = f" ('{tree.skipped[0].path}' is {tree.skipped[0].reason})" if tree.skipped else ""
        hint = other_formats(tree, names) or LAYOUTS
        raise InputError(f"{path} holds no images that foretrain can find{found}{cause}. {hint}")
    best = max(listings, key=lambda listing: len(listing.labels))
    others = [
        f"{counted(len(each.labels), 'image')} in {each.layout}" for each in listings if each is not best
    ]
    findings = [
        Finding(f"Read {best.layout}, and ignored this: {other}.", "To use it, give its own path.", True)
        for other in others + [refusal.message.split(". ")[0] for refusal in refusals]
    ]
    if kinds["table"] == [path.name] and options.labelled:
        findings += _other_splits(path)
    return replace(
        best,
        findings=[replace(each, message=encodable(each.message)) for each in best.findings + findings],
        skipped=best.skipped + tree.skipped,
        labels_from=best.labels_from or f"the {best.layout}",
        split_from=best.split_from or "their names",
    )


def _open_tree(path: Path) -> tuple[Tree, list[str]]:
    tree: Tree
    if path.is_dir():
        tree = Folder(path)
        tars = [name for name in tree.names if name.lower().endswith(TAR_ENDINGS)]
        if (
            tars
            and sum(suffix(name) in IMAGE_SUFFIXES for name in tree.names) <= _FEW_IMAGES
            and is_shard(path / tars[0])
        ):
            tree = Shards(path, tars)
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
    if ending and ending in TABLES:
        return "arrow" if ending in ARROW_TABLES else "table"
    if ending in (".npz", ".npy"):
        return "numpy"
    if name.lower().endswith((".zip", *TAR_ENDINGS)):
        return "archive"
    return "idx" if IDX_NAME.search(name) else ending


def _read_arrow(tree: Tree, names: list[str], options: Options) -> Listing | None:
    if not names:
        return None
    from foretrain.data.sources.arrow import read_arrow_files  # PyArrow is slow to import

    return read_arrow_files(tree, names, options)


def _read_images(tree: Tree, names: list[str], kinds: Kinds, options: Options) -> Listing | None:
    """Image files, labelled by their folders, by their names, or by tables."""
    images = kinds["image"]
    if images and not options.labelled:
        return unlabelled_files(tree, images)
    masks = find_masks(tree, images)
    photos = [name for name in images if name not in masks]
    lists = label_files(names) if len(names) > len(images) else []
    tables = [name for name in lists if suffix(name) in TABLES]
    if len(names) > 1:
        tables = [name for name in tables if suffix(name) not in LISTS] + lists_of_images(
            tree, tables, photos
        )
    read_places = partial(_read_places, tree, kinds[".cls"], options)
    try:
        if tables:
            from foretrain.data.sources.joining import read_tables  # PyArrow is slow to import

            listing = read_tables(tree, tables, photos, read_places, options)
        else:
            listing = read_places(photos)
    except InputError as refusal:
        beside = names if len(names) > 1 else _beside(tree.path / names[0])
        raise InputError(
            f"{refusal.message} {'' if images else other_formats(tree, beside)}".strip()
        ) from refusal
    if listing is None and images:
        raise _no_classes(tree, names, lists, photos)
    if listing is None:
        return None
    findings = listing.findings + _unread_findings(tree, lists, photos, listing, options)
    wanted = [name for name in (options.image, options.label, options.split) if name and name != FOLDER]
    if wanted and not tables:  # no refusal, since one flag serves every dataset of a comparison
        message = f"No table was read, so foretrain did not use {listed(wanted)}."
        findings.append(Finding(message, "To use a table, give its path.", warning=True))
    skipped = listing.skipped + [Skipped(encodable(name), "a segmentation mask") for name in sorted(masks)]
    return replace(listing, findings=findings, skipped=skipped)


def _no_classes(tree: Tree, names: list[str], lists: list[str], images: list[str]) -> InputError:
    unread = unread_labels(tree, lists, images)
    sentences = (
        f"{tree.path} has images, but most are not in two or more class folders.",
        not_read(tree, unread) if unread else "",
        lists_by_order(tree, lists, [len(images)]),
        sidecar_hint(names, images),
        suggestion(images),
        other_formats(tree, names) if len(images) <= _FEW_IMAGES else "",
        LAYOUTS,
    )
    return InputError(" ".join(filter(None, sentences)))


def _unread_findings(
    tree: Tree, lists: list[str], images: list[str], listing: Listing, options: Options
) -> list[Finding]:
    """On the files that may hold labels. Where the folders cannot be the classes, they are refused."""
    lacking = Counter(split for split, label in zip(listing.splits, listing.labels, strict=True) if not label)
    unused = [name for name in lists if f"'{encodable(name)}'" not in listing.origin]
    by_order = lists_by_order(tree, unused, set(lacking.values()))
    findings = [Finding(by_order, warning=True)] if by_order else []
    if not images or not (unread := unread_labels(tree, lists, images)):
        return findings
    by_folders = listing.labels_from == "the class folders" and options.label != FOLDER
    if by_folders and (is_export(tree, unread[0]) or are_batches(set(listing.labels))):
        raise InputError(f"In {tree.path}, {not_read(tree, unread)} {USE_FOLDERS}")
    # Beside a table that was used, such a file mostly holds the same, as Food-101's JSON does.
    return [*findings, Finding(not_read(tree, unread), warning=unused == lists and options.label != FOLDER)]


def _read_places(tree: Tree, class_files: list[str], options: Options, images: list[str]) -> Listing | None:
    """What each image's own name and place say of it."""
    if not images:
        return None
    if options.label_pattern:
        return read_file_names(tree, images, options.label_pattern)
    if 2 * len(class_files) > len(images) and options.label != FOLDER:
        return read_class_files(tree, images, class_files)
    return read_folders(tree, images, options)


def _beside(path: Path) -> list[str]:
    with suppress(OSError):
        return sorted(each.name for each in path.parent.iterdir())
    return []


def _other_splits(table: Path) -> list[Finding]:
    """As test.csv beside the train.csv that the user gave."""
    role = role_of(table.stem)
    others = [
        name
        for name in _beside(table)
        if role and suffix(name) == suffix(table.name) and role_of(stem(name)) not in (role, None)
    ]
    return (
        [Finding(f"Did not use {listed(others)}.", "To use every split, give the folder.")] if others else []
    )
