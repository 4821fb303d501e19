import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from unbraid import Box
from unbraid.data.boxes import cut_out
from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.evaluation.metrics.lpips import imagenet_input
from unbraid.methods.parts import Parts, mismatch
from unbraid.methods.stage import batches_of
from unbraid.nn.dinov2 import Dinov2
from unbraid.nn.pretrained import DINOV2, load_backbone, load_weights
from unbraid.subject.discovery import _common_parts
from unbraid.subject.search import Matches
from unbraid.subject.templates import Views


def test_our_dinov2_is_timms():
    ours, images = Dinov2(), torch.rand(1, 3, 56, 84)
    load_weights(ours, DINOV2)
    theirs = load_backbone(DINOV2, dynamic_img_size=True).forward_features(imagenet_input(images))
    torch.testing.assert_close(ours(images).flatten(1, 2), theirs[:, 1:], atol=1e-3, rtol=1e-3)


def test_overlaps_worked_by_hand():
    square = Box(5, 5, 10, 10)
    others = Box(10, 5, 10, 10), Box(4, 4, 5, 4), Box(30, 5, 10, 10)
    assert [square.overlap(other) for other in others] == pytest.approx([1 / 3, 0.2, 0])


def test_a_box_is_cut_out_upright_and_edges_fill_what_lies_outside():
    picture = Image.fromarray(np.tile(np.arange(0, 200, 5, np.uint8), (40, 1))).convert("RGB")

    def levels(box):
        return 255 * cut_out(picture, box, 4, 4)[0, 0]

    assert levels(Box(12, 20, 4, 4))[0].tolist() == pytest.approx([50, 55, 60, 65])
    # The box's own down points to the picture's left.
    assert levels(Box(12, 20, 4, 4, 90))[:, 0].tolist() == pytest.approx([65, 60, 55, 50], abs=1)
    assert levels(Box(40, 20, 4, 4))[0].tolist() == pytest.approx([190, 195, 195, 195], abs=1)


def test_a_template_is_found_at_its_place_and_size_and_a_second_copy_next():
    parts, features = torch.eye(17)[:16].view(4, 4, 17), torch.eye(17)[16].repeat(14, 20, 1)
    features[2:10, 3:11] = parts.repeat_interleave(2, 0).repeat_interleave(2, 1)
    features[8:12, 14:18] = 0.8 * parts
    matches = Matches(features, Views(parts[None], torch.ones(1, 4, 4)), 1.0)
    found = [matches.climb(box) for _, box in matches.peaks(2)]
    assert [score for score, _ in found] == pytest.approx([1.1, 0.8], abs=0.12)
    assert found[0][1].tolist() == pytest.approx([7, 6, 8, 0], abs=0.5)
    assert found[1][1].tolist() == pytest.approx([16, 10, 4, 0], abs=0.2)


def test_a_subject_that_is_large_in_only_some_of_many_photos_is_still_common():
    random = torch.Generator().manual_seed(0)
    subject, *backdrops = torch.eye(64)
    photos = [one + 0.03 * torch.randn(12, 12, 64, generator=random) for one in backdrops[:40]]
    photos = [F.normalize(photo, dim=-1) for photo in photos]
    assert _common_parts(photos) is None
    for number, photo in enumerate(photos):
        side = 4 if number % 3 == 0 else 1
        photo[4 : 4 + side, 4 : 4 + side] = subject
    assert (_common_parts(photos) @ subject).min() > 0.99


def test_the_parts_of_a_mirrored_image_are_mirrored_and_a_shift_is_seen(chairs):
    images = open_dataset(chairs, Framing(size=64), DataSettings()).train
    parts, cpu = Parts(images), torch.device("cpu")
    parts.find(np.arange(8))
    plain, flipped = (
        parts.of(next(batches_of(images, np.array([1, 20]), cpu, m))) for m in (False, True)
    )
    assert torch.equal(plain.flip(3), flipped) and plain[0].any() and not plain[1].any()
    pair, shift = torch.stack([plain[0], plain[0].roll(2, 2)]), torch.zeros(2, 2, 16, 16)
    still = mismatch(pair, shift)
    shift[0, 0], shift[1, 0] = -0.2, 0.2
    assert mismatch(pair, shift) < -0.8 < still
