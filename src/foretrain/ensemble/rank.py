"""Rank classifiers or embeddings, and their ensembles, without labels."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.arguments import checked_seed
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.assessment import CONSTANT, UNINFORMATIVE, Assessment
from foretrain.ensemble.bound import ClassSizes, certify
from foretrain.ensemble.calibration import Calibration, shipped
from foretrain.ensemble.cells import count_cells
from foretrain.ensemble.classifiers import Classifiers
from foretrain.ensemble.embeddings import Embeddings
from foretrain.ensemble.outputs import Kind
from foretrain.ensemble.packing import Histogram, histogram
from foretrain.ensemble.reading import read_outputs
from foretrain.ensemble.results import Ensemble, Member, Ranking
from foretrain.ensemble.selection import best_ensembles
from foretrain.ensemble.votes import gather

# An ensemble is worth having if it adds this much accuracy, or removes this share of the errors.
_WORTHWHILE_GAIN = 0.01
_WORTHWHILE_SHARE = 0.25


def rank_ensembles(
    predictions: Any,
    *,
    size: int | None = None,
    labels: Any = None,
    class_sizes: ArrayLike | None = None,
    class_size: int | None = None,
    max_class_size: int | None = None,
    rank_by: Literal["accuracy", "bound"] = "accuracy",
    kind: Kind | None = None,
    top: int = 100,
    seed: int = 0,
    calibration: Calibration | None = None,
    progress: Progress = silent,
) -> Ranking:
    """Estimate each member's accuracy, and find the `top` ensembles of `size` members (by default three).

    `predictions` is a mapping from names to arrays of classes (samples,), of probabilities (samples, classes)
    or of embeddings (samples, dimensions); a data frame; or one or more paths. `labels` gives a random few
    true classes: a mapping from id or row number, a path, or an array with None or NaN for the rest.
    Any of the three ways to give class sizes adds the combinatorial bound.
    """
    seed = checked_seed(seed)
    if rank_by not in ("accuracy", "bound") or top < 1:
        raise InputError("Rank by accuracy or by bound, and keep at least one ensemble.")
    findings: list[Finding] = []
    progress("Reading", 0, 1)
    outputs = read_outputs(predictions, kind, findings)
    size = min(3, len(outputs)) if size is None else size
    if len(outputs) < 2:
        raise InputError(
            f"{outputs[0].source} is one model's output. Give a column or a file for each of several."
        )
    if not 1 <= size <= len(outputs):
        raise InputError(
            f"Cannot choose {size} of {len(outputs)} members. Give a --size from 1 to {len(outputs)}."
        )
    if rank_by == "bound" and class_sizes is class_size is max_class_size is None:
        raise InputError("--rank-by bound needs --class-size, --class-sizes or --max-class-size. Give one.")

    embedded = [output for output in outputs if output.kind == "embeddings"]
    pool: Assessment
    if not embedded:
        pool = Classifiers(gather(outputs, findings), labels, calibration or shipped(), seed)
        known = ClassSizes.of(len(pool.ids), class_sizes, class_size, max_class_size)
    elif len(embedded) < len(outputs) or labels is not None:
        raise InputError(
            f"{embedded[0].source} looks like an embedding, since its rows do not sum to 1. Embeddings "
            "go with neither predictions nor labels. If it holds class scores, pass --kind logits."
        )
    else:
        known = ClassSizes.of(len(outputs[0]), class_sizes, class_size, max_class_size)
        pool = Embeddings(outputs, known, seed, progress)

    settings = {"size": size, "rank_by": rank_by, "top": top}
    return _ranked(pool, known, [*findings, *_notes(pool), *pool.findings], seed, settings, progress)


def _ranked(
    pool: Assessment,
    known: ClassSizes | None,
    findings: list[Finding],
    seed: int,
    settings: dict[str, Any],
    progress: Progress,
) -> Ranking:
    size, by_bound = settings["size"], settings["rank_by"] == "bound"
    order = sorted(range(len(pool.names)), key=lambda member: -pool.accuracies[member].value)
    alone = [
        accuracy.value * share
        for accuracy, share in zip(pool.accuracies, pool.answered / pool.answered.max(), strict=True)
    ]
    by_merit = sorted(order, key=lambda member: (member not in pool.eligible, -alone[member]))
    candidates = by_merit if by_bound else by_merit[: max(size, len(pool.eligible))]
    if len(pool.eligible) < size and not by_bound:
        message = (
            f"Only {len(pool.eligible)} of the members are worth combining, so others fill the ensemble."
        )
        findings.insert(0, Finding(message, "Choose a smaller --size.", warning=True))
    answers = pool.answers(known.count(len(pool.ids)), size) if known else np.empty(0)

    def cells(members: Sequence[int]) -> Histogram:
        return histogram(count_cells(answers[member] for member in members))

    def bounds(ensembles: np.ndarray) -> np.ndarray:
        return np.array([known.upper_limit(cells(members)) for members in ensembles if known])

    scores = best_ensembles(candidates, size, bounds if by_bound else pool.score, progress)
    kept = list(scores)[: settings["top"]]
    values = pool.score(np.array(kept)).tolist() if by_bound else [scores[members] for members in kept]
    ensembles = [
        Ensemble(
            members=[pool.names[member] for member in sorted(members, key=order.index)],
            accuracy=accuracy,
            bound=certify(cells(members), known) if known else None,
        )
        for members, accuracy in zip(kept, pool.intervals(np.array(kept), values), strict=True)
    ]
    if by_bound:
        message = "The bound is a poor way to rank: it favours members that agree, and a constant one most."
        findings.insert(
            0, Finding(message, "Leave out --rank-by to rank by estimated accuracy.", warning=True)
        )
    else:
        ensembles.sort(key=lambda ensemble: -ensemble.accuracy.value)
    single = by_merit[0]
    gain = pool.gain(tuple(map(pool.names.index, ensembles[0].members)), single)
    return Ranking(
        seed=seed,
        settings=settings,
        kind=pool.kind,
        samples=len(pool.ids),
        labelled=pool.labelled,
        members=[_member(pool, member) for member in order],
        ensembles=ensembles,
        possible=math.comb(len(candidates), size),
        scored=len(scores),
        best_single=pool.names[single],
        single_is_as_good=bool(gain <= min(_WORTHWHILE_GAIN, _WORTHWHILE_SHARE * (1 - alone[single]))),
        comparable=pool.comparable,
        findings=findings,
        agreement=pool.agreement[np.ix_(order, order)],
        pool=pool,
    )


def _member(pool: Assessment, member: int) -> Member:
    original = pool.original[member]
    return Member(
        name=pool.names[member],
        accuracy=pool.accuracies[member],
        answered=float(pool.answered[member]),
        fault=pool.faults.get(member),
        copy_of=None if original == member else pool.names[original],
    )


def _notes(pool: Assessment) -> Iterator[Finding]:
    for fault in (CONSTANT, UNINFORMATIVE):
        if names := [pool.names[member] for member, found in pool.faults.items() if found == fault]:
            yield Finding(
                f"{fault.capitalize()}, and given no weight: {listed(names)}.",
                "Check how they were run.",
                warning=True,
            )
    members = [_member(pool, member) for member in range(len(pool.names))]
    if copies := [f"{one.name} (of {one.copy_of})" for one in members if one.copy_of and not one.fault]:
        yield Finding(
            f"Copies or near copies, and given no extra weight: {listed(copies)}.",
            "If they are different models, these samples are too few or too easy to tell them apart.",
            warning=True,
        )
    if abstaining := [one.name for one in members if one.answered < 1]:
        yield Finding(
            f"Abstained on some samples: {listed(abstaining)}.",
            "A member's accuracy is on those that it answered; an ensemble's is on all that any member did.",
        )
