"""A class that the user names on the command line. No file's content ever gets here."""

import argparse
import pkgutil
import sys
from pathlib import Path

from fsl_jax.errors import InputError


def import_class(typed: str) -> type:
    """The working folder is searched too, as under `python -m`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(typed)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot import {typed}: {error}. For the class Mine in mine.py, write mine:Mine"
        ) from error
    if not isinstance(found, type):
        raise InputError(f"{typed} is not a class")
    return found


def own_classes(options: argparse.Namespace) -> list[type]:
    """Those of `--method` and `--backbone`."""
    return [import_class(typed) for typed in (options.method, options.backbone) if typed]
