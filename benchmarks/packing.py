"""Time packing and reopening: python benchmarks/packing.py DATA... [--size PIXELS]"""

import argparse
import os
import platform
import tempfile
import time
import tracemalloc
from pathlib import Path

from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.framing import Framing


def seconds_to_open(path: Path, size: int) -> tuple[float, int]:
    start = time.perf_counter()
    dataset = open_dataset(path, Framing(size=size), DataSettings(labels="none"))
    return time.perf_counter() - start, len(dataset.everything)


def peak_megabytes(path: Path, size: int) -> float:
    """What Python and NumPy allocate while packing. A pass of its own, since tracing is slow."""
    tracemalloc.start()
    seconds_to_open(path, size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--size", type=int, default=64)
    options = parser.parse_args()
    print(f"{platform.platform()}, {os.cpu_count()} cores, {options.size} px\n")
    print("| Data | Images | Packed a second | Reopening (s) | Pack (MB) | Peak heap (MB) |")
    print("| --- | --- | --- | --- | --- | --- |")
    for path in options.data:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["UNBRAID_CACHE"] = f"{folder}/timed"
            packing, images = seconds_to_open(path, options.size)
            reopening, _ = seconds_to_open(path, options.size)
            os.environ["UNBRAID_CACHE"] = f"{folder}/traced"
            peak = peak_megabytes(path, options.size)
        print(
            f"| {path.name} | {images:,} | {images / packing:,.0f} | {reopening:.2f} "
            f"| {images * options.size**2 * 3 / 1e6:.0f} | {peak:.0f} |"
        )


if __name__ == "__main__":
    main()
