"""The argument parser that every command uses."""

import argparse
from typing import NoReturn

from fsl_jax.errors import InputError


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

    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    @property
    def switches(self) -> list[str]:
        """The flags that take no value."""
        return [flag for each in self._actions if each.nargs == 0 for flag in each.option_strings]

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")
