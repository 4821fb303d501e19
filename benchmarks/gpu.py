"""Test, time and train on a GPU within eight minutes, with no network and no data.

    python benchmarks/gpu.py [METHOD/PRESET...] [--out FOLDER]

The first case is also trained. See docs/gpu.md. Run nothing else meanwhile.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from worker import Outcome, Worker

CASES = ["lord/base", "kin/base", "overlord/base", "dismo/base"]
WAYS = ["baseline", "eager", "graphs", "compiled", "compiled with graphs"]
SECONDS_TO_SET_UP, SECONDS_TO_TEST, SECONDS_TO_JUDGE = 60, 130, 45
SECONDS_TO_WARM_UP, SECONDS_TO_COMPILE, SECONDS_TO_END = 30, 120, 10
CORES_A_COMPILER = 4


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.out = options, scratch, options.out
        self.worker = Worker(time.monotonic() + 60 * options.minutes - SECONDS_TO_END)
        self.outcomes: dict[str, Outcome] = {}

    def run(self) -> None:
        """The parts that say most come first, in case time runs out."""
        options = self.options
        os.environ.update(HF_HUB_OFFLINE="1", UNBRAID_CACHE=str(self.scratch / "cache"))
        if not (machine := self.part("set-up", "set_up", limit=SECONDS_TO_SET_UP)):
            return
        os.environ["UNBRAID_WEIGHTS"] = str(self.scratch / "weights")
        ways = [way for way in WAYS if "graphs" not in way or machine["device"].startswith("cuda")]
        with ExitStack() as stack:
            # The tests are not timed, so spare cores fill the compiler's cache meanwhile.
            spare = (os.cpu_count() or 1) // CORES_A_COMPILER if options.compile else 0
            compilers = [Worker(self.worker.deadline) for _ in options.cases[:spare]]
            for case, compiler in zip(options.cases, compilers, strict=False):
                stack.callback(compiler.close)
                arguments = f"{case} compiling", "time_step", case, "compiled"
                self.start(compiler, *arguments, limit=SECONDS_TO_TEST)
            self.part("tests", "run_tests", limit=SECONDS_TO_TEST)
            for compiler in compilers:
                compiler.finish()
        self.part("training", "train", limit=60 * options.train_minutes + SECONDS_TO_JUDGE)
        self.time_steps([way for way in ways if "compiled" not in way], SECONDS_TO_WARM_UP)
        if options.compile:
            self.time_steps([way for way in ways if "compiled" in way], SECONDS_TO_COMPILE)

    def time_steps(self, ways: list[str], to_begin: float) -> None:
        limit = to_begin + self.options.seconds
        for case in self.options.cases:
            for way in ways:
                self.part(f"{case} {way}", "time_step", case, way, limit=limit)

    def start(self, worker: Worker, name: str, function: str, *rest: str, limit: float) -> None:
        log = self.out / "logs" / f"{re.sub('[ /]', '-', name)}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        arguments = self.options, self.scratch, *rest
        worker.start(f"gpu_parts:{function}", *arguments, limit=limit, log=log)

    def part(self, name: str, function: str, *rest: str, limit: float) -> Any:
        """Run one, and write all that is known so far. Returns its result, if it has one."""
        self.start(self.worker, name, function, *rest, limit=limit)
        self.outcomes[name] = outcome = self.worker.finish()
        print(f"{name} ({outcome['seconds']} s): {outcome.get('error', 'done')}", file=sys.stderr)
        (self.out / "figures.json").write_text(json.dumps(self.outcomes, indent=2))
        (self.out / "report.md").write_text(self.report())
        return outcome.get("result")

    def report(self) -> str:
        results = {name: one["result"] for name, one in self.outcomes.items() if "result" in one}
        lines = ["# GPU benchmark"]
        for name in ("set-up", "tests", "training"):
            if name in results:
                facts = (f"- {key}: {value}" for key, value in results[name].items())
                lines += ["", f"## {name.capitalize()}", "", *facts]
        lines += ["", "## Images a second, and times the baseline", ""]
        lines += [f"| Step | {' | '.join(map(str.capitalize, WAYS))} |", "| --- " * 6 + "|"]
        for case in self.options.cases:
            speeds = [results.get(f"{case} {way}", {}).get("images a second") for way in WAYS]
            lines.append(f"| {case} | {' | '.join(_cell(one, speeds[0]) for one in speeds)} |")
        if failed := [name for name in self.outcomes if name not in results]:
            lines += ["", "## Failed", ""]
            lines += [f"- {name}: {self.outcomes[name]['error']}" for name in failed]
        return "\n".join(lines) + "\n"


def _cell(speed: float | None, baseline: float | None) -> str:
    if speed is None:
        return ""
    return f"{speed:,.1f}" + (f" ({speed / baseline:.2f})" if baseline else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=CASES)
    add("--out", type=Path, default=Path("gpu-benchmark"), help="a new or empty folder")
    add("--device", default="auto")
    add("--minutes", type=float, default=8, help="the limit for all parts together")
    add("--train-minutes", type=float, default=1, help="the budget of the training")
    add("--seconds", type=float, default=2, help="how long to time each step for")
    add("--chairs", type=int, default=132, help="how many to train on")
    add("--tests", default="", metavar="EXPRESSION", help="which tests to run, as for pytest -k")
    add("--no-compile", dest="compile", action="store_false")
    add("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if options.out.is_file() or any(options.out.glob("*")):
        parser.error(f"{options.out} is in use. Give --out a new or empty folder.")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        with closing(benchmark.worker):
            benchmark.run()
    print(benchmark.report())
    sys.exit(any("error" in outcome for outcome in benchmark.outcomes.values()))


if __name__ == "__main__":
    main()
