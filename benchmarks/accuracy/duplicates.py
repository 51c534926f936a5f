"""Measures the search for duplicates. Each part writes its table to benchmarks/results.

python -m benchmarks.accuracy.duplicates near CORPUS        the corpus's own and planted near copies
python -m benchmarks.accuracy.duplicates augmented TASKS    planted augmented copies, beside embeddings
python -m benchmarks.accuracy.duplicates forecast TASKS     forecasts after augmenting and splitting

TASKS holds NAME/{train,test}/CLASS/ folders of full-size images.
"""

import argparse
import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import foretrain
from benchmarks.accuracy.augmenting import CORNERS, augmented
from benchmarks.corpus import RESULTS
from foretrain.core.progress import silent
from foretrain.data.dataset import Dataset, Split
from foretrain.data.duplicates.search import find_copies, leaked_rows
from foretrain.data.leaks import without_leaks

PLANTED = 300
KNOWN = 600  # training images that the planted copies hide among
LARGEST_SIDE = 160
SEEDS = 3
FORECAST_TASKS = ("caltech101", "flower-photos")
CHOSEN_ON = (
    *("clothing", "dtd10", "elpv", "ham-mel-nv", "intel-scenes", "knee-oa"),
    *("magnetic-tile", "neu-steel", "pacs-sketch", "sign-digits"),
)

Row = dict[str, object]


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


# At 32 px these do far more harm than they do to a photo at its real size.
EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg_90": lambda image: Image.open(io.BytesIO(jpeg(image, 90))),
    "jpeg_75": lambda image: Image.open(io.BytesIO(jpeg(image, 75))),
    "resized": lambda image: image.resize((48, 48)).resize((32, 32), Image.Resampling.BILINEAR),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.9),
}


def share_found(dataset: Dataset, edit: Callable[[Image.Image], Image.Image]) -> float:
    some = dataset.train.subset(slice(PLANTED))
    planted = Split(np.stack([edit(Image.fromarray(image)) for image in some.images]), some.labels)
    return float(leaked_rows(Dataset(dataset.name, dataset.classes, dataset.train, planted)).mean())


def measure_near(folder: Path) -> Row:
    dataset = foretrain.load(folder)
    copies = find_copies(dataset)
    return {
        "n_test": dataset.test.total,
        "leaked": int(copies.leaks.rows.sum()),
        "leaked_augmented": copies.leaks.augmented,
        "surplus_copies": len(copies.near) - len(np.unique(copies.near)),
    } | {name: round(share_found(dataset, edit), 3) for name, edit in EDITS.items()}


def drawn(folder: Path, count: int, rng: np.random.Generator) -> tuple[list[Image.Image], np.ndarray]:
    paths = rng.permutation(sorted(folder.glob("*/*/*")))[:count]
    images = []
    for path in paths:
        with Image.open(path) as image:
            image.draft("RGB", (LARGEST_SIDE, LARGEST_SIDE))
            size = (min(*image.size, LARGEST_SIDE),) * 2
            images.append(ImageOps.cover(image.convert("RGB"), size, Image.Resampling.BILINEAR))
    return images, np.array([path.parent.name for path in paths])


def embedded(images: list[Image.Image]) -> np.ndarray:
    """Unit vectors from the last layer of a tiny backbone, summed over each image and its mirror image."""
    import timm
    import torch

    net = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, num_classes=0).eval()
    pixels = torch.from_numpy(np.stack([ImageOps.fit(image, (128, 128)) for image in images]))
    mean, deviation = (torch.tensor(net.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.inference_mode():
        batches = (((batch / 255 - mean) / deviation).permute(0, 3, 1, 2) for batch in pixels.split(32))
        vectors = torch.cat([net(batch) + net(batch.flip(3)) for batch in batches])
        return torch.nn.functional.normalize(vectors).numpy()


def found_by_embeddings(train: list[Image.Image], test: list[Image.Image], same_class: np.ndarray) -> float:
    """At the threshold that flags 1% of this dataset's distinct images, which no real tool could know."""
    vectors = embedded(train + test)
    closest = (vectors[len(train) :] @ vectors[: len(train)].T * same_class).max(axis=1)
    return float(np.mean(closest[:PLANTED] > np.quantile(closest[PLANTED:], 0.99)))


def measure_augmented(folder: Path) -> Row:
    """The test split holds copies of some training images, and as many images that are not in train."""
    rng = np.random.default_rng(1)
    images, labels = drawn(folder, KNOWN + PLANTED, rng)
    tested = np.r_[:PLANTED, KNOWN : len(images)]

    def flags(train: list[Image.Image], test: list[Image.Image]) -> np.ndarray:
        files = list(map(jpeg, train)), labels[:KNOWN], list(map(jpeg, test)), labels[tested]
        return leaked_rows(foretrain.load(files))

    train, test = (
        [augmented(images[row], rng, CORNERS[row % len(CORNERS)]) for row in rows]
        for rows in (range(KNOWN), tested)
    )
    edited = flags(train, test)
    mirrored = flags(images[:KNOWN], [*map(ImageOps.mirror, images[:PLANTED]), *images[KNOWN:]])
    shares = {
        "found": edited[:PLANTED].mean(),
        "distinct_flagged": edited[PLANTED:].mean(),
        "mirrors_found": mirrored[:PLANTED].mean(),
        "distinct_flagged_beside_mirrors": mirrored[PLANTED:].mean(),
        "found_by_embeddings": found_by_embeddings(train, test, labels[tested, None] == labels[:KNOWN]),
    } | {f"found_{name}": edited[place : PLANTED : len(CORNERS)].mean() for place, name in enumerate(CORNERS)}
    return {"chosen_on": folder.name in CHOSEN_ON} | {name: round(share, 3) for name, share in shares.items()}


def measure_forecast(folder: Path) -> Row:
    """Five versions of each of 500 images: split by their source, split at random, and with no split."""
    rng = np.random.default_rng(1)
    images, labels = drawn(folder, 500, rng)
    sources = rng.permutation(np.arange(5 * len(images)) // 5)
    files = np.array(
        [jpeg(augmented(images[row], rng, CORNERS[row % len(CORNERS)])) for row in sources], object
    )
    labels = labels[sources]

    def forecast(held: np.ndarray, seed: int) -> tuple[float, float]:
        """The accuracy, and the share of the scored images whose source is in train."""
        test = (list(files[held]), labels[held]) if held.any() else None
        data = foretrain.load((list(files[~held]), labels[~held]), test=test, seed=seed)
        fair, _, _ = without_leaks(data, keep=False, seed=seed, progress=silent)
        listed = np.append(sources[~held], sources[held])
        missed = np.isin(listed[fair.test.origin.rows], listed[fair.train.origin.rows]).mean()
        return foretrain.estimate(data, pretrained=False, seed=seed).accuracy.value, missed

    rows, result = np.arange(len(files)), {}
    for name, fifths in {
        "honest": sources % 5,
        "split_at_random": rows % 5,
        "no_split": rows * 0 - 1,
    }.items():
        accuracies, missed = np.transpose([forecast(fifths == seed, seed) for seed in range(SEEDS)])
        result[name] = round(accuracies.mean(), 3)
        result[f"{name}_by_seed"] = " ".join(f"{accuracy:.3f}" for accuracy in accuracies)
        result[f"{name}_copies_scored"] = round(missed.mean(), 3)
    return result


def main() -> None:
    measures = {"near": measure_near, "augmented": measure_augmented, "forecast": measure_forecast}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=measures)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    root = arguments.folder / "datasets" if arguments.part == "near" else arguments.folder
    table = []
    for folder in sorted(root.iterdir()):
        if arguments.part != "forecast" or folder.name in FORECAST_TASKS:
            table.append({"dataset": folder.name} | measures[arguments.part](folder))
            print(*table[-1].values(), sep="\t", flush=True)
    with (RESULTS / f"duplicates_{arguments.part}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


if __name__ == "__main__":
    main()
