"""Writes the kept results into docs/method/ensemble.md."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.ensemble.pools import PUBLIC, TRAINED_ON
from benchmarks.corpus import RESULTS, points, read_rows, rewrite_table

POOLS = (*PUBLIC, *TRAINED_ON)

_loss, _share = partial(points, digits=2), "{:.0%}".format
_ROUNDS, _MORE = "50 in rounds", "100 in rounds"

Column = tuple[str, str, Callable[[float], str]]  # the kind of row, its key, and how it is shown

_CHOICES: dict[str, Column] = {
    "loss, five rounds of 10": (_ROUNDS, "loss", _loss),
    "one round of 50": ("50 at once", "loss", _loss),
    "Model Selector, 50 rounds of 1": (_ROUNDS, "model_selector_loss", _loss),
    "50 random labels alone": (_ROUNDS, "random_labels_loss", _loss),
    "the triple's loss, 100 labels": (_MORE, "triple_loss", _loss),
    "the top three by 100 random labels": (_MORE, "random_top_three_loss", _loss),
    "the triple's error": (_MORE, "triple_error", points),
    "settled after 100": (_MORE, "settled", _share),
    "wrongly so": (_MORE, "wrongly_settled", _share),
}
_INTERVALS: dict[str, Column] = {
    "inside, 50 asked for": (_ROUNDS, "inside", _share),
    "their width": (_ROUNDS, "width", points),
    "Wilson's at 50": (_ROUNDS, "wilson_width", points),
    "inside, 100 asked for": (_MORE, "inside", _share),
    "width": (_MORE, "width", points),
    "Wilson's at 100": (_MORE, "wilson_width", points),
    "the triple inside": (_MORE, "triple_inside", _share),
    "inside, 100 random": ("100 random", "inside", _share),
}
_UNLABELLED = {
    "error": ("error", points),
    "the majority's error": ("majority_error", points),
    "inside": ("inside", _share),
    "median width": ("width", points),
    "loss": ("loss", points),
    "the triple's loss": ("triple_loss", points),
    "the majority's top three": ("majority_triple_loss", points),
    "the triple's error": ("triple_error", points),
}


def run(_: Path) -> None:
    results = {(row["pool"], row["labels"]): row for row in read_rows(RESULTS / "ensemble_labelled.csv")}
    results |= {(row["pool"], row["members"]): row for row in read_rows(RESULTS / "ensemble_unlabelled.csv")}

    def row(name: str, pools: Sequence[str], columns: dict[str, Column]) -> list[str]:
        means = (
            show(fmean(float(results[pool, kind][key]) for pool in pools))
            for kind, key, show in columns.values()
        )
        return [name, *means]

    def write(name: str, columns: dict[str, Column], *summaries: list[str]) -> None:
        rows = [
            *(row(pool, [pool], columns) for pool in POOLS),
            *summaries,
            row("**mean of all**", POOLS, columns),
        ]
        rewrite_table("method/ensemble.md", name, [["pool", *columns], *rows])

    def unlabelled(members: str) -> dict[str, Column]:
        return {title: (members, *column) for title, column in _UNLABELLED.items()}

    write("choices", _CHOICES, row("mean of the first six", POOLS[:6], _CHOICES))
    write("intervals", _INTERVALS)
    parts = {
        "10": "of sub-pools of 10",
        "5": "of sub-pools of 5",
        "checkpoints": "with a majority of checkpoints",
    }
    write(
        "unlabelled",
        unlabelled("all"),
        *(row(f"mean {words}", POOLS, unlabelled(kind)) for kind, words in parts.items()),
    )
