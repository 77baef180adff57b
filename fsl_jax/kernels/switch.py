"""The one choice between the plain and the tuned kernels."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import jax

from fsl_jax.kernels import plain, tuned

# Part of jit's cache key, so that a function compiled with one form is not reused for the other.
_plain = jax.make_user_context(default_value=os.environ.get("FSL_JAX_KERNELS") == "plain")


def use_plain(enabled: bool = True) -> AbstractContextManager[None]:
    """A context in which this thread's networks run on the plain kernels, not the tuned ones.

    They give the same values from XLA's own operations. They are slower on a CPU, but support
    forward mode (`jax.jvp`, `jax.hessian`) and export to ONNX. `FSL_JAX_KERNELS=plain` in the
    environment selects them for a whole process.

    >>> with use_plain():
    ...     chosen() is plain
    True
    """
    return _plain(enabled)


def chosen() -> ModuleType:
    """Both have the functions of `tuned.__all__`."""
    return plain if _plain.value else tuned


def in_this_form(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread to call: it then uses the kernels that this thread has chosen."""
    enabled = _plain.value

    def call(*arguments: Any) -> Any:
        with _plain(enabled):
            return function(*arguments)

    return call
