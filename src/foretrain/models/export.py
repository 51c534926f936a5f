"""Models as ONNX files."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec

import torch

from foretrain.core.errors import InputError
from foretrain.core.files import Output, replacing
from foretrain.data.images.preprocessing import SIDE
from foretrain.models.model import Model, as_model

_PRODUCER = "foretrain"


def export_onnx(
    model: Model | str | os.PathLike[str], out: str | os.PathLike[str], *, force: bool = False
) -> None:
    """One file from `images` (N, 3, 32, 32), 0 to 1, to `logits`, with the `classes` in its metadata."""
    if not find_spec("onnxscript"):
        raise InputError("Exporting needs ONNX. Install it: pip install 'foretrain[onnx]'")
    model, model_files = as_model(model, "cpu")
    out = Output(out, "export --out", inputs=model_files, force=force)
    model = deepcopy(model).cpu().eval()
    with _quiet_exporter():
        program = torch.onnx.export(
            model,
            (torch.zeros(2, 3, SIDE, SIDE),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    program.model.producer_name = _PRODUCER
    program.model.metadata_props["classes"] = json.dumps(model.classes)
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
