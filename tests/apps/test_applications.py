"""interpolate, search, views, export and show."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from runs import train

import unbraid
from unbraid.apps.views import round_trip
from unbraid.methods import METHODS

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def photos(chairs):
    return chairs / "chair_000" / "az000_el20.png", chairs / "chair_003" / "az120_el20.png"


@every_method
def test_a_two_way_grid_has_the_four_swaps_in_its_corners(method, trained, photos):
    model, (a, b) = unbraid.load(trained(method)), photos
    grid = unbraid.interpolate(model, a, b, ["content", "object"], steps=3)
    corners = model.translate([a, b, a, b], [a, a, b, b])
    torch.testing.assert_close(grid[[0, 2, 6, 8]], corners, atol=1e-4, rtol=0)


def test_interpolating_one_code_leaves_the_others(trained, photos, command, tmp_path):
    model = unbraid.load(trained("overlord"))
    walk = unbraid.interpolate(model, *photos, "label", steps=5)
    wanted = model.translate(*photos, only="label", strength=0.25)
    torch.testing.assert_close(walk[1:2], wanted, atol=1e-5, rtol=0)
    words = ["interpolate", trained("overlord"), *photos, "--steps", 4, "--out"]
    assert command(*words, tmp_path / "a.png", "--vary", "style").exit_code == 0
    assert (
        command(*words, tmp_path / "a.gif", "--vary", "content", "--vary", "label").exit_code == 0
    )
    assert Image.open(tmp_path / "a.png").size == (4 * 34 + 2, 36)
    assert (Image.open(tmp_path / "a.gif").size, Image.open(tmp_path / "a.gif").n_frames) == (
        (32, 128),
        6,
    )


@every_method
@pytest.mark.parametrize("by", ["object", "content"])
def test_an_image_is_its_own_nearest_match(method, by, trained, chairs, photos):
    matches = unbraid.search(trained(method), photos[1], chairs, by=by, top=100)
    assert (matches[0].name, len(matches)) == ("chair_003/az120_el20.png", 48)
    assert matches[0].distance == pytest.approx(0, abs=1e-4)
    assert [m.distance for m in matches] == sorted(m.distance for m in matches)


def test_codes_are_cached_until_the_images_or_the_model_change(trained, chairs, tmp_path):
    folder = shutil.copytree(chairs / "chair_000", tmp_path / "photos")

    def decoded(index):
        return "images" in vars(index)

    first, again = unbraid.Index(trained("lord"), folder), unbraid.Index(trained("lord"), folder)
    assert (decoded(first), decoded(again)) == (True, False)
    assert torch.equal(first.codes.content, again.codes.content)
    other = train(chairs, tmp_path / "other", steps=16, seed=1)
    assert not torch.equal(unbraid.Index(other, folder).codes.content, first.codes.content)
    shutil.copy(chairs / "chair_001" / "az000_el20.png", folder)
    changed = unbraid.Index(trained("lord"), folder).codes.content
    assert not torch.equal(changed[0], first.codes.content[0])


def test_search_prints_json_and_redraws_objects_in_one_pose(
    trained, chairs, photos, command, tmp_path
):
    words = ["search", trained("lord"), photos[0], "--in", chairs, "--top", 3, "--out"]
    found = json.loads(command(*words, tmp_path / "object.png", "--json").stdout)
    assert [len(found), found[0]["name"]] == [3, "chair_000/az000_el20.png"]
    assert command(*words, tmp_path / "pose.png", "--by", "content").stdout.count("\n") == 3
    assert [Image.open(tmp_path / f"{n}.png").height for n in ("object", "pose")] == [70, 36]


@every_method
def test_views_are_distinct(method, trained, photos):
    assert len(unbraid.views(trained(method), photos[0], 6).flatten(1).unique(dim=0)) == 6


def test_a_round_trip_goes_around_a_ring():
    angles = np.random.default_rng(0).permutation(24)
    points = np.stack([3 * np.cos(angles * np.pi / 12), np.sin(angles * np.pi / 12)], axis=1)
    trip = angles[round_trip(np.linalg.norm(points[:, None] - points, axis=2))]
    assert set(np.diff(trip) % 24) in ({1}, {23})


def test_the_canonical_view_is_of_zero_where_the_prior_allows(trained, photos):
    for method, zero in (("lord", True), ("dismo", False)):
        model = unbraid.load(trained(method))
        own = model.encode(photos[0])
        at_zero = model.decode(own.replace(content=0 * own.content))
        assert torch.equal(unbraid.views(model, photos[0], canonical=True), at_zero) == zero


def test_views_go_to_a_folder_or_a_turntable(trained, photos, command, tmp_path):
    words = ["views", trained("lord"), photos[0], "--count", 4, "--out"]
    assert command(*words, tmp_path / "turn.gif").exit_code == 0
    assert Image.open(tmp_path / "turn.gif").n_frames == 4
    assert command(*words, tmp_path / "views").exit_code == 0
    assert len(list((tmp_path / "views").glob("view-*.png"))) == 4
    assert "--force" in command(*words, tmp_path / "views").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("interpolate MODEL A A --vary style --out OUT.png", "no 'style' code"),
        ("interpolate MODEL A A --vary label,object --out OUT.png", "two different"),
        ("interpolate MODEL A A --steps 10000000 --out OUT.png", "from 2 to"),
        ("interpolate MODEL A A --out OUT.mp4", ".webp or .gif"),
        ("interpolate MODEL DATA A --out OUT.png", "A must be one image"),
        ("search MODEL A --in DATA --by colour", "no 'colour' code"),
        ("views MODEL A --count 45 --out OUT", "from 1 to 44"),
        ("views MODEL A --count 4 --canonical --out OUT", "not both"),
        ("export MODEL --out A", "is a file"),
        ("shape evaluate MODEL", "holds no 3D network"),
    ],
)
def test_mistakes_are_named(words, message, trained, chairs, photos, command, tmp_path):
    known = {"MODEL": trained("lord"), "A": photos[0], "DATA": chairs}
    ended = command(*(known.get(w, w.replace("OUT", str(tmp_path / "out"))) for w in words.split()))
    assert ended.exit_code == 1
    assert message in ended.stderr
    assert not list(tmp_path.iterdir())


def check_export(model, images, folder):
    import onnxruntime

    unbraid.export(model, folder)
    encoder, decoder = (
        onnxruntime.InferenceSession(folder / f"{n}coder.onnx") for n in ("en", "de")
    )
    for batch in (images[:1], images[:7]):
        codes, names = model.encode(batch), [output.name for output in encoder.get_outputs()]
        made = dict(
            zip(names, encoder.run(None, {"images": batch.contiguous().numpy()}), strict=True)
        )
        tensors = {name: torch.from_numpy(code) for name, code in made.items()}
        torch.testing.assert_close(tensors, codes.present(), atol=1e-3, rtol=0)
        drawn = torch.from_numpy(decoder.run(["images"], made)[0])
        torch.testing.assert_close(drawn, model.decode(codes), atol=1e-3, rtol=0)
    assert b"site-packages" not in (folder / "encoder.onnx").read_bytes()


@every_method
def test_onnx_matches_pytorch_at_any_batch_size(method, trained, tmp_path):
    images = torch.rand(7, 3, 32, 32, generator=torch.manual_seed(0))
    check_export(unbraid.load(trained(method), "cpu"), images, tmp_path)


def test_the_onnx_example_runs_without_torch(chairs, photos, tmp_path):
    model = train(chairs, tmp_path / "run", "overlord", preset="small", size=20, steps=3)
    check_export(model, torch.rand(7, 3, 20, 20, generator=torch.manual_seed(0)), tmp_path / "onnx")
    program = "import runpy, sys; sys.modules['torch'] = None; del sys.argv[0]; "
    program += "runpy.run_path(sys.argv[0], run_name='__main__')"
    words = [tmp_path / "onnx" / "translate.py", *photos, tmp_path / "made.png"]
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    made = np.asarray(Image.open(tmp_path / "made.png")).transpose(2, 0, 1) / 255
    np.testing.assert_allclose(made, model.translate(*photos)[0], atol=0.01)


def test_images_show_in_a_notebook():
    picture = unbraid.show(torch.zeros(3, 3, 8, 8), columns=2, zoom=1)
    assert picture.size == (22, 22)
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_tensorboard_gets_the_losses_and_previews(chairs, tmp_path):
    from runs import logged
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(chairs, tmp_path, set={"runtime.tensorboard": True})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    wanted = [line["losses"]["pixels"] for line in logged(tmp_path) if line["stage"] == "codes"]
    assert [event.value for event in events.Scalars("codes/losses.pixels")] == pytest.approx(wanted)
    assert events.Images("preview")
