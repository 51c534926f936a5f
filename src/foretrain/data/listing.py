"""What a reader finds in a source, before any image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from foretrain.core.result import Finding
from foretrain.data.dataset import Skipped
from foretrain.data.stores import Joined, Store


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


def join(parts: Sequence[Listing], layout: str = "") -> Listing:
    return Listing(
        layout or parts[0].layout,
        Joined([part.store for part in parts], [len(part.labels) for part in parts]),
        list(chain.from_iterable(part.labels for part in parts)),
        list(chain.from_iterable(part.splits for part in parts)),
        tuple(dict.fromkeys(name for part in parts for name in part.declared)),
        list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        [skipped for part in parts for skipped in part.skipped],
        [missing for part in parts for missing in part.missing],
    )
