"""Kin are of one object, whatever the pose and the backdrop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from runs import train
from torch.nn import functional as F

from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing
from unbraid.data.imageset import ImageSet, to_float
from unbraid.data.synthetic.chairs import render_chairs, write_chairs
from unbraid.methods.adversary import AdversarialSettings, outlines_recur
from unbraid.methods.first_codes import first_codes
from unbraid.methods.kin import BackdropStyle, Kin, KinSettings
from unbraid.methods.kinship.anatomy import Emphasis, Observer
from unbraid.methods.kinship.descriptors import Descriptors, described, histogram, reduced
from unbraid.methods.kinship.search import KinshipSettings, find_kin, match, pose_embedding
from unbraid.methods.kinship.series import Series
from unbraid.methods.sampling import affordable_images
from unbraid.methods.stage import Batch, batches_of
from unbraid.storage import read_tensors


def test_a_pixel_is_split_between_its_nearest_bins():
    image = torch.tensor([0.1, 0.0, 1.0]).view(1, 3, 1, 1)  # Red is halfway between two bins.
    shares = histogram(image, torch.ones(1, 1, 1, 1)).square().view(6, 6, 6)
    assert shares[:2, 0, 5].tolist() == pytest.approx([0.5, 0.5])


def test_the_backdrop_is_no_part_of_the_appearance():
    images = torch.tensor([[0.9, 0.9, 0.2], [0.1, 0.3, 0.8]])[..., None, None].repeat(1, 1, 32, 32)
    images[:, :, 8:24, 8:24] = torch.tensor([0.8, 0.1, 0.1])[:, None, None]
    descriptors = described(images)
    assert torch.equal(*descriptors.appearance[0])
    assert not torch.equal(*descriptors.backdrop[0])


def test_objects_are_found_under_louder_poses_and_backdrops():
    torch.manual_seed(0)
    objects, poses, places = (torch.randint(count, (1200,)) for count in (40, 12, 5))
    layout, backdrop = torch.randn(12, 8)[poses], torch.randn(5, 8)[places]
    appearance = torch.randn(40, 64)[objects] + 3 * torch.randn(12, 64)[poses]
    appearance += 3 * torch.randn(5, 64)[places] + 0.3 * torch.randn(1200, 64)
    nearest = torch.cdist(appearance, appearance).topk(9, largest=False).indices[:, 1:]
    assert (objects[nearest] == objects[:, None]).float().mean() < 0.2

    outline = layout + 0.1 * torch.randn(1200, 8)
    descriptors = Descriptors(
        appearance - appearance.mean(0), outline, outline, layout, backdrop, outline
    )
    _, kin = find_kin(KinshipSettings(), descriptors)
    assert (objects[kin] == objects[:, None]).float().mean() > 0.9
    assert (poses[kin] == poses[:, None]).float().mean() < 0.05


def test_chairs_that_share_colours_are_found_by_shape_in_any_view(tmp_path):
    write_chairs(tmp_path / "chairs", 60, size=32, azimuths=12, hard=True)
    data = open_dataset(tmp_path / "chairs", Framing(size=32)).train
    rows = np.random.default_rng(0).permutation(len(data))
    torch.manual_seed(0)
    _, kin = find_kin(KinshipSettings(), reduced([described(data.images(rows))]))
    chairs, kin = data.labels[rows], kin.numpy()
    head_on = rows % 24 // 2 % 3 == 0
    assert (chairs[kin] == chairs[:, None]).mean() > 0.35  # About eight chairs share a colouring.
    # Head-on views look so unlike oblique ones that they tend to pair only with each other.
    assert (head_on[kin] != head_on[:, None]).mean() > 0.2


@pytest.mark.parametrize("count", [2, 3, 9, 40])
@pytest.mark.parametrize("make", [torch.ones, torch.rand])
def test_few_or_identical_images_still_get_kin(count, make):
    torch.manual_seed(0)
    traits, kin = find_kin(KinshipSettings(), reduced([described(make(count, 3, 16, 16))]))
    assert traits.shape == (count, 48)
    assert traits.isfinite().all()
    assert (kin != torch.arange(count)[:, None]).all()


def test_matching_is_one_to_one_where_the_nearest_would_be_shared():
    angles = torch.tensor([0.0, 0.2, 0.15, 0.4])  # Image 2 is the nearest to both 0 and 1.
    traits, groups = torch.stack([angles.cos(), angles.sin()], 1), torch.tensor([0, 0, 1, 1])
    assert match(traits, groups, torch.ones(4, 4)).argmax(1).tolist() == [2, 3, 0, 1]


def test_poses_are_grouped_along_chains_of_outlines_not_by_distance():
    torch.manual_seed(0)
    shapes, poses = torch.linspace(0, 10, 80).repeat(2), torch.arange(160) // 80
    places = pose_embedding(torch.stack([shapes, 3 * poses], 1), 2)
    assert places[0] @ places[79] > 0.9  # Ten apart, at the ends of one chain.
    assert (places[0] @ places[80]).abs() < 0.3  # Three apart, on different chains.


def test_a_run_finds_each_chairs_other_views(tmp_path):
    write_chairs(tmp_path / "chairs", 20, size=32, azimuths=12, elevations=(20,))
    settings = {"codes.visits": 1, "data.aside": 0}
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


def test_the_asymmetry_changes_sign_in_a_mirror():
    images = torch.ones(1, 3, 32, 32)
    images[:, :, 8:24, 4:12] = 0
    (left,), (right,) = (described(x).asymmetry for x in (images, images.flip(3)))
    assert left.abs().sum() == 2 * 8 * 4  # The box and its mirror image, at half the size.
    assert torch.equal(left, -right)


def test_the_backdrops_style_ignores_all_but_the_borders_mean():
    torch.manual_seed(0)
    style, images = BackdropStyle(4), torch.rand(1, 3, 8, 8)
    repainted = images.flip(3)
    repainted[:, :, 1:-1, 1:-1] = 0
    torch.testing.assert_close(style(repainted), style(images))
    assert not torch.allclose(style(images / 2), style(images))


@pytest.fixture
def kin(chairs):
    data = open_dataset(chairs, Framing(size=16)).train
    method = Kin(KinSettings(kin=KinshipSettings(pretrained=False, count=2)).for_labels(None), 16)
    method.prepare(data)
    return method, next(batches_of(data, np.arange(4), torch.device("cpu")))


def test_a_style_pools_the_free_codes_of_its_kin_and_not_its_own(kin):
    method, batch = kin
    method.kin[0] = torch.tensor([1, 2])
    before = method.learned_codes(batch).style[0]
    method.style_table.codes[:3] += torch.tensor([[100.0], [1.0], [3.0]])
    torch.testing.assert_close(method.learned_codes(batch).style[0], before + 2)


def test_the_encoders_also_learn_swaps_with_the_codes_that_drew_them(kin):
    method, batch = kin
    images, codes = method.examples(batch)
    assert torch.equal(images[:4], batch.images)
    assert torch.equal(codes.content[4:], codes.content[[1, 3]])
    assert torch.equal(codes.style[4:], codes.style[[0, 2]])
    torch.testing.assert_close(images[4:], method.decode(codes[4:]).clamp(0, 1))


def test_without_resnet_for_kin_nothing_is_downloaded(kin):
    assert kin[0].settings.pretrained() == []
    assert KinSettings().for_labels(None).adversarial.pretrained()


def test_what_is_left_to_auto_follows_whether_outlines_recur(tmp_path):
    write_chairs(tmp_path / "chairs", 20, size=32, azimuths=12, elevations=(20,))
    chairs = open_dataset(tmp_path / "chairs", Framing(size=32)).train
    noise = np.random.default_rng(0).integers(256, size=chairs.pack.shape, dtype=np.uint8)
    sets = chairs, replace(chairs, pack=noise)
    objects, photos = (KinSettings().for_outlines(outlines_recur(images)) for images in sets)
    assert (objects.content_floor, photos.content_floor) == (0.8, 0)
    assert (objects.adversarial.weight, photos.adversarial.weight) == (0, 0.015)
    assert (objects.backdrop, objects.generator.content_light) == (False, True)
    assert (photos.backdrop, photos.generator.content_light) == (True, False)
    chosen = KinSettings(
        backdrop=True, content_floor=0.1, adversarial=AdversarialSettings(weight=0.3)
    )
    assert chosen.for_outlines(True) == chosen


def batch_of(images):
    return Batch(torch.arange(len(images)), images, None, torch.ones(()))


def test_clutter_counts_for_little_and_a_plain_backdrop_in_full():
    torch.manual_seed(0)
    images = torch.ones(2, 3, 64, 64)
    images[1] = F.interpolate(torch.rand(1, 3, 16, 16), 64)
    masks = torch.zeros(2, 1, 8, 8)
    masks[..., :3] = 1
    emphasis, batch = Emphasis(2, clutter=0.25), batch_of(images)
    emphasis.keep(batch, masks)
    assert emphasis(batch)[:, 0, 32, [0, -1]].tolist() == [[1, 1], [1, 0.25]]
    mirrored = replace(batch, mirrored=torch.tensor([False, True]))
    assert emphasis(mirrored)[1, 0, 32, [0, -1]].tolist() == [0.25, 1]


def test_a_chair_is_told_from_a_busy_backdrop():
    torch.manual_seed(0)
    chairs = to_float(torch.from_numpy(render_chairs(range(32), range(0, 352, 11), [20] * 32, 64)))
    chairs = F.pad(F.interpolate(chairs, 44), (10,) * 4, value=1)
    truth = (chairs < 0.98).any(1, keepdim=True).float()
    images = F.interpolate(torch.rand(32, 3, 6, 6), 64, mode="bilinear").lerp(chairs, truth)
    ((_, seen),) = Observer()([batch_of(images)])
    covered = F.avg_pool2d(truth, 8)
    assert seen.masks[covered > 0.7].mean() > 0.9 and seen.masks[covered == 0].mean() < 0.15


def test_dismos_first_codes_part_the_chair_from_its_pose(tmp_path):
    write_chairs(tmp_path / "chairs", 20, size=32, azimuths=12, elevations=(20,))
    data = open_dataset(tmp_path / "chairs", Framing(size=32)).train
    rows = np.random.default_rng(0).permutation(len(data))
    torch.manual_seed(0)
    codes = first_codes(reduced([described(data.images(rows))]), 32, 16)

    def nearest(code):
        torch.testing.assert_close(code.square().mean(1), torch.ones(240))
        return rows[torch.cdist(code, code).fill_diagonal_(torch.inf).argmin(1)]

    assert (nearest(codes.style) // 12 == rows // 12).mean() > 0.8
    assert (nearest(codes.content) % 12 == rows % 12).mean() > 0.6


def coloured_squares(objects, views):
    """Each object has its own colour, and each view its own size."""
    random = np.random.default_rng(0)
    pack = np.full((objects, views, 16, 16, 3), 255, np.uint8)
    for view in range(views):
        pack[:, view, 2 : 6 + view % 8, 2:12] = 0
    pack = np.where(pack, pack, random.integers(200, size=(objects, 1, 1, 1, 3), dtype=np.uint8))
    rows = np.arange(objects * views)
    return ImageSet(pack.reshape(-1, 16, 16, 3), rows, list(map(str, rows)), rows)


def test_a_small_sample_of_many_objects_keeps_their_views_together():
    series = Series(coloured_squares(600, 12))
    few, more = series.affordable(300), series.affordable(900)
    assert 10 <= series.length <= 14
    assert len(few) == 300 and set(few) < set(more)
    assert np.median(np.unique(few // 12, return_counts=True)[1]) == 12


def test_the_sample_is_random_where_that_is_enough_or_files_are_in_no_order():
    data = coloured_squares(600, 12)
    shuffled = data.subset(np.random.default_rng(1).permutation(len(data)))
    for images, limit in ((data, 6000), (shuffled, 300)):
        random = affordable_images(len(data), None, limit)
        assert np.array_equal(Series(images).affordable(limit), random)
