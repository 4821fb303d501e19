"""Settings as Python objects, and the refusal of those that would do nothing."""

from typing import get_args

import numpy as np
import pytest
import torch
from runs import config, edit_json, train, weights
from torch import nn

import unbraid
from unbraid import UnbraidError
from unbraid.methods import (
    METHODS,
    CodesSettings,
    LordSettings,
    MethodName,
    OverlordSettings,
    method_of,
)
from unbraid.migrations import current_config
from unbraid.settings import flatten, nest
from unbraid.training.model_run import outline
from unbraid.training.options import resolve


def test_the_literal_names_every_method():
    assert get_args(MethodName) == tuple(METHODS)


def test_an_object_gives_only_what_was_set_in_it():
    settings = OverlordSettings(
        content_size=16, codes=CodesSettings(batch_size=64), encoder={"widths": (8, 8)}
    )
    changes = {"content_size": 16, "codes.batch_size": 64, "encoder.widths": [8, 8]}
    assert method_of(settings) == ("overlord", changes)
    assert method_of(LordSettings()) == ("lord", {})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LordSettings(content_size=0), "LordSettings: content_size is 0"),
        (lambda: LordSettings(content_sise=4), "there is no setting 'content_sise'"),
        (lambda: LordSettings(codes={"batch_size": "big"}), "codes.batch_size is 'big'"),
        (
            lambda: OverlordSettings(content_size=2),
            "OverlordSettings: anchors.odd and anchors.even",
        ),
        (lambda: method_of(CodesSettings()), "It is a CodesSettings"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(UnbraidError, match=message):
        make()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("cyclevae", {"joint.share": 2}),
        ("factorvae", {"joint.share": 0}),
        ("funit", {"adversarial.judges": "both"}),
        ("dismo", {"generator.content_input": False, "generator.kind": "stylegan2"}),
        ("dismo", {"adversarial.weight": 1}),
        ("dismo", {"synthesis.rate": 0.1}),
        ("dismo", {"prior_weight": 1}),
        ("dismo", {"instance.width": 8}),
        ("kin", {"adversarial.weight": 0.5, "kin.pretrained": False}),
        ("kin", {"adversarial.conditional": False}),
        ("lord", {"adversarial.augment.shift": 0.1}),
        ("lord", {"loss.perceptual": 0.1}),
        ("lord", {"generator.sum_outputs": True}),
        ("lord", {"encoder.view_size": 64}),
        ("overlord", {"encoders.share": 0}),
        ("overlord", {"one_trunk": False}),
        ("overlord", {"synthesis.encoder_rate": 0}),
        ("overlord", {"synthesis.code_weight": 5}),
        ("overlord", {"anchors.odd": 1, "pretrained_content_encoder": False}),
        ("overlord", {"style_size": 4, "style": "none"}),
    ],
    ids=str,
)
def test_a_setting_without_effect_is_refused(method, settings, chairs, tmp_path):
    with pytest.raises(UnbraidError, match=f"{next(iter(settings))} would have no effect, since"):
        train(chairs, tmp_path / "run", method, preset="small", size=16, set=settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", METHODS)
def test_only_real_settings_are_listed_as_unused(method):
    kind = METHODS[method]
    defaults = flatten(kind.settings_type().model_dump())
    for changes in kind.presets.values():
        for name in kind.settings_type(**nest(defaults | changes)).unused():
            assert any(f"{known}.".startswith(f"{name}.") for known in defaults), name


def test_a_stored_run_repeats_with_a_setting_that_was_ignored(chairs, tmp_path):
    train(chairs, tmp_path / "old", "cyclevae")
    stored = tmp_path / "old" / "config.json"
    edit_json(stored, lambda document: document["settings"]["joint"].update(share=2.0))
    unbraid.train(chairs, tmp_path / "again", config=stored, device="cpu")
    assert config(tmp_path / "again")["settings"]["joint"]["share"] == 2
    assert weights(tmp_path / "again") == weights(tmp_path / "old")


def test_the_paper_presets_are_the_authors_recipes(chairs):
    def paper(method):
        options = {"method": method, "preset": "paper", "framing.size": 32, "find": False}
        return resolve(chairs, options, torch.device("cpu"))[0]

    lord, dismo, overlord = map(paper, ["lord", "dismo", "overlord"])
    layers = outline(lord).modules()
    assert {layer.negative_slope for layer in layers if type(layer) is nn.LeakyReLU} == {0.01}
    assert (
        lord.settings["loss"]["fourth_tap"] == overlord.settings["loss"]["fourth_tap"] == "relu4_3"
    )
    assert not any(lord.settings[name] for name in ("content_start", "other_view"))
    assert dismo.settings["content_noise"] == dismo.settings["style_noise"] == 0
    assert overlord.settings["adversarial"]["betas"] == [0.5, 0.999]
    left_open = unbraid.OverlordSettings(label_rate="auto")
    few, many = (left_open.for_labels(np.arange(400) % classes) for classes in (3, 100))
    assert (few.label_rate, many.label_rate) == (0.01, 0.1)


def test_a_released_paper_run_keeps_what_it_was_made_with():
    groups = {name: {"kept": 1} for name in ("loss", "generator", "encoder", "adversarial")}
    old = current_config({"format_version": 3, "method": "lord", "settings": groups})["settings"]
    assert (old["loss"]["fourth_tap"], old["adversarial"]["betas"]) == ("relu4_2", [0, 0.99])
    assert old["generator"]["slope"] == old["encoder"]["slope"] == 0.2
    assert old["codes"]["muon"] == old["content_start"] == 0
