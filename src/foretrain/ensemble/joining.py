"""Lines up the members' samples, by id where they have one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.outputs import Output


def join(outputs: list[Output], findings: list[Finding]) -> tuple[Sequence, list[np.ndarray | slice]]:
    """The samples' ids (else their row numbers), and where each member's rows go among them."""
    first = outputs[0]
    ids, rows = number_ids({output.source: output.ids for output in outputs if output.ids is not None})
    if all(np.array_equal(own, np.arange(len(ids))) for own in rows.values()):
        if odd := next((output for output in outputs if len(output) != len(first)), None):
            raise InputError(
                f"{odd.source} has {len(odd):,} samples, but {first.source} has {len(first):,}. "
                "Give them the same samples in the same order, or an id column each."
            )
        return ids or range(len(first)), [slice(None)] * len(outputs)
    if unnamed := [output.source for output in outputs if output.ids is None]:
        raise InputError(f"{unnamed[0]} has no ids, and the other files differ in theirs. Add an id column.")
    for source, own in rows.items():
        if len(own) < len(ids):
            missing = listed(ids[row] for row in np.flatnonzero(np.bincount(own, minlength=len(ids)) == 0))
            message = f"{source} lacks {len(ids) - len(own):,} of the {len(ids):,} ids: {missing}."
            if 2 * len(own) <= len(ids):
                raise InputError(f"{message} Run every model on the same samples, with the same ids.")
            findings.append(Finding(message, "They count as abstentions.", warning=True))
    return ids, [rows[output.source] for output in outputs]


def number_ids(by_source: dict[str, pa.Array]) -> tuple[list[str], dict[str, np.ndarray]]:
    """All the ids in order of appearance, and each source's as positions among them."""
    if not by_source:
        return [], {}
    for source, own in by_source.items():
        if own.null_count:
            row = own.to_pylist().index(None) + 1
            raise InputError(f"{source} has no id in row {row:,} below the header. Fill it in.")
    encoded = pa.chunked_array(list(by_source.values())).dictionary_encode().chunks
    ids = encoded[0].dictionary.to_pylist()
    rows = {source: np.from_dlpack(own.indices) for source, own in zip(by_source, encoded, strict=True)}
    for source, own in rows.items():
        if repeated := listed(ids[row] for row in np.flatnonzero(np.bincount(own) > 1)):
            raise InputError(f"{source} repeats ids: {repeated}. Keep one row for each sample.")
    return ids, rows
