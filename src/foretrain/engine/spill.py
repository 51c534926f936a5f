"""Images at full size: in memory while they are few, and else in a temporary file."""

import tempfile
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.files import cache_folder
from foretrain.core.progress import Progress
from foretrain.data.dataset import Split

MAX_BYTES_IN_MEMORY = 2**29


class SpilledImages:
    """Indexed like an array (N, side, side, 3). It is read, not mapped, so it takes no memory."""

    def __init__(self, split: Split, side: int, progress: Progress) -> None:
        self.shape, self._image_bytes = (len(split.labels), side, side, 3), side * side * 3
        folder = cache_folder()  # the system's temporary folder may lie in memory
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it lives as long as this object
            weakref.finalize(self, self._file.close)
            for positions, images in split.pixel_batches(side, progress):
                for position, image in zip(positions.tolist(), images, strict=True):
                    self._file.seek(position * self._image_bytes)
                    self._file.write(image.tobytes())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep {len(self) * self._image_bytes / 1e9:.1f} GB of decoded images in {folder}: "
                f"{error.strerror}. Free some space, or set FORETRAIN_HOME to a folder on a larger disk."
            ) from error

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> NDArray[np.uint8]:
        rows = range(len(self))[index] if isinstance(index, slice) else np.asarray(index).tolist()
        images = np.empty((len(rows), *self.shape[1:]), np.uint8)
        for row, image in zip(rows, images, strict=True):
            self._file.seek(row * self._image_bytes)
            self._file.readinto(image.data)
        return images


Images = NDArray[np.uint8] | SpilledImages


def images_at(split: Split, side: int, progress: Progress) -> Images:
    if len(split.labels) * side * side * 3 <= MAX_BYTES_IN_MEMORY:
        return split.pixels(side, progress)
    return SpilledImages(split, side, progress)
