"""Time and peak memory of every command as a whole process, and of its Python function.

    python benchmarks/commands.py MODEL DATA [--only translate evaluate] [--scale 0.1]

DATA is a folder of about 2,000 pictures of the model's kind. A function is timed with its module
imported and the model loaded, and its memory leaves out the libraries' code that it does not run.
Commands and functions each start with an empty cache, so the first to read a folder decodes it.
What the model cannot do is listed with the reason. `push` is left out: its time is the network's.
"""

import argparse
import compileall
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import psutil
from measuring import processor
from measuring import unbraid as command
from PIL import Image

# This process never imports PyTorch: a child's peak memory starts from its parent's.
import unbraid

FEW, MANY, MEGAPIXELS = 32, 500, 12
PRELOADED = ["unbraid.api", "unbraid.apps.translate", "unbraid.training.run"]


@dataclass(frozen=True)
class Case:
    name: str
    input: str
    arguments: list[Any]
    options: dict[str, Any] = field(default_factory=dict)
    has_function: bool = True

    def words(self) -> list[Any]:
        words = self.name.split()
        for argument in self.arguments:
            words += argument if isinstance(argument, list) else [argument]
        for name, value in self.options.items():
            words += ["--in" if (self.name, name) == ("search", "data") else f"--{name}", value]
        return words


@dataclass(frozen=True)
class Inputs:
    model: Path
    data: Path
    few: Path
    many: Path
    pictures: list[Path]
    photo: Path
    """The first picture, as large as a camera's."""
    voxels: dict[int, Path]


def prepare(model: Path, data: Path, folder: Path, scale: float) -> Inputs:
    suffixes = Image.registered_extensions()
    pictures = sorted(path for path in data.rglob("*") if path.suffix.lower() in suffixes)
    if len(pictures) < FEW:
        sys.exit(f"{data} must hold {FEW} or more picture files.")
    for name, count in (("few", FEW), ("many", max(FEW, int(MANY * scale)))):
        for path in pictures[:count]:
            copy = folder / name / path.relative_to(data)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
    with Image.open(pictures[0]) as first:
        factor = (scale * MEGAPIXELS * 1e6 / first.width / first.height) ** 0.5
        size = round(factor * first.width), round(factor * first.height)
        first.convert("RGB").resize(size).save(photo := folder / "photo.jpg")
    voxels, random = {}, np.random.default_rng(0)
    for count in (36, 37 + int(83 * scale)):
        voxels[count] = folder / f"voxels-{count}"
        voxels[count].mkdir()
        for number in range(count):
            np.save(voxels[count] / f"box{number}.npy", np.ones(random.integers(8, 32, 3), bool))
    return Inputs(model, data, folder / "few", folder / "many", pictures, photo, voxels)


def cases(given: Inputs, out: Path, scale: float) -> list[Case]:
    """Each command on a small input, then on a large one. All write under `out`."""
    model, a, b = given.model, given.pictures[0], given.pictures[-1]
    config = next(path for path in (model / "model", model) if path.is_dir()) / "config.json"
    trait = next(iter(json.loads(config.read_text())["classes"]), "none")
    found = []

    def add(name: str, input: str, *arguments: Any, **options: Any) -> None:
        """`out` is the suffix of what the command writes."""
        if "out" in options:
            options["out"] = out / f"{len(found)}{options['out']}"
        found.append(Case(name, input, list(arguments), options, name != "explore"))

    def counted(folder: Path) -> str:
        return f"{sum(path.is_file() for path in folder.rglob('*')):,} files"

    for folder, steps in ((given.few, 10), (given.data, 10 + int(90 * scale))):
        files = counted(folder)
        add("inspect", files, folder, out=".png")
        add("train", f"{files}, {steps} steps", folder, steps=steps, out="")
        add("encode", files, model, folder, out=".npz")
        add("search", files, model, a, data=folder, out=".png")
        add("explore", f"{files}, until it is ready", model, folder, port=0)
        add("evaluate", f"{files}, quick", model, folder, metrics="quick")
        add("compare", f"{files}, two models", [model, model], data=folder, metrics="swaps")
    for pictures, words in ((a, "one picture"), (given.many, counted(given.many))):
        add("translate", words, model, content=pictures, style=b, out="")
    for pictures, words in ((a, "one picture"), (given.few, counted(given.few))):
        add("crop", words, pictures, like=model, out="")
    for photo, words in ((a, "one picture"), (given.photo, f"{scale * MEGAPIXELS:g} megapixels")):
        add("repose", words, model, photo, like=b, out=".jpg")
        add("edit", words, model, photo, to=trait, out=".jpg")
    for side in (2, max(3, int(FEW * scale))):
        sides = {"content": given.few, "style": given.few, "limit": side}
        add("grid", f"{side} x {side}", model, **sides, out=".png")
        add("interpolate", f"{2 * side} steps", model, a, b, steps=2 * side, out=".gif")
        add("views", f"{2 * side} views", model, a, count=2 * side, out=".gif")
    for count, voxels in given.voxels.items():
        add("shape render", f"{count} objects", voxels, out="")
        renders = found[-1].options["out"]
        add("shape train", f"{count} objects, 4 steps", renders, steps=4, holdout=0.25, out="")
        run = found[-1].options["out"]
        add("shape evaluate", f"{count} objects", run)
    add("shape reconstruct", "one picture", run, a, out="")
    add("export", "", model, out="")
    add("demo", "10 steps", steps=10, out="")
    add("cache", "")
    # A minute of backbones is the same work through either door.
    found.append(Case("evaluate", f"{files}, every metric", [model, given.data], {}, False))
    names = [case.name for case in found]
    return sorted(found, key=lambda case: names.index(case.name))


def call(case: Case, model: Path, cache: Path) -> tuple[float, float]:
    """Seconds and peak GB of a function. Run it in a new process."""
    import resource

    from unbraid.console import console

    os.environ["UNBRAID_CACHE"], console.quiet = str(cache), True
    function = attrgetter(case.name.replace(" ", "."))(unbraid)
    arguments = [unbraid.load(model) if given == model else given for given in case.arguments]
    seconds = timeit.timeit(lambda: function(*arguments, **case.options), "gc.enable()", number=1)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def serve(words: list[Any]) -> tuple[float, float]:
    """Seconds until a server prints its address, and the GB that it then holds."""
    start = perf_counter()
    arguments = [sys.executable, "-m", "unbraid", *map(str, words)]
    with psutil.Popen(arguments, stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout.readline():
                sys.exit(f"{' '.join(arguments)} failed")
            return perf_counter() - start, server.memory_info().rss / 1e9
        finally:
            server.kill()


def start_up(given: Inputs, work: Path) -> None:
    a, b = given.pictures[:2]
    one = ["translate", given.model, "--content", a, "--style", b, "--out", work / "one.png"]
    programs = {
        "import torch": ["-c", "import torch"],
        "unbraid --help": ["-m", "unbraid", "--help"],
        "unbraid translate": ["-m", "unbraid", *one, "--force"],
    }
    print("| Start-up, the median of five | Seconds |\n| --- | --- |")
    for name, words in programs.items():

        def run(words: list[Any] = words) -> None:
            subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)

        print(f"| `{name}` | {statistics.median(timeit.repeat(run, number=1)):.2f} |", flush=True)
    print()


def table(given: Inputs, work: Path, only: list[str] | None, scale: float) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    print("| Command | Input | Seconds | Peak GB | Function's seconds | Peak GB |")
    print("| --- " * 6 + "|")
    doors = (cases(given, work / door, scale) for door in ("commands", "functions"))
    for as_command, as_function in zip(*doors, strict=True):
        if only and as_command.name.split()[0] not in only:
            continue
        row, called = f"| `{as_command.name}` | {as_command.input} |", "| |"
        if as_function.has_function:
            with ProcessPoolExecutor(1, context) as pool:
                result = pool.submit(call, as_function, given.model, work / "functions' cache")
            if isinstance(refusal := result.exception(), unbraid.UnbraidError):
                print(f"{row} {refusal} | | | |", flush=True)
                continue
            called = "{:.2f} | {:.1f} |".format(*result.result())
        if as_command.name == "explore":
            seconds, memory = serve(as_command.words())
        else:
            seconds, memory = command(*as_command.words(), output=work / "output")
        print(f"{row} {seconds:.1f} | {memory:.1f} | {called}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", help="Commands, or start-up.")
    parser.add_argument("--scale", type=float, default=1, help="Of the large inputs but DATA.")
    options = parser.parse_args()
    compileall.compile_dir(Path(unbraid.__file__).parent, quiet=1)  # As installing it does.
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        os.environ["UNBRAID_CACHE"] = str(work / "commands' cache")
        given = prepare(options.model, options.data, work / "inputs", options.scale)
        print(f"{processor()}\n")
        if not options.only or "start-up" in options.only:
            start_up(given, work)
        table(given, work, options.only, options.scale)


if __name__ == "__main__":
    main()
