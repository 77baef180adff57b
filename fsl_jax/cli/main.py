"""`fsl-jax`. A command's module, and so JAX, is imported only once the command is known."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from fsl_jax import __version__
from fsl_jax.errors import DivergedError, FewShotWarning, InputError
from fsl_jax.reports.text import printable

COMMANDS = {
    "predict": "label images from a few examples of each class",
    "compare": "say whether two images show the same class",
    "train": "train a method, and test it on unseen classes",
    "evaluate": "measure a model's accuracy",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, add_help: bool = True) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(
            prog,
            description=description,
            add_help=add_help,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


def guarded(command: Callable[[], None]) -> int:
    """Run `command`, tell its warnings and errors in plain lines, and give the exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", FewShotWarning)
        warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
        try:
            command()
            sys.stdout.flush()
        except (InputError, DivergedError) as error:
            _tell("error", error)
            return 2 if isinstance(error, InputError) else 1
        except KeyboardInterrupt as interruption:
            _tell("interrupted", interruption)
            return 128 + getattr(interruption, "signal_number", 2)
        except BrokenPipeError:  # as under `| head`; Python would complain again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
    return 0


def _dispatch(arguments: list[str]) -> None:
    listing = "\n".join(f"  {name:10}{about}" for name, about in COMMANDS.items())
    parser = Parser("fsl-jax", f"Few-shot image classification.\n\ncommands:\n{listing}")
    parser.add_argument("command", choices=COMMANDS, help="fsl-jax COMMAND --help has its options")
    parser.add_argument("--version", action="version", version=__version__)
    command = parser.parse_args(arguments[:1]).command
    import_module("fsl_jax.cli.runtime").configure()
    import_module(f"fsl_jax.cli.{command}").run(arguments[1:])


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: " + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)
