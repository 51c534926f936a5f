"""All members' predictions on the same samples and in the same classes."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.ballots import ABSTAINED, Ballots
from foretrain.ensemble.columns import Coded
from foretrain.ensemble.joining import join
from foretrain.ensemble.outputs import Output
from foretrain.ensemble.reading import read_outputs

_BLOCK_CELLS = 4_000_000
_MOST_SAMPLES = 100_000
_MOST_CELLS = 40_000_000
_LEAST_LONE_ANSWERS = 10


@dataclass(frozen=True)
class _Scores:
    """A member's probabilities, left where they are: a large file is only mapped."""

    matrix: np.ndarray
    rows: np.ndarray  # of each sample
    columns: np.ndarray  # of each class, or ABSTAINED
    offsets: np.ndarray | None  # for logits, what turns each row into log probabilities

    def at(self, samples: np.ndarray, classes: np.ndarray) -> np.ndarray:
        rows, columns = self.rows[samples], self.columns[classes]
        found = self.matrix[rows, columns].astype(np.float32)
        found = found if self.offsets is None else np.exp(found - self.offsets[rows])
        return np.where((rows != ABSTAINED) & (columns != ABSTAINED), np.nan_to_num(found), 0)


@dataclass(frozen=True)
class Votes:
    names: list[str]
    ids: Sequence
    classes: list[str]
    numbers: dict[str | None, int]  # every spelling's position in `classes`
    votes: np.ndarray  # (members, samples)
    scores: list[_Scores]  # empty unless every member gave probabilities

    def ballots(self, rows: np.ndarray, *, merge: bool = False) -> Ballots:
        ballots = Ballots.of(self.votes, rows, merge=merge)
        if not self.scores:
            return ballots
        samples = ballots.per_option(ballots.samples)
        return replace(ballots, support=np.stack([one.at(samples, ballots.answers) for one in self.scores]))

    def answered_rows(self) -> np.ndarray:
        return np.flatnonzero(self.votes.max(axis=0) != ABSTAINED)

    def affordable_rows(self) -> int:
        """How many samples' ballots fit in a few hundred megabytes."""
        rows = self.answered_rows()
        if len(rows) * len(self.names) * min(len(self.names), len(self.classes)) <= _MOST_CELLS:
            return _MOST_SAMPLES
        trial = rows[:: max(1, len(rows) * len(self.names) // 10_000)]
        options = len(Ballots.of(self.votes, trial).answers) / len(trial)
        return int(min(_MOST_SAMPLES, _MOST_CELLS / (options * len(self.names))))

    def combined(self, members: Sequence[int]) -> list[str | None]:
        """The vote of `members` on every sample. A tie goes to the earliest of them."""
        combined = np.full(len(self.ids), ABSTAINED)
        rows, step = self.answered_rows(), self.affordable_rows()
        for start in range(0, len(rows), step):
            ballots = self.ballots(rows[start : start + step])
            winners = ballots.wins(np.array([members]))[0]
            backing = (
                np.arange(len(members), 0, -1, dtype=np.float32)[:, None] * ballots.chosen[list(members)]
            )
            standing = winners * (1 + backing.max(axis=0))
            won = (standing == ballots.per_option(ballots.per_sample(standing, np.maximum))) & (winners > 0)
            combined[ballots.per_option(ballots.samples)[won]] = ballots.answers[won]
        return Coded([*self.classes, None], combined).texts()


def read_classes(paths: Sequence[Path]) -> np.ndarray:
    """(members, samples) of class numbers. An abstention is one more answer."""
    outputs = read_outputs(paths, None, [])
    if embedded := [output.source for output in outputs if output.kind == "embeddings"]:
        raise InputError(f"{embedded[0]} looks like an embedding. For its bound, use `foretrain ensemble`.")
    return gather(outputs, []).votes


def gather(outputs: list[Output], findings: list[Finding]) -> Votes:
    ids, places = join(outputs, findings)
    _check_unnamed_columns(outputs)
    answers, offsets = zip(*map(_top_answers, outputs), strict=True)
    classes, numbers = _number_classes(answers)
    votes = np.full((len(outputs), len(ids)), ABSTAINED, np.int16 if len(classes) < 2**15 else np.int32)
    scores = []
    for row, output, said, offset, place in zip(votes, outputs, answers, offsets, places, strict=True):
        own_classes = np.array([numbers[value] for value in said.values], votes.dtype)
        row[place] = np.take(own_classes, said.codes)
        if output.matrix is not None:
            rows, columns = np.full(len(ids), ABSTAINED, np.int32), np.full(len(classes) + 1, ABSTAINED)
            rows[place], columns[own_classes[:-1]] = np.arange(len(output)), np.arange(len(own_classes) - 1)
            scores.append(_Scores(output.matrix, rows, columns, offset))
    if votes.max() == ABSTAINED:
        raise InputError(f"{outputs[0].source} has no predictions: every cell is empty. Export it again.")
    _check_vocabularies(outputs, answers, numbers)
    if 0 < len(scores) < len(outputs):
        findings.append(
            Finding("Only some members gave probabilities, so each votes for its likeliest class.")
        )
    names = [output.name for output in outputs]
    findings += _lone_classes(names, votes, classes)
    return Votes(names, ids, classes, numbers, votes, scores if len(scores) == len(outputs) else [])


def _top_answers(output: Output) -> tuple[Coded, np.ndarray | None]:
    """Each row's likeliest class and, for logits, the log of its softmax's denominator."""
    if output.matrix is None:
        assert output.answers is not None
        return output.answers, None
    width = output.matrix.shape[1]
    codes, offsets, step = [], [], max(1, _BLOCK_CELLS // width)
    nothing = -np.inf if output.kind == "logits" else 0.0
    for start in range(0, len(output), step):
        block = np.fmax(output.matrix[start : start + step], nothing, dtype=np.float32)
        peak = block.max(axis=1)
        codes.append(np.where(peak > nothing, block.argmax(axis=1), width))
        if output.kind == "logits":
            peak[peak == nothing] = 0
            offsets.append(peak + np.log(np.exp(block - peak[:, None]).sum(axis=1).clip(1)))
    names = output.classes or [str(column) for column in range(width)]
    return Coded([*names, None], np.concatenate(codes)), np.concatenate(offsets) if offsets else None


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
    """A class that one member often gives and no other ever does is likely misnamed, or means "none"."""
    votes = votes[:, :: 1 + votes.size // _BLOCK_CELLS]
    totals = np.bincount(votes[votes != ABSTAINED], minlength=len(classes))
    often = max(_LEAST_LONE_ANSWERS, votes.shape[1] / len(classes) / 4)
    for name, row in zip(names, votes, strict=True):
        counts = np.bincount(row[row != ABSTAINED], minlength=len(classes))
        if (own := (counts == totals) & (counts >= often)).any():
            yield Finding(
                f"Only {name} ever answers {listed(classes[number] for number in np.flatnonzero(own))}.",
                "If the others call it something else, rename it; if it means no answer, leave it empty.",
                warning=True,
            )


def _check_unnamed_columns(outputs: list[Output]) -> None:
    widths = {
        one.matrix.shape[1]: one.source for one in outputs if one.matrix is not None and not one.classes
    }
    if len(widths) > 1:
        sizes = "; ".join(f"{source} has {width}" for width, source in widths.items())
        raise InputError(
            f"The members have different numbers of classes, and no names to align them by: {sizes}. "
            "Give them the same columns, or use tables with a class name above each column."
        )


def _check_vocabularies(
    outputs: list[Output], answers: Sequence[Coded], numbers: dict[str | None, int]
) -> None:
    vocabularies = [{numbers[value]: value for value in said.values if value} for said in answers]
    widest = max(range(len(outputs)), key=lambda member: len(vocabularies[member]))
    for output, vocabulary in zip(outputs, vocabularies, strict=True):
        if len(vocabulary) > 1 and vocabulary.keys().isdisjoint(vocabularies[widest]):
            raise InputError(
                f"{output.source}: the classes of {output.name} ({listed(vocabulary.values(), 3)}) are "
                f"none of those of {outputs[widest].name} ({listed(vocabularies[widest].values(), 3)}). "
                "Name the classes alike, or remove the column if it is not a model's."
            )
