"""Pages for a ranking of ensembles and for the combinatorial bound."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from foretrain.core.result import Finding, Interval
from foretrain.ensemble.bound.certify import Bound
from foretrain.ensemble.results import Member, Ranking
from foretrain.report.page import (
    Block,
    Chart,
    Heading,
    Headline,
    Page,
    Paragraph,
    Table,
    percent,
    percent_range,
    view,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COMBINED_BY = {
    "classes": "plurality vote",
    "probabilities": "mean probability",
    "embeddings": "concatenating their embeddings",
}
_MOST_CHARTED = 30


@view.register
def _ranking_page(ranking: Ranking) -> Page:
    best, size, chosen = ranking.ensembles[0], ranking.settings["size"], ranking.recommended
    charted = min(len(ranking.members), _MOST_CHARTED)
    detail = (
        "a score to rank by"
        if ranking.kind == "embeddings"
        else f"90% interval {percent_range(chosen.accuracy)}"
    )
    detail += f", on the {percent(chosen.answered)} of samples that it answers" * (chosen.answered < 1)
    side = min(6.6, 2.2 + 0.3 * len(ranking.members))
    blocks: list[Block] = [
        Headline(
            f"{'Recommended' if ranking.comparable else 'A guess'}, {' + '.join(chosen.members)}",
            _value(ranking, chosen.accuracy),
            detail,
        ),
        *_reasons(ranking),
        *ranking.findings,
        Heading(f"Ensembles of {size}, by {_COMBINED_BY[ranking.kind]} ({_how_found(ranking)})"),
        _ensemble_table(ranking),
        Heading("Members"),
        Chart(
            "The best members, with their 90% intervals. The recommended ones are orange.",
            partial(_draw_members, ranking),
            (7.5, 0.9 + 0.19 * charted),
        ),
        _member_table(ranking),
        Chart(
            "How often two members give the same answer, best members first. A bright block is a group "
            "of members that answer alike, so combining them gains little.",
            partial(_draw_agreement, ranking),
            (side + 0.9, side),
        ),
    ]
    if best.bound:
        blocks += [Heading("What the first ensemble's bound proves"), *_guarantees(best.bound)]
    return Page(f"{len(ranking.members)} members on {ranking.samples:,} samples", blocks)


@view.register
def _bound_page(bound: Bound) -> Page:
    detail = f"of {bound.perfect:,} if the cells matched the classes" if bound.perfect else ""
    blocks = [Headline("Combinatorial bound", _span(bound), detail), *bound.findings, *_guarantees(bound)]
    return Page(f"{bound.samples:,} samples in {bound.cells:,} cells", blocks)


def _reasons(ranking: Ranking) -> Iterator[Finding]:
    single, ensemble, chosen = ranking.members[0], ranking.ensembles[0], ranking.recommended
    if not ranking.comparable:
        yield Finding(
            "These predictions cannot show which member is best, so the order is a guess.", warning=True
        )
    elif len(ensemble.members) > 1 and ranking.single_is_as_good:
        rival = f"{' + '.join(ensemble.members)} ({percent(ensemble.accuracy.value)})"
        yield Finding(
            f"The best single model, {single.name}, is enough: the first ensemble, {rival}, adds too little."
        )
    elif len(ensemble.members) > 1:
        yield Finding(
            f"The best single model, {single.name} ({percent(single.accuracy.value)}), is likely worse."
        )
    if chosen.confidence is not None:
        yield Finding(
            f"The chance that no other choice is better by over a point is {_chance(chosen.confidence)}.",
            "More labels are unlikely to change it."
            if chosen.settled
            else "More labels may change it: add --to-label 10.",
        )


def _chance(share: float) -> str:
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _value(ranking: Ranking, accuracy: Interval) -> str:
    return "unknown" if accuracy.width == 1 and ranking.kind != "embeddings" else percent(accuracy.value)


def _figures(ranking: Ranking, accuracy: Interval) -> dict[str, str]:
    """Cells by their column's name."""
    if ranking.kind == "embeddings":
        return {"score": percent(accuracy.value)}
    return {"accuracy": _value(ranking, accuracy), "90% interval": percent_range(accuracy)}


def _table(rows: list[dict[str, str]], terminal_rows: int) -> Table:
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    return Table(columns, [[row[column] for column in columns] for row in rows], terminal_rows)


def _how_found(ranking: Ranking) -> str:
    if ranking.scored == ranking.possible:
        return f"{ranking.scored:,} scored"
    return f"a search scored {ranking.scored:,} of {ranking.possible:,}"


def _ensemble_table(ranking: Ranking) -> Table:
    rows = [
        {
            "members": " + ".join(one.members),
            **_figures(ranking, one.accuracy),
            "answered": percent(one.answered) if one.answered < 1 else "",
            "bound": _span(one.bound) if one.bound else "",
        }
        for one in ranking.ensembles
    ]
    return _table(rows, terminal_rows=5)


def _member_table(ranking: Ranking) -> Table:
    rows = [
        {
            "member": one.name,
            **_figures(ranking, one.accuracy),
            "chance of being best": "" if one.chance_best is None else _chance(one.chance_best),
            "note": _note(one),
        }
        for one in ranking.members
    ]
    return _table(rows, terminal_rows=12)


def _note(member: Member) -> str:
    fault = member.fault or (member.copy_of and f"copy of {member.copy_of}")
    return ", ".join(
        filter(None, [fault, f"answered {percent(member.answered)}" if member.answered < 1 else None])
    )


def _span(bound: Bound) -> str:
    return f"{bound.high:,}" if bound.low == bound.high else f"{bound.low:,} to {bound.high:,}"


def _guarantees(bound: Bound) -> Iterator[Block]:
    proved = bound.guarantees
    yield Paragraph("A cell is a group of samples that no member tells apart. Whatever the true classes are:")
    if proved.least_strays:
        share = percent(proved.least_strays / bound.samples)
        yield Finding(
            f"At least {proved.least_strays:,} samples ({share}) lie outside their class's main cell."
        )
    of_all = "" if proved.same_class_pairs is None else f" of the {proved.same_class_pairs:,}"
    yield Finding(f"At most {proved.most_pairs_kept:,}{of_all} same-class pairs share a cell.")
    if proved.least_false_pairs:
        yield Finding(f"At least {proved.least_false_pairs:,} different-class pairs share a cell.")
    if proved.most_correct is not None:
        yield Finding(
            f"If each class is given one cell, at most {proved.most_correct:,} samples are right.",
            "A vote merges cells, so it can do better.",
        )


def _label(member: Member) -> str:
    return member.name if len(member.name) <= 28 else f"{member.name[:10]}…{member.name[-17:]}"


def _draw_members(ranking: Ranking, axes: "Axes") -> None:
    members = ranking.members[:_MOST_CHARTED]
    for row, member in enumerate(members):
        colour = "C1" if member.name in ranking.recommended.members else "C0"
        if ranking.kind != "embeddings":
            axes.hlines(row, member.accuracy.low, member.accuracy.high, color=colour, alpha=0.4, linewidth=3)
        axes.plot(member.accuracy.value, row, "o", color=colour, markersize=5)
    axes.axvline(
        ranking.ensembles[0].accuracy.value, color="C1", linestyle="--", linewidth=1, label="best ensemble"
    )
    axes.set_yticks(range(len(members)), map(_label, members))
    axes.set_ylim(len(members) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:.1%}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _draw_agreement(ranking: Ranking, axes: "Axes") -> None:
    import numpy as np

    count = len(ranking.members)
    between = np.ma.masked_array(ranking.agreement, np.eye(count, dtype=bool))
    # A few poor members would otherwise take up the whole scale.
    image = axes.imshow(between, vmin=np.quantile(between.compressed(), 0.2), interpolation="none")
    axes.figure.colorbar(image, format="{x:.0%}", shrink=0.6, extend="min")
    rows = range(0, count, 1 + (count - 1) // 45)
    names, points = [_label(ranking.members[row]) for row in rows], min(9, 230 / len(rows))
    axes.set_yticks(rows, names, fontsize=points)
    axes.set_xticks(rows, names, fontsize=points, rotation=90)
    axes.tick_params(length=0)
