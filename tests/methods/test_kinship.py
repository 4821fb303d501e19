"""Kin are of one object, whatever the pose and the backdrop."""

import pytest
import torch
from runs import train

from unbraid.data.chairs import write_chairs
from unbraid.methods.kinship import KinshipSettings, find_kin
from unbraid.nn.looks import Describer, histogram
from unbraid.storage import read_tensors


def test_a_pixel_is_split_between_its_nearest_bins():
    image = torch.tensor([0.1, 0.0, 1.0]).view(1, 3, 1, 1)  # Red is halfway between two bins.
    shares = histogram(image, torch.ones(1, 1, 1, 1)).square().view(6, 6, 6)
    assert shares[:2, 0, 5].tolist() == pytest.approx([0.5, 0.5])


def test_the_backdrop_is_no_part_of_the_look():
    images = torch.tensor([[0.9, 0.9, 0.2], [0.1, 0.3, 0.8]])[..., None, None].repeat(1, 1, 32, 32)
    images[:, :, 8:24, 8:24] = torch.tensor([0.8, 0.1, 0.1])[:, None, None]
    found = Describer(None)(images)
    assert torch.equal(*found["look"][0])
    assert not torch.equal(*found["backdrop"][0])


def test_objects_are_found_under_louder_poses_and_backdrops():
    torch.manual_seed(0)
    objects, poses, places = (torch.randint(count, (1200,)) for count in (40, 12, 5))
    layout, backdrop = torch.randn(12, 8)[poses], torch.randn(5, 8)[places]
    look = torch.randn(40, 64)[objects] + 3 * torch.randn(12, 64)[poses]
    look += 3 * torch.randn(5, 64)[places] + 0.3 * torch.randn(1200, 64)
    nearest = torch.cdist(look, look).topk(9, largest=False).indices[:, 1:]
    assert (objects[nearest] == objects[:, None]).float().mean() < 0.2

    _, kin = find_kin(KinshipSettings(), look - look.mean(0), layout, backdrop)
    assert (objects[kin] == objects[:, None]).float().mean() > 0.9
    assert (poses[kin] == poses[:, None]).float().mean() < 0.05


def test_a_run_finds_each_chairs_other_views(tmp_path):
    write_chairs(tmp_path / "chairs", 20, size=32, azimuths=12, elevations=(20,))
    settings = {"codes.visits": 1}
    train(
        tmp_path / "chairs",
        tmp_path / "run",
        "kin",
        preset="small",
        size=32,
        steps=20,
        set=settings,
    )
    kin = read_tensors(tmp_path / "run" / "checkpoint.safetensors")[0]["method.kin"]
    own = torch.arange(240)[:, None]
    assert (kin != own).all()
    assert (kin // 12 == own // 12).float().mean() > 0.7
