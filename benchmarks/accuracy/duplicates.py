"""Measures the search for duplicates. Each part keeps its results in benchmarks/results.

python -m benchmarks.accuracy.duplicates near CORPUS        the corpus's own and planted near copies
python -m benchmarks.accuracy.duplicates augmented FOLDER   planted augmented copies, beside embeddings
python -m benchmarks.accuracy.duplicates forecast FOLDER    forecasts after augmenting and splitting
python -m benchmarks.accuracy.duplicates tables             only writes the kept results into the docs

FOLDER is that of `benchmarks.accuracy.fullsize`.
"""

import argparse
import csv
import io
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import foretrain
from benchmarks.accuracy.augmenting import CORNERS, augmented
from benchmarks.accuracy.fullsize import SOURCES, task
from benchmarks.corpus import RESULTS, read_rows, rewrite_table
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
SHOWN_NEAR = ("brain-mri", "cifar10", "elpv", "radio-galaxy", "mnist", "omniglot")

Row = dict[str, object]
Kept = list[dict[str, str]]
Table = list[list[str]]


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
    found = {
        "found": edited[:PLANTED].mean(),
        "distinct_flagged": edited[PLANTED:].mean(),
        "mirrors_found": mirrored[:PLANTED].mean(),
        "distinct_flagged_beside_mirrors": mirrored[PLANTED:].mean(),
        "found_by_embeddings": found_by_embeddings(train, test, labels[tested, None] == labels[:KNOWN]),
    } | {f"found_{name}": edited[place : PLANTED : len(CORNERS)].mean() for place, name in enumerate(CORNERS)}
    return {"chosen_on": folder.stem in CHOSEN_ON} | {name: round(share, 3) for name, share in found.items()}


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


def shares(kept: Kept, key: str) -> dict[str, float]:
    return {row["dataset"]: float(row[key]) for row in kept}


def worst(found: dict[str, float], pick: Callable = min) -> str:
    name = pick(found, key=found.get)
    return f"{found[name]:.1%} ({name})"


def augmented_table(kept: Kept) -> Table:
    unseen = [row for row in kept if row["chosen_on"] == "False"]
    titles = {
        "found": "Augmented duplicates found",
        "found_black": "those with black corners",
        "found_white": "those with white corners",
        "found_reflected": "those with reflected corners",
        "found_cropped": "those with the corners cropped away",
        "found_by_embeddings": "Augmented duplicates found by the embedding baseline",
        "mirrors_found": "Plain horizontal flips found",
        "distinct_flagged": "Other test images flagged",
    }
    medians = {
        f"Median of all {len(kept)} datasets": kept,
        f"Median of the {len(unseen)} held-out datasets": unseen,
    }
    rows = [
        [
            title,
            *(f"{median(shares(some, key).values()):.1%}" for some in medians.values()),
            worst(shares(kept, key), max if key == "distinct_flagged" else min),
        ]
        for key, title in titles.items()
    ]
    return [["Share of images", *medians, "Worst dataset"], *rows]


def forecast_table(kept: Kept) -> Table:
    titles = {"honest": "Split by source", "split_at_random": "Split at random", "no_split": "No split given"}
    rows = [
        [
            row["dataset"],
            *(f"{float(row[key]):.1%} ({float(row[f'{key}_copies_scored']):.1%})" for key in titles),
        ]
        for row in kept
    ]
    return [["Dataset", *titles.values()], *rows]


def leaks_table(kept: Kept) -> Table:
    titles = {
        "n_test": "Test images",
        "leaked": "With a duplicate in the training set",
        "leaked_augmented": "Of those, with only an augmented duplicate",
    }
    by_name = {row["dataset"]: row for row in kept}
    rows = [[name, *(f"{int(by_name[name][key]):,}" for key in titles)] for name in SHOWN_NEAR]
    return [["Dataset", *titles.values()], *rows]


def edits_table(kept: Kept) -> Table:
    titles = {
        "jpeg_90": "JPEG at quality 90",
        "jpeg_75": "JPEG at quality 75",
        "resized": "Resized to 48 px and back",
        "darker": "10% darker",
    }
    rows = [
        [title, f"{median(found.values()):.1%}", f"{fmean(found.values()):.1%}", worst(found)]
        for key, title in titles.items()
        for found in [shares(kept, key)]
    ]
    return [["Edit", f"Found, median of {len(kept)} datasets", "Mean", "Worst dataset"], *rows]


def write_tables() -> None:
    for name, part, table in (
        ("augmented", "augmented", augmented_table),
        ("forecast", "forecast", forecast_table),
        ("leaks", "near", leaks_table),
        ("edits", "near", edits_table),
    ):
        rewrite_table("method/duplicates.md", name, table(read_rows(RESULTS / f"duplicates_{part}.csv")))


MEASURES = {"near": measure_near, "augmented": measure_augmented, "forecast": measure_forecast}


def measure(part: str, root: Path) -> None:
    if part == "near":
        folders = {folder.name: folder for folder in sorted((root / "datasets").iterdir())}
    else:
        folders = {
            name: task(root, name) for name in sorted(FORECAST_TASKS if part == "forecast" else SOURCES)
        }
    table = []
    for name, folder in folders.items():
        table.append({"dataset": name} | MEASURES[part](folder))
        print(*table[-1].values(), sep="\t", flush=True)
    with (RESULTS / f"duplicates_{part}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=[*MEASURES, "tables"])
    parser.add_argument("folder", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.part in MEASURES:
        if arguments.folder is None:
            parser.error(f"{arguments.part} needs a folder of images")
        measure(arguments.part, arguments.folder)
    write_tables()


if __name__ == "__main__":
    main()
