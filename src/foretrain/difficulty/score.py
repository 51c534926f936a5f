"""The paper's four difficulty scores of a dataset. A method imports torch only if it runs a net."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foretrain.core.arguments import checked_seed
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, DatasetSummary, Reading
from foretrain.data.load import load
from foretrain.data.sampling import spread_rows
from foretrain.difficulty.features import principal_components, thumbnails
from foretrain.difficulty.frechet import class_distances, class_scores
from foretrain.difficulty.kmeans import cluster
from foretrain.difficulty.options import INCEPTION_LAYERS, settings_for
from foretrain.difficulty.results import FrechetScore, KMeansScore, ProbeScore, Score, SilhouetteScore
from foretrain.difficulty.silhouette import silhouettes
from foretrain.nets.cost import cost
from foretrain.nets.probes import PROBES

if TYPE_CHECKING:
    from foretrain.difficulty.embeddings import Embedder

_FEWEST_IN_A_CLASS = 10  # that a limit on the Fréchet score's samples may leave


def score(
    data: Any,
    *,
    method: str = "probe",
    net: str | None = None,
    epochs: int | None = None,
    flip: bool | None = None,
    input: str | None = None,
    distance: str | None = None,
    metric: str | None = None,
    dimensions: int | None = None,
    per_class: int | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Score:
    """How easy a dataset is, by one of four methods. `data` is anything that `load` takes.

    `probe` takes `net`, `epochs` and `flip`; `silhouette` takes `input`, `distance` and `samples`; `kmeans`
    takes `input` and `metric`; `frechet` takes `dimensions`, `per_class` and `samples`. Each defaults to the
    configuration that the paper found best.
    """
    seed = checked_seed(seed)
    settings = settings_for(
        method,
        net=net,
        epochs=epochs,
        flip=flip,
        input=input,
        distance=distance,
        metric=metric,
        dimensions=dimensions,
        per_class=per_class,
        samples=samples,
    )
    dataset = load(data, seed=seed, progress=progress, **reading)
    kind, compute = _METHODS[settings["method"]]
    job, key = _Job(dataset, settings, seed, device, progress), (dataset.digest, settings, seed, device)
    result = cached("scores", key, kind, lambda: compute(job), enabled=cache)
    return replace(result, name=dataset.name, findings=(*result.findings, *dataset.findings))


def frechet_score(
    embeddings: ArrayLike, labels: ArrayLike, *, seed: int = 0, progress: Progress = silent
) -> FrechetScore:
    """The Fréchet score from embeddings (N, D) of your own, all of which are used, and their labels (N,)."""
    seed = checked_seed(seed)
    points, marks = np.asarray(embeddings), np.asarray(labels)
    if points.ndim != 2 or marks.shape != points.shape[:1] or not points.size:
        raise InputError(
            f"The embeddings have shape {points.shape} and the labels {marks.shape}. "
            "Give one row for each image, and one label for each row."
        )
    if points.dtype.kind not in "fiub" or not np.isfinite(points).all():
        raise InputError("The embeddings are not all finite numbers. Leave out the rows that are not.")
    points = points.astype(np.result_type(points, np.float32), copy=False)
    classes, marks = np.unique(marks, return_inverse=True)
    groups = _class_samples("The embeddings", marks, [*map(str, classes.tolist())], None, seed)
    return FrechetScore(
        name="embeddings",
        method="frechet",
        dataset=DatasetSummary(len(classes), len(points), 0),
        seed=seed,
        settings={"method": "frechet", "dimensions": points.shape[1]},
        **_frechet_fields(points, groups, len(classes), progress),
    )


@dataclass(frozen=True)
class _Job:
    data: Dataset
    settings: dict[str, Any]
    seed: int
    device: str | None
    progress: Progress

    @property
    def shared_fields(self) -> dict[str, Any]:
        about = {"name": self.data.name, "dataset": self.data.summary, "method": self.settings["method"]}
        return {**about, "seed": self.seed, "settings": self.settings}

    def inputs(self, images: NDArray[np.uint8]) -> NDArray[Any]:
        """The images as the `input` option wants them."""
        match self.settings["input"]:
            case "resized":
                return thumbnails(images)
            case "pca":
                return principal_components(images.reshape(len(images), -1), self.seed)
            case "resnet50":
                return _embedder("resnet50.a1_in1k", 224, "fc", self.device)(images, self.progress)
            case "autoencoder":
                from foretrain.difficulty.autoencoder import autoencoder_codes

                return autoencoder_codes(images, seed=self.seed, device=self.device, progress=self.progress)
        return images


def _probe(job: _Job) -> ProbeScore:
    from foretrain.difficulty.probe import accuracies_by_epoch
    from foretrain.runs.running import scored_splits

    net, epochs, flip = (job.settings[key] for key in ("net", "epochs", "flip"))
    splits, leaks = scored_splits(job.data)
    data = replace(job.data, test=splits.test)
    curve = accuracies_by_epoch(
        data, [net], epochs=epochs, flip=flip, seed=job.seed, device=job.device, progress=job.progress
    )
    by_epoch = tuple(accuracy for [accuracy] in curve)
    size = cost(PROBES[net](len(job.data.classes)), len(job.data.classes))
    return ProbeScore(
        score=by_epoch[-1],
        by_epoch=by_epoch,
        params=size.params,
        macs=size.macs,
        samples=len(job.data.train.labels),
        findings=tuple(leaks),
        **job.shared_fields,
    )


def _silhouette(job: _Job) -> SilhouetteScore:
    train = job.data.train
    rows = spread_rows(len(train.labels), job.settings["samples"], job.seed)
    labels = train.labels[rows]
    _need_two_classes(job.data.name, labels, "Raise --samples, or add images.")
    values = silhouettes(job.inputs(train.images[rows]), labels, job.settings["distance"], job.progress)
    sizes, sums = np.bincount(labels), np.bincount(labels, values)
    findings = []
    if (alone := int(np.sum(sizes == 1))) > len(rows) / 20:
        message = f"{alone:,} of the {len(rows):,} images are alone in their class, and count as 0."
        findings.append(Finding(message, "Raise --samples, or add images.", warning=True))
    return SilhouetteScore(
        score=float(values.mean()),
        by_class={
            job.data.classes[label]: float(sums[label] / sizes[label]) for label in np.flatnonzero(sizes)
        },
        samples=len(rows),
        findings=tuple(findings),
        **job.shared_fields,
    )


def _kmeans(job: _Job) -> KMeansScore:
    from foretrain.difficulty.agreement import agreement

    train = job.data.train
    _need_two_classes(job.data.name, train.labels, "Add images.")
    points = job.inputs(train.images).reshape(len(train.labels), -1)
    metrics = agreement(train.labels, cluster(points, train.labels, job.progress))
    chosen = metrics[job.settings["metric"]]
    flattered = Finding(
        "The classes have fewer images than the input has dimensions, so each image draws its own class's "
        "starting centroid to itself, and even noise can score high.",
        "Go by `--method probe`, or compare only datasets of this size.",
        warning=True,
    )
    few = len(points) < points.shape[1] * len(np.unique(train.labels))
    return KMeansScore(
        score=chosen,
        metrics=metrics,
        samples=len(points),
        findings=(flattered,) if few else (),
        **job.shared_fields,
    )


def _frechet(job: _Job) -> FrechetScore:
    train, classes = job.data.train, job.data.classes
    per_class, samples = job.settings["per_class"], job.settings["samples"]
    limits = per_class, samples and max(_FEWEST_IN_A_CLASS, samples // len(classes))
    groups = _class_samples(job.data.name, train.labels, classes, min(filter(None, limits)), job.seed)
    rows = np.sort(np.concatenate(list(groups.values())))
    embed = _embedder("inception_v3.tv_in1k", 299, INCEPTION_LAYERS[job.settings["dimensions"]], job.device)
    embeddings = embed(train.images[rows], job.progress)
    groups = {name: np.searchsorted(rows, group) for name, group in groups.items()}
    return FrechetScore(
        **_frechet_fields(embeddings, groups, len(classes), job.progress), **job.shared_fields
    )


def _frechet_fields(
    embeddings: NDArray[Any], groups: dict[str, NDArray[np.intp]], classes: int, progress: Progress
) -> dict[str, Any]:
    distances = class_distances(embeddings, list(groups.values()), progress)
    scores = class_scores(distances)
    small = Finding(f"Left out {classes - len(groups):,} of the classes, which have fewer than two images.")
    return {
        "score": float(scores.mean()),
        "by_class": dict(zip(groups, scores.tolist(), strict=True)),
        "distances": tuple(map(tuple, distances.tolist())),
        "samples": sum(map(len, groups.values())),
        "findings": (small,) if len(groups) < classes else (),
    }


def _class_samples(
    source: str, labels: NDArray[np.int64], classes: Sequence[str], most: int | None, seed: int
) -> dict[str, NDArray[np.intp]]:
    """Up to `most` rows of each class that has two or more, in random order."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    groups = np.split(by_class, np.bincount(labels, minlength=len(classes)).cumsum()[:-1])
    kept = {name: rows[:most] for name, rows in zip(classes, groups, strict=True) if len(rows) > 1}
    if len(kept) < 2:
        raise InputError(f"{source}: the Fréchet score needs two classes of two images or more. Add images.")
    return kept


def _need_two_classes(source: str, labels: NDArray[np.int64], remedy: str) -> None:
    if labels.min() == labels.max():
        raise InputError(f"{source}: the images to score are all of one class. {remedy}")


@lru_cache(maxsize=4)
def _embedder(backbone: str, side: int, until: str, device: str | None) -> "Embedder":
    from foretrain.difficulty.embeddings import Embedder

    shallow = until in (INCEPTION_LAYERS[64], INCEPTION_LAYERS[192])
    return Embedder(backbone, side=side, until=until, precise=not shallow, device=device)


_METHODS: dict[str, Any] = {
    "probe": (ProbeScore, _probe),
    "silhouette": (SilhouetteScore, _silhouette),
    "kmeans": (KMeansScore, _kmeans),
    "frechet": (FrechetScore, _frechet),
}
