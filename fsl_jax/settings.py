"""Dataclass fields that carry their own help and limits, so each becomes a checked flag."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from fsl_jax.errors import InputError
from fsl_jax.naming import argument

__all__ = ["setting"]

T = TypeVar("T")


def setting(
    default: T,
    about: str,
    *,
    choices: Sequence[Any] | None = None,
    least: float = -math.inf,
    most: float = math.inf,
    keyword_only: bool = False,
) -> T:
    """A dataclass field of a method, which is checked and becomes a flag of `fsl-jax train`.

    Args:
        default: Its value when it is not given.
        about: The help of its flag.
        choices: The only values that it may take.
        least: The smallest number that it may be.
        most: The largest.
        keyword_only: It takes no place among the positional arguments.
    """
    metadata = {"about": about, "choices": choices, "least": least, "most": most}
    placing: dict[str, Any] = {"kw_only": True} if keyword_only else {}
    return dataclasses.field(default=default, metadata=metadata, **placing)


def settings_of(owner: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(owner) if "about" in field.metadata]


def values_of(owner: Any) -> dict[str, Any]:
    return {field.name: getattr(owner, field.name) for field in settings_of(owner)}


def check_settings(owner: Any) -> None:
    for field in settings_of(owner):
        value, limits = getattr(owner, field.name), field.metadata
        if value is None and field.default is None:  # left open
            continue
        if limits["choices"] and value not in limits["choices"]:
            choices = ", ".join(map(str, limits["choices"]))
            raise InputError(f"{argument(field.name)} must be one of {choices}, not {value}")
        if isinstance(value, int | float):
            require_range(field.name, value, limits["least"], limits["most"])


def require_range(name: str, value: float, least: float, most: float = math.inf) -> None:
    if not (least <= value <= most and abs(value) != math.inf):
        wanted = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{argument(name)} must be {wanted}, not {value}")
