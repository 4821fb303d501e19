"""Messages and progress bars. Both follow the logger `unbraid`, which writes to standard error."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from unbraid.flags import for_caller

T = TypeVar("T")
_TIMED_SECONDS, _LONG_SECONDS = 2, 10

# Markup is off because file names and labels must print as typed.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints above a progress bar, where a plain stream would break it."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


logger = logging.getLogger("unbraid")
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)
if not logger.handlers:  # One that the host has given it takes the console's place.
    logger.addHandler(_ConsoleHandler())
    logger.propagate = False


def say(message: str) -> None:
    if not console.quiet:
        logger.info(for_caller(message))


def duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def progress_bar(own_estimate: bool = False) -> Progress:
    """A bar with the time left, drawn only on a terminal. With `own_estimate`, that is each
    task's field `left`."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[left]}") if own_estimate else TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=console.quiet or not console.is_terminal or not logger.isEnabledFor(logging.INFO),
        refresh_per_second=2,
    )


def announced(items: Iterable[T], count: int, job: str) -> Iterator[T]:
    """The items, with a bar. A long job is announced as soon as its pace is known."""
    start, is_known = None, False
    with progress_bar() as bar:
        for done, item in enumerate(bar.track(items, count, description=job)):
            start = start or time.monotonic()  # After whatever the first item had to load.
            if not is_known and done and (taken := time.monotonic() - start) > _TIMED_SECONDS:
                is_known, left = True, taken * (count - done) / done
                if left > _LONG_SECONDS:
                    say(f"{job} will take about {duration(left)}, once: the result is cached.")
            yield item
