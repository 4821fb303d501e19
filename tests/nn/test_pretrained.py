import pytest
import torch
from safetensors.torch import load_file

from unbraid import UnbraidError
from unbraid.methods import METHODS, LordSettings
from unbraid.nn.backbones import RESNET
from unbraid.nn.encoders import Encoder, EncoderSettings
from unbraid.nn.pretrained import RESNET18, VGG16, require_weights


def test_a_local_folder_replaces_the_download(tmp_path, monkeypatch):
    local = tmp_path / f"{RESNET18}.safetensors"
    local.symlink_to(require_weights([RESNET18])[RESNET18])
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    assert require_weights([RESNET18]) == {RESNET18: local}


def test_one_message_names_every_missing_file(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    with pytest.raises(UnbraidError, match=f"(?s)UNBRAID_WEIGHTS.*{VGG16}.*{RESNET18}"):
        require_weights([VGG16, RESNET18])


def test_damaged_weights_are_named(tmp_path, monkeypatch):
    (tmp_path / f"{RESNET18}.safetensors").write_text("<html>Sign in</html>")
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    with pytest.raises(UnbraidError, match="is damaged"):
        RESNET.load()


def test_a_backbone_has_its_weights_as_soon_as_it_is_made():
    made = Encoder(EncoderSettings(kind="imagenet"), 32, {"label": 4}).trunk[0].backbone
    stored = load_file(require_weights([RESNET18])[RESNET18])
    assert torch.equal(made.conv1.weight, stored["conv1.weight"])


def test_a_stored_model_needs_no_download(tmp_path, monkeypatch):
    kind, settings = METHODS["lord"], LordSettings(encoder=EncoderSettings(kind="imagenet"))
    trained, images = kind(settings, 32), torch.rand(2, 3, 32, 32)
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    restored = kind.restored(settings, 32, trained.state_dict())
    assert torch.equal(restored.encode(images).label, trained.encode(images).label)
