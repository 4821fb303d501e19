"""The command line. It imports PyTorch only inside a command, so that --help is quick."""

import atexit
import functools
import gc
import signal
import sys
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from unbraid.cli import shape
from unbraid.cli.applications import explore, export, interpolate, search, views
from unbraid.cli.cache import cache
from unbraid.cli.evaluate import compare, evaluate
from unbraid.cli.inference import crop, encode, grid, translate
from unbraid.cli.photos import edit, repose
from unbraid.cli.sharing import push
from unbraid.cli.training import demo, inspect, train
from unbraid.errors import UnbraidError
from unbraid.flags import on_command_line
from unbraid.version import __version__

# Each names an input or a result, which a repeat would drop. Of any other option, the last counts.
_ONCE = {
    *("--out", "--csv", "--in", "--data", "--train-data", "--labels", "--poses", "--config"),
    *("--like", "--subject", "--model", "--from", "--only", "--strength", "--by", "--elevation"),
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Separate content from style and class in images, and recombine them."""


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, typed = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(option.opts[0] for option in typed).items():
            if count > 1 and flag in _ONCE:
                ctx.fail(f"{flag} was given {count} times, and takes one value. Run once for each.")
        return super().parse_args(ctx, args)


def _with_messages(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    @on_command_line()
    def run(**options: Any) -> None:
        try:
            command(**options)
        except (UnbraidError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None
        except KeyboardInterrupt as stop:
            typer.echo(str(stop) or "Stopped. Run the same command again to resume.", err=True)
            raise typer.Exit(130) from None

    return run


_shape = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=shape.__doc__)
for _command in (
    *(demo, inspect, crop, train, repose, edit, translate, grid, encode, evaluate, compare),
    *(interpolate, search, views, explore, export, push, cache),
):
    app.command(cls=_Command)(_with_messages(_command))
for _step in (shape.render, shape.train, shape.reconstruct, shape.evaluate):
    _shape.command(cls=_Command)(_with_messages(_step))
app.add_typer(_shape, name="shape")


def main() -> None:
    atexit.register(gc.freeze)  # Collecting PyTorch's objects at exit takes a quarter of a second.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A name that the terminal cannot show must not end the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="unbraid")
