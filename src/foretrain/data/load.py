"""From any source to a Dataset: list it, choose the rows, and decode only those."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from foretrain.core.arguments import as_path, checked_seed, described, whole_number
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.data import holdout
from foretrain.data.dataset import Dataset, Origin, Rest, Skipped, Split
from foretrain.data.findings import (
    class_findings,
    group_findings,
    pixel_findings,
    sample_findings,
    skipped_findings,
    vet_classes,
    vet_failures,
)
from foretrain.data.images.decoder import Decoded, Decoder
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.data.labels import number_classes
from foretrain.data.limits import check_count
from foretrain.data.sampling import Integers, draw, quotas, sampled
from foretrain.data.shortcuts import shortcut_findings
from foretrain.data.sources.files import dataset_name
from foretrain.data.sources.listing import Groups, Listing, join
from foretrain.data.sources.options import Options
from foretrain.data.sources.read import read_source
from foretrain.data.splits import choose_splits, without_hidden


def load(
    source: Any,
    labels: Any = None,
    *,
    test: Any = None,
    seed: int = 0,
    max_train: int | None = None,
    max_test: int | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    label_pattern: str | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read a labelled image dataset at 32 px.

    `source` is a path; images, with their `labels`; `(x, y)`; `(x_train, y_train, x_test, y_test)`; a dict
    with those keys; a PyTorch or Hugging Face dataset; or a Dataset. `test` is a source for the test split.
    With no test split, a fifth of each class is held out. With `max_train` or `max_test`, only a seeded
    sample is decoded, which keeps every class and its share. Rows keep the source's order.
    """
    max_train = None if max_train is None else whole_number("max_train", max_train, 1)
    max_test = None if max_test is None else whole_number("max_test", max_test, 1)
    if not callable(progress):
        raise InputError(f"progress cannot be {described(progress)}. Give a function, or leave it out.")
    rng = np.random.default_rng(checked_seed(seed))
    if isinstance(source, Dataset):
        if labels is not None or test is not None:
            raise InputError("A Dataset has its own labels and test split. Give it alone.")
        return _sample_of(source, max_train, max_test, rng)

    path = as_path("The dataset", source) if isinstance(source, str | os.PathLike) else None
    where = str(path or "The dataset")
    columns = Options(image_column, label_column, split_column, group_column, label_pattern)
    listing = read_source(source, labels, columns, "" if test is None else "train")
    if test is not None:
        listing = join([listing, read_source(test, None, columns, "test")])
    check_count(where, len(listing.labels))
    vet_failures(where, listing.missing, len(listing.labels) + len(listing.missing))
    dataset = _decode(where, listing, max_train, max_test, rng, progress)
    return replace(dataset, name=dataset_name(path) if path else "dataset", source=path)


def _sample_of(
    whole: Dataset, max_train: int | None, max_test: int | None, rng: np.random.Generator
) -> Dataset:
    train, test = sampled(whole.train, max_train, rng), sampled(whole.test, max_test, rng)
    if train is whole.train and test is whole.test:
        return whole
    kept = [finding for finding in whole.findings if finding not in sample_findings(whole.train, whole.test)]
    return replace(whole, train=train, test=test, findings=(*kept, *sample_findings(train, test)))


def _decode(
    where: str,
    listing: Listing,
    max_train: int | None,
    max_test: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Dataset:
    names = without_hidden(listing.labels, listing.splits, listing.declared)
    classes, labels, findings = number_classes(where, names, listing.declared)
    choice = choose_splits(where, listing.splits, labels, listing.origin)
    findings = listing.findings + findings + choice.findings
    group_names, groups = _number_groups(listing.groups)
    group_column = listing.groups.column if listing.groups else ""

    def count(rows: Integers) -> Integers:
        return np.bincount(labels[rows], minlength=len(classes))

    has_test = len(choice.test) > 0
    test_counts = count(choice.test) if has_test else holdout.test_counts(count(choice.train))
    train_counts = count(choice.train) - (0 if has_test else test_counts)
    vet_classes(where, classes, train_counts, test_counts)
    train_taken, test_taken = quotas(train_counts, max_train), quotas(test_counts, max_test)
    pools = [(choice.train, train_taken), (choice.test, test_taken)]
    if not has_test:
        pools = [(choice.train, train_taken + test_taken)]

    decoder = Decoder(listing.store, Preprocessing())
    wanted = [rows[draw(labels[rows], taken, rng)] for rows, taken in pools]
    try:
        decoded = decoder.gather(wanted, progress)
    except MemoryError:
        raise InputError(
            f"{where} is too large for the free memory, at 3 kB an image. Use a part of it, or max_train."
        ) from None
    failures = sorted(decoded[0].failures.items())
    unreadable = [Skipped(listing.store.name(row), cause) for row, cause in failures]
    vet_failures(where, unreadable, sum(map(len, wanted)))

    def split_of(part: Decoded, pool: Integers) -> Split:
        own_groups = None if groups is None else groups[part.rows]
        split = Split(
            part.images, labels[part.rows], Origin(part.rows, decoder), None, len(classes), own_groups
        )
        undecoded = np.setdiff1d(pool, part.rows, assume_unique=True)
        split = split if part.read.all() else _compacted(split, part.read)
        return replace(split, rest=Rest(count(undecoded), undecoded) if len(undecoded) else None)

    if has_test:
        train, test = split_of(decoded[0], choice.train), split_of(decoded[1], choice.test)
        if groups is not None:
            findings += group_findings(group_column, groups[choice.train], groups[choice.test])
    else:
        pool = split_of(decoded[0], choice.train)
        held, finding = holdout.hold_out_for_test(pool, test_taken, group_column, rng, progress)
        test = pool.subset(held)
        train = _compacted(pool, ~held)
        train = sampled(_with_rest(train, train_counts - train_taken), max_train, rng)
        test = sampled(_with_rest(test, test_counts - test_taken), max_test, rng)
        findings.append(replace(finding, message=f"{listing.origin} {finding.message}".lstrip()))
    vet_classes(where, classes, train.class_counts, test.class_counts)

    skipped = (*unreadable, *listing.missing, *listing.skipped)
    findings += skipped_findings(skipped) + class_findings(classes, train, test, held_out=not has_test)
    findings += pixel_findings(decoder.preprocessing, decoder.bands) + sample_findings(train, test)
    sizes = np.concatenate([part.sizes[part.read] for part in decoded])
    findings += shortcut_findings(
        classes,
        np.concatenate([labels[part.rows[part.read]] for part in decoded]),
        sizes,
        np.concatenate([part.signatures[part.read] for part in decoded]),
    )
    return Dataset(
        name="",
        classes=classes,
        train=train,
        test=test,
        findings=tuple(findings),
        skipped=skipped,
        layout=listing.layout,
        native_side=int(np.sort(sizes.min(axis=1))[len(sizes) // 2]),
        preprocessing=decoder.preprocessing,
        group_names=group_names,
    )


def _number_groups(groups: Groups | None) -> tuple[tuple[str, ...], Integers | None]:
    """The groups' names, and each row's number among them. A row in no group gets a number of its own."""
    if groups is None:
        return (), None
    names = tuple(name for name in dict.fromkeys(groups.names) if name is not None)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return names, np.array([numbers.get(name, own) for own, name in enumerate(groups.names, len(names))])


def _compacted(split: Split, keep: np.ndarray) -> Split:
    """`split.subset(keep)` in the split's own memory, of which there may be gigabytes."""
    rows = np.flatnonzero(keep)
    for start in range(0, len(rows), 4096):
        some = rows[start : start + 4096]
        split.images[start : start + len(some)] = split.images[some]
    assert split.origin is not None
    origin = replace(split.origin, rows=split.origin.rows[rows])
    groups = None if split.groups is None else split.groups[rows]
    return Split(split.images[: len(rows)], split.labels[rows], origin, split.rest, split.n_classes, groups)


def _with_rest(split: Split, class_counts: Integers) -> Split:
    return replace(split, rest=Rest(class_counts) if class_counts.any() else None)
