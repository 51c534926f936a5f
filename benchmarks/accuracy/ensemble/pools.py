"""Pools of classifiers with known truth: the public ones, ones trained here, and simulated ones.

Also where the benchmarks keep their results.
"""

import itertools
import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import foretrain
from benchmarks.corpus import RESULTS
from foretrain.core.files import cache_folder, replacing
from foretrain.core.tables import read_table, write_csv
from foretrain.ensemble.accuracy import CALIBRATION_FILE, Calibration, shipped

PUBLIC = ("cifar10", "qnli", "emocontext", "cola", "rte", "sst2", "imagenet")
TRAINED_ON = (
    "mnist",
    "fashion-mnist",
    "oracle-mnist",
    "sign-digits",
    "neu-steel",
    "brain-mri",
    "natural-images",
    "radio-galaxy",
)


@dataclass(frozen=True, eq=False)
class Pool:
    name: str
    votes: np.ndarray  # (members, samples)
    truth: np.ndarray

    @cached_property
    def accuracies(self) -> np.ndarray:
        return (self.votes == self.truth).mean(axis=1)

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return {str(member): row for member, row in enumerate(self.votes)}

    @cached_property
    def best_triple(self) -> float:
        """The accuracy of the best triple among the 16 best members."""
        leaders = self.votes[np.argsort(-self.accuracies)[:16]]
        right = leaders == self.truth
        best = 0.0
        for a, b, c in itertools.combinations(range(len(leaders)), 3):
            paired = (leaders[a] == leaders[b]) | (leaders[a] == leaders[c]) | (leaders[b] == leaders[c])
            backing = right[[a, b, c]].sum(axis=0)
            best = max(best, np.mean(backing > 1) + np.mean((backing == 1) & ~paired) / 3)
        return best

    def accuracy(self, members: Iterable[int | str]) -> float:
        return vote_accuracy(self.votes[list(map(int, members))], self.truth)

    def within_a_point(self, members: list[str]) -> bool:
        """Of the best choice, where an ensemble must earn its cost as `rank_ensembles` has it."""
        cost = min(0.01, (1 - self.accuracies.max()) / 4)
        best = max(self.accuracies.max(), self.best_triple - cost)
        return best - (self.accuracy(members) - cost * (len(members) > 1)) <= 0.01

    def rows(self, rows: np.ndarray) -> "Pool":
        return Pool(self.name, self.votes[:, rows], self.truth[rows])


def real(shared: Path) -> list[Pool]:
    return [public(shared, name) for name in PUBLIC] + [trained(shared, name) for name in TRAINED_ON]


def public(shared: Path, name: str) -> Pool:
    table = read_table(shared / "votes" / f"{name}.parquet")
    votes = np.stack([column.to_numpy() for column in table.columns])
    return Pool(name, votes, np.load(shared / "votes" / f"{name}.truth.npy"))


def trained(shared: Path, name: str) -> Pool:
    """Twenty-one scikit-learn models: seven learners on pixels, on gradients, and on few gradients."""
    kept = cache_folder() / "pools" / f"{name}.npz"
    if not kept.exists():
        data = foretrain.load(shared / "corpus" / "datasets" / name)
        with replacing(kept) as draft:
            np.savez(draft, votes=_train(data), truth=data.test.labels[:3000])
    return Pool(name, **np.load(kept))


def _train(data: "foretrain.Dataset") -> np.ndarray:
    from skimage.feature import hog
    from sklearn import (
        decomposition,
        ensemble,
        linear_model,
        naive_bayes,
        neighbors,
        neural_network,
        svm,
        tree,
    )
    from sklearn.exceptions import ConvergenceWarning

    labels = data.train.labels[:3000]
    images = np.concatenate([data.train.images[:3000], data.test.images[:3000]]) / 255
    pixels = images[:, ::2, ::2].reshape(len(images), -1)
    gradients = np.stack([hog(image.mean(axis=2), cells_per_block=(2, 2)) for image in images])
    learners = [
        linear_model.LogisticRegression(),
        svm.SVC(C=5),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(max_iter=40, learning_rate_init=0.005, random_state=0),
        ensemble.ExtraTreesClassifier(50, random_state=0),
        naive_bayes.GaussianNB(),
        tree.DecisionTreeClassifier(random_state=0),
    ]
    votes = []
    for features, rows in ((pixels, len(labels)), (gradients, len(labels)), (gradients, len(labels) // 4)):
        features = decomposition.PCA(50, random_state=0).fit_transform(features)
        features /= features.std()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = [learner.fit(features[:rows], labels[:rows]) for learner in learners]
        votes += [learner.predict(features[len(labels) :]) for learner in fitted]
    return np.stack(votes)


def simulated(name: str, accuracies: np.ndarray, *, classes: int, correlation: float, seed: int) -> Pool:
    """`correlation` is how much of a sample's difficulty, and of its likeliest wrong class, members share."""
    rng = np.random.default_rng(seed)
    shape = (len(accuracies), 5000)
    truth = rng.integers(classes, size=shape[1])
    difficulty = correlation**0.5 * rng.normal(size=shape[1]) + (1 - correlation) ** 0.5 * rng.normal(
        size=shape
    )
    lure = rng.integers(1, classes, size=shape[1])
    slip = np.where(rng.random(shape) < correlation, lure, rng.integers(1, classes, size=shape))
    return Pool(
        name, np.where(difficulty < ndtri(accuracies)[:, None], truth, (truth + slip) % classes), truth
    )


def checkpoints(votes: np.ndarray, count: int, noise: float, seed: int = 0) -> np.ndarray:
    """Near copies of one member, each of which changes its answer on a share `noise` of the samples."""
    rng, classes = np.random.default_rng(seed), votes.max() + 1
    changed = (votes + rng.integers(1, classes, size=(count, len(votes)))) % classes
    return np.where(rng.random(changed.shape) < noise, changed, votes)


def with_checkpoints(pool: Pool, count: int) -> Pool:
    """The three best members, outnumbered by checkpoints of the one that is nearest to ten points worse."""
    order = np.argsort(-pool.accuracies)
    weak = order[3:][np.abs(pool.accuracies[order[3:]] - pool.accuracies.max() + 0.1).argmin()]
    return Pool(
        pool.name, np.vstack([pool.votes[order[:3]], checkpoints(pool.votes[weak], count, 0.016)]), pool.truth
    )


def families() -> Iterator[Pool]:
    """Simulated pools, each of a shape that can mislead a consensus."""
    good, rng = np.linspace(0.7, 0.92, 12), np.random.default_rng(0)
    for classes in (2, 10):
        plain = simulated(
            "", np.array([0.93, 0.92, 0.9, 0.83, 0.8]), classes=classes, correlation=0.4, seed=1
        )
        linked = simulated("", good, classes=classes, correlation=0.6, seed=2)
        votes, truth = plain.votes, plain.truth
        myth = np.where(rng.random(len(truth)) < 0.15, (linked.truth + 1) % classes, linked.truth)
        common = (linked.truth == 0) | (rng.random(len(truth)) < 0.15 / (classes - 1))
        shapes = {
            "independent": simulated("", good, classes=classes, correlation=0, seed=0),
            "correlated": linked,
            "checkpoints": Pool("", np.vstack([votes[:3], checkpoints(votes[3], 5, 0.016)]), truth),
            "two camps": Pool(
                "", np.vstack([checkpoints(votes[0], 4, 0.02), checkpoints(votes[4], 5, 0.02, 1)]), truth
            ),
            "inverted": Pool(
                "", np.vstack([linked.votes[::2], (linked.votes[1::4] + 1) % classes]), linked.truth
            ),
            "imbalanced": linked.rows(np.flatnonzero(common)),
            "wrong together": Pool("", linked.votes, myth),
        }
        yield from (
            Pool(f"{shape}, {classes} classes", pool.votes, pool.truth) for shape, pool in shapes.items()
        )


def vote_accuracy(votes: np.ndarray, truth: np.ndarray) -> float:
    """Of the plurality vote of `votes` (members, samples), with ties split evenly."""
    backing = (votes[:, None] == votes).sum(axis=1)
    leading = backing == backing.max(axis=0)
    return float(((leading & (votes == truth)).sum(axis=0) / leading.sum(axis=0)).mean())


def dawid_skene(votes: np.ndarray) -> Callable[[], np.ndarray]:
    """A job that gives the members' accuracies by crowd-kit's Dawid-Skene, at its default settings."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    workers, tasks = np.indices(votes.shape)
    long = pd.DataFrame({"task": tasks.ravel(), "worker": workers.ravel(), "label": votes.ravel()})

    def accuracies() -> np.ndarray:
        beliefs = DawidSkene().fit(long).probas_.sort_index()
        columns = beliefs.columns.get_indexer(votes.ravel()).reshape(votes.shape)
        return beliefs.to_numpy()[tasks, columns].mean(axis=1)

    return accuracies


def embedded(shared: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """An embedding of 128 dimensions, and its samples' classes, which all have the same size."""
    if name == "faces":
        points, truth, size = (
            *(np.load(shared / "votes" / file) for file in ("faces.npy", "faces.truth.npy")),
            5,
        )
    else:
        train = foretrain.load(shared / "corpus" / "datasets" / name).train
        points, truth, size = train.images, train.labels, 15 if name == "omniglot" else 200
    classes = [np.flatnonzero(truth == label)[:size] for label in np.unique(truth)]
    rows = np.concatenate([rows for rows in classes if len(rows) == size])
    return (points[rows] if name == "faces" else _gradient_embedding(points[rows])).astype(np.float32), truth[
        rows
    ]


def _gradient_embedding(images: np.ndarray) -> np.ndarray:
    """Histograms of gradients, in principal components turned so that no coordinate is special."""
    from scipy.ndimage import gaussian_filter
    from scipy.stats import ortho_group
    from skimage.feature import hog
    from sklearn.decomposition import PCA

    gradients = np.stack(
        [hog(gaussian_filter(image.mean(axis=2), 1), cells_per_block=(2, 2)) for image in images]
    )
    return PCA(128, svd_solver="full").fit_transform(gradients) @ ortho_group.rvs(128, random_state=0)


def ship(calibration: Calibration) -> None:
    CALIBRATION_FILE.write_text(json.dumps(asdict(calibration), indent=2) + "\n")
    shipped.cache_clear()


def save(name: str, rows: list[dict]) -> None:
    """Print a table of results, and keep it."""
    columns = {
        key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)
    }
    rounded = {
        key: [round(v, 4) if isinstance(v, float) else v for v in cells] for key, cells in columns.items()
    }
    write_csv(RESULTS / f"{name}.csv", rounded)
    print((RESULTS / f"{name}.csv").read_text())
