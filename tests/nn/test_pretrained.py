import pytest

from unbraid import UnbraidError
from unbraid.nn.pretrained import RESNET18, VGG16, require_weights
from unbraid.nn.resnet import ResNet18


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
        ResNet18().load_imagenet()
