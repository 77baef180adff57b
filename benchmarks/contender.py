"""One contender in a process of its own, timed whenever its turn comes."""

import multiprocessing
import os
import platform
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from unittest import mock

from fsl_jax.cli import runtime
from fsl_jax.system.processor import cores

Result = TypeVar("Result")
WARM_UP_CALLS, WARM_UP_SECONDS = 10, 5.0  # the first steps wait for new pages of memory

_side: ModuleType
_advance: Callable[[], int]


class Contender:
    def __init__(self, preparer: str, *arguments: Any) -> None:
        """`preparer` is `module.function`, so that only this process imports its framework.

        It gives a function that does some work, waits for the result, and says how much that was.
        """
        self._scratch = tempfile.TemporaryDirectory()
        self._process = _new_process()
        started = self._process.submit(_start, preparer, arguments, self._scratch.name)
        self.compile_seconds = started.result()

    def rate(self, seconds: float) -> float:
        return self._process.submit(_rate, seconds).result()

    def finish(self) -> tuple[str, int]:
        """The device's name and the peak memory in bytes."""
        with self._scratch, self._process:
            return self._process.submit(_finish).result()


def in_turns(
    contenders: Mapping[str, Contender], rounds: int, seconds: float
) -> dict[str, list[float]]:
    """Each one's rates. Taking turns spreads the machine's moods over all of them."""
    turns = [{name: each.rate(seconds) for name, each in contenders.items()} for _ in range(rounds)]
    return {name: [rates[name] for rates in turns] for name in contenders}


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with _new_process() as process:
        return process.submit(function, *arguments).result()


def own_cache(folder: str) -> AbstractContextManager[Any]:
    """Empty caches of features and programs, for the processes that start meanwhile."""
    from huggingface_hub.constants import HF_HOME  # the weights stay where they are

    return mock.patch.dict(os.environ, XDG_CACHE_HOME=folder, HF_HOME=HF_HOME)


def machine(device: str) -> str:
    """An accelerator's name, or the processor's with its vector width, which decides the ratios."""
    if device != "cpu":
        return device
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", facts)
    units = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    width = next((unit for flag, unit in units.items() if flag in facts), "unknown vectors")
    extras = ", VNNI" * ("vnni" in facts) + ", BF16" * ("avx512_bf16" in facts)
    return f"{name[1] if name else platform.machine()} with {width}{extras}, {cores()} cores"


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _new_process() -> ProcessPoolExecutor:
    # Every side gets the allocator settings that the fsl-jax commands give themselves.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), runtime.keep_freed_memory)


def _start(preparer: str, arguments: tuple[Any, ...], scratch: str) -> float:
    """Seconds to prepare and to finish the first call, with empty compiler caches."""
    global _side, _advance
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=scratch, JAX_COMPILATION_CACHE_DIR=scratch)
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false")  # the contenders share one GPU
    module, _, function = preparer.partition(".")
    if module.startswith("jax_"):
        runtime.configure()
    _side = import_module(f"benchmarks.{module}")
    started = time.perf_counter()
    _advance = getattr(_side, function)(*arguments)
    _advance()
    seconds = time.perf_counter() - started
    for _ in range(WARM_UP_CALLS):
        _advance()
        if time.perf_counter() - started > seconds + WARM_UP_SECONDS:
            break
    return seconds


def _rate(seconds: float) -> float:
    started, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        done += _advance()
    return done / elapsed


def _finish() -> tuple[str, int]:
    name, device_memory = _side.device()
    return name, device_memory or peak_memory()
