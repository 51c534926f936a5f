import re

import pytest

from foretrain import InputError
from tests.data.sources.listed import PETS, lines, read, touch


@pytest.mark.parametrize(
    "form",
    [
        "train/{pet}.{n}.jpg",
        "{pet}_{n}.jpg",
        "img/{pet}{n:03}.png",
        "{pet} ({n}).jpg",
        "{n}_{pet}.jpg",
        "{pet}-x{n}y.jpg",
    ],
)
def test_the_refusal_suggests_a_pattern_that_gives_the_classes(tmp_path, form):
    truth = {form.format(pet=PETS[n % 3], n=n): PETS[n % 3] for n in range(24)}
    with pytest.raises(InputError, match="gives the classes 'cat', 'dog', 'fox'") as refusal:
        read(touch(tmp_path, truth))
    found = read(tmp_path, label_pattern=re.search("--label-pattern '(.*?)' gives", refusal.value.message)[1])
    assert {name: label for name, (label, _) in found.rows.items()} == truth


@pytest.mark.parametrize(
    "pattern", ["cat|dog", r"^(\w+)\.\d", r"(/|^)(?P<label>[a-z]+)\.\d", r"/([^/]+)\.\d+\.jpg$"]
)
def test_a_pattern_keeps_the_split_folders(tmp_path, pattern):
    names = ["cats_dogs/train/cat.1.jpg", "cats_dogs/train/dog.1.jpg", "cats_dogs/test1/1.jpg"]
    found = read(touch(tmp_path, [*names, "cats_dogs/train/2.jpg"]), label_pattern=pattern)
    assert found.rows == dict(zip(names, [("cat", "train"), ("dog", "train"), ("", "test")], strict=True))
    assert list(found.skipped) == ["cats_dogs/train/2.jpg"]


def test_a_pattern_with_split_lists(tmp_path):
    names = [f"{pet}_{n}.jpg" for n in range(3) for pet in PETS]
    touch(tmp_path, names, {"train.txt": lines(names[:6]), "test.txt": lines(names[6:])})
    rows = read(tmp_path, label_pattern="(.*)_").rows
    assert rows == {name: (name[:3], "test" if "2" in name else "train") for name in names}


@pytest.mark.parametrize(
    ("pattern", "cause"), [("(", "regular expression"), (5, "cannot be 5"), ("bird", "no label")]
)
def test_a_pattern_that_gives_no_classes(tmp_path, pattern, cause):
    with pytest.raises(InputError, match=cause):
        read(touch(tmp_path, ["cat.1.jpg", "dog.1.jpg"]), label_pattern=pattern)
