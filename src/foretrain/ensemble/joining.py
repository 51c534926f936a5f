"""Lines up the members' samples, by id where they have one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.ensemble.columns import listed
from foretrain.ensemble.reading import Output


def join(outputs: list[Output], findings: list[Finding]) -> tuple[Sequence, list[np.ndarray | slice]]:
    """The samples' ids (else their row numbers), and where each member's rows go among them."""
    first = outputs[0]
    by_source = {output.source: output.ids for output in outputs if output.ids is not None}
    for source, ids in by_source.items():
        check_ids(source, ids)
    everyone = next(iter(by_source.values()), None)
    unnamed = next((output for output in outputs if output.ids is None), None)
    if all(ids == everyone for ids in by_source.values()):
        if odd := next((output for output in outputs if len(output) != len(first)), None):
            raise InputError(
                f"{odd.source} has {len(odd):,} samples, but {first.source} has {len(first):,}. "
                "Give them the same samples in the same order, or an id column each."
            )
        return everyone or range(len(first)), [slice(None)] * len(outputs)
    if unnamed:
        raise InputError(
            f"{unnamed.source} has no ids, and the other files differ in theirs. Add an id column."
        )
    positions: dict[str | None, int] = {}
    rows = {
        source: np.array([positions.setdefault(key, len(positions)) for key in ids])
        for source, ids in by_source.items()
    }
    for source, ids in by_source.items():
        if len(ids) < len(positions):
            present = set(ids)
            missing = listed(key for key in positions if key not in present)
            message = (
                f"{source} lacks {len(positions) - len(ids):,} of the {len(positions):,} ids: {missing}."
            )
            if 2 * len(ids) <= len(positions):
                raise InputError(f"{message} Run every model on the same samples, with the same ids.")
            findings.append(Finding(message, "They count as abstentions.", warning=True))
    return list(positions), [rows[output.source] for output in outputs]


def check_ids(source: str, ids: list[str | None]) -> None:
    distinct = set(ids)
    if None in distinct:
        raise InputError(f"{source} has no id in row {ids.index(None) + 1:,} below the header. Fill it in.")
    if len(distinct) < len(ids):
        repeated = listed(key for key, count in Counter(ids).items() if count > 1)
        raise InputError(f"{source} repeats ids: {repeated}. Keep one row for each sample.")
