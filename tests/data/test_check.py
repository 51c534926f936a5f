import json
import os

import pytest

from foretrain import check
from foretrain.data.check import ClassCount, CopyCounts, Count
from tests.data.made import encoded, paths, picture, write


@pytest.fixture
def messy(tmp_path):
    """Image n of `paths` is `picture(n)`: cats are 0 to 9, and dogs 10 to 19."""
    root = write(tmp_path / "pets", paths("train/cat", "train/dog", "test/cat", "test/dog", count=10))
    extras = {
        "train/cat/again.png": encoded(picture(0)),
        "train/dog/a_cat.jpg": encoded(picture(1), "JPEG", quality=95),
        "test/cat/exact.bmp": encoded(picture(2), "BMP"),
        "test/dog/near.jpg": encoded(picture(10, (300, 300)), "JPEG"),
        "test/dog/empty.png": b"",
    }
    return write(root, extras)


def test_copies_are_counted_by_kind(messy):
    result = check(messy)
    assert result.class_counts == [ClassCount("cat", 11, 11), ClassCount("dog", 11, 11)]
    assert result.copies == CopyCounts(Count(1, 1), Count(0, 0), Count(1, 1), Count(0, 2))
    assert [[member.path for member in group.images] for group in result.copy_groups] == [
        ["train/cat/1.png", "train/dog/a_cat.jpg"],
        ["train/cat/2.png", "test/cat/exact.bmp"],
        ["train/dog/0.png", "test/dog/near.jpg"],
        ["train/cat/0.png", "train/cat/again.png"],
    ]


def test_the_command(messy, command):
    code, out, _ = command("check", messy, "--json")
    result = json.loads(out)
    assert code == 0
    assert result["dataset"] == {"classes": 2, "n_train": 22, "n_test": 22}
    assert result["skipped"] == [{"path": "test/dog/empty.png", "reason": "an empty file"}]
    assert result["leaked"] == 2
    code, out, _ = command("check", messy)
    assert "an empty file" in out and "train/dog/a_cat.jpg" in out and "2 test images (9.1%)" in out


def test_a_refusal_exits_with_2(tmp_path, command):
    code, out, error = command("check", write(tmp_path, paths("cat")))
    assert (code, out) == (2, "")
    assert "accepted layouts" in error


def test_names_are_shown_as_text(tmp_path, command):
    names = ["고양이", "éléphant", "🐶", "<b>", "=1+1", "[red]x", os.fsdecode(b"caf\xe9")]
    write(tmp_path / "data", paths(*names))
    shown = {*names[:-1], "caf\\xe9"}
    _, out, _ = command("check", tmp_path / "data", "--report", tmp_path / "report.html")
    assert all(name in out for name in shown)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "고양이" in page
    _, out, _ = command("check", tmp_path / "data", "--json")
    assert {each["name"] for each in json.loads(out)["class_counts"]} == shown
