"""What must be said about a dataset as it was read, and when reading it would mislead."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data.dataset import Skipped, Split
from foretrain.data.images.preprocessing import WHOLE_IMAGE, Preprocessing
from foretrain.data.sampling import Integers
from foretrain.data.sources.listing import LAYOUTS

_FEW_FAILURES = 10


def vet_classes(where: str, classes: Sequence[str], train_counts: Integers, test_counts: Integers) -> None:
    trained = _named(classes, train_counts > 0)
    if len(trained) < 2:
        found = f"only the class {listed(trained)}" if trained else "no class"
        raise InputError(f"{where} has {found} to train on, and needs two or more. {LAYOUTS}")
    if not test_counts.any():
        raise InputError(
            f"{where} leaves no readable image to test on, with {train_counts.sum():,} images in "
            f"{len(trained):,} classes. Add images, or check that the labels are classes and not ids."
        )
    if not test_counts[train_counts > 0].any():
        tested = _named(classes, test_counts > 0)
        raise InputError(
            f"{where} has the classes {listed(trained, 3)} in train but {listed(tested, 3)} in test, "
            "with none in common. Name them alike in both."
        )


def vet_failures(where: str, failures: Sequence[Skipped], tried: int) -> None:
    """Past a fifth of the images (a half, in a handful), what is left is another dataset."""
    if len(failures) > tried / (5 if len(failures) >= _FEW_FAILURES else 2):
        raise InputError(
            f"{where} has too many unreadable images for a result to mean much: {len(failures):,} of "
            f"{tried:,}. The causes: {_causes(failures)}. Fix or remove them."
        )


def skipped_findings(skipped: Sequence[Skipped]) -> list[Finding]:
    if not skipped:
        return []
    message = f"Skipped {counted(len(skipped), 'file')}: {_causes(skipped)}."
    return [Finding(message, "`foretrain check` lists them all.", warning=True)]


def class_findings(classes: Sequence[str], train: Split, test: Split, *, held_out: bool) -> list[Finding]:
    in_train, in_test = train.class_counts, test.class_counts
    findings = []
    if names := _named(classes, (in_train == 0) & (in_test > 0)):
        images = counted(int(in_test[in_train == 0].sum()), "test image")
        message = f"There is no training image of {listed(names)}, so {images} will count as errors."
        findings.append(Finding(message, "Add training images, or correct the names.", warning=True))
    alone = (in_train == 1) & ((in_test == 0) | (not held_out))
    if names := _named(classes, alone):
        message = f"These classes have only one image to train on: {listed(names)}."
        findings.append(Finding(message, "Add more images of them.", warning=True))
    if names := _named(classes, (in_train > 0) & (in_test == 0) & ~alone):
        message = f"There is no test image of {listed(names)}, so the accuracy does not cover every class."
        findings.append(Finding(message))
    if names := _named(classes, in_train + in_test == 0):
        findings.append(Finding(f"These classes have no readable image: {listed(names)}.", warning=True))
    return findings


def group_findings(column: str, train: Integers, test: Integers) -> list[Finding]:
    """From the group of each image in a split that the source gives."""
    shared = np.isin(test, train)
    if not shared.any():
        return [Finding(f"No group in '{column}' has images in both train and test.")]
    message = (
        f"Train and test share {counted(len(np.unique(test[shared])), 'group')} in '{column}', with "
        f"{shared.sum():,} of the {len(test):,} test images. Accuracy on new groups may be lower."
    )
    advice = "`foretrain check --out clean.csv` writes a split that keeps each group on one side."
    return [Finding(message, advice, warning=True)]


def pixel_findings(preprocessing: Preprocessing, bands: Collection[int]) -> list[Finding]:
    """`bands` are the numbers of bands in the files of which some were left out."""
    findings = []
    if preprocessing.resize == WHOLE_IMAGE:
        message = "Most images are more than twice as long as they are broad, so each is resized whole"
        findings.append(Finding(f"{message}, and not cropped to its centre square."))
    other_bands = "To use other bands, save the three that you want as red, green and blue."
    for count in sorted(bands):
        used = "the first three were used, as red, green and blue" if count > 2 else "the first was used"
        findings.append(Finding(f"In images with {count} bands, {used}.", other_bands))
    if preprocessing.ignore_alpha:
        message = (
            "The images' last band does not look like transparency, and may be near infrared. "
            "Only the bands before it were used: the first three of four, or the first of two."
        )
        findings.append(Finding(message, other_bands))
    if preprocessing.intensity_range not in (None, (0, 1), (0, 255)):
        low, high = preprocessing.intensity_range
        findings.append(
            Finding(f"Images that are not 8-bit were scaled so that {low:g} is black and {high:g} white.")
        )
    if preprocessing.background is not None:
        colour = {0: "black", 255: "white"}.get(preprocessing.background, "grey")
        findings.append(
            Finding(f"Transparent pixels were made {colour}, which contrasts with what the images show.")
        )
    return findings


def sample_findings(train: Split, test: Split) -> list[Finding]:
    parts = [
        f"{len(split.labels):,} of the {split.total:,} {name} images"
        for name, split in (("training", train), ("test", test))
        if split.rest
    ]
    if not parts:
        return []
    message = f"Used a random {' and '.join(parts)}, keeping each class's share."
    if train.rest and train.rest.undecoded is not None:
        message += " The other training images were searched only for exact copies of test files."
    return [Finding(message)]


def _named(classes: Sequence[str], chosen: np.ndarray) -> list[str]:
    return [classes[number] for number in np.flatnonzero(chosen).tolist()]


def _causes(skipped: Sequence[Skipped]) -> str:
    examples = {each.reason: each.path for each in reversed(skipped)}
    counts = Counter(each.reason for each in skipped).most_common(4)
    return "; ".join(
        f"'{examples[reason]}'{f' and {count - 1:,} more' if count > 1 else ''}, {reason}"
        for reason, count in counts
    )
