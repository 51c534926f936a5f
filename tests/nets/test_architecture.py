import json
import random

import pytest
import torch

from foretrain import InputError
from foretrain.nets.architecture import parse_architecture, read_architecture, write_architecture
from foretrain.nets.build import build
from foretrain.nets.catalogue import NAMES, named_layers
from foretrain.nets.layers import Conv, Dense, Dropout, Flatten, GlobalPool, Pool, Residual, Separable, Skip
from foretrain.nets.spec import Layers, Named, read_net

CONV, POOL, END = {"op": "conv", "width": 8}, {"op": "pool"}, {"op": "global_pool"}


def test_named_nets_survive_a_file(tmp_path):
    for layers in filter(None, (named_layers(name, 10) for name in NAMES)):
        write_architecture(layers, tmp_path / "net.json")
        assert read_architecture(tmp_path / "net.json") == layers
    assert json.loads((tmp_path / "net.json").read_text())["version"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("document", [{"layers": [CONV, END], "note": "mine"}, [{**CONV, "op": "Conv"}, END]])
def test_files_as_people_save_them(tmp_path, encoding, document):
    (tmp_path / "net.json").write_text(json.dumps(document), encoding=encoding)
    assert read_architecture(tmp_path / "net.json") == (Conv(8), GlobalPool())


def nested(depth):
    return {"op": "skip", "layers": [nested(depth - 1)]} if depth else CONV


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([CONV, {"op": "attention"}, END], r"layer 2: there is no op 'attention'. Choose from: conv"),
        ([{"width": 8}, END], 'layer 1: it has no "op"'),
        ([CONV, "pool", END], "layer 2: it is not an object"),
        ([{"op": "conv"}, END], r"layer 1 \(conv\).*missing.*width"),
        ([{**CONV, "kernal": 3}, END], "kernal.*It takes width, kernel"),
        ([{**CONV, "width": "8"}, END], "layer 1.*int.*width"),
        ([{**CONV, "width": 0}, END], "its width is 0"),
        ([{**CONV, "stride": -1}, END], "its stride is -1"),
        ([{"op": "dropout", "p": 1}, END], "its p is 1"),
        ([{"op": "dropout", "p": float("nan")}, END], "its p is nan"),
        ([*[POOL] * 6, END], r"layer 6 \(pool\): its input is already 1x1"),
        ([CONV, {"op": "dense", "width": 8}], r"layer 2 \(dense\): it needs a vector"),
        ([END, CONV], r"layer 2 \(conv\): it needs a feature map"),
        ([CONV], "ends in a feature map"),
        ([CONV, {"op": "skip", "layers": [CONV, POOL]}, END], r"layer 2 \(skip\).*8x32x32 into 8x16x16"),
        ([CONV, {"op": "skip", "layers": [CONV, {"op": "conv"}]}, END], r"layer 2\.2 \(conv\)"),
        ([CONV, {"op": "skip", "layers": []}, END], "give it a layer"),
        ([CONV, nested(9), END], "at most 8 deep"),
        ([CONV] * 1001, "over 1,000 layers"),
        ({"layers": [END], "version": 3}, "version 3.*Upgrade"),
        ([{"op": "pool"}, {"op": "whiten"}, END], "layer 2.*first layer"),
        ({"net": []}, "no list of layers"),
    ],
)
def test_a_fault_is_refused_with_its_file_layer_and_cause(tmp_path, document, message):
    (tmp_path / "net.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"net.json.*{message}"):
        read_architecture(tmp_path / "net.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"\x89PNG", "not valid JSON"),
        (b"[" * 10**5, "not valid JSON"),
        (b" " * 2**21, "over 1 MB"),
    ],
    ids=["empty", "binary", "deep", "large"],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "net.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_architecture(tmp_path / "net.json")


def test_names_and_missing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_net("ResNet-20") == Named("resnet20")
    write_architecture([Flatten()], "resnet20")
    assert read_net("resnet20") == Layers((Flatten(),))
    with pytest.raises(InputError, match=r"neither a file nor a net's name.*resnet9"):
        read_net("resnet21")
    with pytest.raises(InputError, match=r"Cannot read absent\.json"):
        read_net("absent.json")


def test_whatever_is_accepted_runs():
    parts = [
        Conv(3),
        Conv(4, 2, 3),
        Residual(4, 2),
        Separable(3, 5, 4),
        Pool(),
        Pool(),
        Dropout(0.5),
        Dense(3),
    ]
    parts += [Skip((Conv(3),)), Skip((Dense(3),)), GlobalPool(), Flatten()]
    rng, accepted = random.Random(0), 0
    for _ in range(1500):
        try:
            layers = parse_architecture(rng.choices(parts, k=rng.randint(1, 6)))
        except InputError:
            continue
        accepted += 1
        assert build(layers, 5)(torch.zeros(2, 3, 32, 32)).shape == (2, 5)
    assert accepted > 50
