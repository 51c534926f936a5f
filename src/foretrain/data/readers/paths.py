"""Works out which reader a file or folder needs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data.columns import Columns
from foretrain.data.files import IDX_NAME, IMAGE_SUFFIXES, TABLE_SUFFIXES, TAR_ENDINGS, companions, suffix
from foretrain.data.listing import Listing
from foretrain.data.readers.cifar import read_cifar
from foretrain.data.readers.folders import read_folders
from foretrain.data.readers.idx import read_idx
from foretrain.data.readers.npz import read_npz
from foretrain.data.trees import Files, Folder, Tar, Tree, Zip
from foretrain.data.words import LAYOUTS

_FEW_IMAGES = 20  # so few may be the figures of a README, beside the real data


def read_path(path: Path, columns: Columns) -> Listing:
    if columns.labelled and _kind(path.name) == "image" and path.is_file():
        raise InputError(f"{path} is one image, not a dataset. {LAYOUTS}")
    tree, names = _open_tree(path)
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        kinds[_kind(name)].append(name)
    if len(kinds[""]) > max(_FEW_IMAGES, len(kinds["image"])):
        kinds["image"] = sorted(kinds["image"] + kinds.pop(""))  # images saved with no extension

    readers: list[Callable[[], Listing | None]] = [
        partial(_read_parquet, tree, kinds[".parquet"], columns),
        partial(read_npz, tree, kinds["numpy"], columns),
        partial(read_idx, tree, kinds["idx"], columns),
        partial(read_cifar, tree, kinds[".bin"]),
    ]
    loose = partial(_read_images, tree, kinds, columns)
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


def _read_parquet(tree: Tree, names: list[str], columns: Columns) -> Listing | None:
    if not names:
        return None
    from foretrain.data.readers.parquet import read_parquet  # PyArrow is slow to import

    return read_parquet(tree, names, columns)


def _read_images(tree: Tree, kinds: dict[str, list[str]], columns: Columns) -> Listing | None:
    images = kinds["image"]
    if images and not columns.labelled:
        return Listing("image files", Files(tree, images), [""] * len(images), [""] * len(images))
    if tables := kinds["table"] + kinds[".parquet"]:
        from foretrain.data.readers.tables import read_tables

        return read_tables(tree, tables, images, columns)
    return read_folders(tree, images, columns) if images else None
