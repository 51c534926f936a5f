"""Arrays, and PyTorch and Hugging Face datasets."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image

from foretrain import InputError, load
from tests.data.made import assert_same, by_pillow, encoded, labelled, paths, pictures, said, write

X, Y = pictures(30, side=28), np.arange(30) % 3
CLEAN = load(X, Y)
SPLIT = load((X[:20], Y[:20]), test=(X[20:], Y[20:]))


def test_arrays_follow_the_stated_rule():
    np.testing.assert_array_equal(SPLIT.train.images, [by_pillow(image) for image in X[:20]])
    assert SPLIT.test.labels.tolist() == Y[20:].tolist()
    assert SPLIT.test.names[1] == "x_test[1]"


@pytest.mark.parametrize(
    "images",
    [
        X.transpose(0, 3, 1, 2),
        X / 255,
        (X / 255).astype(np.float16),
        X / 127.5 - 1,
        X.astype(np.float32),
        X.astype(np.int64),
        X.astype(np.uint16) * 257,
        np.concatenate([X, np.full((30, 28, 28, 1), 255, np.uint8)], axis=-1),
        torch.tensor(X / 255, requires_grad=True).permute(0, 3, 1, 2),
        list(X),
        X.tolist(),
        [Image.fromarray(image) for image in X],
        [encoded(image) for image in X],
    ],
    ids=range(13),
)
def test_every_form_of_images_gives_the_same_dataset(images):
    assert_same(load(images, Y), CLEAN)


@pytest.mark.parametrize("shape", [(30, 28, 28), (30, 28, 28, 1), (30, 1, 28, 28), (30, 784)])
def test_grey_images(shape):
    assert_same(load(X[..., 0].reshape(shape), Y), load(np.repeat(X[..., :1], 3, axis=-1), Y))


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32])
def test_black_and_white_images(kind):
    assert_same(load((X > 128).astype(kind), Y), load((X > 128).astype(np.uint8) * 255, Y))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (Y + 1, "123"),
        (Y.astype(float), "012"),
        (Y[:, None], "012"),
        (np.eye(3)[Y], "012"),
        (np.eye(3, dtype=bool)[Y].tolist(), "012"),
        (np.array(list("abc"))[Y], "abc"),
        (np.array(list("abc"), "S")[Y], "abc"),
        (np.array(list("abc"), object)[Y, None], "abc"),
        (list(torch.tensor(Y)), "012"),
        (tuple(Y), "012"),
    ],
    ids=range(10),
)
def test_every_form_of_labels_gives_the_same_dataset(labels, classes):
    data = load(X, labels)
    assert data.classes == tuple(classes)
    np.testing.assert_array_equal(data.train.labels, CLEAN.train.labels)
    np.testing.assert_array_equal(data.train.images, CLEAN.train.images)


def test_a_one_hot_row_of_zeros_has_no_label_even_beside_two_classes():
    data = load(X, np.eye(3)[Y][:, :2])
    assert data.classes == ("0", "1")
    assert data.summary.n_train + data.summary.n_test == np.sum(Y < 2)


def test_minus_one_is_a_class_beside_one_and_else_no_label():
    assert load(X, np.where(Y == 0, -1, 1)).classes == ("-1", "1")
    data = load((X[:20], Y[:20]), test=(X[20:], [-1] * 10))
    assert data.summary.n_train + data.summary.n_test == 20
    assert "they have no labels" in said(data)
    hidden = load((X[:20], np.where(Y[:20] == 0, -1, 1)), test=(X[20:], [-1] * 10))
    assert hidden.summary.n_train + hidden.summary.n_test == 20


@pytest.mark.parametrize(
    "source",
    [
        (X[:20], Y[:20], X[20:], Y[20:]),
        (X[:20], X[20:], Y[:20], Y[20:]),
        ((X[:20], Y[:20]), (X[20:], Y[20:])),
        {"x_train": X[:20], "y_train": Y[:20], "x_test": X[20:], "y_test": Y[20:]},
        {"train": (X[:20], Y[:20]), "test": list(zip(X[20:], Y[20:], strict=True))},
    ],
    ids=range(5),
)
def test_every_grouping_gives_the_same_dataset(source):
    assert_same(load(source), SPLIT)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X,), "without labels"),
        ((X, Y[:-1]), "30 images but 29 labels"),
        ((X, Y / 2), "not classes"),
        ((X, np.ones((30, 3))), "several labels"),
        ((X, np.zeros(30)), "only the class '0'"),
        ((X, np.arange(30)), "not ids"),
        ((X.reshape(30, -1), Y), r"shape \(2352,\)"),
        ((np.zeros((30, 28, 28, 28)), Y), r"shape \(28, 28, 28\)"),
        ((X[:0], Y[:0]), "no labelled images"),
        ((np.zeros((30_000, 4, 4), np.uint8), np.arange(30_000)), "limit of 25,000"),
        ((5,), "Cannot read"),
        (({"a": X},), "keys 'a'"),
        (("no/such/folder",), "does not exist"),
    ],
    ids=range(13),
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        load(*arguments)


def test_pytorch_datasets():
    tensors = torch.utils.data.TensorDataset(torch.tensor(X).permute(0, 3, 1, 2) / 255, torch.tensor(Y))
    assert_same(load(tensors), CLEAN)
    assert_same(
        load(
            torch.utils.data.Subset(tensors, range(20)), test=torch.utils.data.Subset(tensors, range(20, 30))
        ),
        SPLIT,
    )
    assert_same(load({"image": x, "label": y} for x, y in zip(X, Y, strict=True)), CLEAN)
    with pytest.raises(InputError, match=r"\.dataset"):
        load(torch.utils.data.DataLoader(tensors))


class Counting:
    def __init__(self, targets):
        self.targets, self.classes, self.fetched = targets, ["c", "b", "a"], 0

    def __len__(self):
        return 3000

    def __getitem__(self, row):
        self.fetched += 1
        return X[row % 30], row % 3


def test_targets_spare_fetching_only_if_they_are_the_labels():
    honest, stale = Counting([row % 3 for row in range(3000)]), Counting([0, 1] * 1500)
    data = load(honest, max_train=40, max_test=10)
    assert data.classes == ("c", "b", "a")
    assert honest.fetched < 100
    assert_same(load(stale, max_train=40, max_test=10), data)


def test_an_image_folder(tmp_path):
    from torchvision.datasets import ImageFolder

    folder = ImageFolder(write(tmp_path, paths("cat", "dog")))
    data = load(torch.utils.data.Subset(folder, [9, 8, 7, 0, 1, 2]))
    assert all(f"/{label}/" in name for name, label in labelled(data, "train").items())
    assert_same(load(folder), load(tmp_path))


class HuggingFace:
    """As much of `datasets.Dataset` as foretrain uses."""

    def __init__(self, table):
        self.table = table
        self.features = {"image": SimpleNamespace(), "label": SimpleNamespace(names=["0", "1", "2"])}

    def __len__(self):
        return len(self.table)

    def __getitem__(self, rows):
        return self.table[rows] if isinstance(rows, slice) else self.table.take(rows)

    def with_format(self, kind):
        assert kind == "arrow"
        return self

    def select_columns(self, names):
        return HuggingFace(self.table.select(names))


def test_a_hugging_face_dataset_dict(tmp_path):
    write(tmp_path, {"0.png": encoded(X[0])})
    cells = [
        {"bytes": None, "path": str(tmp_path / "0.png")},
        *({"bytes": encoded(x), "path": None} for x in X[1:]),
    ]
    table = pa.table({"image": cells, "label": Y})
    assert_same(load({"train": HuggingFace(table[:20]), "test": HuggingFace(table[20:])}), SPLIT)
    assert len(load(HuggingFace(table), max_train=6).train.labels) == 6


@pytest.mark.parametrize("kind", ["paths", "pictures", "arrays"])
def test_a_data_frame(tmp_path, kind):
    files = {tmp_path / f"{n}.png": encoded(image) for n, image in enumerate(X)}
    write(tmp_path, files)
    images = {"paths": list(files), "pictures": list(map(Image.fromarray, X)), "arrays": list(X)}[kind]
    frame = pd.DataFrame(
        {"shot": images, "kind": pd.array(Y, "Int64"), "age": Y // 2}, index=range(30, 0, -1)
    )
    assert_same(load(frame, image_column="shot", label_column="kind"), CLEAN)
    frame.loc[1, "kind"] = pd.NA
    assert "1 image whose label is missing" in said(load(frame.drop(columns="age")))


def test_tensors_of_bfloat16():
    images = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)  # it holds every whole number to 256
    assert_same(load(images, torch.tensor(Y, dtype=torch.bfloat16)), CLEAN)


WRONG = [
    None,
    b"pets",
    1.5,
    object(),
    int,
    {1, 2},
    {1: 2},
    {"train": 5},
    [1, 2],
    [None] * 3,
    ((), ()),
    (1, [2]),
    "a\0b",
    "~nobody-here/pets",
    "x" * 300,
]
WRONG += [
    torch.nn.Linear(1, 1),
    torch.nn.Sequential(torch.nn.ReLU()),
    pd.DataFrame(),
    pd.DataFrame({"a": [1]}),
]
WRONG += [
    np.float32(1),
    np.array(1),
    Image.new("L", (8, 8)),
    [(X[0], 1), 5],
    [{"image": X[0], "label": 1}, {}],
]


@pytest.mark.parametrize("wrong", WRONG, ids=range(len(WRONG)))
def test_a_wrongly_typed_source_is_refused(wrong):
    for arguments in ((wrong,), (wrong, Y), (X, wrong)):
        with pytest.raises(InputError):
            load(*arguments)
