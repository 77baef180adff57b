"""The steps that the tuned blocks are made of. Accelerators run these definitions as they stand."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from fsl_jax.kernels import plain
from fsl_jax.kernels.dispatch import Arrays, with_cpu_routines
from fsl_jax.kernels.plain import Kernel, Maps

Powers = Float[Array, "2 channels"]  # the mean of the maps, and that of their squares


def _through_gradients(
    gradients: Callable[..., Arrays], arrays: Arrays, cotangents: Arrays, padding: int
) -> Arrays:
    """A convolution is linear in each argument, so its second derivatives are convolutions."""
    (maps, kernel, gradient), (for_maps, for_kernel) = arrays, cotangents
    through_maps = convolution(for_maps, kernel, padding=padding)
    through_kernel = convolution(maps, for_kernel, padding=padding)
    return *gradients(for_maps, for_kernel, gradient), through_maps + through_kernel


@with_cpu_routines("winograd", second_order=_through_gradients)
def convolution(maps: Maps, kernel: Kernel, *, padding: int) -> Maps:
    return plain.convolve(maps, kernel, padding)


@with_cpu_routines("projection")
def projection(maps: Maps, matrix: Float[Array, "inputs outputs"]) -> Maps:
    return plain.pointwise(maps, matrix)


@with_cpu_routines("norm")
def powers(maps: Maps) -> Powers:
    maps = maps.astype(jnp.float32)
    return jnp.stack([maps.mean((0, 1, 2)), jnp.square(maps).mean((0, 1, 2))])


@with_cpu_routines("norm")
def activation(maps: Maps, gain: Array, shift: Array, *, leak: float) -> Maps:
    """A batch norm whose statistics are known, and a leaky ReLU."""
    return plain.activate(maps, gain, shift, leak)


@with_cpu_routines("pooling")
def pooling(maps: Maps) -> tuple[Maps, Powers]:
    """The pooled maps, and the powers of the whole ones."""
    return plain.max_pool(maps), powers(maps)


@with_cpu_routines("pixels")
def pooled_convolution(images: Maps, kernel: Kernel) -> tuple[Maps, Powers]:
    """For images, with no padding. A CPU never stores their full-size maps."""
    return pooling(convolution(images, kernel, padding=0))


@with_cpu_routines("pairs")
def pooled_sums(support: Maps, query: Maps) -> tuple[Maps, Powers]:
    """Of each query's maps and each support's. The batch axis is queries × supports."""
    return pooling((support[None] + query[:, None]).reshape(-1, *query.shape[1:]))
