"""How training and inference grow with the number of images and of classes.

    python benchmarks/scale.py [IMAGES...]

It writes that many small pictures into archives, and needs 13 kB of disk for each.
"""

import argparse
import io
import os
import statistics
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measuring import processor, unbraid
from PIL import Image

from unbraid.data.dataset import open_dataset
from unbraid.training.alignment import Aligner
from unbraid.training.folder import RunFolder
from unbraid.training.model_run import ModelRun
from unbraid.training.stepper import Executor, Stepper


def write_archive(path: Path, images: int, classes: int) -> Path:
    random = np.random.default_rng(0)
    with tarfile.open(path, "w") as archive:
        for number in range(images):
            picture = io.BytesIO()
            Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(
                picture, "BMP"
            )
            entry = tarfile.TarInfo(f"{number % classes}/{number}.bmp")
            entry.size = picture.tell()
            archive.addfile(entry, io.BytesIO(picture.getvalue()))
    return path


def step_and_save(run: Path, data: Path) -> tuple[float, float]:
    """Seconds of a step that draws from all the images, and of a checkpoint during such steps."""
    folder, device = RunFolder(run), torch.device("cpu")
    config = folder.read_config()
    state = ModelRun(
        folder, config, open_dataset(data, config.framing, config.data), device, Aligner(device)
    )
    images = state.data
    stage = state.method.stages(dict.fromkeys(config.rounds[0], 10**8), warm=False)[0]
    stepper, times = Stepper(state.method, stage, images, 10**8, 0, Executor(device)), []
    for step in range(150):
        start = time.perf_counter()
        stepper.run(step)
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    state.save(stepper)
    return statistics.median(times), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=int, nargs="*", default=[20_000, 200_000])
    counts = parser.parse_args().images
    print(f"{processor()}; lord/small at 64 px\n")
    print("| Images | Classes | Step (ms) | Checkpoint (s) | train (GB) | encode (GB) |")
    print("| --- " * 6 + "|")
    for images, classes in [*((count, 3) for count in counts), (counts[0], counts[0] // 2)]:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            os.environ["UNBRAID_CACHE"] = str(work / "cache")
            data, run, log = (
                write_archive(work / "data.tar", images, classes),
                work / "run",
                work / "log",
            )
            options = ["--method", "lord", "--steps", 30, "--device", "cpu"]
            _, training = unbraid("train", data, "--out", run, *options, output=log)
            _, encoding = unbraid("encode", run, data, "--out", work / "codes.npz", output=log)
            step, save = step_and_save(run, data)
        print(
            f"| {images:,} | {classes:,} | {1000 * step:.1f} | {save:.2f} | {training:.2f} "
            f"| {encoding:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
