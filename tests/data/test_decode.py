import io
import re
import struct
import warnings
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from unbraid.apps import onnx_example
from unbraid.data import decode
from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.decoding import pillow
from unbraid.data.framing import Framing
from unbraid.data.inputs import as_images, open_images
from unbraid.data.sources.subimages import read_views
from unbraid.errors import UnbraidError

FRAMING = Framing(size=8)
RED, BLUE, WHITE = [255, 0, 0], [0, 0, 255], [255, 255, 255]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))


def pixels(source, **framing):
    image = as_images(source, Framing(size=8, **framing))[0]
    return (image * 255).round().permute(1, 2, 0).int().numpy()


def exported(path, **framing):
    """As the script beside an ONNX export reads it."""
    image = onnx_example.read(path, Framing(size=8, **framing).model_dump())
    return 255 * image.transpose(1, 2, 0)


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
        ("I;16", 200, "bytes.png", [200] * 3),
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
    assert pillow.open_picture(io.BytesIO(png_header(16384, 12288)), "a.png").width == 16384


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    path = saved(halves(32, 32), tmp_path / "a.heic")
    monkeypatch.setattr(pillow, "FORMATS", ["JPEG"])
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
        np.zeros(8, np.uint8),
        np.zeros((1, 8, 8, 5)),
        np.zeros((1, 8, 8, 3), np.int64),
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


def display_p3():
    """sRGB's profile, with the primaries of Display P3."""
    profile = bytearray(SRGB)
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "png"), ("P", "png"), *[("RGB", kind) for kind in ("png", "jpg", "tif", "heic")]],
)
def test_a_colour_profile_is_converted_to_srgb(tmp_path, mode, suffix):
    stored = (234, 51, 35)
    path = saved(
        Image.new(mode, (16, 16), stored), tmp_path / f"a.{suffix}", icc_profile=display_p3()
    )
    once = decode.read_photo(path, FRAMING).image
    for source in (path, Image.open(path), once):
        assert np.abs(pixels(source) - RED).max() <= 8
    assert np.abs(pixels(path, decoder=1) - stored).max() <= 2
    if mode != "P":
        assert np.abs(exported(path) - RED).max() <= 8


@pytest.mark.parametrize("profile", [SRGB, b"damaged"])
def test_other_profiles_change_no_pixel(tmp_path, profile):
    assert (pixels(saved(NOISE, tmp_path / "a.png", icc_profile=profile)) == pixels(NOISE)).all()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    path = saved(NOISE, tmp_path / "a.jpg", **options)
    whole, expected = path.read_bytes(), pixels(path)
    for cut in (1, 2):
        path.write_bytes(whole[:-cut])
        assert (pixels(path) == expected).all()
    for cut in (20, 500):
        path.write_bytes(whole[:-cut])
        with pytest.raises(UnbraidError, match="incomplete"):
            pixels(path)


def test_stored_runs_read_the_files_that_they_did(make):
    data = make("a.png", "old/b.png")
    (data / "old/.unbraid").touch()
    signature = Image.Exif()
    signature[0x0131] = "unbraid"
    for name in ("ours.jpg", "ours.webp"):
        saved(NOISE, data / name, exif=signature)
    saved(NOISE, data / "c.mpo", save_all=True, append_images=[NOISE])
    (data / "cut.jpg").write_bytes(
        saved(NOISE, io.BytesIO(), format="JPEG", progressive=True).getvalue()[:-2]
    )

    def names(version):
        settings = DataSettings(labels="none", reader=version)
        return open_dataset(data, Framing(size=8, decoder=version), settings).everything.names

    assert names(1) == ["a.png", "ours.jpg", "ours.webp"]
    assert names(2) == ["a.png", "c.mpo", "cut.jpg", "old/b.png"]


def test_a_run_among_the_data_is_passed_over_and_named(make, load):
    data = make("a.png", "b.png", "run/unsigned.png", "run/config.json", "run/.unbraid")
    assert load(data).skipped == [("run/", "a folder that unbraid made")]


@pytest.mark.parametrize("size", [(89, 109), (356, 436), (500, 612), (1780, 2180)])
def test_a_window_frames_a_picture_alike_at_any_resolution(tmp_path, size):
    picture = NOISE.resize((6, 7)).resize((178, 218), Image.Resampling.BICUBIC)
    picture = ImageOps.autocontrast(picture)
    window = {"source": (178, 218), "side": 128}
    path = saved(picture.resize(size), tmp_path / "a.jpg", quality=100, subsampling=0)
    assert np.abs(pixels(path, window=window) - pixels(picture, window=window)).max() <= 3
    assert np.abs(exported(path, window=window) - pixels(path, window=window)).max() <= 8
    assert (pixels(path, window=window, decoder=1) == pixels(path)).all()
    assert (pixels(NOISE, window=window) == pixels(NOISE)).all()


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("jxl", b"\xff\x0a\xfa", "JPEG XL.*convert"),
        ("psd", b"8BPS\0\x01", "PSD.*convert"),
        ("exr", b"v/1\x01", "OpenEXR.*convert"),
        ("dcm", bytes(128) + b"DICM", "DICOM.*convert"),
        ("svg", b'<?xml version="1.0"?>\n<svg/>', "SVG.*convert"),
        ("cr3", b"\0\0\0\x18ftypcrx ", "RAW.*export"),
    ],
)
def test_an_unsupported_format_is_named_with_the_remedy(make, load, suffix, content, message):
    data = make("a.png", "b.png")
    (data / f"c.{suffix}").write_bytes(content)
    assert re.search(message, load(data).skipped[0][1])
    with pytest.raises(decode.Unreadable, match=message):
        read_views("upload", io.BytesIO(content), FRAMING)


def test_pillows_limit_is_neither_obeyed_nor_left_changed(make, monkeypatch, recwarn):
    assert Image.MAX_IMAGE_PIXELS == 2**30 // 4 // 3
    assert not any(rule[2] is Image.DecompressionBombWarning for rule in warnings.filters)
    data = make(*"abcdef", size=(30, 20))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert len(as_images(data, FRAMING)) == 6
    assert Image.MAX_IMAGE_PIXELS == 100 and not recwarn
