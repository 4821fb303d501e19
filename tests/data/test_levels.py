"""Pixels of more than 8 bits, and TIFF files of every layout."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import unbraid
from unbraid.apps import onnx_example
from unbraid.data.dataset import open_dataset
from unbraid.data.decode import Unreadable, read_photo
from unbraid.data.framing import Framing
from unbraid.data.inputs import as_images
from unbraid.errors import UnbraidError

RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))
COLOUR = np.dstack([RAMP, RAMP.T, 1 - RAMP])
FRAMING = Framing(size=32)


def shown(path, **framing):
    return np.asarray(read_photo(path, Framing(**framing)).image)


def assert_shows(pixels, expected):
    assert np.abs(pixels - 255 * np.atleast_3d(expected)).max() <= 1.5


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [
        *[("u2", 0, white) for white in (255, 1023, 4095, 16383, 65535, 5000)],
        ("u2", 30000, 31000),
        ("i1", -124, 124),
        ("i2", -1000, 3000),
        ("i4", 0, 100_000),
        ("u4", 0, 4e9),
        ("f2", 0, 1),
        ("f4", -1, 1),
        ("f4", 0, 100),
        ("f4", 0, 1e-6),
        ("f8", 280, 320),
    ],
)
def test_one_range_serves_the_whole_set(tmp_path, kind, black, white):
    for name, ramp in (("a", RAMP), ("b", RAMP / 2)):
        tifffile.imwrite(tmp_path / f"{name}.tif", (black + (white - black) * ramp).astype(kind))
    for _ in ("packed", "cached"):
        data = open_dataset(tmp_path, FRAMING)
        assert data.framing.range == pytest.approx((black, white))
        assert any(f"Black is {black:g} and white is {white:g}" in note for note in data.notes)
        assert_shows(data.everything.pixels([0])[0].numpy(), RAMP)
        assert_shows(data.everything.pixels([1])[0].numpy(), RAMP / 2)
    assert open_dataset(tmp_path, data.framing).fingerprint == data.fingerprint


def test_a_model_keeps_its_range_and_a_setting_overrides_it(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, ramp in (("a", RAMP), ("b", RAMP / 4)):
        Image.fromarray((4095 * ramp).astype(np.uint16)).save(data / f"{name}.png")
    options = {"method": "factorvae", "preset": "tiny", "steps": 2, "device": "cpu"}
    model = unbraid.train(data, tmp_path / "run", **options)
    dim = (4095 * RAMP / 4).astype(np.uint16)
    for form in (data / "b.png", Image.open(data / "b.png"), dim):
        assert_shows(255 * as_images(form, model.framing)[0].permute(1, 2, 0).numpy(), RAMP / 4)
    exported = onnx_example.read(data / "b.png", model.framing.model_dump())
    assert_shows(255 * exported.transpose(1, 2, 0), RAMP / 4)
    given = open_dataset(data, Framing(size=32, range=(0, 1023)))
    assert_shows(given.everything.pixels([1])[0].numpy(), RAMP)
    assert any("clips their values of 0 to 4095" in note for note in given.notes)
    with pytest.raises(UnbraidError, match="black must be below white"):
        unbraid.train(data, tmp_path / "other", set=["framing.range=[9, 9]"], **options)


def test_bytes_have_no_range_and_ignore_one(make):
    data = make("a.png", "b.png", colour=(1, 2, 3))
    assert open_dataset(data, FRAMING).framing.range is None
    assert (shown(data / "a.png", range=(0, 4095)) == [1, 2, 3]).all()


@pytest.mark.parametrize(("stray", "seen"), [(65535, 1), (-9999, 0), (np.inf, 1), (np.nan, 0)])
def test_a_stray_value_does_not_decide_the_range(tmp_path, stray, seen):
    values, expected = (100 * RAMP).astype(np.float32), RAMP.copy()
    values[5, 5], expected[5, 5] = stray, seen
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert_shows(shown(tmp_path / "a.tif"), expected)


def test_stored_models_still_guess_file_by_file(tmp_path):
    Image.fromarray((4095 * RAMP).astype(np.uint16)).save(tmp_path / "a.png")
    assert shown(tmp_path / "a.png", decoder=1).max() == 16


@pytest.mark.parametrize("colours", [RAMP, COLOUR])
@pytest.mark.parametrize("alpha", [[], [np.where(RAMP.T < 0.5, 65535, 0)]])
def test_twelve_bits_in_any_kind_of_png(tmp_path, colours, alpha):
    values = np.dstack([4095 * colours, *alpha]).astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    clear = (RAMP.T[..., None] >= 0.5) & bool(alpha)
    assert_shows(shown(tmp_path / "a.png"), np.where(clear, 1, np.atleast_3d(colours)))


def test_twelve_bits_in_a_colour_ppm(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 32 32 65535\n" + (4095 * COLOUR).astype(">u2").tobytes())
    assert_shows(shown(tmp_path / "a.ppm"), COLOUR)


TYPES = [("u1", 255), ("u2", 4095), ("f4", 1), ("f8", 255)]
BAND = np.zeros((32, 32))
LAYOUTS = {
    "colour": (COLOUR, {"photometric": "rgb"}, COLOUR),
    "planar": (COLOUR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2}, COLOUR),
    "tiled": (COLOUR, {"photometric": "rgb", "tile": (16, 16), "compression": "lzw"}, COLOUR),
    "white is zero": (RAMP, {"photometric": "miniswhite", "byteorder": ">"}, 1 - RAMP),
    "infrared": (np.dstack([COLOUR, BAND]), {"photometric": "rgb", "extrasamples": [0]}, COLOUR),
    "bands": (np.dstack([COLOUR, BAND]), {"photometric": "minisblack", "planarconfig": 1}, COLOUR),
    "clear": (np.dstack([COLOUR, BAND]), {"photometric": "rgb", "extrasamples": [2]}, 1 + BAND),
    "turned": (np.rot90(RAMP), {"extratags": [(274, "H", 1, 6)]}, RAMP),
    "pages": (np.stack([RAMP, BAND]), {"photometric": "minisblack", "bigtiff": True}, RAMP),
    "unsaid": (COLOUR, {}, COLOUR),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("kind", "white"), TYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tiff_is_read_as_a_viewer_shows_it(tmp_path, layout, kind, white):
    values, options, expected = LAYOUTS[layout]
    tifffile.imwrite(tmp_path / "a.tif", (white * values).astype(kind), **options)
    assert_shows(shown(tmp_path / "a.tif"), expected)


def test_lzw_without_the_extra(tmp_path, monkeypatch):
    options = {"compression": "lzw", "byteorder": ">"}
    tifffile.imwrite(tmp_path / "grey.tif", (4095 * RAMP).astype("u2"), compression="lzw")
    tifffile.imwrite(tmp_path / "deep.tif", (4095 * COLOUR).astype("u2"), **options)
    tifffile.imwrite(tmp_path / "float.tif", COLOUR, photometric="rgb", **options)
    tifffile.imwrite(tmp_path / "swapped.tif", RAMP.astype("f4"), **options)
    monkeypatch.setattr(tifffile.TIFF, "DECOMPRESSORS", {})
    assert_shows(shown(tmp_path / "grey.tif"), RAMP)
    assert_shows(shown(tmp_path / "deep.tif"), COLOUR)
    for name in ("float.tif", "swapped.tif"):
        with pytest.raises(Unreadable, match=r"TIFF.*LZW.*unbraid\[tiff\]"):
            shown(tmp_path / name)
