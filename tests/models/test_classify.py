import json
import shutil

import numpy as np
import pytest
from PIL import Image

import foretrain
from foretrain.core.tables import read_table


def test_each_image_is_named_by_its_path_and_gets_its_class(trained, folder, command, tmp_path):
    images = shutil.copytree(folder / "test", tmp_path / "images")
    paths = sorted(path.relative_to(images).as_posix() for path in images.rglob("*.png"))
    (images / "broken.png").write_bytes(b"")
    code, out, _ = command("classify", trained.path, images, "--out", tmp_path / "p.csv", "--json")
    table = read_table(tmp_path / "p.csv").to_pydict()
    assert (code, list(table)) == (0, ["id", "prediction"])
    assert dict(zip(*table.values(), strict=True)) == {path: path.split("/")[0] for path in paths}
    assert [entry["path"] for entry in json.loads(out)["skipped"]] == ["broken.png"]


def test_probabilities_have_a_column_for_each_class(trained, folder, tmp_path):
    foretrain.classify(trained.path, folder / "test", out=tmp_path / "p.csv")
    result = foretrain.classify(trained.path, folder / "test", out=tmp_path / "p.csv", probabilities=True)
    table = read_table(tmp_path / "p.csv").to_pydict()
    assert list(table) == ["id", *trained.model.classes]
    shares = np.array([table[name] for name in result.classes], float).T
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-5)
    assert [result.classes[label] for label in shares.argmax(1)] == [
        path.split("/")[0] for path in table["id"]
    ]


def test_new_images_are_scaled_as_the_training_images_were(architecture, tmp_path):
    labels = np.arange(40) % 2
    noise = np.random.default_rng(0).integers(500, size=(40, 32, 32))
    deep = (noise + 3000 * labels[:, None, None]).astype(np.uint16)
    foretrain.train(foretrain.load(deep, labels), architecture, out=tmp_path / "m", steps=40, forecast=False)
    (tmp_path / "dim").mkdir()
    Image.fromarray(np.full((32, 32), 250, np.uint16)).save(tmp_path / "dim" / "a.png")  # alone, it is white
    assert foretrain.classify(tmp_path / "m", tmp_path / "dim").predictions == ("0",)


def test_neither_the_images_nor_another_table_are_written_over(trained, folder, tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\na.png,cat\n")
    with pytest.raises(foretrain.InputError, match="did not write it"):
        foretrain.classify(trained.model, folder, out=tmp_path / "labels.csv")
    with pytest.raises(foretrain.InputError, match="this command uses"):
        foretrain.classify(trained.model, folder, out=folder / "p.csv")
    assert (tmp_path / "labels.csv").read_text() == "id,label\na.png,cat\n"
    assert not (folder / "p.csv").exists()


def test_rows_keep_their_order_across_batches(trained):
    labels = np.random.default_rng(0).integers(3, size=20_000)
    tints = (75 + 100 * np.eye(3)).astype(np.uint8)[labels]
    images = np.ascontiguousarray(np.broadcast_to(tints[:, None, None], (len(labels), 32, 32, 3)))
    result = foretrain.classify(trained.model, images)
    assert result.predictions == tuple(("=1+1", "<b>green", "파랑")[label] for label in labels)
    assert len(set(result.ids)) == len(labels)
