"""`--config FILE.toml`: a file's keys as the flags that they name."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.system.files import reading

NOT_KEYS = ("--config", "--help")


def read_config(path: Path) -> dict[str, Any]:
    try:
        with reading(path):
            values = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    named = {key.lower().replace("_", "-").lstrip("-"): value for key, value in values.items()}
    if len(named) < len(values):
        raise InputError(f"{path} gives one key twice, in two spellings")
    return named


def as_arguments(
    values: Mapping[str, Any], path: Path, flags: Collection[str], switches: Collection[str]
) -> list[str]:
    """`switches` are the `flags` that take no value."""
    keys = [flag[2:] for flag in flags if flag.startswith("--") and flag not in NOT_KEYS]
    arguments = []
    for key, value in values.items():
        if key not in keys:
            nearest = "".join(
                f"; did you mean {k}?" for k in difflib.get_close_matches(key, keys, 1)
            )
            raise InputError(f"{path} has the key {key}, which is no flag of this method{nearest}")
        is_switch = f"--{key}" in switches
        if isinstance(value, dict) or isinstance(value, bool) != is_switch:
            wanted = "true or false" if is_switch else "a number or a text"
            raise InputError(f"in {path}, {key} must be {wanted}, not {value!r}")
        opposite = key.removeprefix("no-") if key.startswith("no-") else f"no-{key}"
        if not is_switch:
            items = value if isinstance(value, list) else [value]
            arguments.append(f"--{key}={','.join(map(str, items))}")
        elif value or opposite in keys:
            arguments.append(f"--{key if value else opposite}")
    return arguments
