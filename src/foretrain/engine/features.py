"""A frozen backbone's features, cached by the pixels of each image so that all commands share them."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from foretrain.core.cache import package_digest
from foretrain.core.files import cache_folder
from foretrain.core.progress import Progress, silent
from foretrain.engine.batches import Standardiser
from foretrain.engine.kernels.packing import for_inference
from foretrain.engine.loop import outputs
from foretrain.engine.spill import Images
from foretrain.nets.pretrained import Classifier

MAX_CACHE_BYTES = 2 * 10**9

_CHUNK_IMAGES = 256
# A broken, busy or unwritable cache costs only time. Uses are apart, so that noting one rewrites no features.
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, checksum BLOB, features BLOB);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time REAL);
CREATE INDEX IF NOT EXISTS by_time ON uses (time);
"""
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


@dataclass(frozen=True, eq=False)
class Extractor:
    """The backbone must not change after the first call."""

    net: Classifier
    standardise: Standardiser
    cache: bool
    progress: Progress = silent

    def __call__(self, images: Images, stage: str = "Computing features") -> Tensor:
        """(N, width), on the CPU. Each chunk is cached as it ends, so a stopped pass resumes."""
        features = np.empty((len(images), sum(self.net.widths)), np.float32)
        for start in range(0, len(images), _CHUNK_IMAGES):
            chunk, rows = images[start : start + _CHUNK_IMAGES], features[start : start + _CHUNK_IMAGES]
            keys = [self._key + xxhash.xxh3_128_digest(image) for image in chunk] if self.cache else []
            missing = np.setdiff1d(np.arange(len(chunk)), _read(keys, rows) if self.cache else [])
            if len(missing):
                rows[missing] = outputs(self.module, chunk[missing], self.standardise).cpu().numpy()
                if self.cache:
                    _write((keys[row], rows[row]) for row in missing)
            self.progress(stage, start + len(chunk), len(images))
        return torch.from_numpy(features)

    @cached_property
    def module(self) -> torch.nn.Module:
        return for_inference(_Features(self.net), self.net.side)

    @cached_property
    def _key(self) -> bytes:
        return _digest(self.net, self.standardise)


class _Features(torch.nn.Module):
    def __init__(self, net: Classifier) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> Tensor:
        return self.net.features(images)


def _digest(net: Classifier, standardise: Standardiser) -> bytes:
    """Of all that decides an image's features but its pixels."""
    digest = xxhash.xxh3_128(
        repr((package_digest(), net.backbone, net.widths, standardise.standardisation)).encode()
    )
    for tensor in net.backbone.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().reshape(-1).data)
    return digest.digest()


def _read(keys: list[bytes], rows: NDArray[np.float32]) -> list[int]:
    """Fills the rows that the cache holds, and returns their positions."""
    found = []
    with suppress(OSError, sqlite3.Error), _database() as database:
        for position, key in enumerate(keys):
            entry = database.execute(
                "SELECT checksum, features FROM features WHERE key = ?", [key]
            ).fetchone()
            if entry and entry[0] == xxhash.xxh3_64_digest(entry[1]):
                rows[position] = np.frombuffer(entry[1], np.float32)
                found.append(position)
        database.executemany(
            "UPDATE uses SET time = ? WHERE key = ?", [(time.time(), keys[at]) for at in found]
        )
    return found


def _write(entries: Iterable[tuple[bytes, NDArray[np.float32]]]) -> None:
    """Past the limit, the features used longest ago make room. SQLite reuses their pages."""
    with suppress(OSError, sqlite3.Error), _database() as database:
        for key, row in entries:
            database.execute(
                "REPLACE INTO features VALUES (?, ?, ?)",
                [key, xxhash.xxh3_64_digest(row.data), row.tobytes()],
            )
            database.execute("REPLACE INTO uses VALUES (?, ?)", [key, time.time()])
            while database.execute(_BYTES_IN_USE).fetchone()[0] > MAX_CACHE_BYTES:
                oldest = database.execute("SELECT key FROM uses ORDER BY time LIMIT 1").fetchone()
                if oldest is None:
                    return
                for table in "features", "uses":
                    database.execute(f"DELETE FROM {table} WHERE key = ?", oldest)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "features.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink()
        raise
