"""A folder for each class, perhaps in a folder for each split, under any wrapping folders."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import encodable, listed
from foretrain.data.dataset import Skipped
from foretrain.data.labels import name_labels
from foretrain.data.sources.columns import FOLDER, Options
from foretrain.data.sources.files import Files, Tree
from foretrain.data.sources.listing import LAYOUTS, Listing
from foretrain.data.splits import Role, is_only_a_split_name, role_of

_MASK_FOLDERS = {"mask", "masks"}
_MASK_ENDING = re.compile(r"[-_ ]mask([-_ ]?\d+)?$", re.IGNORECASE)


@dataclass(eq=False)
class _Node:
    """A folder that holds images, at some depth."""

    path: str
    files: list[str] = field(default_factory=list)
    folders: dict[str, "_Node"] = field(default_factory=dict)

    def descend(self) -> Iterator["_Node"]:
        level = [self]
        while level:
            yield from level
            level = [child for node in level for child in node.folders.values()]

    @cached_property
    def images(self) -> list[str]:
        return [name for node in self.descend() for name in node.files]

    def unwrapped(self, classes: frozenset[str] = frozenset()) -> "_Node":
        """The first folder below that has a choice of folders, or whose one folder is among `classes`."""
        node = self
        while len(node.folders) == 1:
            ((name, child),) = node.folders.items()
            if name.casefold() in classes or len(node.files) > len(child.images):
                break
            node = child
        return node


def read_folders(tree: Tree, images: list[str], options: Options) -> Listing:
    placed: dict[str, tuple[str, str]] = {}  # each image's class and split
    class_folders: list[_Node] = []

    def place_classes(parent: _Node, split: str) -> None:
        for name, folder in parent.folders.items():
            # Some downloads hold a second copy of themselves beside the classes.
            if len(parent.folders) < 3 or folder.folders.keys() != parent.folders.keys() - {name}:
                placed.update(dict.fromkeys(folder.images, (name, split)))
                class_folders.append(folder)

    top = _nest(images).unwrapped()
    if _has_splits_in_classes(top):
        layout = "class folders that hold split folders"
        for label, folder in top.folders.items():
            for split, part in _splits_of(folder).items():
                placed.update(dict.fromkeys(part.images, (label, split)))
    elif splits := _find_splits(tree, top):
        layout = "class folders in split folders"
        trains = [part.unwrapped() for name, part in splits.items() if role_of(name) is Role.TRAIN]
        classes = frozenset(name.casefold() for part in trains for name in part.folders)
        for split, part in splits.items():
            parent = part.unwrapped(classes)
            place_classes(parent, split)
            if len(parent.files) == len(parent.images):
                placed.update(dict.fromkeys(parent.files, ("", split)))
    else:
        layout = "class folders"
        place_classes(top, "")
    if len({label for label, _ in placed.values()} - {""}) < 2:
        raise InputError(f"{tree.path} has images, but not in two or more class folders. {LAYOUTS}")
    if 2 * len(top.files) > len(images):
        raise InputError(f"Most images of {tree.path} lie in no class folder. {LAYOUTS}")
    masks = {name for folder in class_folders for name in _masks(folder)}
    names = [name for name in images if name in placed and name not in masks]
    return Listing(
        layout,
        Files(tree, names),
        name_labels(str(tree.path), [placed[name][0] for name in names]),
        [encodable(placed[name][1]) for name in names],
        findings=_nesting_findings(class_folders) + _column_findings(options),
        labels_from="the class folders",
        split_from="the split folders",
        skipped=[
            Skipped(encodable(name), "a segmentation mask" if name in masks else "outside the class folders")
            for name in images
            if name in masks or name not in placed
        ],
    )


def _masks(class_folder: _Node) -> Iterator[str]:
    """As in benign/masks/1.png beside benign/images/, or benign/1_mask.png beside benign/1.png."""
    for node in class_folder.descend():
        for name in _mask_folders(node):
            yield from node.folders[name].images
        if any("mask" in name.casefold() for name in node.files):
            stems = [posixpath.splitext(name)[0] for name in node.files]
            unmarked = {stem for stem in stems if not _MASK_ENDING.search(stem)}
            for name, stem in zip(node.files, stems, strict=True):
                if stem not in unmarked and _MASK_ENDING.sub("", stem) in unmarked:
                    yield name


def _mask_folders(node: _Node) -> set[str]:
    has_images = "images" in map(str.casefold, node.folders)
    return {name for name in node.folders if has_images and name.casefold() in _MASK_FOLDERS}


def _nest(images: list[str]) -> _Node:
    nodes = {"": _Node("")}

    def node_at(path: str) -> _Node:
        if path not in nodes:
            node, so_far = nodes[""], ""
            for part in path.split("/"):
                so_far += part
                node = nodes[so_far] = node.folders.setdefault(part, _Node(so_far))
                so_far += "/"
        return nodes[path]

    for name in images:
        node_at(name.rpartition("/")[0]).files.append(name)
    return nodes[""]


def _splits_of(node: _Node) -> dict[str, _Node]:
    """The node's split folders, if that is what they are: 'train' may be a class of vehicles."""
    splits = {}
    for name, child in node.folders.items():
        if role_of(name) is None and not child.files and len(child.folders) == 1:
            ((name, child),) = child.folders.items()  # each split was unpacked into a folder of its own
        if role_of(name) is not None:
            splits[child.path if name in splits else name] = child
    plain_roles = {role_of(name) for name in splits if is_only_a_split_name(name)}
    roles = set(map(role_of, splits))
    trains = [part for name, part in splits.items() if role_of(name) is Role.TRAIN]
    inner = {part: part.unwrapped() for part in trains}
    classed = [part for part in trains if len(inner[part].folders) > 1 and not _splits_of(inner[part])]
    others = [child for child in node.folders.values() if child not in splits.values()]
    if (
        (
            len(roles) > 1
            and (len(splits) == len(node.folders) or (classed and len(others) <= 2 * len(splits)))
        )
        or (len(plain_roles) > 1 and Role.TRAIN in plain_roles and len(others) <= 2 * len(splits))
        or 5 * sum(len(part.images) for part in classed) > 4 * len(node.images)
    ):
        return splits
    return {}


def _has_splits_in_classes(node: _Node) -> bool:
    """As in cat/train/1.jpg."""
    parts = [part for folder in node.folders.values() for part in folder.folders.items()]
    return (
        len(node.folders) > 1
        and not any(folder.files for folder in node.folders.values())
        and all(role_of(name) and len(part.unwrapped().folders) < 2 for name, part in parts)
        and any(role_of(name) is Role.TRAIN for name, _ in parts)
    )


def _find_splits(tree: Tree, root: _Node) -> dict[str, _Node]:
    """The shallowest split folders."""
    level = [root]
    while level:
        found = {node: splits for node in level if (splits := _splits_of(node))}
        if len(level) > 1:  # one class among several may have folders named like splits
            found = {
                node: splits
                for node, splits in found.items()
                if any(len(part.unwrapped().folders) > 1 for part in splits.values())
            }
        if len(found) > 1:
            paths = listed(encodable(node.path) for node in found)
            raise InputError(f"{tree.path} holds several datasets: {paths}. Give the path of one.")
        if found:
            return next(iter(found.values()))
        level = [child for node in level for child in node.folders.values()]
    return {}


def _nesting_findings(class_folders: list[_Node]) -> list[Finding]:
    inside = {folder: frozenset(folder.folders) - _mask_folders(folder) for folder in class_folders}
    nested = [encodable(folder.path) for folder, names in inside.items() if len(names) > 1]
    if not nested:
        return []
    message = f"The images in the subfolders of {listed(nested, 3)} belong to those classes."
    # As in color/apple and grayscale/apple: versions of one dataset look like this too.
    if alike := len(set(inside.values())) == 1:
        message += (
            f" Each holds the same ones: {listed(map(encodable, sorted(inside[class_folders[0]])), 3)}."
        )
    advice = "If the subfolders are the classes, give the path of the folder that holds them."
    return [Finding(message, advice, warning=alike or len(nested) < len(class_folders))]


def _column_findings(options: Options) -> list[Finding]:
    """No refusal, since one flag serves every dataset of a comparison."""
    wanted = [name for name in (options.image, options.label, options.split) if name and name != FOLDER]
    if not wanted:
        return []
    message = f"No table was read, so the class folders give the labels and {listed(wanted)} played no part."
    return [Finding(message, "To use a table, save it as CSV and give its path.", warning=True)]
