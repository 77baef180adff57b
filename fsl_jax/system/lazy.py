"""Names that a package imports on first use, so that nobody waits for JAX who does not need it."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The `__getattr__` of `package`. A name's home is a module of ours, or "" if it is one."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"fsl_jax.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    return find
