"""Messages and progress bars. Both follow the logger `unbraid`, which writes to standard error."""

import logging

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from unbraid.flags import for_caller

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


def progress_bar() -> Progress:
    """A bar with the time left, drawn only on a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=console.quiet or not console.is_terminal or not logger.isEnabledFor(logging.INFO),
        refresh_per_second=2,
    )
