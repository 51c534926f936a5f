"""`score` and `reference`: the difficulty paper's measures."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretrain.cli.options import COMPUTING, READING, SHOWING, Data, command, note, option
from foretrain.core.result import Result
from foretrain.nets.catalogue import PROBES

if TYPE_CHECKING:
    from foretrain.difficulty.reference import Schedule

app = typer.Typer()

NoFlip = Annotated[
    bool, typer.Option("--no-flip", help="Turn off horizontal flips, as for digits or letters.")
]


@command(app, *READING, *COMPUTING, *SHOWING, example="photos/ --method frechet")
def score(
    data: Data,
    method: Annotated[str, option("NAME", "probe, silhouette, kmeans or frechet.")] = "probe",
    net: Annotated[
        str | None,
        option(
            "NAME", f"For probe, the small net to train: {', '.join(PROBES)}. By default deep-normalized."
        ),
    ] = None,
    epochs: Annotated[
        int | None, option("N", "For probe, the number of epochs. By default 10; the paper ran 100.")
    ] = None,
    no_flip: NoFlip = False,
    input: Annotated[
        str | None,
        option(
            "KIND",
            "What to compare. For silhouette: raw (default), resized, pca or resnet50. "
            "For kmeans: raw, resized, pca (default) or autoencoder.",
        ),
    ] = None,
    distance: Annotated[
        str | None, option("KIND", "For silhouette: dssim (the default for raw and resized) or mse.")
    ] = None,
    metric: Annotated[
        str | None,
        option("NAME", "For kmeans: accuracy (default), ami, ari, v-measure, homogeneity or completeness."),
    ] = None,
    dimensions: Annotated[
        int | None, option("N", "For frechet, the embedding size: 64, 192 (default), 768 or 2048.")
    ] = None,
    per_class: Annotated[
        int | None, option("N", "For frechet, use at most N images of each class. By default 100.")
    ] = None,
    samples: Annotated[
        int | None, option("N", "Use at most N images. By default 1000 for silhouette, 2000 for frechet.")
    ] = None,
    **options: Any,
) -> Result:
    """Score how easy a dataset is, to compare it with others. For the accuracy to expect, use `estimate`."""
    from foretrain.difficulty.score import score

    return score(
        data,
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
        **options,
    )


@command(app, *READING, *COMPUTING, "cluster", *SHOWING, example="photos/ --nets resnet20,vgg13")
def reference(
    data: Data,
    nets: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Names such as resnet20, or the sets corpus (4 nets), paper (34) and all. "
            "The error for an unknown name lists every net.",
        ),
    ] = "corpus",
    recipe: Annotated[str, option("NAME", "The training recipe: standard or paper.")] = "standard",
    epochs: Annotated[int | None, option("N", "Train for N epochs, not the recipe's default.")] = None,
    best: Annotated[
        int,
        typer.Option(
            "--best", "-k", metavar="K", help="Average the best K nets for the difficulty number (DCN)."
        ),
    ] = 5,
    no_flip: NoFlip = False,
    **options: Any,
) -> Result:
    """Train standard nets from scratch to measure a dataset's difficulty. The same command resumes a run."""
    from foretrain.difficulty.reference import reference
    from foretrain.report.views.reference import plan_in_words

    def announce(plan: "Schedule") -> None:
        note(plan_in_words(plan, options["cluster"] is not None))

    return reference(
        data,
        nets=nets,
        recipe=recipe,
        epochs=epochs,
        best=best,
        flip=not no_flip,
        announce=announce,
        **options,
    )
