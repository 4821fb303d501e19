"""Reading what earlier format versions wrote."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from unbraid.settings import flatten, nest

# The settings that version 2 added, at the values that do what version 1 did.
_LATENT_1 = {
    "adversarial.content": 0.0,
    "adversarial.matching": 0.0,
    "adversarial.final_share": 1.0,
    "adversarial.augment.shift": 0.0,
}
_OVERLORD_1 = {
    "mirror": False,
    "style_noise": 0.0,
    "style_penalty": 0.0,
    "transform.shift": 0.0,
    "pretrained_content_encoder": False,
    "anchors.odd": 0,
    "anchors.even": 0,
}
# Likewise for version 3.
_METHODS_2: dict[str, dict[str, Any]] = {
    "kin": {"style_rate": 0.0, "backdrop": False, "swaps": 0.0, "turns": 0},
    "stargan2": {"likeness_weight": 0.0},
}
# And for version 4.
_GROUPS_3: dict[str, dict[str, Any]] = {"framing": {"decoder": 1}, "data": {"reader": 1}}
_LATENT = ("dismo", "kin", "lord", "overlord")
_LATENT_3 = dict.fromkeys(
    ["detail.share", "content_floor", "codes.muon", "encoders.muon", "synthesis.muon"], 0.0
) | {"codes.series": False}
_METHODS_3: dict[str, dict[str, Any]] = {
    "lord": {"content_start": 0.0, "other_view": False},
    "kin": {"content_start": 0.0, "other_view": False, "clutter": 1.0},
    "dismo": {"start": "random"},
}
_IN_ANY_METHOD_3: dict[str, dict[str, Any]] = {
    "loss": {"fourth_tap": "relu4_2"},
    "generator": {"slope": 0.2, "content_light": False},
    "encoder": {"slope": 0.2},
    "adversarial": {"betas": [0.0, 0.99], "pixels": False},
}
_FOLDED_IN_2 = ("method.adversary.network.backbone.", "method.reconstruction.features.")


def current_config(document: dict[str, Any]) -> dict[str, Any]:
    """A run's or a model's config.json, as this version would have written it."""
    version, method = document["format_version"], document.get("method")
    if version > 3 or not isinstance(document.get("settings"), dict):
        return document
    added = _METHODS_2.get(str(method), {}) if version == 2 else {}
    if version == 1:
        added = _LATENT_1 | (_OVERLORD_1 if method == "overlord" else {})
    if method in _LATENT:
        added = added | _LATENT_3 | _METHODS_3.get(str(method), {})
    groups = _IN_ANY_METHOD_3.keys() & document["settings"].keys()
    if method in ("fader", "funit", "stargan2"):  # Their generators take maps, and no slope.
        groups.discard("generator")
    added = added | flatten({group: _IN_ANY_METHOD_3[group] for group in groups})
    settings = added | flatten(document["settings"])
    if method in _LATENT and settings.get("generator.kind") == "adain":
        settings["generator.second_convolution"] = False  # That generator did not read it.
    document = document | {"settings": nest(settings)}
    for group, values in _GROUPS_3.items():
        if isinstance(document.get(group), dict):
            document[group] = values | document[group]
    run = {"find": False, "align": False} if "rounds" in document else {}
    return document | run | {"format_version": 4}


def current_checkpoint(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Version 1 also saved frozen ResNets' batch statistics, which come with their weights."""
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(_FOLDED_IN_2)}
