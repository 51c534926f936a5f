"""Measures the rule for near copies: what it finds in each corpus dataset, and how many planted copies.

python -m benchmarks.copies CORPUS [--pairs FOLDER]
"""

import argparse
import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import foretrain
from foretrain.data.dataset import Dataset, Split
from foretrain.data.duplicates.search import find_copies, leaked_rows

RESULTS = Path(__file__).parent / "results" / "copies.csv"
PLANTED = 300


def reencoded(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


# At 32 px these do far more harm than they do to a photo at its real size.
EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg_90": lambda image: reencoded(image, 90),
    "jpeg_75": lambda image: reencoded(image, 75),
    "resized": lambda image: image.resize((48, 48)).resize((32, 32), Image.Resampling.BILINEAR),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.9),
}


def share_found(dataset: Dataset, edit: Callable[[Image.Image], Image.Image]) -> float:
    some = dataset.train.subset(slice(PLANTED))
    planted = Split(np.stack([edit(Image.fromarray(image)) for image in some.images]), some.labels)
    return float(leaked_rows(Dataset(dataset.name, dataset.classes, dataset.train, planted)).mean())


def draw_pairs(dataset: Dataset, groups: np.ndarray, path: Path) -> None:
    """Some leaked test images, each above the first of its group in train, to judge by eye."""
    rows = np.flatnonzero(leaked_rows(dataset))[:40]
    if len(rows):
        twins = dataset.train.images[groups[len(dataset.train.labels) + rows]]
        Image.fromarray(np.vstack([np.hstack(dataset.test.images[rows]), np.hstack(twins)])).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--pairs", type=Path, help="a folder for pictures of the pairs found")
    arguments = parser.parse_args()
    table = []
    for folder in sorted((arguments.corpus / "datasets").iterdir()):
        dataset = foretrain.load(folder)
        groups = find_copies(dataset).near
        row = {
            "dataset": dataset.name,
            "n_test": dataset.test.total,
            "leaked": int(leaked_rows(dataset).sum()),
            "surplus_copies": len(groups) - len(np.unique(groups)),
        }
        table.append(row | {name: round(share_found(dataset, edit), 3) for name, edit in EDITS.items()})
        print(*table[-1].values(), sep="\t")
        if arguments.pairs:
            arguments.pairs.mkdir(parents=True, exist_ok=True)
            draw_pairs(dataset, groups, arguments.pairs / f"{dataset.name}.png")
    for name in EDITS:
        shares = [row[name] for row in table]
        print(f"{name}: median {np.median(shares):.1%}, mean {np.mean(shares):.1%}, least {min(shares):.1%}")
    RESULTS.parent.mkdir(exist_ok=True)
    with RESULTS.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


if __name__ == "__main__":
    main()
