"""Running a benchmark's parts in another process, so that one can fail or hang alone."""

import multiprocessing
import os
import pkgutil
import signal
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Outcome = dict[str, Any]
"""`seconds`, and either `result` or `error`."""


class Worker:
    """One process serves many parts, since PyTorch takes seconds to load. It is replaced after a
    failure, which can leave a GPU unusable. No part runs past `deadline`, by `time.monotonic`."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.process: Any = None

    def start(self, function: str, *arguments: Any, limit: float, log: Path) -> None:
        """Call `module:function` in this process's environment, with its output going to `log`."""
        self.started = time.monotonic()
        self.limit = min(limit, self.deadline - self.started)
        if self.limit <= 0:
            return
        if self.process is None:
            spawn = multiprocessing.get_context("spawn")
            self.pipe, theirs = spawn.Pipe()
            self.process = spawn.Process(target=_serve, args=(theirs,))
            self.process.start()
            theirs.close()
        self.pipe.send((function, arguments, dict(os.environ), log))

    def finish(self) -> Outcome:
        if self.limit <= 0:
            return {"error": "No time was left for it.", "seconds": 0}
        outcome = {"error": f"It was stopped after {self.limit:.0f} s."}
        try:
            if self.pipe.poll(max(self.started + self.limit - time.monotonic(), 0)):
                outcome = self.pipe.recv()
        except (EOFError, ConnectionError):
            outcome = {"error": "Its process died."}
        if "error" in outcome:
            self.close()
        return outcome | {"seconds": round(time.monotonic() - self.started, 1)}

    def close(self) -> None:
        if self.process is not None:
            self.process.kill()
            with suppress(ProcessLookupError, PermissionError):  # Its group may be empty by now.
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.join()
            self.pipe.close()
            self.process = None


def _serve(pipe: Connection) -> None:
    os.setsid()  # So that the compilers which it starts end with it.
    while True:
        function, arguments, environment, log = pipe.recv()
        os.environ.update(environment)
        with log.open("w") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
        try:
            outcome = {"result": pkgutil.resolve_name(function)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        sys.stdout.flush()
        pipe.send(outcome)
