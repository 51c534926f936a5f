"""Models as ONNX files."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from importlib.util import find_spec

import torch

from foretrain.core.errors import InputError
from foretrain.core.files import Output, replacing
from foretrain.models.model import Model, as_model

OPSET = 18

_PRODUCER = "foretrain"


def export_onnx(
    model: Model | str | os.PathLike[str], out: str | os.PathLike[str], *, force: bool = False
) -> None:
    """One file from `images` (N, 3, side, side), 0 to 1, to `logits`. Its metadata says how to use it."""
    if not find_spec("onnxscript"):
        raise InputError("Exporting needs ONNX. Install it: pip install 'foretrain[onnx]'")
    model, model_files = as_model(model, "cpu")
    out = Output(out, "export --out", inputs=model_files, force=force)
    if sum(tensor.nbytes for tensor in model.state_dict().values()) >= 2**31:
        raise InputError("The model is over 2 GB, the most that one ONNX file holds. Choose a smaller net.")
    model = deepcopy(model).cpu().eval()
    with _quiet_exporter():
        program = torch.onnx.export(
            model,
            (torch.zeros(2, 3, model.side, model.side),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    program.model.producer_name = _PRODUCER
    program.model.metadata_props["classes"] = json.dumps(model.classes)
    program.model.metadata_props["preprocessing"] = json.dumps(
        {"side": model.side, **asdict(model.card.preprocessing)}
    )
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold this machine's paths
    with replacing(out) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own deprecations, and of absent packages that these nets do not need."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
