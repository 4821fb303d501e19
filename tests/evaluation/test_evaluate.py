"""Evaluation and comparison of real, briefly trained models."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser
from typing import get_args

import pytest
from runs import edit_json
from typer.testing import CliRunner

import unbraid
from unbraid.cli import app
from unbraid.data.synthetic.chairs import write_chairs
from unbraid.errors import UnbraidError
from unbraid.evaluation.compare import compare
from unbraid.evaluation.evaluate import evaluate
from unbraid.evaluation.groups import GROUPS, choose_groups

FEW = {"samples": 16, "metrics": ["transfer_l1", "reconstruction_l1"]}
HOSTILE = '=1+1,"<img src=x onerror=alert(1)>[bold]$x^$\x1b[31m'


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Eight chairs, three runs that hold half of them out, and four more chairs."""
    root = tmp_path_factory.mktemp("evaluate")
    write_chairs(root / "chairs", 8, size=32, azimuths=8, elevations=[20])
    write_chairs(root / "unseen", 4, size=32, azimuths=8, elevations=[20], first=8)
    for name, method, seed in ((HOSTILE, "lord", 0), ("b", "lord", 1), ("c", "dismo", 0)):
        options = {"method": method, "seed": seed, "preset": "tiny", "size": 32, "steps": 6}
        unbraid.train(root / "chairs", out=root / name, holdout=0.5, **options)
    return root


def test_by_default_every_metric_runs_on_the_held_out_images(root):
    result = json.loads(run_command("evaluate", root / "b", "--json", "--samples", 16))
    assert (result["images"], result["training_images_evaluated"]) == (32, 0)
    metrics = result["metrics"]
    assert set(metrics) >= {
        *("reconstruction_l1", "reconstruction_lpips", "swap_consistency", "control_label"),
        *("transfer_l1", "transfer_lpips", "transfer_ratio", "transfer_l1_median", "mirror"),
        *("label_from_content", "pose_from_label", "fid", "kid", "fid_real", "diversity"),
        *("target_accuracy", "source_leakage"),
    }
    for score in metrics.values():
        assert score["low"] <= score["value"] <= score["high"]
        assert score["n"] > 0 and score["protocol"]
    assert "vgg16" in metrics["transfer_lpips"]["backbone"]
    assert "--faces" in result["skipped"]["faces"]


def test_a_score_is_the_same_whatever_else_is_run_and_needs_no_weights(root, monkeypatch, tmp_path):
    monkeypatch.setenv("UNBRAID_WEIGHTS", str(tmp_path))
    alone = evaluate(root / "b", metrics=["transfer_ratio"], samples=16)
    together = evaluate(unbraid.load(root / "b"), metrics=["quick"], samples=16)
    assert alone["transfer_l1"] == together["transfer_l1"]
    assert "mirror" in together and "mirror" not in alone
    with pytest.raises(UnbraidError, match=r"(?s)vgg16.*inception.*dinov2.*metrics=.quick"):
        evaluate(root / "b")


def test_training_images_are_noticed_even_by_a_model_copied_alone(root, tmp_path):
    alone = shutil.copytree(root / "b" / "model", tmp_path / "model")
    assert "trained on 32 of these 64 images" in evaluate(alone, root / "chairs", **FEW).notes[0]
    unseen = evaluate(alone, root / "unseen", **FEW)
    assert unseen.notes == []
    with pytest.raises(KeyError, match="--train-data"):
        unseen["transfer_l1_median"]
    assert "transfer_l1_median" in evaluate(
        alone, root / "unseen", train_data=root / "chairs", **FEW
    )
    with pytest.raises(UnbraidError, match="evaluate MODEL DATA"):
        evaluate(alone)


def test_a_table_gives_the_ground_truth_of_ones_own_images(root, tmp_path):
    (flat := tmp_path / "flat").mkdir()
    rows = ["file,thing,view"]
    for number, path in enumerate(sorted((root / "unseen").glob("*/*.png"))):
        shutil.copy(path, flat / f"{number}.png")
        rows.append(f"{number}.png,{path.parent.name},{path.stem}")
    (table := tmp_path / "truth.csv").write_text("\n".join(rows))
    assert "--poses" in evaluate(root / "c", flat, **FEW).skipped["transfer_l1"]
    with pytest.raises(UnbraidError, match="transfer_l1 needs"):
        evaluate(root / "c", flat, metrics=["transfer_l1"])
    tabled = evaluate(root / "c", flat, labels=f"{table}:thing", poses=f"{table}:view", **FEW)
    assert tabled["transfer_l1"] == evaluate(root / "c", root / "unseen", **FEW)["transfer_l1"]


def test_other_labels_on_the_runs_data_keep_its_split(root, tmp_path):
    paths = sorted((root / "chairs").glob("*/*.png"))
    rows = [f"{path.parent.name}/{path.name},{path.name < 'az180'}" for path in paths]
    (table := tmp_path / "sides.csv").write_text("\n".join(["file,side", *rows]))
    about = evaluate(root / "b", labels=f"{table}:side", **FEW).about
    assert (about["images"], about["classes"], about["training_images_evaluated"]) == (32, 2, 0)


def test_compare_pools_seeds_and_gives_every_model_the_same_pairs(root):
    comparison = compare([root / HOSTILE, root / "c", root / "b"], **FEW)
    seeds, other = comparison.entries
    first, second = (run["transfer_l1"].value for run in seeds.runs)
    pooled = seeds.pooled()["transfer_l1"]
    assert first != second
    assert (pooled.value, pooled.runs) == (pytest.approx((first + second) / 2), 2)
    assert pooled.deviation == pytest.approx(abs(first - second) / 2**0.5)
    assert len({run["transfer_l1_style_copy"] for run in comparison.runs}) == 1
    assert other.runs[0]["transfer_l1"] == evaluate(root / "c", **FEW)["transfer_l1"]


def test_compare_does_not_pool_a_run_with_itself_or_with_a_longer_one(root):
    options = {"method": "lord", "seed": 2, "preset": "tiny", "size": 32, "holdout": 0.5}
    longer = unbraid.train(root / "chairs", out=root / "longer", steps=12, **options)
    assert len(compare([root / "b", root / "b", longer], **FEW).entries) == 3


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.sources, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_hostile_names_stay_text_in_the_table_the_csv_and_the_page(root, tmp_path):
    data = tmp_path / "data"
    for name, chair in ((HOSTILE, "chair_008"), ("plain", "chair_009")):
        shutil.copytree(root / "unseen" / chair, data / name)
    page, table = tmp_path / "page.html", tmp_path / "table.csv"
    printed = run_command(
        *("compare", root / HOSTILE, root / "c", "--data", data, "--categories", "--samples", 16),
        *("--metrics", "reconstruction_l1,target_accuracy", "--report", page, "--csv", table),
    )
    assert "target_accuracy/" + HOSTILE.replace("\x1b", r"\x1b") in printed
    with table.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["model"] for row in rows} == {f"'{HOSTILE}", "c"}
    assert f"target_accuracy/{HOSTILE}" in {row["metric"] for row in rows}
    shown = Page(page)
    assert f"target_accuracy/{HOSTILE}" in shown.text
    assert all(source.startswith("data:image/png;base64,") for source in shown.sources)
    for heading in ("Swaps", "Worst reconstructions", "Losses in training"):
        assert shown.text.count(heading) == 2


def test_hostile_names_stay_text_in_markdown_latex_and_a_notebook(root, tmp_path):
    name = "[a|b] _c_ <i>&50% $x^{2}$\\#~"
    run = shutil.copytree(root / "b", tmp_path / name)
    reports = [tmp_path / "table.md", tmp_path / "table.tex"]
    comparison = compare([run, root / "c"], report=reports, **FEW)
    markdown, latex = (path.read_text(encoding="utf-8") for path in reports)
    assert (markdown, latex) == (comparison.to_markdown(), comparison.to_latex())
    assert r"| \[a\|b\] \_c\_ &lt;i&gt;&amp;50% \$x^\{2\}\$\\\#\~ | c |" in markdown
    assert "\n| transfer_l1 (lower) | 0." in markdown
    assert (
        r"& {[}a\textbar{}b{]} \_c\_ \textless{}i\textgreater{}\&50\% \$x\textasciicircum{}\{2\}"
        r"\$\textbackslash{}\#\textasciitilde{} & c \\"
    ) in latex
    for result in (comparison, comparison.runs[0]):
        (tmp_path / "cell.html").write_text(result._repr_html_(), encoding="utf-8")
        assert name in Page(tmp_path / "cell.html").text


def test_a_model_with_an_earlier_decoder_can_be_compared(root, tmp_path):
    old = shutil.copytree(root / "b" / "model", tmp_path / "old")
    edit_json(old / "config.json", lambda config: config["framing"].update(decoder=1))
    first, second = compare([root / "b", old], **FEW).runs
    assert first["transfer_l1"] == second["transfer_l1"]


def test_the_typed_names_of_metrics_are_the_known_ones():
    known = {name for group in GROUPS for name in (group.name, *group.aliases)}
    assert set(get_args(unbraid.MetricName)) == known | {"all", "quick"}


def test_the_table_shows_floors_and_protocols_and_a_report_is_not_overwritten(root, tmp_path):
    (page := tmp_path / "page.html").write_text("mine")
    arguments = "evaluate", root / "b", "--metrics", "transfer_l1", "--report", page
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 1
    assert page.read_text() == "mine"
    printed = run_command(*arguments, "--force")
    assert re.search(r"\n  transfer_l1_median +0\.\d{4} +0\.\d{4} to 0\.\d{4} +128\n", printed)
    assert "transfer_l1: L1 of the translation" in printed
    assert "Worst transfers" in Page(page).text


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        (["transfer"], ["transfer_l1", "transfer_lpips"]),
        (["KID, transfer-l1"], ["transfer_l1", "fid"]),
        (["control_style", "transfer_ratio_median"], ["swaps", "transfer_l1"]),
        ("target_accuracy_named", ["target_accuracy"]),
    ],
)
def test_metrics_are_chosen_by_their_own_names_or_their_groups(typed, groups):
    assert [group.name for group in choose_groups(typed)] == groups


def test_a_misspelt_metric_gets_the_nearest_names():
    with pytest.raises(UnbraidError, match="The nearest are 'transfer_lpips'"):
        choose_groups(["transfer_lpip"])
