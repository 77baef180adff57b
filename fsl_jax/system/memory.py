"""How much memory there is, and the refusal of work that needs more."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import psutil

from fsl_jax.errors import InputError

OWN_GROUPS, GROUP_FILES = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
RUNTIME_BYTES = 700 * 2**20  # Python, JAX and its compiler
MOST_GROWTH = 1.5  # pages that are given back must be faulted in again, so it is seldom done


def allowed_bytes() -> int:
    """The host's memory, or less in a container or a batch job, without the runtime's share."""
    limit = min([psutil.virtual_memory().total, *_group_limits()])
    return max(limit - RUNTIME_BYTES, limit // 8)


def require_memory(needed: int, what: str, advice: str, allowed: int | None = None) -> None:
    allowed = allowed_bytes() if allowed is None else allowed
    if needed > allowed:
        raise InputError(
            f"{what} would need {size_text(needed)} of memory, and {size_text(allowed)} can be "
            f"used here; {advice}"
        )


def is_exhaustion(error: Exception) -> bool:
    """XLA tells it only in the message."""
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def release_freed_memory() -> None:
    """The compiler leaves half a gigabyte in pieces too small for a step's buffers."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class GrowthWatch:
    """Gives freed memory back to the system whenever a loop has grown by half.

    XLA asks for a step's large buffer anew each time, and glibc often cannot fit it in the hole
    that the last one left. Such holes would pile up.
    """

    def __init__(self) -> None:
        self._process, self._usual = psutil.Process(), 0

    def after_step(self) -> None:
        in_use = self._process.memory_info().rss
        self._usual = self._usual or in_use
        if in_use > MOST_GROWTH * self._usual:
            release_freed_memory()
            self._usual = 0


def size_text(size: float) -> str:
    """
    >>> size_text(88e6), size_text(2.5e9)
    ('88 MB', '2.5 GB')
    """
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"


def _group_limits() -> list[int]:
    """Those of this process's control groups and of their parents, in either version."""
    limits = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # another controller, or "max"
                limits.append(int((GROUP_FILES / controllers / level / file).read_text()))
    return limits
