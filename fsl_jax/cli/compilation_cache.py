"""JAX's cache of compiled programs: bounded, and mended when an entry is broken."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from fsl_jax.system.files import cache_home

MOST_BYTES = 500 * 10**6
BROKEN = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


def turn_on() -> None:
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        if "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ:
            jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def mend(warning: str) -> bool:
    """Whether the warning is about the cache. JAX never replaces the entry, so it is removed."""
    if not (found := BROKEN.match(warning)):
        return False
    import jax

    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    with suppress(OSError):
        broken = list(folder.glob(f"{glob.escape(found[2])}-*-cache"))
        if found[1] == "writing" and jax.config.values["jax_compilation_cache_max_size"] > 0:
            # Eviction fails on any entry whose time of use is lost.
            broken = [entry for entry in folder.glob("*-cache") if not _time_of(entry).exists()]
        for entry in broken:
            entry.unlink()
    return True


def _time_of(entry: Path) -> Path:
    return entry.with_name(entry.name.removesuffix("-cache") + "-atime")
