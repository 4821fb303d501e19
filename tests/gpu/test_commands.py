"""Every command on a GPU: a real one if there is one, or else the simulated one."""

import shlex
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import typer.main
from fastapi.testclient import TestClient
from PIL import Image
from runs import train
from simulated_gpu import any_gpu

import unbraid
from unbraid.apps.explorer.server import build_app
from unbraid.apps.explorer.studio import Studio
from unbraid.cli import app
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.files import OUTPUT_MARKER
from unbraid.pictures.clips import save_clip

LINES = [
    "inspect chairs --preset tiny",
    "translate run --content a.png --style chairs/chair_001 --size 48 --out made",
    "translate run --content a.png --style chairs/chair_001 --average --no-detail --out made",
    "translate run --content a.png --to chair_001 --samples 2 --strength 0.5 --out made",
    "grid run --content chairs/chair_000 --style b.png --out made.png",
    "repose run a.png --like b.png --also chairs/chair_000/az180_el20.png --out made.png",
    "repose run a.png --like clip.mp4 --out made.mp4",
    "edit run a.png --to chair_001 --out made.png",
    "views run a.png --count 3 --out made.gif",
    "views run a.png --canonical --no-detail --out made.png",
    "search run a.png --in chairs --out made.png",
    "interpolate run a.png b.png --vary content --vary style --steps 2 --out made.png",
    "encode run chairs --out made.npz",
    "evaluate run chairs --samples 16 --metrics quick,reconstruction --report made.html",
    "compare run run --data chairs --samples 16 --metrics reconstruction_l1",
]
TESTED_BELOW = {"train", "crop", "explore", "demo"}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Chairs, two photos, a clip, and a run with all three codes and the detail stage."""
    root = tmp_path_factory.mktemp("workplace")
    write_chairs(root / "chairs", 3, size=32, azimuths=12, elevations=(20,))
    frames = [Image.open(file) for file in sorted(root.glob("chairs/chair_002/*.png"))[:3]]
    save_clip(enumerate(frames), Fraction(1), root / "clip.mp4")
    for name, chair in (("a.png", "chair_000"), ("b.png", "chair_001")):
        Image.open(root / "chairs" / chair / "az060_el20.png").resize((72, 64)).save(root / name)
    detail = {"detail.share": 0.2, "detail.batch_size": 2, "detail.width": 2}
    with any_gpu():
        train(root / "chairs", root / "run", "overlord", device="cuda", set=detail)
    return root


@pytest.fixture
def on_gpu(cuda, command, workplace, tmp_path, monkeypatch):
    """Runs a command on the GPU, in a copy of the workplace."""
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "copy"))

    def run(line):
        ended = command(*shlex.split(line), "--device", "cuda")
        assert ended.exit_code == 0, ended.stderr

    return run


@pytest.mark.parametrize("line", LINES)
def test_a_command_runs(line, on_gpu):
    on_gpu(line)


def test_no_command_that_takes_a_device_is_left_out():
    commands = typer.main.get_command(app).commands
    with_device = {n for n, c in commands.items() if "device" in (p.name for p in c.params)}
    assert with_device <= {line.split()[0] for line in LINES} | TESTED_BELOW


def test_the_demo_runs(on_gpu):
    shutil.copytree("chairs", "demo/chairs")
    Path("demo", OUTPUT_MARKER).touch()
    on_gpu("demo --out demo --steps 3")


def test_the_explorer_answers(cuda, workplace):
    model = unbraid.load(workplace / "run", "cuda")
    explorer = build_app(Studio(model, model.open(workplace / "chairs")))
    client = TestClient(explorer, base_url="http://127.0.0.1")
    a, b, *_ = client.get("/model").json()["samples"]
    for path in (
        f"/swap.png?a={a}&b={b}&to=chair_001&content=0.5",
        f"/grid.png?pose={a}&style={b}",
        "/direction.png?number=0&far=true",
        "/map?by=object",
        f"/found?photo={a}&view=whole",
        f"/after.png?photo={a}&like={b}&to=chair_001",
    ):
        assert client.get(path).status_code == 200, path


def test_subjects_are_learned_found_and_cropped(on_gpu, scene):
    scene((200, 150, 180))[0].save("scene.png")
    for file in sorted(Path("chairs/chair_000").iterdir())[4:]:
        file.unlink()
    on_gpu("train chairs/chair_000 --out finding --preset tiny --steps 4 --find")
    on_gpu("crop scene.png --like finding --out crops")


def test_shapes_are_learned_scored_and_reconstructed(on_gpu, tmp_path):
    (tmp_path / "voxels").mkdir()
    for number in range(30):
        np.save(
            tmp_path / "voxels" / f"{number}.npy", np.ones(np.roll([30, 8, 1 + number], number))
        )
    unbraid.shape.render(tmp_path / "voxels", "renders", views=3, size=16)
    small = "--set width=2 --set views=2 --set voxels.batch_size=2"
    on_gpu(f"shape train renders --out shapes --steps 4 --size 16 --holdout 0.3 {small}")
    on_gpu("shape evaluate shapes --model run --views 2")
    on_gpu("shape reconstruct shapes a.png --model run --out made")


def test_a_model_on_the_gpu_is_saved_and_exported_and_stays_there(cuda, trained, tmp_path):
    model = unbraid.load(trained("lord"), "cuda")
    assert unbraid.load(model.save(tmp_path / "saved"), "cpu").checksum() == model.checksum()
    assert unbraid.export(model, tmp_path / "onnx") < 1e-3
    assert model.device.type == "cuda"
