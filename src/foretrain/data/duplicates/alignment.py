"""Lays one image over another, and measures how much of their fine detail differs.

Points are (x, y) in pixels from the image's centre. A warp is a 3x3 affine matrix that takes the points of
the first image of a pair to those of the second.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from foretrain.data.duplicates.near import LUMA, Floats, Images, gaussian_weights
from foretrain.data.images.preprocessing import SIDE
from foretrain.data.sources.listing import Rows

CHUNK = 128  # images or pairs; their working arrays stay in the processor's cache
Y, X = (np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2).astype(np.float32)

_RADIUS = 14.0  # only this disc is compared, since a rotation fills the corners with anything
_LEAST_OVERLAP = 0.5
_HOPELESS = 0.25  # a mismatch of coarse detail
_UNIT = 32  # detail is stored as bytes, in these parts of its local contrast
_DAMPING = _UNIT**2 * np.diag(np.array([3, 3, 0.03] * 2, np.float32))  # stripes leave a direction free

Planes = NDArray[np.int8]  # (N, 32, 32)


def grey(images: Images) -> Floats:
    return images.astype(np.float32) @ LUMA


def blurred(planes: Floats, spread: float) -> Floats:
    weights = gaussian_weights(SIDE, spread)
    return weights @ (planes.reshape(-1, SIDE) @ weights.T).reshape(planes.shape)


def interpolated(planes: np.ndarray, rows: Rows, x: Floats, y: Floats) -> Floats:
    """Bilinear values of each row's plane at a line of `x` and `y`."""
    x, y = (np.clip(each + (SIDE - 1) / 2, 0, SIDE - 1.001) for each in (x, y))
    left, top = np.floor(x), np.floor(y)
    places = (top * SIDE + left).astype(np.intp) + rows[:, None] * SIDE**2
    a, b, c, d = (planes.ravel()[step:].take(places).astype(np.float32) for step in (0, 1, SIDE, SIDE + 1))
    x -= left
    upper, lower = a + (b - a) * x, c + (d - c) * x
    return upper + (lower - upper) * (y - top)


def chunks(count: int, size: int = CHUNK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


class Aligner:
    """Compares pairs of the given images, by their rows."""

    def __init__(self, images: Images) -> None:
        self.coarse, self.fine = np.empty((2, len(images), SIDE, SIDE), np.int8)
        for some in chunks(len(images)):
            planes = grey(images[some])
            self.coarse[some] = _detail(planes, inner=1.2, outer=3.0, window=3.0, noise=2.0)
            self.fine[some] = _detail(planes, inner=0.7, outer=1.0, window=1.2, noise=0.3)

    def detailed_share(self, rows: Rows) -> Floats:
        """About how much of each image's middle has any detail."""
        return np.square(self.fine[rows, 4:-4, 4:-4], dtype=np.float32).mean(axis=(1, 2)) / _UNIT**2

    def rough_mismatch(self, first: Rows, second: Rows, warps: Floats) -> Floats:
        """A quick look at warps that are only guesses."""
        return _Overlay(self.coarse, first, second, spacing=9).mismatch(warps)

    def align(self, first: Rows, second: Rows, warps: Floats) -> tuple[Floats, Floats]:
        """The refined warps, and 1 less the correlation of the fine detail. It is above 1 if none fits."""
        coarse = _Overlay(self.coarse, first, second, spacing=4)
        warps = coarse.refined(warps, steps=4)
        mismatch = 1 + coarse.mismatch(warps)
        hopeful = mismatch < 1 + _HOPELESS
        fine = _Overlay(self.fine, first[hopeful], second[hopeful], spacing=2)
        warps[hopeful] = fine.refined(warps[hopeful], steps=2)
        mismatch[hopeful] = fine.mismatch(warps[hopeful])
        return warps, mismatch


def _detail(planes: Floats, *, inner: float, outer: float, window: float, noise: float) -> Floats:
    """One band of frequencies over its local contrast, so that faint texture counts as much as an outline."""
    band = blurred(planes, inner) - blurred(planes, outer)
    return np.rint(_UNIT * band / np.sqrt(blurred(band * band, window) + noise**2)).clip(-127, 127)


@cache
def _lattice(spacing: int) -> tuple[Rows, Floats]:
    """One in `spacing` of the disc's pixels, evenly spread: their places, and their (x, y, 1)."""
    row, column = np.mgrid[:SIDE, :SIDE]
    step = round(spacing**0.5)
    chosen = (row + column) % 2 == 0 if spacing == 2 else (row % step == 0) & (column % step == 0)
    chosen &= np.hypot(X, Y) < _RADIUS
    return np.flatnonzero(chosen), np.stack([X[chosen], Y[chosen], np.ones_like(X[chosen])])


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)


class _Overlay:
    """Pairs of planes, compared on a lattice of the first one's pixels."""

    def __init__(self, planes: Planes, first: Rows, second: Rows, spacing: int) -> None:
        self.planes, self.first, self.second = planes, first, second
        self.places, self.points = _lattice(spacing)

    def mismatch(self, warps: Floats) -> Floats:
        result = np.empty(len(warps), np.float32)
        for some in chunks(len(warps), 2 * CHUNK):
            other, shared = self._warped(some, warps[some])
            own = self._own(some) * shared
            correlation = _dot(own, other) / np.sqrt(_dot(own, own) * _dot(other, other) + 1)
            result[some] = 1 - correlation * (shared.mean(axis=1) > _LEAST_OVERLAP)
        return result

    def refined(self, warps: Floats, steps: int) -> Floats:
        """Lucas-Kanade steps, all with the gradients of the first image."""
        warps = warps.copy()
        for some in chunks(len(warps)):
            whole = self._own(some)
            slopes = np.stack([self._own(some, step) - self._own(some, -step) for step in (1, SIDE)], axis=1)
            jacobian = (slopes[:, :, None] * (self.points / 2)).reshape(len(whole), 6, -1)
            for step in range(steps):
                other, shared = self._warped(some, warps[some])
                if step == 0:
                    inverse = np.linalg.inv((jacobian * shared[:, None]) @ jacobian.mT + _DAMPING)
                own = whole * shared
                error = own - other * np.sqrt(_dot(own, own) / (_dot(other, other) + 1))[:, None]
                warps[some] += warps[some, :, :2] @ (inverse @ (jacobian @ error[..., None])).reshape(
                    -1, 2, 3
                )
        return warps

    def _own(self, some: slice, offset: int = 0) -> Floats:
        places = self.first[some, None] * SIDE**2 + (self.places + offset)
        return self.planes.ravel().take(places).astype(np.float32)

    def _warped(self, some: slice, warps: Floats) -> tuple[Floats, Floats]:
        """The second image at the lattice, and 1 where that lies in its own disc too."""
        x, y = warps[:, 0] @ self.points, warps[:, 1] @ self.points
        shared = (x * x + y * y < _RADIUS**2).astype(np.float32)
        return interpolated(self.planes, self.second[some], x, y) * shared, shared
