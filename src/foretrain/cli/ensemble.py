from pathlib import Path
from typing import Annotated, Literal

import typer

from foretrain.cli.options import Json, Report, Seed
from foretrain.cli.output import progress_bar, show
from foretrain.core.errors import InputError

app = typer.Typer()

Kind = Literal["classes", "probabilities", "logits", "embeddings"]
RankBy = Literal["accuracy", "bound"]

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="One table of all models, or a file for each: CSV, Parquet or .npy."
    ),
]
FileKind = Annotated[
    Kind | None,
    typer.Option(
        "--kind", metavar="KIND", help="If the guess is wrong: classes, probabilities, logits or embeddings."
    ),
]
ClassSize = Annotated[int | None, typer.Option(min=1, metavar="S", help="Every class has S samples.")]
ClassSizes = Annotated[
    str | None,
    typer.Option(metavar="S,S,...", help="Each class's size, as a list or a file of one on each line."),
]
MaxClassSize = Annotated[int | None, typer.Option(min=1, metavar="S", help="No class has over S samples.")]


@app.command()
def ensemble(
    files: Files,
    size: Annotated[
        int | None, typer.Option(min=1, metavar="Q", help="Members in an ensemble: 3 by default.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the best one's combined output.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A few random true labels: id, label.")
    ] = None,
    to_label: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Write N samples to label.")
    ] = None,
    to_label_out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write them.")] = Path(
        "to-label.csv"
    ),
    class_size: ClassSize = None,
    class_sizes: ClassSizes = None,
    max_class_size: MaxClassSize = None,
    rank_by: Annotated[
        RankBy, typer.Option(help="The bound needs class sizes, and ranks poorly.")
    ] = "accuracy",
    kind: FileKind = None,
    top: Annotated[
        int, typer.Option(min=1, metavar="N", help="Ensembles to keep in JSON and the report.")
    ] = 100,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Rank classifiers or embeddings, and their ensembles, without labels."""
    from foretrain.ensemble.ranking import rank_ensembles

    _refuse_overwriting([*files, labels], [out, report, to_label_out if to_label else None])
    with progress_bar() as progress:
        ranking = rank_ensembles(
            files,
            size=size,
            labels=labels,
            class_size=class_size,
            class_sizes=_sizes(class_sizes),
            max_class_size=max_class_size,
            rank_by=rank_by,
            kind=kind,
            top=top,
            seed=seed,
            progress=progress,
        )
    if to_label:
        ranking.write_to_label(to_label, to_label_out)
    if out:
        ranking.write_combined(out)
    show(ranking, as_json, report)
    if to_label:
        typer.echo(f"Wrote {to_label_out}: fill in its labels, then pass it as --labels.", err=True)
    if out:
        typer.echo(f"Wrote {out}", err=True)


@app.command()
def bound(
    files: Files,
    class_size: ClassSize = None,
    class_sizes: ClassSizes = None,
    max_class_size: MaxClassSize = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Close the interval with an integer programme.")
    ] = False,
    precision: Annotated[
        float | None, typer.Option(min=0, help="Narrow it to this share, such as 0.001.")
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For --exact and --precision.")] = 60,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Prove, from class sizes alone, how many mistakes some classifiers make together."""
    from foretrain.ensemble.bound import combinatorial_bound
    from foretrain.ensemble.votes import read_classes

    _refuse_overwriting([*files], [report])
    with progress_bar() as progress:
        result = combinatorial_bound(
            read_classes(files),
            class_size=class_size,
            class_sizes=_sizes(class_sizes),
            max_class_size=max_class_size,
            exact=exact,
            precision=precision,
            time_limit=time_limit,
            progress=progress,
        )
    show(result, as_json, report)


def _refuse_overwriting(read: list[Path | None], written: list[Path | None]) -> None:
    used = {path.resolve() for path in read if path}
    for path in filter(None, written):
        if path.resolve() in used:
            raise InputError(f"Writing {path} would replace a file that this command uses. Name another.")
        used.add(path.resolve())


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
