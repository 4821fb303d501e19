"""Train and score the models of docs/results.md, and print its tables.

    python benchmarks/results.py DATA [STUDY[/RUN]...] [--work DIR] [--no-scores]

DATA holds cars3d.tar, celeba.tar and animal_faces.tar. Finished work is kept in --work, and an
interrupted command goes on where it stopped. Run nothing else meanwhile: budgets are by the clock.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from measuring import processor, unbraid

CHAIRS = "chairs"


class Study(NamedTuple):
    data: str
    options: str
    runs: dict[str, str]
    metrics: str


BOTH = {"dismo": "--method dismo", "lord": "--method lord"}
FACING = "Bear Cat Cow Deer Dog Lion Monkey Mouse Panda Rabbit Sheep Tiger Wolf"
SPECIES = json.dumps([f"{name}Head" for name in FACING.split()], separators=(",", ":"))
TRANSFER = "reconstruction,swaps,transfer,probes"
STUDIES = {
    "cars": Study("cars3d.tar", "--minutes 15 --holdout 0.11", BOTH, TRANSFER),
    "chairs": Study(CHAIRS, "--minutes 2 --holdout 0.11", BOTH, TRANSFER),
    "celeba": Study("celeba.tar", "--minutes 4 --holdout 0.11", BOTH, f"{TRANSFER},faces"),
    "animals": Study(
        "animal_faces.tar",
        f"--method overlord --holdout 0.2 --set data.classes={SPECIES}",
        {
            "overlord": "--minutes 10",
            "no-synthesis": "--steps 1700 --set synthesis.share=0",
        },
        "swaps,mirror,probes,translation",
    ),
    "male": Study(
        "celeba.tar",
        "--labels list_attr_celeba.txt:Male --holdout 0.11",
        {"overlord": "--method overlord --minutes 7"},
        "target_accuracy,source_leakage,faces",
    ),
    "people": Study(
        "celeba.tar",
        "--minutes 7 --holdout 0.11",
        {"overlord": "--method overlord", "lord": "--method lord"},
        "transfer,faces",
    ),
}


def train(study: Study, name: str, data: Path, work: Path, device: str) -> None:
    run, cost = work / name, work / f"{name}.cost.json"
    if cost.exists():
        return
    resumed, options = run.exists(), f"{study.options} {study.runs[name]}".split()
    seconds, memory = unbraid(
        "train", data, "--out", run, "--device", device, *options, output=work / "log"
    )
    cost.write_text(json.dumps({"seconds": None if resumed else seconds, "memory": memory}))


def table(study: Study, names: list[str], work: Path, device: str) -> str:
    """The scores in Markdown, a column a run. Floors, which no run decides, stand beside them."""
    scored = work / f"{'+'.join(names)}.scores.json"
    if not scored.exists():
        chosen = ["--metrics", study.metrics]
        runs = [work / name for name in names]
        unbraid("compare", *runs, "--json", "--device", device, *chosen, output=work / "log")
        (work / "log").rename(scored)
    columns = [entry["runs"][0]["metrics"] for entry in json.loads(scored.read_text())["models"]]
    costs = [json.loads((work / f"{name}.cost.json").read_text()) for name in names]
    steps = [json.loads((work / name / "config.json").read_text())["steps"] for name in names]
    rows = [["Metric", *names, "Beside"], ["---"] * (len(names) + 2)]
    every = {name: score for column in columns for name, score in column.items()}
    for name, score in every.items():
        if score["beside"] is None and "/" not in name:
            beside = [
                f"{other.removeprefix(name).strip('_')} {floor['value']:.3g}"
                for other, floor in every.items()
                if floor["beside"] == name and not other.startswith("swap_")  # Parts, not floors.
            ]
            rows.append([f"`{name}`", *(cell(c.get(name)) for c in columns), ", ".join(beside)])
    rows += [
        ["Steps", *(f"{count:,}" for count in steps), ""],
        ["Seconds", *(f"{c['seconds']:.0f}" if c["seconds"] else "resumed" for c in costs), ""],
        ["Peak memory (GB)", *(f"{cost['memory']:.1f}" for cost in costs), ""],
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def cell(score: dict[str, float] | None) -> str:
    if score is None:
        return ""
    interval = "" if score["low"] is None else f" ({score['low']:.3g} to {score['high']:.3g})"
    return f"{score['value']:.3g}{interval}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("chosen", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--work", type=Path, default=Path("runs/results"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-scores", action="store_true", help="Only train.")
    options = parser.parse_args()
    print(processor())
    for chosen in options.chosen:
        title, _, only = chosen.partition("/")
        study, work = STUDIES[title], options.work / title
        names = only.split(",") if only else list(study.runs)
        work.mkdir(parents=True, exist_ok=True)
        data = draw_chairs(options.work) if study.data == CHAIRS else options.data / study.data
        for name in names:
            train(study, name, data, work, options.device)
        if not options.no_scores:
            print(f"\n## {title}\n\n{table(study, names, work, options.device)}")


def draw_chairs(work: Path) -> Path:
    from unbraid.data.chairs import write_chairs

    if not (work / "drawn").exists():
        write_chairs(work / "drawing", 183, azimuths=12, elevations=(15, 30))
        (work / "drawing").rename(work / "drawn")
    return work / "drawn"


if __name__ == "__main__":
    main()
