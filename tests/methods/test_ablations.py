"""Each ablation does what it says, and what it adds is trained and used."""

import pytest
import torch
from runs import logged, train

import unbraid
from unbraid.data.dataset import open_dataset
from unbraid.storage import part, read_tensors
from unbraid.training.folder import RunFolder
from unbraid.training.model_run import build

CONVOLUTIONAL = {
    "adversarial.weight": 1,
    "adversarial.kind": "stylegan2",
    "adversarial.widths": [8],
}

# These keep every tensor's shape and starting value, so only training can tell the runs apart.
RETRAINING = [
    ("dismo", {"prior": "l2"}),
    ("dismo", {"prior": "none"}),
    ("dismo", {"style_capacity.weight": 0}),
    ("dismo", {"content_noise": 0}),
    ("dismo", {"start": "random"}),
    ("dismo", {"start": "features"}),
    ("kin", {"swaps": 0}),
    ("kin", {"content_start": 0}),
    ("kin", {"other_view": False}),
    ("kin", {"own": 0.5}),
    ("kin", {"kin.rounds": 0}),
    ("kin", {"kin.same_pose": 0.5}),
    ("lord", {"content_penalty": 0.1}),
    ("overlord", {"content_penalty": 0.1}),
    ("overlord", {"transform.rotation": 20}),
    ("overlord", {"adversarial.judges": "reconstructions"}),
    ("overlord", {"adversarial.judges": "translations"}),
    ("overlord", {"mirror": False}),
    ("factorvae", {"correlation_weight": 0}),
    ("cyclevae", {"reverse_weight": 0}),
    ("drnet", {"confusion_weight": 0}),
    ("fader", {"confusion_weight": 0}),
]
# The losses and the modules that each one adds (+) and takes away (-).
RESHAPING = [
    ("dismo", {"module": "single"}, "+generator.affine -generator.network.styles"),
    ("dismo", {"module": "concatenate"}, "-generator.network.styles"),
    ("dismo", {"prior": "likelihood"}, "+prior"),
    ("dismo", {"prior": "discriminator"}, "+prior +critic"),
    ("dismo", {"instance.weight": 0}, "-instance -instances"),
    ("dismo", {"generator.kind": "stylegan2", "module": "single"}, "+generator.network.constant"),
    ("dismo", {"synthesis.share": 1} | CONVOLUTIONAL, "+live_generator +adversarial +r1"),
    ("kin", {"style_rate": 0}, "-style_table"),
    ("kin", {"backdrop": True}, "+backdrop"),
    ("kin", {"turns": 0}, "-anchors"),
    ("kin", {"kin.pretrained": True, "adversarial.weight": 0.01}, "+emphasis +adversary +reader"),
    ("lord", {"generator.content_light": False}, "-generator.network.light"),
    ("lord", {"generator.second_convolution": True}, "+generator.network.seconds"),
    (
        "lord",
        {"generator.kind": "stylegan2"} | CONVOLUTIONAL,
        "+generator.network.constant +matching",
    ),
    ("lord", {"loss.backbone": "vgg16", "loss.depth": 2}, "+perceptual"),
    ("lord", {"one_trunk": False}, "+encoders.1.heads.label -encoders.0.heads.label"),
    ("lord", {"generator.full_resolution": True}, "+generator.network.convolutions.2"),
    ("lord", {"style_clusters": 2}, "+clusters +encoders.0.heads.style"),
    ("overlord", {"style": "none"}, "-style -style_encoder"),
    ("overlord", {"style": "shallow"}, "-style_encoder.trunk.5"),
    ("overlord", {"adversarial.weight": 0}, "-adversary -adversarial"),
    ("overlord", {"adversarial.kind": "projected"}, "+adversary.network.heads +content"),
    ("overlord", {"amortised": True}, "+content_encoder"),
    ("overlord", {"refit_style": True}, "+encoders.0.heads.style"),
    ("overlord", {"generator.sum_outputs": True}, "+generator.network.coarse_outputs"),
    (
        "overlord",
        {"pretrained_label_encoder": True, "pretrained_content_encoder": False},
        "+encoders.1.trunk.0.backbone -encoders.0.heads.label",
    ),
    (
        "overlord",
        {"pretrained_content_encoder": True, "refit_style": True},
        "+anchors +encoders.1.nearest",
    ),
    ("funit", {"adversarial.kind": "projected"}, "+adversary.network.heads"),
    ("stargan2", {"adversarial.weight": 0}, "-adversary -adversarial"),
]


def tensors(run):
    return part("method", read_tensors(run / "checkpoint.safetensors")[0])


def has(run, name):
    names = [*tensors(run), *(loss for line in logged(run) for loss in line["losses"])]
    return any(f"{other}.".startswith(f"{name}.") for other in names)


@pytest.mark.parametrize(("method", "settings"), RETRAINING, ids=str)
def test_an_ablation_of_training_changes_the_pictures(method, settings, trained, chairs, tmp_path):
    models = (
        train(chairs, tmp_path, method, steps=16, set=settings),
        unbraid.load(trained(method), "cpu"),
    )
    shapes = [{n: t.shape for n, t in tensors(run).items()} for run in (tmp_path, trained(method))]
    assert shapes[0] == shapes[1]
    changed, plain = (
        model.translate(chairs / "chair_000", chairs / "chair_001") for model in models
    )
    assert (changed - plain).abs().max() > 1e-4


@pytest.mark.parametrize(("method", "settings", "changes"), RESHAPING, ids=str)
def test_an_ablation_of_the_networks_is_trained_and_used(
    method, settings, changes, trained, chairs, tmp_path
):
    model = train(chairs, tmp_path, method, steps=16, set=settings)
    for change in changes.split():
        added = change.startswith("+")
        assert (has(trained(method), change[1:]), has(tmp_path, change[1:])) == (not added, added)

    start = build(RunFolder(tmp_path).read_config(), open_dataset(chairs, model.framing).train)
    end, plain = tensors(tmp_path), tensors(trained(method))
    for name, weight in start.named_parameters():
        if weight.requires_grad and (name not in plain or plain[name].shape != weight.shape):
            assert not torch.equal(weight, end[name]), f"{name} was never trained"

    codes = model.encode(chairs)
    for name, code in codes.present().items():
        swapped = model.decode(codes.replace(**{name: code.flip(0)}))
        assert (swapped - model.decode(codes)).abs().max() > 1e-4, f"{name} is ignored"
