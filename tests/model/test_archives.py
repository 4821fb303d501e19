"""Models in .zip files."""

import copy
import gc
import json
import shutil
import tempfile
import zipfile

import pytest
import torch
from local_hub import files_of
from runs import config, snapshot, train

import unbraid
from unbraid import UnbraidError


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def under(prefix, files):
    return {prefix + name: content for name, content in files.items()}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary folders go."""
    (folder := tmp_path / "deep" / "temporary").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_saved_zip_is_the_model_folder(trained, chairs, tmp_path):
    model = unbraid.load(trained("lord"))
    path = model.save(tmp_path / "new" / "chairs.ZIP")
    with zipfile.ZipFile(path) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files_of(model.folder)
    loaded = unbraid.load(path)
    assert loaded.name == "chairs"
    assert torch.equal(*(one.translate(chairs, to="chair_001") for one in (model, loaded)))
    before = snapshot(tmp_path)
    with pytest.raises(UnbraidError, match="already exists"):
        loaded.save(path)
    with pytest.raises(UnbraidError, match=r"unbraid\.push"):
        loaded.save("hf://me/chairs")
    assert snapshot(tmp_path) == before


def test_zips_open_as_people_make_them(trained, tmp_path):
    run, other = files_of(trained("lord")), files_of(trained("dismo"))
    model, forks = files_of(trained("lord") / "model"), b"\0\5\26\7"
    layouts = [
        under("./", model),
        under("model/", model) | {f"__MACOSX/model/._{name}": forks for name in model},
        {"Modèle (1)/": b""} | under("Modèle (1)/", model) | {".DS_Store": forks},
        under("runs\\chairs\\model\\", model),
        run,
        under("run/replaced-8/", other) | under("run/.accepted/", other) | under("run/", run),
    ]
    expected = unbraid.load(trained("lord")).checksum()
    for files in layouts:
        loaded = unbraid.load(zipped(tmp_path / "shared.zip", files))
        assert loaded.checksum() == expected
        assert loaded.dataset() is None  # A stranger's paths are not followed.


def test_only_the_models_files_are_unpacked_and_none_stays(trained, scratch, tmp_path):
    model = files_of(trained("lord") / "model")
    strays = ("../up.txt", "../../up.txt", str(tmp_path / "absolute.txt"), "__init__.py")
    path = zipped(tmp_path / "a.zip", under("../", model) | dict.fromkeys(strays, b"raise"))
    with zipfile.ZipFile(path, "a") as archive:
        link = zipfile.ZipInfo("features.safetensors")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(path))
    loaded = unbraid.load(path)
    twin, folder = copy.deepcopy(loaded), loaded.folder
    assert set(snapshot(tmp_path)) == {path, *(folder / name for name in (*model, link.filename))}
    assert not (folder / link.filename).is_symlink()
    del loaded
    gc.collect()
    assert twin.folder.exists()
    del twin
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_bad_zip_is_explained_by_its_own_name(trained, tmp_path):
    model, path = files_of(trained("lord") / "model"), tmp_path / "bad.zip"
    foreign = json.dumps(json.loads(model["config.json"]) | {"method": "os.system"})
    for files, words in [
        ({"a.png": b""}, "bad.zip holds no model"),
        (under("a/", model) | under("b/c/model/", model), "several models, such as 'a' and 'b/c"),
        (under("model/", model) | under("old/", model), "several models"),
        (model | {"model.safetensors": b"\x80\x04"}, r"bad\.zip.model\.safetensors is damaged"),
        (model | {"config.json": foreign}, r"no method 'os\.system'"),
    ]:
        with pytest.raises(UnbraidError, match=words):
            unbraid.load(zipped(path, files))
    path.write_bytes(zipped(path, model).read_bytes()[:-100])
    with pytest.raises(UnbraidError, match="damaged, incomplete or encrypted"):
        unbraid.load(path)
    with pytest.raises(UnbraidError, match="does not exist"):
        unbraid.load(tmp_path / "absent.zip")


def test_a_zip_is_fine_tuned_and_never_overwritten(trained, chairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unbraid.load(trained("lord")).save("parent.zip")
    train(chairs, "child", from_model="parent.zip", steps=4)
    assert config(tmp_path / "child")["start_from"] == str(tmp_path / "parent.zip")
    (tmp_path / "codes.npz").hardlink_to("parent.zip")
    with pytest.raises(UnbraidError, match="an input of this command"):
        unbraid.encode("parent.zip", chairs, "codes.npz", force=True)


def test_crop_tells_a_zip_of_a_model_from_one_of_pictures(finding_run, uncropped, tmp_path):
    photo, model = uncropped[0] / "a" / "0.jpg", unbraid.load(finding_run)
    unbraid.crop(photo, tmp_path / "by-folder", like=model)
    unbraid.crop(photo, tmp_path / "by-zip", like=model.save(tmp_path / "model.zip"))
    assert files_of(tmp_path / "by-zip") == files_of(tmp_path / "by-folder")
    pictures = shutil.make_archive(tmp_path / "pictures", "zip", tmp_path / "by-zip")
    assert unbraid.crop(photo, tmp_path / "by-pictures", like=pictures) == 1
