"""Pretrained backbones, from the Hugging Face Hub or from a local folder."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import nn

from unbraid.console import say
from unbraid.errors import UnbraidError

WEIGHTS_VARIABLE = "UNBRAID_WEIGHTS"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

VGG16 = "vgg16.tv_in1k"
RESNET18 = "resnet18.a1_in1k"
INCEPTION = "inception_v3.tv_in1k"
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
MEGABYTES = {VGG16: 553, RESNET18: 47, INCEPTION: 96, DINOV2: 88}

_FILE = "model.safetensors"


def require_weights(names: Iterable[str]) -> dict[str, Path]:
    """Find or download the named weights. Call it early: one message names all that are missing."""
    paths = {name: _find(name) for name in dict.fromkeys(names)}
    missing = [name for name, path in paths.items() if path is None]
    if missing:
        folder = os.environ.get(WEIGHTS_VARIABLE)
        cause = f"{folder} does not hold them" if folder else "they could not be downloaded"
        sources = "".join(
            f"\n  https://huggingface.co/timm/{name}/resolve/main/{_FILE}  as  {name}.safetensors"
            for name in missing
        )
        raise UnbraidError(
            f"This command needs pretrained weights, and {cause}. Save these in a folder, and "
            f"name it in the environment variable {WEIGHTS_VARIABLE}:{sources}"
        )
    return {name: path for name, path in paths.items() if path is not None}


def are_at_hand(names: Iterable[str]) -> bool:
    """It downloads them if it can."""
    return all(map(_find, names))


def _find(name: str) -> Path | None:
    if folder := os.environ.get(WEIGHTS_VARIABLE):
        path = Path(folder).expanduser() / f"{name}.safetensors"
        return path if path.is_file() else None

    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(f"timm/{name}", _FILE)
    if isinstance(cached, str):
        return Path(cached)
    say(f"Downloading the pretrained weights timm/{name} ({MEGABYTES[name]} MB), once.")
    try:
        return Path(huggingface_hub.hf_hub_download(f"timm/{name}", _FILE))
    except Exception as error:  # The hub's client has no one base class for network failures.
        say(f"The download failed ({type(error).__name__}).")
        return None


def load_weights(network: nn.Module, name: str, prefix: str = "") -> None:
    """Fill `network` from the tensors under `prefix`, reading only those that it has."""
    path = require_weights([name])[name]
    try:
        with safe_open(path, framework="pt") as file:
            network.load_state_dict(
                {key: file.get_tensor(prefix + key) for key in network.state_dict()}
            )
    except (SafetensorError, RuntimeError) as error:
        raise UnbraidError(
            f"{path} is damaged, or does not hold timm/{name}. Delete it and fetch it again."
        ) from error


def load_backbone(name: str, **options: Any) -> nn.Module:
    """A frozen timm network without its classifier. `options` go to `timm.create_model`."""
    import timm

    path = require_weights([name])[name]
    try:
        network = timm.create_model(
            name,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(path), "hf_hub_id": None},
            num_classes=0,
            **options,
        )
    except (SafetensorError, RuntimeError) as error:
        raise UnbraidError(
            f"{path} is damaged, or does not hold timm/{name}. Delete it and fetch it again."
        ) from error
    return network.eval().requires_grad_(False)


def vgg16_layers(count: int) -> nn.Sequential:
    """The first `count` layers of VGG-16, frozen. Its 120M classifier weights are never read."""
    from torchvision.models import vgg

    layers = vgg.make_layers(vgg.cfgs["D"])[:count]
    load_weights(layers, VGG16, prefix="features.")
    return layers.eval().requires_grad_(False)
