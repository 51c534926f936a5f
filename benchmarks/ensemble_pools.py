"""Pools of classifiers with known truth: the public ones, ones trained here, and simulated ones."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import foretrain
from foretrain.core.files import cache_folder, replacing
from foretrain.core.tables import read_table

PUBLIC = ("imagenet", "cifar10", "qnli", "emocontext")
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


@dataclass(frozen=True)
class Pool:
    name: str
    votes: np.ndarray  # (members, samples)
    truth: np.ndarray

    @property
    def accuracies(self) -> np.ndarray:
        return (self.votes == self.truth).mean(axis=1)

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return {str(member): row for member, row in enumerate(self.votes)}

    def parts(self, members: int, count: int) -> Iterator["Pool"]:
        rng = np.random.default_rng(members)
        for _ in range(count if members < len(self.votes) else 0):
            yield Pool(self.name, self.votes[rng.choice(len(self.votes), members, replace=False)], self.truth)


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


def simulations() -> Iterator[Pool]:
    good = np.linspace(0.7, 0.92, 12)
    for classes in (2, 10):
        chance = 1 / classes
        kinds = {
            "independent": (good, 0.0),
            "correlated": (good, 0.5),
            "weak": (np.linspace(0.55, 0.7, 12), 0.0),
            "junk": (np.r_[good[::2], [chance] * 4, [chance / 3] * 2], 0.0),
        }
        for seed, (kind, (accuracies, correlation)) in enumerate(kinds.items()):
            yield simulated(
                f"{kind}-{classes}", accuracies, classes=classes, correlation=correlation, seed=seed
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
