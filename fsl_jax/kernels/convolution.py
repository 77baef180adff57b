"""The fastest 3×3 convolution for a platform and a precision."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fsl_jax.kernels import plain, tiled, winograd
from fsl_jax.kernels.plain import Kernel, Maps

LARGEST_WHOLE = 24  # the side of maps that are transformed at once, and not tile by tile


def convolve(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    return lax.platform_dependent(
        maps,
        kernel.astype(maps.dtype),
        cpu=partial(_on_cpu, padding=padding),
        default=partial(plain.convolve, padding=padding),
    )


@jax.custom_vjp
def pointwise(maps: Maps, matrix: Array) -> Maps:
    return plain.pointwise(maps, matrix)


def _pointwise_backward(saved: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
    """Row by row, since for one long product XLA would transpose the whole gradient."""
    maps, matrix = saved
    by_row = lax.collapse(maps, 1, 3).swapaxes(1, 2) @ lax.collapse(gradient, 1, 3)
    return plain.pointwise(gradient, matrix.T), by_row.sum(axis=0, dtype=matrix.dtype)


pointwise.defvjp(lambda *inputs: (pointwise(*inputs), inputs), _pointwise_backward)


def neighbours(maps: Maps, padding: int) -> list[Maps]:
    """The nine shifted maps that a 3×3 kernel reads, in the kernel's order."""
    maps = jnp.pad(maps, [(padding, padding)] * 2 + [(0, 0)] * 2)
    height, width = maps.shape[0] - 2, maps.shape[1] - 2
    return [maps[y : y + height, x : x + width] for y, x in np.ndindex(3, 3)]


def _on_cpu(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    # Winograd's transforms cost more than they save on few channels.
    if maps.shape[-1] < 16:
        return pointwise(jnp.concatenate(neighbours(maps, padding), -1), lax.collapse(kernel, 0, 3))
    # They need float32, which is also what accelerators add bfloat16 products in.
    form = tiled if min(maps.shape[:2]) > LARGEST_WHOLE else winograd
    exact = form.convolve(maps.astype(jnp.float32), kernel.astype(jnp.float32), padding)
    return exact.astype(maps.dtype)
