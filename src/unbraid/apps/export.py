"""A model as ONNX files."""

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
from unbraid.model.detail import Source, moved
from unbraid.nn.detail import Detail
from unbraid.outputs import make_folder, output_folder
from unbraid.pictures.resizing import resized
from unbraid.storage import write_text

ENCODER, DECODER, DETAIL = "encoder.onnx", "decoder.onnx", "detail.onnx"
EXAMPLE = "translate.py"
TOLERANCE, _SHORTFALL_SLACK = 1e-3, 30
_FREE_AXES = {"photos": {0: "batch", 2: "height", 3: "width"}}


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


class _Detail(nn.Module):
    def __init__(self, detail: Detail) -> None:
        super().__init__()
        self.detail = detail

    def forward(
        self, content: Tensor, style: Tensor, redrawn: Tensor, drawn: Tensor, photos: Tensor
    ) -> tuple[Tensor, Tensor]:
        source = Source(style, self.detail.read(style).poses, redrawn)
        guide = self.detail.read(content)
        return moved(self.detail, source, photos, guide.poses, drawn, guide)


def export(model: Model | AnyPath, out: AnyPath, *, force: bool = False) -> float:
    """Write encoder.onnx, decoder.onnx, any detail.onnx and an example into the folder `out`.

    Returns the largest difference between onnxruntime's results and PyTorch's on a test batch.
    """
    require_extra("onnx")
    model = as_model(model, "cpu")
    folder = output_folder(out, [ENCODER, DECODER, DETAIL, EXAMPLE], [model], force)
    method = copy.deepcopy(model.translator.networks).cpu()
    for tensor in (*method.parameters(), *method.buffers()):
        tensor.data = tensor.data.contiguous()
    codes = model.code_bank.samples[torch.arange(5) % len(model.code_bank.samples)]
    names, images = list(codes.present()), model.decode(codes)

    made = {
        ENCODER: _convert(_Encoder(method), {"images": images}, names),
        DECODER: _convert(_Decoder(method, names), codes.present(), ["images"]),
    }
    if method.detail is not None:
        pictures = {"content": images.roll(1, 0), "style": images, "redrawn": 0.9 * images}
        pictures |= {"drawn": images.roll(2, 0), "photos": resized(images, (150, 140))}
        made[DETAIL] = _convert(_Detail(method.detail), pictures, ["images", "shortfall"])
    error = float(np.max([error for _, error in made.values()]))
    if not error <= TOLERANCE:
        raise UnbraidError(
            f"Under onnxruntime the model differs from PyTorch by {error:.2g}, so "
            "nothing was written. Upgrade torch, onnxscript and onnxruntime."
        )
    make_folder(folder)
    (folder / DETAIL).unlink(missing_ok=True)  # Another model's, which `force` replaces.
    for name, (network, _) in made.items():
        network.metadata_props.add(key="framing", value=json.dumps(model.framing.model_dump()))
        with atomic_write(folder / name) as partial:
            partial.write_bytes(network.SerializeToString())
    write_text(folder / EXAMPLE, files(__package__).joinpath("onnx_example.py").read_text("utf-8"))
    return error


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
            arguments(
                [
                    value[:3].clone(memory_format=torch.contiguous_format)
                    for value in inputs.values()
                ]
            ),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=arguments([_FREE_AXES.get(name, {0: "batch"}) for name in inputs]),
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
    errors = [np.abs(a - b.numpy()).max() for a, b in zip(made, wanted, strict=True)]
    # The shortfall is a ratio of small sums, and is only compared with 1.
    scales = [_SHORTFALL_SLACK if name == "shortfall" else 1 for name in outputs]
    return proto, float(np.max(np.divide(errors, scales)))
