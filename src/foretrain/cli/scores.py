"""`score` and `reference`: the difficulty paper's measures."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretrain.cli import options
from foretrain.cli.output import progress_bar, show
from foretrain.nets.probes import PROBES

if TYPE_CHECKING:
    from foretrain.scores.results import ReferencePlan

app = typer.Typer()

NoFlip = Annotated[bool, typer.Option("--no-flip", help="Never mirror an image: for digits, letters, signs.")]


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@app.command()
def score(
    data: options.Data,
    method: Annotated[str, typer.Option(help="probe, silhouette, kmeans or frechet.")] = "probe",
    net: Annotated[
        str | None, _option("NAME", f"probe: {', '.join(PROBES)}. By default deep-normalized.")
    ] = None,
    epochs: Annotated[
        int | None, _option("N", "probe: when to stop. By default 10; the paper ran 100.")
    ] = None,
    no_flip: NoFlip = False,
    input: Annotated[
        str | None,
        _option(
            "KIND",
            "silhouette: raw (default), resized, pca or resnet50. "
            "kmeans: raw, resized, pca (default) or autoencoder.",
        ),
    ] = None,
    distance: Annotated[
        str | None, _option("KIND", "silhouette: dssim (the default for raw and resized) or mse.")
    ] = None,
    metric: Annotated[
        str | None,
        _option("NAME", "kmeans: accuracy (default), ami, ari, v-measure, homogeneity or completeness."),
    ] = None,
    dimensions: Annotated[int | None, _option("N", "frechet: 64, 192 (default), 768 or 2048.")] = None,
    per_class: Annotated[
        int | None, _option("N", "frechet: the most images of a class. By default 100.")
    ] = None,
    samples: Annotated[
        int | None, _option("N", "The most images in all. By default 1000 for silhouette, 2000 for frechet.")
    ] = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    split_column: options.SplitColumn = None,
    as_json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    no_cache: options.NoCache = False,
) -> None:
    """Score how easy a dataset is, by one of the difficulty paper's four methods."""
    from foretrain.scores.scoring import score

    with progress_bar() as progress:
        result = score(
            options.with_columns(data, image_column, label_column, split_column),
            method=method,
            net=net,
            epochs=epochs,
            flip=False if no_flip else None,
            input=input,
            distance=distance,
            metric=metric,
            dimensions=dimensions,
            per_class=per_class,
            samples=samples,
            seed=seed,
            device=device,
            cache=not no_cache,
            progress=progress,
        )
    show(result, as_json, report)


@app.command()
def reference(
    data: options.Data,
    nets: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Names such as resnet20, or the sets corpus (4 nets), paper (34) and all. "
            "An unknown name lists them all.",
        ),
    ] = "corpus",
    recipe: Annotated[str, typer.Option(help="standard or paper.")] = "standard",
    epochs: Annotated[
        int | None, _option("N", "Train this long in place of the recipe's own length.")
    ] = None,
    best: Annotated[
        int, typer.Option("--best", "-k", metavar="K", help="The DCN is the mean of the best K.")
    ] = 5,
    no_flip: NoFlip = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    split_column: options.SplitColumn = None,
    as_json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    no_cache: options.NoCache = False,
    cluster: options.Cluster = None,
) -> None:
    """Train reference nets in full. Stop at any time: the same command resumes."""
    from foretrain.report.views.scores import plan_in_words
    from foretrain.scores.reference import reference

    def announce(plan: "ReferencePlan") -> None:
        print(plan_in_words(plan, cluster is not None), file=sys.stderr)

    with progress_bar() as progress:
        result = reference(
            options.with_columns(data, image_column, label_column, split_column),
            nets=nets,
            recipe=recipe,
            epochs=epochs,
            best=best,
            flip=not no_flip,
            seed=seed,
            device=device,
            cache=not no_cache,
            cluster=cluster,
            progress=progress,
            announce=announce,
        )
    show(result, as_json, report)
