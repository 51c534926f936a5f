"""Which files seem to hold the labels or the images, and what to say of those that are not read."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from foretrain.core.text import encodable, listed
from foretrain.data.sources.files import (
    IMAGE_SUFFIXES,
    LISTS,
    OPAQUE,
    TAR_ENDINGS,
    TEXT_TABLES,
    UNREAD_LABELS,
    Tree,
    label_files,
    stem,
    suffix,
)
from foretrain.data.splits import role_of

AS_CSV = "Write a CSV with the columns file and label, and perhaps split, and give its path."

_AS_NPZ = "and save them with `numpy.savez('data.npz', x_train=images, y_train=labels)`."
_CONTAINERS = {
    (".h5", ".hdf5", ".hdf"): f"HDF5. Read the arrays with h5py, {_AS_NPZ}",
    (".mat",): f"MATLAB's format. Read the arrays with `scipy.io.loadmat`, {_AS_NPZ}",
    (
        ".pkl",
        ".pickle",
        ".p",
        ".pt",
    ): f"pickles. If you trust the file, load its arrays {_AS_NPZ}",
    (".tfrecord", ".tfrecords", ".tfrec"): f"TFRecord. Decode the images with TensorFlow, {_AS_NPZ}",
}
_EXPORTS = {
    r'"(choices|file_upload)"': "Label Studio's JSON. Export the project as CSV instead.",
    r'"labels": *\{|"_media_type"': "FiftyOne's JSON. Export as `ImageClassificationDirectoryTree`.",
}
_PROSE = re.compile("readme|licen[cs]e|notice|changelog|requirements", re.IGNORECASE)
_WORD = re.compile(r"""[^\s,;|<>:/\\'"\[\]{}]+""")
_MOST_OPENED = 200


def lists_of_images(tree: Tree, names: Sequence[str], images: Sequence[str]) -> list[str]:
    """The .txt files of which most lines name an image. A glance spares reading the others as tables."""
    texts = [name for name in names if suffix(name) in LISTS and not _PROSE.match(stem(name))]
    stems = _stems(images if texts else ())
    found = []
    for name in texts:
        lines = [line for line in _start(tree, name, 1 << 14).splitlines() if line.strip() and line[0] != "#"]
        if 3 * sum(_count_named(_WORD.findall(line), stems) > 0 for line in lines) > len(lines):
            found.append(name)
    return found


def unread_labels(tree: Tree, names: Sequence[str], images: Sequence[str]) -> list[str]:
    """The files of other formats that name the images or, being opaque, are called lists."""
    others = [name for name in names if suffix(name) in UNREAD_LABELS]
    stems = _stems(images if others else ())

    def holds_labels(name: str) -> bool:
        if suffix(name) in OPAQUE:
            return bool(role_of(stem(name)) or re.search("(?i)label|anno|list|split|setid|meta", stem(name)))
        text = _start(tree, name, 1 << 17)
        words = {word for word in _WORD.findall(text) if not word.isdecimal()}  # they measure things
        words.update(re.findall(r'["/](\d+)"', text))
        is_own_output = re.match(r'\{\s*"schema": \d', text)
        return not is_own_output and _count_named(words, stems) > min(9, len(stems) / 2)

    return list(filter(holds_labels, sorted(others, key=lambda name: name.count("/"))[:_MOST_OPENED]))


def lists_by_order(tree: Tree, names: Sequence[str], counts: Collection[int]) -> str:
    """A sentence on a list that names no images, but has a line for each of those that lack a label."""
    for name in names if counts else ():
        if suffix(name) in TEXT_TABLES and re.search("(?i)label|truth|anno|class", stem(name)):
            text = _start(tree, name, 256 * max(counts))
            if text.strip().count("\n") + 1 in counts and not _count_named(_WORD.findall(text), set()):
                return (
                    f"'{encodable(name)}' may give labels in the images' order, but names no files. {AS_CSV}"
                )
    return ""


def is_export(tree: Tree, name: str) -> bool:
    """Whether it comes from a labelling tool, whose folders are no classes."""
    return bool(_export_advice(tree, name))


def lists_of_ids(tree: Tree, table: str, ids: set[str]) -> list[str]:
    """The lists of labels or splits, beside a table, whose lines start with its ids and name no image."""
    found = []
    for name in label_files(tree.names):
        is_beside = name != table and posixpath.dirname(name) == posixpath.dirname(table)
        if is_beside and suffix(name) in TEXT_TABLES and re.search("(?i)label|split|class", stem(name)):
            text = _start(tree, name, 64 * len(ids))
            starts = set(re.findall(r"(?m)^[^\s,;]+", text)).intersection(map(str.casefold, ids))
            if 2 * len(starts) > len(ids) and not _count_named(_WORD.findall(text), set()):
                found.append(encodable(name))
    return found


def other_formats(tree: Tree, names: Sequence[str]) -> str:
    """A sentence on the files that could hold the images, where none were found."""
    if archives := [name for name in names if name.lower().endswith((".zip", *TAR_ENDINGS))]:
        return (
            f"foretrain does not look inside {listed(map(encodable, archives))}. Unpack the images beside "
            "any table of their labels, or give the path of an archive that holds the whole dataset."
        )
    pickles = [
        name
        for name in names[:_MOST_OPENED]
        if not suffix(name) and tree.size(name) and tree.head(name, 1) == b"\x80"
    ]
    for endings, what in _CONTAINERS.items():
        if found := [name for name in names if (".pkl" if name in pickles else suffix(name)) in endings]:
            return f"They may be in {listed(map(encodable, found), 3)}, but foretrain does not read {what}"
    return not_read(tree, names) if len(names) == 1 and suffix(names[0]) in UNREAD_LABELS else ""


def sidecar_hint(names: Sequence[str], images: Sequence[str]) -> str:
    """A sentence on files of which most images have one each, such as their boxes."""
    stems = set(map(stem, images))
    own = [name for name in names if suffix(name) in (".txt", *UNREAD_LABELS) and stem(name) in stems]
    if 2 * len(own) <= len(images):
        return ""
    return f"foretrain does not read a file for each image, such as '{encodable(own[0])}'. {AS_CSV}"


def _export_advice(tree: Tree, name: str) -> str:
    text = _start(tree, name, 1 << 17)
    return next((advice for mark, advice in _EXPORTS.items() if re.search(mark, text)), "")


def not_read(tree: Tree, names: Sequence[str]) -> str:
    what = _export_advice(tree, names[0]) or f"{suffix(names[0])} files. {AS_CSV}"
    return (
        f"{listed(map(encodable, names), 3)} may hold labels or a split, but foretrain does not read {what}"
    )


def _start(tree: Tree, name: str, size: int) -> str:
    """Without the zero bytes of UTF-16, so that such a list is refused and not overlooked."""
    return tree.head(name, size).replace(b"\0", b"").decode("utf-8-sig", errors="replace").casefold()


def _stems(images: Sequence[str]) -> set[str]:
    """Of a name with spaces, the last word stands for it."""
    return {stem(name).casefold().rpartition(" ")[2] for name in images}


def _count_named(words: Iterable[str], stems: set[str]) -> int:
    return sum(word in stems or suffix(word) in IMAGE_SUFFIXES for word in words)
