import io
import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unbraid.data import decode
from unbraid.data.framing import Framing
from unbraid.data.inputs import as_images, open_images
from unbraid.data.sources.subimages import read_views
from unbraid.errors import UnbraidError

FRAMING = Framing(size=8)
RED, BLUE, WHITE = [255, 0, 0], [0, 0, 255], [255, 255, 255]


def pixels(source, **framing):
    image = as_images(source, Framing(size=8, **framing))[0]
    return (image * 255).round().permute(1, 2, 0).int().numpy()


def saved(image, path, **options):
    image.save(path, **options)
    return path


def halves(width, height):
    """Red above blue."""
    image = Image.new("RGB", (width, height), "blue")
    image.paste("red", (0, 0, width, height // 2))
    return image


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("L", 90, "a.png", [90] * 3),
        ("1", 1, "a.png", WHITE),
        ("P", (255, 0, 0), "a.png", RED),
        ("CMYK", (0, 255, 255, 0), "a.jpg", RED),
        ("CMYK", (0, 255, 255, 0), "a.tif", RED),
        ("RGBA", (0, 90, 0, 0), "a.png", WHITE),
        ("RGBA", (0, 0, 0, 128), "a.png", [127] * 3),
        ("LA", (0, 0), "a.png", WHITE),
        ("I;16", 257 * 100, "a.png", [100] * 3),
        ("I;16", 257 * 100, "a.tif", [100] * 3),
        ("I;16B", 257 * 100, "a.tif", [100] * 3),
        ("I;16", 200, "dark.png", [1] * 3),
        ("F", 0.4, "a.tif", [102] * 3),
        *[
            ("RGB", "red", f"a.{suffix}", RED)
            for suffix in ("JPG", "jpeg", "webp", "bmp", "tif", "gif", "avif", "heic")
        ],
    ],
)
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, mode, colour, name, expected):
    saved(Image.new(mode, (16, 16), colour), tmp_path / name)
    assert np.abs(pixels(tmp_path) - expected).max() <= 2


@pytest.mark.parametrize("mode", ["P", "L", "I;16"])
def test_a_transparent_value_shows_the_background(tmp_path, mode):
    path = saved(Image.new(mode, (8, 8), 0), tmp_path / "a.png", transparency=0)
    assert (pixels(path, background=BLUE) == BLUE).all()


def test_hidden_colour_does_not_bleed_when_resizing():
    images = [Image.new("RGBA", (30, 30), (*hidden, 0)) for hidden in (RED, BLUE)]
    for image in images:
        image.paste((0, 200, 0, 255), (5, 5, 20, 20))
    assert (pixels(images[0]) == pixels(images[1])).all()


def test_a_misnamed_file_and_a_first_frame(tmp_path):
    red, blue = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    assert (pixels(saved(red, tmp_path / "a.jpg", format="PNG")) == RED).all()
    gif = saved(red, tmp_path / "a.gif", save_all=True, append_images=[blue])
    assert (pixels(gif) == RED).all()


@pytest.mark.parametrize(
    ("name", "side"), [("a.jpg", 32), ("big.jpg", 1100), ("a.tif", 32), ("a.heic", 32)]
)
def test_a_phone_photo_is_upright(tmp_path, load, name, side):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = halves(side, 2 * side).rotate(90, expand=True)
    path = saved(sideways, tmp_path / name, exif=exif.tobytes())
    for source in (path, Image.open(path)):
        assert np.abs(pixels(source)[[0, -1], 0] - [RED, BLUE]).max() < 20
    assert load(tmp_path).sizes == {(side, 2 * side): 1}


def test_the_three_fits_of_a_tall_picture():
    tall = Image.new("RGB", (64, 128), "blue")
    tall.paste("red", (0, 32, 64, 96))
    assert (pixels(tall, fit="crop") == RED).all()
    assert np.abs(pixels(tall, fit="stretch")[[0, 4], 0] - [BLUE, RED]).max() < 10
    padded = pixels(tall, fit="pad")
    assert (padded[:, [0, 1, 6, 7]] == 255).all()
    assert np.abs(padded[0, 2:6] - BLUE).max() < 10


def png_header(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "huge.png").write_bytes(png_header(side, side))
    with pytest.raises(UnbraidError, match=r"huge\.png.*250 megapixels"):
        pixels(tmp_path / "huge.png")


def test_a_200_megapixel_photo_is_within_the_limit():
    assert decode.open_picture(io.BytesIO(png_header(16384, 12288)), "a.png").width == 16384


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    path = saved(halves(32, 32), tmp_path / "a.heic")
    monkeypatch.setattr(decode, "READS_HEIC", False)
    monkeypatch.setattr(decode, "_FORMATS", ["JPEG"])
    with pytest.raises(UnbraidError, match=r"unbraid\[heic\]"):
        pixels(path)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "WEBP"]), st.data())
def test_damaged_bytes_give_an_image_or_a_reason(kind, data):
    raw = bytearray(saved(halves(12, 9), io.BytesIO(), format=kind).getvalue())
    raw[data.draw(st.integers(0, len(raw) - 1))] ^= data.draw(st.integers(1, 7))
    try:
        (view,) = read_views("a", io.BytesIO(raw[: data.draw(st.integers(0, 2000))]), FRAMING)
    except decode.Unreadable as reason:
        assert str(reason)
    else:
        assert view.pixels.shape == (8, 8, 3)


def test_every_form_of_input_gives_the_pixels_of_training(tmp_path, load):
    array = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    path = saved(Image.fromarray(array), tmp_path / "a.png")
    tensor = torch.tensor(array).permute(2, 0, 1) / 255
    expected = load(tmp_path).train.images([0])
    for form in (path, str(path), tmp_path, Image.open(path), array, array[None], tensor, expected):
        assert torch.equal(as_images(form, FRAMING), expected)
    assert torch.equal(as_images([path, Image.open(path)], FRAMING), expected.repeat(2, 1, 1, 1))


@pytest.mark.parametrize(
    "images",
    [
        [],
        None,
        np.zeros((8, 8), np.uint8),
        np.zeros((1, 8, 8, 3)),
        torch.full((3, 8, 8), 255.0),
        torch.full((3, 8, 8), -1.0),
        torch.full((3, 8, 8), torch.nan),
    ],
)
def test_other_forms_are_refused(images):
    with pytest.raises(UnbraidError, match=r"\[0, 1\]"):
        as_images(images, FRAMING)


def test_open_images_keeps_order_and_makes_names_unique(make, capsys):
    data = make("a/10.png", "a/2.png", "b/2.png", "b/x/y/1.png")
    (data / "a/bad.png").write_bytes(b"")
    images = open_images([data / "b", data / "a", data / "a/2.png"], FRAMING)
    assert images.names == ["b/2.png", "b/x/y/1.png", "a/2.png", "a/10.png", "a/2-2.png"]
    assert images.hashes[2] == images.hashes[4] != images.hashes[0]
    assert "bad.png: empty" in capsys.readouterr().err
    with pytest.raises(UnbraidError, match=r"bad\.png: empty"):
        open_images([data / "b", data / "a/bad.png"], FRAMING)
