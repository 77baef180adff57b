"""`--help` fits a terminal of 80 by 24, and `--help-all` leaves no flag out."""

import re
import shlex
from importlib import import_module

import pytest

from fsl_jax.cli import train
from fsl_jax.cli.main import COMMANDS, main
from fsl_jax.methods import METHODS

WITH_FLAGS = [*([name] for name in COMMANDS), *(["train", method] for method in METHODS)]


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    return capsys.readouterr().out


def parser_of(name, method=None):
    if name == "train":
        return train.make_parser(method)
    return import_module(f"fsl_jax.cli.{name}").make_parser()


@pytest.mark.parametrize("command", [[], *WITH_FLAGS], ids=" ".join)
def test_help_fits_a_screen_and_its_example_parses(capsys, command):
    lines = printed(capsys, *command, "--help").splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    program, name, *typed = shlex.split(lines[lines.index("example:") + 1].partition(">")[0])
    assert program == "fsl-jax" and command[:1] in ([], [name])
    parser_of(name, typed.pop(0) if name == "train" else None).parse_intermixed_args(typed)


@pytest.mark.parametrize("command", WITH_FLAGS, ids=" ".join)
def test_help_all_explains_every_flag(capsys, command):
    parser = parser_of(*command)
    assert set(parser.flags) <= set(re.findall(r"-[\w-]+", printed(capsys, *command, "--help-all")))
    assert all(action.help for action in parser._actions)


@pytest.mark.parametrize("arguments", [[], ["--way", "5"]])
def test_train_without_a_method_lists_the_methods(refusal, arguments):
    message = refusal("train", *arguments)
    assert all(method in message for method in METHODS)
