"""Writes the kept results into docs/method/ensemble.md and docs/papers/ensemble.md."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from benchmarks.accuracy.ensemble.pools import PUBLIC, TRAINED_ON
from benchmarks.corpus import RESULTS, points, read_rows, rewrite_table

POOLS = (*PUBLIC, *TRAINED_ON)
METHOD_PAGE, PAPER_PAGE = "method/ensemble.md", "papers/ensemble.md"

_loss, _share, _decimal = partial(points, digits=2), "{:.0%}".format, "{:.2f}".format
_ROUNDS, _MORE = "50 in rounds", "100 in rounds"

Column = tuple[str, str, Callable[[float], str]]  # the kind of row, its key, and how it is shown

_CHOICES: dict[str, Column] = {
    "loss, 5 rounds of 10 labels": (_ROUNDS, "loss", _loss),
    "loss, 1 round of 50": ("50 at once", "loss", _loss),
    "Model Selector's loss, 50 rounds of 1": (_ROUNDS, "model_selector_loss", _loss),
    "random baseline's loss, 50 labels": (_ROUNDS, "random_labels_loss", _loss),
    "triple's loss, 100 labels": (_MORE, "triple_loss", _loss),
    "loss of the random baseline's triple, 100 labels": (_MORE, "random_top_three_loss", _loss),
    "triple's error, 100 labels": (_MORE, "triple_error", points),
    "settled, 100 labels": (_MORE, "settled", _share),
    "settled on a wrong choice": (_MORE, "wrongly_settled", _share),
}
_INTERVALS: dict[str, Column] = {
    "coverage, 50 requested labels": (_ROUNDS, "inside", _share),
    "width, 50": (_ROUNDS, "width", points),
    "Wilson width, 50": (_ROUNDS, "wilson_width", points),
    "coverage, 100 requested labels": (_MORE, "inside", _share),
    "width, 100": (_MORE, "width", points),
    "Wilson width, 100": (_MORE, "wilson_width", points),
    "triple's coverage, 100": (_MORE, "triple_inside", _share),
    "coverage, 100 random labels": ("100 random", "inside", _share),
}
_UNLABELLED = {
    "error": ("error", points),
    "majority baseline's error": ("majority_error", points),
    "coverage": ("inside", _share),
    "median width": ("width", points),
    "loss": ("loss", points),
    "triple's loss": ("triple_loss", points),
    "loss of the majority baseline's triple": ("majority_triple_loss", points),
    "triple's error": ("triple_error", points),
}
_EMBEDDINGS = {
    "faces": "dlib, on Labeled Faces in the Wild (423 people, 5 images each)",
    "omniglot": "gradient histograms of Omniglot (242 classes of 15)",
    "mnist": "gradient histograms of MNIST (10 classes of 200)",
    "fashion-mnist": "gradient histograms of Fashion-MNIST (10 classes of 200)",
}
_OF_EMBEDDINGS: dict[str, Column] = {
    "Spearman of foretrain's ranking": ("ten", "spearman", _decimal),
    "Spearman with four useless members added": ("ten and junk", "spearman", _decimal),
    "Spearman of the ranking by the bound": ("ten, by the bound", "spearman", _decimal),
    "error of the score, in points": ("ten", "error", points),
}
_FIGURE_2 = {
    "pearson_true_same": "Pearson with true-same pairs",
    "pearson_false_same": "Pearson with false-same pairs",
    "spearman_accuracy": "Spearman with nearest-neighbour accuracy",
}
_CLAIM_5 = {
    "bound_over_perfect": "CB, as a share of its largest possible value",
    "proved_strays": "share of samples proved to lie outside their class's main cell",
}


def write_tables() -> None:
    _write_classifiers()
    _write_embeddings()
    _write_paper()


def _write_embeddings() -> None:
    results = {(row["dataset"], row["pool"]): row for row in read_rows(RESULTS / "ensemble_embeddings.csv")}
    rows = [
        [words, *(show(float(results[name, pool][key])) for pool, key, show in _OF_EMBEDDINGS.values())]
        for name, words in _EMBEDDINGS.items()
    ]
    rewrite_table(METHOD_PAGE, "embeddings", [["embedding", *_OF_EMBEDDINGS], *rows])


def _write_paper() -> None:
    rows = [
        [
            _EMBEDDINGS[row["dataset"]],
            row["representatives"],
            *(_decimal(float(row[key])) for key in _FIGURE_2),
        ]
        for row in read_rows(RESULTS / "ensemble_figure2.csv")
    ]
    rewrite_table(PAPER_PAGE, "figure 2", [["embedding", "representatives, L", *_FIGURE_2.values()], *rows])
    kept = read_rows(RESULTS / "ensemble_claim5.csv")
    rows = [[title, *(_decimal(float(row[key])) for row in kept)] for key, title in _CLAIM_5.items()]
    rewrite_table(PAPER_PAGE, "claim 5", [["error rate", *(row["error_rate"] for row in kept)], *rows])


def _write_classifiers() -> None:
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
        rewrite_table(METHOD_PAGE, name, [["pool", *columns], *rows])

    def unlabelled(members: str) -> dict[str, Column]:
        return {title: (members, *column) for title, column in _UNLABELLED.items()}

    write("choices", _CHOICES, row("mean of the first six pools", POOLS[:6], _CHOICES))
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
