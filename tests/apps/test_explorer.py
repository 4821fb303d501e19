"""The explorer, as its own process on a loopback port that the system picks."""

import base64
import io
import mimetypes
import re
import shutil
import signal
import subprocess
import sys

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import unbraid
from unbraid.apps.explorer.server import build_app
from unbraid.apps.explorer.studio import Drawing, Studio
from unbraid.data.inputs import open_images
from unbraid.methods import METHODS

MARKUP = "<img src=x onerror=alert(1)>"
PHOTO = "chair_005/az060_el20.png"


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


@pytest.fixture
def page(address):
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium, which .ci/run installs")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opened, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
        opened.on("pageerror", faults.append)
        opened.on("request", lambda r: address in r.url or faults.append(r.url))
        opened.goto(address)
        opened.locator("#map button").first.wait_for()
        yield opened
        browser.close()
    assert not faults


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content))).transpose(2, 0, 1) / 255


def test_the_script_is_typed_whatever_the_system_says(trained, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    app = build_app(Studio(unbraid.load(trained("lord")), None))
    answer = TestClient(app, base_url="http://127.0.0.1").get("/page.js")
    assert answer.headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_be_explored(method, trained, chairs):
    model = unbraid.load(trained(method))
    studio = Studio(model, images := open_images([chairs], model.framing))
    swapped = studio.draw(Drawing(a=0, b=9))
    assert swapped.allclose(model.translate(images.images([0]), images.images([9]))[0], atol=1e-4)
    assert not studio.draw(Drawing(a=0, b=9, moves=[2])).equal(swapped)
    assert sorted(cell["number"] for cell in studio.map("object") if cell) == list(range(48))


def test_an_upload_is_translated_as_the_api_does(client, trained, chairs):
    added = client.post("/pictures?name=a.png", content=(chairs / PHOTO).read_bytes()).json()
    made = client.get("/result.png", params={"a": added["number"], "b": 0, "to": "chair_002"})
    wanted = unbraid.load(trained("overlord")).translate(chairs / PHOTO, to="chair_002")
    np.testing.assert_allclose(pixels(made.content), wanted[0], atol=1 / 255)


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
    assert client.get("/pictures/0.png", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/%2e%2e/server.py", "/pictures/48.png", "/pictures/..%2fa.png"])
def test_nothing_outside_the_data_is_served(path, client):
    assert client.get(path).status_code in (400, 404, 422)


def test_bad_and_huge_uploads_are_explained(client):
    refused = client.post("/pictures?name=notes.txt", content=b"words")
    assert (refused.status_code, refused.text[:21]) == (400, "Cannot use notes.txt:")
    assert client.post("/pictures?name=a", content=bytes(64 * 10**6 + 1)).status_code == 413


def test_picking_and_dropping_fill_the_grid_and_names_stay_text(page, chairs):
    from playwright.sync_api import expect

    content = (chairs / PHOTO).read_bytes()
    expect(page.locator("#grid [aria-pressed]")).to_have_count(16)
    picked = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": content}
    page.set_input_files("[data-side=content] input", picked)
    expect(page.locator("#a-name")).to_have_text(f"{MARKUP}.png")
    dropped = page.evaluate_handle(
        """(text) => {
            const files = new DataTransfer();
            const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
            files.items.add(new File([bytes], "b.png"));
            files.items.add(new File(["words"], "notes.txt"));
            return files;
        }""",
        base64.b64encode(content).decode(),
    )
    page.dispatch_event("[data-side=style]", "drop", {"dataTransfer": dropped})
    expect(page.locator("#grid [aria-pressed]")).to_have_count(25)
    expect(page.get_by_role("alert")).to_contain_text("Cannot use notes.txt")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_keyboard_alone_chooses_adjusts_and_downloads(page, client):
    from playwright.sync_api import expect

    for key in ["Tab"] * 3 + ["ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#grid [aria-pressed]").nth(1)).to_have_attribute("aria-pressed", "true")
    for key in ["Tab"] * 3 + ["End", "Tab", "Tab", "ArrowDown"]:
        page.keyboard.press(key)
    link = page.locator("#download")
    expect(link).to_have_attribute("href", re.compile("content=1&rest=1&to=chair_000"))
    with page.expect_download() as download:
        link.press("Enter")
    assert download.value.path().read_bytes() == client.get(link.get_attribute("href")).content
    page.locator("#map button").last.press("Enter")
    expect(page.locator("#a-name")).to_have_text(
        page.locator("#map button").last.get_attribute("title")
    )
