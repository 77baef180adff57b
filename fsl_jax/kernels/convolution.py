"""The fastest 3×3 convolution for a platform and a precision."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax

from fsl_jax.kernels import plain, winograd
from fsl_jax.kernels.plain import Kernel, Maps


def convolve(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    return lax.platform_dependent(
        maps,
        kernel.astype(maps.dtype),
        cpu=partial(_on_cpu, padding=padding),
        default=partial(plain.convolve, padding=padding),
    )


def neighbours(maps: Maps, padding: int) -> list[Maps]:
    """The nine shifted maps that a 3×3 kernel reads, in the kernel's order."""
    maps = jnp.pad(maps, [(padding, padding)] * 2 + [(0, 0)] * 2)
    height, width = maps.shape[0] - 2, maps.shape[1] - 2
    return [maps[y : y + height, x : x + width] for y, x in np.ndindex(3, 3)]


def _on_cpu(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    # Winograd's transforms cost more than they save on few channels.
    if maps.shape[-1] < 16:
        return jnp.concatenate(neighbours(maps, padding), axis=-1) @ lax.collapse(kernel, 0, 3)
    # They need float32, which is also what accelerators add bfloat16 products in.
    exact = winograd.convolve(maps.astype(jnp.float32), kernel.astype(jnp.float32), padding)
    return exact.astype(maps.dtype)
