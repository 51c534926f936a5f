from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foretrain.cli.options import SHOWING, command, note
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.result import Result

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


@command(app, "seed", *SHOWING)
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
    force: bool = False,
    **options: Any,
) -> Result:
    """Rank classifiers or embeddings, and their ensembles, without labels."""
    from foretrain.ensemble.rank import rank_ensembles

    inputs = [*files, labels]
    combined = out and Output(out, "ensemble --out", inputs=inputs, force=force)
    asked = to_label and Output(to_label_out, "ensemble --to-label-out", inputs=[*inputs, out], force=force)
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
        **options,
    )
    if to_label and asked:
        ranking.write_to_label(to_label, asked, force=force)
        note(f"Wrote {asked}: fill in its labels, then pass it as --labels.")
    if combined:
        ranking.write_combined(combined, force=force)
        note(f"Wrote {combined}")
    return ranking


@command(app, *SHOWING)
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
    **options: Any,
) -> Result:
    """Prove, from class sizes alone, how many mistakes some classifiers make together."""
    from foretrain.ensemble.bound import combinatorial_bound
    from foretrain.ensemble.votes import read_classes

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
