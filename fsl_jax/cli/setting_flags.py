"""Flags made from the `setting` fields of a method or a recipe."""

import argparse
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.naming import flag
from fsl_jax.settings import settings_of

PREFIX = "setting:"  # keeps a user's field apart from the command's own options
SCALARS = {kind.__name__: kind for kind in (bool, int, float, str)}


def flags_of(defaults: Any) -> list[list[Any]]:
    """Each setting's name, help, choices and type. That is a name, or a function for a tuple."""
    rows = []
    for field in settings_of(defaults):
        default, choices = getattr(defaults, field.name), field.metadata["choices"]
        # A user's annotation may be text, or a union.
        kind: Any = field.type if field.type in SCALARS.values() else _type_of(field, default)
        about = f"{field.metadata['about']} (default: {default})"
        typed = kind.__name__ if kind in SCALARS.values() else kind
        rows.append([field.name, about, choices and list(choices), typed])
    return rows


def add_settings(parser: argparse.ArgumentParser, title: str, flags: list[list[Any]]) -> None:
    """A flag that is not given is left out, so that recipes and models can fill it in."""
    group = parser.add_argument_group(title)
    for name, about, choices, typed in flags:
        kind: dict[str, Any] = {"type": SCALARS.get(typed, typed), "choices": choices}
        if typed == "bool":
            kind = {"action": argparse.BooleanOptionalAction}
        elif not choices:
            kind["metavar"] = "N" if typed == "int" else "X"
        try:
            group.add_argument(
                flag(name), dest=PREFIX + name, help=about.replace("%", "%%"), **kind
            )
        except argparse.ArgumentError as error:
            raise InputError(f"the setting {name} is a flag already; rename it") from error


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(options).items() if value is not None}
    return {name.removeprefix(PREFIX): v for name, v in given.items() if name.startswith(PREFIX)}


def _type_of(field: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        item = type(default[0]) if default else int
        return lambda typed: tuple(map(item, typed.split(",")))
    return next((kind for kind in (bool, float, int) if kind.__name__ in str(field.type)), str)
