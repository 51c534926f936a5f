"""Timings of `estimate` on photos. DATA/fullsize is the FOLDER of `benchmarks.accuracy.fullsize`."""

import itertools
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.accuracy.fullsize import task
from benchmarks.speed.cases import Case, command

_SOURCES = (
    "intel-scenes",
    "human-actions",
    "melanoma",
    "caltech101",
    "cars",
    "knee-oa",
    "chest-xray3",
    "clothing",
)


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    folder, many = shared / "fullsize", scratch / "many"
    photos = task(folder, "human-actions")
    yield Case("estimate", "190 photos", command("estimate", shared / "photos", "--no-cache"))
    yield Case("estimate", "1,400 photos", command("estimate", photos, "--no-cache"))
    yield Case(
        "estimate --no-pretrained",
        "1,400 photos",
        command("estimate", photos, "--no-pretrained", "--no-cache"),
    )
    some = task(folder, "intel-scenes", 4400)
    for name in "estimate", "score", "search":
        subprocess.run(command(name, some), check=True, capture_output=True)
        yield Case(f"`{name}`, cached", "5,000 photos", command(name, some))

    files = ((name, file) for name in _SOURCES for file in task(folder, name, 20_000).glob("*/*/*"))
    for name, file in itertools.islice(files, 50_000):
        (target := many / f"{name} {file.parent.name}").mkdir(parents=True, exist_ok=True)
        os.link(file, target / file.name)
    count = sum(1 for _ in many.glob("*/*"))
    yield Case(
        "estimate",
        f"{count:,} photos of eight datasets, no test split",
        command("estimate", many, "--no-cache"),
    )
