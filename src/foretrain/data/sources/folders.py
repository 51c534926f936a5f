"""A folder for each class, perhaps in a folder for each split, under any wrapping folders."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import encodable, listed
from foretrain.data.labels import name_labels
from foretrain.data.sources.files import Files, Tree, suffix
from foretrain.data.sources.listing import Listing, Skipped
from foretrain.data.sources.options import FOLDER, Options
from foretrain.data.splits import Role, is_only_a_split_name, role_of, split_name

_UNLABELLED = re.compile(
    r"_*(no[-_ ]?labels?|unlabell?ed|untagged|unannotated)([-_ ]?(images|data))?_*", re.IGNORECASE
)
_PROJECT = re.compile(
    r"docs?|src|assets|static|figures|figs|plots|results|outputs?|notebooks|examples|samples|screenshots|demo"
    r"|images|imgs?|data|datasets?|annotations",
    re.IGNORECASE,
)
_BATCH_FOLDER = re.compile(r".*(batch|part|set|shard|chunk|images?|imgs?)[-_ ]?\d+", re.IGNORECASE)
_OUTSIDE = "outside the class folders"


@dataclass(eq=False)
class _Node:
    """A folder that holds images, at some depth."""

    path: str
    files: list[str] = field(default_factory=list)
    folders: dict[str, "_Node"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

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


def read_folders(tree: Tree, images: list[str], options: Options) -> Listing | None:
    """None unless most images lie in two or more class folders."""
    placed: dict[str, tuple[str, str]] = {}  # each image's class and split
    class_folders: list[_Node] = []
    reasons: dict[str, str] = {}  # why an image is left out

    def place_classes(parent: _Node, split: str) -> None:
        aside = _aside(parent)
        for name, folder in parent.folders.items():
            if name in aside and not (split and role_of(name)):
                reasons.update(dict.fromkeys(folder.images, aside[name]))
            else:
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
        inner = [part.unwrapped() for part in splits.values()]
        classes = frozenset(name.casefold() for part in inner for name in part.folders)
        for split, part in splits.items():
            parent = part.unwrapped(classes)
            place_classes(parent, split)
            if len(parent.files) == len(parent.images):
                placed.update(dict.fromkeys(parent.files, ("", split)))
    else:
        layout = "class folders"
        place_classes(top, "")
    if len({label for label, _ in placed.values()} - {""}) < 2 or 2 * len(top.files) > len(images):
        return None
    if class_folders and options.label != FOLDER:
        _refuse_wrong_level(tree, top, class_folders)
    names = [name for name in images if name in placed]
    return Listing(
        layout,
        Files(tree, names),
        name_labels(str(tree.path), [placed[name][0] for name in names]),
        [encodable(placed[name][1]) for name in names],
        findings=_level_findings(class_folders),
        skipped=[
            Skipped(encodable(name), reasons.get(name, _OUTSIDE)) for name in images if name not in placed
        ],
        labels_from="the class folders",
        split_from="the split folders",
    )


def are_batches(folders: Iterable[str]) -> bool:
    """As batch_1 and batch_2, which nobody takes for classes."""
    return all(map(_BATCH_FOLDER.fullmatch, folders))


def _nest(images: list[str]) -> _Node:
    nodes = {"": _Node("")}

    def node_at(path: str) -> _Node:
        if path not in nodes:
            node, so_far = nodes[""], ""
            for part in path.split("/"):
                so_far += part
                node = node.folders.setdefault(part, _Node(so_far))
                so_far += "/"
            nodes[path] = node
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


def _aside(parent: _Node) -> dict[str, str]:
    """The folders beside the classes that are no class, and why."""
    aside = {}
    for name, folder in parent.folders.items():
        if _UNLABELLED.fullmatch(name):
            aside[name] = f"in '{encodable(name)}', a folder of unlabelled images"
        elif len(parent.folders) > 2 and folder.folders.keys() == parent.folders.keys() - {name}:
            aside[name] = _OUTSIDE  # some downloads hold a second copy of themselves
        elif split_name(f"{name}/") in ("test", "testing", "val", "validation") and len(parent.folders) > 2:
            aside[name] = f"in '{encodable(name)}', a split with no class folders"
    return aside


def _refuse_wrong_level(tree: Tree, top: _Node, class_folders: list[_Node]) -> None:
    """A repository's root, or versions of one dataset, where the classes lie further down."""
    names = list(dict.fromkeys(folder.name for folder in class_folders))
    inner = {frozenset(folder.unwrapped().folders) for folder in class_folders}
    largest = max(class_folders, key=lambda folder: len(folder.images))
    is_project = 2 * sum(bool(_PROJECT.fullmatch(name)) for name in names) >= len(names)
    if len(largest.images) > 0.8 * len(top.images) and len(largest.unwrapped().folders) > 1:
        is_project |= any(suffix(name) in (".py", ".ipynb") for name in tree.names)
    if not is_project and not (len(inner) == 1 and len(inner.pop()) > len(names)):
        return
    remedy = "Give the path of the dataset's own folder, or of its table of labels."
    if parents := [node for folder in class_folders for node in folder.descend() if len(node.folders) > 1]:
        best = max(parents, key=lambda node: sum(len(each.files) for each in node.folders.values()))
        remedy = (
            f"The subfolders of '{best.path}' look like the classes: {listed(best.folders)}. "
            "Give the path of the folder that holds the classes."
        )
    keep = "If the outer folders really are the classes, give --label-column folder."
    raise InputError(f"The classes of {tree.path} would be {listed(names)}. {remedy} {keep}")


def _level_findings(class_folders: list[_Node]) -> list[Finding]:
    findings = []
    if odd := [encodable(folder.path) for folder in class_folders if _PROJECT.fullmatch(folder.name)]:
        findings.append(
            Finding(
                f"Read {listed(odd)} as a class.",
                "If it is not a class, move it out of the dataset.",
                warning=True,
            )
        )
    inside = {folder: frozenset(folder.unwrapped().folders) for folder in class_folders}
    if nested := [encodable(folder.path) for folder, names in inside.items() if len(names) > 1]:
        message = f"The subfolders of {listed(nested, 3)} were read as parts of those classes."
        # As in color/apple and grayscale/apple: versions of one dataset look like this too.
        if alike := len(set(inside.values())) == 1:
            message += (
                f" Each holds the same ones: {listed(map(encodable, sorted(inside[class_folders[0]])), 3)}."
            )
        advice = "If the subfolders are the classes, give the path of the folder that holds them."
        findings.append(Finding(message, advice, warning=alike or len(nested) < len(class_folders)))
    return findings
