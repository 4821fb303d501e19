import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from runs import config, train, weights

import unbraid
from unbraid import UnbraidError
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.methods import METHODS, LordSettings
from unbraid.settings import flatten, nest
from unbraid.storage import read_document
from unbraid.training.config import Runtime
from unbraid.training.options import gather, resolve

CPU = torch.device("cpu")
names = st.text("abc_", max_size=4).map("x".__add__)
values = st.integers(-(2**60), 2**60) | st.booleans() | st.lists(st.integers(0, 9)) | names


def test_flags_override_set_which_overrides_the_file(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("seed = 1\nminutes = 5\ncontent_size = 2\nsize = 48\n[codes]\nrate = 0.5\n")
    assert gather({"seed": 3, "steps": 9, "size": None}, file, ["seed=2", "content_size = 4"]) == {
        "seed": 3,
        "steps": 9,
        "framing.size": 48,
        "settings.content_size": 4,
        "settings.codes.rate": 0.5,
    }


@given(names, values)
def test_set_reads_what_was_typed(name, value):
    text = value if isinstance(value, str) else json.dumps(value)
    assert gather({}, None, [f"{name}={text}"]) == {f"settings.{name}": value}


@given(
    st.dictionaries(
        names, st.recursive(values, lambda v: st.dictionaries(names, v, min_size=1), max_leaves=4)
    )
)
def test_nesting_undoes_flattening(tables):
    assert nest(flatten(tables)) == tables


@given(st.binary(max_size=40) | st.text('[]{}"=,:a1\n').map(str.encode), st.booleans())
def test_any_file_is_read_or_refused_in_words(tmp_path_factory, content, as_json):
    file = tmp_path_factory.mktemp("any") / ("a.json" if as_json else "a.toml")
    file.write_bytes(content)
    try:
        assert isinstance(read_document(file), dict)
    except UnbraidError as error:
        assert str(file) in str(error)


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbfseed = 4\r\n\r\n[codes]\r\nrate = 1e-3\r\n")
    assert gather({}, tmp_path / "a.toml", []) == {"seed": 4, "settings.codes.rate": 1e-3}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"a":' * 9 + "1" + "}" * 9),
        ("a.json", "[" * 100_000),
        ("a.toml", "a=" + "[" * 100_000),
        ("a.toml", "a." * 5000 + "a = 1"),
    ],
    ids=range(4),
)
def test_deep_nesting_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(UnbraidError, match="nested deeper than the limit of 8"):
        read_document(tmp_path / name)


def test_a_mistyped_line_is_shown_with_its_hidden_characters(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 1\nsteps =\xa05\n", encoding="utf-8")
    with pytest.raises(UnbraidError, match=r"line 2.*'steps =\\xa05'"):
        read_document(tmp_path / "a.toml")


def test_numbers_in_quotes_are_numbers(chairs):
    request, _ = resolve(chairs, gather({}, None, ['steps="7"', 'codes.rate="0.5"']), CPU)
    assert (request.steps, request.settings["codes"]["rate"]) == (7, 0.5)


def test_a_runs_config_repeats_it_bit_for_bit(chairs, tmp_path):
    train(chairs, tmp_path / "first", minutes=0.01, seed=5, holdout=0.2, set=["content_size=3"])
    assert config(tmp_path / "first")["steps"] == sum(
        config(tmp_path / "first")["rounds"][0].values()
    )
    unbraid.train(chairs, tmp_path / "again", config=tmp_path / "first/config.json", device="cpu")
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_checkpoints_are_spaced_to_cost_little():
    assert [Runtime().checkpoint_gap(seconds) for seconds in (0.1, 3)] == [60, 180]
    assert Runtime(checkpoint_seconds=5).checkpoint_gap(3) == 5


def test_the_default_method_follows_the_labels(chairs):
    assert resolve(chairs / "chair_000", {}, CPU)[0].method == "kin"
    assert resolve(chairs, {"data.labels": "none"}, CPU)[0].method == "kin"
    request, _ = resolve(chairs, {}, CPU)
    assert (request.method, request.preset, request.minutes) == ("lord", "small", 10)


def test_a_default_method_gives_way_to_one_that_needs_no_download(chairs, tmp_path, monkeypatch):
    def choose(images, offline=False):
        return "lord" if offline else "overlord"

    for module in ("options", "run"):
        monkeypatch.setattr(f"unbraid.training.{module}.default_method", choose)
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    options = {"steps": 3, "size": 16, "device": "cpu"}
    assert resolve(chairs, {}, CPU)[0].method == "overlord"
    assert resolve(chairs, {"settings.style_clusters": 1}, CPU)[0].method == "lord"
    assert unbraid.train(chairs, tmp_path / "a", **options).method == "lord"
    assert unbraid.train(chairs, tmp_path / "a", **options).method == "lord"
    with pytest.raises(UnbraidError, match="pretrained weights"):
        unbraid.train(chairs, tmp_path / "b", method="overlord", **options)


def test_overlords_encoders_follow_how_fine_the_classes_are(chairs, tmp_path):
    write_chairs(tmp_path, 40, size=16, azimuths=2, elevations=(20,))
    few, many = (resolve(d, {"method": "overlord"}, CPU)[0].settings for d in (chairs, tmp_path))
    assert (few["style"], few["pretrained_label_encoder"]) == ("deep", True)
    assert (many["style"], many["pretrained_label_encoder"]) == ("shallow", False)


@pytest.mark.parametrize("preset", ["tiny", "small", "base", "paper"])
@pytest.mark.parametrize("method", METHODS)
def test_every_preset_resolves(method, preset, chairs):
    request, dataset = resolve(chairs, {"method": method, "preset": preset}, CPU)
    assert dataset.train.pack.shape[1] == request.framing.size
    assert flatten(request.settings).keys() >= METHODS[method].presets[preset].keys()


def test_a_settings_object_names_the_method_and_changes_only_what_it_sets(chairs, tmp_path):
    model = train(chairs, tmp_path, LordSettings(content_size=3), steps=3)
    assert model.method == "lord"
    assert (model.config.settings["content_size"], model.config.settings["label_size"]) == (3, 16)


def test_only_the_users_own_settings_are_checked_for_having_no_effect(chairs, trained, monkeypatch):
    monkeypatch.setattr(LordSettings, "unused", lambda _: {"label_size": "it is a test"})
    file = trained("lord") / "config.json"
    assert (
        resolve(chairs, gather({"preset": "small"}, file, []), CPU)[0].settings["label_size"] == 16
    )
    with pytest.raises(UnbraidError, match="label_size would have no effect"):
        resolve(chairs, gather({}, file, ["label_size=5"]), CPU)


def test_shape_training_refuses_a_setting_with_no_effect(tmp_path):
    with pytest.raises(UnbraidError, match=r"voxels\.share would have no effect"):
        unbraid.shape.train(tmp_path, tmp_path / "run", set={"voxels.share": 2})
