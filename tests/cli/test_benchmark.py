"""benchmarks/commands.py keeps up with the commands and their functions."""

import inspect
from operator import attrgetter

import commands
from typer.main import get_command

import unbraid
from unbraid.cli import app


def test_every_command_is_timed_with_arguments_that_it_and_its_function_take(
    trained, chairs, tmp_path
):
    groups = get_command(app).commands
    known = {f"shape {name}": step for name, step in groups.pop("shape").commands.items()} | groups
    given = commands.prepare(trained("lord"), chairs, tmp_path, scale=0.01)
    cases = commands.cases(given, tmp_path, scale=0.01)
    assert {case.name for case in cases} == known.keys() - {"push"}
    for case in cases:
        words = list(map(str, case.words()))[len(case.name.split()) :]
        known[case.name].make_context(case.name, words)
        function = attrgetter(case.name.replace(" ", "."))(unbraid)
        inspect.signature(function).bind(*case.arguments, **case.options)
