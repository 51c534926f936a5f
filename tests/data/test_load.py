"""Hold-outs, samples, and what a Dataset offers."""

import io
import pickle
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from foretrain import InputError, check, load
from foretrain.data.dataset import Dataset, DatasetSummary, Split
from foretrain.data.digits import digits
from foretrain.data.duplicates.search import leaked_rows
from foretrain.data.images import decoder
from foretrain.data.sampling import quotas
from tests.data.made import assert_same, by_pillow, encoded, paths, picture, pictures, said, write

X = pictures(400)
Y = np.repeat([0, 1, 2], [300, 95, 5])


def rows_of(split):
    return [int(name.split("[")[1][:-1]) for name in split.names]


def test_a_hold_out_is_stratified_seeded_and_said():
    data = load(X, Y)
    assert data.test.class_counts.tolist() == [60, 19, 1]
    assert sorted(rows_of(data.train) + rows_of(data.test)) == list(range(400))
    for split in (data.train, data.test):
        np.testing.assert_array_equal(split.images, X[rows_of(split)])
        np.testing.assert_array_equal(split.labels, Y[rows_of(split)])
    assert "held out" in said(data)
    assert_same(load(X, Y), data)
    assert rows_of(load(X, Y, seed=1).test) != rows_of(data.test)


def test_loading_leaves_the_callers_array_alone():
    images = X.copy()
    load(images, Y).train.images[:] = 0
    np.testing.assert_array_equal(images, X)


@pytest.mark.parametrize("limits", [{}, {"max_train": 100, "max_test": 30}])
def test_a_hold_out_keeps_all_copies_and_keeps_them_together(limits):
    files = [encoded(image, *form) for image in X[:60] for form in (["PNG"], ["PNG"], ["JPEG"])]
    data = load(files, np.arange(180) // 90, **limits)
    assert data.summary.n_train + data.summary.n_test == 180
    assert not {row // 3 for row in rows_of(data.train)} & {row // 3 for row in rows_of(data.test)}
    assert 30 <= data.summary.n_test <= 42
    assert not leaked_rows(data).any()


def test_a_hold_out_takes_a_large_group_before_it_parts_one():
    data = load(X[np.arange(40) // 10], np.arange(40) // 20)
    assert data.test.class_counts.tolist() == [10, 10]
    assert not leaked_rows(data).any()


def test_a_dataset_of_nothing_but_copies_is_still_split():
    data = load(X[[0] * 10 + [1] * 10], [0] * 10 + [1] * 10)
    assert data.summary == DatasetSummary(2, 16, 4)
    assert "both sides" in said(data)


@pytest.mark.parametrize("test", [None, (X[::4], Y[::4])], ids=["held out", "given"])
def test_a_sample_keeps_every_class_and_describes_the_whole(test):
    whole = load(X, Y, test=test)
    for sample in (load(X, Y, test=test, max_train=40, max_test=20), load(whole, max_train=40, max_test=20)):
        assert sample.summary == whole.summary
        assert np.bincount(sample.train.labels).tolist() == [30, 9, 1]
        assert len(sample.test.labels) == 20
        np.testing.assert_array_equal(sample.train.class_counts, whole.train.class_counts)
        np.testing.assert_array_equal(sample.train.images, X[rows_of(sample.train)])
    assert load(whole, max_train=1000) is whole


def test_only_the_sample_is_decoded(tmp_path, monkeypatch):
    write(tmp_path, paths("train/a", "train/b", "test/a", "test/b", count=20))
    decoded, decode = [], decoder.Decoder._decode
    monkeypatch.setattr(
        decoder.Decoder,
        "_decode",
        lambda self, side, rows, raws: decoded.extend(rows) or decode(self, side, rows, raws),
    )
    data = load(tmp_path, max_train=10, max_test=4)
    assert len(decoded) == 14
    assert "10 of the 40 training images" in said(data)
    assert "only for exact copies" in said(data)


@pytest.mark.parametrize("call", [load, check])
@pytest.mark.parametrize(
    "name", ["source", "labels", "test", "seed", "max_train", "group_column", "progress"]
)
def test_a_wrongly_typed_argument_is_refused(call, name):
    for value in (2.5, object(), io.BytesIO()):
        with pytest.raises(InputError):
            call(**{"source": X[:10], "labels": np.arange(10) % 2, name: value})


def test_quotas_are_exact_and_fair():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = (rng.pareto(0.7, rng.integers(2, 30)) * 3).astype(np.int64)
        most = int(rng.integers(1, 2 * counts.sum() + 2))
        taken = quotas(counts, most)
        assert taken.sum() == max(min(most, counts.sum()), np.count_nonzero(counts))
        assert np.all(taken <= counts) and np.all((taken > 0) == (counts > 0))
        assert np.all(taken <= np.ceil(counts * most / max(1, counts.sum())))


def test_a_dataset_can_be_built_from_arrays_alone():
    data = Dataset("a", ("x", "y", "z", "unused"), Split(X, Y), Split(X[:3], Y[:3]))
    assert data.test.class_counts.tolist() == [3, 0, 0, 0]
    assert list(data.train.subset(Y == 2).subset([4, 0]).names) == ["row 399", "row 395"]
    assert data.train.subset([]).total == 0
    np.testing.assert_array_equal(next(data.train.originals([5])), X[5])
    assert data.digest == replace(data, name="b").digest != replace(data, train=Split(X, Y[::-1])).digest


def test_pickling_keeps_names_and_totals_but_not_the_source():
    data = load(pictures(40, side=128), np.arange(40) % 2, max_train=10)
    packed = pickle.dumps(data)
    again = pickle.loads(packed)
    assert len(packed) < 20 * 3072 + 5000
    assert (list(again.train.names), again.summary, again.digest) == (
        list(data.train.names),
        data.summary,
        data.digest,
    )


def test_digits_are_scikit_learns():
    data, truth = digits(), load_digits()
    rows = rows_of(data.test)
    assert data.summary == DatasetSummary(10, 1438, 359)
    np.testing.assert_array_equal(data.test.labels, truth.target[rows])
    np.testing.assert_array_equal(
        data.test.images[0], by_pillow(np.rint(truth.images[rows[0]] * 255 / 16).astype("u1"))
    )


def test_an_interrupt_stops_the_threads_between_images(tmp_path, monkeypatch):
    write(tmp_path, dict.fromkeys(paths("a", "b", count=300), encoded(picture(0), "BMP")))
    opened, open_picture = [], decoder.open_picture

    def slowly(raw, side):
        opened.append(time.sleep(0.002))
        return open_picture(raw, side)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(decoder, "open_picture", slowly)
    with pytest.raises(KeyboardInterrupt):
        load(tmp_path, progress=interrupt)
    so_far = len(opened)
    time.sleep(0.05)
    assert len(opened) == so_far < 600


def test_loading_and_checking_import_nothing_slow(tmp_path):
    rows = "".join(f"{name},{name[0]}\n" for name in paths("a", "b"))
    write(write(tmp_path, paths("a", "b")), {"labels.csv": "file,label\n" + rows})
    script = (
        "import sys, foretrain, foretrain.data.digits as d; d.digits(); foretrain.check(sys.argv[1]);"
        "print(*sorted({'torch', 'pandas', 'scipy', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == ""
