"""One contender in a process of its own, timed whenever its turn comes."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar
from unittest import mock

from benchmarks.cases import Case
from fsl_jax.cli import runtime

Result = TypeVar("Result")
WARM_UP_CALLS = 2

_side: ModuleType
_advance: Callable[[], int]


class Contender:
    def __init__(
        self, case: Case | None, implementation: str, episodes: int, precision: str
    ) -> None:
        """With no `case`, it multiplies matrices, and its rate is in operations a second."""
        self._scratch = tempfile.TemporaryDirectory()
        self._process = _new_process()
        arguments = case, implementation, episodes, precision, self._scratch.name
        self.compile_seconds = self._process.submit(_start, *arguments).result()

    def rate(self, seconds: float) -> float:
        return self._process.submit(_rate, seconds).result()

    def finish(self) -> tuple[str, int]:
        """The device's name and the peak memory in bytes."""
        with self._scratch, self._process:
            return self._process.submit(_finish).result()


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with _new_process() as process:
        return process.submit(function, *arguments).result()


def own_cache(folder: str) -> AbstractContextManager[Any]:
    """Empty caches of features and programs, for the processes that start meanwhile."""
    from huggingface_hub.constants import HF_HOME  # the weights stay where they are

    return mock.patch.dict(os.environ, XDG_CACHE_HOME=folder, HF_HOME=HF_HOME)


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _new_process() -> ProcessPoolExecutor:
    # Every side gets the allocator settings that the fsl-jax commands give themselves.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), runtime.keep_freed_memory)


def _start(
    case: Case | None, implementation: str, episodes: int, precision: str, scratch: str
) -> float:
    """Seconds to build the network and finish its first call, with empty compiler caches."""
    global _side, _advance
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=scratch, JAX_COMPILATION_CACHE_DIR=scratch)
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false")  # the contenders share one GPU
    if "torch" not in implementation:
        runtime.configure()
    _side = import_module(
        "benchmarks.torch_side" if "torch" in implementation else "benchmarks.jax_side"
    )
    started = time.perf_counter()
    _advance = (
        _side.prepare(case, implementation, episodes, precision)
        if case
        else _side.prepare_matmul(precision)
    )
    _advance()
    seconds = time.perf_counter() - started
    for _ in range(WARM_UP_CALLS):
        _advance()
    return seconds


def _rate(seconds: float) -> float:
    started, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        done += _advance()
    return done / elapsed


def _finish() -> tuple[str, int]:
    name, device_memory = _side.device()
    return name, device_memory or peak_memory()
