"""What a reader finds in a source, before any image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from foretrain.core.result import Finding
from foretrain.data.dataset import Skipped
from foretrain.data.stores import Joined, Store
from foretrain.data.trees import Files


@dataclass(frozen=True)
class Listing:
    layout: str  # in words, for the user
    store: Store
    labels: list[str]  # a class name for each row, empty where there is none
    splits: list[str]  # a split's name for each row, empty where there is none
    declared: tuple[str, ...] = ()  # the classes, if the source gives them an order
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    missing: list[Skipped] = field(default_factory=list)  # images that the source names but does not hold


def join(parts: Sequence[Listing]) -> Listing:
    stores = [part.store for part in parts]
    files = [store for store in stores if isinstance(store, Files)]
    store: Store = Joined(stores, [len(part.labels) for part in parts])
    if len(files) == len(stores) and len({each.tree for each in files}) == 1:  # an archive is then read once
        store = Files(files[0].tree, [name for each in files for name in each.names])
    return Listing(
        parts[0].layout,
        store,
        list(chain.from_iterable(part.labels for part in parts)),
        list(chain.from_iterable(part.splits for part in parts)),
        tuple(dict.fromkeys(name for part in parts for name in part.declared)),
        list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        [skipped for part in parts for skipped in part.skipped],
        [missing for part in parts for missing in part.missing],
    )
