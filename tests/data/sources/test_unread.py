import json

import pytest

from foretrain import InputError
from tests.data.made import paths
from tests.data.sources.listed import lines, read, touch

FLAT = paths("data", count=30)
TABLE = lines(["file,label", *(f"{n}.png,{n % 2}" for n in range(30))])
TASKS = [
    {"data": {"image": name}, "annotations": [{"result": [{"value": {"choices": ["cat"]}}]}]} for name in FLAT
]
FIFTYONE = {"classes": ["cat", "dog"], "labels": {str(n): n % 2 for n in range(30)}}


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize(
    ("images", "name", "content", "cause"),
    [
        ([], "train.h5", "", "HDF5.*numpy.savez"),
        (["figure.png"], "train.hdf5", "", "HDF5"),
        ([], "train_32x32.mat", "", "MATLAB"),
        ([], "train.p", "", "pickles"),
        ([], "data_batch_1", b"\x80\x02", "pickles"),
        ([], "faces.csv", lines(["emotion,pixels", *[f"1,{'7 ' * 100}"] * 3]), r"pixel values.*\.npz"),
        (
            [],
            "train.csv",
            lines([",".join(f"p{n}" for n in range(99)), *[",".join("0" * 99)] * 3]),
            "pixel values",
        ),
        (FLAT, "export.json", json.dumps(TASKS), "Label Studio.*CSV"),
        (FLAT, "labels.json", json.dumps(FIFTYONE), "FiftyOne"),
        (FLAT, "imagelabels.mat", "", "does not read"),
    ],
    ids=range(10),
)
def test_a_format_that_is_not_read_is_named(tmp_path, by_path, images, name, content, cause):
    touch(tmp_path, images, {name: content})
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path / name if by_path else tmp_path)
    assert name in str(refusal.value)


@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_a_table_beside_a_zip_of_its_images(tmp_path, given):
    with pytest.raises(InputError, match=r"labels\.csv.*'images\.zip'. Unpack"):
        read(touch(tmp_path, ["images.zip"], {"labels.csv": TABLE}) / given)


def test_a_file_of_boxes_for_each_image(tmp_path):
    with pytest.raises(InputError, match=r"a file for each image, such as 'labels/0\.txt'"):
        read(touch(tmp_path, FLAT, {f"labels/{n}.txt": "0 0.5 0.5 0.1 0.1\n" for n in range(30)}))
