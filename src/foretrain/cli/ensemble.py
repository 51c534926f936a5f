import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foretrain.cli.options import SHOWING, command, note, option
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.result import Result

app = typer.Typer()

Kind = Literal["classes", "probabilities", "logits", "embeddings"]
RankBy = Literal["accuracy", "bound"]

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="The models' predictions, in one table or a file for each: CSV, Parquet or .npy.",
    ),
]
FileKind = Annotated[
    Kind | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="Override the detected kind of input: classes, probabilities, logits or embeddings.",
    ),
]
ClassSize = Annotated[int | None, typer.Option(min=1, metavar="S", help="Every class has S samples.")]
ClassSizes = Annotated[
    str | None,
    typer.Option(metavar="S,S,...", help="Each class's size, as a list or a file of one on each line."),
]
MaxClassSize = Annotated[int | None, typer.Option(min=1, metavar="S", help="No class has over S samples.")]


@command(app, "seed", *SHOWING, example="a.csv b.csv c.csv --to-label 10")
def ensemble(
    files: Files,
    size: Annotated[
        int | None,
        typer.Option(min=1, metavar="Q", help="The number of models in an ensemble: 3 by default."),
    ] = None,
    out: Annotated[Path | None, option("FILE", "Write the recommended model's or ensemble's output.")] = None,
    labels: Annotated[
        list[Path] | None, option("FILE", "A table of id and true label. Repeat the flag for each round.")
    ] = None,
    to_label: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Write the N samples that are most useful to label."),
    ] = None,
    to_label_out: Annotated[
        Path | None,
        option(
            "FILE", "Where to write those samples. By default to-label.csv, then to-label-2.csv and so on."
        ),
    ] = None,
    class_size: ClassSize = None,
    class_sizes: ClassSizes = None,
    max_class_size: MaxClassSize = None,
    representatives: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="L", help="For the bound, classify embeddings by the nearest of L samples."
        ),
    ] = None,
    rank_by: Annotated[
        RankBy, typer.Option(help="What to rank by. The bound needs class sizes, and ranks poorly.")
    ] = "accuracy",
    kind: FileKind = None,
    top: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many ensembles the JSON and the report list.")
    ] = 100,
    force: bool = False,
    **options: Any,
) -> Result:
    """Recommend which classifier or embedding to deploy, or which to combine, with no labels or a few."""
    from foretrain.ensemble.rank import rank_ensembles
    from foretrain.ensemble.results import COMBINED_WRITER, TO_LABEL_WRITER

    labels = labels or []
    inputs = [*files, *labels, class_sizes]
    combined = out and Output(out, COMBINED_WRITER, inputs=inputs, force=force)
    if to_label and to_label_out:
        Output(to_label_out, TO_LABEL_WRITER, inputs=[*inputs, out], force=force)
    elif to_label:
        to_label_out = _next_round(TO_LABEL_WRITER, [*inputs, out], bool(labels))
    elif to_label_out:
        raise InputError("--to-label-out needs a count of samples. Add --to-label 10.")
    ranking = rank_ensembles(
        files,
        size=size,
        labels=labels,
        class_size=class_size,
        class_sizes=_sizes(class_sizes),
        max_class_size=max_class_size,
        representatives=representatives,
        rank_by=rank_by,
        kind=kind,
        top=top,
        **options,
    )
    if combined:
        ranking.write_combined(combined, force=force)
        note(f"Wrote {combined}")
    if to_label and to_label_out:
        ranking.write_to_label(to_label, to_label_out, force=force)
        flags = " ".join(f"--labels {shlex.quote(str(path))}" for path in [*labels, to_label_out])
        note(f"Wrote {to_label_out}. Fill in its labels, then run again with {flags}")
    return ranking


@command(app, *SHOWING, example="a.csv b.csv c.csv --class-size 50")
def bound(
    files: Files,
    class_size: ClassSize = None,
    class_sizes: ClassSizes = None,
    max_class_size: MaxClassSize = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Find the exact bound, not an interval around it.")
    ] = False,
    precision: Annotated[
        float | None, typer.Option(min=0, help="Narrow the interval to this share of the bound, like 0.001.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time allowed for --exact or --precision.")
    ] = 60,
    **options: Any,
) -> Result:
    """Prove, from class sizes alone, a minimum number of mistakes for an ensemble of classifiers."""
    from foretrain.ensemble.bound.certify import combinatorial_bound
    from foretrain.ensemble.inputs.read import read_classes

    return combinatorial_bound(
        read_classes(files),
        class_size=class_size,
        class_sizes=_sizes(class_sizes),
        max_class_size=max_class_size,
        exact=exact,
        precision=precision,
        time_limit=time_limit,
        **options,
    )


def _next_round(writer: str, inputs: list[object], labelled: bool) -> Path:
    """The first of the usual names that holds none of the user's work. Not even --force replaces that."""
    path, number = Path("to-label.csv"), 1
    while True:
        try:
            return Output(path, writer, inputs=inputs).path
        except InputError:
            if not path.is_file():
                raise
            if not labelled:
                raise InputError(
                    f"{path} has been filled in or changed. Pass it as --labels, or choose another file "
                    "with --to-label-out."
                ) from None
        number += 1
        path = Path(f"to-label-{number}.csv")


def _sizes(given: str | None) -> list[int] | None:
    if given is None:
        return None
    try:
        text = (
            given
            if given.replace(",", "").replace(" ", "").isdecimal()
            else Path(given).read_text("utf-8-sig")
        )
        return [int(word) for word in text.replace(",", " ").split()]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read class sizes: {error}. Give 50,30,20, or a file of such numbers."
        ) from error
