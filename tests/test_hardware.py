"""Choosing a device, with stand-ins for what PyTorch says of the GPUs."""

import pytest
import torch

from unbraid import UnbraidError
from unbraid.hardware import choose_device


@pytest.fixture
def gpus(monkeypatch):
    def install(*cards, available=True):
        answers = {
            "is_available": lambda: available,
            "device_count": lambda: len(cards),
            "current_device": lambda: 0,
            "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "get_device_name": lambda index: cards[index][0],
            "get_device_capability": lambda index: cards[index][1],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


def test_a_card_too_old_for_the_build_is_named_and_passed_over(gpus, capsys):
    gpus(("GTX 1080", (6, 1)))
    assert choose_device() == torch.device("cpu")
    assert "GTX 1080 (sm_61) is too old" in capsys.readouterr().err
    with pytest.raises(UnbraidError, match=r"GTX 1080.*needs sm_75.*CUDA 12\.6"):
        choose_device("cuda")


def test_the_first_card_that_works_is_taken(gpus):
    gpus(("T4", (7, 5)))
    assert choose_device() == torch.device("cuda")
    gpus(("GTX 1080", (6, 1)), ("T4", (7, 5)))
    assert choose_device() == torch.device("cuda:1")


def test_an_old_driver_is_named(gpus, capsys):
    gpus(("T4", (7, 5)), available=False)
    assert choose_device() == torch.device("cpu")
    assert "Update the driver" in capsys.readouterr().err
    choose_device("cpu")
    assert not capsys.readouterr().err
