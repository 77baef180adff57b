"""Calling a function of rows on any number of them, with one compilation."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from fsl_jax.features import concatenated

Worker = Callable[[Any], Any]


def in_batches(workers: Sequence[Worker], rows: Any, size: int, *, padded: bool = True) -> Any:
    """`rows` and the result are pytrees of arrays. The workers, one a device, take turns.

    The last batch is `padded`, so that every call has one shape. Rows that are being traced, as in
    an export, go through as they are.
    """
    arrays = jax.tree.leaves(rows)
    if isinstance(arrays[0], jax.core.Tracer):
        return workers[0](rows)
    if not (count := len(arrays[0])):
        raise ValueError("there is nothing to embed or score")

    def run(worker: Worker, start: int) -> Any:
        real = min(size, count - start)
        batch = jax.tree.map(lambda array: array[start : start + real], rows)
        if padded and real < size:
            batch = jax.tree.map(lambda array: _with_zeros(array, size), batch)
        return jax.tree.map(lambda array: np.asarray(array)[:real], worker(batch))

    starts = range(0, count, size)
    if len(workers) == 1:
        return concatenated([run(workers[0], start) for start in starts])
    # A thread for each device: a CPU device computes in the thread that calls it.
    threads = [ThreadPoolExecutor(1) for _ in workers]
    try:
        turns = [(number % len(workers), start) for number, start in enumerate(starts)]
        jobs = [threads[n].submit(run, workers[n], start) for n, start in turns]
        return concatenated([job.result() for job in jobs])
    finally:
        for thread in threads:
            thread.shutdown(cancel_futures=True)


def _with_zeros(array: np.ndarray, size: int) -> np.ndarray:
    return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))
