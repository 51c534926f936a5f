"""Spots that survive a flip, a rotation and a crop. Two that match say how their images might be aligned."""

from collections.abc import Iterator

import numpy as np

from foretrain.data.duplicates.alignment import X, Y, blurred, chunks, grey, interpolated
from foretrain.data.duplicates.near import Floats, Images
from foretrain.data.images.preprocessing import SIDE
from foretrain.data.sources.listing import Rows

_PER_IMAGE = 12
_MATCHES = 2  # for each keypoint
_FAINTEST = 0.02  # grey levels
_CENTRALITY = np.maximum(0, 1 - (X**2 + Y**2) / 13**2)  # a crop removes what lies near the border

_RADII = np.array([1.5, 3, 4.5, 6, 8])
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_ORDERS = np.arange(5, dtype=np.float32)
_RINGS = np.outer(_RADII, np.exp(1j * _ANGLES)).ravel().astype(np.complex64)
_HARMONICS = np.exp(1j * np.outer(_ANGLES, _ORDERS)).astype(np.complex64)

_LARGEST_CELL = 6000  # keypoints that are all compared with one another
_BRANCHES = 16


class Keypoints:
    """The strongest blobs of each image. `frames` take a blob's own axes to those of its image."""

    def __init__(self, images: Images) -> None:
        parts = [_described(grey(images[some]), some.start) for some in chunks(len(images))]
        self.rows, self.frames, self.descriptors = map(np.concatenate, zip(*parts, strict=True))
        # What all keypoints share says nothing of which two match.
        self.descriptors -= self.descriptors.sum(axis=0) / (len(self.rows) + 1)
        self.descriptors = _unit(self.descriptors)

    def matches(self, among: Rows) -> tuple[Rows, Rows]:
        """Pairs of similar keypoints in different images, of the given rows, with the earlier first."""
        pairs = [np.empty((2, 0), np.int64)]
        for cell in _cells(self.descriptors, np.flatnonzero(np.isin(self.rows, among))):
            known = self.descriptors[cell]
            for some in chunks(len(cell)):
                similarity = known[some] @ known.T
                lines = np.arange(len(similarity))
                similarity[lines, lines + some.start] = -1
                for _ in range(_MATCHES):
                    best = similarity.argmax(axis=1)
                    similarity[lines, best] = -1
                    pairs.append(np.sort([cell[some], cell[best]], axis=0))
        first, second = np.concatenate(pairs, axis=1)
        codes = (first * len(self.rows) + second)[self.rows[first] != self.rows[second]]
        return np.divmod(np.unique(codes), len(self.rows))

    def warps(self, first: Rows, second: Rows) -> Floats:
        return self.frames[second] @ _inverted(self.frames[first])

    def reflections(self, among: Rows) -> tuple[Rows, Floats]:
        """Rows, and mirroring warps that take one of their keypoints to itself or to its twin."""
        own = np.flatnonzero(np.isin(self.rows, among))
        twins, closest = own.copy(), np.full(len(own), -np.inf)
        descriptors = self.descriptors[own]
        for shift in range(1, _PER_IMAGE):
            similarity = np.einsum("ij,ij->i", descriptors, np.roll(descriptors, shift, axis=0))
            better = (self.rows[own] == self.rows[np.roll(own, shift)]) & (similarity > closest)
            twins[better], closest[better] = np.roll(own, shift)[better], similarity[better]
        first, targets = np.tile(own, 2), self.frames[np.append(own, twins)]
        targets[:, :, 1] *= -np.sign(np.linalg.det(self.frames[first] @ targets))[:, None]
        return self.rows[first], targets @ _inverted(self.frames[first])


def _inverted(frames: Floats) -> Floats:
    inverse = frames.copy()
    inverse[:, :2, :2] = frames[:, :2, :2].mT
    inverse[:, :2, 2] = -np.einsum("nij,ni->nj", frames[:, :2, :2], frames[:, :2, 2])
    return inverse


def _unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None]


def _blobs(planes: Floats) -> tuple[Rows, Floats, Floats]:
    """The row, x and y of peaks in a difference of Gaussians, to a fraction of a pixel."""
    response = np.abs(blurred(planes, 1.2) - blurred(planes, 2.4))
    highest = flat = response.ravel()
    for step in (1, SIDE):
        highest = np.maximum(highest, np.maximum(np.roll(highest, step), np.roll(highest, -step)))
    strength = (response * (flat == highest).reshape(response.shape) * _CENTRALITY).reshape(len(planes), -1)
    rows, places = np.nonzero(strength > _FAINTEST)
    strongest = firsts_of_each(rows, np.argsort(-strength[rows, places], kind="stable"), _PER_IMAGE)
    rows, places = rows[strongest], places[strongest]
    peaks = rows * SIDE**2 + places

    def offset(step: int) -> Floats:
        before, after = flat[peaks - step], flat[peaks + step]
        return (after - before) / (2 * (2 * flat[peaks] - before - after) + 1e-4)

    return rows, X.ravel()[places] + offset(1), Y.ravel()[places] + offset(SIDE)


def firsts_of_each(keys: Rows, order: Rows, most: int = 1) -> Rows:
    """The first `most` entries of `order` for each key, in the order of the keys."""
    order = order[np.argsort(keys[order], kind="stable")]
    return order[np.arange(len(order)) - np.searchsorted(keys[order], keys[order]) < most]


def _described(planes: Floats, start: int) -> tuple[Rows, Floats, Floats]:
    """Harmonics on rings around each blob, turned and mirrored into a standard position."""
    rows, x, y = _blobs(planes)
    rings = interpolated(blurred(planes, 1.1), rows, x[:, None] + _RINGS.real, y[:, None] + _RINGS.imag)
    rings -= rings.mean(axis=1, keepdims=True)
    harmonics = (rings.reshape(-1, len(_ANGLES)) @ _HARMONICS).reshape(-1, len(_RADII), len(_ORDERS))
    angle = np.angle(harmonics[:, 1:, 1].sum(axis=1))
    harmonics *= np.exp(-1j * angle[:, None, None] * _ORDERS)
    hand = np.copysign(1, harmonics[:, :, 2].imag.sum(axis=1))
    parts = np.concatenate([harmonics.real, harmonics[:, :, 1:].imag * hand[:, None, None]], axis=2)
    return rows + start, frames(angle, hand, x, y), _unit(parts.reshape(-1, len(_RADII) * parts.shape[2]))


def frames(angle: Floats, hand: Floats | float, x: Floats | float = 0, y: Floats | float = 0) -> Floats:
    """Warps that mirror where `hand` is -1, then turn, then shift."""
    cos, sin = np.cos(angle), np.sin(angle)
    entries = np.broadcast_arrays(cos, -sin * hand, x, sin, cos * hand, y, 0, 0, 1)
    return np.stack(entries, axis=1, dtype=np.float32).reshape(-1, 3, 3)


def _cells(descriptors: Floats, members: Rows) -> Iterator[Rows]:
    """The leaves of a k-means tree. A match across two is lost, but an image has other keypoints."""
    if len(members) <= _LARGEST_CELL:
        yield members
        return
    sample = descriptors[np.random.default_rng(0).choice(members, _LARGEST_CELL // 2, replace=False)]
    centres = sample[: min(_BRANCHES, 2 * len(members) // _LARGEST_CELL)]
    for _ in range(5):
        nearest = (sample @ centres.T).argmax(axis=1)
        centres = _unit((nearest == np.arange(len(centres))[:, None]) @ sample)
    nearest = (descriptors[members] @ centres.T).argmax(axis=1)
    if np.bincount(nearest).max() > 0.9 * len(members):  # they are all but equal
        nearest = np.arange(len(members)) * 2 // len(members)
    for branch in np.unique(nearest):
        yield from _cells(descriptors, members[nearest == branch])
