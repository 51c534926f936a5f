"""Decodes rows of a store on every core, with the choices that must be one for the whole dataset."""

import os
import threading
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress
from foretrain.data import pixels
from foretrain.data.images import Raw, Unreadable, open_picture
from foretrain.data.piles import MAX_TINY_BYTES, decode_pile, header_of
from foretrain.data.pixels import SIDE, Picture, Preprocessing
from foretrain.data.sampling import spread_rows
from foretrain.data.sources.listing import Rows, Store

T = TypeVar("T")

_MAX_THREADS = 16
_SURVEYED_IMAGES = 400


@dataclass
class Decoded:
    rows: Rows
    images: NDArray[np.uint8]
    sides: NDArray[np.int32]  # the shorter side of each before resizing; 0 where there is no image
    failures: dict[int, str] = field(default_factory=dict)  # the cause, by row
    postponed: list[int] = field(default_factory=list)  # rows that need a choice not yet made

    @classmethod
    def blank(cls, rows: Rows) -> "Decoded":
        return cls(rows, np.empty((len(rows), SIDE, SIDE, 3), np.uint8), np.zeros(len(rows), np.int32))


def map_batches(
    store: Store, rows: Rows, work: Callable[[Rows, Iterable[Raw]], T]
) -> Generator[T, None, None]:
    """`work` on each batch of the rising rows, in threads, with few batches in memory at a time."""
    if not len(rows):
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MAX_THREADS)
    stopped = threading.Event()
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # what matters comes back as a skipped file
        try:
            for batch, raws in store.read(rows):
                if not isinstance(raws, np.ndarray):
                    raws = takewhile(lambda _: not stopped.is_set(), raws)
                running.append(pool.submit(work, batch, raws))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            stopped.set()


class Decoder:
    """Its `preprocessing` is completed when the first image that needs a range or a background turns up."""

    def __init__(self, store: Store, preprocessing: Preprocessing) -> None:
        self.store, self.preprocessing = store, preprocessing

    def batches(self, rows: Rows) -> Iterator[Decoded]:
        while len(rows):
            postponed: list[int] = []
            with closing(map_batches(self.store, rows, self._decode)) as batches:
                for number, batch in enumerate(batches):
                    if number == 0 and len(batch.postponed) == len(batch.rows):
                        # They are probably all alike, and this saves reading them all twice.
                        self._survey(np.union1d(_spread(rows), _spread(batch.rows)[::16]))
                        postponed = rows.tolist()
                        break
                    postponed += batch.postponed
                    yield batch
                else:
                    self._survey(_spread(np.sort(np.array(postponed, np.int64))))
            rows = np.sort(np.array(postponed, np.int64))

    def gather(self, wanted: list[Rows], progress: Progress) -> list[Decoded]:
        """One result for each array of rising rows, from a single pass over the store."""
        results = [Decoded.blank(rows) for rows in wanted]
        everything, done = np.sort(np.concatenate(wanted)), 0
        for batch in self.batches(everything):
            for result in results:
                if not len(result.rows):
                    continue
                places = np.searchsorted(result.rows, batch.rows).clip(max=len(result.rows) - 1)
                own = result.rows[places] == batch.rows
                result.images[places[own]] = batch.images if own.all() else batch.images[own]
                result.sides[places[own]] = batch.sides[own]
            results[0].failures.update(batch.failures)
            done += len(batch.rows) - len(batch.postponed)
            progress("Reading images", done, len(everything))
        return results

    def originals(self, rows: Rows) -> Iterator[Image.Image]:
        """RGB images at their real size, in the order given."""

        def work(batch: Rows, raws: Iterable[Raw]) -> Iterable[tuple[int, Raw]]:
            return list(zip(batch.tolist(), raws, strict=False))

        # Stores read quickest in rising order, so images wait for their turn, still encoded.
        uses = Counter(rows.tolist())
        arriving = chain.from_iterable(map_batches(self.store, np.unique(rows), work))
        waiting: dict[int, Raw] = {}
        for row in rows.tolist():
            while row not in waiting:
                waiting.update([next(arriving)])
            uses[row] -= 1
            try:
                picture, _ = open_picture(waiting[row] if uses[row] else waiting.pop(row), shrink=False)
            except Unreadable as cause:
                raise InputError(
                    f"{self.store.name(row)} has changed: {cause}. Load the data again."
                ) from None
            yield pixels.flatten(picture, self.preprocessing).convert("RGB")

    def _decode(self, rows: Rows, raws: Iterable[Raw]) -> Decoded:
        batch = Decoded.blank(rows)
        preprocessing = self.preprocessing

        def put(places: list[int], picture: Picture, side: int) -> None:
            if not preprocessing.covers(picture):
                batch.postponed += rows[places].tolist()
                return
            small = pixels.thumbnails(picture, len(places), preprocessing)
            small = small if small.shape[-1] == 3 else np.stack([small[..., 0]] * 3, axis=-1)
            if len(places) == len(rows):
                batch.images = small
            else:
                batch.images[places] = small
            batch.sides[places] = side

        def put_pile(places: list[int], pile: np.ndarray) -> None:
            put(places, pile, min(len(pile) // len(places), pile.shape[1]))

        def put_one(place: int, raw: Raw) -> None:
            try:
                put([place], *open_picture(raw, shrink=True))
            except Unreadable as cause:
                batch.failures[int(rows[place])] = str(cause)

        if isinstance(raws, np.ndarray):
            put_pile(list(range(len(rows))), raws.reshape(-1, *raws.shape[2:]))
            return batch
        alike: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
        header = b""
        for place, raw in enumerate(raws):
            if isinstance(raw, bytes) and len(raw) <= MAX_TINY_BYTES:
                if not (header and raw.startswith(header)):
                    header = header_of(raw)
                if header:
                    alike[header][place] = raw
                    continue
            put_one(place, raw)
        for header, files in alike.items():
            pile = decode_pile(header, list(files.values()))
            if pile is not None:
                put_pile(list(files), pile)
            else:
                for place, raw in files.items():
                    put_one(place, raw)
        return batch

    def _survey(self, rows: Rows) -> None:
        """Makes the missing choices that these rows call for."""
        known = self.preprocessing
        if known.intensity_range is None:
            seen = self._measure(rows, pixels.is_deep, lambda picture: pixels.extremes(np.asarray(picture)))
            if seen:
                known = replace(known, intensity_range=pixels.choose_range([pair for pair in seen if pair]))
        if known.background is None:
            levels = self._measure(
                rows,
                pixels.has_alpha,
                lambda picture: pixels.shape_brightness(picture, known.intensity_range),
            )
            if levels:
                known = replace(
                    known, background=pixels.choose_background([x for x in levels if x is not None])
                )
        self.preprocessing = known

    def _measure(
        self, rows: Rows, applies: Callable[[Picture], bool], measure: Callable[[Picture], T]
    ) -> list[T]:
        def work(_: Rows, raws: Iterable[Raw]) -> list[T]:
            found = []
            for raw in raws:
                with suppress(Unreadable):
                    picture, _side = open_picture(raw, shrink=True)
                    if applies(picture):
                        found.append(measure(picture))
            return found

        return list(chain.from_iterable(map_batches(self.store, rows, work)))


def _spread(rows: Rows) -> Rows:
    return np.sort(rows[spread_rows(len(rows), _SURVEYED_IMAGES)])
