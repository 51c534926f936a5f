import numpy as np
import pytest

from foretrain import InputError, load
from tests.data.made import assert_same, pictures

X, Y = pictures(24), np.arange(24) % 3
CLEAN = load((X[:18], Y[:18], X[18:], Y[18:]))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "keys",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("X_train", "Y_train", "X_val", "Y_val"),
        ("train_images", "train_labels", "test_images", "test_labels"),
    ],
)
def test_npz(tmp_path, save, keys):
    arrays = np.asfortranarray(X[:18]), Y[:18, None], X[18:].transpose(0, 3, 1, 2) / 255, Y[18:].astype("u1")
    save(tmp_path / "a.npz", **dict(zip(keys, arrays, strict=True)))
    assert_same(load(tmp_path / "a.npz"), CLEAN)


def test_npy_files_and_an_npz_for_each_split(tmp_path):
    for folder in ("npy", "npz"):
        (tmp_path / folder).mkdir()
    for split, rows in (("train", slice(18)), ("test", slice(18, None))):
        np.save(tmp_path / f"npy/x_{split}.npy", X[rows])
        np.save(tmp_path / f"npy/y_{split}.npy", Y[rows])
        np.savez(tmp_path / f"npz/{split}.npz", images=X[rows], labels=Y[rows])
    assert_same(load(tmp_path / "npy"), CLEAN)
    assert_same(load(tmp_path / "npz"), CLEAN)


def test_a_pickled_npz_is_refused_unopened(tmp_path):
    class Noisy:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", x_train=X, y_train=np.array([Noisy()] * 24))
    with pytest.raises(InputError, match=r"'y_train' in .* is pickled"):
        load(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_an_npz_with_other_keys_names_them(tmp_path):
    np.savez(tmp_path / "a.npz", foo=X, bar=Y)
    with pytest.raises(InputError, match=r"'foo', 'bar'. Name them x_train"):
        load(tmp_path / "a.npz")


def test_a_given_test_split_replaces_the_sources_own(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X[:18], y_train=Y[:18], x_test=X[:3], y_test=Y[:3])
    np.savez(tmp_path / "b.npz", x_train=X[:3], y_train=Y[:3], x_test=X[18:], y_test=Y[18:])
    assert_same(load(tmp_path / "a.npz", test=tmp_path / "b.npz"), CLEAN)
