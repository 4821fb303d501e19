"""Time and peak memory of `unbraid evaluate`, with every metric, on rendered chairs at 64 px.

    python benchmarks/evaluation_cost.py [--images 2000 20000] [--preset small] [--work DIR]

The time includes starting Python and reading the images for the first time.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from measuring import processor, unbraid

AZIMUTHS, ELEVATIONS, TRAINING_CHAIRS = 20, (15, 30), 50


def chairs(folder: Path, count: int, first: int) -> Path:
    from unbraid.data.synthetic.chairs import write_chairs

    if not folder.exists():
        write_chairs(folder, count, 64, AZIMUTHS, ELEVATIONS, first)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--preset", default="small")
    parser.add_argument("--work", type=Path, help="Keep the images and the run in this folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["UNBRAID_CACHE"] = str(Path(temporary) / "cache")
        work, output = options.work or Path(temporary), Path(temporary) / "output"
        run = work / f"run-{options.preset}"
        unbraid(
            *("train", chairs(work / "train", TRAINING_CHAIRS, 0), "--out", run, "--size", 64),
            *("--method", "lord", "--preset", options.preset, "--steps", 4, "--device", "cpu"),
            output=output,
        )
        print(f"{processor()}; LORD, preset {options.preset}\n")
        print("| Images | Scores | Seconds | Peak memory (GB) |\n| --- | --- | --- | --- |")
        for count in options.images:
            objects = count // (AZIMUTHS * len(ELEVATIONS))
            data = chairs(work / f"test-{count}", objects, TRAINING_CHAIRS)
            seconds, memory = unbraid(
                "evaluate", run, data, "--json", "--device", "cpu", output=output
            )
            result = json.loads(output.read_text())
            row = (
                f"| {result['images']} | {len(result['metrics'])} | {seconds:.0f} | {memory:.2f} |"
            )
            print(row, flush=True)


if __name__ == "__main__":
    main()
