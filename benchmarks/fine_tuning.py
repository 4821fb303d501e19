"""Fine-tune a shared model on 50 photos, then score it and its parent on the rest.

python benchmarks/fine_tuning.py MODEL PHOTOS --work DIR [--minutes 2 | --steps N]

The photos keep their folders, which give the classes. The same command resumes.
"""

import argparse
import random
import shutil
from pathlib import Path

from measuring import processor

import unbraid
from unbraid.data.sources.discovery import candidates
from unbraid.data.sources.listing import list_files


def split(options: argparse.Namespace) -> tuple[Path, Path]:
    """Folders of the few photos to train on, and of the rest."""
    with list_files(options.photos) as listing:
        names = sorted(Path(file.name) for file in candidates(listing))
    if len(names) < options.count + 2:
        raise SystemExit(f"{options.photos} holds only {len(names)} photos.")
    draw = random.Random(options.seed)
    draw.shuffle(names)
    if options.by_folder:
        places = {folder: draw.random() for folder in sorted({name.parent for name in names})}
        names.sort(key=lambda name: places[name.parent])
    few, rest = names[: options.count], names[options.count :]
    if options.by_folder:
        rest = [name for name in rest if name.parent != few[-1].parent]
    for part, some in (("few", few), ("rest", rest[: options.most])):
        shutil.rmtree(options.work / part, ignore_errors=True)
        for name in some:
            (options.work / part / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(options.photos / name, options.work / part / name)
    return options.work / "few", options.work / "rest"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A folder, a .zip or hf://USER/NAME.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="A folder for this alone.")
    parser.add_argument("--count", type=int, default=50, help="Photos to fine-tune on.")
    parser.add_argument("--most", type=int, default=500, help="Photos to score on, at most.")
    parser.add_argument("--by-folder", action="store_true", help="Score on other folders only.")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--metrics", default="quick,reconstruction,kid,same_object")
    parser.add_argument("--faces", action="store_true", help="For --metrics faces.")
    options = parser.parse_args()

    few, rest = split(options)
    # As a stranger would have it: without the run's data, which scores would otherwise draw on.
    if not (parent := options.work / "parent.zip").exists():
        unbraid.load(options.model).save(parent)
    budget = {"steps": options.steps} if options.steps else {"minutes": options.minutes}
    child = unbraid.train(
        few, options.work / "child", from_model=parent, seed=options.seed, **budget
    )
    comparison = unbraid.compare(
        [parent, child],
        rest,
        metrics=[options.metrics],
        faces=options.faces,
        report=options.work / "report.html",
        force=True,
    )
    print(f"{processor()}: {child.steps:,} steps of {child.method} on {options.count} photos")
    print(comparison.summary())


if __name__ == "__main__":
    main()
