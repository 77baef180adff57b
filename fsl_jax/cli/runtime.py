"""Settings of the whole process. Commands apply them; importing the library never does."""

import ctypes
import logging
import os
import platform
import sys
from contextlib import suppress

from fsl_jax.cli import compilation_cache
from fsl_jax.system.processor import cores

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
NEVER = -1


def configure(training: bool = False) -> None:
    """Anything that the user has set is left as it is."""
    if not training:  # JAX would take three quarters of a GPU, even for an idle page
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    keep_freed_memory()
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _unless_late_write
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it reports the same writes
    import jax

    compilation_cache.turn_on()

    # XLA spreads one small operation over cores poorly, so each core gets episodes of its own.
    in_xla_flags = "device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not in_xla_flags:
        with suppress(RuntimeError):  # JAX is already running
            jax.config.update("jax_num_cpu_devices", cores())


def keep_freed_memory() -> None:
    """By default glibc hands a step's large buffers back, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in {M_ARENA_MAX: 1, M_MMAP_MAX: 0, M_TRIM_THRESHOLD: NEVER}.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _unless_late_write(event: "sys.UnraisableHookArgs") -> None:
    """Once a checkpoint has failed, each of Orbax's unfinished writes would print a traceback."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
