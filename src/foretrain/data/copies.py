"""Finds images that are copies of one another."""

import numpy as np
import xxhash
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset


def _hashes(images: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return np.array([xxhash.xxh3_64_intdigest(image) for image in np.ascontiguousarray(images)], np.uint64)


def copy_groups(images: NDArray[np.uint8], progress: Progress = silent) -> NDArray[np.int64]:
    return np.unique(_hashes(images), return_inverse=True)[1]


def leaked_rows(dataset: Dataset) -> NDArray[np.bool_]:
    return np.isin(_hashes(dataset.test.images), _hashes(dataset.train.images))
