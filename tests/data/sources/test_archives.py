import io
import tarfile
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest

from foretrain import InputError, load
from foretrain.data import limits
from tests.data.made import assert_same, encoded, labelled, paths, picture, pictures, write
from tests.data.sources.listed import read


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


@pytest.mark.parametrize(
    ("words", "encoding"), [(["ア", "チ", "表", "ソ"], "shift_jis"), (["café", "cafÉ"], "cp437")]
)
def test_names_in_a_legacy_code_page_stay_apart(tmp_path, words, encoding):
    raw = [word.encode(encoding) for word in words]
    stand_ins = [bytes([ord("R") + n]) * len(each) + b"/img" for n, each in enumerate(raw)]
    names = [f"{each.decode()}{n}.png" for each in stand_ins for n in range(5)]
    path = pack(tmp_path / "a.zip", {name: encoded(picture(n)) for n, name in enumerate(names)})
    for stand_in, each in zip(stand_ins, raw, strict=True):
        path.write_bytes(path.read_bytes().replace(stand_in, each + b"/img"))
    assert set(load(path).classes) == {each.decode(errors="backslashreplace") for each in raw}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, at: data[:at],
        lambda data, at: data[: at + 100],
        lambda data, at: data[:at] + b"?" * 512 + data[at + 512 :],
        lambda data, at: data[:at] + bytes(512) + data[at + 512 :],
        lambda data, at: data[:at] + bytes(5 << 20),
    ],
    ids=["cut between", "cut in a header", "bad header", "blank header", "never filled in"],
)
def test_a_damaged_tar_is_not_taken_for_a_shorter_one(tmp_path, damage):
    path = pack(tmp_path / "a.tar", dict.fromkeys(paths("a", "b", "c", "d"), b"x"))
    assert read(path).count == 20
    path.write_bytes(damage(path.read_bytes(), 12 * 1024))
    with pytest.raises(InputError, match=r"a\.tar: it is (cut short|damaged).* 12,288"):
        read(path)


def test_webdataset_shards(tmp_path):
    images = pictures(12)
    for shard, rows in {
        "train-000000": range(4),
        "train-000001": range(4, 8),
        "test-000000": range(8, 12),
    }.items():
        files = {
            f"{n % 4}.{end}": data
            for n in rows
            for end, data in (("cls", b"%d\n" % (n % 2)), ("png", encoded(images[n])))
        }
        pack(tmp_path / f"pets-{shard}.tar", files)
    data = load(tmp_path)
    np.testing.assert_array_equal(data.train.images, images[:8])
    assert labelled(data, "test") == {f"pets-test-000000.tar/{n}.png": str(n % 2) for n in range(4)}
    assert read(tmp_path / "pets-test-000000.tar").listing.labels == list("0101")


def test_lists_in_a_compressed_tar_are_read_in_its_one_pass(tmp_path, monkeypatch):
    names = paths("cat", "dog")
    lists = {
        "meta/train.txt": "\n".join(names[1:9]).encode(),
        "meta/test.txt": f"{names[0]}\n{names[9]}".encode(),
    }
    path = pack(tmp_path / "a.tar.gz", lists | dict.fromkeys(names, b"x"))
    opened = Mock(wraps=tarfile.open)
    monkeypatch.setattr(tarfile, "open", opened)
    assert read(path).rows[names[9]] == ("dog", "test")
    assert opened.call_count == 1
