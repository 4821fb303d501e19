"""What the benchmarks share: running a command under a clock, and naming the hardware."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

WITH_DETAIL, CODES_ALONE = ("kin", "dismo", "lord", "overlord"), ("--set", "detail.share=0")


def unbraid(*arguments: object, output: Path) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak resident memory in GB."""
    start = time.perf_counter()
    with output.open("w") as file:
        command = [sys.executable, "-m", "unbraid", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.processor())}, {os.cpu_count()} cores"
