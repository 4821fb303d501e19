"""Time `unbraid --help` and the whole of `unbraid demo`: python benchmarks/start_up.py [DIR]"""

import statistics
import sys
import tempfile
from pathlib import Path

from measuring import processor, unbraid


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        output = Path(temporary) / "output"
        demo = sys.argv[1] if len(sys.argv) > 1 else Path(temporary) / "demo"
        helps = statistics.median(unbraid("--help", output=output)[0] for _ in range(5))
        seconds, memory = unbraid("demo", "--out", demo, "--device", "cpu", output=output)
    print(f"{processor()}\n\n| Command | Seconds |\n| --- | --- |")
    print(f"| --help | {helps:.2f} |\n| demo | {seconds:.0f} ({memory:.1f} GB) |")


if __name__ == "__main__":
    main()
