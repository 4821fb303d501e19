"""What the noise drowned in training is no part of a content code."""

import pytest
import torch
from runs import train

from unbraid.nn.linalg import above_floor


def test_faint_axes_go_but_never_all():
    rows = torch.cat([axes := torch.tensor([6.0, 2, 1]).diag(), -axes]) * 3**0.5  # The deviations.
    assert above_floor(rows, 1.5).diagonal().tolist() == pytest.approx([1, 1, 0])
    assert above_floor(rows, 0.5).diagonal().tolist() == pytest.approx([1, 1, 1])
    assert above_floor(rows * torch.tensor([1, 0.9, 1]), 9).diagonal().tolist() == [1, 0, 0]


@pytest.mark.parametrize("method", ["lord", "kin", "dismo"])
def test_codes_keep_their_strong_directions_and_lose_the_faint(method, chairs, tmp_path):
    plain, floored = (
        train(chairs, tmp_path / str(floor), method, set={"content_floor": floor})
        for floor in (0, 100)
    )
    images = next(plain.dataset().train.batches(1000))
    before, after = (
        torch.linalg.svdvals((codes := model.encode(images).content) - codes.mean(0)).tolist()
        for model in (plain, floored)
    )
    assert after[0] == pytest.approx(before[0], rel=0.02)
    assert after[-1] < 0.05 * before[-1]
