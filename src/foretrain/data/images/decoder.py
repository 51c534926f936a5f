"""Decodes rows of a store on every core, with the choices that must be one for the whole dataset."""

import os
import threading
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress
from foretrain.data.images.formats import Opened, Raw, Unreadable, open_picture
from foretrain.data.images.preprocessing import (
    SIDE,
    WHOLE_IMAGE,
    Extremes,
    Picture,
    Preprocessing,
    Range,
    choose_background,
    choose_range,
    choose_resize,
    extremes,
    flatten,
    has_alpha,
    is_deep,
    is_measured_band,
    resized,
    resized_stack,
    shape_brightness,
)
from foretrain.data.images.stacks import MAX_TINY_BYTES, decode_stack, header_of
from foretrain.data.sources.listing import Batch, Rows, Store, in_batches

T = TypeVar("T")

_MAX_THREADS = 16
_SURVEYED_IMAGES = 400
_DECODED_BYTES = 8 << 20  # in one batch


@dataclass
class Decoded:
    rows: Rows
    images: NDArray[np.uint8]
    sizes: NDArray[np.int32]  # each image's own width and height; 0 where there is no image
    signatures: NDArray[np.uint16]  # the first two bytes of each file, which tell its format
    failures: dict[int, str] = field(default_factory=dict)  # the cause, by row
    postponed: list[int] = field(default_factory=list)  # rows that need a choice not yet made

    @classmethod
    def blank(cls, rows: Rows, side: int) -> "Decoded":
        images = np.empty((len(rows), side, side, 3), np.uint8)
        return cls(rows, images, np.zeros((len(rows), 2), np.int32), np.zeros(len(rows), np.uint16))

    @property
    def read(self) -> NDArray[np.bool_]:
        return self.sizes[:, 0] > 0

    def take_from(self, batch: "Decoded") -> None:
        """Copies the rows that both have."""
        if not len(self.rows):
            return
        places = np.searchsorted(self.rows, batch.rows).clip(max=len(self.rows) - 1)
        own = self.rows[places] == batch.rows
        self.images[places[own]] = batch.images if own.all() else batch.images[own]
        self.sizes[places[own]], self.signatures[places[own]] = batch.sizes[own], batch.signatures[own]


def map_batches(
    store: Store, rows: Rows, work: Callable[[Rows, Iterable[Raw]], T], side: int = SIDE
) -> Generator[T, None, None]:
    """`work` on each batch of the rising rows, in threads, with few batches in memory at a time.

    A batch is small enough to be held at `side`.
    """
    if not len(rows):
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MAX_THREADS)
    stopped = threading.Event()
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # what matters comes back as a skipped file
        try:
            for batch, raws in _at_most(batch_length(side), store.read(rows)):
                if not isinstance(raws, np.ndarray):
                    raws = takewhile(lambda _: not stopped.is_set(), raws)
                running.append(pool.submit(work, batch, raws))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            stopped.set()


def batch_length(side: int) -> int:
    return max(1, _DECODED_BYTES // (3 * side**2))


def _at_most(count: int, batches: Iterable[Batch]) -> Iterator[Batch]:
    for rows, raws in batches:
        if len(rows) <= count:
            yield rows, raws
            continue
        remaining = iter(raws)
        for number, some in enumerate(in_batches(rows, count)):
            if isinstance(raws, np.ndarray):
                yield some, raws[number * count : (number + 1) * count]
            else:
                yield some, list(islice(remaining, count))


class Decoder:
    """Its `preprocessing` is completed when the first image that needs a range or a background turns up."""

    def __init__(
        self,
        store: Store,
        preprocessing: Preprocessing,
        range_for: Callable[[list[Extremes]], Range] = choose_range,
    ) -> None:
        self.store, self.preprocessing, self._range_for = store, preprocessing, range_for
        self.bands: set[int] = set()  # the numbers of bands in files of which some were left out

    def batches(self, rows: Rows, side: int = SIDE) -> Generator[Decoded, None, None]:
        while len(rows):
            postponed: list[int] = []
            with closing(map_batches(self.store, rows, partial(self._decode, side), side)) as batches:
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
        """One result for each array of rising rows, at 32 px, resized as their median shape calls for."""
        results = [Decoded.blank(rows, SIDE) for rows in wanted]
        if not self._fill(results, progress, stop_if_long=True):
            # A sample nearly always has the shape of the whole, so images are seldom decoded twice.
            sample = self._measure(_spread(np.concatenate(wanted), 32), lambda opened: opened.size)
            self.preprocessing = replace(self.preprocessing, resize=choose_resize(np.array(sample)))
            self._fill(results, progress)
        resize = choose_resize(np.concatenate([result.sizes[result.read] for result in results]))
        if resize != self.preprocessing.resize:
            self.preprocessing = replace(self.preprocessing, resize=resize)
            self._fill(results, progress)
        return results

    def _fill(self, results: list[Decoded], progress: Progress, *, stop_if_long: bool = False) -> bool:
        """From a single pass over the store. False if it stopped because the first images are long."""
        everything, done = np.sort(np.concatenate([result.rows for result in results])), 0
        with closing(self.batches(everything)) as batches:
            for batch in batches:
                if stop_if_long and not done and choose_resize(batch.sizes[batch.read]) == WHOLE_IMAGE:
                    return False
                for result in results:
                    result.take_from(batch)
                results[0].failures.update(batch.failures)
                done += len(batch.rows) - len(batch.postponed)
                progress("Reading images", done, len(everything))
        return True

    def again(self, rows: Rows, side: int) -> Iterator[tuple[Rows, NDArray[np.uint8]]]:
        """Positions in `rows` and their pixels. The rows were read before, and may repeat or be unsorted."""
        order = np.argsort(rows, kind="stable")
        distinct, starts, uses = np.unique(rows[order], return_index=True, return_counts=True)
        for batch in self.batches(distinct, side):
            for row, cause in batch.failures.items():
                raise self._changed(row, cause)
            places = np.searchsorted(distinct, batch.rows)
            for use in range(uses[places].max()):
                if (own := batch.read & (uses[places] > use)).any():
                    yield order[starts[places[own]] + use], batch.images if own.all() else batch.images[own]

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
                picture = open_picture(waiting[row] if uses[row] else waiting.pop(row), None).picture
            except Unreadable as cause:
                raise self._changed(row, cause) from None
            yield flatten(picture, self.preprocessing).convert("RGB")

    def _changed(self, row: int, cause: object) -> InputError:
        return InputError(f"{self.store.name(row)} has changed: {cause}. Load the data again.")

    def _decode(self, side: int, rows: Rows, raws: Iterable[Raw]) -> Decoded:
        batch = Decoded.blank(rows, side)
        preprocessing = self.preprocessing

        def put_stack(places: list[int], stack: np.ndarray) -> None:
            if not preprocessing.covers(stack):
                batch.postponed += rows[places].tolist()
                return
            if len(places) == len(rows):
                batch.images = resized_stack(stack, preprocessing, side)
            else:
                batch.images[places] = resized_stack(stack, preprocessing, side)
            batch.sizes[places] = stack.shape[2], stack.shape[1]

        def put_one(place: int, raw: Raw) -> None:
            try:
                picture, size, bands = open_picture(raw, side)
            except Unreadable as cause:
                batch.failures[int(rows[place])] = str(cause)
                return
            if bands:
                self.bands.add(bands)
            if preprocessing.covers(picture):
                batch.images[place], batch.sizes[place] = resized(picture, size, preprocessing, side), size
            else:
                batch.postponed.append(int(rows[place]))

        if isinstance(raws, np.ndarray):
            put_stack(list(range(len(rows))), raws)
            return batch
        alike: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
        header = b""
        for place, raw in enumerate(raws):
            if isinstance(raw, bytes):
                batch.signatures[place] = int.from_bytes(raw[:2])
            if isinstance(raw, bytes) and len(raw) <= MAX_TINY_BYTES:
                if not (header and raw.startswith(header)):
                    header = header_of(raw)
                if header:
                    alike[header][place] = raw
                    continue
            put_one(place, raw)
        for header, files in alike.items():
            stack = decode_stack(header, list(files.values()))
            if stack is not None:
                put_stack(list(files), stack)
            else:
                for place, raw in files.items():
                    put_one(place, raw)
        return batch

    def _survey(self, rows: Rows) -> None:
        """Makes the missing choices that these rows call for."""
        known = self.preprocessing
        if known.intensity_range is None:
            seen = self._measure(rows, lambda each: extremes(np.asarray(each.picture)), is_deep)
            if seen:
                known = replace(known, intensity_range=self._range_for([each for each in seen if each]))
        if not known.knows_alpha:

            def look(each: Opened) -> tuple[bool, float | None]:
                return is_measured_band(each.picture), shape_brightness(each.picture, known.intensity_range)

            looks = self._measure(rows, look, has_alpha)
            if 2 * sum(is_measured for is_measured, _ in looks) > len(looks):
                known = replace(known, ignore_alpha=True)
            elif looks:
                known = replace(known, background=choose_background([x for _, x in looks if x is not None]))
        self.preprocessing = known

    def _measure(
        self, rows: Rows, measure: Callable[[Opened], T], applies: Callable[[Picture], bool] = lambda _: True
    ) -> list[T]:
        def work(_: Rows, raws: Iterable[Raw]) -> list[T]:
            found = []
            for raw in raws:
                with suppress(Unreadable):
                    if applies((opened := open_picture(raw, SIDE)).picture):
                        found.append(measure(opened))
            return found

        return list(chain.from_iterable(map_batches(self.store, rows, work)))


def _spread(rows: Rows, most: int = _SURVEYED_IMAGES) -> Rows:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
