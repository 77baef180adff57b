"""The argument parser that every command uses, with a `--help` that fits one screen."""

import argparse
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from fsl_jax.errors import InputError

HELP_FLAGS = ("-h", "--help", "--help-all")
COLUMNS, LABEL_COLUMNS = 80, 26


class Summary(NamedTuple):
    """What `--help` shows of a command. `--help-all` shows every flag.

    Attributes:
        usage: The arguments that the command needs.
        example: Arguments that could be typed as they stand.
        groups: Under each title, the arguments that most people need, such as `--top-k K`.
            Each is explained by the first sentence of its help.
    """

    usage: str
    example: str
    groups: Mapping[str, Sequence[str]]


class Parser(argparse.ArgumentParser):
    def __init__(
        self,
        prog: str,
        description: str | None,
        summary: Summary | None = None,
        add_help: bool = True,
    ) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(
            prog,
            usage=summary and f"%(prog)s {summary.usage} [flags]",
            description=description,
            add_help=False,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.summary = summary
        if summary:
            self.add_argument("-h", "--help", action=_ShowSummary, nargs=0, help="the usual flags")
            self.add_argument("--help-all", action="help", help="this list of all flags")
        elif add_help:
            self.add_argument(*HELP_FLAGS, action="help", help=argparse.SUPPRESS)

    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    @property
    def switches(self) -> list[str]:
        """The flags that take no value."""
        return [flag for each in self._actions if each.nargs == 0 for flag in each.option_strings]

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help{'-all' if self.summary else ''})")

    def format_summary(self) -> str:
        assert self.summary and self.description
        lines = [self.format_usage().strip(), "", self.description.partition("\n\n")[0], ""]
        lines += ["example:", f"  {self.prog} {self.summary.example}", ""]
        for title, labels in self.summary.groups.items():
            lines += [f"{title}:", *map(self._explained, labels)]
        return "\n".join([*lines, "", "--help-all lists every flag."])

    def _explained(self, label: str) -> str:
        name = label.split()[0].removesuffix("...")
        (action,) = (each for each in self._actions if name in (*each.option_strings, each.metavar))
        return textwrap.fill(
            str(action.help).partition(". ")[0].replace("%%", "%"),
            COLUMNS,
            initial_indent=f"  {label} ".ljust(LABEL_COLUMNS),
            subsequent_indent=" " * LABEL_COLUMNS,
            break_on_hyphens=False,
        )


class _ShowSummary(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:  # type: ignore[override]
        assert isinstance(parser, Parser)
        print(parser.format_summary())
        parser.exit()
