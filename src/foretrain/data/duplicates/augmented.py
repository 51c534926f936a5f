"""Finds copies that were flipped, rotated, cropped or recoloured, from their pixels alone.

Matching keypoints propose a pair, and it is confirmed if its fine detail agrees once it is aligned. Only
images of one class are compared: augmentation keeps the label, while a mirrored letter or arrow is another
image. docs/method/duplicates.md gives the method and its results.
"""

import math

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress
from foretrain.data.duplicates.alignment import Aligner, chunks
from foretrain.data.duplicates.keypoints import Keypoints, firsts_of_each, frames
from foretrain.data.duplicates.near import Floats, Gallery, Images
from foretrain.data.duplicates.neighbours import Pairs, connected
from foretrain.data.sources.listing import Rows

_ALWAYS_SEARCHED = 2000  # images

# The limit on a pair's mismatch.
_MAX_MISMATCH = 0.09
_SYMMETRY_SHARE = 0.3  # of the mismatch between either image and its own mirror image
_LEAST_ASYMMETRY = 0.05  # below it, an image is too plain to be told from its look-alikes
_DETAILED_SHARE = 0.35  # of an image; a dot or a stroke fills less, and must match more closely

# Shares of that limit. Only sure pairs count, unless enough of them show that the dataset was augmented.
_SURE, _SURE_IF_UNMOVED = 0.65, 0.16
_AUGMENTED_SHARE = 0.05  # of the images, with a sure copy that was resampled
_MOSTLY_AUGMENTED = 0.5  # then an image with no copy probably has one that was missed

_PLAIN_FLIP = 0.006  # a mismatch that suffices however plain the image
_MOST_ZOOM, _MOST_STRETCH = 1.6, 1.4
_MAX_ROUGH_MISMATCH = 0.6
_CANDIDATES = 8  # aligned for each image
_AGAIN = 0.8  # the search is repeated on one image of each group, while that leaves less than this share
_LEAST_OF_A_CLASS = 60  # in a sample
_TELLING_PAIRS = 3  # in a sample


def augmented_pairs(
    parts: list[Images], labels: Rows, progress: Progress, *, thorough: bool = False, leniency: float = 1.0
) -> tuple[Pairs, int]:
    """Enough pairs to link up all copies, and how many images were searched. Rows run on through `parts`.

    Unless it is `thorough`, the search of a large dataset ends with a sample that shows next to no copies.
    A `leniency` above 1 is for a hold-out, to which a false pair does no harm.
    """
    classes = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    if len(labels) > _ALWAYS_SEARCHED and not thorough:
        sample = _sample(parts, classes)
        pairs = _pairs(parts, sample, progress, 1.0)
        if len(np.unique(pairs)) < 2 * _TELLING_PAIRS:
            return pairs, sum(map(len, sample))
    return _pairs(parts, classes, progress, leniency), len(labels)


def _taken(parts: list[Images], rows: Rows) -> Images:
    """Rising rows, without joining parts that may be gigabytes."""
    starts = np.cumsum([0, *map(len, parts)])
    pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return np.concatenate(
        [part[own - start] for part, own, start in zip(parts, pieces, starts, strict=False)]
    )


def _sample(parts: list[Images], classes: list[Rows]) -> list[Rows]:
    """Some images of some classes. Their number grows as a square root, which keeps the chance of a pair."""
    total = sum(map(len, classes))
    size = room = max(_ALWAYS_SEARCHED // 3, 3 * math.isqrt(total))
    # Images of like brightness, which a flip keeps, hold more pairs than images at random.
    centres = np.concatenate([part[:, 15:17, 15:17, 1].sum(axis=(1, 2)) for part in parts])
    sample = []
    for label in np.random.default_rng(0).permutation(len(classes)):
        rows = classes[label][np.argsort(centres[classes[label]], kind="stable")]
        count = min(len(rows), max(_LEAST_OF_A_CLASS, size * len(rows) // total))
        sample.append(np.sort(rows[(len(rows) - count) // 2 :][:count]))
        if (room := room - count) <= 0:
            break
    return sample


def _pairs(parts: list[Images], classes: list[Rows], progress: Progress, leniency: float) -> Pairs:
    found, done, total = [np.empty((5, 0), np.int64)], 0, sum(map(len, classes))
    for rows in classes:
        progress("Looking for augmented copies", done, total)
        done += len(rows)
        if len(rows) > 1:
            links = _Search(_taken(parts, rows), leniency).links()
            found.append(np.vstack([rows[links[:2]], links[2:]]))
    links = np.concatenate(found, axis=1)
    confirmed, sure, resampled = links[2:] > 0
    share = len(np.unique(links[:2, sure & resampled])) / max(total, 1)
    if share < _AUGMENTED_SHARE:
        links = links[:, sure]
    elif leniency == 1 or share < _MOSTLY_AUGMENTED:
        links = links[:, confirmed]
    return links[0], links[1]


class _Search:
    """Within one class."""

    def __init__(self, images: Images, leniency: float) -> None:
        self.keypoints, self.aligner = Keypoints(images), Aligner(images)
        self.images, self.count, self.leniency = images, len(images), leniency

    def links(self) -> NDArray[np.int64]:
        """(5, pairs): the two rows, and whether the pair is confirmed, is sure, and was resampled.

        A pair that is not confirmed joins an image with no copy to its closest match.
        """
        among, found, closest = np.arange(self.count), [self._mirror_images()], None
        while True:
            first, second, guesses = self._candidates(among)
            ends, (warps, mismatch) = np.stack([first, second]), self.aligner.align(first, second, guesses)
            if closest is None:
                best = firsts_of_each(ends.ravel(), np.argsort(np.tile(mismatch, 2), kind="stable"))
                closest = ends.ravel()[best], ends[::-1].ravel()[best]
            found.append(self._confirmed(ends, warps, mismatch))
            groups = connected(self.count, [(each[0], each[1]) for each in found])
            # Close copies take up each other's few candidates, and can hide a further one.
            among, before = np.unique(groups), len(among)
            if len(among) >= _AGAIN * before:
                alone = np.stack(closest)[:, np.bincount(groups)[groups[closest[0]]] == 1]
                return np.hstack([*found, np.pad(alone, [(0, 3), (0, 0)])])

    def _mirror_images(self) -> NDArray[np.int64]:
        """Near copies but for a horizontal flip. This needs no keypoints, which stripes and grids confuse."""
        pairs = np.stack(Gallery(self.images, np.arange(self.count)).pairs_with(self.images[:, :, ::-1]))
        first, second = np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)
        return np.stack(np.broadcast_arrays(first, second, True, True, False))

    def _confirmed(self, ends: Rows, warps: Floats, mismatch: Floats) -> NDArray[np.int64]:
        close = mismatch < _MAX_MISMATCH * self.leniency
        ends, warps, mismatch = ends[:, close], warps[close], mismatch[close]
        limits = self._limits(np.unique(ends))[ends].min(axis=0) * self.leniency

        linear = warps[:, :2, :2]
        most, least = np.linalg.svd(linear, compute_uv=False).T
        plausible = (most < _MOST_ZOOM) & (least > 1 / _MOST_ZOOM) & (most < _MOST_STRETCH * least)
        unturned = np.abs(linear[:, 1, 0] - linear[:, 0, 1]) < 2 * math.radians(2)
        upright = unturned & (linear.diagonal(axis1=1, axis2=2) > 0).all(axis=1)
        on_grid = np.abs(linear - linear.round()).max(axis=(1, 2)) < 0.03
        flipped = on_grid & ~upright & (np.abs(warps[:, :2, 2]) < 0.7).all(axis=1)
        # Other shots from a fixed camera are upright, and look-alikes such as solar cells lie on one grid.
        unmoved = upright | (on_grid & ~flipped)

        plain_flip = flipped & (mismatch < _PLAIN_FLIP)
        sure = plain_flip | (mismatch < limits * np.where(unmoved, _SURE_IF_UNMOVED, _SURE))
        confirmed = plain_flip | (plausible & (mismatch < limits))
        return np.vstack([ends, confirmed, sure, ~on_grid])[:, confirmed]

    def _limits(self, rows: Rows) -> Floats:
        """The mismatch that a copy of each of these images stays below. Plain images allow less."""
        limits = np.zeros(self.count, np.float32)
        asymmetry = self._asymmetry(rows)[rows]
        limits[rows] = np.minimum(_MAX_MISMATCH, _SYMMETRY_SHARE * asymmetry) * (asymmetry > _LEAST_ASYMMETRY)
        limits[rows] *= np.minimum(1, self.aligner.detailed_share(rows) / _DETAILED_SHARE) ** 2
        return limits

    def _candidates(self, among: Rows) -> tuple[Rows, Rows, Floats]:
        """The few most promising pairs of each image, with a first guess at each one's warp."""
        one, other = self.keypoints.matches(among)
        first, second = self.keypoints.rows[one], self.keypoints.rows[other]
        rough, mirrored = np.empty(len(one), np.float32), np.empty(len(one), bool)
        for some in chunks(len(one), 65536):
            warps = self.keypoints.warps(one[some], other[some])
            rough[some] = self.aligner.rough_mismatch(first[some], second[some], warps)
            mirrored[some] = np.linalg.det(warps) < 0
        order = np.argsort(rough, kind="stable")[: np.count_nonzero(rough < _MAX_ROUGH_MISMATCH)]
        # A nearly symmetric image fits both ways at first sight, so both ways are tried.
        best = firsts_of_each((first * self.count + second) * 2 + mirrored, order)
        ends = np.append(first[best], second[best])
        chosen = firsts_of_each(ends, np.argsort(np.tile(rough[best], 2), kind="stable"), _CANDIDATES)
        best = np.unique(np.tile(best, 2)[chosen])
        return first[best], second[best], self.keypoints.warps(one[best], other[best])

    def _asymmetry(self, rows: Rows) -> Floats:
        """The mismatch of these images with their own mirror images, at the best alignment found.

        Solar cells, trousers and simple shapes fit their look-alikes, but hardly better than they fit this.
        """
        owners, warps = self.keypoints.reflections(rows)
        rough = self.aligner.rough_mismatch(owners, owners, warps)
        best = firsts_of_each(owners, np.argsort(rough, kind="stable"))
        # Stripes have no keypoints to speak of, and mirror along their own direction.
        down, across = np.gradient(self.aligner.fine[rows].astype(np.float32), axis=(1, 2))
        stripes = frames(np.angle(np.square(across + 1j * down)[:, 6:-6, 6:-6].sum(axis=(1, 2))), -1)
        owners, warps = np.append(owners[best], rows), np.concatenate([warps[best], stripes])
        asymmetry = np.ones(self.count, np.float32)
        np.minimum.at(asymmetry, owners, self.aligner.align(owners, owners, warps)[1])
        return asymmetry
