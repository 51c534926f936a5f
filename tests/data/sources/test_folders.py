import os
import unicodedata

import numpy as np
import pytest

from foretrain import InputError, load
from foretrain.data import limits
from tests.data.made import assert_same, labelled, paths, pictures, said, write
from tests.data.sources.listed import read, touch


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("Training", "Testing"),
        ("TRAIN", "val"),
        ("pets/v2/train", "pets/v2/valid"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train_val_data/train", "train_val_data/val"),
        ("trainingSet", "testSet"),
        ("Final_Training/Images", "Final_Test/Images"),
        ("part1/train2017", "part2/val2017"),
    ],
)
def test_split_folders_are_found(tmp_path, train, test):
    in_train, in_test = paths(f"{train}/cat", f"{train}/dog"), paths(f"{test}/cat", f"{test}/dog", count=2)
    data = load(write(tmp_path, in_train + in_test))
    assert labelled(data, "train") == {name: name.split("/")[-2] for name in in_train}
    assert labelled(data, "test") == {name: name.split("/")[-2] for name in in_test}
    np.testing.assert_array_equal(data.train.images, pictures(10))


def test_test_wins_over_validation_and_that_is_said(tmp_path):
    data = load(write(tmp_path, paths(*(f"{s}/{c}" for s in ("train", "val", "test") for c in "ab"))))
    assert {name.split("/")[0] for name in data.test.names} == {"test"}
    assert data.summary.n_train == 10
    assert "Tested on 'test', and left out 10 images in the split 'val'" in said(data)


@pytest.mark.parametrize("unlabelled", ["test", "test/unknown", "test/test", "seg_pred/seg_pred"])
def test_an_unlabelled_test_folder_is_no_test_split(tmp_path, unlabelled):
    data = load(write(tmp_path, paths("train/a", "train/b", unlabelled)))
    assert data.classes == ("a", "b")
    assert all(name.startswith("train/") for name in data.test.names)
    assert "they have no labels" in said(data)
    assert "held out" in said(data)


def test_validation_serves_when_test_is_unlabelled(tmp_path):
    data = load(write(tmp_path, paths("train/a", "train/b", "val/a", "val/b", "test")))
    assert set(data.test.names) == set(paths("val/a", "val/b"))
    assert "'val' serves" in said(data)


@pytest.mark.parametrize(
    "folders",
    [
        ["bus", "car", "train"],
        ["bus/red", "bus/blue", "car/old", "car/new", "train/steam", "train/diesel"],
        ["bullet train", "test tube", "tabby"],
        ["cat/train", "cat/other", "dog/big"],
    ],
)
def test_a_class_may_be_named_like_a_split(tmp_path, folders):
    data = load(write(tmp_path, paths(*folders)))
    assert set(data.classes) == {folder.split("/")[0] for folder in folders}
    assert data.summary.n_train + data.summary.n_test == 5 * len(folders)


def test_splits_inside_classes(tmp_path):
    data = load(write(tmp_path, paths("cat/train", "cat/test", "dog/train", "dog/test")))
    assert labelled(data, "test") == {name: name[:3] for name in paths("cat/test", "dog/test")}


def test_subfolders_belong_to_their_class(tmp_path):
    names = paths("w/cat", "w/cat/tabby/old", "w/dog/pug", "w/dog/lab")
    data = load(write(tmp_path, names))
    assert labelled(data, "train") | labelled(data, "test") == {name: name[2:5] for name in names}


@pytest.mark.parametrize(
    ("kept", "strays"),
    [
        (["data/cat", "data/dog"], ["preview.png"]),
        (["cat", "dog"], ["preview.png"]),
        (["data/train/a", "data/train/b", "data/test/a", "data/test/b"], ["docs/figure.png"]),
        (["training/train/a", "training/train/b", "training/test/a"], ["docs/figure.png"]),
        (["train/a", "train/b"], ["samples/1.png"]),
        (["rose", "tulip"], paths("flowers/rose", "flowers/tulip")),
        (["train/a", "train/b", "test/a", "test/b"], paths("copy/train/a", "copy/train/b", "copy/test/a")),
    ],
)
def test_images_outside_the_classes_are_listed(tmp_path, kept, strays):
    data = load(write(tmp_path, paths(*kept) + strays))
    assert {*data.train.names, *data.test.names} == set(paths(*kept))
    assert len(data.classes) == 2
    assert {each.path for each in data.skipped} == set(strays)


@pytest.mark.parametrize(
    "names",
    [
        [f"{number}.png" for number in range(30)],
        paths("cat"),
        paths("train", "test"),
        paths("train/cat", "test/cat"),
        paths("images", count=30) + paths("images/a", "images/b", count=2),
        [],
    ],
)
def test_no_classes_is_a_refusal_that_shows_the_layouts(tmp_path, names):
    with pytest.raises(InputError, match=r"pets/train/cat/1\.jpg") as refusal:
        load(write(tmp_path, names))
    assert str(tmp_path) in str(refusal.value)


def test_two_datasets_in_one_folder_are_refused(tmp_path):
    names = paths(
        *(f"{d}/{s}/{c}" for d in ("small", "large") for s in ("train", "test") for c in "ab"), count=2
    )
    with pytest.raises(InputError, match="several datasets: 'large', 'small'"):
        load(write(tmp_path, names))


def test_clutter_is_neither_a_class_nor_a_broken_image(tmp_path):
    clean = load(write(tmp_path, paths("cat", "dog")))
    write(tmp_path, [".ipynb_checkpoints/a.png", "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/0.png"])
    clutter = [".DS_Store", "cat/._0.png", "dog/Thumbs.db", "LICENSE.txt", "cat/LICENSE", "notes/README.md"]
    data = load(write(tmp_path, dict.fromkeys(clutter, "x")))
    assert_same(data, clean)
    assert data.skipped == ()


def test_images_with_no_extension(tmp_path):
    data = load(write(tmp_path, [name.removesuffix(".png") for name in paths("cat", "dog", count=15)]))
    assert (data.summary.n_train, data.summary.n_test) == (24, 6)


def test_a_class_missing_from_a_split_shifts_no_label(tmp_path):
    write(tmp_path, paths("train/a", "train/b", "train/d", "test/c", "test/d"))
    (tmp_path / "test/a").mkdir()
    data = load(tmp_path)
    assert data.classes == ("a", "b", "c", "d")
    assert data.test.labels.tolist() == [2] * 5 + [3] * 5
    assert "no training image of 'c'" in said(data)
    assert "no test image of 'a', 'b'" in said(data)


def test_a_test_split_of_one_class_keeps_its_label(tmp_path):
    data = load(write(tmp_path, paths("train/a", "train/b", "test/b")))
    assert labelled(data, "test") == dict.fromkeys(paths("test/b"), "b")


def test_splits_with_no_class_in_common_are_refused(tmp_path):
    with pytest.raises(InputError, match="none in common"):
        load(write(tmp_path, paths("train/cats", "train/dogs", "test/0", "test/1")))


def test_numbered_classes_are_in_natural_order(tmp_path):
    names = [str(number) for number in range(1, 101)]
    data = load(write(tmp_path, paths(*names, count=2)))
    assert data.classes == tuple(names)
    assert all(name.startswith(f"{label}/") for name, label in labelled(data, "train").items())


def test_a_class_of_one_image_stays_in_train(tmp_path):
    data = load(write(tmp_path, [*paths("cat", "dog"), "okapi/1.png"]))
    assert labelled(data, "train")["okapi/1.png"] == "okapi"
    assert "only one image to train on: 'okapi'" in said(data)


def test_spellings_of_one_class_are_joined_but_letters_are_not(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    folders = ["train/Cat", "train/café", "train/A", "train/a", "test/cat", f"test/{decomposed}", "test/a"]
    data = load(write(tmp_path, paths(*folders)))
    assert data.classes == ("A", "a", "café", "Cat")
    assert data.test.class_counts.tolist() == [0, 5, 5, 5]


def test_a_link_loop_is_skipped_and_other_links_are_followed(tmp_path):
    write(tmp_path, paths("data/cat", "elsewhere"))
    (tmp_path / "data/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/cat/again").symlink_to(tmp_path / "data")
    (tmp_path / "data/cat/above").symlink_to("../..")
    (tmp_path / "data/cat/self.png").symlink_to("self.png")
    os.mkfifo(tmp_path / "data/cat/pipe.png")
    data = load(tmp_path / "data")
    assert (data.train.class_counts + data.test.class_counts).tolist() == [5, 5]
    assert {each.path for each in data.skipped} == {"cat/again", "cat/above", "cat/self.png"}


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 8)
    with pytest.raises(InputError, match="limit of 8 files"):
        load(write(tmp_path, paths("a", "b")))


def test_versions_of_one_dataset_side_by_side_get_a_warning(tmp_path):
    data = load(write(tmp_path, paths("colour/apple", "colour/pear", "grey/apple", "grey/pear")))
    [warning] = [finding for finding in data.findings if finding.warning]
    assert "'apple', 'pear'" in warning.message


def test_a_chosen_column_is_not_ignored_in_silence(tmp_path):
    root = write(tmp_path, paths("cat", "dog"))
    assert "did not use 'breed'" in said(load(root, label_column="breed"))
    assert "did not use" not in said(load(root, label_column="folder"))


@pytest.mark.parametrize("aside", ["no_label", "_Unlabeled", "test", "test_images/unknown", "test1"])
def test_unlabelled_images_beside_the_classes_are_no_class(tmp_path, aside):
    found = read(touch(tmp_path, paths("cat", "dog", aside)))
    assert set(found.rows) == set(paths("cat", "dog"))
    assert aside.split("/")[0] in found.skipped[f"{aside}/0.png"]


@pytest.mark.parametrize("classes", [["control", "test"], ["valid", "invalid", "unknown"]])
def test_classes_with_the_names_of_such_folders_are_kept(tmp_path, classes):
    assert set(read(touch(tmp_path, paths(*classes))).listing.labels) == set(classes)


@pytest.mark.parametrize(
    "names",
    [
        paths("doc/images", "src/pets/data/cat", "src/pets/data/dog"),
        [*paths("our_pets/cat", "our_pets/dog"), "report/loss.png", "train.py"],
        paths(*(f"{version}/png/{pet}" for version in ("sharp", "blurred") for pet in ("cat", "dog", "fox"))),
    ],
)
def test_classes_further_down_are_named(tmp_path, names):
    with pytest.raises(InputError, match="look like the classes: 'cat', 'dog'"):
        read(touch(tmp_path, names))
    assert len(set(read(tmp_path, label="folder").listing.labels)) == 2


def test_one_class_in_train_is_refused(tmp_path):
    names = paths("train/good", "test/good", "test/crack", "ground_truth/crack")
    with pytest.raises(InputError, match="only the class 'good' to train on"):
        load(write(tmp_path, names))


def test_a_variant_of_a_split_is_not_merged_into_it(tmp_path):
    splits = ("train", "train_noisy", "test", "test_ood")
    data = load(write(tmp_path, paths(*(f"{split}/{label}" for split in splits for label in "ab"), count=2)))
    assert {name.split("/")[0] for name in [*data.train.names, *data.test.names]} == {"train", "test"}
    assert "'test_ood'" in said(data)


def test_names_that_are_not_utf8_stay_apart_and_printable(tmp_path):
    folders = [os.fsdecode(name) for name in (b"caf\xe9", b"caf\xe8", b"\x83A", b"\x83a")]
    root = write(tmp_path / folders[0], [*paths(*folders), f"{folders[1]}.png"])
    data = load(write(root, {f"{folders[0]}.csv": b"\xff", f"{folders[0]}/{folders[1]}.png": "broken"}))
    assert set(data.classes) == {"caf\\xe9", "caf\\xe8", "\\x83A", "\\x83a"}
    texts = [data.name, said(data), *data.train.names, *(each.path for each in data.skipped)]
    assert "".join(texts).isascii()


def test_a_source_that_is_a_link_loop(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="symbolic links"):
        load(tmp_path / "loop")
