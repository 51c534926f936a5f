import io
import os
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest

from foretrain import InputError, load
from foretrain.data import limits
from tests.data.made import assert_same, encoded, labelled, paths, picture, pictures, said, write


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
    assert "In test but not in train: 'c'" in said(data)
    assert "In train but not in test: 'a', 'b'" in said(data)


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
    assert "Only one image, kept in train: 'okapi'" in said(data)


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


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, f"w:{path.suffix[1:].replace('tar', '')}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("archive", ["pets.zip", "pets.tar", "pets.tar.gz", "pets.tar.xz"])
def test_an_archive_is_read_in_place_like_its_folder(tmp_path, archive):
    names = paths("pets/train/고양이", "pets/train/dog", "pets/test/고양이", "pets/test/dog")
    files = {name: encoded(picture(number)) for number, name in reversed(list(enumerate(names)))}
    extras = {"__MACOSX/pets/._0.png": b"x", "../../evil/1.png": encoded(picture(99))}
    path = pack(tmp_path / archive, {f"./{name}": content for name, content in files.items()} | extras)
    data = load(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(data, load(write(tmp_path / "folder", files)))
    assert data.name == "pets"
    assert [each.path for each in data.skipped] == ["../../evil/1.png"]
    np.testing.assert_array_equal(
        np.stack(list(data.train.originals([7, 2, 7]))), data.train.images[[7, 2, 7]]
    )


def test_a_zip_from_macos_keeps_its_names(tmp_path):
    path = pack(
        tmp_path / "a.zip", {name: encoded(picture(n)) for n, name in enumerate(paths("XXXXXX", "b"))}
    )
    path.write_bytes(path.read_bytes().replace(b"XXXXXX", "한글".encode()))
    assert load(path).classes == ("b", "한글")


def test_a_zip_with_windows_paths(tmp_path):
    names = [name.replace("/", "\\") for name in paths("scans/xray", "scans/mri")]
    files = {name: encoded(picture(number)) for number, name in enumerate(names)}
    assert load(pack(tmp_path / "a.zip", files)).classes == ("mri", "xray")


@pytest.mark.parametrize("archive", ["a.zip", "a.tar.gz"])
def test_a_cut_archive_is_refused(tmp_path, archive):
    path = pack(tmp_path / archive, {name: encoded(picture(n)) for n, name in enumerate(paths("a", "b"))})
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match=f"Cannot read .*{archive}"):
        load(path)


@pytest.mark.parametrize("archive", ["a.zip", "a.tar.gz"])
def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch, archive):
    monkeypatch.setattr(limits, "SMALL_ARCHIVE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="past the limit of 200 times"):
        load(pack(tmp_path / archive, {"a/1.png": bytes(4 << 20)}))


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 8)
    with pytest.raises(InputError, match="limit of 8 files"):
        load(write(tmp_path, paths("a", "b")))


def test_segmentation_masks_are_not_images_of_their_class(tmp_path):
    images = [*paths("covid/images", "normal", "mask"), "normal/only_mask.png"]
    masks = [*paths("covid/Masks"), "normal/0_mask.png", "normal/0_mask_1.png"]
    data = load(write(tmp_path, images + masks))
    assert data.classes == ("covid", "mask", "normal")
    assert sorted([*data.train.names, *data.test.names]) == sorted(images)
    assert {each.path: each.reason for each in data.skipped} == dict.fromkeys(masks, "a segmentation mask")
    assert "subfolders" not in said(data)


def test_versions_of_one_dataset_side_by_side_get_a_warning(tmp_path):
    data = load(write(tmp_path, paths("colour/apple", "colour/pear", "grey/apple", "grey/pear")))
    [warning] = [finding for finding in data.findings if finding.warning]
    assert "'apple', 'pear'" in warning.message


def test_a_chosen_column_is_not_ignored_in_silence(tmp_path):
    root = write(tmp_path, paths("cat", "dog"))
    assert "'breed' played no part" in said(load(root, label_column="breed"))
    assert "no part" not in said(load(root, label_column="folder"))
