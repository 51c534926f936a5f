"""Builds the full-size corpus from its sources: python -m benchmarks.accuracy.fullsize FOLDER [NAME...]

FOLDER gets a bare clone of each source in clones/, and each task as class folders in tasks/. The labels are
the work of each dataset's authors, whom sources.json credits. Several are for non-commercial research only.
"""

import argparse
import csv
import hashlib
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

USUAL_TRAIN, USUAL_TEST = 800, 600
MANY_CLASSES, _KEPT_CLASSES = 40, 25  # a small task keeps only some of many classes


@dataclass(frozen=True)
class Source:
    name: str
    family: str  # shared by datasets with common images or sources
    domain: str
    repo: str
    commit: str
    classes: int
    mirror: bool  # whether a horizontal flip keeps the label
    final: bool  # kept for the last evaluation: nothing is chosen on it
    credit: str
    pattern: str = (
        ""  # matches an image's path. The group `c` is its class, and `test` marks the authors' split
    )
    table: str = ""  # or else the source's own file of labels


class Image(NamedTuple):
    blob: str
    path: str
    label: str
    is_test: bool


SOURCES = {
    entry["name"]: Source(**entry)
    for entry in json.loads(Path(__file__).with_name("sources.json").read_text())
}


def task(folder: Path, name: str, n_train: int = USUAL_TRAIN) -> Path:
    """The task's folder, which is cut on first use. The first rows of a fixed shuffle make it."""
    out = folder / "tasks" / f"{name}.n{n_train}"
    if not out.exists():
        git, draft = clone(folder, name), out.with_name(f"{out.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        for split, images in zip(("train", "test"), cut(folder, name, n_train), strict=True):
            _write(git, images, draft / split)
        draft.rename(out)
    return out


def cut(folder: Path, name: str, n_train: int) -> tuple[list[Image], list[Image]]:
    """The authors' test split if there is one, and else every fourth image."""
    source = SOURCES[name]
    images = _listing(clone(folder, name), source)
    if source.classes > MANY_CLASSES and n_train <= USUAL_TRAIN:
        kept = sorted({image.label for image in images}, key=_shuffled)[:_KEPT_CLASSES]
        images = [image for image in images if image.label in kept]
    if not any(image.is_test for image in images):
        images = [image._replace(is_test=place % 4 == 0) for place, image in enumerate(images)]
    train, test = ([image for image in images if image.is_test == wanted] for wanted in (False, True))
    return train[:n_train], test[:USUAL_TEST]


def clone(folder: Path, name: str) -> Path:
    git, source = folder / "clones" / name, SOURCES[name]
    if not git.exists():
        subprocess.run(["git", "init", "--quiet", "--bare", git], check=True)
    if subprocess.run(["git", "-C", git, "cat-file", "-e", source.commit], capture_output=True).returncode:
        _git(git, "fetch", "--depth=1", f"https://github.com/{source.repo}.git", source.commit)
    return git


def _listing(git: Path, source: Source) -> list[Image]:
    """One image for each distinct file."""
    labels = _table(git, source) if source.table else {}
    found = {}
    for line in filter(None, _git(git, "ls-tree", "-r", "-z", source.commit).split("\0")):
        about, path = line.split("\t", 1)
        blob = about.split()[2]
        if path in labels:
            found[blob] = Image(blob, path, labels[path], False)
        elif source.pattern and (match := re.fullmatch(source.pattern, path)):
            found[blob] = Image(blob, path, match["c"], bool(match.groupdict().get("test")))
    return [found[blob] for blob in sorted(found, key=_shuffled)]


def _table(git: Path, source: Source) -> dict[str, str]:
    """Each image's label, from the source's own file."""
    lines = _git(git, "show", f"{source.commit}:{source.table}").splitlines()
    match source.name:
        case "cars":
            return {f"cars_train/{number:05}.jpg": f"{int(line):03}" for number, line in enumerate(lines, 1)}
        case "elpv":
            rows = map(str.split, lines)
            return {f"src/elpv_dataset/data/{path}": f"p{float(defect):.2f}" for path, defect, _ in rows}
    return {f"data/train/{row['filename']}": row["label"] for row in csv.DictReader(lines)}


def _write(git: Path, images: list[Image], split: Path) -> None:
    words = ["git", "-C", git, "cat-file", "--batch"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        for image in images:
            reader.stdin.write(f"{image.blob}\n".encode())
            reader.stdin.flush()
            content = reader.stdout.read(int(reader.stdout.readline().split()[2]) + 1)[:-1]
            (folder := split / image.label.replace("/", "_")).mkdir(parents=True, exist_ok=True)
            (folder / f"{image.blob[:12]}{Path(image.path).suffix}").write_bytes(content)


def _git(git: Path, *words: str) -> str:
    return subprocess.check_output(["git", "-C", git, *words]).decode("utf-8-sig", errors="replace")


def _shuffled(text: str) -> bytes:
    return hashlib.md5(text.encode()).digest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=SOURCES)
    parser.add_argument("--train", type=int, default=USUAL_TRAIN, help="the most training images in a task")
    options = parser.parse_args()
    for name in options.names:
        print(task(options.folder, name, options.train), flush=True)
