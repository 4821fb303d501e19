"""The `paper` preset, layer by layer against the papers' tables."""

from types import SimpleNamespace

import torch
from torch import nn

from unbraid.codes import Codes
from unbraid.methods import METHODS
from unbraid.methods.adversary import Adversary
from unbraid.nn.encoders import GlobalAverage, ResidualBlock
from unbraid.nn.stylegan import DownBlock, StyledConv, ToRGB
from unbraid.settings import flatten, nest


def paper(name, **changes):
    kind = METHODS[name]
    values = flatten(kind.settings_type().model_dump()) | kind.presets["paper"] | changes
    with torch.device("meta"):
        return kind(kind.settings_type(**nest(values)), kind.paper_size)


def blank(*shape):
    return torch.empty(1, *shape, device="meta")


def outputs(layers, run):
    """Each layer's output shape, in the order of running, as side and channels or as a length."""
    seen = []
    for layer in layers:
        layer.register_forward_hook(lambda _, __, out: seen.append(out.shape))
    run()
    return [(shape[2], shape[1]) if len(shape) == 4 else shape[1] for shape in seen]


def of_kind(network, *kinds):
    return [module for module in network.modules() if isinstance(module, kinds)]


def test_overlord_table_4():
    method = paper("overlord", style="deep")
    codes = Codes(blank(64), blank(64), blank(512))
    shapes = outputs(of_kind(method.generator, StyledConv, ToRGB), lambda: method.decode(codes))
    assert method.generator.network.constant.shape == (1, 512, 4, 4)
    assert shapes == [
        (4, 512),
        *[(8, 512)] * 2,
        *[(16, 512)] * 2,
        *[(32, 512)] * 2,
        *[(64, 512)] * 2,
        *[(128, 256)] * 2,
        *[(256, 128)] * 2,
        (256, 3),
    ]
    layers = of_kind(method.generator, StyledConv, ToRGB)
    assert [layer.convolution.weight.shape[-1] for layer in layers] == [3] * 13 + [1]
    assert {layer.modulation.weight.shape[1] for layer in layers} == {64 + 64 + 512}


def test_overlord_table_5():
    settings, data = paper("overlord").settings, SimpleNamespace(size=256)
    with torch.device("meta"):
        network = Adversary(settings.adversarial, data, {"content": 64, "label": 512}).network
    last = [network.convolution, network.hidden, network.score]
    layers = [network.stem, *of_kind(network, DownBlock), *last]
    assert outputs(layers, lambda: network([blank(3, 256, 256)], None)) == [
        *[(256, 128), (128, 256), (64, 512), (32, 512), (16, 512), (8, 512), (4, 512)],
        *[(4, 512), 512, 1],
    ]
    assert network.convolution.weight.shape == (512, 513, 3, 3)
    assert network.hidden.weight.shape == (512, 8192)


def test_overlord_table_6():
    method = paper("overlord", style="deep")
    encoders = [*method.encoders, method.style_encoder]
    for encoder, size in zip(encoders, (64, 512, 64), strict=True):
        steps = [part for part in encoder.trunk if isinstance(part, nn.Conv2d | ResidualBlock)]
        layers = [*steps, *encoder.heads.values()]
        assert outputs(layers, lambda run=encoder: run(blank(3, 256, 256))) == [
            *[(256, 64), (128, 128), (64, 256), (32, 256), (16, 256), (8, 256), (4, 256)],
            *[(1, 256), size],
        ]


def test_overlord_table_7():
    encoder = paper("overlord", style="shallow").style_encoder
    layers = of_kind(encoder, nn.Conv2d, GlobalAverage, nn.Linear)
    assert outputs(layers, lambda: encoder(blank(3, 256, 256))) == [(256, 64), (256, 64), 64, 64]
    assert [layer.kernel_size for layer in layers[:2]] == [(3, 3), (3, 3)]


def test_lord():
    method = paper("lord")
    network = method.generator.network
    layers = of_kind(network.stem, nn.Linear) + of_kind(network, nn.Conv2d)
    assert outputs(layers, lambda: method.decode(Codes(blank(128), label=blank(256)))) == [
        *[512, 1024, 4096],
        *[(8, 256), (16, 256), (32, 256), (64, 256), (64, 64), (64, 3)],
    ]
    content = method.encoders[0]
    assert outputs(of_kind(content, nn.Conv2d, nn.Linear), lambda: content(blank(3, 64, 64))) == [
        *[(64, 64), (32, 128), (16, 256), (8, 256), (4, 256)],
        *[256, 256, 128],
    ]


def test_dismo_has_its_code_sizes_and_every_loss():
    method = paper("dismo")
    codes = method.encode(blank(3, 64, 64))
    assert (codes.content.shape[1], codes.style.shape[1]) == (128, 256)
    assert method.settings.loss.backbone == "vgg16"
    assert method.settings.shares()["instance"] > 0
    assert method.settings.instance.width == 64
