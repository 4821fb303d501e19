import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from runs import train

import unbraid
from unbraid import UnbraidError
from unbraid.data.video import Clip


@pytest.fixture
def drive(draw_badge, write_clip, tmp_path):
    """A badge that starts right of the centre, and goes 0.06 to the left."""
    places = [*np.linspace(0.03, -0.03, 8), -0.03, -0.03]
    return write_clip(tmp_path / "drive.mp4", [draw_badge(x, colour=(30, 40, 170)) for x in places])


def test_a_clip_moves_the_photo_from_where_it_is(model, drive, draw_badge, centre_of, tmp_path):
    photo = draw_badge(0.06, side=129)
    assert unbraid.repose(model, photo, like=drive, out=tmp_path / "made.mp4") == 10
    with av.open(str(tmp_path / "made.mp4")) as made:
        assert made.streams.video[0].average_rate == 12 and "Altered" in made.metadata["comment"]
        frames = [frame.to_image() for frame in made.decode(video=0)]
    places = [centre_of(frame) for frame in frames]
    assert len(frames) == 10 and frames[0].size == (128, 128)
    assert places[0] == pytest.approx(0.06, abs=0.01)
    assert places[-1] == pytest.approx(0, abs=0.025)
    assert np.abs(np.subtract(frames[0].getpixel((71, 68)), (200, 60, 40))).max() < 8
    assert np.array_equal(model.repose(photo, like=drive)[0], photo)


def test_a_gif_lasts_as_long_as_its_clip(model, drive, draw_badge, centre_of, tmp_path):
    unbraid.repose(model, draw_badge(0.02), like=drive, out=tmp_path / "made.gif")
    made = Image.open(tmp_path / "made.gif")
    assert b"Altered" in made.info["comment"] and made.info["loop"] == 0
    frames = [
        (f.info["duration"], centre_of(f.convert("RGB"))) for f in ImageSequence.Iterator(made)
    ]
    assert sum(length for length, _ in frames) == pytest.approx(10 / 12 * 1000, abs=10)
    assert frames[-1][1] < frames[0][1] - 0.03


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "it is empty"),
        (lambda content: content[: len(content) // 2], "damaged or incomplete"),
        (lambda content: b"some text" * 50, "damaged or incomplete"),
    ],
)
def test_a_bad_clip_leaves_no_file(model, drive, draw_badge, spoil, message, tmp_path):
    drive.write_bytes(spoil(drive.read_bytes()))
    with pytest.raises(UnbraidError, match=f"drive.mp4.*{message}"):
        unbraid.repose(model, draw_badge(), like=drive, out=tmp_path / "made.mp4")
    with pytest.raises(UnbraidError, match=f"drive.mp4.*{message}"):
        model.encode(drive)
    assert list(tmp_path.iterdir()) == [drive]


def test_a_subject_is_followed_and_missed(framed_chairs, scene, write_clip, tmp_path, caplog):
    changes = ["detail.share=1", "detail.batch_size=2"]
    model = train(framed_chairs, tmp_path / "run", steps=6, find=True, set=changes)
    photo, empty = scene((240, 180, 200))[0], scene()[0]
    frames = [scene((200 + 10 * n, 180, 200))[0] for n in range(4)]
    clip = write_clip(tmp_path / "a.mp4", frames + [empty] * 3, rate=9)
    assert unbraid.repose(model, photo, like=clip, out=tmp_path / "made.mp4") == 7
    assert "No subject was found in 3 of 7 frames" in caplog.text
    with pytest.raises(UnbraidError, match="no subject"):
        unbraid.repose(model, photo, like=write_clip(clip, [empty] * 2), out=tmp_path / "none.mp4")
    assert not list(tmp_path.glob("*none*"))


def test_each_clip_is_a_class(draw_badge, write_clip, tmp_path):
    (tmp_path / "clips").mkdir()
    for number, name in enumerate(("anna.mp4", "ben.MOV", "cleo.mkv")):
        frames = [draw_badge(n / 200, colour=(80 * number, 40, 90)) for n in range(12)]
        write_clip(tmp_path / "clips" / name, frames)
    (tmp_path / "clips" / "torn.mp4").touch()
    made = train(tmp_path / "clips", tmp_path / "run")
    assert made.classes == ("anna", "ben", "cleo")
    assert len(made.open(tmp_path / "clips")) == 18
    draw_badge().save(tmp_path / "clips" / "photo.jpg")
    assert made.open(tmp_path / "clips").names == ["photo.jpg"]


def test_a_phones_clip_is_turned_upright(draw_badge, write_clip, tmp_path):
    upright = draw_badge(side=96).crop((16, 0, 80, 96))
    path = write_clip(tmp_path / "phone.mp4", [upright.rotate(90, expand=True)])
    content, one = path.read_bytes(), 0x10000
    plain, turned = (
        np.array(matrix, ">i4").tobytes() for matrix in ([one, 0, 0, 0, one], [0, one, 0, -one, 0])
    )
    track = content.index(b"tkhd")
    path.write_bytes(content[:track] + content[track:].replace(plain, turned, 1))
    (frame,) = Clip(path).frames()
    assert np.abs(np.asarray(frame.picture(), int) - np.asarray(upright)).mean() < 6
