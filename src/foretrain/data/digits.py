"""The built-in dataset of the demo."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np

from foretrain.data.dataset import Dataset
from foretrain.data.load import load


def digits(*, seed: int = 0) -> Dataset:
    """scikit-learn's 1,797 handwritten digits of 8x8 pixels (Alpaydin and Kaynak, 1998)."""
    # Importing scikit-learn takes a second; its file takes milliseconds.
    spec = importlib.util.find_spec("sklearn")
    assert spec and spec.origin
    table = np.loadtxt(
        Path(spec.origin).parent / "datasets/data/digits.csv.gz", delimiter=",", dtype=np.int64
    )
    images = np.rint(table[:, :-1] * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8)
    return replace(load(images, table[:, -1], seed=seed), name="digits")
