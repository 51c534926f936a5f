import gzip
import struct
import tarfile

import numpy as np
import pytest

from foretrain import InputError, load
from tests.data.made import assert_same, by_pillow, pictures, write

X, Y = pictures(24), np.arange(24) % 3
CLEAN = load((X[:18], Y[:18], X[18:], Y[18:]))


def idx(array, code=8):
    return bytes([0, 0, code, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


GREY = pictures(24, side=28)[..., 0]
IDX = {
    "train-images-idx3-ubyte": idx(GREY[:18]),
    "train-labels-idx1-ubyte": idx(Y[:18].astype("u1")),
    "t10k-images.idx3-ubyte": idx(GREY[18:]),
    "t10k-labels.idx1-ubyte": idx(Y[18:].astype(">i4"), 0x0C),
}


@pytest.mark.parametrize("endings", [[""], [".gz"], ["", ".gz"]])
def test_idx(tmp_path, endings):
    files = {
        f"raw/{name}{end}": gzip.compress(data) if end else data
        for name, data in IDX.items()
        for end in endings
    }
    data = load(write(tmp_path, files))
    np.testing.assert_array_equal(data.train.images, [by_pillow(image) for image in GREY[:18]])
    np.testing.assert_array_equal(data.test.labels, Y[18:])
    assert data.native_side == 28
    alone = load(tmp_path / f"raw/train-images-idx3-ubyte{endings[0]}")
    assert alone.summary.n_train + alone.summary.n_test == 18


def cifar(rows, coarse=b""):
    return b"".join(
        coarse + bytes([y]) + x.transpose(2, 0, 1).tobytes() for x, y in zip(X[rows], Y[rows], strict=True)
    )


CIFAR = {
    "data_batch_1.bin": cifar(slice(9)),
    "data_batch_2.bin": cifar(slice(9, 18)),
    "test_batch.bin": cifar(slice(18, 24)),
    "batches.meta.txt": b"0\n1\n2\n\n",
}


def test_cifar10_in_its_tar(tmp_path):
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(write(tmp_path / "bin", CIFAR), "cifar-10-batches-bin")
    assert_same(load(tmp_path / "cifar.tar.gz"), CLEAN)


def test_cifar100_takes_the_fine_labels(tmp_path):
    files = {"train.bin": cifar(slice(18), b"\7"), "test.bin": cifar(slice(18, 24), b"\7")}
    assert_same(load(write(tmp_path, files)), CLEAN)
    assert load(write(tmp_path, {"fine_label_names.txt": "c\r\nb\r\na\r\n"})).classes == ("c", "b", "a")


def damaged(data, rng):
    data, head = bytearray(data), min(len(data), 20)
    match rng.integers(5):
        case 0:
            del data[rng.integers(len(data)) :]
        case 1:
            del data[rng.integers(head) :]
        case 2:
            data += rng.bytes(int(rng.integers(1, 4000)))
        case _:
            for at in rng.integers(head, size=rng.integers(1, 4)):
                data[at] = rng.choice([0, 1, 2, 3, 4, 0x0B, 0x0D, 0x0E, 0x7F, 0xFF])
    return bytes(data)


@pytest.mark.parametrize(
    "files",
    [IDX, {f"{name}.gz": gzip.compress(data) for name, data in IDX.items()}, CIFAR],
    ids=["idx", "gz", "cifar"],
)
def test_damaged_files_load_soundly_or_are_refused(tmp_path, files):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        name = rng.choice(list(files))
        write(tmp_path, files | {name: damaged(files[name], rng)})
        try:
            data = load(tmp_path)
        except InputError as refusal:
            assert str(tmp_path) in str(refusal)
            refused += 1
        else:
            assert data.train.images.shape == (len(data.train.labels), 32, 32, 3)
            assert 0 <= data.train.labels.min() <= data.train.labels.max() < len(data.classes)
    assert 12 < refused < 60


def test_an_idx_header_that_miscounts_the_pixels_is_refused(tmp_path):
    name = "train-images-idx3-ubyte"
    write(tmp_path, IDX | {name: IDX[name][:15] + b"\x1b" + IDX[name][16:]})
    with pytest.raises(InputError, match="as long as its header says"):
        load(tmp_path)
