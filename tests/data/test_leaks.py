import pickle

import numpy as np
import pytest

from benchmarks.accuracy.augmenting import augmented
from foretrain import load
from foretrain.core.progress import silent
from foretrain.data.leaks import without_leaks
from tests.data.made import picture, pictures, write

X = pictures(140)
Y = np.arange(140) % 2


def cleaned(data, keep=False, progress=silent):
    return without_leaks(data, keep=keep, seed=0, progress=progress)


def with_mirrored(rows):
    test = X[100:].copy()
    test[rows] = X[:40][rows, :, ::-1]
    return load((X[:100], Y[:100], test, Y[100:]))


def test_a_clean_dataset_is_left_as_it_is():
    data = with_mirrored([])
    assert cleaned(data) == (data, 0, [])


def test_a_few_leaks_are_left_out_unless_they_are_kept():
    data = with_mirrored(range(6))
    fair, count, (finding,) = cleaned(data)
    np.testing.assert_array_equal(fair.test.images, X[106:])
    assert count == 6
    assert finding.message.startswith("6 of 40 test images have a copy in train (6 flipped")
    kept, _, (finding,) = cleaned(data, keep=True)
    assert kept is data
    assert "inflates" in finding.message


@pytest.mark.parametrize("rows", [range(24), range(0, 40, 2)], ids=["most", "a whole class"])
def test_a_part_of_train_is_scored_when_too_little_of_the_test_split_is_left(rows):
    fair, count, _ = cleaned(with_mirrored(rows))
    assert count == len(rows)
    assert fair.test.class_counts.tolist() == [10, 10]
    assert sorted([*fair.train.names, *fair.test.names]) == sorted(f"x_train[{row}]" for row in range(100))


@pytest.mark.parametrize("split", [True, False])
def test_no_source_lies_on_both_sides_after_augmenting_and_splitting(split):
    rng = np.random.default_rng(0)
    sources = rng.permutation(200) % 40
    images = [augmented(picture(source, (64, 64)), rng, "reflected") for source in sources]
    labels = sources % 2
    fair, _, _ = cleaned(
        load((images[:160], labels[:160], images[160:], labels[160:]) if split else (images, labels))
    )
    train, test = (set(sources[part.origin.rows]) for part in (fair.train, fair.test))
    assert len(test) >= 6
    assert not train & test


def test_leaks_are_scored_with_a_warning_where_nothing_can_be_held_out():
    data = load((X[Y[:20]], Y[:20], X[:2], Y[:2]))
    fair, count, (finding,) = cleaned(data)
    assert (fair, count, finding.warning) == (data, 2, True)
    assert "too few distinct images" in finding.advice


def test_the_answer_is_kept_and_travels_without_the_source(tmp_path):
    names = [f"train/{label}/im{number}.png" for label in "ab" for number in range(5)]
    data = load(write(tmp_path, [*names, "test/a/im1_flipped.png", "test/a/new.png", "test/b/new.png"]))
    fair, count, findings = cleaned(data)

    def no_work(*_):
        pytest.fail("searched again")

    assert cleaned(data, progress=no_work)[0] is fair
    assert cleaned(fair, progress=no_work) == (fair, 0, [])
    sent, *said = cleaned(pickle.loads(pickle.dumps(data)), progress=no_work)
    assert (sent.digest, said, count) == (fair.digest, [1, findings], 1)
