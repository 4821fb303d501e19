"""Pushing and downloading, by the real client and a local stand-in for the Hub."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from local_hub import files_of
from runs import config, snapshot, train

import unbraid
from unbraid import UnbraidError

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def run(trained):
    return trained("lord")


@pytest.fixture(scope="module")
def files(run):
    return files_of(run / "model")


def test_a_push_warns_first_is_private_and_comes_back(hub, run, command):
    ended = command("push", run, "me/chairs")
    assert ended.stderr.startswith("A model can draw close likenesses of its training images.")
    assert "'chair_000'" in ended.stderr
    assert ended.stdout == f"Pushed to {hub.url}/me/chairs, which is private.\n"
    assert hub.repositories["me/chairs"].private
    loaded = unbraid.load("hf://me/chairs")
    assert (loaded.name, loaded.checksum()) == ("me/chairs", unbraid.load(run).checksum())


def test_the_card_has_the_metadata_the_verdict_and_the_scores(hub, run):
    unbraid.push(run, "hf://me/chairs")
    card = ModelCard(hub.repositories["me/chairs"].files["README.md"].decode())
    assert (card.data.library_name, card.data.pipeline_tag) == ("unbraid", "image-to-image")
    verdict = json.loads((run / "verdict.json").read_text())
    assert f"Verdict: {verdict['grade']}." in card.text
    shown = {name: float(x) for name, x in re.findall(r"\| `(\w+)` \| (\S+) ", card.text)}
    values = {name: score["value"] for name, score in verdict["scores"].items()}
    assert shown and shown == pytest.approx(values, abs=0.0005)
    assert 'unbraid.load("hf://me/chairs")' in card.text


def test_an_old_card_gains_metadata_and_an_edited_one_keeps_its_own(hub, tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/format-1/lord", tmp_path / "old")
    unbraid.push(old, "me/old")
    pushed = hub.repositories["me/old"]
    assert ModelCard(pushed.files["README.md"].decode()).data.library_name == "unbraid"
    (old / "README.md").write_bytes(mine := b"---\r\nlicense: mit\r\n---\r\nMine.")
    unbraid.push(old, "me/old")
    assert pushed.files["README.md"] == mine


def test_no_path_or_photo_leaves_the_machine(hub, run, chairs, tmp_path):
    photos = shutil.copytree(chairs, tmp_path / "holiday")
    train(photos, tmp_path / "secret-run", from_model=run, steps=4)
    (tmp_path / "secret-run/model/notes.txt").write_text("secret")
    unbraid.push(tmp_path / "secret-run", "me/chairs")
    pushed = hub.repositories["me/chairs"].files
    names = {".gitattributes", "README.md", "config.json", "model.safetensors", "verdict.json"}
    assert pushed.keys() == names
    sent = b"".join([*pushed.values(), *(path.encode() + body for _, path, body in hub.requests)])
    for private in ("holiday", "secret", "az060", "notes", tmp_path.parent.name, "unbraid-"):
        assert private.encode() not in sent


def test_a_public_repository_needs_the_word(hub, run):
    repository = hub.add("me/chairs", {})
    with pytest.raises(UnbraidError, match=r"Nothing was uploaded.* is public"):
        unbraid.push(run, "me/chairs")
    with pytest.raises(UnbraidError, match="True or False"):
        unbraid.push(run, "me/chairs", public="no")
    assert len(repository.commits) == 1 and not hub.large_files
    unbraid.push(run, "me/chairs", public=True)
    assert "model.safetensors" in repository.files


def test_going_public_publishes_nothing_but_models(hub, run, files):
    plain, mixed = hub.add("me/a", files, True), hub.add("me/b", files | {"me.jpg": b""}, True)
    unbraid.push(run, "me/a", public=True)
    unbraid.push(run, "me/new", public=True)
    with pytest.raises(UnbraidError, match=r"other files, such as 'me\.jpg'"):
        unbraid.push(run, "me/b", public=True)
    assert (plain.private, hub.repositories["me/new"].private) == (False, False)
    assert mixed.private and len(mixed.commits) == 1


def test_a_push_replaces_a_whole_model_and_only_one_of_ours(hub, run, files):
    earlier = {"subject.safetensors": b"old", "model/config.json": b"old", "LICENSE": b"mine"}
    ours = hub.add("me/chairs", files | earlier, True)
    unbraid.push(run, "me/chairs")
    assert ours.files.keys() == {*files, ".gitattributes", "LICENSE"}
    theirs = hub.add("me/bert", {"config.json": b"{}", "model.safetensors": b"theirs"}, True)
    with pytest.raises(UnbraidError, match="another program's model"):
        unbraid.push(run, "me/bert")
    assert len(theirs.commits) == 1


def test_revisions_are_told_apart_and_cached_for_offline_use(trained, files, request, monkeypatch):
    newer = files_of(trained("dismo") / "model")
    repository = request.getfixturevalue("hub").add("you/chairs", files)
    first = repository.branches["refs/pr/1"] = repository.branches["main"]
    repository.commit(newer)
    expected = {"": "dismo", "@refs/pr/1": "lord", f"@{first}": "lord"}
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert {at: unbraid.load(f"hf://you/chairs{at}").method for at in expected} == expected
    with pytest.raises(UnbraidError, match="out of reach, and no whole copy is cached"):
        unbraid.load("hf://you/tables")


def test_only_a_models_files_are_downloaded(hub, run, tmp_path):
    strays = dict.fromkeys(("../../../../config.json", "code.py", "a/model.safetensors"), b"x")
    hub.add("you/run", files_of(run) | strays)
    hub.add("you/bert", {"config.json": b"{}", "model.safetensors": b"large"})
    assert unbraid.load("hf://you/run").checksum() == unbraid.load(run).checksum()
    with pytest.raises(UnbraidError, match="hf://you/bert holds no unbraid model"):
        unbraid.load("hf://you/bert")
    fetched = {re.sub(r"resolve/\w+/", "", p) for _, p, _ in hub.requests if "/resolve/" in p}
    inner = [f"model/{file.name}" for file in (run / "model").iterdir()]
    wanted = {f"/you/run/{name}" for name in ("config.json", "verdict.json", *inner)}
    assert fetched == {*wanted, "/you/bert/config.json"}
    assert all(path.is_relative_to(tmp_path / "client") for path in snapshot(tmp_path))


def test_faults_name_their_remedy(hub, run, files, command, monkeypatch):
    hub.add("you/private", files, True)
    hub.add("you/cut", files | {"model.safetensors": b"cut"})
    monkeypatch.delenv("HF_TOKEN")
    for model, words in {
        "hf://you/private": "hf://you/private: it does not exist, or it is private",
        "hf://you/cut@v9": "no such branch, tag or commit",
        "hf://you/cut": "hf://you/cut/model.safetensors is damaged",
        "hf://chairs": "Write USER/NAME",
        "hf://you/cut@a/../../b": "Write USER/NAME",
        "you/cut": "hf://USER/NAME",
    }.items():
        ended = command("evaluate", model)
        assert ended.exit_code == 1 and words in ended.stderr, ended.stderr
    assert "hf auth login" in command("push", run, "me/chairs").stderr
    assert "Leave out '@v1'" in command("push", run, "me/chairs@v1").stderr
    assert "me/chairs" not in hub.repositories


def test_the_page_on_sharing_runs(hub, run, chairs, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "run")
    shutil.copytree(chairs, "my-photos")
    page = (ROOT / "docs" / "sharing.md").read_text()
    for kind, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(block, {})
        for line in block.splitlines() if kind == "sh" else ():
            ended = command(*shlex.split(line.replace("--minutes 5", "--steps 4"))[1:])
            assert ended.exit_code == 0, (line, ended.stderr)
    assert config(tmp_path / "tuned")["start_from"] == "hf://me/cats"
    assert not hub.repositories["me/cats"].private
