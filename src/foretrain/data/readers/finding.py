"""Finds the files that a table's cells name."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from foretrain.data.dataset import Skipped
from foretrain.data.files import IMAGE_SUFFIXES, suffix
from foretrain.data.roles import role_of, split_in
from foretrain.data.trees import Tree


class Finder:
    """A cell is a path from the table's folder, but may lack the extension or have other leading folders."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def candidates(self, table: str, cells: Sequence[object]) -> list[list[str]]:
        """For each cell, the files that it could mean."""
        folder = posixpath.dirname(table)
        paths = ["" if cell is None else str(cell).strip().replace("\\", "/") for cell in cells]
        uses = Counter(posixpath.basename(path) for path in set(paths))
        return [
            self._matches(folder, path, uses[posixpath.basename(path)] == 1) if path else [] for path in paths
        ]

    def find(
        self, table: str, cells: Sequence[object], splits: Sequence[str], labels: Sequence[str] | None
    ) -> list[str | Skipped]:
        """Each cell's file. Among files of one name, the table's folder, the split and the label decide."""
        folder = posixpath.dirname(table)
        found: list[str | Skipped] = []
        for row, (cell, files) in enumerate(zip(cells, self.candidates(table, cells), strict=True)):
            if len(files) > 1:
                files = _narrowed(files, folder, splits[row], labels[row] if labels else "")
            if len(files) == 1:
                found.append(files[0])
            elif files:
                found.append(
                    Skipped(str(cell), f"the name of several files, such as {files[0]} and {files[1]}")
                )
            else:
                found.append(Skipped(str(cell or f"row {row + 1}"), f"named in {table}, but not found"))
        return found

    def _matches(self, folder: str, path: str, name_is_unique: bool) -> list[str]:
        direct = posixpath.normpath(posixpath.join(folder, path))
        if suffix(direct) in IMAGE_SUFFIXES and self.tree.has(direct):
            return [direct]
        parts = _key(posixpath.normpath(path)).split("/")
        for dropped in range(len(parts)):
            files = self._by_ending.get(ending := "/".join(parts[dropped:]), [])
            # With folders dropped, dog/1.jpg must not become cat/1.jpg.
            if dropped and not name_is_unique:
                whole = (ending, _key(posixpath.join(folder, ending)))
                files = [name for name in files if _key(name) in whole or _key(_stem(name)) in whole]
            if files:
                return files
        return []

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Images by each ending of their paths, with and without the extension."""
        index = defaultdict(list)
        for name in self.tree.names:
            if suffix(name) in IMAGE_SUFFIXES or not suffix(name):
                for spelling in {name, _stem(name)}:
                    parts = _key(spelling).split("/")
                    for start in range(len(parts)):
                        index["/".join(parts[start:])].append(name)
        return index


def _narrowed(files: list[str], folder: str, split: str, label: str) -> list[str]:
    clues: list[Callable[[str], bool]] = [
        lambda name: name.startswith(f"{folder}/"),
        lambda name: label in name.split("/")[:-1],
        lambda name: role_of(split_in(posixpath.dirname(name))) is role_of(split or "train"),
    ]
    for clue in clues:
        files = list(filter(clue, files)) or files
    return files


def _key(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold()


def _stem(name: str) -> str:
    return name[: len(name) - len(suffix(name))]
