"""The explorer's answers. test_explorer_page.py tries its page in a browser."""

import io
import mimetypes
import re
import signal
import subprocess
import sys

import av
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from skimage import data

import unbraid
from unbraid.apps.explorer import editor
from unbraid.apps.explorer.library import Upload
from unbraid.apps.explorer.server import build_app
from unbraid.apps.explorer.studio import Drawing, Studio
from unbraid.data.inputs import open_images
from unbraid.files import ALTERED
from unbraid.methods import METHODS

PHOTO, POSE = "chair_005/az060_el20.png", "chair_002/az120_el20.png"


@pytest.fixture(scope="module")
def address(trained, chairs):
    words = [sys.executable, "-m", "unbraid", "explore", trained("overlord"), chairs, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as opened:
        yield opened


def client_of(run):
    return TestClient(build_app(Studio(unbraid.load(run), None)), base_url="http://127.0.0.1")


def added(client, picture, **options):
    content = io.BytesIO()
    picture.save(content, "PNG")
    options = {"name": "a.png"} | options
    return client.post("/pictures", params=options, content=content.getvalue()).json()["key"]


def opened(answer):
    assert answer.status_code == 200, answer.text
    return Image.open(io.BytesIO(answer.content))


def test_the_script_is_typed_whatever_the_system_says(trained, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    answer = client_of(trained("lord")).get("/page.js")
    assert answer.headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_be_explored(method, trained, chairs):
    model = unbraid.load(trained(method))
    studio = Studio(model, images := open_images([chairs], model.framing))
    keys = {row: key for key, row in studio.library.rows.items()}
    swapped = studio.draw(Drawing(a=keys[0], b=keys[9]))
    assert swapped.allclose(model.translate(images.images([0]), images.images([9]))[0], atol=1e-4)
    assert not studio.draw(Drawing(a=keys[0], b=keys[9], moves=[2])).equal(swapped)
    assert sorted(filter(None, studio.map("object"))) == sorted(keys[row] for row in range(48))
    posed, drawn = editor.Editor(studio).result(editor.Changes(photo=keys[9], like=keys[0]))
    np.testing.assert_allclose(np.divide(posed, 255), swapped.permute(1, 2, 0), atol=1 / 255)
    assert drawn


def test_an_upload_is_translated_as_the_api_does(client, trained, chairs):
    key = added(client, Image.open(chairs / PHOTO))
    made = opened(client.get("/swap.png", params={"a": key, "b": key, "to": "chair_002"}))
    wanted = unbraid.load(trained("overlord")).translate(chairs / PHOTO, to="chair_002")
    np.testing.assert_allclose(np.divide(made, 255), wanted[0].permute(1, 2, 0), atol=1 / 255)
    assert made.info["Description"] == ALTERED


def test_a_download_is_the_apis_whole_photo_marked_as_altered(detail_run, chairs):
    client, model = client_of(detail_run), unbraid.load(detail_run)
    photo, pose = Image.open(chairs / PHOTO).resize((900, 700)), Image.open(chairs / POSE)
    asked = {"photo": added(client, photo), "like": added(client, pose), "strength": 0.8}
    edited = model.edit(photo, "chair_001", strength=0.5)
    for more, source in (({}, photo), ({"to": "chair_001", "edit": 0.5}, edited)):
        made = opened(client.get("/after.png", params=asked | more))
        assert np.array_equal(made, model.repose(source, pose, strength=0.8)[0])
        assert not np.array_equal(made, source) and made.info["Description"] == ALTERED
    assert not np.array_equal(edited, photo)
    assert ALTERED in opened(client.get("/after.jpg", params=asked)).getexif().values()
    assert opened(client.get("/after.jpg", params=asked | {"view": "whole"})).size == (640, 498)
    assert np.array_equal(opened(client.get(f"/after.png?photo={asked['photo']}&moves=0")), photo)


def test_a_slider_goes_from_one_end_of_its_direction_to_the_other(detail_run, chairs, monkeypatch):
    model, client = unbraid.load(detail_run), client_of(detail_run)
    ends = {-1: model.read(chairs / PHOTO), 1: model.read(chairs / POSE)}
    monkeypatch.setattr(Studio, "end_of", lambda self, direction, sign: ends[sign])
    asked = {"photo": added(client, photo := Image.open(chairs / PHOTO)), "moves": [0, 3]}
    made = opened(client.get("/after.png", params=asked))
    np.testing.assert_allclose(np.int16(made), model.repose(photo, chairs / POSE)[0], atol=1)
    assert not np.array_equal(made, photo)


def test_each_subject_is_outlined_where_it_is(finding_run, scene):
    client, (photo, boxes) = client_of(finding_run), scene((130, 180, 190), (370, 180, 140))
    for rank, box in enumerate(boxes, 1):
        asked = {"photo": added(client, photo, subject=rank), "view": "whole"}
        found = client.get("/found", params=asked).json()
        assert found["subjects"] == 2
        assert np.mean(found["outline"], axis=0) == pytest.approx((box.x, box.y), abs=20)
    close = client.get("/found", params=asked | {"view": "close"}).json()
    assert np.mean(close["outline"], axis=0)[1] == pytest.approx(close["size"][1] / 2, abs=1)
    asked["photo"] = added(client, Image.fromarray(data.hubble_deep_field()))
    assert client.get("/found", params=asked).json()["subjects"] == 0


def test_a_clip_animates_the_photo_unless_it_is_bad(detail_run, chairs, turning, monkeypatch):
    client, content = client_of(detail_run), turning.read_bytes()
    clip = client.post("/clips?name=turn.mp4", content=content).json()
    photo = added(client, Image.open(chairs / PHOTO).resize((120, 90)))
    asked = {"photo": photo, "like": clip["key"], "view": "clip"}
    with av.open(io.BytesIO(client.post("/animations/1", params=asked).content)) as made:
        assert made.metadata["comment"] == ALTERED
        assert [(f.width, f.height) for f in made.decode(video=0)] == [(120, 90)] * clip["frames"]
    assert clip["frames"] == 6
    assert client.post("/clips?name=cut.mp4", content=content[:200]).text.startswith(
        "Cannot use cut.mp4: it is damaged"
    )
    monkeypatch.setattr(editor, "MOST_FRAMES", 5)
    assert "turn.mp4 has 6 frames" in client.post("/clips?name=turn.mp4", content=content).text


def test_an_animation_can_be_stopped(detail_run, chairs, turning):
    animator = editor.Editor(Studio(unbraid.load(detail_run), None))
    photo = animator.library.add(Upload("a.png", (chairs / PHOTO).read_bytes()))
    clip = animator.add_clip(Upload("turn.mp4", turning.read_bytes()))
    progress = editor.Progress(stopped=lambda: progress.frames == 2)
    with pytest.raises(unbraid.UnbraidError, match="stopped"):
        animator.animate(editor.Changes(photo=photo, like=clip["key"]), progress)
    assert progress.frames == 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "elsewhere.test"}, 400),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(headers, status, client):
    assert client.get("/model", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/%2e%2e/server.py", "/pictures/48.png", "/pictures/..%2fa.png"])
def test_nothing_outside_the_data_is_served(path, client):
    assert client.get(path).status_code in (404, 410)


def test_bad_and_huge_uploads_are_explained(client):
    refused = client.post("/pictures?name=notes.txt", content=b"words")
    assert (refused.status_code, refused.text[:21]) == (400, "Cannot use notes.txt:")
    for kind in ("pictures", "clips"):
        assert client.post(f"/{kind}?name=a", content=bytes(64 * 10**6 + 1)).status_code == 413
