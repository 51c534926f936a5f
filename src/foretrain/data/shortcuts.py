"""Whether the images' size, shape or file format gives their class away."""

from collections.abc import Sequence

import numpy as np

from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.data.sampling import Integers, shuffled_by_class, spread_rows

_MOST_IMAGES = 20_000
_FEWEST_IMAGES = 20
_IMAGES_PER_BIN = 20
_MOST_BINS = 256
_SURE = 0.95  # the recall and precision at which a trait singles out one class
_GAP_CLOSED = 0.45  # of the way from chance to a perfect score
_STANDARD_ERRORS = 4


def shortcut_findings(
    classes: Sequence[str], labels: Integers, sizes: np.ndarray, formats: np.ndarray
) -> list[Finding]:
    """`sizes` holds each image's width and height, and `formats` a number for its file format."""
    rows = spread_rows(len(labels), _MOST_IMAGES)
    # A class of one image cannot be both learnt and scored.
    rows = rows[np.bincount(labels[rows])[labels[rows]] > 1]
    present, labels = np.unique(labels[rows], return_inverse=True)
    counts = np.bincount(labels)
    if len(rows) < _FEWEST_IMAGES or len(counts) < 2:
        return []
    width, height = sizes[rows].T.astype(float)
    traits = {"image size": width * height, "image shape": width / height, "file format": formats[rows]}
    chance = 1 / len(counts)
    error = np.sqrt(chance * (1 - chance) * np.sum(1 / counts)) / len(counts)
    least = chance + max(_GAP_CLOSED * (1 - chance), _STANDARD_ERRORS * error)
    found = []
    for name, values in traits.items():
        if not np.ptp(values):
            continue
        guesses = _guesses(values, labels)
        right = np.bincount(labels[guesses == labels], minlength=len(counts))
        most = np.maximum(counts, np.bincount(guesses, minlength=len(counts)))
        singled_out = present[(right >= _SURE * most) & (counts >= _FEWEST_IMAGES)]
        if (score := np.mean(right / counts)) >= least:
            found.append(
                f"The {name} alone predicts the class, with a balanced accuracy of {score:.0%} "
                f"against {chance:.0%} by chance."
            )
        elif len(singled_out):
            names = listed(classes[label] for label in singled_out)
            found.append(f"The {name} alone tells {names} from the other classes.")
    advice = (
        "The classes may come from different sources. A net can learn the traces of resizing and "
        "compression, and then fail on new images. Collect every class alike, or test on one source."
    )
    return [Finding(" ".join(found), advice, warning=True)] if found else []


def _guesses(values: np.ndarray, labels: Integers) -> Integers:
    """The likeliest class of each value's bin, as the other half of the images has it."""
    counts = np.bincount(labels)
    edges = np.unique(values)
    if len(edges) > (most := min(_MOST_BINS, max(len(values) // _IMAGES_PER_BIN, 2 * len(counts)))):
        edges = np.unique(np.quantile(values, np.arange(1, most) / most, method="lower"))
    # A value that is an edge gets a bin to itself, since many images may have just that size.
    bins = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    by_class = shuffled_by_class(labels, np.random.default_rng(0))
    guesses = np.empty_like(labels)
    for learnt, scored in (by_class[::2], by_class[1::2]), (by_class[1::2], by_class[::2]):
        votes = np.zeros((2 * len(edges) + 1, len(counts)), np.float32)
        np.add.at(votes, (bins[learnt], labels[learnt]), 1 / counts[labels[learnt]])
        filled = np.flatnonzero(votes.any(axis=1))
        nearest = np.interp(bins[scored], filled, np.arange(len(filled))).round().astype(int)
        guesses[scored] = votes[filled].argmax(axis=1)[nearest]
    return guesses
