import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foretrain import load
from foretrain.core.progress import silent
from foretrain.data import holdout
from tests.data.made import encoded, picture, said, write


def table(root, patients, labels, pictures=None, splits=None):
    rows = [["file", "label", "patient_id", "split"][: 3 + bool(splits)]]
    rows += [
        [f"{n}.png", labels[n], patient, *([splits[n]] if splits else [])]
        for n, patient in enumerate(patients)
    ]
    files = {f"{n}.png": encoded(picture(seed)) for n, seed in enumerate(pictures or range(len(labels)))}
    return write(root, {**files, "labels.csv": "\n".join(",".join(map(str, row)) for row in rows)})


def rows_of(split):
    return np.array([int(name.removesuffix(".png")) for name in split.names])


@pytest.mark.parametrize("limits", [{}, {"max_train": 60, "max_test": 15}])
def test_groups_and_copies_stay_on_one_side(tmp_path, limits):
    # Image 4k is a copy of image 4k - 1 for odd k, which ties the patients together in pairs.
    pictures = [n - (n % 8 == 4) for n in range(160)]
    root = table(tmp_path, [f"p{n // 4}" for n in range(160)], [n // 8 % 2 for n in range(160)], pictures)
    data = load(root, group_column="patient_id", **limits)
    size = 4 if limits else 8
    assert not set(rows_of(data.train) // size) & set(rows_of(data.test) // size)
    assert 24 <= data.summary.n_test <= 40 and "groups in 'patient_id'" in said(data)
    assert [data.group_names[group] for group in data.test.groups] == [
        f"p{n // 4}" for n in rows_of(data.test)
    ]
    held, rows = holdout.hold_out_of(data.train, 0, silent), rows_of(data.train) // size
    assert held.any() and not set(rows[held]) & set(rows[~held])


def test_images_in_no_group_are_not_one_group(tmp_path):
    data = load(table(tmp_path, ["a"] * 4 + [""] * 46, np.arange(50) % 2), group_column="patient_id")
    assert 8 <= data.summary.n_test <= 12


@pytest.mark.parametrize(("count", "held"), [(2, 30), (3, 20), (5, 12)])
def test_a_few_large_groups_with_every_class(tmp_path, count, held):
    data = load(table(tmp_path, np.arange(60) * count // 60, np.arange(60) % 2), group_column="patient_id")
    assert data.test.class_counts.tolist() == [held // 2] * 2
    assert len(set(data.test.groups)) == 1 and not set(data.test.groups) & set(data.train.groups)
    assert any(each.warning and "few groups" in each.advice for each in data.findings)


def test_one_group_is_parted_with_a_warning(tmp_path):
    data = load(table(tmp_path, [*["a"] * 20, *["b"] * 20], [0] * 20 + [1] * 20), group_column="patient_id")
    assert data.summary.n_test == 8
    assert any(each.warning and "both sides" in each.message for each in data.findings)


@pytest.mark.parametrize(
    ("cut", "words"), [(30, "share 1 group in 'patient_id', with 2 of the 10"), (32, "No group")]
)
def test_groups_that_straddle_a_given_split_are_counted(tmp_path, cut, words):
    splits = ["train"] * cut + ["test"] * (40 - cut)
    data = load(
        table(tmp_path, np.arange(40) // 4, np.arange(40) % 2, splits=splits), group_column="patient_id"
    )
    assert [each.warning for each in data.findings if words in each.message] == [cut == 30]


def test_any_groups_give_a_sound_hold_out():
    rng = np.random.default_rng(0)
    for _ in range(200):
        count, classes = rng.integers(20, 600), rng.integers(2, 8)
        groups, copies = (
            rng.integers(rng.integers(1, count), size=count),
            rng.integers(20 * count, size=count),
        )
        labels = np.where(rng.random(count) < rng.random(), groups, rng.integers(99, size=count)) % classes
        edges = np.tile(np.arange(count), 2), np.concatenate([groups + count, copies + 2 * count])
        truth = connected_components(coo_array((np.ones(2 * count), edges), (22 * count,) * 2))[1][:count]
        together = holdout.linked(copies, groups)
        assert len(set(zip(truth, together, strict=True))) == len(set(truth)) == len(set(together))
        held = holdout.hold_out(
            labels, together, holdout.test_counts(np.bincount(labels, minlength=classes)), rng
        )
        assert not set(truth[held]) & set(truth[~held])
        assert set(labels[~held]) == set(labels)
        if np.bincount(truth).max() < count / 15:
            assert 0.14 < held.mean() < 0.27
