"""Calling a function of rows on any number of them, with one compilation."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

import jax
import numpy as np

from fsl_jax.features import concatenated

Worker = Callable[[Any], Any]

ON_AN_ACCELERATOR = 32


def batch_factor() -> int:
    """On batches that are sized for a CPU's cache."""
    return 1 if jax.default_backend() == "cpu" else ON_AN_ACCELERATOR


def compiled_exactly(*static: int) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` for answers that are compared or cached. Accelerators round products by default."""

    def compiled(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def exact(*arguments: Any, **named: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return function(*arguments, **named)

        return jax.jit(exact, static_argnums=static)

    return compiled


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

    def begun(worker: Worker, start: int) -> Any:
        batch = jax.tree.map(lambda array: array[start : start + size], rows)
        if padded and start + size > count:
            batch = jax.tree.map(lambda array: _with_zeros(array, size), batch)
        return jax.copy_to_host_async(worker(batch))

    def ended(result: Any, start: int) -> Any:
        return jax.tree.map(lambda array: np.asarray(array)[: count - start], result)

    def run(worker: Worker, start: int) -> Any:
        return ended(begun(worker, start), start)

    starts = range(0, count, size)
    if len(workers) == 1:
        # The next batch is sent before this one is fetched, so an accelerator never waits.
        results = itertools.chain((begun(workers[0], start) for start in starts), [None])
        turns = zip(itertools.pairwise(results), starts, strict=True)
        return concatenated([ended(result, start) for (result, _), start in turns])
    # A thread for each device: a CPU device computes in the thread that calls it.
    threads = [ThreadPoolExecutor(1) for _ in workers]
    try:
        shares = [(number % len(workers), start) for number, start in enumerate(starts)]
        jobs = [threads[n].submit(run, workers[n], start) for n, start in shares]
        return concatenated([job.result() for job in jobs])
    finally:
        for thread in threads:
            thread.shutdown(cancel_futures=True)


def spread_over(items: Any, most: int) -> Any:
    """Up to `most` of the items, at even steps.

    >>> spread_over(list(range(10)), 3)
    [0, 3, 6]
    """
    return items[:: max(1, len(items) // most)][:most]


def where_rows(chosen: Any, function: Worker, rows: Any, otherwise: Any, size: int) -> Any:
    """`function(rows)` in the `chosen` rows, and `otherwise` in the rest. All are pytrees.

    Only the chosen rows are computed, `size` at a time. Under a trace all of them are.
    """
    if isinstance(chosen, jax.core.Tracer):
        return jax.tree.map(partial(jax.numpy.where, chosen[:, None]), function(rows), otherwise)
    result, places = jax.tree.map(np.array, otherwise), np.flatnonzero(chosen)
    if len(places):
        found = in_batches([function], rows[places], size, padded=False)
        for array, part in zip(*map(jax.tree.leaves, (result, found)), strict=True):
            array[places] = part
    return result


def _with_zeros(array: np.ndarray, size: int) -> np.ndarray:
    return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))
