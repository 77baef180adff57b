"""The two limits of a device: how fast it multiplies, and how fast it moves memory."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from fsl_jax.kernels.cpu import target
from fsl_jax.kernels.cpu.code import Code, View
from fsl_jax.kernels.cpu.launch import Buffer, Division, Part, launch
from fsl_jax.kernels.cpu.product import in_panels, multiplied_as, multiply, packed_along_rows
from fsl_jax.system.processor import cores

ROWS, SIDE, PRODUCTS = 24, 64, 20_000  # all three matrices fit in the first cache
LARGE = 8192  # the side of a matrix that fills an accelerator
COPIED = 2**25  # float32 values for each core, which no cache holds


def matmul_peak(precision: str) -> float:
    """FLOP/s. On a CPU, XLA's own large product reaches about two thirds of this."""
    if jax.default_backend() != "cpu":
        return 2 * LARGE**3 / _best(lambda x: x @ x, jnp.ones((LARGE, LARGE), precision))
    dtype = multiplied_as(jnp.dtype(precision))
    factors = [jnp.ones((rows, SIDE), dtype) for rows in (ROWS, SIDE)]
    outputs = [Buffer((cores(), ROWS, SIDE))]
    seconds = _best(lambda *inputs: _on_all_cores(_products, inputs, outputs), *factors)
    return cores() * PRODUCTS * 2 * ROWS * SIDE**2 / seconds


def bandwidth() -> float:
    """Bytes a second that a CPU's cores read and write."""
    source = jnp.ones((cores(), COPIED))
    seconds = _best(lambda source: _on_all_cores(_copy, [source], [Buffer(source.shape)]), source)
    return 2 * source.nbytes / seconds


def _on_all_cores(write: Callable[..., None], inputs: Any, outputs: list[Buffer]) -> Any:
    return launch(write, inputs, outputs, Division(cores(), target.host().lanes))


def _products(code: Code, part: Part, left: View, right: View, result: View) -> None:
    left = packed_along_rows(left)
    right = in_panels(packed_along_rows(right).seen_as(left.shape[1], SIDE))
    result.at(part.number).clear()
    for _ in code.range(0, PRODUCTS):
        multiply(code, left, right, result.at(part.number), add=True)


def _copy(code: Code, part: Part, source: View, result: View) -> None:
    for place in code.vectors(COPIED):
        result[part.number, place] = source[part.number, place] * 2


def _best(function: Callable[..., Any], *arguments: Any) -> float:
    compiled, times = jax.jit(function), []
    for _ in range(10):
        started = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - started)
    return min(times)
