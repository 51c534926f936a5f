"""Tells a near copy from a look-alike, and finds near copies without comparing every pair.

Two images are near copies if their colours agree and their edges are far closer to each other than to the
other images of the dataset. The second part matters: handwritten ones, solar cells and radio sources all look
alike, and there only a much closer match means one picture.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.data.duplicates.neighbours import NEIGHBOURS, WORDS, Pairs, connected, neighbours
from foretrain.data.images.preprocessing import SIDE
from foretrain.data.sources.listing import Rows, in_batches

Images = NDArray[np.uint8]
Floats = NDArray[np.float32]

MAX_DISTANCE = 0.25  # between unit vectors of edges; unrelated photos lie about 1.4 apart
STRICTNESS = 0.15  # a copy lies within this times the square of the distance to the crowd
MAX_COLOUR_SHIFT = 10.0  # root mean square, in grey levels

_CROWD_SIZE = 400
_CROWD_RANK = 16  # the crowd starts at this nearest of its members, since a few may be copies themselves
_CHUNK = 256  # images; their working arrays stay in the processor's cache


@cache
def gaussian_weights(cells: int, spread: float) -> Floats:
    """(cells, 32): Gaussian weights that blur or shrink a line of pixels."""
    centres = (np.arange(cells) + 0.5) * SIDE / cells - 0.5
    weights = np.exp(-0.5 * ((np.arange(SIDE) - centres[:, None]) / spread) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_FINE = gaussian_weights(16, 1.0)
_COLOUR = gaussian_weights(4, 4.0)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TINTS = np.array([[1, 0], [-1, -1], [0, 1]], np.float32)
_ROW_TO_FINE = np.kron(_FINE.T, LUMA[:, None])
_ROW_TO_TINTS = np.kron(_COLOUR.T, _TINTS)
_ROW_TO_COARSE = np.kron(gaussian_weights(8, 2.0).T, LUMA[:, None])


def _unit_edges(grey: Floats) -> Floats:
    """Flat images give zeros, and so have no near copies."""
    steps = [np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)]
    edges = np.concatenate(steps, axis=1)
    length = np.sqrt(np.einsum("ij,ij->i", edges, edges))
    return edges * ((length > 1) / np.maximum(length, 1))[:, None]


def _features(images: Images) -> tuple[Floats, Floats]:
    """Edges at 16x16, and tints at 4x4."""
    lines = images.reshape(-1, 3 * SIDE).astype(np.float32)
    grey = _FINE @ (lines @ _ROW_TO_FINE).reshape(len(images), SIDE, -1)
    tints = _COLOUR @ (lines @ _ROW_TO_TINTS).reshape(len(images), SIDE, -1)
    return _unit_edges(grey), tints.reshape(len(images), -1)


def _coarse(images: Images) -> Floats:
    """(N, 64): unit vectors of grey at 8x8, less their mean. Lean, as every image passes here."""
    bands = images.reshape(-1, 4, 3 * SIDE)
    lines = bands[:, 0].astype(np.uint16)
    for line in range(1, 4):
        lines += bands[:, line]
    grey = (lines.astype(np.float32) @ _ROW_TO_COARSE).reshape(len(images), -1)
    grey -= grey.mean(axis=1, keepdims=True)
    return grey / np.sqrt(np.einsum("ij,ij->i", grey, grey) + 1)[:, None]


def _directions() -> Floats:
    """Random directions among the edges of an 8x8 image, which are more evenly spread than its pixels."""
    basis = np.eye(64, dtype=np.float32).reshape(64, 8, 8)
    edges = np.concatenate([np.diff(basis, axis=axis).reshape(64, -1) for axis in (1, 2)], axis=1)
    return edges @ np.random.default_rng(0).standard_normal((edges.shape[1], 64 * WORDS), np.float32)


class Gallery:
    """Distinct images, the given rows of `images`, among which near copies can be sought."""

    def __init__(self, images: Images, rows: Rows, progress: Progress = silent) -> None:
        self.images, self.rows, self.progress = images, rows, progress
        crowd = images[np.random.default_rng(0).permutation(rows)[:_CROWD_SIZE]]
        self._crowd = _features(crowd)[0]
        self._directions = _directions()
        self._middles = np.median(_coarse(crowd) @ self._directions, axis=0)
        self._signatures = self._sign(images)[:, rows]

    def own_pairs(self, leniency: float) -> Pairs:
        """Enough pairs of rows to link up all near copies."""
        count, among, found = len(self.rows), np.arange(len(self.rows)), []
        while len(among):
            signatures = self._signatures[:, among]
            first, second = neighbours(signatures, signatures)
            pairs = np.unique(among[np.minimum(first, second)] * count + among[np.maximum(first, second)])
            first, second = np.divmod(pairs, count)
            keep = self._confirm(self.images, self.rows[first], self.rows[second], leniency)
            found.append((first[keep], second[keep]))
            # Where copies fill up each other's few neighbours, they can fall into several groups.
            crowded = np.flatnonzero(np.bincount(connected(count, found)) > NEIGHBOURS)
            among = crowded if keep.any() else crowded[:0]
        first, second = np.concatenate(found, axis=1)
        return self.rows[first], self.rows[second]

    def pairs_with(self, others: Images) -> Pairs:
        """Rows of `others`, and rows of the gallery that they are near copies of."""
        first, second = neighbours(self._sign(others), self._signatures)
        keep = self._confirm(others, first, self.rows[second])
        return first[keep], self.rows[second[keep]]

    def _sign(self, images: Images) -> NDArray[np.uint64]:
        """(words, N): on which side of each direction's middle an image lies. Copies agree in nearly all."""
        signatures = np.empty((len(images), WORDS), np.uint64)
        for start in range(0, len(images), _CHUNK):
            sides = _coarse(images[start : start + _CHUNK]) @ self._directions > self._middles
            signatures[start : start + _CHUNK] = np.packbits(sides).view(np.uint64).reshape(-1, WORDS)
            if start % (64 * _CHUNK) == 0:
                self.progress("Looking for copies", start, len(images))
        return np.ascontiguousarray(signatures.T)

    def _confirm(self, others: Images, first: Rows, second: Rows, leniency: float = 1.0) -> NDArray[np.bool_]:
        keep = np.zeros(len(first), bool)
        rank = min(_CROWD_RANK, (len(self._crowd) + 2) // 3, len(self._crowd) - 1)
        for some in in_batches(np.arange(len(first)), _CHUNK):
            edges, tints = _features(others[first[some]])
            twin_edges, twin_tints = _features(self.images[second[some]])
            squared = (2 - 2 * np.einsum("ij,ij->i", edges, twin_edges)) / leniency**2
            same_colours = np.square(tints - twin_tints).mean(axis=1) < MAX_COLOUR_SHIFT**2
            close = np.flatnonzero((squared < MAX_DISTANCE**2) & same_colours)
            crowd = np.partition(2 - 2 * edges[close] @ self._crowd.T, rank, axis=1)[:, rank]
            keep[some[close]] = squared[close] < (STRICTNESS * crowd) ** 2
            self.progress("Comparing images", int(some[-1]) + 1, len(first))
        return keep
