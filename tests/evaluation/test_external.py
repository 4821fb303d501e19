"""Translations that some other program made, with scores that are known in advance."""

import json
import shutil

import pytest

import unbraid
from unbraid.data.synthetic.chairs import write_chairs

HEADER = "output,content,style,class,sample\n"


def view(chair, azimuth):
    return f"chair_{chair:03d}/az{azimuth:03d}_el20.png"


def write(folder, chairs, answer):
    """Chair a in pose p with chair b from the front, answered by the image that `answer` picks."""
    folder.mkdir()
    rows = []
    for a, b, p in ((a, b, p) for a in range(4) for b in range(4) for p in (60, 180) if a != b):
        content, style = view(a, p), view(b, 0)
        name = f"={len(rows)}.png"
        shutil.copy(chairs / answer(content, style, view(b, p)), folder / name)
        rows.append(f"'{name},{content},{style},,\n")
    (folder / "pairs.csv").write_text(HEADER + "".join(rows))
    return folder


def test_the_truth_scores_nothing_and_a_copy_its_floor(chairs, tmp_path):
    perfect = write(tmp_path / "perfect", chairs, lambda content, style, truth: truth)
    copier = write(tmp_path / "copier", chairs, lambda content, style, truth: content)
    right, copied = (unbraid.evaluate(f, chairs, metrics=["quick"]) for f in (perfect, copier))
    assert (right["transfer_l1"].value, right["transfer_l1"].n) == (0, 24)
    assert copied["transfer_l1"].value == copied["transfer_l1_content_copy"].value > 0
    assert copied.skipped["probes"] == "a model"


def test_a_table_as_a_spreadsheet_saves_it_scores_the_same(chairs, tmp_path):
    folder = write(tmp_path / "made", chairs, lambda content, style, truth: style)
    text = (folder / "pairs.csv").read_text().replace(",", ";").replace("/", "\\")
    text = "My run\n\n" + text.replace("output;", "Output ;").replace("\n", "\r\n") + "Total;;"
    (folder / "saved.csv").write_text(text, encoding="utf-16")
    plain, saved = (
        unbraid.evaluate(place, chairs, metrics=["transfer_l1"])
        for place in (folder, folder / "saved.csv")
    )
    assert dict(plain) == dict(saved)


def test_what_translate_writes_to_named_classes_is_scored(trained, command, tmp_path):
    data = tmp_path / "data"
    write_chairs(data, 2, size=32, azimuths=24, elevations=(20,))
    (tmp_path / "some").mkdir()
    for chair, azimuth in ((chair, azimuth) for chair in (0, 1) for azimuth in range(0, 360, 60)):
        target = tmp_path / "some" / view(chair, azimuth)
        target.parent.mkdir(exist_ok=True)
        shutil.copy(data / view(chair, azimuth), target)
    words = ["--content", tmp_path / "some", "--to", "chair_001", "--samples", 2]
    command("translate", trained("overlord"), *words, "--out", tmp_path / "made")
    words = ["--categories", "--samples", 16, "--json", "--report", tmp_path / "report.html"]
    result = json.loads(command("evaluate", tmp_path / "made", data, *words).stdout)
    assert result["metrics"].keys() >= {"fid", "kid", "target_accuracy", "source_leakage"}
    assert result["metrics"]["diversity"]["value"] > 0
    assert result["metrics"]["target_accuracy_real"]["value"] > 0.9


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,b\n1,2\n", "header with the columns output and content"),
        (HEADER, "lists no translation"),
        (f"{HEADER}gone.png,{view(0, 0)},{view(1, 0)}\n", "line 2: .*gone.png does not exist"),
        (f"{HEADER}a.png,az000_el20.png,{view(1, 0)}\n", "could be chair_000/.* or chair_001/"),
        (f"{HEADER}a.png,{view(0, 0)},{view(9, 0)}\n", "chair_009/az000_el20.png' is not in"),
        (f"{HEADER}a.png,{view(0, 0)},,chair1\n", "no class 'chair1'. The nearest"),
        (f"{HEADER}a.png,{view(0, 0)}\n", "a style or a class"),
        (f"{HEADER}pairs.csv,{view(0, 0)},{view(1, 0)}\n", "line 2: cannot use"),
    ],
)
def test_a_faulty_table_is_explained(table, message, chairs, tmp_path):
    shutil.copy(chairs / view(0, 0), tmp_path / "a.png")
    (tmp_path / "pairs.csv").write_text(table)
    with pytest.raises(unbraid.UnbraidError, match=message):
        unbraid.evaluate(tmp_path, chairs, metrics=["quick"])
