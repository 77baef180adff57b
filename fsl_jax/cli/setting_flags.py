"""Flags made from the `setting` fields of a method or a recipe."""

import argparse
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.naming import flag
from fsl_jax.settings import settings_of

PREFIX = "setting:"  # keeps a user's field apart from the command's own options


def add_settings(parser: argparse.ArgumentParser, title: str, defaults: Any) -> None:
    """Add a flag for each setting of `defaults`, whose values the help shows.

    A flag that is not given stays None, so that recipes and models can fill it in.
    """
    group = parser.add_argument_group(title)
    for field in settings_of(defaults):
        default, choices = getattr(defaults, field.name), field.metadata["choices"]
        about = f"{field.metadata['about']} ({default})".replace("%", "%%")
        kind = _type_of(field, default)
        parsing: dict[str, Any] = {"type": kind, "choices": choices}
        if kind is bool:
            parsing = {"action": argparse.BooleanOptionalAction}
        elif not choices:
            parsing["metavar"] = "N" if kind is int else "X"
        try:
            group.add_argument(flag(field.name), dest=PREFIX + field.name, help=about, **parsing)
        except argparse.ArgumentError as error:
            raise InputError(f"the setting {field.name} is a flag already; rename it") from error


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(options).items() if value is not None}
    return {name.removeprefix(PREFIX): v for name, v in given.items() if name.startswith(PREFIX)}


def _type_of(field: Any, default: Any) -> Any:
    """The function that parses the field's flag. A user's annotation may be text, or a union."""
    if isinstance(default, tuple):
        item = type(default[0]) if default else int
        return lambda typed: tuple(map(item, typed.split(",")))
    return next((kind for kind in (bool, float, int) if kind.__name__ in str(field.type)), str)
