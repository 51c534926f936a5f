"""Rank classifiers or embeddings, and their ensembles, with no labels or a few."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.arguments import as_path, checked_seed, choice, whole_number
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.accuracy import Calibration, shipped
from foretrain.ensemble.agreement import CONSTANT, UNINFORMATIVE
from foretrain.ensemble.bound.certify import ClassSizes, certify
from foretrain.ensemble.bound.packing import Histogram, count_cells, histogram
from foretrain.ensemble.classifiers import Classifiers
from foretrain.ensemble.embeddings import Embeddings
from foretrain.ensemble.inputs.align import gather
from foretrain.ensemble.inputs.columns import Kind, Predictions
from foretrain.ensemble.inputs.labels import rounds_of
from foretrain.ensemble.inputs.read import read_predictions
from foretrain.ensemble.learners import representative_count
from foretrain.ensemble.results import Ensemble, Member, Pool, Ranking, Recommendation

Members = tuple[int, ...]

# An ensemble is worth having if it adds this much accuracy, or removes this share of the errors.
_WORTHWHILE_GAIN = 0.01
_WORTHWHILE_SHARE = 0.25
_SETTLED = 0.95
_RIVALS = 48
_MOST_LISTED = 1500
_MOST_SCORED = 8000
_EXPLORED_LEADERS = 8
_BATCH = 250


def rank_ensembles(
    predictions: Any,
    *,
    size: int | None = None,
    labels: Any = None,
    class_sizes: ArrayLike | None = None,
    class_size: int | None = None,
    max_class_size: int | None = None,
    representatives: int | None = None,
    rank_by: Literal["accuracy", "bound"] = "accuracy",
    kind: Kind | None = None,
    top: int = 100,
    seed: int = 0,
    calibration: Calibration | None = None,
    progress: Progress = silent,
) -> Ranking:
    """Recommend the member or the ensemble of `size` members (by default three) to deploy, and rank the rest.

    `predictions` is a mapping from names to arrays of classes (samples,), of probabilities (samples, classes)
    or of embeddings (samples, dimensions); a data frame; or one or more paths. `labels` gives true classes,
    of random samples or of those that `Ranking.to_label` asked for: a mapping from id or row number, a table,
    a path, a list of those, or an array with None or NaN for the rest. Any of the three ways to give class
    sizes adds the combinatorial bound, for which embeddings classify by so many `representatives`.
    """
    seed, top = checked_seed(seed), whole_number("--top", top, 1)
    by_bound = choice("--rank-by", rank_by, ("accuracy", "bound")) == "bound"
    sized = not (class_sizes is class_size is max_class_size is None)
    if by_bound and not sized:
        raise InputError("--rank-by bound needs --class-size, --class-sizes or --max-class-size. Give one.")
    kind = None if kind is None else choice("--kind", kind, get_args(Kind))
    findings: list[Finding] = []
    progress("Reading", 0, 1)
    members, rounds = read_predictions(predictions, kind, findings), rounds_of(labels)
    _check_kinds(members, sized, bool(rounds), representatives is not None)
    size = min(3, len(members)) if size is None else whole_number("--size", size, 1, len(members))

    pool: Pool
    if members[0].kind == "embeddings":
        known = ClassSizes.of(len(members[0]), class_sizes, class_size, max_class_size)
        pool, answers = Embeddings(members, known, seed, progress), np.empty(0)
        if known:
            classes = known.count(len(pool.ids))
            usual = min(representative_count(classes, size), classes)
            representatives = whole_number(
                "--representatives", usual if representatives is None else representatives, 1, classes
            )
            answers = pool.answers(representatives, known.largest, rounds)
    else:
        pool = Classifiers(gather(members, kind, findings), rounds, calibration or shipped(), seed)
        known = ClassSizes.of(len(pool.ids), class_sizes, class_size, max_class_size)
        answers = pool.votes.votes

    def cells(members: Iterable[int]) -> Histogram:
        return histogram(count_cells(answers[member] for member in members))

    def bounds(ensembles: np.ndarray) -> np.ndarray:
        return np.array([known.upper_limit(cells(members)) for members in ensembles if known])

    ranked, order = _ranked_members(pool)
    candidates = sorted(order, key=lambda member: member not in pool.eligible)
    candidates = candidates if by_bound else candidates[: max(size, len(pool.eligible))]
    scored = np.array(list(_best_ensembles(candidates, size, bounds if by_bound else pool.score, progress)))
    intervals, answered = pool.intervals(scored[:top])
    ensembles = [
        Ensemble(
            members=[pool.names[member] for member in sorted(members, key=order.index)],
            accuracy=pool.accuracies[members[0]] if size == 1 else accuracy,
            answered=float(share),
            bound=certify(cells(members), known) if known else None,
        )
        for members, accuracy, share in zip(scored, intervals, answered, strict=False)
    ]
    recommended = _recommendation(pool, ranked[0], ensembles[0], scored[:_RIVALS])
    return Ranking(
        seed=seed,
        settings={
            "size": size,
            "rank_by": "bound" if by_bound else "accuracy",
            "top": top,
            "representatives": representatives,
        },
        recommended=recommended,
        kind=pool.kind,
        samples=len(pool.ids),
        labelled=pool.labelled,
        members=ranked,
        ensembles=ensembles,
        possible=math.comb(len(candidates), size),
        scored=len(scored),
        best_single=ranked[0].name,
        single_is_as_good=len(recommended.members) == 1,
        comparable=pool.comparable,
        findings=[*findings, *_notes(pool, ranked, size, by_bound), *pool.findings],
        agreement=pool.agreement[np.ix_(order, order)],
        pool=pool,
        rivals=scored[:_RIVALS],
        inputs=_paths([predictions, *(one for one in rounds if isinstance(one, str | os.PathLike))]),
    )


def _check_kinds(members: list[Predictions], sized: bool, labelled: bool, represented: bool) -> None:
    embedded = [member.source for member in members if member.kind == "embeddings"]
    if len(members) < 2:
        raise InputError(
            f"{members[0].source} is one model's output. Give a column or a file for each of several."
        )
    if embedded and (len(embedded) < len(members) or (labelled and not sized)):
        raise InputError(
            f"{embedded[0]} looks like an embedding, since its rows do not sum to 1. Embeddings do not go "
            "with predictions, and take labels only for the bound. If it holds class scores, pass "
            "--kind logits."
        )
    if represented and not (embedded and sized):
        raise InputError(
            "--representatives is for the bound of embeddings. Give those, and their class sizes."
        )


def _paths(given: Any, depth: int = 2) -> list[str]:
    """Absolute, so that they still name the inputs after a change of folder."""
    if isinstance(given, str | os.PathLike):
        return [os.path.realpath(as_path("A file", given))]
    parts = given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else ()
    return [path for part in parts for path in _paths(part, depth - 1)] if depth else []


def _ranked_members(pool: Pool) -> tuple[list[Member], list[int]]:
    """Best first, and their numbers. Those that answer under half as many samples as another come last."""
    count, sparse = len(pool.names), pool.answered < pool.answered.max() / 2
    order = sorted(range(count), key=lambda member: (sparse[member], -pool.accuracies[member].value))
    chances = [None] * count
    if isinstance(pool, Classifiers) and pool.labelled:
        possible = pool.possible_member_scores / pool.answered.clip(1e-9)[:, None] * ~sparse[:, None]
        chances = (possible >= possible.max(axis=0) - 1e-6).mean(axis=1).tolist()
    members = [
        Member(
            name=pool.names[member],
            accuracy=pool.accuracies[member],
            answered=float(pool.answered[member]),
            fault=pool.faults.get(member),
            copy_of=None if pool.original[member] == member else pool.names[pool.original[member]],
            chance_best=chances[member],
        )
        for member in order
    ]
    return members, order


def _recommendation(pool: Pool, single: Member, ensemble: Ensemble, rivals: np.ndarray) -> Recommendation:
    number = pool.names.index(single.name)
    handicap = min(_WORTHWHILE_GAIN, _WORTHWHILE_SHARE * (1 - single.accuracy.value))
    combine = pool.score(rivals[:1])[0] - pool.score(np.array([[number]]))[0] > handicap
    confidence = None
    if isinstance(pool, Classifiers) and pool.labelled:
        leads = pool.possible_leads(rivals, rivals[0] if combine else np.array([number]))
        leads[len(pool.names) :] -= handicap
        confidence = float(np.mean(leads.max(axis=0) + handicap * combine <= _WORTHWHILE_GAIN))
    names, chosen = (ensemble.members, ensemble) if combine else ([single.name], single)
    return Recommendation(names, chosen.accuracy, chosen.answered, confidence, (confidence or 0) >= _SETTLED)


def _notes(pool: Pool, members: list[Member], size: int, by_bound: bool) -> Iterator[Finding]:
    if by_bound:
        message = "The bound is a poor way to rank: it favours members that agree, and a constant one most."
        yield Finding(message, "Leave out --rank-by to rank by estimated accuracy.", warning=True)
    elif len(pool.eligible) < size:
        message = (
            f"Only {len(pool.eligible)} of the members are worth combining, so others fill the ensemble."
        )
        yield Finding(message, "Choose a smaller --size.", warning=True)
    for fault in (CONSTANT, UNINFORMATIVE):
        if names := listed(one.name for one in members if one.fault == fault):
            message = f"These members' outputs are {fault}, so they get no weight: {names}."
            yield Finding(message, "Check how they were run.", warning=True)
    if copies := listed(f"{one.name} (of {one.copy_of})" for one in members if one.copy_of and not one.fault):
        yield Finding(
            f"These members are copies or near copies of others, and count as one voice: {copies}.",
            "If they are different models, a few labels would tell them apart." * (not pool.labelled),
            warning=True,
        )
    if abstaining := listed(one.name for one in members if one.answered < 1):
        yield Finding(
            f"These members gave no answer for some samples: {abstaining}.",
            "Each accuracy is on the samples answered. Ensembles are ranked by how many they get right.",
        )


def _best_ensembles(
    candidates: Sequence[int], size: int, score: Callable[[np.ndarray], np.ndarray], progress: Progress
) -> dict[Members, float]:
    """The ensembles that were scored, best first. `candidates` are in order of merit on their own.

    The search starts from the best members, and swaps one member at a time in the leading ensembles until
    no swap improves on any of them.
    """
    scores: dict[Members, float] = {}
    possible = math.comb(len(candidates), size)

    def add(ensembles: Iterable[Iterable[int]]) -> list[Members]:
        new = [
            members for members in dict.fromkeys(map(tuple, map(sorted, ensembles))) if members not in scores
        ]
        for start in range(0, len(new), _BATCH):
            progress("Scoring ensembles", len(scores), min(possible, _MOST_SCORED))
            batch = new[start : start + _BATCH]
            scores.update(zip(batch, score(np.array(batch)).tolist(), strict=True))
        return sorted(scores, key=lambda members: -scores[members])

    if possible <= _MOST_LISTED:
        ranked = add(itertools.combinations(candidates, size))
    else:
        ranked, explored = add([candidates[:size]]), set()
        while len(scores) < _MOST_SCORED and (
            leader := next(
                (members for members in ranked[:_EXPLORED_LEADERS] if members not in explored), None
            )
        ):
            explored.add(leader)
            outside = [member for member in candidates if member not in leader]
            swaps = ({*leader, joining} - {leaving} for joining in outside for leaving in leader)
            ranked = add(itertools.islice(swaps, _MOST_LISTED))
    return {members: scores[members] for members in ranked}
