"""Train and score the models of docs/results.md, and print a page of docs/results/.

    python benchmarks/results.py DATA [headline | papers | STUDY[/RUN,RUN...]]...

DATA holds the data sets' archives, as named in studies.py. Finished work is kept in --work, and an
interrupted command goes on where it stopped. Run nothing else meanwhile: budgets are by the clock.
"""

import argparse
import json
import shlex
import shutil
from pathlib import Path

from measuring import CODES_ALONE, WITH_DETAIL, processor, unbraid
from sets import MADE
from studies import GROUPS, STUDIES, Study


def train(study: Study, name: str, work: Path, options: argparse.Namespace) -> None:
    run, cost = work / name, work / f"{name}.cost.json"
    if cost.exists():
        return
    resumed, words = run.exists(), f"{study.options} {study.runs[name]}".split()
    if study.codes_alone and words[words.index("--method") + 1] in WITH_DETAIL:
        words += CODES_ALONE
    words += shlex.split(options.train)
    if "--steps" not in words:
        words += ["--minutes", options.minutes or study.minutes]
    words += ["--out", run, "--device", options.device]
    seconds, memory = unbraid("train", data_of(study, options), *words, output=work / "log")
    cost.write_text(json.dumps({"seconds": None if resumed else seconds, "memory": memory}))


def table(study: Study, names: list[str], work: Path, options: argparse.Namespace) -> str:
    """The scores in Markdown, a row a run. Below are the floors, which no run decides."""
    samples = options.samples or study.samples
    scored = work / f"{'+'.join(names)[:200]}.{samples}.json"
    if not scored.exists():
        words = ["--metrics", study.metrics, "--samples", samples, "--device", options.device]
        unbraid("compare", *(work / name for name in names), "--json", *words, output=work / "log")
        (work / "log").rename(scored)
    found = [entry["runs"][0]["metrics"] for entry in json.loads(scored.read_text())["models"]]
    every = {name: score for scores in found for name, score in scores.items()}
    few = sum(name.startswith("target_accuracy/") for name in every) <= 2
    shown = [n for n, score in every.items() if score["beside"] is None and (few or "/" not in n)]
    rows = [["Run", *(f"`{name}`" for name in shown), "Steps", "Seconds", "GB"]]
    rows.append(["---"] * len(rows[0]))
    for name, scores in zip(names, found, strict=True):
        cost = json.loads((work / f"{name}.cost.json").read_text())
        steps = json.loads((work / name / "model" / "config.json").read_text())["steps"]
        seconds = f"{cost['seconds']:.0f}" if cost["seconds"] else "resumed"
        cells = [cell(scores.get(metric)) for metric in shown]
        rows.append([name, *cells, f"{steps:,}", seconds, f"{cost['memory']:.1f}"])
    rows.append(["Beside", *(floors(name, every) for name in shown), "", "", ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def cell(score: dict[str, float] | None) -> str:
    if score is None:
        return ""
    interval = "" if score["low"] is None else f" ({score['low']:.3g} to {score['high']:.3g})"
    return "0" if abs(score["value"]) < 1e-9 else f"{score['value']:.3g}{interval}"


def floors(name: str, every: dict[str, dict]) -> str:
    return ", ".join(
        f"{other.partition('/')[0].removeprefix(name.partition('/')[0])[1:]} {floor['value']:.3g}"
        for other, floor in every.items()
        if floor["beside"] == name and not other.startswith("swap_")  # Parts, not floors.
    )


def data_of(study: Study, options: argparse.Namespace) -> Path:
    if study.data not in MADE:
        return options.data / study.data
    made, partial = options.work / "data" / study.data, options.work / "data" / "partial"
    if not made.exists():
        shutil.rmtree(partial, ignore_errors=True)
        MADE[study.data](options.data, partial)
        partial.rename(made)
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("chosen", nargs="*", default=list(GROUPS), help=", ".join(STUDIES))
    parser.add_argument("--work", type=Path, default=Path("runs/results"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--minutes", type=float, help="For every run, instead of its study's.")
    parser.add_argument("--train", default="", help="More options for every `unbraid train`.")
    parser.add_argument("--samples", type=int, help="Images for each metric, likewise.")
    parser.add_argument("--no-scores", action="store_true", help="Only train.")
    options = parser.parse_args()
    more = ["--train", options.train] * bool(options.train)
    command = shlex.join(["python", "benchmarks/results.py", "DATA", *options.chosen, *more])
    print(f"# Tables\n\nMade by `{command}` on an {processor()}.")
    print("[Results](../results.md) says how to read them.")
    for chosen in (one for word in options.chosen for one in GROUPS.get(word, [word])):
        title, _, only = chosen.partition("/")
        study, work = STUDIES[title], options.work / title
        names = only.split(",") if only else list(study.runs)
        work.mkdir(parents=True, exist_ok=True)
        for name in names:
            train(study, name, work, options)
        if not options.no_scores:
            minutes = study.minutes and f"--minutes {options.minutes or study.minutes:g}"
            about = f"{study.about} `{minutes or study.options}`."
            print(f"\n## {title}\n\n{about}\n\n{table(study, names, work, options)}", flush=True)


if __name__ == "__main__":
    main()
