"""The explorer's page in Chromium, at a phone's width, served on a port that the system picks."""

import base64
import io
import shutil
import socket
import threading

import av
import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import unbraid
from unbraid.apps.explorer.server import build_app
from unbraid.apps.explorer.studio import Studio
from unbraid.files import ALTERED

MARKUP = "<img src=x onerror=alert(1)>"
SWAPS, POSES, STYLES = "#grid [aria-pressed]", "#grid [data-drop=pose]", "#grid [data-drop=style]"
expect.set_options(timeout=20_000)


class Explorer:
    """Each `serve` is a new start at the same address."""

    def __init__(self):
        self.listener, self.server = socket.create_server(("127.0.0.1", 0)), None
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://127.0.0.1:{self.listener.getsockname()[1]}"

    def serve(self, run, data=None):
        self.stop()
        model = unbraid.load(run)
        app = build_app(Studio(model, data and model.open(data)))
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        self.thread = threading.Thread(target=self.server.run, args=([self.listener.dup()],))
        self.thread.start()

    def stop(self):
        if self.server:
            self.server.should_exit = True
            self.thread.join()


@pytest.fixture
def explorer():
    made = Explorer()
    with made.listener:
        yield made
        made.stop()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium, which .ci/run installs")
    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=shutil.which("chromium")))
        launched.close()


@pytest.fixture
def visit(browser, explorer):
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda r: explorer.address in r.url or faults.append(r.url))

    def open_page(run, data=None, tab="Photo"):
        explorer.serve(run, data)
        page.goto(explorer.address)
        page.locator("[aria-current=true]").wait_for()
        press(page, tab)
        return page

    yield open_page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not faults


@pytest.fixture
def photos(chairs):
    return sorted(chairs.glob("*/*.png"))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def pick(page, zone, files):
    page.locator(f"label[data-drop={zone}]:visible input").set_input_files(files)


def drop(page, selector, contents):
    files = page.evaluate_handle(
        """(contents) => {
            const files = new DataTransfer();
            for (const [name, text] of Object.entries(contents)) {
                const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
                files.items.add(new File([bytes], name));
            }
            return files;
        }""",
        {name: base64.b64encode(content).decode() for name, content in contents.items()},
    )
    page.locator(selector).first.dispatch_event("drop", {"dataTransfer": files})


def downloaded(page, button):
    with page.expect_download() as download:
        page.locator(button).press("Enter")
    return io.BytesIO(download.value.path().read_bytes())


def assert_swap(page, run, *pictures, **options):
    made = np.divide(Image.open(downloaded(page, "#download-swap")), 255)
    wanted = unbraid.load(run).translate(*pictures, **options)[0].permute(1, 2, 0)
    np.testing.assert_allclose(made, wanted, atol=1 / 255)


def test_a_photo_is_posed_edited_kept_and_animated(
    visit, explorer, detail_run, photos, turning, tmp_path
):
    page, model, photo = visit(detail_run), unbraid.load(detail_run), tmp_path / "me.png"
    Image.open(photos[0]).resize((700, 500)).save(photo)
    drop(page, "#welcome", {f"{MARKUP}.png": photo.read_bytes()})
    expect(page.locator("#photo-name")).to_have_text(f"{MARKUP}.png")
    expect(page.locator("#outline")).to_have_attribute("viewBox", "0 0 640 457")
    pick(page, "like", photos[8])
    page.locator("[name=strength]").fill("0.5")
    page.get_by_label("Change it to").select_option("chair_003")
    wanted = model.repose(model.edit(photo, "chair_003"), photos[8], strength=0.5)[0]
    assert np.array_equal(Image.open(downloaded(page, "#download")), wanted)

    explorer.serve(detail_run)
    page.reload()
    expect(page.locator("#after")).to_have_js_property("naturalWidth", 640)
    made = Image.open(downloaded(page, "#download"))
    assert np.array_equal(made, wanted) and made.info["Description"] == ALTERED

    drop(page, "#before", {"turn.mp4": turning.read_bytes()})
    expect(page.locator("#video")).to_have_js_property("videoWidth", 700)
    with av.open(downloaded(page, "#download")) as clip:
        assert clip.streams.video[0].frames == 6
    page.get_by_label("Pose, slider 1").first.fill("2")
    expect(page.locator("#video")).to_be_hidden()


def test_a_restart_under_an_open_page_mixes_nothing_up(visit, explorer, trained, photos):
    page = visit(trained("lord"), tab="Swap grid")
    pick(page, "pose", photos[0])
    pick(page, "style", photos[7])
    expect(page.locator(f"{SWAPS} img[src]")).to_have_count(1)
    explorer.serve(trained("lord"))
    pick(page, "style", photos[20])
    expect(page.locator(f"{SWAPS} img[src]")).to_have_count(2)
    assert_swap(page, trained("lord"), photos[0], photos[20])

    explorer.serve(trained("kin"))
    pick(page, "pose", photos[3])
    expect(page.get_by_role("alert")).to_contain_text("The model or its data has changed")
    expect(page.locator(SWAPS)).to_have_count(4)
    expect(page.locator("#classes")).to_be_hidden()
    assert_swap(page, trained("kin"), photos[3], photos[20])


def test_own_pictures_replace_the_samples_and_none_is_lost_unseen(visit, trained, photos):
    page = visit(trained("kin"), photos[36:], "Swap grid")
    expect(page.locator("#grid small")).to_have_text(["sample"] * 8)
    pick(page, "pose", photos[:2])
    dropped = {"a.png": photos[2].read_bytes(), "b.png": photos[3].read_bytes(), "c.txt": b"words"}
    drop(page, f"{STYLES} img", dropped)
    expect(page.locator(SWAPS)).to_have_count(4)
    expect(page.locator(STYLES).last).to_have_attribute("title", "b.png")
    expect(page.get_by_text("Cannot use c.txt")).to_be_in_viewport()

    page.locator(POSES).first.dblclick()
    expect(page.locator(POSES)).to_have_count(2)
    page.get_by_role("button", name="Remove from the grid").dblclick()
    expect(page.locator(POSES)).to_have_count(1)
    press(page, "Undo")
    expect(page.locator(POSES)).to_have_count(2)

    pick(page, "pose", photos[6:21])
    expect(page.get_by_role("alert")).to_contain_text(f"16 poses. Not added: {photos[20].name}.")
    expect(page.locator(POSES)).to_have_count(16)
    press(page, "Clear")
    page.reload()
    expect(page.locator("#clear")).to_be_disabled()


def test_the_keyboard_adjusts_one_swap_and_leaves_the_others(visit, trained, photos):
    page = visit(trained("overlord"), tab="Swap grid")
    pick(page, "pose", photos[:2])
    pick(page, "style", photos[8])
    expect(page.locator(SWAPS)).to_have_count(2)
    page.locator("#clear").focus()
    for key in ["Tab", "ArrowDown", "Enter", *["Tab"] * 4, "ArrowDown"]:
        page.keyboard.press(key)
    expect(page.locator("#style")).to_have_text("chair_000")
    expect(page.locator("#style-name")).to_have_text("a class")
    assert_swap(page, trained("overlord"), photos[0], to="chair_000")
    page.locator(SWAPS).last.press("Enter")
    assert_swap(page, trained("overlord"), photos[1], photos[8])
    page.locator(SWAPS).first.press("Enter")
    expect(page.locator("#style")).to_have_text("chair_000")

    page.locator("#code-sliders input").last.focus()
    for _ in range(16):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(
            """() => {
                const { x, y, width, height } = document.activeElement.getBoundingClientRect();
                const seen = document.elementFromPoint(x + width / 2, y + height / 2);
                return document.activeElement.contains(seen);
            }"""
        )
        expect(page.locator("#result")).to_be_in_viewport()


def test_a_choice_on_the_map_is_seen(visit, trained, photos):
    page = visit(trained("lord"), photos[:9], "Map")
    chosen = page.locator("#map button").last
    name = chosen.get_attribute("title")
    chosen.click()
    page.get_by_role("button", name="grid\u2019s styles").click()
    expect(page.get_by_text(f"{name} is among")).to_be_in_viewport()
    press(page, "Show")
    expect(page.locator("#style-name")).to_have_text(name)
    press(page, "Open as the photo")
    expect(page.locator("#photo-name")).to_have_text(name)
    expect(page.get_by_text("This model has no detail stage")).to_be_in_viewport()
    assert Image.open(downloaded(page, "#download")).size == (32, 32)
