"""Lines up the members' samples and classes."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.inputs.columns import Coded, Kind, Predictions
from foretrain.ensemble.votes import ABSTAINED, Probabilities, Votes

_BLOCK_CELLS = 4_000_000
_LEAST_LONE_ANSWERS = 10
_MOST_NAMED = 5
STRAY_MARKS = ".,;: "


def join(members: list[Predictions], findings: list[Finding]) -> tuple[Sequence, list[np.ndarray | slice]]:
    """The samples' ids (else their row numbers), and where each member's rows go among them."""
    first = members[0]
    ids, rows = _number_ids({member.source: member.ids for member in members if member.ids is not None})
    if all(np.array_equal(own, np.arange(len(ids))) for own in rows.values()):
        if odd := next((member for member in members if len(member) != len(first)), None):
            raise InputError(
                f"{odd.source} has {len(odd):,} samples, but {first.source} has {len(first):,}. "
                "Give them the same samples in the same order, or an id column each."
            )
        return ids or range(len(first)), [slice(None)] * len(members)
    if unnamed := [member.source for member in members if member.ids is None]:
        raise InputError(f"{unnamed[0]} has no ids, and the other files differ in theirs. Add an id column.")
    for source, own in rows.items():
        if len(own) < len(ids):
            missing = listed(ids[row] for row in np.flatnonzero(np.bincount(own, minlength=len(ids)) == 0))
            message = f"{source} lacks {len(ids) - len(own):,} of the {len(ids):,} ids: {missing}."
            if 2 * len(own) <= len(ids):
                raise InputError(
                    f"{message} Run every model on the same samples, with the same ids. "
                    "If it holds true labels, give it its own --labels."
                )
            findings.append(Finding(message, "They count as samples that it did not answer.", warning=True))
    return ids, [rows[member.source] for member in members]


def _number_ids(by_source: dict[str, pa.Array]) -> tuple[list[str], dict[str, np.ndarray]]:
    """All the ids in order of appearance, and each source's as positions among them."""
    if not by_source:
        return [], {}
    encoded = pa.chunked_array(list(by_source.values())).dictionary_encode().chunks
    ids = encoded[0].dictionary.to_pylist()
    rows = {source: np.from_dlpack(own.indices) for source, own in zip(by_source, encoded, strict=True)}
    for source, own in rows.items():
        if repeated := listed(ids[row] for row in np.flatnonzero(np.bincount(own) > 1)):
            raise InputError(f"{source} repeats ids: {repeated}. Keep one row for each sample.")
    return ids, rows


def gather(members: list[Predictions], kind: Kind | None, findings: list[Finding]) -> Votes:
    ids, places = join(members, findings)
    _check_unnamed_columns(members)
    answers, offsets = zip(*map(_top_answers, members), strict=True)
    if kind is None and all(member.matrix is None for member in members):
        answers = _without_minus_one(answers, findings)
    answers = _without_stray_marks(answers, findings)
    classes, numbers = _number_classes(answers)
    votes = np.full((len(members), len(ids)), ABSTAINED, np.int16 if len(classes) < 2**15 else np.int32)
    scores = []
    for row, member, said, offset, place in zip(votes, members, answers, offsets, places, strict=True):
        own_classes = np.array([numbers[value] for value in said.values], votes.dtype)
        row[place] = np.take(own_classes, said.codes)
        if member.matrix is not None:
            rows, columns = np.full(len(ids), ABSTAINED, np.int32), np.full(len(classes) + 1, ABSTAINED)
            rows[place], columns[own_classes[:-1]] = np.arange(len(member)), np.arange(len(own_classes) - 1)
            scores.append(Probabilities(member.matrix, rows, columns, offset))
    if votes.max() == ABSTAINED:
        raise InputError(f"{members[0].source} has no predictions: every cell is empty. Export it again.")
    _check_vocabularies(members, answers, numbers)
    if 0 < len(scores) < len(members):
        findings.append(
            Finding("Only some members gave probabilities, so each votes for its likeliest class.")
        )
    names = [member.name for member in members]
    findings += _lone_classes(names, votes, classes)
    return Votes(names, ids, classes, numbers, votes, scores if len(scores) == len(members) else [])


def _top_answers(member: Predictions) -> tuple[Coded, np.ndarray | None]:
    """Each row's likeliest class and, for logits, the log of its softmax's denominator."""
    if member.matrix is None:
        assert member.answers is not None
        return member.answers, None
    width = member.matrix.shape[1]
    codes, offsets, step = [], [], max(1, _BLOCK_CELLS // width)
    nothing = -np.inf if member.kind == "logits" else 0.0
    for start in range(0, len(member), step):
        block = np.fmax(member.matrix[start : start + step], nothing, dtype=np.float32)
        peak = block.max(axis=1)
        codes.append(np.where(peak > nothing, block.argmax(axis=1), width))
        if member.kind == "logits":
            peak[peak == nothing] = 0
            offsets.append(peak + np.log(np.exp(block - peak[:, None]).sum(axis=1).clip(1)))
    names = member.classes or [str(column) for column in range(width)]
    return Coded([*names, None], np.concatenate(codes)), np.concatenate(offsets) if offsets else None


def _without_minus_one(answers: tuple[Coded, ...], findings: list[Finding]) -> tuple[Coded, ...]:
    """Beside classes that are numbered from 0, -1 is how Snorkel and others write no answer."""
    values = {value for said in answers for value in said.values if value}
    if not ({"-1", "0"} <= values and len(values) > 2 and all(map(str.isdecimal, values - {"-1"}))):
        return answers
    findings.append(Finding("Took -1 as no answer.", "If it is a class, pass --kind classes.", warning=True))
    return tuple(Coded([None if one == "-1" else one for one in said.values], said.codes) for said in answers)


def _without_stray_marks(answers: tuple[Coded, ...], findings: list[Finding]) -> tuple[Coded, ...]:
    """`cat.` is `cat`, where that is ten times as common."""
    values = {value for said in answers for value in said.values if value}
    marked = {
        one: bare for one in sorted(values) if (bare := one.rstrip(STRAY_MARKS)) != one and bare in values
    }
    counts: Counter[str | None] = Counter()
    for said in answers if marked else ():
        counts.update(dict(zip(said.values, np.bincount(said.codes).tolist(), strict=False)))
    mended: dict[str | None, str] = {
        one: bare for one, bare in marked.items() if 10 * counts[one] <= counts[bare]
    }
    if mended:
        message = f"Read {listed(mended)} as {listed(mended.values())}, since only stray punctuation differs."
        findings.append(Finding(message, warning=True))
    return tuple(Coded([mended.get(one, one) for one in said.values], said.codes) for said in answers)


def _number_classes(answers: Sequence[Coded]) -> tuple[list[str], dict[str | None, int]]:
    """`Cat` and `cat`, `07` and `7`, or `True` and `1`, are one class unless two members tell them apart."""
    vocabularies = [set(filter(None, said.values)) for said in answers]
    loose = {value: loosely(value) for value in sorted(set().union(*vocabularies))}
    telling_apart = [len({loose[value] for value in values}) < len(values) for values in vocabularies]
    if sum(telling_apart) >= min(2, len(vocabularies)):
        loose = {value: value for value in loose}
    spelling = {key: value for value, key in reversed(loose.items())}
    classes = sorted(spelling.values(), key=lambda value: (len(value), value))
    positions = {loose[value]: position for position, value in enumerate(classes)}
    return classes, {None: ABSTAINED, **{value: positions[key] for value, key in loose.items()}}


def loosely(value: str) -> str:
    value = unicodedata.normalize("NFKC", value).casefold()
    if value.isdecimal():
        return value.lstrip("0") or "0"
    return {"true": "1", "false": "0"}.get(value, value)


def _lone_classes(names: list[str], votes: np.ndarray, classes: list[str]) -> Iterator[Finding]:
    """A class that only one member gives is misnamed or means "none" if common, and a slip if rare."""
    counts = np.stack([np.bincount(row + 1, minlength=len(classes) + 1)[1:] for row in votes])
    usual = np.median(np.repeat(counts.mean(axis=0), (counts > 0).sum(axis=0)))
    common = counts >= max(_LEAST_LONE_ANSWERS, votes.shape[1] / len(classes) / 4)
    odd = (counts > 0) & (counts == counts.sum(axis=0)) & (common | (counts <= usual / 5))
    for member in np.flatnonzero(odd.any(axis=1))[:_MOST_NAMED]:
        own = listed(classes[number] for number in np.flatnonzero(odd[member]))
        yield Finding(
            f"Only {names[member]} ever answers {own}.",
            "If it is mistyped, or the others call it something else, rename it; if it means no answer, "
            "leave it empty.",
            warning=True,
        )


def _check_unnamed_columns(members: list[Predictions]) -> None:
    widths = {
        one.matrix.shape[1]: one.source for one in members if one.matrix is not None and not one.classes
    }
    if len(widths) > 1:
        sizes = "; ".join(f"{source} has {width}" for width, source in widths.items())
        raise InputError(
            f"The members have different numbers of classes, and no names to align them by: {sizes}. "
            "Give them the same columns, or use tables with a class name above each column."
        )


def _check_vocabularies(
    members: list[Predictions], answers: Sequence[Coded], numbers: dict[str | None, int]
) -> None:
    vocabularies = [{numbers[value]: value for value in said.values if value} for said in answers]
    widest = max(range(len(members)), key=lambda member: len(vocabularies[member]))
    for member, vocabulary in zip(members, vocabularies, strict=True):
        if len(vocabulary) > 1 and vocabulary.keys().isdisjoint(vocabularies[widest]):
            raise InputError(
                f"{member.source}: the classes of {member.name} ({listed(vocabulary.values(), 3)}) are "
                f"none of those of {members[widest].name} ({listed(vocabularies[widest].values(), 3)}). "
                "Name the classes alike, or remove the column if it is not a model's."
            )
