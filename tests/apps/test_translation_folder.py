"""Several batches in one folder, and one batch in several goes."""

import csv
import shutil
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runs import edit_json, snapshot

import unbraid
from unbraid import UnbraidError
from unbraid.apps.translation_folder import Target, TranslationFolder


@pytest.fixture
def translate(trained, chairs, tmp_path):
    model = unbraid.load(trained("overlord"))

    def run(out="out", to=("chair_001", "chair_002"), **options):
        return unbraid.translate(model, chairs / "chair_000", to=to, out=tmp_path / out, **options)

    return run


@pytest.fixture
def interrupted(translate, monkeypatch):
    """Translates until the sixth picture is half written."""

    def run(**options):
        calls, write = iter(range(5)), Path.write_bytes

        def stopping(path, content):
            if next(calls, None) is None:
                write(path, content[:100])
                raise KeyboardInterrupt
            write(path, content)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "write_bytes", stopping)
            translate(**options)

    return run


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def rows(folder):
    with (folder / "pairs.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_same_job_resumes(translate, interrupted, tmp_path):
    interrupted()
    kept = snapshot(tmp_path / "out")
    assert sum(path.suffix == ".png" for path in kept) == 5
    translate()
    translate("whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert kept.items() <= snapshot(tmp_path / "out").items()


def test_a_picture_cut_short_by_a_power_cut_is_made_again(translate, interrupted, tmp_path):
    interrupted()
    cut = next((tmp_path / "out").glob("*.png"))
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-40])
    translate()
    assert cut.read_bytes() == whole


@pytest.mark.parametrize("change", [{"strength": 0.5}, {"seed": 1}, {"only": "label"}])
def test_another_job_with_the_same_names_does_not(translate, interrupted, change):
    interrupted()
    with pytest.raises(UnbraidError, match="already exists"):
        translate(**change)


def test_an_interrupted_overwrite_keeps_none_of_the_old_job(translate, interrupted, tmp_path):
    translate(strength=0.1)
    interrupted(force=True)
    translate(force=True)
    translate("whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_second_batch_keeps_the_rows_of_the_first(translate, tmp_path):
    translate(to="chair_001")
    table = tmp_path / "out" / "pairs.csv"
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([f"{header},note", *(f"{line},mine" for line in lines)]))
    translate(to="chair_002")
    translate(to="chair_002", force=True)
    found = [(row["class"], row["note"]) for row in rows(tmp_path / "out")]
    assert found == [("chair_001", "mine")] * 6 + [("chair_002", "")] * 6


def test_a_table_of_something_else_is_not_merged_into(translate, tmp_path):
    (tmp_path / "pairs.csv").write_text("left,right\n1,2\n")
    with pytest.raises(UnbraidError, match=r"pairs\.csv already exists"):
        translate(".")


def test_each_class_is_translated_to_however_its_accent_is_stored(
    command, trained, chairs, tmp_path
):
    model, stored = tmp_path / "model", unicodedata.normalize("NFD", "café")
    shutil.copytree(trained("lord") / "model", model)
    edit_json(model / "config.json", lambda config: config["classes"].__setitem__(0, stored))
    words = ("--content", chairs / "chair_003/az000_el20.png", "--out", tmp_path / "out")
    command("translate", model, *words, "--to", "café", "--to", "chair_001", "--to", stored)
    assert [row["class"] for row in rows(tmp_path / "out")] == [stored, "chair_001"]


def test_jobs_that_end_at_once_keep_each_others_rows(tmp_path, monkeypatch):
    own_rows = TranslationFolder._rows

    def slowly(folder):
        time.sleep(0.2)
        return own_rows(folder)

    monkeypatch.setattr(TranslationFolder, "_rows", slowly)
    jobs = [TranslationFolder(tmp_path, ["a.png"], [Target(n, "", n, "1")], n) for n in "xy"]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda job: job.write([]), jobs))
    assert len(rows(tmp_path)) == 2
