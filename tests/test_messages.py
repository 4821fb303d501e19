import logging

import pytest

from unbraid import UnbraidError
from unbraid.console import logger, say
from unbraid.flags import for_caller, on_command_line


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Give either --minutes or --steps.", "Give either `minutes` or `steps`."),
        ("Choose another name, or pass --force.", "Choose another name, or pass force=True."),
        ("Or use --method kin.", 'Or use method="kin".'),
        ("Lower it (--set codes.batch_size=8).", 'Lower it (set=["codes.batch_size=8"]).'),
        ("--from names --split-seed too", "`from_model` names `split_seed` too"),
        ("Pass --no-find to skip it.", "Pass find=False to skip it."),
        ("The model's --size isn't it.", "The model's `size` isn't it."),
        ("`unbraid inspect --json` lists them.", None),
        ("There is no class 'a --force'.", None),
        ("Skipped a--size.png and my --out.png and --out/b.png.", None),
    ],
)
def test_python_names_its_arguments_and_the_command_its_flags(written, in_python):
    assert str(UnbraidError(written)) == (in_python or written)
    with on_command_line():
        assert for_caller(written) == written


def test_messages_are_silenced_by_the_loggers_level(capsys):
    say("100% [red]heard")
    logging.getLogger("unbraid").setLevel(logging.WARNING)
    try:
        say("unheard")
    finally:
        logger.setLevel(logging.INFO)
    assert capsys.readouterr().err == "100% [red]heard\n"
