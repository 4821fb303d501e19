"""The fast path against the same networks and losses written the ordinary way."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from baseline import make_plain

from unbraid.hardware import place
from unbraid.training.batches import BatchBuffer, choose
from unbraid.training.model_run import build
from unbraid.training.options import gather, resolve

CPU = torch.device("cpu")


def first_stage(method):
    return method.stages(dict.fromkeys(method.settings.shares(), 100), warm=False)[0]


def losses_and_gradients(method, images, layout):
    stage = first_stage(method)
    buffer = BatchBuffer(images, stage, 8, CPU)
    buffer.fill(*choose(stage, np.arange(0, 40, 5), 0), 0.5)
    batch = buffer.batch()
    torch.manual_seed(0)
    losses = stage.updates[0].loss(
        replace(batch, images=batch.images.contiguous(memory_format=layout))
    )
    sum(losses.values()).backward()
    named = method.named_parameters()
    return losses, {n.replace(".fast", ""): p.grad for n, p in named if p.grad is not None}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("lord", {"size": 21}),
        ("lord", {"loss.backbone": "vgg16", "loss.depth": 2, "generator.full_resolution": True}),
        ("kin", {}),
        ("lord", {"loss.backbone": "resnet18", "loss.depth": 2, "loss.share": 0.5}),
        ("dismo", {"instance.weight": 0}),
        ("overlord", {"generator.second_convolution": True, "generator.content_input": False}),
    ],
    ids=str,
)
def test_it_gives_the_baselines_losses_and_gradients(method, settings, chairs):
    given = gather({"method": method, "preset": "tiny"}, None, settings)
    request, dataset = resolve(chairs, given, CPU)
    fast = build(request, dataset.train)
    if method == "kin":  # Until it has found kin, every image has the same style.
        first_stage(fast).precompute(np.arange(len(dataset.train)))
        torch.nn.init.normal_(fast.styler[-1].weight, std=0.1)
    plain = make_plain(copy.deepcopy(fast))
    losses, gradients = losses_and_gradients(place(fast, CPU), dataset.train, torch.channels_last)
    expected, wanted = losses_and_gradients(plain, dataset.train, torch.contiguous_format)

    for name, table in fast.named_children():
        if name.endswith("_table"):
            gradients[f"{name}.weight"] = total = torch.zeros_like(table.codes)
            for indices, rows in table.lookups:
                total.index_add_(0, indices, rows.grad)
    torch.testing.assert_close(losses, expected)
    assert gradients.keys() == wanted.keys()
    for name, gradient in gradients.items():
        assert (gradient - wanted[name]).norm() <= 2e-3 * wanted[name].norm() + 1e-7, name
