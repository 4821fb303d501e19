"""A model as two ONNX files."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.codes import Codes
from unbraid.errors import UnbraidError
from unbraid.extras import require_extra
from unbraid.files import AnyPath, atomic_write
from unbraid.methods.base import Method
from unbraid.model import Model, as_model
from unbraid.outputs import make_folder, output_folder
from unbraid.storage import write_text

ENCODER, DECODER, EXAMPLE = "encoder.onnx", "decoder.onnx", "translate.py"
TOLERANCE = 1e-3


class _Encoder(nn.Module):
    def __init__(self, method: Method[Any]) -> None:
        super().__init__()
        self.method = method

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.method.encode(images).present().values())


class _Decoder(nn.Module):
    def __init__(self, method: Method[Any], names: list[str]) -> None:
        super().__init__()
        self.method, self.names = method, names

    def forward(self, codes: list[Tensor]) -> tuple[Tensor]:
        return (self.method.decode(Codes(**dict(zip(self.names, codes, strict=True)))).clamp(0, 1),)


def export(model: Model | AnyPath, out: AnyPath, *, force: bool = False) -> float:
    """Write encoder.onnx, decoder.onnx and an example into the folder `out`.

    Returns the largest difference between onnxruntime's results and PyTorch's on a test batch.
    """
    require_extra("onnx")
    model = as_model(model, "cpu")
    folder = output_folder(out, [ENCODER, DECODER, EXAMPLE], [model], force)
    method = copy.deepcopy(model.translator.networks).cpu()
    for tensor in (*method.parameters(), *method.buffers()):
        tensor.data = tensor.data.contiguous()
    codes = model.code_bank.samples[torch.arange(5) % len(model.code_bank.samples)]
    names, images = list(codes.present()), model.decode(codes)

    encoder, first = _convert(_Encoder(method), {"images": images}, names)
    decoder, second = _convert(_Decoder(method, names), codes.present(), ["images"])
    if not max(first, second) <= TOLERANCE:
        raise UnbraidError(
            f"Under onnxruntime the model differs from PyTorch by {max(first, second):.2g}, so "
            "nothing was written. Upgrade torch, onnxscript and onnxruntime."
        )
    make_folder(folder)
    for name, network in ((ENCODER, encoder), (DECODER, decoder)):
        network.metadata_props.add(key="framing", value=json.dumps(model.framing.model_dump()))
        with atomic_write(folder / name) as partial:
            partial.write_bytes(network.SerializeToString())
    write_text(folder / EXAMPLE, files(__package__).joinpath("onnx_example.py").read_text("utf-8"))
    return max(first, second)


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


@torch.no_grad()
def _convert(
    network: nn.Module, inputs: dict[str, Tensor], outputs: list[str]
) -> tuple[Any, float]:
    """The ONNX model, and its error at a batch size other than the one that it was traced at."""
    import onnxruntime

    def arguments(values: list[Any]) -> Any:
        return (values,) if isinstance(network, _Decoder) else tuple(values)

    with _quietly():
        program = torch.onnx.export(
            network.eval(),
            arguments([value[:3].contiguous() for value in inputs.values()]),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=arguments([{0: "batch"}] * len(inputs)),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # Stack traces, with this machine's paths.
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    made = session.run(None, {name: value.contiguous().numpy() for name, value in inputs.items()})
    wanted = network(*arguments(list(inputs.values())))
    return proto, max(float(np.abs(a - b.numpy()).max()) for a, b in zip(made, wanted, strict=True))
